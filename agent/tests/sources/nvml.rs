//! The real child loads a real shared library, built from `nvml_stand_in.c`.

use std::{fs, os::unix::fs::symlink, process::Command};

use sickbay_api::node_health::{
    HardwareCounts,
    SourceState::{Available, Starting, Unavailable},
};

use crate::rig::{NOTHING, Rig, xid};

const ON_HOST: &str = "usr/lib64";
const LOADED: &str = "sys/module/nvidia/initstate";

fn rig(config: &str, directory: &str) -> Rig {
    rig_built_with(&[], config, directory)
}

fn rig_built_with(flags: &[&str], config: &str, directory: &str) -> Rig {
    let rig = Rig::new(config);
    rig.plug_gpu("0000:1a:00.0");
    rig.plug_gpu("0000:1b:00.0");
    rig.write(LOADED, "live\n");
    fs::create_dir_all(rig.path(directory)).unwrap();
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sources/nvml_stand_in.c"), "-o"])
        .arg(rig.path(directory).join("libnvidia-ml.so.1"))
        .arg(format!("-DSETTINGS={:?}", rig.path("nvml")))
        .args(flags)
        .status();
    assert!(built.unwrap().success());
    rig
}

fn loads(rig: &Rig) -> Vec<String> {
    fs::read_to_string(rig.path("nvml.loads")).unwrap_or_default().lines().map(String::from).collect()
}

#[tokio::test]
async fn healthy_gpus_are_named_and_the_library_is_not_kept() {
    let mut rig = rig("", ON_HOST);
    assert_eq!(rig.look_after(60).await, NOTHING);
    assert_eq!(rig.source("nvml").state, Available);
    let gpu = &rig.state.node.hardware.devices[1];
    assert_eq!((gpu.uuid.as_deref(), gpu.serial.as_deref(), gpu.nvlinks), (Some("GPU-2"), Some("S2"), Some(4)));
    assert!(loads(&rig).len() >= 2 && loads(&rig).iter().all(|pid| !fs::exists(format!("/proc/{pid}")).unwrap()));
    rig.unplug("0000:1b:00.0");
    rig.look_after(1).await;
    assert_eq!(rig.faults()[0].finding.device.as_deref(), Some("GPU-2"));
}

#[tokio::test]
async fn a_gpus_mig_devices_index_and_minor_are_known_even_once_it_is_lost_but_not_in_the_next_boot() {
    let mut rig = rig("", ON_HOST);
    rig.write("nvml", "mig 1 mig_places 5");
    // The second look is for certain after the first one at the bus.
    rig.look().await;
    rig.look().await;
    rig.write("nvml", "mig_status 15 ecc_status 15");
    assert_eq!(rig.look().await, ["GpuLost 0000:1b:00 Reboot!"]);
    rig.stop();
    let finding = rig.faults()[0].finding.clone();
    let includes = |rig: &Rig, id: &str| {
        let device = sickbay_detect::PluginDevice { resource: "nvidia.com/gpu".into(), id: id.into() };
        rig.state.node.hardware.gpu_of(&finding).unwrap().includes(&device)
    };
    assert_eq!(["GPU-2", "MIG-200", "MIG-202", "1", "nvidia0"].map(|id| includes(&rig, id)), [Some(true); 5]);
    assert_eq!(["GPU-1", "0", "nvidia1"].map(|id| includes(&rig, id)), [Some(false); 3]);
    assert_eq!(includes(&rig, "MIG-201"), None);
    rig.state.enter_boot("next", sickbay_runtime::now());
    assert_eq!(["GPU-2", "MIG-200", "1"].map(|id| includes(&rig, id)), [Some(true), None, None]);
}

#[tokio::test]
async fn each_signal_is_a_fault_after_its_wait_and_clears_when_it_ends() {
    let mut rig = rig("", ON_HOST);
    rig.look_after(0).await;
    for (settings, minutes, expected) in [
        ("recovery 1", 0, "RecoveryAction 0000:1b:00 ResetGpu!"),
        ("recovery 2", 0, "RecoveryAction 0000:1b:00 Reboot!"),
        ("recovery 5", 0, "RecoveryAction 0000:1b:00 Inspect"),
        ("uncorrected 1", 0, "GpuUncorrected 0000:1b:00 ResetGpu!"),
        ("sram 1", 0, "GpuSramWornOut 0000:1b:00 Replace!"),
        ("remap_pending 1", 0, "GpuRemapPending 0000:1b:00 ResetGpu!"),
        ("remap_failed 1", 0, "GpuRemapFailed 0000:1b:00 Replace!"),
        ("retiring 1", 0, "GpuRetirementPending 0000:1b:00 ResetGpu!"),
        ("retired 32", 0, "GpuRetiredPages 0000:1b:00 Replace!"),
        ("ecc_status 15", 0, "GpuLost 0000:1b:00 Reboot!"),
        ("ecc_status 16", 0, "ResetRequired 0000:1b:00 ResetGpu!"),
        ("ecc_status 14", 0, "InfoRomCorrupted 0000:1b:00 Inspect"),
        ("open 15", 0, "GpuLost - Reboot!"),
        ("open 8", 0, "InsufficientPower - Inspect!"),
        ("open 999", 1, "GpuLost - Reboot!"),
        ("gpus 1", 15, "Unlisted 0000:1b:00 Reboot!"),
        ("init 18", 15, "VersionMismatch - Reboot!"),
        ("clocks 72", 5, "Slowdown 0000:1b:00 Inspect!"),
        ("links 3", 10, "NVLinkDown 0000:1b:00 ResetGpu!"),
        ("fabric_health 3", 0, "Fabric 0000:1b:00 Inspect"),
        ("fabric_health 2", 1, "Fabric 0000:1b:00 Reboot!"),
        ("fabric_health 0 fabric_mask 154", 1, "Fabric 0000:1b:00 Reboot!"),
        ("fabric_edition 2 fabric_mask 154", 1, "Fabric 0000:1b:00 Reboot!"),
        ("fabric_edition 2 fabric_mask 169", 0, "Fabric 0000:1b:00 Inspect"),
        ("fabric_health 0 fabric_mask 1194", 0, "Fabric 0000:1b:00 Inspect"),
        ("fabric 2", 10, "Fabric 0000:1b:00 Reboot!"),
        ("old_driver 1 fabric_status 999", 10, "Fabric 0000:1b:00 Reboot!"),
    ] {
        rig.write("nvml", settings);
        if minutes > 0 {
            assert_eq!(rig.look_after(minutes - 1).await, NOTHING, "{settings}");
            assert_eq!(rig.source("nvml").state, Starting, "{settings}");
        }
        assert_eq!(rig.look_after(1).await, [expected], "{settings}");
        assert_ne!(rig.source("nvml").state, Starting, "{settings}");
        rig.write("nvml", "");
        assert_eq!(rig.look().await, NOTHING, "after {settings}");
    }
    for harmless in [
        "mig 1 links 0",
        "mig_status 999 links 0",
        "ecc_status 3",
        "fabric 0",
        "fabric_edition 2",
        "fabric_health 0 fabric_mask 166",
        "fabric_health 1 fabric_mask 154",
        "fabric_health 0 fabric_mask 426",
        "fabric_status 3",
        "clocks 33",
        "clocks 278",
        "retired 31",
    ] {
        rig.write("nvml", harmless);
        assert_eq!(rig.look_after(60).await, NOTHING, "{harmless}");
        assert_eq!(rig.source("nvml").state, Available, "{harmless}");
    }
}

#[tokio::test]
async fn a_card_or_a_link_that_never_worked_is_not_missed_and_nor_is_a_card_given_to_a_guest() {
    let mut rig = rig("", ON_HOST);
    for settings in ["gpus 1", "links 0"] {
        rig.write("nvml", settings);
        assert_eq!(rig.look_after(60).await, NOTHING, "{settings}");
    }
    rig.link("sys/bus/pci/devices/0000:1b:00.0/driver", "sys/bus/pci/drivers/vfio-pci");
    rig.write("nvml", "gpus 1");
    assert_eq!(rig.look_after(60).await, NOTHING);
    assert_eq!(rig.source("nvml").state, Available);
}

#[tokio::test]
async fn a_fault_stays_while_its_check_cannot_run() {
    let mut rig = rig("", ON_HOST);
    for settings in ["uncorrected 1", "ecc_status 999", "open 4", "init 9", "crash 1"] {
        rig.write("nvml", settings);
        assert_eq!(rig.look().await, ["GpuUncorrected 0000:1b:00 ResetGpu!"], "{settings}");
    }
    assert_eq!((rig.source("nvml").state, rig.faults()[0].count), (Unavailable, 1));
}

#[tokio::test]
async fn an_unreadable_bus_does_not_clear_the_fault_of_a_gpu_that_the_driver_leaves_out() {
    let mut rig = rig("", ON_HOST);
    rig.look_after(0).await;
    rig.write("nvml", "gpus 1");
    let known = ["Unlisted 0000:1b:00 Reboot!"];
    assert_eq!(rig.look_after(15).await, known);
    rig.make_unreadable("sys/bus/pci/devices/0000:1b:00.0/class");
    assert_eq!(rig.look().await, known);
}

#[tokio::test]
async fn a_failed_look_at_the_fabrics_health_does_not_pass_for_an_old_driver() {
    let mut rig = rig("", ON_HOST);
    for settings in ["fabric_health 2", "health_status 999"] {
        rig.write("nvml", settings);
        assert_eq!(rig.look_after(1).await, ["Fabric 0000:1b:00 Reboot!"], "{settings}");
    }
}

#[tokio::test]
async fn a_host_that_is_short_of_memory_or_not_ready_has_lost_no_gpu() {
    let mut rig = rig("", ON_HOST);
    for settings in ["open 20", "open 23", "open 27"] {
        rig.write("nvml", settings);
        assert_eq!(rig.look_after(60).await, NOTHING, "{settings}");
        assert_eq!(rig.source("nvml").state, Unavailable, "{settings}");
    }
}

#[tokio::test]
async fn the_last_of_36_links_is_missed() {
    let mut rig = rig("", ON_HOST);
    rig.write("nvml", "most_links 36 links 36");
    assert_eq!(rig.look_after(0).await, NOTHING);
    rig.write("nvml", "most_links 36 links 35");
    assert_eq!(rig.look_after(10).await, ["NVLinkDown 0000:1b:00 ResetGpu!"]);
}

#[tokio::test]
async fn an_old_drivers_name_for_the_clock_reasons_works() {
    let mut rig = rig_built_with(&["-DCLOCK_REASONS=nvmlDeviceGetCurrentClocksThrottleReasons"], "", ON_HOST);
    rig.write("nvml", "clocks 8");
    assert_eq!(rig.look_after(5).await, ["Slowdown 0000:1b:00 Inspect!"]);
}

#[tokio::test]
async fn a_hung_probe_stalls_no_other_source() {
    let mut rig = rig("nvml: {timeout: 10m}", ON_HOST);
    rig.write("nvml", "hang 1");
    rig.append("dev/kmsg", "");
    rig.until(|rig| rig.state.node.sources.len() == 5).await;
    crate::rig::wait_for(|| !loads(&rig).is_empty()).await;
    rig.append("dev/kmsg", &xid(0, 119));
    rig.until(|rig| rig.xids() == [(119, 1)]).await;
    assert_eq!(loads(&rig).len(), 1);
}

#[tokio::test]
async fn a_probe_that_keeps_hanging_is_a_fault_and_still_ends_its_rounds() {
    let mut rig = rig("nvml: {timeout: 200ms}", ON_HOST);
    rig.write("nvml", "hang 1");
    assert_eq!(rig.look_after(1).await, ["ProbeHung - Reboot!"]);
    rig.stop();
    rig.config.clear();
    rig.write("nvml", "");
    assert_eq!(rig.look().await, NOTHING);
}

#[tokio::test]
async fn a_probe_stuck_since_before_a_restart_gets_no_twin() {
    let mut rig = rig("nvml: {timeout: 1ms}", ON_HOST);
    let lock = fs::File::create(rig.path("state/nvml.lock")).unwrap();
    lock.lock().unwrap();
    rig.look().await;
    assert_eq!(rig.source("nvml").state, Starting);
    assert_eq!(rig.state.node.suspicions["nvml"][0].finding.evidence, ["an earlier probe is still stuck"]);
    assert!(loads(&rig).is_empty());
}

#[tokio::test]
async fn the_probe_stands_back_until_the_operators_driver_is_ready() {
    let mut rig = rig("", "run/nvidia/driver/usr/lib/x86_64-linux-gnu");
    rig.write("run/nvidia/validations/other", "");
    for state in ["coming", "live"] {
        rig.write(LOADED, state);
        assert_eq!(rig.look().await, NOTHING);
        assert_eq!((rig.source("nvml").state, loads(&rig).len()), (Starting, 0));
    }
    rig.write("run/nvidia/validations/.driver-ctr-ready", "");
    rig.look().await;
    assert_eq!(rig.source("nvml").state, Available);
}

#[tokio::test]
async fn the_wait_for_a_driver_ends() {
    let mut rig = rig("nvml: {driverWait: 20ms, interval: 20ms}", "run/nvidia/driver/usr/lib64");
    rig.write("run/nvidia/validations/other", "");
    rig.write(LOADED, "going");
    rig.look().await;
    rig.until(|rig| rig.source("nvml").state == Unavailable).await;
    rig.write(LOADED, "live");
    rig.until(|rig| rig.source("nvml").state == Available).await;
    assert_eq!(rig.faults(), []);
}

#[tokio::test]
async fn gpus_left_to_guests_need_no_driver() {
    let mut rig = Rig::new("");
    let gpu = rig.plug_gpu("0000:1a:00.0");
    rig.link(&format!("{gpu}/driver"), "sys/bus/pci/drivers/vfio-pci");
    rig.plug_gpu("0000:3b:00.0");
    rig.look().await;
    let for_guests: Vec<_> = rig.state.node.hardware.devices.iter().map(|gpu| gpu.for_guest).collect();
    assert_eq!(for_guests, [true, false]);
    rig.unplug("0000:3b:00.0");
    rig.look().await;
    assert_eq!(rig.source("nvml").state, Unavailable);
}

#[tokio::test]
async fn thermal_throttling_is_recorded_only_if_it_lasts_and_holds_up_no_release() {
    let mut rig = rig("", ON_HOST);
    for settings in ["clocks 36", "clocks 4", "clocks 36"] {
        rig.write("nvml", settings);
        assert_eq!(rig.look_after(4).await, NOTHING);
        assert_eq!(rig.source("nvml").state, Available);
    }
    assert_eq!(rig.look_after(1).await, ["ThermalThrottling 0000:1b:00 Inspect"]);
    rig.write("nvml", "");
    assert_eq!(rig.look().await, NOTHING);
}

#[tokio::test]
async fn clock_reasons_and_the_fabrics_mask_are_named_in_words() {
    let mut rig = rig("", ON_HOST);
    for (settings, words) in [
        ("clocks 72", "held down by hardware thermal slowdown, hardware slowdown"),
        ("clocks 36", "held down by software thermal slowdown, the power cap"),
        ("clocks 4224", "held down by the power brake, a reason that this release does not know (0x1000)"),
        (
            "fabric_health 2 fabric_mask 1430",
            "joined the fabric; NVML shows an unhealthy route, a route in recovery, too few NVLinks",
        ),
    ] {
        rig.write("nvml", settings);
        rig.look_after(5).await;
        let evidence = rig.faults().iter().find(|fault| fault.is_active()).unwrap().finding.evidence.last().unwrap();
        assert!(evidence.ends_with(words), "{evidence}");
        rig.write("nvml", "");
        rig.look().await;
    }
}

const UVM_MISSING: [&str; 1] = ["UvmMissing - Inspect"];

/// Only root can make a device file, so /dev/null, whose major number is 1, plays the unified-memory device.
fn register_uvm(rig: &Rig, major: Option<u32>) {
    let uvm = major.map(|major| format!("{major:3} nvidia-uvm\n")).unwrap_or_default();
    rig.write("proc/devices", format!("Character devices:\n195 nvidia\n{uvm}\nBlock devices:\n259 blkext\n"));
}

#[tokio::test]
async fn the_operators_driver_must_have_its_unified_memory_device_once_it_has_long_been_ready() {
    let mut rig = rig("", "run/nvidia/driver/usr/lib64");
    rig.write("run/nvidia/driver/dev/nvidiactl", "");
    rig.write("run/nvidia/validations/other", "");
    register_uvm(&rig, None);
    assert_eq!(rig.look_after(60).await, NOTHING);
    rig.write("run/nvidia/validations/.driver-ctr-ready", "");
    assert_eq!(rig.look_after(14).await, NOTHING);
    assert_eq!(rig.source("nvml").state, Available);
    assert_eq!(rig.look_after(1).await, UVM_MISSING);
    register_uvm(&rig, Some(509));
    assert_eq!(rig.look().await, UVM_MISSING, "no device file");
    symlink("/dev/null", rig.path("run/nvidia/driver/dev/nvidia-uvm")).unwrap();
    assert_eq!(rig.look().await, UVM_MISSING, "another driver's device");
    rig.make_unreadable("proc/devices");
    assert_eq!(rig.look().await, UVM_MISSING, "a check that cannot run");
    fs::remove_dir(rig.path("proc/devices")).unwrap();
    register_uvm(&rig, Some(1));
    assert_eq!(rig.look().await, NOTHING);
}

#[tokio::test]
async fn a_host_needs_no_unified_memory_device_if_it_makes_one_on_first_use_or_serves_vgpus() {
    let mut rig = rig("", ON_HOST);
    rig.write("dev/nvidiactl", "");
    register_uvm(&rig, None);
    for excuse in ["usr/bin/nvidia-modprobe", "usr/bin/nvidia-container-cli", "sys/module/nvidia_vgpu_vfio"] {
        assert_eq!(rig.look_after(15).await, UVM_MISSING);
        rig.write(excuse, "");
        assert_eq!(rig.look_after(60).await, NOTHING, "{excuse}");
        fs::remove_file(rig.path(excuse)).unwrap();
    }
}

#[tokio::test]
async fn the_counts_for_peers_hold_what_has_ever_worked() {
    let mut rig = rig("", ON_HOST);
    assert_eq!(rig.state.node.hardware_counts(), None);
    for (settings, gpus, nvlinks) in [
        ("init 9", 2, None),
        ("gpus 1", 1, Some(4)),
        ("links 0", 2, Some(0)),
        ("links 3", 2, Some(3)),
        ("links 1", 2, Some(3)),
    ] {
        rig.write("nvml", settings);
        rig.look_after(0).await;
        assert_eq!(rig.state.node.hardware_counts(), Some(HardwareCounts { gpus, nvlinks, ports: 0 }), "{settings}");
    }
}
