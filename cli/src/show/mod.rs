//! The commands that only read. Each page is a pure function of the cluster's picture and the time.

mod attention;
pub mod bundle;
mod diagnostics;
pub mod explain;
pub mod history;
mod measurements;
mod pods;
pub mod rollout;
pub mod status;
#[cfg(test)]
pub mod tests;

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::Value;
use sickbay_core::fleet::Fleet;
use sickbay_runtime::now;

use crate::{
    cluster::{Cluster, Feed},
    leader,
    screen::{Layout, Screen, Tone},
};

const LEASE_CHECK: Duration = Duration::from_secs(10);

pub struct Page {
    pub screen: Screen,
    pub data: Value,
    pub needs_person: bool,
}

impl Page {
    /// With no controller the page shows the past, and somebody must come.
    fn under(mut self, warning: Option<&str>) -> Self {
        if let Some(warning) = warning {
            self.screen.lead_with(Tone::Bad, warning);
            self.screen
                .replace_line(explain::GOES_ON, "  sickbay doctor  # the session stands still until a controller runs");
        }
        self.data["controllerDown"] = warning.is_some().into();
        Self { needs_person: self.needs_person || warning.is_some(), ..self }
    }

    fn laid_out(self, layout: Layout) -> anyhow::Result<Screen> {
        match layout {
            Layout::Table | Layout::Wide => Ok(self.screen),
            Layout::Json | Layout::Yaml => Screen::data(layout, &self.data),
        }
    }

    pub fn print(self, layout: Layout) -> anyhow::Result<ExitCode> {
        let status = u8::from(self.needs_person);
        self.laid_out(layout)?.print()?;
        Ok(status.into())
    }
}

/// Watching redraws a table on a terminal, and otherwise prints again whenever more than an age has changed.
pub async fn show(
    cluster: &Cluster,
    mut feed: Feed,
    layout: Layout,
    watch: bool,
    page: impl Fn(&Fleet, Timestamp) -> anyhow::Result<Page>,
) -> anyhow::Result<ExitCode> {
    let (mut warning, mut checked) = (leader::warning(cluster).await, Instant::now());
    if !watch {
        return page(&feed.fleet, now())?.under(warning.as_deref()).print(layout);
    }
    let redraws = std::io::stdout().is_terminal() && matches!(layout, Layout::Table | Layout::Wide);
    let mut shown = Value::Null;
    loop {
        if checked.elapsed() > LEASE_CHECK {
            (warning, checked) = (leader::warning(cluster).await, Instant::now());
        }
        let page = page(&feed.fleet, now())?.under(warning.as_deref());
        if redraws || page.data != shown {
            let separator = match layout {
                _ if redraws => "\x1b[H\x1b[2J",
                Layout::Yaml => "---\n",
                Layout::Table | Layout::Wide if !shown.is_null() => "\n",
                _ => "",
            };
            shown = page.data.clone();
            if write!(std::io::stdout(), "{separator}").is_err() || !page.laid_out(layout)?.print()? {
                return Ok(ExitCode::SUCCESS);
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
        // Time alone makes an agent silent.
        let _ = tokio::time::timeout(Duration::from_secs(1), feed.changed()).await;
    }
}
