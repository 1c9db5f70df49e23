//! Who holds a faulty GPU, with the test as the kubelet.

use sickbay_api::workload::{Holder, MAX_HOLDERS};
use sickbay_detect::{PluginDevice, internals::MAX_ALL_HOLDERS};

use super::*;
use crate::kubelet::Allocation;

const OWN: &str = "GPU-00000000-0000-0000-0000-00000000003b";
const OTHER: &str = "GPU-00000000-0000-0000-0000-00000000005e";
const ASK: [Effect; 1] = [Effect::AskKubelet];
const SECOND: Duration = Duration::from_secs(1);

fn on_gpu(code: u32, fatal: bool) -> Finding {
    Finding { device: Some(OWN.into()), ..xid(code, fatal) }
}

fn connected() -> Rig {
    let mut rig = Rig::start(State::default(), CLUSTER);
    let first = rig.connect(health(None));
    rig.send(Event::Reported(Ok(first)));
    rig
}

impl Rig {
    /// Each pod's name, and the ID of its device.
    fn answer(&mut self, pods: &[(&str, &str)]) -> Vec<Effect> {
        let allocation = |(name, id): &(&str, &str)| Allocation {
            holder: Holder { namespace: "work".into(), name: name.to_string() },
            device: PluginDevice { resource: "nvidia.com/gpu".into(), id: id.to_string() },
        };
        self.send(Event::KubeletAnswered(Ok(pods.iter().map(allocation).collect())))
    }

    /// Accepts the report, and returns the holders of each of its faults, with "?" where the agent cannot tell.
    #[track_caller]
    fn reported(&mut self, effects: &[Effect]) -> Vec<String> {
        let health = report(effects);
        assert_eq!(status(&health).faults, self.disk.node.ledger.faults, "the report shows what is not on disk");
        self.send(Event::Reported(Ok(health.clone())));
        let names = |holders: &Vec<Holder>| holders.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" ");
        status(&health).faults.iter().map(|fault| fault.holders.as_ref().map_or("?".into(), names)).collect()
    }

    #[track_caller]
    fn answer_and_report(&mut self, pods: &[(&str, &str)]) -> Vec<String> {
        let effects = self.answer(pods);
        self.reported(&effects)
    }

    /// A second later, the controller asks for a fresh report.
    fn new_generation(&mut self) -> Vec<Effect> {
        self.pass(SECOND);
        let mut health = (**self.agent.reporter.health.as_ref().unwrap()).clone();
        *health.metadata.generation.as_mut().unwrap() += 1;
        let mut effects = self.send(Event::Watched(Some(Arc::new(health))));
        let Effect::ReadSources(round) = effects.remove(0) else { panic!("{effects:?}") };
        effects.extend(self.send(Event::SourcesRead(round)));
        effects
    }
}

#[test]
fn the_first_report_of_a_fault_names_its_holders_however_slow_the_disk() {
    for (code, fatal) in [(48, true), (31, false)] {
        let mut rig = connected();
        rig.save_takes = SECOND;
        assert_eq!(rig.find(on_gpu(code, fatal)), ASK);
        let (first, second) = (format!("{OWN}::0"), format!("{OWN}::1"));
        assert_eq!(rig.answer_and_report(&[("b", &first), ("c", OTHER), ("a", &second), ("a", OWN)]), ["a b"]);
    }
}

#[test]
fn a_free_gpu_has_no_holders_and_an_unknown_id_or_a_failure_leaves_them_unknown() {
    for (pods, expected) in
        [(&[("a", OTHER)][..], ""), (&[("a", OWN), ("b", "MIG-new")], "?"), (&[("a", "MIG-new"), ("a", OWN)], "a")]
    {
        let mut rig = connected();
        rig.find(on_gpu(48, true));
        assert_eq!(rig.answer_and_report(pods), [expected]);
    }
    let mut rig = connected();
    rig.find(on_gpu(48, true));
    let effects = rig.send(Event::KubeletAnswered(Err("no socket".into())));
    assert_eq!(rig.reported(&effects), ["?"]);
    // By now the pod that was hit may have died, so no list is begun.
    let effects = rig.new_generation();
    assert_eq!(rig.reported(&effects), ["?"]);
}

#[test]
fn a_silent_kubelet_delays_a_report_by_300_ms_even_in_a_flood_and_its_late_answer_is_reported_at_once() {
    let mut rig = connected();
    let start = rig.now.monotonic;
    assert_eq!(rig.find(on_gpu(79, true)), ASK);
    for code in [13, 31] {
        rig.pass(Duration::from_millis(100));
        assert_eq!(rig.find(on_gpu(code, false)), []);
    }
    let effects = rig.wake();
    assert_eq!(rig.now.monotonic - start, Duration::from_millis(300));
    assert_eq!(rig.reported(&effects), ["?"; 3]);
    assert_eq!(rig.answer(&[("a", OWN)]), ASK, "for the faults that came meanwhile");
    assert_eq!(rig.answer_and_report(&[("a", OWN)]), ["a"; 3]);
}

#[test]
fn questions_are_spaced_and_the_report_waits_for_the_second() {
    let mut rig = connected();
    rig.find(on_gpu(63, false));
    rig.find(on_gpu(31, false));
    let start = rig.now.monotonic;
    assert_eq!(rig.answer(&[("a", OWN)]), []);
    assert_eq!(rig.wake(), ASK);
    assert_eq!(rig.now.monotonic - start, Duration::from_millis(100));
    assert_eq!(rig.answer_and_report(&[("a", OWN)]), ["a"; 2]);
}

#[test]
fn a_new_fatal_fault_does_not_wait_for_the_pause_between_questions() {
    let mut rig = connected();
    rig.find(on_gpu(31, false));
    rig.answer_and_report(&[("a", OWN)]);
    assert_eq!(rig.find(on_gpu(48, true)), ASK);
    assert_eq!(rig.answer_and_report(&[("a", OWN)]), ["a"; 2]);
}

#[test]
fn an_active_fault_keeps_its_dead_holders_and_gains_new_ones_before_a_generation_is_echoed() {
    let mut rig = connected();
    rig.find(on_gpu(48, true));
    rig.answer_and_report(&[("dead", OWN)]);
    assert_eq!(rig.new_generation(), ASK);
    assert_eq!(rig.answer_and_report(&[("heir", OWN)]), ["dead heir"]);
    assert_eq!(rig.new_generation(), ASK);
    let effects = rig.send(Event::KubeletAnswered(Err("no socket".into())));
    assert_eq!(rig.reported(&effects), ["dead heir"]);
    assert!(matches!(rig.wake()[..], [Effect::Report(_)]), "a heartbeat asks nothing");
}

#[test]
fn an_applications_xid_names_the_pods_of_its_latest_occurrence_and_only_new_pods_cost_a_report() {
    let mut rig = connected();
    rig.find(on_gpu(31, false));
    rig.answer_and_report(&[("a", OWN)]);
    assert_eq!(rig.find(on_gpu(31, false)), [], "a further line of one occurrence");
    for _ in 0..3 {
        rig.pass(SECOND);
        assert_eq!(rig.find(on_gpu(31, false)), ASK);
        assert_eq!(rig.answer(&[("a", OWN)]), []);
    }
    rig.pass(SECOND);
    rig.find(on_gpu(31, false));
    assert_eq!(rig.answer_and_report(&[("b", OWN)]), ["b"]);
    let effects = rig.new_generation();
    assert_eq!(rig.reported(&effects), ["b"]);
}

#[test]
fn holders_outlive_a_restart_with_or_without_the_state() {
    let mut rig = connected();
    rig.find(on_gpu(31, false));
    rig.answer_and_report(&[("a", OWN)]);
    rig.pass(SECOND);
    rig.find(on_gpu(48, true));
    rig.answer_and_report(&[("b", OWN)]);
    let published = rig.agent.reporter.health.clone();
    for disk in [rig.disk, State::default()] {
        let mut restarted = Rig::start(disk, CLUSTER);
        restarted.pass(60 * SECOND);
        let mut effects = restarted.answer(&[]);
        effects.extend(restarted.send(Event::Watched(published.clone())));
        effects.extend(restarted.send(Event::SourcesRead(1)));
        effects.extend(restarted.answer(&[]));
        let last = effects.split_off(effects.iter().rposition(|it| matches!(it, Effect::Report(_))).unwrap());
        assert_eq!(restarted.reported(&last[..1]), ["a", "b"]);
    }
}

#[test]
fn nothing_is_asked_for_an_old_line_for_another_device_or_with_no_cluster() {
    let mut rig = connected();
    rig.pass(60 * SECOND);
    let old = Observation::KernelRecords { sightings: vec![(on_gpu(31, false).into(), at(0))], cursor: None };
    let effects = rig.send(Event::Observed(KERNEL_LOG_SOURCE.into(), old));
    assert_eq!(rig.reported(&effects), ["?"]);
    let effects = rig.find(Finding { pci: Some("0000:c1:00".into()), device: Some("mlx5_0".into()), ..xid(1, true) });
    assert_eq!(rig.reported(&effects), ["?"; 2]);
    assert!(!Rig::start(State::default(), Mode::Standalone).find(on_gpu(48, true)).contains(&Effect::AskKubelet));
}

#[test]
fn a_list_of_holders_is_whole_or_absent_and_a_fatal_fault_keeps_its_own_longest() {
    let names: Vec<_> = (0..=MAX_HOLDERS).map(|number| number.to_string()).collect();
    let pods: Vec<_> = names.iter().map(|name| (name.as_str(), OWN)).collect();
    let mut rig = connected();
    rig.find(on_gpu(48, true));
    assert_eq!(rig.answer_and_report(&pods), ["?"]);

    let (mut rig, mut lists) = (connected(), Vec::new());
    for code in 0..=MAX_ALL_HOLDERS / MAX_HOLDERS {
        rig.pass(SECOND);
        rig.find(on_gpu(code as u32, code == 0));
        lists = rig.answer_and_report(&pods[1..]);
    }
    assert_eq!(lists.remove(1), "?");
    assert!(lists.iter().all(|list| list.split(' ').count() == MAX_HOLDERS));
}
