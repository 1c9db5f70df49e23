//! How the boot before this one ended. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sickbay_api::{FaultKind, Finding, node_health::RebootKind};

use crate::{kernel::Sighting, verdict::*};

/// What the agent knew of a boot when it ended. Kept until the ending has been examined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastBoot {
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub noticed_at: Option<Timestamp>,
    /// The uptime of the last kernel record that was read.
    pub read_until: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Ending {
    /// Whether the journal ends with a shutdown, if it has that boot.
    pub shut_down: Option<bool>,
    /// The panic line that pstore kept.
    pub panic: Option<String>,
    /// Fatal faults in the journal that the agent did not live to read.
    pub last_words: Vec<Sighting>,
}

impl Ending {
    /// For a reboot that Sickbay did not order.
    pub fn kind(&self) -> RebootKind {
        match (&self.panic, self.shut_down) {
            (Some(_), _) | (None, Some(false)) => RebootKind::Unclean,
            (None, Some(true)) => RebootKind::Clean,
            (None, None) => RebootKind::Unexpected,
        }
    }

    pub fn cause(&self) -> Option<&str> {
        let last_words = self.last_words.last().filter(|_| self.kind() == RebootKind::Unclean);
        self.panic.as_ref().or_else(|| last_words?.finding.evidence.first()).map(String::as_str)
    }

    pub fn finding(&self, last_boot: &LastBoot) -> Finding {
        let kind = self.kind();
        let description = match kind {
            RebootKind::Clean => "someone else shut the node down or rebooted it",
            RebootKind::Unclean => "the node crashed, was reset or lost power",
            _ => "the node rebooted without an order",
        };
        let finding = NOTE.event(FaultKind::Reboot, kind.as_str(), description);
        finding.shown_by(self.cause().unwrap_or(&format!("the boot before was {}", last_boot.boot_id)))
    }
}
