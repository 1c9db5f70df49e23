//! Runs each preset's command, as its Job has it, against the programs in `stand_ins/`, and gives the result to a session.

use std::{env, fs, os::unix::fs::symlink, path::Path, process::Command, sync::LazyLock};

use serde_json::{Value, json};

use crate::{bench::*, preset_pods::launched, test_runs::end_test};

pub const PASSED: &str = "Validating/AwaitingReport";
pub const NOT_RUN: &str = "Held/ValidationNotRun";
/// The policy has one step, so the ladder ends at the first failure.
pub const FAILED: &str = "Held/TestFailed";

pub const TWO_GPUS: (&str, &str) =
    ("SMI_OUTPUT", "GPU 0: NVIDIA H100 (UUID: GPU-5d)\nGPU 1: NVIDIA H100 (UUID: GPU-6e)");

/// `python3` may be a version manager's script, which would not work without the rest of `PATH`.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let found = Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output().unwrap();
    String::from_utf8(found.stdout).unwrap()
});

/// How a preset's container ended.
pub struct Ended {
    /// The session's state and message.
    pub session: (String, String),
    /// What it wrote to its termination message.
    pub measured: String,
}

pub fn run(preset: &str, missing: &str, settings: &[(&str, &str)]) -> (String, String) {
    run_with_args(preset, &[], missing, settings).session
}

/// The container has the stand-ins, less `missing`, and only those tools that the preset's image has.
/// An empty setting of Sickbay's own is left out of its environment.
pub fn run_with_args(preset: &str, args: &[&str], missing: &str, settings: &[(&str, &str)]) -> Ended {
    let mut bench = launched(&format!("startRetries: 0, tests: [{{name: t, preset: {preset}, image: i}}]"));
    let container = &bench.objects["Job"]["spec"]["template"]["spec"]["containers"][0];
    let stand_ins = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/decisions/stand_ins");
    let bin = tempfile::tempdir().unwrap();
    let programs = ["nvidia-smi", "nv-hostengine", "dcgmi", "torchrun", "all_reduce_perf", "nvbandwidth"];
    for name in programs.into_iter().filter(|name| *name != missing) {
        symlink(stand_ins.join(name), bin.path().join(name)).unwrap();
    }
    for tool in ["awk", "grep"] {
        let mut places = env::split_paths(&env::var_os("PATH").unwrap()).collect::<Vec<_>>().into_iter();
        symlink(places.find(|it| it.join(tool).exists()).unwrap().join(tool), bin.path().join(tool)).unwrap();
    }
    if preset == "Nccl" {
        symlink(&*PYTHON, bin.path().join("python")).unwrap();
    }
    // The kubelet takes `$$` for an escaped `$`.
    let mut words = container["command"].as_array().unwrap().iter().map(|it| it.as_str().unwrap().replace("$$", "$"));
    let variables = container["env"].as_array().unwrap().iter();
    let message = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .args(args)
        .env_clear()
        .envs([("PATH", bin.path()), ("PYTHONPATH", &stand_ins), ("PYTHONDONTWRITEBYTECODE", Path::new("1"))])
        .envs(variables.map(|it| (it["name"].as_str().unwrap(), it["value"].as_str().unwrap())))
        .env("SICKBAY_MEASUREMENTS", message.path());
    for (name, value) in settings {
        match *value {
            "" if name.starts_with("SICKBAY_") => command.env_remove(name),
            _ => command.env(name, value),
        };
    }
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let measured = fs::read_to_string(message.path()).unwrap();
    assert!(output.status.success() || measured.is_empty(), "this would hide the log of a failure: {measured}");
    let session = end_with(&mut bench, output.status.code().unwrap(), &String::from_utf8_lossy(&output.stdout));
    Ended { session, measured }
}

/// The session's state and message once the container has ended so.
fn end_with(bench: &mut Bench, code: i32, log: &str) -> (String, String) {
    let end = json!({"exitCode": code, "reason": "Error", "message": log[log.len().saturating_sub(2_048)..]});
    match code {
        0 => end_test(bench, "Complete", yaml("status: {phase: Succeeded}")),
        _ => {
            let status = json!({"phase": "Failed", "containerStatuses": [{"state": {"terminated": end}}]});
            end_test(bench, "Failed", json!({"status": status}));
        }
    }
    (bench.state("n"), bench.session("n").unwrap().message)
}

#[track_caller]
pub fn expect((state, message): (String, String), wanted: &str, words: &str) {
    assert!(state == wanted && message.contains(words), "wanted {wanted} with {words:?}, got {state}: {message}");
}

#[test]
fn nvidia_smi_fails_a_node_only_for_its_hardware() {
    let lost = "Unable to determine the device handle for GPU3: 0000:3B:00.0: Unknown Error";
    let lost_among_others = format!("{lost}\nGPU 4: NVIDIA H100");
    for (status, output, state, words) in [
        ("0", "", PASSED, ""),
        ("14", "WARNING: infoROM is corrupted at gpu 0000:3B:00.0", PASSED, ""),
        ("6", "No devices were found", NOT_RUN, "no GPU is visible"),
        ("9", "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", NOT_RUN, "with 9"),
        ("18", "Failed to initialize NVML: Driver/library version mismatch\nNVML: 570.86", NOT_RUN, "mismatch"),
        ("255", "Failed to initialize NVML: Unknown Error", NOT_RUN, "initialize NVML"),
        ("255", lost, FAILED, "0000:3B:00.0"),
        ("0", &lost_among_others, FAILED, "0000:3B:00.0"),
        ("15", "GPU is lost. Reboot the system to recover this GPU", FAILED, "GPU is lost"),
        ("8", "Unable to communicate with GPU because it is insufficiently powered.", FAILED, "powered"),
    ] {
        expect(run("NvidiaSmi", "", &[("SMI_STATUS", status), ("SMI_OUTPUT", output)]), state, words);
    }
}

#[test]
fn nvidia_smi_that_exits_with_0_fails_a_gpu_that_it_cannot_read_but_not_a_fan() {
    let table = |name: &str, ecc: &str, fan: &str| {
        format!(
            "| GPU  Name          Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |\n\
             |   3  {name}                  On  |   00000000:3B:00.0 Off |                {ecc} |\n\
             |{fan}   34C    P0     71W /  700W |      0MiB /  81559MiB  |      0%      Default |\n\
             |  No running processes found                                                      |"
        )
    };
    for (output, state, words) in [
        (table("NVIDIA H100", "0", " 30%"), PASSED, ""),
        (table("NVIDIA H100", "N/A", "ERR!"), PASSED, ""),
        (table("ERR!", "0", "ERR!"), FAILED, "3B:00.0"),
        (table("NVIDIA H100", "ERR!", " N/A"), FAILED, "3B:00.0"),
        ("0, [GPU requires reset]\n1, 34".into(), FAILED, "requires reset"),
    ] {
        expect(run("NvidiaSmi", "", &[("SMI_OUTPUT", &output)]), state, words);
    }
}

#[test]
fn no_preset_blames_the_node_for_a_container_with_no_gpu_or_an_image_for_another_processor() {
    for preset in ["NvidiaSmi", "DcgmDiag", "Nccl", "NcclTests", "NvBandwidth"] {
        expect(run(preset, "nvidia-smi", &[]), NOT_RUN, "validation.runtimeClassName");
        expect(run(preset, "", &[("SMI_STATUS", "6"), ("SMI_OUTPUT", "No devices were found")]), NOT_RUN, "no GPU");
        expect(run(preset, "", &[("SMI_STATUS", "15"), ("SMI_OUTPUT", "GPU is lost")]), FAILED, "GPU is lost");
    }
    for (code, log, state) in [
        (255, "exec /bin/sh: exec format error\n", NOT_RUN),
        (1, "exec container process `/bin/sh`: Exec format error\n", NOT_RUN),
        (1, "plugin: Exec format error\nGPU 3 is faulty\n", FAILED),
    ] {
        let mut bench = launched("startRetries: 0, tests: [{name: t, preset: Nccl}]");
        expect(end_with(&mut bench, code, log), state, "");
    }
}

/// A test, the GPU and its status, then the error's number, severity and category from `dcgm_errors.c`, and its text.
type Finding<'a> = (&'a str, u32, &'a str, [u32; 3], &'a str);

/// Laid out as by `HelperJsonBuildOutput` in DCGM 4.6. Tests of the hardware that have no finding get `usual`.
fn dcgm_report(usual: &str, findings: &[Finding]) -> String {
    let warnings = |test: &str, gpu: Option<u32>| -> Vec<Value> {
        let own = findings.iter().filter(|it| it.0 == test && !it.4.is_empty() && gpu.is_none_or(|gpu| gpu == it.1));
        own.map(|(.., [id, severity, category], text)| {
            json!({"error_category": category, "error_id": id, "error_severity": severity, "warning": text})
        })
        .collect()
    };
    let result = |test: &str, gpu: Option<u32>| {
        let found = findings.iter().find(|it| it.0 == test && gpu.is_none_or(|gpu| gpu == it.1));
        let mut result = json!({"status": found.map_or(if test == "software" { "Pass" } else { usual }, |it| it.2)});
        if found.is_some_and(|it| !it.4.is_empty()) {
            result["warnings"] = warnings(test, gpu).into();
        }
        if let Some(gpu) = gpu {
            merge(&mut result, &json!({"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu}));
        }
        result
    };
    let categories = [("Deployment", "software"), ("Hardware", "memory"), ("Integration", "pcie")].map(|(group, test)| {
        let results: Vec<_> = (0..8).map(|gpu| result(test, Some(gpu))).collect();
        json!({"category": group, "tests": [{"name": test, "results": results, "test_summary": result(test, None)}]})
    });
    let gpus: Vec<_> = (0..8)
        .map(|gpu| json!({"device_id": "2330", "entity_id": gpu, "serial_num": format!("165000{gpu}")}))
        .collect();
    styled(json!({
        "DCGM Diagnostic": {"test_categories": categories},
        "entity_groups": [{"entities": gpus, "entity_group": "GPU", "entity_group_id": 1}],
        "metadata": {"Driver Version Detected": "570.86.15", "version": "4.6.0"},
    }))
}

/// As JsonCpp's `toStyledString` writes it.
pub fn styled(mut report: Value) -> String {
    report.sort_all_objects();
    format!("{report:#}").replace("\": ", "\" : ").replace("  ", "\t")
}

fn dcgm(status: &str, report: &str) -> (String, String) {
    run("DcgmDiag", "", &[("DCGM_STATUS", status), ("DCGM_REPORT", report)])
}

#[test]
fn dcgm_fails_a_node_only_for_a_finding_about_its_hardware_and_names_the_gpu() {
    let double_bit = ("memory", 3, "Fail", [57, 2, 10], "a \"double-bit\" ECC error");
    let persistence = ("software", 0, "Fail", [29, 5, 8], "Persistence mode is off");
    let info_rom = ("software", 1, "Fail", [9, 4, 15], "A corrupt InfoROM");
    let cuda = ("pcie", 7, "Fail", [51, 1, 6], "Error using CUDA API cudaMalloc");
    let cases: [(_, _, &[Finding], _, _); 18] = [
        ("0", "Pass", &[], PASSED, ""),
        ("205", "Pass", &[double_bit], FAILED, "GPU 3 (serial 1650003), memory test, DCGM error 57: a "),
        ("205", "Pass", &[persistence, double_bit, cuda], FAILED, "GPU 3 (serial 1650003)"),
        ("226", "Pass", &[("pcie", 5, "Fail", [30, 4, 13], "Bandwidth is low")], FAILED, "GPU 5"),
        ("226", "Pass", &[("pcie", 5, "Fail", [46, 5, 13], "link width 8X")], FAILED, "8X"),
        ("226", "Skip", &[("software", 2, "Fail", [85, 6, 10], "remappings are pending")], FAILED, "GPU 2"),
        ("226", "Pass", &[persistence], PASSED, ""),
        ("226", "Pass", &[info_rom], PASSED, ""),
        ("226", "Pass", &[("memory", 0, "Skip", [55, 5, 10], "ECC is off")], PASSED, ""),
        ("226", "Skip", &[info_rom], NOT_RUN, "skipped every test"),
        ("0", "Skip", &[], NOT_RUN, "skipped every test"),
        ("226", "Pass", &[persistence, ("memory", 4, "Fail", [0; 3], "")], FAILED, "GPU 4 (serial 1650004), memory"),
        ("0", "Pass", &[("memory", 4, "Fail", [0; 3], "")], FAILED, "gave no reason"),
        ("226", "Pass", &[persistence, ("software", 4, "Fail", [0; 3], "")], NOT_RUN, "gave no reason"),
        ("226", "Pass", &[("pcie", 4, "Fail", [0; 3], ""), cuda], NOT_RUN, "pcie test"),
        ("226", "Pass", &[("pcie", 7, "Fail", [51, 1, 6], "uncorrectable ECC error encountered")], FAILED, "GPU 7"),
        ("226", "Pass", &[cuda], NOT_RUN, "cudaMalloc"),
        ("205", "Skip", &[("software", 0, "Fail", [24, 2, 4], "NVML lacks a function")], NOT_RUN, "NVML lacks"),
    ];
    for (status, usual, findings, state, words) in cases {
        expect(dcgm(status, &dcgm_report(usual, findings)), state, words);
    }
}

#[test]
fn dcgm_that_refuses_to_run_is_not_run_unless_a_gpu_is_lost() {
    for (status, error, state) in [
        ("226", "GPU 0's MIG configuration is incompatible with the diagnostic", NOT_RUN),
        ("233", "Diagnostic can only be performed on a homogeneous group of GPUs.", NOT_RUN),
        ("200", "Cannot perform the requested operation because NVML doesn't exist", NOT_RUN),
        ("238", "GPU is lost", FAILED),
        ("226", "uncorrectable ECC error encountered", FAILED),
    ] {
        let report = json!({"DCGM Diagnostic": {"runtime_error": format!("Error: {error}\n"), "version": "4.6.0"}});
        expect(dcgm(status, &styled(report)), state, error);
    }
    expect(dcgm("0", ""), NOT_RUN, "no test that passed");
    expect(dcgm("0", &styled(json!({"name": "software", "test_summary": {"status": "Pass"}}))), PASSED, "");
    expect(dcgm("226", "a layout that is not known"), NOT_RUN, "exited with 226");
    expect(dcgm("205", "a layout that is not known"), FAILED, "exit code 205");
    expect(run("DcgmDiag", "", &[("ENGINE_STATUS", "255")]), NOT_RUN, "host engine");
}

#[test]
fn nccl_fails_a_node_for_a_wrong_sum_or_a_late_error_but_not_for_its_set_up() {
    for (at, error, state, words) in [
        ("never", "", PASSED, ""),
        ("launch", "ValueError: Cuda is not available.", NOT_RUN, "Cuda is not available"),
        ("1", "CUDA error: no kernel image is available for execution on the device", NOT_RUN, "no kernel image"),
        ("1", "NCCL error: unhandled system error", NOT_RUN, "system error"),
        ("1", "CUDA error: uncorrectable ECC error encountered", FAILED, "uncorrectable ECC"),
        ("1", "", FAILED, "a wrong sum on GPU 0"),
        ("20", "", FAILED, "a wrong sum on GPU 0"),
        ("2", "NCCL error: unhandled cuda error", FAILED, "unhandled cuda error"),
        ("25", "NCCL error: unhandled cuda error", FAILED, "unhandled cuda error"),
    ] {
        expect(run("Nccl", "", &[("TORCH_RAISES_AT", at), ("TORCH_ERROR", error)]), state, words);
    }
    expect(run("Nccl", "", &[("TORCH_FREE_MIB", "512")]), NOT_RUN, "out of memory");
    let split = "GPU 0: NVIDIA A100 (UUID: GPU-5d1c7a52)\n  MIG 1g.5gb      Device  0: (UUID: MIG-c6d4f1ef)";
    for preset in ["Nccl", "NcclTests", "NvBandwidth"] {
        expect(run(preset, "", &[("SMI_OUTPUT", split)]), NOT_RUN, "MIG");
    }
}

#[test]
fn dcgm_that_overruns_fails_a_node_only_if_it_had_time_enough() {
    for (timeout, state, words) in [("10m", NOT_RUN, "set its timeout to 15m"), ("15m", FAILED, "longer than 15m")] {
        let mut bench =
            launched(&format!("startRetries: 0, tests: [{{name: t, preset: DcgmDiag, timeout: {timeout}}}]"));
        end_test(&mut bench, "Running", yaml("status: {phase: Running}"));
        bench.pass(timeout);
        expect((bench.state("n"), bench.session("n").unwrap().message), state, words);
    }
}
