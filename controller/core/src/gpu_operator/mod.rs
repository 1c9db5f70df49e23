//! All that Sickbay knows of NVIDIA's GPU Operator and its driver manager, as of operator v26.7 and manager v0.12.

pub mod operands;
pub mod upgrade;

pub use upgrade::UpgradeBudget;
