//! How a node or a GPU is held, in words for a status and for Events.

use kube::Resource;
use sickbay_api::{keys::GUARD_POLICY, quarantine::Ownership};

use super::{Marks, Method, cordon::Guard};
use crate::{
    effect::{Event, NodeEdit},
    fleet::Target,
    scope::{Extent, Scope},
};

impl Marks {
    /// Which way the node is held and why, as a phrase that follows "held by".
    pub fn describe(&self) -> String {
        let no_guard = format!("the guard, ValidatingAdmissionPolicy {GUARD_POLICY}, is not in force");
        match (self.method, self.cordon, self.guard) {
            (Method::Cordon, _, Guard::NotInForce) => format!("a taint as well as its cordon, because {no_guard}"),
            (Method::Cordon, ..) => "a guarded cordon, with no taint".into(),
            (Method::Taint, None, _) => "a taint".into(),
            (Method::Taint, Some(Ownership::Theirs), _) => "a taint, and a cordon that was there first".into(),
            (Method::Taint, Some(_), Guard::InForce) => "a taint and a guarded cordon".into(),
            (Method::Taint, Some(_), Guard::Untried) => "a taint and a cordon".into(),
            (Method::Taint, Some(_), Guard::NotInForce) => format!("a taint, and a cordon for which {no_guard}"),
        }
    }

    /// Tells of `edit`, which isolates the node or puts its isolation back.
    pub(super) fn event(&self, target: Target, edit: &NodeEdit) -> Event {
        let (name, how) = (target.name(), self.describe());
        let replaces_taint = target.node.taints().any(|taint| edit.remove_taints.contains(&taint));
        let (reason, what) = if !self.is_applied {
            ("Quarantined", format!("Quarantine {name} isolated the node: {}. It is held by {how}", target.cause()))
        } else if replaces_taint {
            ("Quarantined", format!("Quarantine {name} now holds the node by {how}"))
        } else {
            let what = format!("Quarantine {name} is open, so its taint or cordon was put back. It is held by {how}");
            ("IsolationRestored", what)
        };
        let release = format!("sickbay release {} --now", target.node.name());
        Event::warning(target.node.object_ref(&()), reason, format!("{what}. To release the node untested: {release}"))
    }
}

/// How a session holds its node or its one GPU, as a phrase that follows "held by".
pub fn describe(marks: &Marks, scope: &Scope) -> String {
    let (how, why) = (marks.describe(), &scope.why_wider);
    match &scope.extent {
        Extent::Device(lone) if lone.wants_node => {
            format!(
                "a DeviceTaintRule on GPU {} alone. The whole node is needed, because {why}, and a limit, a pause, a silence or a broken policy keeps it in service",
                lone.gpu.pci
            )
        }
        Extent::Device(lone) => format!("a DeviceTaintRule on GPU {} alone", lone.gpu.pci),
        Extent::Holders(gpu) => {
            format!("{how}. Only the pods of GPU {} are evicted; it cannot be taken out alone, because {why}", gpu.pci)
        }
        Extent::Node if why.is_empty() => how,
        Extent::Node => format!("{how}. The whole node is out, because {why}"),
    }
}

/// The same, once that has been seen to be so.
pub fn held_by(marks: &Marks, scope: &Scope) -> Option<String> {
    scope.lone_gpu().map_or(marks.is_applied, |lone| lone.is_applied).then(|| describe(marks, scope))
}
