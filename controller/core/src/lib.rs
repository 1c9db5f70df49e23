//! Sickbay's decisions: a picture of the cluster and a time in, the next single effect out.
//!
//! Nothing here does I/O, reads a clock or remembers anything outside the [`fleet`]. Each decision looks at the fleet
//! afresh and either stops at the first thing to be done, or finds that there is none. So a crash between any two
//! effects loses nothing, and a cluster that is as it should be causes no write.
//!
//! A module imports only from those below it, and from those to its left:
//!
//! ```text
//! node  decide                                     which decisions a subject needs, in order
//! attention  reports                               what people see: derived, never read back
//! rollout                                          sessions for node after node
//! session                                          a typed stage, and one match that steps it
//! account                                          what a session records for reports and returns
//! readiness  isolation  drain  repair  validation  each job that a session has done
//! dra  gpu_operator  trigger  scope  workload      what is known of a node, and of the pods on it
//! policy  fleet                                    compiled policies; caches; late writes
//! names  objects  effect  reason  restored         what a decision reads, may ask for, and waits on
//! ```

pub mod account;
pub mod attention;
mod decide;
mod dra;
mod drain;
pub mod effect;
pub mod fleet;
mod gpu_operator;
mod isolation;
pub mod names;
mod node;
pub mod objects;
pub mod policy;
mod readiness;
pub mod reason;
mod repair;
pub mod reports;
mod restored;
mod rollout;
mod scope;
mod session;
mod trigger;
mod validation;
mod workload;

pub use decide::{Decision, decide};
pub use gpu_operator::UpgradeBudget;
pub use isolation::daemon_sets::{Setting, shut_out_sets};
pub use repair::unavailable as repair_unavailable;
pub use rollout::places as rollout_order;
pub use session::{
    causes_of, drill_step, faults_needing_person, has_marks_without_session, in_acting_order, preview, wants_pods,
};
pub use validation::{idle::tested_at, records::of_node as measurements_of, speed::median};
