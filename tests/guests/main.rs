//! The slow proofs, for `scripts/test --vm`: release builds in QEMU guests, and `cargo install`.

mod hardware;
mod holders;
mod install;
mod kubernetes;
mod slurm;
mod systemd;
