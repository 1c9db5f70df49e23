//! One node as sinfo shows it. No I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::reason::{self, Owner, Phase};

/// The reason comes last, since it may hold the separator. A field with no width is never cut short.
pub(crate) const FORMAT: &str = "NodeList:|,StateComplete:|,TimeStamp:|,Reason:";

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    /// The base state and each flag, as in `idle+drain`.
    pub state: String,
    /// When the reason was last written.
    pub since: Option<Timestamp>,
    /// Empty if there is none.
    pub reason: String,
}

impl Node {
    pub fn has(&self, word: &str) -> bool {
        self.state.split('+').any(|it| it == word)
    }

    fn has_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.has(word))
    }

    pub fn is_out(&self) -> bool {
        self.has_any(&["drain", "down", "fail"])
    }

    /// A state of `unknown`, as after a restart of slurmctld, does not say that the jobs have gone.
    pub fn has_no_jobs(&self) -> bool {
        self.has_any(&["idle", "down"]) && !self.has("completing")
    }

    pub fn is_due_to_reboot(&self) -> bool {
        self.has_any(&["reboot_requested", "reboot_issued"])
    }

    /// In a maintenance reservation or about to be switched off, whatever its reason says.
    pub fn is_set_aside(&self) -> bool {
        self.has_any(&["maintenance", "power_down", "powering_down"])
    }

    pub fn owner(&self) -> Owner<'_> {
        match reason::read(&self.reason) {
            // Draining would clear the flag.
            _ if self.has("fail") => Owner::SomeoneElse,
            Some((phase, detail)) if self.is_out() => Owner::Sickbay(phase, detail),
            Some(_) => Owner::Nobody,
            // Slurm may return such a node to service by itself, as soon as it answers.
            None if ["", "Not responding"].contains(&self.reason.as_str()) && !self.has("drain") => Owner::Nobody,
            None => Owner::SomeoneElse,
        }
    }

    pub fn phase(&self) -> Option<Phase> {
        match self.owner() {
            Owner::Sickbay(phase, _) => Some(phase),
            Owner::Nobody | Owner::SomeoneElse => None,
        }
    }
}

/// Each node once, by name, although sinfo has a line for each of its partitions. The further lines of a reason are
/// left out.
pub fn parse(printed: &str) -> Vec<Node> {
    let node = |line: &str| {
        let [name, state, since, reason] = line.splitn(4, '|').collect::<Vec<_>>().try_into().ok()?;
        let since = match since {
            "Unknown" => None,
            seconds => Some(Timestamp::from_second(seconds.parse().ok()?).ok()?),
        };
        let reason = if reason == "none" { "" } else { reason };
        Some((name.to_string(), Node { name: name.into(), state: state.into(), since, reason: reason.into() }))
    };
    printed.lines().filter_map(node).collect::<BTreeMap<_, _>>().into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_in_two_partitions_counts_once_and_a_reason_may_hold_anything() {
        let nodes = parse("b|idle|Unknown|none\na|mixed+drain|60|x|y\nand|so|on|too\nb|idle|Unknown|none\n");
        let read: Vec<_> = nodes.iter().map(|it| (&*it.name, it.since.map(|it| it.as_second()), &*it.reason)).collect();
        assert_eq!(read, [("a", Some(60), "x|y"), ("b", None, "")]);
    }

    #[test]
    fn whose_a_node_is() {
        for (state, reason, owner) in [
            ("allocated", "none", Owner::Nobody),
            ("down+not_responding", "Not responding", Owner::Nobody),
            ("down+drain", "Not responding", Owner::SomeoneElse),
            ("idle+drain", "none", Owner::SomeoneElse),
            ("down", "Node unexpectedly rebooted", Owner::SomeoneElse),
            ("mixed+reboot_requested", "reboot requested", Owner::SomeoneElse),
            ("idle+fail", "sickbay (testing): x", Owner::SomeoneElse),
            ("idle", "sickbay (testing): x", Owner::Nobody),
            ("down", "sickbay (rebooting): x : reboot issued", Owner::Sickbay(Phase::Rebooting, "x : reboot issued")),
            ("idle+drain", "sickbay: x", Owner::Sickbay(Phase::Drained, "x")),
            ("idle+drain", "sickbay, inspect and resume by hand: x", Owner::Sickbay(Phase::Held, "x")),
        ] {
            assert_eq!(parse(&format!("a|{state}|1|{reason}"))[0].owner(), owner, "{state} {reason}");
        }
    }
}
