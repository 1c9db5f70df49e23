//! What the scenarios have in common. No tests are in here.

mod bmc;
mod exclusive;
mod node;
mod objects;
pub mod remediator;
mod scenario;
pub mod terminal;
mod threads;

pub use bmc::*;
pub use exclusive::*;
pub use node::*;
pub use objects::*;
pub use scenario::*;
pub use threads::*;
