//! Sickbay's resources (`sickbay.dev/v1alpha1`) and well-known keys. No I/O.
//!
//! There is no conversion webhook, so schemas only grow: a new field needs a default, and an enum that another
//! program writes has an `Unknown` variant for values from a later release.

#[macro_use]
mod open_enum;

pub mod amount;
pub mod conditions;
pub mod crds;
pub mod evidence;
pub mod fault;
pub mod keys;
pub mod measurement;
pub mod node_health;
pub mod order;
pub mod period;
pub mod policy;
pub mod quarantine;
pub mod readiness;
pub mod rollout;
pub mod silence;
pub mod taint;
pub mod text;
pub mod validation_request;
pub mod workload;

pub use amount::Amount;
pub use fault::{Action, ClearRule, Fault, FaultKind, Finding};
pub use node_health::NodeHealth;
pub use period::Period;
pub use policy::HealthPolicy;
pub use quarantine::Quarantine;
pub use readiness::ReadinessRule;
pub use rollout::NodeRollout;
pub use taint::Taint;
pub use validation_request::ValidationRequest;
