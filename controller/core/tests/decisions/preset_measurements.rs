//! The figures that the presets report.

use serde_json::{Value, json};
use sickbay_api::policy::Preset;
use sickbay_core::policy::measurements;

use crate::preset_scripts::*;

/// The lines that a preset which passes has written, each less the word `measure`.
#[track_caller]
fn measured(preset: &str, settings: &[(&str, &str)]) -> Vec<String> {
    let ended = run_with_args(preset, &[], "", settings);
    expect(ended.session, PASSED, "");
    ended.measured.lines().map(|line| line.strip_prefix("measure ").unwrap().into()).collect()
}

/// Three GPUs, each of which is the slowest at something. The sentences are those of DCGM 4.6's plugins.
fn dcgm_report(level: u32, last_status: &str) -> String {
    let test = |name: &str, infos: [Value; 3]| {
        let results = infos.into_iter().enumerate().map(|(gpu, info)| {
            let status = if gpu == 2 { last_status } else { "Pass" };
            json!({"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu, "info": info, "status": status})
        });
        json!({"name": name, "results": Value::from_iter(results), "test_summary": {"status": last_status}})
    };
    let pcie = [[55.1, 9.5, 101.25], [27.04, 54.0, 100.0], [55.3, 54.2, 99.9]].map(|[to_gpu, to_host, both]| {
        json!([
            format!("GPU to Host bandwidth:\t\t{to_host:.2} GB/s"),
            format!("Host to GPU bandwidth:\t\t{to_gpu:.2} GB/s"),
            format!("bidirectional bandwidth:\t{both:.2} GB/s"),
            "GPU to Host latency:\t\t2.028 us",
            "bidirectional latency:\t\t3.865 us",
        ])
    });
    let burn = [(0, 1_294_968.0), (1, 1_100_722.5), (2, 1_290_001.0)].map(|(gpu, speed)| {
        json!([
            "Running with precisions: FP64 1, FP32 1, FP16 1",
            format!("GPU {gpu} calculated at approximately {speed:.2} gigaflops during this test"),
        ])
    });
    let tests =
        [(1, test("software", [(); 3].map(|()| json!([])))), (2, test("pcie", pcie)), (3, test("diagnostic", burn))];
    let tests = Value::from_iter(tests.into_iter().filter(|(from, _)| *from <= level).map(|(_, test)| test));
    styled(json!({"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": tests}]}}))
}

fn dcgm(level: u32) -> Vec<String> {
    let (report, level) = (dcgm_report(level, "Pass"), level.to_string());
    let levels = [("DCGM_DIAG_RUN", &*level), ("DCGM_LEVEL_WANTED", &level)];
    measured("DcgmDiag", &[levels[0], levels[1], ("DCGM_STATUS", "0"), ("DCGM_REPORT", &report)])
}

#[test]
fn dcgm_reports_the_slowest_gpu_in_each_test_that_its_level_ran() {
    let all = [
        "device-to-host 9.50 GB/s",
        "host-to-device 27.04 GB/s",
        "bidirectional 99.90 GB/s",
        "gigaflops 1100722.50 GFLOPS",
    ];
    assert_eq!(dcgm(1), all[..0]);
    assert_eq!(dcgm(2), all[..3]);
    assert_eq!(dcgm(3), all);
    let failed =
        run_with_args("DcgmDiag", &[], "", &[("DCGM_STATUS", "226"), ("DCGM_REPORT", &dcgm_report(2, "Fail"))]);
    expect(failed.session, FAILED, "GPU 2");
    assert_eq!(failed.measured, "");
}

#[test]
fn nccl_reports_the_bus_bandwidth_of_the_slowest_rank_once_warm() {
    // The stand-in gets through 100 GB a second, and the bus carries 2(n - 1)/n of that.
    assert_eq!(measured("Nccl", &[]), ["bus-bandwidth 150.00 GB/s"]);
    assert_eq!(measured("Nccl", &[("TORCH_SLOWEST", "2")]), ["bus-bandwidth 75.00 GB/s"]);
    for rank in ["0", "1"] {
        let pair = [("SICKBAY_WORLD_SIZE", "2"), ("SICKBAY_RANK", rank)];
        assert_eq!(measured("Nccl", &pair), ["bus-bandwidth 175.00 GB/s"]);
        assert_eq!(measured("Nccl", &[pair[0], pair[1], ("TORCH_GPUS", "1")]), ["bus-bandwidth 100.00 GB/s"]);
    }
    assert_eq!(measured("Nccl", &[("TORCH_GPUS", "1")]), [""; 0]);
}

#[test]
fn nccl_tests_reports_a_plain_number_for_two_gpus_or_more() {
    let with = |setting| measured("NcclTests", &[TWO_GPUS, ("PERF_GPUS", "2"), setting]);
    assert_eq!(with(("NCCL_DEBUG", "INFO")), ["bus-bandwidth 468.13 GB/s"]);
    assert_eq!(with(("PERF_SPEED", "7.5e-05")), ["bus-bandwidth 0.00 GB/s"]);
    assert_eq!(with(("PERF_SPEED", "inf")), [""; 0]);
    assert_eq!(measured("NcclTests", &[]), [""; 0]);
}

#[test]
fn nvbandwidth_reports_the_slowest_path_and_passes_over_those_that_do_not_exist() {
    let hosts = [("BANDWIDTH_TO_GPU", "55.10 9.75 55.30"), ("BANDWIDTH_TO_HOST", "54.20 54.10 27.00")];
    let with = |peers| measured("NvBandwidth", &[hosts[0], hosts[1], ("BANDWIDTH_PEERS", peers)]);
    let all = ["host-to-device 9.75 GB/s", "device-to-host 27.00 GB/s", "device-to-device 98.40 GB/s"];
    assert_eq!(with("N/A 390.10 N/A;391.00 N/A 389.00;N/A 98.40 N/A"), all);
    assert_eq!(with("N/A N/A;N/A N/A"), all[..2]);
    assert_eq!(with(""), all[..2]);
}

#[test]
fn a_preset_passes_with_nowhere_to_report_and_does_not_blame_the_node_for_a_file_that_it_cannot_write() {
    assert_eq!(measured("NvBandwidth", &[("SICKBAY_MEASUREMENTS", "")]), [""; 0]);
    let folder = tempfile::tempdir().unwrap();
    let unwritable = ("SICKBAY_MEASUREMENTS", folder.path().to_str().unwrap());
    expect(run("NvBandwidth", "", &[unwritable]), NOT_RUN, "could not write its measurements");
}

#[test]
fn the_names_that_a_policy_may_expect_are_those_that_the_scripts_write_and_the_manual_lists() {
    let manual = include_str!("../../../../docs/validation.md");
    let everything = [TWO_GPUS, ("PERF_GPUS", "2"), ("BANDWIDTH_PEERS", "N/A 390.10;391.00 N/A")];
    for word in Preset::KNOWN {
        let word = json!(word);
        let (preset, name): (Preset, _) = (serde_json::from_value(word.clone()).unwrap(), word.as_str().unwrap());
        let lines = if preset == Preset::DcgmDiag { dcgm(3) } else { measured(name, &everything) };
        let mut written: Vec<_> = lines.iter().map(|line| line.split(' ').next().unwrap()).collect();
        let mut declared = measurements(preset).to_vec();
        written.sort_unstable();
        declared.sort_unstable();
        assert_eq!(written, declared, "{name}");
        for measurement in declared {
            let is_row =
                |row: &str| row.starts_with(&format!("| `{name}` |")) && row.contains(&format!("`{measurement}`"));
            assert!(manual.lines().any(is_row), "{name}: {measurement}");
        }
    }
}
