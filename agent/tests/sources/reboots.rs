use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use sickbay_api::{
    ClearRule, FaultKind,
    node_health::RebootKind,
    order::{OrderProgress, OrderState},
};

use crate::rig::Rig;

#[tokio::test]
async fn only_a_reboot_without_an_order_is_a_fault_and_only_once() {
    let mut rig = Rig::new("");
    rig.look().await;
    let started = OrderState::Started;
    rig.state.order =
        Some(OrderProgress { id: "o".into(), boot_id: rig.boot_id(), state: started, message: "".into() });
    rig.reboot();
    rig.look().await;
    assert_eq!((rig.state.node.last_reboot.as_ref().unwrap().kind, rig.faults().len()), (RebootKind::Ordered, 0));
    rig.reboot();
    rig.look().await;
    rig.stop();
    rig.look().await;
    let [fault] = rig.faults() else { panic!("{:?}", rig.faults()) };
    let it = &fault.finding;
    assert_eq!((it.kind, it.fatal, it.clears, fault.count), (FaultKind::Reboot, false, ClearRule::Immediately, 1));
    assert_eq!(it.reason, "Unexpected");
}

#[tokio::test]
async fn pstore_gives_the_cause_unless_its_record_is_of_an_earlier_crash() {
    const RECORD: &str = "var/lib/systemd/pstore/7300000000001/dmesg.txt";
    let hour = Duration::from_hours(1);
    for (written, kind, cause) in [
        (SystemTime::now() + hour, RebootKind::Unclean, "Kernel panic - not syncing: Hard LOCKUP"),
        (SystemTime::now() - hour, RebootKind::Unexpected, ""),
    ] {
        let mut rig = Rig::new("");
        rig.look().await;
        rig.reboot();
        rig.write(RECORD, "Panic#1 Part1\n<0>[ 88.1] Kernel panic - not syncing: Hard LOCKUP\n");
        File::open(rig.path(RECORD)).unwrap().set_modified(written).unwrap();
        rig.look().await;
        let reboot = rig.state.node.last_reboot.as_ref().unwrap();
        assert_eq!((reboot.kind, reboot.cause.as_str()), (kind, cause));
        assert_eq!(rig.faults()[0].finding.reason, kind.as_str());
    }
}
