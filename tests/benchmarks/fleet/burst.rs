//! A thousand faults at once, beside a thousand bare Node patches.

use std::{collections::HashSet, time::Instant};

use kube::Api;
use sickbay_api::Quarantine;
use sickbay_tests::{
    RUNTIME,
    figures::{Figure, Progress},
};

use crate::{
    fleet::{Fleet, HEALTHS, PATIENCE, in_parallel},
    objects,
};

const FAULTS: usize = 1_000;

pub fn measure(fleet: &mut Fleet) -> Vec<Figure> {
    let (count, raw) = (FAULTS.min(fleet.nodes), &fleet.raw());
    let floor = |is_on| {
        let start = Instant::now();
        in_parallel((0..count).map(|number| raw.bare_patch(number, is_on)));
        start.elapsed()
    };
    let report = |patch: serde_json::Value| {
        let patch = &patch;
        in_parallel(
            (0..count).map(|number| async move { raw.patch(HEALTHS, &objects::node_name(number), patch).await }),
        );
    };
    let before = floor(true);
    let controller = fleet.start_controller(&[]);
    let (fault, progress) = (objects::fault_report(fleet.revision()), Progress::new("taints", count));
    fleet.forget_sightings();
    let start = Instant::now();
    report(fault);
    let (reported, mut tainted, mut last) = (start.elapsed(), HashSet::new(), start);
    while tainted.len() < count {
        let sighting = fleet.sightings.recv_timeout(PATIENCE).unwrap();
        if sighting.is_tainted && tainted.insert(sighting.node) {
            progress.advance();
            last = sighting.at;
        }
    }
    controller.await_quiet();
    let peak = controller.peak_mebibytes();
    drop(controller);

    eprintln!("  releasing the nodes");
    assert!(fleet.spawn_controller(&["--uninstall"]).await_exit_within(PATIENCE).success());
    // Left as history, they would be a storm that stops the next cycles.
    let sessions = Api::<Quarantine>::all(fleet.cluster.client());
    RUNTIME.block_on(sessions.delete_collection(&Default::default(), &Default::default())).unwrap();
    report(serde_json::json!({"status": {"faults": []}}));
    let floor = (before + floor(false)) / 2;
    vec![
        Figure::seconds(format!("{count} bare patches"), floor),
        Figure::seconds(format!("{count} faults, first report to last report"), reported),
        Figure::seconds("to last taint", last - start),
        Figure::new("the same", (last - start).div_duration_f64(floor), "times the bare patches").at_most(2.5),
        Figure::new("the controller's peak memory", peak, "MiB"),
    ]
}
