//! `cargo install` from git, with no features, as someone without a checkout does it.

use std::process::Command;

use sickbay_tests::{
    machine::xid,
    repository,
    sandbox::Sandbox,
    tools::{output, try_output},
};

const PROGRAMS: [&str; 3] = ["sickbay", "sickbay-agent", "sickbay-controller"];

#[test]
#[ignore = "builds every dependency again: run scripts/test --vm"]
fn cargo_install_from_git_gives_working_programs() {
    let sandbox = Sandbox::create();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(sandbox.path("")).args(["install", "--locked", "--debug", "--root", "."]);
    cargo.arg("--target-dir").arg(concat!(env!("CARGO_TARGET_TMPDIR"), "/install"));
    output(cargo.arg("--git").arg(format!("file://{}", repository().display())).args(PROGRAMS));

    let installed = |name: &str| {
        let mut command = Command::new(sandbox.path("bin").join(name));
        command.env_clear().current_dir(sandbox.path(""));
        command
    };
    for name in PROGRAMS {
        assert_eq!(output(installed(name).arg("--version")), format!("{name} {}", env!("CARGO_PKG_VERSION")));
    }
    let log = sandbox.write("kern.log", format!("[ 1.000000] {}\n", xid(79)));
    assert!(try_output(installed("sickbay").args(["scan", &log])).unwrap_err().contains("0000:3b:00"));
}
