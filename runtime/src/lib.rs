//! What Sickbay's daemons share: logging, the API client, signals and the HTTP endpoints.

pub mod clock;
mod credentials;
#[cfg(feature = "daemon")]
pub mod endpoints;
#[cfg(feature = "daemon")]
pub mod logs;
pub mod parsed;
pub mod watch;

use std::{path::Path, process::ExitCode, time::Duration};

use anyhow::Context;
use backon::ExponentialBuilder;
use jiff::Timestamp;
use kube::{Client, Config, core::Status};
use tokio::signal::unix::{SignalKind, signal};

/// No request but a watch may take longer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// Runs a daemon on one thread.
pub fn run(daemon: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.context("cannot start the runtime").and_then(|runtime| {
        let outcome = runtime.block_on(daemon);
        // A blocking read of broken hardware may never return.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A client for the given kubeconfig, or else for `KUBECONFIG`, `~/.kube/config` or the pod's service account.
pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    match kubeconfig {
        Some(path) => credentials::follow(path).await,
        None => credentials::build(Config::infer().await.context("no cluster is configured: pass --kubeconfig")?),
    }
}

/// Catches SIGTERM and SIGINT from now on; the future resolves at the first.
pub fn termination() -> anyhow::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot catch SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot catch SIGINT")?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The wall clock to the millisecond, which keeps stored times short.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// The pause before the next try: 100 ms doubling to 10 s.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(100 << failures.saturating_sub(1).min(7)).min(Duration::from_secs(10))
}

/// The same pauses as [`backoff`], for a call that is tried again in place.
pub fn retries() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(backoff(1)).with_max_delay(backoff(u32::MAX)).without_max_times()
}

/// How long an overloaded API server asks to be left alone, within reason. kube drops the `Retry-After` header, which
/// is all that priority and fairness sends, and which starts at a second.
pub fn asked_pause(refusal: &Status) -> Duration {
    let seconds = refusal.details.as_ref().map_or(0, |details| details.retry_after_seconds);
    Duration::from_secs(seconds.clamp((refusal.code == 429).into(), 10).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_a_cap() {
        assert_eq!([1, 2, 3, u32::MAX].map(|failures| backoff(failures).as_millis()), [100, 200, 400, 10_000]);
    }
}
