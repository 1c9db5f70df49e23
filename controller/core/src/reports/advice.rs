//! What a person can do about a session, a storm or an entry of the attention list, as commands.

use kube::ResourceExt;
use serde::Serialize;
use sickbay_api::{
    FaultKind, Quarantine,
    policy::SuspectKind,
    quarantine::{BlockingPod, Phase},
};

use crate::{
    attention::{Concern, Entry, NoSession},
    reason::Reason,
};

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub command: String,
    pub why: &'static str,
    #[serde(skip)]
    pub edits_policy: bool,
}

/// A command, in which each name in braces stands for one argument, and what it is good for.
type Pattern = (&'static str, &'static str);

const EDIT_POLICY: &str = "kubectl edit healthpolicy {policy}";
const TEST: Pattern = ("sickbay release {node} --wait", "once it is fixed: test it, then release it");
const TEST_AGAIN: Pattern = ("sickbay release {node} --wait", "then validate again");
const RETRY: Pattern = ("sickbay retry {node} --wait", "start the repair over");
const NOW: Pattern = ("sickbay release {node} --now", "release it untested");
const FORCE: Pattern = ("sickbay release {node} --force", "release it although it may yet reboot under its workloads");
const PODS: Pattern = ("kubectl get pods -A --field-selector spec.nodeName={node}", "see what still runs there");
const BUDGETS: Pattern =
    ("kubectl -n {namespace} get pdb", "give the budget room: add a replica, or get a pending one running");
const DELETE: Pattern = ("kubectl -n {namespace} delete pod {pod}", "or, if its owner agrees, bypass the budget");
const DRAIN_AGAIN: Pattern = ("sickbay retry {node} --wait", "then drain again");
const BUNDLE: Pattern = ("sickbay bundle {node}", "gather the evidence for a hardware return");
const DRAIN: Pattern =
    ("kubectl drain {node} --ignore-daemonsets", "Sickbay has not drained it: empty it before any work");
const DRAIN_ALL_GPUS: Pattern =
    ("kubectl drain {node} --ignore-daemonsets", "before any work on the node; this evicts the healthy GPUs' pods too");
const DOCTOR: Pattern = ("sickbay doctor", "see what to fix");
const STATUS: Pattern = ("sickbay status", "see which nodes use up the limit");
const FIX_TEST: Pattern = (EDIT_POLICY, "fix the test; the nodes that wait as TestSuspect then go on");
const WHY_EVERYWHERE: Pattern = ("sickbay doctor", "see why the step might fail everywhere");
const CLEAR_SUSPECTS: Pattern = ("sickbay resume --suspects", "if it is sound or has been fixed, let every node go on");
const GO_ON: Pattern = ("sickbay approve {node} --wait", "let this one node have its next repair");
const DRIVER_POD: Pattern =
    ("kubectl get pods -A --field-selector spec.nodeName={node}", "see whether the driver's pod is stuck");
const ACCEPT_HARDWARE: Pattern =
    ("sickbay accept-hardware", "on the node or in its agent's pod, if the device is gone for good");
const TAKE_OUT: Pattern = ("sickbay quarantine {node}", "take it out of service yourself");
const INCLUDE: Pattern = ("kubectl label node {node} sickbay.dev/exclude-", "let Sickbay act on it");
const IN_A_STORM: [Pattern; 3] = [
    ("sickbay pause --allow-isolation", "keep the repairs from starting when the storm ends"),
    ("sickbay release --cause {cause} --now", "if the nodes are sound: return those with no other fault"),
    ("sickbay resume --storm", "if they do need their repairs: end the storm now"),
];

/// The likeliest first. Never empty for a held session. For one with no advice, see [`goes_on_by_itself`].
pub fn advise(session: &Quarantine) -> Vec<Advice> {
    if !session.is_open() {
        return Vec::new();
    }
    let reason = Reason::of(session);
    // With one GPU out, a drain has emptied only that GPU.
    let is_narrow = session.scope().is_some_and(|scope| scope.gpu.is_some());
    let is_drained = !is_narrow && session.status.as_ref().is_some_and(|status| status.progress.drained);
    let is_held = session.phase() == Phase::Held;
    let mut patterns = patterns(&reason, is_held, is_drained).to_vec();
    // This release holds no session for such a reason, but a status may have been written by another, or by hand.
    if is_held && patterns.is_empty() {
        patterns = vec![DOCTOR, TEST, NOW];
    }
    patterns.iter_mut().filter(|it| is_narrow && **it == DRAIN).for_each(|it| *it = DRAIN_ALL_GPUS);
    if patterns.contains(&RETRY) && (reason == Reason::DeviceMissing || has_lost_device(session)) {
        patterns.insert(0, ACCEPT_HARDWARE);
    }
    let (mut pod, mut label) = (BlockingPod::default(), String::new());
    match reason {
        Reason::EvictionBlocked(Some(blocking)) | Reason::DrainTimedOut(Some(blocking)) => pod = blocking,
        Reason::DriverUpgrade(Some(restored)) => label = restored,
        // The storm that holds this session back may have another cause, and the policy's status names that.
        Reason::Storm => patterns.retain(|(command, _)| !command.contains("{cause}")),
        _ => {}
    }
    let (name, node, policy) = (session.name_any(), &session.spec.node_name, session.policy());
    let own = [("{node}", node.as_str()), ("{policy}", policy), ("{session}", &name)];
    let blocking = [("{namespace}", pod.namespace.as_str()), ("{pod}", &pod.name), ("{label}", &label)];
    fill(&patterns, &[own, blocking].concat())
}

/// Whether the next move is Sickbay's own. If not, it waits for a person, or for something that it does not control and
/// that may never come. A reason that is not listed here promises nothing.
#[rustfmt::skip]
pub fn goes_on_by_itself(session: &Quarantine) -> bool {
    use Reason::*;
    let is_at_work = matches!(
        Reason::of(session),
        Isolating | ValidationRequested | RetryRequested | Approved | PolicyReplaced | Withdrawn | Repaired | Adopted
        | SteppingAside | Widened | Vacated | Evicting | PodsFinishing | Repairing(_) | RepairEnded(..) | PausingClients
        | HardReboot | StoppingJob | HandedOver | Checking | Queued | Settling | Starting | Testing | Retrying
        | AwaitingPeers | Lending | Passed | Validated | TriggerGone | ReleaseRequested
    );
    is_at_work && session.is_open() && session.phase() != Phase::Held
}

fn has_lost_device(session: &Quarantine) -> bool {
    session.status.as_ref().is_some_and(|status| {
        status.devices.iter().any(|device| device.missing_since.is_some())
            || status.faults.iter().any(|fault| fault.finding.kind == FaultKind::GpuLost)
    })
}

pub fn advise_on_storm(cause: &str) -> Vec<Advice> {
    fill(&IN_A_STORM, &[("{cause}", cause)])
}

pub fn advise_on_suspect(policy: &str, kind: SuspectKind) -> Vec<Advice> {
    let look = match kind {
        SuspectKind::Test => FIX_TEST,
        SuspectKind::PlannedReboot => ("sickbay status", "see how the rebooted nodes have failed"),
        SuspectKind::Step | SuspectKind::Unknown => (EDIT_POLICY, "see whether the step is set up wrongly"),
    };
    fill(&[look, CLEAR_SUSPECTS], &[("{policy}", policy)])
}

pub fn advise_on(entry: &Entry) -> Vec<Advice> {
    let mut request = "";
    let patterns: &[Pattern] = match &entry.concern {
        Concern::InService(_)
        | Concern::NeedsPerson(_)
        | Concern::Suspect(_)
        | Concern::FaultInMaintenance
        | Concern::DrainBlocked => return entry.session.map(advise).unwrap_or_default(),
        Concern::NoSession(NoSession::NoPolicy) => {
            &[TAKE_OUT, ("kubectl get healthpolicies -o yaml", "see why no nodeSelector selects it")]
        }
        Concern::NoSession(NoSession::NoRuleSet) => &[TAKE_OUT, (EDIT_POLICY, "add a rule set that takes the fault")],
        Concern::NoSession(NoSession::Excluded) => &[TAKE_OUT, INCLUDE],
        Concern::NoSession(NoSession::BelowThreshold | NoSession::Dismissed) => {
            &[("sickbay quarantine {node} --reboot", "reboot it, test it and return it")]
        }
        Concern::NoSession(NoSession::PolicyInvalid | NoSession::EvaluationError | NoSession::NotPickedUp) => {
            &[DOCTOR, TAKE_OUT]
        }
        Concern::LeftIsolated { is_recorded: true } => &[TEST, NOW],
        Concern::LeftIsolated { is_recorded: false } => &[
            ("sickbay validate {node} --wait", "test it"),
            ("kubectl taint node {node} sickbay.dev/quarantined-", "then return it to service"),
        ],
        Concern::ValidationFailed { request: name } => {
            request = name;
            &[
                TAKE_OUT,
                ("sickbay validate {node} --wait", "once it is fixed: test it again"),
                ("kubectl delete validationrequest {request}", "dismiss the failure"),
            ]
        }
        Concern::FewerThanPeers => &[
            TAKE_OUT,
            (
                "kubectl label --overwrite node {node} sickbay.dev/peer-group=",
                "if it is built that way: stop comparing it",
            ),
        ],
        Concern::GpuWithdrawn => &[
            (PODS.0, "find the device plugin's pod, whose log says why"),
            ("sickbay quarantine {node} --reboot", "reboot it, test it and return it"),
        ],
        Concern::EvaluationError | Concern::AgentSilent | Concern::KernelLogUnreadable | Concern::SourceUnavailable => {
            &[DOCTOR]
        }
    };
    fill(patterns, &[("{node}", entry.node), ("{policy}", entry.policy), ("{request}", request)])
}

/// Puts each value in the place of its name.
fn fill(patterns: &[Pattern], values: &[(&str, &str)]) -> Vec<Advice> {
    let argument = |part: &str| {
        let filled =
            values.iter().find_map(|(name, value)| Some(format!("{}{}", part.strip_suffix(name)?, word(value))));
        filled.unwrap_or_else(|| part.into())
    };
    let command = |pattern: &str| pattern.split(' ').map(argument).collect::<Vec<_>>().join(" ");
    patterns
        .iter()
        .map(|(pattern, why)| Advice { command: command(pattern), why, edits_policy: *pattern == EDIT_POLICY })
        .collect()
}

/// Whether there is ever anything for a person to do about this reason. The runbook covers each such reason.
pub fn has_advice(reason: &Reason) -> bool {
    !patterns(reason, true, true).is_empty()
}

/// Every reason is named, so that a new one cannot be added without a thought for the person who meets it.
#[rustfmt::skip]
fn patterns(reason: &Reason, is_held: bool, is_drained: bool) -> &'static [Pattern] {
    use Reason::*;
    let when_held = |patterns: &'static [Pattern]| if is_held { patterns } else { &[] };
    match reason {
        Maintenance => &[("sickbay release {node} --wait", "when the work is done: test it, then release it")],
        AwaitingApproval(_) => &[("sickbay approve {node} --wait", "let the step go ahead")],
        RolloutStopped => when_held(&[("sickbay rollout status", "see why it has stopped"), NOW]),
        UnknownJob => &[(EDIT_POLICY, "add the job to repair.rolloutJobs"), NOW],
        Paused => &[("sickbay resume", "end the pause")],
        Silenced | SilenceUnreadable => &[("sickbay silence {node} --end", "end the silence early")],
        Observing => &[
            TAKE_OUT,
            (EDIT_POLICY, "set mode to Isolate or Repair"),
            ("sickbay release {node} --now", "dismiss the fault"),
        ],
        QuarantineLimit | DisruptionLimit => &[STATUS, (EDIT_POLICY, "raise the limit")],
        GPULimit => &[STATUS, (EDIT_POLICY, "raise limits.maxQuarantinedGPUs")],
        AwaitingIdle => &[PODS, ("sickbay quarantine {node}", "take the whole node out now")],
        AwaitingGang => when_held(&[("sickbay status", "see which sessions go first")]),
        GPUStillTainted => when_held(&[
            DOCTOR,
            ("sickbay release {node} --force", "close the session; Sickbay keeps trying to untaint the GPU"),
        ]),
        Storm => &IN_A_STORM,
        OutsideWindow => &[(EDIT_POLICY, "change limits.windows")],
        OptedOut => &[INCLUDE],
        AwaitingMaintenance => when_held(&[
            ("kubectl get nodehealth {node} -o yaml", "see the notice; then ask the cloud why the work has not ended"),
            NOW,
        ]),
        AnotherSessionActs => &[("kubectl delete quarantine {session}", "cancel this session")],
        DaemonSetShutOut(_) => &[("sickbay doctor", "see how to do without the taint, or the tolerations to set")],
        NotPickedUp | PolicyInvalid | PolicyMissing | AgentMissing => &[DOCTOR],
        RepairUnavailable => &[
            ("sickbay doctor", "see what the agent lacks; the session goes on once that is fixed"),
            (EDIT_POLICY, "or add a step that needs no agent, such as PowerCycle"),
            TEST,
            NOW,
        ],
        RepairNotEnabled => &[TEST, (EDIT_POLICY, "set mode to Repair"), NOW],
        TestsMissing => &[
            (EDIT_POLICY, "add tests, or bring the old policy back"),
            ("sickbay release {node} --wait", "release it on a clean report alone"),
        ],
        EvictionBlocked(Some(_)) => &[BUDGETS, DELETE, PODS],
        EvictionBlocked(None) => &[PODS],
        DrainTimedOut(Some(_)) => &[BUDGETS, DELETE, DRAIN_AGAIN, NOW],
        DrainTimedOut(None) => &[PODS, DRAIN_AGAIN, NOW],
        OrderMayStillRun | RepairUnderWay => &[FORCE],
        PoweringOn => when_held(&[("sickbay doctor --bmc", "see what is wrong with the BMC"), FORCE]),
        TestSuspect(Some(_)) => &[FIX_TEST, CLEAR_SUSPECTS, GO_ON],
        TestSuspect(None) => &[FIX_TEST, CLEAR_SUSPECTS],
        StepSuspect(Some(_)) => &[WHY_EVERYWHERE, CLEAR_SUSPECTS, GO_ON],
        StepSuspect(None) => &[WHY_EVERYWHERE, CLEAR_SUSPECTS],
        DeletionUnconfirmed => &[NOW],
        Restored => when_held(&[TEST, RETRY, NOW]),

        DriverUpgrade(None) => when_held(&[DRIVER_POD, NOW]),
        DriverUpgrade(Some(_)) => when_held(&[
            DRIVER_POD,
            ("kubectl label node {node} --overwrite {label}", "if it is not, restore each label that was left paused"),
            TEST,
        ]),
        MigChange => when_held(&[
            ("kubectl get pods -A --field-selector spec.nodeName={node}", "see whether MIG Manager's pod is stuck"),
            ("kubectl label node {node} --overwrite nvidia.com/mig.config.state=failed", "if it is, let the repair go ahead"),
            NOW,
        ]),
        ControlPlaneBusy => when_held(&[("kubectl get nodes", "bring the other control-plane node back first")]),
        ControllerNodeLast => when_held(&[("sickbay status", "see which sessions go first")]),
        NodeBeingDeleted => when_held(&[("kubectl describe node {node}", "see what holds up its deletion"), NOW]),
        RemediationRemains => when_held(&[
            ("kubectl get quarantine {session} -o yaml", "status.repairs names the object; look at its remediator"),
            FORCE,
        ]),
        JobMayStillRun => when_held(&[
            ("kubectl get pods -A -l sickbay.dev/repair-job -o wide", "find the pod; if its node is off, delete it with --force"),
            FORCE,
        ]),
        ReplacementOverdue => when_held(&[
            ("kubectl get quarantine {session} -o yaml", "status.repairs has the request; ask the platform about it"),
            ("sickbay release {node} --wait", "if the platform has not begun: take the request back and test the node"),
            ("sickbay release {node} --force", "close the session, although the machine may yet be taken away"),
        ]),
        ReplacementRemains => when_held(&[DOCTOR, FORCE]),
        ReplacementLimit => &[
            ("sickbay history", "see whether the replaced nodes share a cause that is not their hardware"),
            (EDIT_POLICY, "if not, raise the step's replace.maxPerDay"),
        ],
        NeedsPart | NeedsInspection | TooManyRepairs | Relapsing if is_drained => when_held(&[BUNDLE, TEST, RETRY]),
        NeedsPart | NeedsInspection | TooManyRepairs | Relapsing => when_held(&[BUNDLE, DRAIN, TEST, RETRY]),
        AgentSilent | SourceStarting | SourceLost | ValidationNotRun | ValidationDeleted | EvaluationError => {
            when_held(&[DOCTOR, TEST_AGAIN])
        }
        TestFailed | BatchFailed | NewFault | DeviceMissing => when_held(&[TEST, RETRY, BUNDLE, NOW]),
        NoSuitableStep | RepairEnded(..) | FaultPresent | NodeNotReady | ConditionPresent | NodeRebooted
        | Unrecognised(_) => when_held(&[TEST, RETRY, NOW]),

        // No session is held for these. They pass or run out of time, or they are only ever a ValidationRequest's.
        Isolating | ValidationRequested | RetryRequested | Approved | PolicyReplaced | Withdrawn | Repaired | Evicting
        | PodsFinishing | PodsUnknown | Repairing(_) | PausingClients | EarlierOrder | TemplateUnreadable
        | RemediationExists | RemediationUnreadable | RemediationUnconfirmed | NodeLeaseTaken | StoppingRemediator
        | NodeBeingReplaced | HandedOver | Checking | Queued | Settling | ReadinessRuleNotMet | GPUsNotAllocatable
        | TooFewNodes | Starting | Testing | Retrying | AwaitingReport | Passed | TestCouldNotRun | NodeReplaced
        | StatusEdited | UnknownTest | Abandoned | Validated | TriggerGone | ReleaseRequested | Cancelled
        | FaultRemains | Adopted | SteppingAside | PolicyChanged | NodeNotFound | NodeDeleted | HardReboot
        | ReplacementBlocked | MachineReplaced | JobBlocked | StoppingJob | Widened | Vacated | AwaitingPeers | Lending | GaveWay => &[],
    }
}

/// One argument, whatever it holds, since people paste these commands.
pub fn word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || ".-_/=".contains(it));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use sickbay_api::quarantine::{QuarantineSpec, QuarantineStatus};

    use super::*;

    fn session(phase: Phase, reason: &Reason) -> Quarantine {
        let mut session = Quarantine::new("s", QuarantineSpec { node_name: "n".into(), ..QuarantineSpec::default() });
        session.status = Some(QuarantineStatus { phase, reason: reason.to_string(), ..QuarantineStatus::default() });
        session
    }

    #[test]
    fn a_held_session_has_a_command_to_run_whatever_its_reason() {
        for reason in Reason::all() {
            let held = session(Phase::Held, &reason);
            let advice = advise(&held);
            assert!(!advice.is_empty() && !goes_on_by_itself(&held), "{reason}");
            assert!(advice.iter().all(|it| !it.command.contains('{')), "{reason}: {advice:?}");
        }
    }

    #[test]
    fn a_session_goes_on_by_itself_only_where_nobody_is_asked_to_act() {
        let waiting = Reason::all().map(|reason| session(Phase::Waiting, &reason));
        let at_work: Vec<_> = waiting.filter(goes_on_by_itself).collect();
        assert!(at_work.iter().any(|it| Reason::of(it) == Reason::Testing));
        at_work.iter().for_each(|it| assert!(advise(it).is_empty(), "{}", Reason::of(it)));
    }

    #[test]
    fn a_wait_for_what_may_never_come_promises_nothing() {
        let in_a_repair =
            [Reason::JobBlocked, Reason::TemplateUnreadable, Reason::ReplacementBlocked, Reason::PoweringOn];
        let in_a_test = [Reason::GPUsNotAllocatable, Reason::FaultPresent, Reason::DeviceMissing, Reason::TooFewNodes];
        for (phase, reasons) in [(Phase::Repairing, in_a_repair), (Phase::Validating, in_a_test)] {
            reasons.iter().for_each(|reason| assert!(!goes_on_by_itself(&session(phase, reason)), "{reason}"));
        }
    }

    #[test]
    fn a_name_stays_one_argument() {
        let name = "a'; echo $(id) \"`b`";
        let shell = std::process::Command::new("sh").arg("-c").arg(format!("printf %s {}", word(name))).output();
        assert_eq!(shell.unwrap().stdout, name.as_bytes());
    }
}
