//! Where one launch of a test stands, whoever runs it.

#[derive(Debug)]
pub enum LaunchState {
    Starting(String),
    Running,
    Passed,
    Failed {
        why: String,
        exit_code: Option<i32>,
        log: String,
    },
    CouldNotRun(String),
    /// It could not run because its pod was taken away, as by a preemption.
    Interrupted(String),
}
