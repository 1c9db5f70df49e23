//! The controller, and the API server's writes, while the whole fleet is healthy.

use std::time::{Duration, Instant};

use sickbay_tests::figures::Figure;

use crate::{fleet::Fleet, load::Load};

const LENGTH: Duration = Duration::from_secs(30);

pub fn measure(fleet: &mut Fleet) -> Vec<Figure> {
    let load = Load::start(fleet);
    // The other measures go without the Lease, since a leader exits if an overloaded etcd stalls for 10 s.
    let controller = fleet.start_controller(&["--leader-elect"]);
    // Whatever is not a kubelet's counts as Sickbay's: the heartbeats, the Lease, and any write that should not be there.
    let writes = || fleet.revision() - load.kubelet_updates();
    let (start, cpu_before, writes_before) = (Instant::now(), controller.cpu(), writes());
    std::thread::sleep(LENGTH);
    let (cpu, written, length) = (controller.cpu() - cpu_before, writes() - writes_before, start.elapsed());
    load.assert_kept_up();
    vec![
        Figure::seconds("the agents' heartbeat", fleet.heartbeat().duration()),
        Figure::new("writes by Sickbay", written as f64 / length.as_secs_f64(), "a second").at_most(20.0),
        Figure::new("the controller's CPU", 100.0 * cpu.div_duration_f64(length), "% of a core").at_most(1.0),
        Figure::new("its peak memory, start-up included", controller.peak_mebibytes(), "MiB").at_most(64.0),
    ]
}
