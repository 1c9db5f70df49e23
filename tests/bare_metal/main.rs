//! The agent on bare metal, with no cluster: its hooks, Slurm, the unit and the package.

mod package;
mod slurm;
mod standalone;
mod support;
