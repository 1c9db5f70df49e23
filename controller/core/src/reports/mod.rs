//! What people and their tools see. All of it is derived from the fleet, and no decision reads it back.

pub mod advice;
pub(crate) mod node_conditions;
pub mod notification;
pub(crate) mod policy_status;
pub(crate) mod readiness_status;

pub use policy_status::{Warning, warnings};
use sickbay_api::Quarantine;

use crate::isolation::Marks;

/// The most nodes that a status lists by name.
const MAX_LISTED_NODES: usize = 50;

/// Which way an open session holds its node and why, as a phrase that follows "held by".
pub fn held_by(session: &Quarantine) -> Option<String> {
    let isolation = session.status.as_ref().filter(|_| session.is_open())?.isolation.as_ref()?;
    Some(Marks::read(isolation).describe())
}
