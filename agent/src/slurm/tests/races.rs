//! Many agents at once, with their calls to Slurm in a seeded order, and with crashes.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use sickbay_slurm::Phase;

use super::rig::{Machine, SlurmNode};
use crate::{
    slurm::{Rebooter, Verdict},
    testing::xid,
};

const NODES: usize = 6;
const CONFIG: &str = "maxOut: 3, maxRebooting: 2, settle: 0s, interval: 5s, timeout: 5m";

#[test]
fn agents_that_all_fail_at_once_stay_within_both_limits_and_all_get_their_turn() {
    let mut most_drained = 0;
    for seed in 0..20_u32 {
        let mut nodes = vec![SlurmNode::default(); NODES];
        let mut machines: Vec<_> = (0..NODES).map(|place| Machine::new(place, CONFIG, Rebooter::Slurm)).collect();
        machines.iter_mut().for_each(|machine| machine.find(xid(79, true)));
        let mut has_passed = [false; NODES];
        let has_ended = (0..100_000_u32).any(|step| {
            let mut hasher = DefaultHasher::new();
            (seed, step).hash(&mut hasher);
            let chance = hasher.finish() as usize;
            let place = chance % NODES;
            let machine = &mut machines[place];
            match chance / NODES % 100 {
                0 if step < 3_000 => machine.restart(),
                1..=3 if nodes[place].flag.take().is_some() => machine.reboot(),
                4..=6 if machine.is_testing => {
                    has_passed[place] = true;
                    machine.end_tests(Verdict::Passed);
                }
                7..=16 => machine.read_sources(),
                17..=21 => machines.iter_mut().for_each(|machine| machine.pass(Duration::from_secs(1))),
                _ => drop(machine.deliver(&mut nodes)),
            }
            let count =
                |test: fn(Phase) -> bool| nodes.iter().filter_map(SlurmNode::phase).filter(|it| test(*it)).count();
            assert!(count(|it| it != Phase::Claiming) <= 3, "seed {seed}: {nodes:?}");
            assert!(count(|it| matches!(it, Phase::Rebooting | Phase::Testing)) <= 2, "seed {seed}: {nodes:?}");
            most_drained = most_drained.max(count(|_| true));
            for (place, node) in nodes.iter_mut().enumerate() {
                assert!(machines[place].boot == 0 || has_passed[place] || node.is_drained, "seed {seed}: {node:?}");
                // A crash between saving an attempt and asking for its reboot ends in a hold.
                if node.phase() == Some(Phase::Held) {
                    node.drain(sickbay_slurm::RETRY);
                }
            }
            machines.iter().all(|machine| machine.agent.state().slurm.repair.is_none())
        });
        assert!(has_ended && has_passed == [true; NODES], "seed {seed}: {nodes:?}");
    }
    assert!(most_drained > 3, "no two agents ever raced");
}
