//! For scenarios that keep something going on a thread of their own.

use std::sync::atomic::{AtomicBool, Ordering};

/// Tells the thread to stop when the scenario ends, or fails.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
