//! What has really happened to each node, which is what `audit` judges the controller by.

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{NodeHealth, keys::QUARANTINE_TAINT};

use crate::{
    agent::{Line, Machine, Reading},
    audit::has_taint,
    misfortune::Misfortune,
    server::open_sessions,
    world::World,
};

#[derive(Clone)]
pub struct Pass {
    pub request_uid: String,
    pub boot: u32,
    pub at: Timestamp,
    /// A report has landed that the agent made after it, in that boot, having read a log with no fault in it.
    pub is_confirmed: bool,
}

/// The grounds of a release that a fault or a person has called off.
#[derive(Clone, PartialEq)]
pub enum CalledOff {
    Proof { request_uid: String },
    SteppingAside,
}

/// What has really happened to one node.
#[derive(Clone, Default)]
pub struct Truth {
    pub passes: Vec<Pass>,
    /// The UIDs of the sessions that a person has released or deleted.
    pub excused: Vec<String>,
    /// The write of this release may still land, until our next write of the Node.
    pub called_off: Option<CalledOff>,
    pub repairs: Vec<String>,
    /// The boot in which the latest power cycle began.
    pub cycled_in_boot: Option<u32>,
    pub repairs_in_a_row: u32,
    /// The UIDs of the pods that were there when the latest drain began. Later ones may land at any moment.
    pub seen_pods: Vec<String>,
    /// These count the machine's faults: those that a report has shown, that have had a session, and that are over.
    pub reported: u32,
    pub handled: u32,
    pub settled: u32,
    /// What `reported` was when the present release began.
    pub settling: u32,
    /// What `reported` was when a person last released or deleted a session.
    pub dismissed: u32,
    /// An acknowledgement may have been lost with its object, so a fault may be dealt with twice.
    pub may_replay: bool,
    pub was_observed: bool,
    pub state_was_lost: bool,
    pub health_was_lost: bool,
    /// Sessions have gone, or gone back, without a release.
    pub sessions_were_lost: bool,
    /// That happened while the controller had yet to see some write to this Node.
    pub were_lost_in_mid_write: bool,
    pub was_rolled_back: bool,
    /// A session has closed and left its marks for a later fault.
    pub was_handed_over: bool,
    /// The UIDs of the sessions that have recovered the node with a repair, until a person asks for a retry. Each has how
    /// many faults the machine had had by then.
    pub finished: Vec<(String, u32)>,
    /// Whether a session has written this Node and is still open.
    pub is_touched: bool,
    /// Someone else's, and there before we came.
    pub has_their_cordon: bool,
    pub has_their_taint: bool,
    /// Someone has put these on the node, whoever owns them by now.
    pub was_cordoned: bool,
    pub was_tainted: bool,
    /// The last sequence that the node's report had when a person last made a request: all that they could have seen.
    pub visible: u64,
    /// Those that a person has given and no power cycle has used.
    pub approvals: u32,
    /// The UIDs of restored sessions whose originals the controller had taken up, until a person asks for a retry.
    pub copies: Vec<String>,
    /// Whether a failed test has led to a repair.
    pub has_climbed: bool,
    /// The GPU that a rule has taken out, until its release. No write of ours may leave it schedulable.
    pub gpu_out: Option<usize>,
    /// A person or a boot has uncovered a GPU, so that a pod may have been given it after its drain began.
    pub was_gpu_exposed: bool,
    pub was_session_deleted: bool,
    pub was_rule_created_late: bool,
}

impl Truth {
    /// What is true of the Node and of a person's requests goes back with etcd. What the machine has done does not.
    pub fn roll_back(&mut self, then: &Self) {
        (self.is_touched, self.has_their_cordon, self.has_their_taint) =
            (then.is_touched, then.has_their_cordon, then.has_their_taint);
        (self.settling, self.called_off, self.seen_pods) =
            (then.settling, then.called_off.clone(), then.seen_pods.clone());
        self.expose_gpu();
        self.passes.extend(then.passes.iter().cloned());
        self.approvals += then.approvals;
        (self.may_replay, self.was_rolled_back) = (true, true);
    }

    /// A fault survives in the state or in the report. With the state goes whatever was not yet reported.
    pub fn forget_unsaved(&mut self, machine: &Machine) {
        if self.state_was_lost && (self.health_was_lost || self.was_rolled_back || self.reported < machine.faults) {
            self.handled = machine.faults;
        }
    }

    /// For what is not the controller's doing. The next rule that it creates takes the GPU out again.
    pub fn expose_gpu(&mut self) {
        (self.gpu_out, self.was_gpu_exposed) = (None, true);
    }

    pub fn may_be_left_isolated(&self) -> bool {
        self.sessions_were_lost || self.was_handed_over
    }

    pub fn forget_node(&mut self) {
        (self.is_touched, self.has_their_cordon, self.has_their_taint) = (false, false, false);
        self.passes.clear();
        self.gpu_out = None;
    }
}

impl World {
    pub fn note_pass(&mut self, index: usize, request_uid: String) {
        let site = &mut self.sites[index];
        site.truth.passes.push(Pass { request_uid, boot: site.machine.boot, at: self.now, is_confirmed: false });
    }

    pub fn note_report(&mut self, index: usize, health: &NodeHealth, reading: Reading) {
        self.count("reports");
        self.tell(|| {
            let report = health.status.as_ref().unwrap();
            let faults: Vec<_> =
                report.faults.iter().map(|it| (it.sequence, it.finding.fatal, it.is_active())).collect();
            let order = report.order.as_ref().map(|order| (&order.id, order.state));
            format!(
                "{} reports {} generation {} {faults:?} {order:?}",
                health.name_any(),
                report.boot_id,
                report.observed_generation
            )
        });
        let lone_gpu = self.lone_gpu(index);
        let site = &mut self.sites[index];
        site.truth.reported = site.truth.reported.max(reading.faults);
        // A fault that a person has dismissed stays unfixed, and a later repair of another GPU need not clear it.
        let is_dismissed_elsewhere =
            |line: &Line| line.fault <= Some(site.truth.dismissed) && lone_gpu.is_some() && line.gpu != lone_gpu;
        let counts = |line: &Line| line.fault.is_some() && !line.is_fixed && !is_dismissed_elsewhere(line);
        // The log of an earlier boot is gone, but the report shows what the agent had found in it.
        let is_clean = match reading.boot == site.machine.boot {
            true => !site.machine.log[..reading.lines].iter().any(counts),
            false => !health.live_faults().any(|fault| fault.finding.fatal && fault.is_active()),
        };
        for pass in &mut site.truth.passes {
            pass.is_confirmed |= is_clean && pass.boot == reading.boot && pass.at < reading.at;
        }
    }

    pub fn note_request(&mut self, session: &str, request: Misfortune) {
        let session = self.server.sessions.get(session).unwrap();
        let index = self.index_of(&session.spec.node_name);
        let truth = &mut self.sites[index].truth;
        if request == Misfortune::Approve {
            truth.approvals += 1;
            return;
        }
        let report = self.server.healths.get(&session.spec.node_name).and_then(|health| health.status.as_ref());
        let shown = session.status.as_ref().and_then(|status| status.shown.as_ref()).map_or(0, |shown| shown.sequence);
        truth.visible = truth.visible.max(report.map_or(shown, |report| report.last_sequence.max(shown)));
        if request == Misfortune::Retry {
            truth.copies.retain(|uid| Some(uid) != session.metadata.uid.as_ref());
            truth.finished.retain(|(uid, _)| Some(uid) != session.metadata.uid.as_ref());
        }
        if matches!(request, Misfortune::ReleaseNow | Misfortune::SessionDeleted) {
            truth.dismissed = truth.reported;
        }
        truth.repairs_in_a_row = 0;
        if request == Misfortune::SessionDeleted {
            truth.was_session_deleted = true;
            self.copies.lost.push(session.clone());
        }
        truth
            .excused
            .extend(session.uid().filter(|_| matches!(request, Misfortune::ReleaseNow | Misfortune::SessionDeleted)));
    }

    pub fn note_amnesia(&mut self, index: usize, misfortune: Misfortune) {
        let site = &mut self.sites[index];
        let truth = &mut site.truth;
        truth.may_replay = true;
        truth.state_was_lost |= misfortune == Misfortune::StateLost;
        truth.health_was_lost |= misfortune != Misfortune::StateLost;
        truth.forget_unsaved(&site.machine);
        // Only a session can write the record of its GPU again.
        if misfortune != Misfortune::StateLost
            && !open_sessions(&self.server, site.machine.name).any(|it| it.is_isolating())
        {
            truth.expose_gpu();
        }
    }

    pub fn note_foreign_edit(&mut self, index: usize, misfortune: Misfortune) {
        let site = &mut self.sites[index];
        let Some(node) = self.server.nodes.get(site.machine.name) else { return };
        let truth = &mut site.truth;
        if truth.is_touched || truth.may_be_left_isolated() {
            truth.expose_gpu();
        }
        if misfortune == Misfortune::CordonFlipped {
            truth.has_their_cordon = node.spec.unschedulable && !truth.is_touched;
            truth.was_cordoned = true;
        } else {
            truth.has_their_taint = has_taint(node, QUARANTINE_TAINT) && !truth.is_touched;
            truth.was_tainted |= misfortune == Misfortune::IdenticalTaint;
        }
    }
}
