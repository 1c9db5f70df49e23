//! What the agent reads from others: any input at all, and the files of earlier releases.
#![allow(clippy::unwrap_used)]

mod fuzzing;
#[path = "../../../api/tests/released/lost.rs"]
mod lost;
#[path = "../../../tests/fuzz/src/lib.rs"]
mod properties;
mod released;
