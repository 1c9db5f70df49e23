//! When the presets for nccl-tests and nvbandwidth fail a node, and what a policy must give them.

use sickbay_core::policy::Policy;

use crate::{bench::*, preset_pods::launched, preset_scripts::*};

#[test]
fn nccl_tests_fails_a_node_for_wrong_sums_or_an_error_of_the_hardware_but_not_for_its_set_up() {
    for (setting, value, state, words) in [
        ("PERF_WRONG", "0", PASSED, ""),
        ("PERF_WRONG", "12", FAILED, "wrong sums"),
        ("PERF_CUDA_ERROR", "uncorrectable ECC error encountered", FAILED, "uncorrectable ECC"),
        ("PERF_CUDA_ERROR", "uncorrectable NVLink error detected during the execution", FAILED, "NVLink"),
        ("PERF_CUDA_ERROR", "CUDA driver version is insufficient for CUDA runtime version", NOT_RUN, "insufficient"),
        ("PERF_CUDA_ERROR", "out of memory", NOT_RUN, "out of memory"),
        ("PERF_NCCL_ERROR", "unhandled system error (run with NCCL_DEBUG=INFO for details)", NOT_RUN, "system error"),
        ("NCCL_TESTS_MIN_BW", "480", PASSED, ""),
        ("NCCL_TESTS_MIN_BW", "600", FAILED, "NCCL_TESTS_MIN_BW: Avg bus bandwidth"),
        ("PERF_GPUS", "1", NOT_RUN, "invalid device ordinal"),
    ] {
        expect(run("NcclTests", "", &[TWO_GPUS, ("PERF_GPUS", "2"), (setting, value)]), state, words);
    }
}

#[test]
fn nvbandwidth_fails_a_node_for_a_bad_copy_or_an_error_of_the_hardware_but_not_for_its_set_up() {
    let cuda = |error: &str| format!("{error} in expression cuStreamSynchronize(stream) in f() : memcpy.cpp:520");
    for (error, state, words) in [
        (
            "ASSERT in expression h_errorFlag == 0 in void memcmpPatternHelper() : memcpy.cpp:165".into(),
            FAILED,
            "changed",
        ),
        (" Invalid value when checking the pattern at <0x7f3a>\n Current offset [ 8/64]".into(), FAILED, "changed"),
        (cuda("[CUDA_ERROR_ECC_UNCORRECTABLE] uncorrectable ECC error encountered"), FAILED, "uncorrectable ECC"),
        (cuda("[CUDA_ERROR_OUT_OF_MEMORY] out of memory"), NOT_RUN, "out of memory"),
        (cuda("NVML_ERROR: [Unknown Error]"), NOT_RUN, "NVML_ERROR"),
        ("ASSERT in expression latch2 != nullptr in f() : kernels.cu:319".into(), NOT_RUN, "latch2"),
        ("Aborted".into(), NOT_RUN, "exited with 1"),
    ] {
        expect(run("NvBandwidth", "", &[("BANDWIDTH_ERROR", &error)]), state, words);
    }
    expect(run("NvBandwidth", "", &[("BANDWIDTH_LACKS", "device_to_host_memcpy_ce")]), NOT_RUN, "not found");
    expect(run("NvBandwidth", "", &[("BANDWIDTH_TO_GPU", "?"), ("BANDWIDTH_TO_HOST", "?")]), NOT_RUN, "no full result");
}

#[test]
fn a_benchmark_that_stops_with_an_unknown_error_fails_the_node_only_if_a_gpu_is_then_lost() {
    for (preset, error) in [
        ("NcclTests", ("PERF_CUDA_ERROR", "unknown error")),
        ("NvBandwidth", ("BANDWIDTH_ERROR", "[CUDA_ERROR_UNKNOWN] unknown error in expression cuInit(0)")),
    ] {
        expect(run(preset, "", &[error]), NOT_RUN, "unknown error");
        let folder = tempfile::tempdir().unwrap();
        let mark = folder.path().join("lost");
        expect(run(preset, "", &[error, ("LOST_MARK", mark.to_str().unwrap())]), FAILED, "0000:3B:00.0");
    }
}

#[test]
fn a_benchmark_takes_the_containers_args_and_is_not_run_if_it_refuses_them_or_is_missing() {
    for (preset, program, refusal) in
        [("NcclTests", "all_reduce_perf", "invalid option"), ("NvBandwidth", "nvbandwidth", "Invalid Arguments")]
    {
        expect(run_with_args(preset, &["-b", "1024"], "", &[]).session, PASSED, "");
        expect(run_with_args(preset, &["--fast", "1"], "", &[]).session, NOT_RUN, refusal);
        expect(run(preset, program, &[]), NOT_RUN, &format!("no {program} on its PATH"));
    }
}

#[test]
fn a_benchmark_needs_an_image_and_one_node() {
    let problems = |test: String| {
        let spec = yaml(&format!("validation: {{tests: [{{name: t, {test}}}]}}"));
        Policy::review(&serde_json::from_value(spec).unwrap()).0.join("\n")
    };
    for (preset, program) in [("NcclTests", "all_reduce_perf"), ("NvBandwidth", "nvbandwidth")] {
        let bare = problems(format!("preset: {preset}"));
        assert!(bare.starts_with("spec.validation.tests[0].image") && bare.contains(program), "{bare}");
        assert_eq!(problems(format!("preset: {preset}, image: i")), "");
        assert_eq!(
            problems(format!("preset: {preset}, podTemplate: {{spec: {{containers: [{{name: c, image: i}}]}}}}")),
            ""
        );
        let paired = problems(format!("preset: {preset}, image: i, nodes: 2"));
        assert!(paired.starts_with("spec.validation.tests[0].nodes") && paired.contains("MPI launcher"), "{paired}");

        let bench = launched(&format!("tests: [{{name: t, preset: {preset}, image: i}}]"));
        let container = &bench.objects["Job"]["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], "i");
        assert_eq!(container["resources"]["limits"]["nvidia.com/gpu"], "8");
        assert_eq!(container["volumeMounts"][0]["mountPath"] == "/dev/shm", preset == "NcclTests");
    }
}
