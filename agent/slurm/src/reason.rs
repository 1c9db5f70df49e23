//! What Sickbay writes into a node's reason, and whose a reason is.

use sickbay_api::text::printable;

/// The reason by which a person starts a held node's repair over.
pub const RETRY: &str = "sickbay retry";
const MAX_DETAIL_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Just drained. The agent has yet to see whether others took the last places at the same moment.
    Claiming,
    /// Its jobs are running out.
    Draining,
    /// Idle, until fewer nodes are rebooting.
    Waiting,
    /// Like `Claiming`, for a place among the nodes that reboot.
    Reserving,
    Rebooting,
    /// The agent may not reboot it, and goes on once a person has.
    NeedsReboot,
    Testing,
    Held,
    /// A person has written [`RETRY`], and the agent has yet to see it.
    Retrying,
    /// Drained by the `slurm-drain` hook, which repairs nothing.
    Drained,
}

impl Phase {
    const OF_AN_AGENT: [Self; 8] = [
        Self::Claiming,
        Self::Draining,
        Self::Waiting,
        Self::Reserving,
        Self::Rebooting,
        Self::NeedsReboot,
        Self::Testing,
        Self::Held,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claiming => "claiming",
            Self::Draining => "draining",
            Self::Waiting => "waiting",
            Self::Reserving => "reserving",
            Self::Rebooting => "rebooting",
            Self::NeedsReboot => "needs reboot",
            Self::Testing => "testing",
            Self::Held => "held",
            Self::Retrying => "retrying",
            Self::Drained => "drained",
        }
    }

    /// Whether the node counts towards `maxRebooting`.
    pub fn is_disrupted(self) -> bool {
        matches!(self, Self::Reserving | Self::Rebooting | Self::Testing)
    }

    /// It does not start with the hooks' `sickbay: `, so a `slurm-resume` that is put back resumes no such node.
    pub fn reason(self, detail: &str) -> String {
        // scontrol drops a double quote at the end, and the reason would never read back as it was written.
        let detail = printable(detail, MAX_DETAIL_BYTES).replace('"', "'");
        format!("sickbay ({}): {}", self.name(), detail.trim_end())
    }
}

/// Who has taken a node out of service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner<'a> {
    Nobody,
    /// With the rest of the reason, to which Slurm may have added words such as ` : reboot issued`.
    Sickbay(Phase, &'a str),
    SomeoneElse,
}

pub(crate) fn read(reason: &str) -> Option<(Phase, &str)> {
    let of_an_agent = || {
        let (name, detail) = reason.strip_prefix("sickbay (")?.split_once("): ")?;
        Some((Phase::OF_AN_AGENT.into_iter().find(|phase| phase.name() == name)?, detail))
    };
    let others = [
        (RETRY, Phase::Retrying),
        ("sickbay: ", Phase::Drained),
        ("sickbay, inspect and resume by hand: ", Phase::Held),
    ];
    of_an_agent().or_else(|| others.into_iter().find_map(|(start, phase)| Some((phase, reason.strip_prefix(start)?))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_reads_back_and_stays_one_line() {
        for phase in Phase::OF_AN_AGENT {
            assert_eq!(read(&phase.reason("a\nb): \"c\" ")), Some((phase, "a\\nb): 'c'")));
        }
    }

    #[test]
    fn a_reason_that_only_mentions_sickbay_is_not_ours() {
        for reason in ["sickbay is wrong, ask Kim", "sickbay (lunch): x", "was sickbay: Xid 79", "sickbay"] {
            assert_eq!(read(reason), None, "{reason}");
        }
    }
}
