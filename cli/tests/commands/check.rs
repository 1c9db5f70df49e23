use std::{fs, path::Path};

use crate::{Run, sickbay};

fn write(root: &Path, relative: &str, content: &str) {
    fs::create_dir_all(root.join(relative).parent().unwrap()).unwrap();
    fs::write(root.join(relative), content).unwrap();
}

fn check(root: &Path, format: &str) -> Run {
    let state = root.join("state");
    sickbay(&["check", "-o", format, "--host-root", root.to_str().unwrap(), "--state-dir", state.to_str().unwrap()], "")
}

#[test]
fn the_status_tells_blind_from_healthy_from_faulty() {
    let root = tempfile::tempdir().unwrap();
    let blind = check(root.path(), "table");
    assert!(blind.status == 2 && blind.stderr.contains("dev/kmsg") && !blind.stdout.contains("No faults"));
    write(root.path(), "dev/kmsg", "6,0,0,-;Linux version 6.8\n");
    let healthy = check(root.path(), "table");
    assert!(healthy.status == 0 && healthy.stdout.contains("kernel-log  Available"), "{}", healthy.stdout);
    write(root.path(), "dev/kmsg", "4,0,0,-;NVRM: Xid (PCI:0000:17:00): 79, GPU has fallen off the bus.\n");
    let faulty = check(root.path(), "json");
    assert_eq!((faulty.status, faulty.faults()), (1, vec!["xid 79 0000:17:00 true Reboot 1".into()]));
    assert!(!root.path().join("state").exists());
}

#[test]
fn a_gpu_that_the_agent_remembers_is_missed_until_the_change_is_accepted() {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), "dev/kmsg", "");
    write(root.path(), "sys/bus/pci/devices/0000:00:00.0/class", "0x060000\n");
    let state = r#"{"format": 1, "state": {"hardware": {"devices": [{"kind": "gpu", "pci": "0000:17:00.0"}]}}}"#;
    write(root.path(), "state/state.json", state);
    assert_eq!(check(root.path(), "json").faults(), ["gpu-lost null 0000:17:00 true Reboot 1"]);
    let accepted = sickbay(&["accept-hardware", "--state-dir", root.path().join("state").to_str().unwrap()], "");
    assert_eq!((accepted.status, check(root.path(), "json").status), (0, 0));
}

#[test]
fn a_library_that_cannot_be_loaded_is_unavailable() {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), "dev/kmsg", "");
    write(root.path(), "sys/module/nvidia/initstate", "live\n");
    write(root.path(), "usr/lib64/libnvidia-ml.so.1", "not a library");
    let run = check(root.path(), "table");
    assert!(run.status == 0 && run.stdout.contains("Unavailable  NVML cannot start"), "{}", run.stdout);
}

#[test]
fn the_host_says_whose_device_a_kernel_line_is_about() {
    let firmware = "mlx5_core 0000:08:00.2: poll_health:702:(pid 0): Fatal error 1 detected";
    let btrfs = "BTRFS info (device sdb2: state EA): forced readonly";
    for (line, file, text, status) in [
        (firmware, "unrelated", "", 1),
        (firmware, "sys/bus/pci/devices/0000:08:00.2/physfn", "", 0),
        (firmware, "config.yaml", "hardware: {ignore: ['0000:08:00']}", 0),
        (btrfs, "proc/1/mountinfo", "21 1 0:31 / / rw - btrfs /dev/sda2 rw\n", 1),
        (btrfs, "proc/1/mountinfo", "21 1 8:2 / / rw - ext4 /dev/sda2 rw\n", 0),
    ] {
        let root = tempfile::tempdir().unwrap();
        let record = format!("3,0,90000000,-;{line}\n");
        let files =
            [("proc/sys/kernel/random/boot_id", "b"), ("dev/kmsg", &record), ("config.yaml", "{}"), (file, text)];
        for (path, text) in files.map(|(name, text)| (root.path().join(name), text)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let root = root.path().to_str().unwrap();
        let config = format!("{root}/config.yaml");
        let run =
            sickbay(&["check", "--host-root", root, "--state-dir", root, "--config", &config, "--output", "json"], "");
        assert_eq!((run.status, run.faults().len()), (status, 1), "{line} {file}");
    }
}

#[test]
fn thermal_throttling_is_a_note_because_one_look_cannot_tell_whether_it_lasts() {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), "dev/kmsg", "");
    write(root.path(), "sys/module/nvidia/initstate", "live\n");
    write(root.path(), "usr/lib64/settings", "clocks 32");
    let built = std::process::Command::new("cc")
        .args(["-shared", "-fPIC", concat!(env!("CARGO_MANIFEST_DIR"), "/../agent/tests/sources/nvml_stand_in.c")])
        .args(["-o", "libnvidia-ml.so.1", &format!("-DSETTINGS={:?}", root.path().join("usr/lib64/settings"))])
        .current_dir(root.path().join("usr/lib64"))
        .status();
    assert!(built.unwrap().success());
    let run = check(root.path(), "table");
    assert!(run.status == 0 && run.stderr.contains("held down by software thermal slowdown"), "{}", run.stderr);
}

#[test]
fn a_quick_check_runs_no_script_waits_like_the_agent_and_takes_its_active_faults_of_this_boot() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name).display().to_string();
    let script = format!("{{name: slow, command: [touch, {:?}], action: Inspect}}", path("ran"));
    write(root.path(), "agent.yaml", &format!("{{hardware: {{gpus: 1}}, scripts: [{script}]}}"));
    write(root.path(), "dev/kmsg", "");
    write(root.path(), "proc/sys/kernel/random/boot_id", "now");
    write(root.path(), "sys/bus/pci/devices/0000:00:00.0/class", "0x060000\n");
    let [host, state, config] = ["", "state", "agent.yaml"].map(path);
    let arguments =
        ["check", "-o", "json", "--host-root", &host, "--state-dir", &state, "--config", &config, "--quick"];
    let alone = sickbay(&arguments, "");
    assert!(alone.status == 0 && alone.stderr.contains("no agent has run in this boot"), "{}", alone.stderr);
    let time = "2031-03-04T09:00:00Z";
    for (boot, cleared_at, status) in [("now", None, 1), ("now", Some(time), 0), ("earlier", None, 0)] {
        let fault = serde_json::json!({
            "sequence": 1, "bootID": boot, "source": "nvml", "kind": "xid", "code": 64, "fatal": true, "count": 1,
            "action": "Replace", "clears": "Recheck", "firstSeen": time, "lastSeen": time, "clearedAt": cleared_at,
        });
        let saved = serde_json::json!({"format": 1, "state": {"bootID": boot, "ledger": {"faults": [fault]}}});
        write(root.path(), "state/state.json", &saved.to_string());
        assert_eq!(sickbay(&arguments, "").status, status, "{boot} {cleared_at:?}");
    }
    assert!(!root.path().join("ran").exists());
    assert_eq!(sickbay(&arguments[..arguments.len() - 1], "").status, 1, "the GPU is missing");
    assert!(root.path().join("ran").exists());
}
