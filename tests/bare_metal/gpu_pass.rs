//! `scripts/test --gpu`, against the stand-ins for NVML and nvidia-smi.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use sickbay_tests::binary;
use tempfile::TempDir;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn write(root: &Path, file: &str, text: &str) {
    fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
    fs::write(root.join(file), text).unwrap();
}

fn host_with_two_gpus() -> TempDir {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    write(root, "dev/kmsg", "");
    write(root, "sys/module/nvidia/initstate", "live");
    for directory in ["sys/bus/pci/devices", "usr/lib64"] {
        fs::create_dir_all(root.join(directory)).unwrap();
    }
    for gpu in ["0000:1a:00.0", "0000:1b:00.0"] {
        for (file, value) in [("class", "0x030200"), ("vendor", "0x10de"), ("device", "0x2330")] {
            write(root, &format!("sys/devices/pci0000:00/{gpu}/{file}"), value);
        }
        symlink(format!("../../../devices/pci0000:00/{gpu}"), root.join("sys/bus/pci/devices").join(gpu)).unwrap();
    }
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", &format!("{REPOSITORY}/agent/tests/sources/nvml_stand_in.c"), "-o"]);
    compiler.arg(root.join("usr/lib64/libnvidia-ml.so.1")).arg(format!("-DSETTINGS={:?}", root.join("nvml")));
    assert!(compiler.status().unwrap().success());
    scratch
}

/// Its exit status, and the lines that are not agreements.
fn pass(root: &Path, nvml_settings: &str, smi_change: &str) -> (i32, String) {
    write(root, "nvml", nvml_settings);
    let smi = format!("sh '{REPOSITORY}/tests/gpu/nvidia_smi_stand_in.sh'");
    let mut command = Command::new(format!("{REPOSITORY}/scripts/test"));
    command.args(["--gpu", "--nvidia-smi", &smi, "--host-root"]).arg(root);
    command.env("SICKBAY_BINARIES", binary("sickbay").parent().unwrap());
    let output = command.env("CHANGED", smi_change).env("MISUSE", root.join("misuse")).output().unwrap();
    assert!(!root.join("misuse").exists(), "nvidia-smi was given more than queries");
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text.lines().filter(|line| !line.starts_with("ok")).collect::<Vec<_>>().join("\n"))
}

#[test]
fn it_passes_where_both_agree_and_names_each_difference_and_fault() {
    let host = host_with_two_gpus();
    for (nvml, smi, status, expected) in [
        ("", "", 0, "25 agree, 0 failed"),
        ("", "fabric.state=unknown", 0, "1b:00.0 fabric: this nvidia-smi does not show it"),
        ("ecc_status 3", "ecc.errors.uncorrected.volatile.total=[N/A]", 0, "uncorrected errors: neither has it"),
        ("ecc_status 3", "", 1, "1b:00.0 uncorrected errors: Sickbay has None, nvidia-smi has 0"),
        ("links 3", "uuid=GPU-9", 1, "1b:00.0 UUID: Sickbay has 'GPU-2', nvidia-smi has 'GPU-9'"),
        ("links 3", "", 1, "1b:00.0 active NVLinks: Sickbay has 3, nvidia-smi has 4"),
        ("", "pci.device_id=0x20B010DE", 1, "inventory: Sickbay has '10de:2330', nvidia-smi has '10de:20b0'"),
        ("gpus 1", "", 1, "FAIL  GPUs: Sickbay has ['0000:1a:00.0'], nvidia-smi"),
        ("remap_pending 1", "remapped_rows.pending=Yes", 1, "FAIL  fault on 0000:1b:00: the GPU needs a reset"),
        ("init 9", "", 2, "there is no GPU to test: NVML cannot start"),
    ] {
        let (found, text) = pass(host.path(), nvml, smi);
        assert!(found == status && text.contains(expected), "{nvml:?} and {smi:?} gave {found}:\n{text}");
    }
}

#[test]
fn with_no_gpu_it_says_so_and_does_not_pass() {
    let host = tempfile::tempdir().unwrap();
    let why = "scripts/test --gpu: there is no GPU to test: the host has no NVIDIA GPU for its own use";
    assert_eq!(pass(host.path(), "", ""), (2, why.into()));
}
