//! The real decision code of the controller and the agent, under seeded crashes, stale caches and late writes.
//!
//! `SICKBAY_SCHEDULES=N` runs more schedules, from `SICKBAY_FIRST_SEED` on, and `SICKBAY_SEED=N` replays one.

mod agent;
mod attention;
mod audit;
mod bmc;
mod cloud;
mod controller;
mod coverage;
mod dice;
mod dra;
mod ending;
mod fidelity;
mod kubelet;
mod misfortune;
mod one_gpu;
mod past;
mod remediator;
mod restraint;
mod rollout;
mod scenario;
mod server;
mod table;
mod truth;
mod world;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use audit::Verdict;
use world::World;

const SCHEDULES: u64 = 2_000;
/// One seed in so many is also run with a cloud, and with a rollout.
const VARIED_EVERY: u64 = 5;
const PROGRESS_EVERY: u64 = 50_000;
/// Each milestone must be reached at least once in so many schedules. The rarest comes once in about 200, and a floor
/// near that would fail by chance whenever a change reshuffles the schedules.
const MILESTONE_EVERY: u64 = 500;
/// A run in which one of these never happens is not testing what it is meant to.
const MILESTONES: &[&str] = &[
    "isolations",
    "evictions",
    "reboots ordered",
    "resets ordered",
    "power cycles",
    "hosts powered on again",
    "remediations",
    "others' requests passed",
    "tests failed",
    "tests stopped",
    "releases on proof",
    "releases by a person",
    "guarded cordons lifted",
    "uncordons refused",
    "late writes landed",
    "conflicts",
    "later faults kept isolated",
    "faults held for a person",
    "marks adopted",
    "restored sessions examined",
    "rollbacks",
    "climbs stopped",
    "self-reboots",
    "approved steps",
    "GPUs taken out alone",
    "GPUs over the limit",
    "holders evicted alone",
    "pods placed beside a tainted GPU",
    "resets beside running pods",
    "tests of one GPU",
    "GPUs released on proof",
    "nodes out for one GPU's holders",
    "waits for an idle node",
    "widenings for a second GPU",
    "widenings for linked GPUs",
    "widenings for a reboot",
    "widenings for a person",
    "widenings kept waiting",
    "rules deleted with no gap",
    "rules deleted by hand",
    "rules created late",
    "late deletions of a rule",
    "minors moved under a rule",
    "fail-overs with a GPU out",
    "pods marked",
    "marks taken back",
    "reboots of a rollout",
    "rollouts halted",
    "rollouts resumed",
    "rollouts aborted",
    "rollouts completed",
    "machines replaced",
    "replacements refused",
    "replacements over the limit",
    "namesakes taken over",
];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn play(world: &mut World) -> Verdict {
    world.suffer()?;
    world.end()
}

fn replay(seed: u64) {
    let mut world = World::new(seed, true);
    if let Err(violation) = play(&mut world) {
        panic!("{violation}");
    }
}

#[test]
fn the_invariants_hold_at_every_step_and_the_fleet_converges() {
    if let Some(seed) = setting("SICKBAY_SEED") {
        return replay(seed);
    }
    let (first, schedules) =
        (setting("SICKBAY_FIRST_SEED").unwrap_or(0), setting("SICKBAY_SCHEDULES").unwrap_or(SCHEDULES));
    let (next, total, failures) = (AtomicU64::new(first), Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let seeds = seeds.take_while(|seed| *seed < first + schedules && failures.lock().unwrap().len() < 20);
        let varied = |seed: u64| {
            seed.is_multiple_of(VARIED_EVERY).then_some([cloud::FIRST_SEED, rollout::FIRST_SEED].map(|it| seed + it))
        };
        for seed in seeds.flat_map(|seed| std::iter::once(seed).chain(varied(seed).into_iter().flatten())) {
            let mut world = World::new(seed, false);
            if let Err(violation) = play(&mut world) {
                println!("{violation}. Replay with scripts/simulate --seed {seed}");
                failures.lock().unwrap().push(seed);
            }
            if seed < cloud::FIRST_SEED && (seed + 1 - first).is_multiple_of(PROGRESS_EVERY) {
                println!("{} of {schedules} schedules", seed + 1 - first);
            }
            let mut total = total.lock().unwrap();
            world
                .counts
                .into_iter()
                .chain([("steps", world.steps)])
                .for_each(|(what, count)| *total.entry(what).or_insert(0) += count);
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    let (total, failures) = (total.into_inner().unwrap(), failures.into_inner().unwrap());
    assert!(failures.is_empty(), "the seeds {failures:?} failed, after {total:?}");
    println!("{schedules} schedules passed, with {total:?}");
    for what in MILESTONES.iter().filter(|_| schedules >= SCHEDULES) {
        assert!(total.get(what).is_some_and(|count| count * MILESTONE_EVERY > schedules), "too few {what}: {total:?}");
    }
}

#[test]
fn a_seed_replays_the_same_schedule() {
    for seed in (0..10).chain([cloud::FIRST_SEED, rollout::FIRST_SEED]) {
        let [one, other] = [(); 2].map(|()| {
            let mut world = World::new(seed, false);
            (play(&mut world), world.counts, world.now)
        });
        assert_eq!(one, other, "seed {seed}");
    }
}
