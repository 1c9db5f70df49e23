//! Why a session, or a node under validation, is where it is.
//!
//! In a status a reason is a word, with `blockedBy` beside it. This module converts between the two forms, and all
//! other code reads only the enum. Messages are for people, and nothing depends on their wording.

use std::{borrow::Cow, fmt, mem::discriminant};

use sickbay_api::{
    Quarantine,
    policy::RepairAction,
    quarantine::{AttemptResult, BlockedBy, BlockingPod, QuarantineStatus},
    text::printable,
};

const MAX_MESSAGE: usize = 900;

/// Declares the enum. A reason's word in a status is the name of its variant.
macro_rules! reasons {
    (plain { $($plain:ident)+ } with_data { $($(#[$doc:meta])* $named:ident($data:ty) = $empty:expr,)+ }) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Reason {
            $($plain,)+
            $($(#[$doc])* $named($data),)+
            /// A repair is under way. Its word is the action, such as `Reboot`.
            Repairing(RepairAction),
            /// A repair did not succeed. Its word joins both parts, such as `RebootTimedOut`.
            RepairEnded(RepairAction, AttemptResult),
            /// A word that a later release wrote.
            Unrecognised(String),
        }

        impl Reason {
            /// One of each reason that this release can give.
            pub fn all() -> impl Iterator<Item = Self> {
                let actions = || RepairAction::KNOWN.iter().copied();
                let failures = [AttemptResult::Failed, AttemptResult::TimedOut, AttemptResult::NotStarted];
                let endings = actions().flat_map(move |action| failures.map(|it| Self::RepairEnded(action, it)));
                let named = [$(Self::$plain,)+ $(Self::$named($empty),)+];
                named.into_iter().chain(actions().map(Self::Repairing)).chain(endings)
            }

            pub fn word(&self) -> Cow<'_, str> {
                match self {
                    $(Self::$plain => stringify!($plain).into(),)+
                    $(Self::$named(_) => stringify!($named).into(),)+
                    Self::Repairing(action) => action.as_str().into(),
                    Self::RepairEnded(action, result) => format!("{action}{result}").into(),
                    Self::Unrecognised(word) => word.into(),
                }
            }

            /// The reason without its data. No word at all means that the controller has not written a status yet.
            pub fn from_word(word: &str) -> Self {
                match word {
                    "" => Self::NotPickedUp,
                    $(stringify!($plain) => Self::$plain,)+
                    $(stringify!($named) => Self::$named($empty),)+
                    _ => Self::of_repair(word).unwrap_or_else(|| Self::Unrecognised(word.into())),
                }
            }
        }
    };
}

reasons! {
    plain {
        // Before the node is isolated.
        NotPickedUp Observing AnotherSessionActs QuarantineLimit GPULimit
        // What a gate or the policy holds back.
        NodeBeingDeleted OptedOut Silenced SilenceUnreadable Paused Storm OutsideWindow ControlPlaneBusy
        DisruptionLimit ControllerNodeLast PolicyInvalid PolicyMissing RepairNotEnabled TestsMissing MigChange
        AwaitingGang AwaitingIdle RolloutStopped UnknownJob
        // Between two pieces of work.
        Isolating ValidationRequested RetryRequested Approved PolicyReplaced Withdrawn Repaired Maintenance
        Adopted SteppingAside Widened Vacated AwaitingMaintenance
        // The drain.
        Evicting PodsFinishing PodsUnknown
        // A repair.
        NeedsPart NeedsInspection NoSuitableStep TooManyRepairs AgentMissing PausingClients EarlierOrder
        RepairUnavailable HardReboot Relapsing
        TemplateUnreadable RemediationExists RemediationUnreadable RemediationUnconfirmed RemediationRemains
        NodeLeaseTaken StoppingRemediator NodeBeingReplaced PoweringOn
        JobBlocked StoppingJob JobMayStillRun ReplacementBlocked ReplacementOverdue ReplacementRemains ReplacementLimit
        // Why a report does not show the node clean.
        AgentSilent FaultPresent EvaluationError NodeNotReady ConditionPresent DeviceMissing SourceStarting SourceLost
        // A validation under way.
        HandedOver Checking Queued Settling ReadinessRuleNotMet GPUsNotAllocatable TooFewNodes Starting Testing
        Retrying AwaitingReport AwaitingPeers Lending
        // How a validation ended.
        Passed TestFailed BatchFailed TestCouldNotRun NewFault NodeRebooted NodeReplaced StatusEdited UnknownTest
        GaveWay Abandoned ValidationDeleted ValidationNotRun
        // The end of a session.
        RepairUnderWay OrderMayStillRun Validated TriggerGone ReleaseRequested Cancelled PolicyChanged NodeNotFound
        NodeDeleted MachineReplaced FaultRemains Restored DeletionUnconfirmed GPUStillTainted
    }
    with_data {
        AwaitingApproval(RepairAction) = RepairAction::Unknown,
        /// The step that a person could approve in spite of it, if one is left.
        TestSuspect(Option<RepairAction>) = None,
        StepSuspect(Option<RepairAction>) = None,
        /// The DaemonSets, as `namespace/name`.
        DaemonSetShutOut(Vec<String>) = Vec::new(),
        /// If only a label that NVIDIA's driver manager has paused is in the way: that label, as it should be.
        DriverUpgrade(Option<String>) = None,
        /// The pod is absent only from a status that release 0.1 wrote.
        EvictionBlocked(Option<BlockingPod>) = None,
        /// The pod whose eviction was being refused, if there was one.
        DrainTimedOut(Option<BlockingPod>) = None,
    }
}

impl Reason {
    fn of_repair(word: &str) -> Option<Self> {
        let (action, rest) = RepairAction::KNOWN.iter().find_map(|it| Some((*it, word.strip_prefix(it.as_str())?)))?;
        match AttemptResult::from_name(rest) {
            _ if rest.is_empty() => Some(Self::Repairing(action)),
            AttemptResult::Unknown => None,
            result => Some(Self::RepairEnded(action, result)),
        }
    }

    pub fn of(session: &Quarantine) -> Self {
        session.status.as_ref().map_or(Self::NotPickedUp, Self::in_status)
    }

    pub fn in_status(status: &QuarantineStatus) -> Self {
        let blocked_by = || status.blocked_by.clone().unwrap_or_default();
        match Self::from_word(&status.reason) {
            Self::AwaitingApproval(unknown) => Self::AwaitingApproval(status.awaits_approval.unwrap_or(unknown)),
            Self::TestSuspect(_) => Self::TestSuspect(status.awaits_approval),
            Self::StepSuspect(_) => Self::StepSuspect(status.awaits_approval),
            Self::DaemonSetShutOut(_) => Self::DaemonSetShutOut(blocked_by().daemon_sets),
            Self::DriverUpgrade(_) => Self::DriverUpgrade(blocked_by().label),
            Self::EvictionBlocked(_) => Self::EvictionBlocked(blocked_by().pod),
            Self::DrainTimedOut(_) => Self::DrainTimedOut(blocked_by().pod),
            reason => reason,
        }
    }

    /// Whether both are the same reason, whichever pod, step or DaemonSet each names.
    pub fn is_like(&self, other: &Self) -> bool {
        discriminant(self) == discriminant(other)
    }

    pub(crate) fn because(self, message: impl AsRef<str>) -> Why {
        Why { reason: self, message: printable(message.as_ref(), MAX_MESSAGE), hint: String::new() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.word())
    }
}

/// A reason, and its words for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Why {
    pub reason: Reason,
    pub message: String,
    /// The command to run, for whoever reads the status with kubectl. It is kept apart because `sickbay` and the
    /// notifications show fuller advice in its place.
    pub hint: String,
}

impl Why {
    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        let hint = hint.into();
        // In a status the hint follows the message, and a command that is cut short is of no use.
        Self { message: printable(&self.message, MAX_MESSAGE.saturating_sub(hint.len())), hint, ..self }
    }

    pub fn of(session: &Quarantine) -> Self {
        let Some(status) = session.status.as_ref().filter(|status| !status.reason.is_empty()) else {
            return Reason::NotPickedUp.because("the controller has not looked at this session yet");
        };
        let (message, hint) = match status.message.strip_suffix(&format!(". {}", status.hint)) {
            Some(message) if !status.hint.is_empty() => (message, status.hint.as_str()),
            _ => (status.message.as_str(), ""),
        };
        Self { reason: Reason::in_status(status), message: message.into(), hint: hint.into() }
    }

    pub(crate) fn write_to(&self, status: &mut QuarantineStatus) {
        let Self { reason, message, hint } = self;
        status.reason = reason.to_string();
        status.message = if hint.is_empty() { message.clone() } else { format!("{message}. {hint}") };
        status.hint.clone_from(hint);
        status.awaits_approval = None;
        let mut blocked_by = BlockedBy::default();
        match reason {
            Reason::AwaitingApproval(action) => status.awaits_approval = Some(*action),
            Reason::TestSuspect(action) | Reason::StepSuspect(action) => status.awaits_approval = *action,
            Reason::DaemonSetShutOut(sets) => blocked_by.daemon_sets.clone_from(sets),
            Reason::DriverUpgrade(label) => blocked_by.label.clone_from(label),
            Reason::EvictionBlocked(pod) | Reason::DrainTimedOut(pod) => blocked_by.pod.clone_from(pod),
            _ => {}
        }
        status.blocked_by = Some(blocked_by).filter(|it| *it != BlockedBy::default());
    }
}

/// Text that an agent or another program wrote, made short and safe enough to be part of a message.
pub(crate) fn quoted(text: &str) -> String {
    printable(text, 300)
}

#[cfg(test)]
mod tests {
    use sickbay_api::quarantine::{MAINTENANCE, QUEUE_REASONS, QuarantineSpec, SILENCED, SUSPECT_REASONS};

    use super::*;

    #[test]
    fn every_reason_is_read_back_from_its_word() {
        Reason::all().for_each(|reason| assert_eq!(Reason::from_word(&reason.word()), reason));
        assert_eq!([MAINTENANCE, SILENCED].map(Reason::from_word), [Reason::Maintenance, Reason::Silenced]);
        assert_eq!(SUSPECT_REASONS.map(Reason::from_word), [Reason::TestSuspect(None), Reason::StepSuspect(None)]);
        assert_eq!(QUEUE_REASONS.map(Reason::from_word), [Reason::QuarantineLimit, Reason::DisruptionLimit]);
        assert_eq!(Reason::from_word("RebootPostponed").word(), "RebootPostponed");
    }

    #[test]
    fn a_reason_keeps_its_data_and_its_hint_in_a_status() {
        let pod = Some(BlockingPod { namespace: "work".into(), name: "trainer-0".into() });
        for reason in [
            Reason::AwaitingApproval(RepairAction::PowerCycle),
            Reason::TestSuspect(Some(RepairAction::PowerCycle)),
            Reason::StepSuspect(Some(RepairAction::Reboot)),
            Reason::DaemonSetShutOut(vec!["gpu/plugin".into()]),
            Reason::DriverUpgrade(Some("a-label".into())),
            Reason::EvictionBlocked(pod.clone()),
            Reason::DrainTimedOut(pod),
        ] {
            let why = reason.because("it mentions kubectl. Twice: kubectl patch").hint("Do this");
            let mut session = Quarantine::new("s", QuarantineSpec::default());
            why.write_to(session.status.get_or_insert_default());
            assert_eq!(Why::of(&session), why);
        }
    }
}
