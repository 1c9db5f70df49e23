//! The agent on bare metal, with no cluster: its hooks, Slurm, the unit and the package.

mod gpu_pass;
mod package;
mod slurm;
mod slurm_repair;
mod standalone;
mod support;
