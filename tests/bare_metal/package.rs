//! The .deb, unpacked into a scratch directory. The virtual machine installs it.

use std::{fs, process::Command};

use sickbay_detect::Config;
use sickbay_tests::{
    binary,
    machine::xid,
    sandbox::Sandbox,
    tools::{output, script, try_output},
};

use crate::support::StandaloneHost;

#[test]
fn the_package_holds_working_programs_a_valid_unit_and_a_valid_sample() {
    let sandbox = Sandbox::create();
    let (root, built) = (sandbox.path("unpacked"), binary("sickbay-agent"));
    let mut build = script("package");
    build.env("SICKBAY_BINARIES", built.parent().unwrap()).env("SICKBAY_GZIP_LEVEL", "1");
    let package = output(build.arg(sandbox.path("")));
    output(Command::new("dpkg-deb").args(["--extract", &package]).arg(&root));
    assert!(output(Command::new("dpkg-deb").args(["--field", &package, "Depends"])).contains("libc6"));

    let log = sandbox.write("kern.log", format!("[ 1.000000] {}\n", xid(79)));
    let mut plugin = Command::new(root.join("usr/bin/kubectl-sickbay"));
    let found = try_output(plugin.current_dir(&root).args(["scan", &log])).unwrap_err();
    assert!(found.contains("0000:3b:00"), "{found}");

    let sample = fs::read_to_string(root.join("etc/sickbay/agent.yaml")).unwrap();
    let mut host = StandaloneHost::new(&sandbox, "packaged", &sample);
    host.program = root.join("usr/bin/sickbay-agent");
    host.boot();
    host.log(&xid(79));
    host.await_said("the host is unhealthy", 1);

    let examples = sample.lines().filter(|line| !line.starts_with("# ") || line.starts_with("#  "));
    let uncommented: Vec<_> = examples.map(|line| line.trim_start_matches('#')).collect();
    let hooks = Config::parse(&uncommented.join("\n")).unwrap().hooks;
    assert!([hooks.unhealthy, hooks.healthy].iter().all(|hook| root.join(&hook[0][1..]).is_file()));

    let unit = fs::read_to_string(root.join("lib/systemd/system/sickbay-agent.service")).unwrap();
    let unit =
        sandbox.write("sickbay-agent.service", unit.replace("=/usr/bin/", &format!("={}/usr/bin/", root.display())));
    let verdict = Command::new("systemd-analyze").args(["verify", &unit]).output().unwrap();
    // A mistyped setting is only a warning, and the machine's own units may draw some too.
    let said = String::from_utf8_lossy(&verdict.stderr);
    assert!(verdict.status.success() && !said.contains("sickbay-agent"), "{said}");
}
