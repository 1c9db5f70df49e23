//! The configuration file. Values are checked as they are read, so that an error names its line.

mod checks;
mod maintenance;
mod refusal;
mod slurm;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    num::{NonZeroU16, NonZeroU64},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Deserializer, de::Error};
use sickbay_api::Period;

pub use self::{
    checks::{Override, Pattern, Script},
    maintenance::{Cloud, Maintenance},
    refusal::Refusal,
    slurm::{Slurm, SlurmTest},
};
use crate::pci::Address;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Whether records that a program wrote to the kernel's log count.
    pub allow_user_records: bool,
    #[serde(deserialize_with = "or_default")]
    pub xids: BTreeMap<u32, Override>,
    #[serde(deserialize_with = "or_default")]
    pub sxids: BTreeMap<u32, Override>,
    #[serde(deserialize_with = "checks::patterns")]
    pub patterns: Vec<Pattern>,
    #[serde(deserialize_with = "checks::scripts")]
    pub scripts: Vec<Script>,
    #[serde(deserialize_with = "or_default")]
    pub hardware: Hardware,
    #[serde(deserialize_with = "or_default")]
    pub nvml: Nvml,
    #[serde(deserialize_with = "or_default")]
    pub ipmi: Ipmi,
    #[serde(deserialize_with = "or_default")]
    pub nvme: Nvme,
    #[serde(deserialize_with = "or_default")]
    pub hooks: Hooks,
    pub maintenance: Option<Maintenance>,
    pub slurm: Option<Slurm>,
    #[serde(deserialize_with = "or_default")]
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Evidence {
    pub enabled: bool,
    /// Whether to run nvidia-bug-report.sh.
    pub bug_report: bool,
    #[serde(deserialize_with = "positive")]
    pub bug_report_timeout: Duration,
    #[serde(rename = "bugReportMiB")]
    pub bug_report_mib: NonZeroU16,
}

impl Default for Evidence {
    fn default() -> Self {
        let bug_report_mib = NonZeroU16::new(64).unwrap_or(NonZeroU16::MIN);
        Self { enabled: true, bug_report: false, bug_report_timeout: Duration::from_mins(5), bug_report_mib }
    }
}

/// Each command is a program and its arguments, or empty.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub unhealthy: Vec<String>,
    pub healthy: Vec<String>,
    #[serde(deserialize_with = "period")]
    pub settle: Duration,
    #[serde(deserialize_with = "positive")]
    pub timeout: Duration,
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        self.unhealthy.is_empty() && self.healthy.is_empty()
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            unhealthy: Vec::new(),
            healthy: Vec::new(),
            settle: Duration::from_mins(2),
            timeout: Duration::from_mins(1),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Hardware {
    #[serde(deserialize_with = "positive")]
    pub interval: Duration,
    pub gpus: usize,
    pub nics: usize,
    pub active_ports: usize,
    /// PCI addresses, and the names of RDMA devices, NVMe controllers and the BMC's sensors.
    #[serde(deserialize_with = "or_default")]
    pub ignore: Vec<String>,
    #[serde(deserialize_with = "period")]
    pub missing_for: Duration,
    #[serde(deserialize_with = "period")]
    pub port_down_for: Duration,
    pub port_flaps: Rate,
    pub corrected_pcie_errors: Rate,
    pub corrected_memory_errors: Rate,
    pub corrected_gpu_errors: Rate,
    pub efa_errors: Rate,
}

impl Default for Hardware {
    fn default() -> Self {
        let hourly = |count, fatal| Rate {
            count: NonZeroU64::new(count).unwrap_or(NonZeroU64::MIN),
            within: Duration::from_hours(1),
            fatal,
        };
        Self {
            interval: Duration::from_secs(30),
            gpus: 0,
            nics: 0,
            active_ports: 0,
            ignore: Vec::new(),
            missing_for: Duration::from_mins(1),
            port_down_for: Duration::from_mins(4),
            port_flaps: hourly(3, false),
            corrected_pcie_errors: hourly(1000, false),
            corrected_memory_errors: hourly(1000, false),
            corrected_gpu_errors: hourly(1000, false),
            efa_errors: hourly(100, false),
        }
    }
}

impl Hardware {
    /// An address without its function stands for the whole card.
    pub fn ignores(&self, name: &str) -> bool {
        let address = Address::parse(name);
        let names =
            |ignored: Address| address.is_some_and(|it| ignored == it || ignored == it.card() || ignored.card() == it);
        self.ignore.iter().any(|ignored| ignored == name || Address::parse(ignored).is_some_and(names))
    }
}

/// So many events within so long are a fault.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub count: NonZeroU64,
    #[serde(deserialize_with = "positive")]
    pub within: Duration,
    #[serde(default)]
    pub fatal: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Nvml {
    pub enabled: bool,
    /// The library's path on the host, if it is in none of the usual places.
    pub library: Option<PathBuf>,
    #[serde(deserialize_with = "positive")]
    pub interval: Duration,
    #[serde(deserialize_with = "positive")]
    pub timeout: Duration,
    #[serde(deserialize_with = "period")]
    pub driver_wait: Duration,
    #[serde(deserialize_with = "period")]
    pub fabric_wait: Duration,
    #[serde(deserialize_with = "period")]
    pub slowdown_for: Duration,
}

impl Default for Nvml {
    fn default() -> Self {
        Self {
            enabled: true,
            library: None,
            interval: Duration::from_mins(1),
            timeout: Duration::from_mins(1),
            driver_wait: Duration::from_mins(15),
            fabric_wait: Duration::from_mins(10),
            slowdown_for: Duration::from_mins(5),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ipmi {
    pub enabled: bool,
    #[serde(deserialize_with = "positive")]
    pub interval: Duration,
    /// How long a sensor must stay in a fatal state.
    #[serde(deserialize_with = "period")]
    pub fatal_after: Duration,
}

impl Default for Ipmi {
    fn default() -> Self {
        Self { enabled: true, interval: Duration::from_mins(1), fatal_after: Duration::from_mins(3) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Nvme {
    pub enabled: bool,
    #[serde(deserialize_with = "positive")]
    pub interval: Duration,
}

impl Default for Nvme {
    fn default() -> Self {
        // Some disks pause their I/O while they gather their health log.
        Self { enabled: true, interval: Duration::from_mins(5) }
    }
}

impl Config {
    pub const MAX_FILE_BYTES: u64 = 1 << 20;
    pub const MAX_PATTERNS: usize = checks::MAX_PATTERNS;
    pub const MAX_SCRIPTS: usize = checks::MAX_SCRIPTS;

    /// The file's settings, or the defaults without one.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let read = || {
            let mut bytes = Vec::new();
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.strip_bom(true).build(File::open(path)?).take(Self::MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            anyhow::ensure!(bytes.len() as u64 <= Self::MAX_FILE_BYTES, "it is larger than 1 MiB");
            // A comment saved in a legacy code page should not keep the agent from starting.
            Ok(Self::parse(&String::from_utf8_lossy(&bytes))?)
        };
        read().with_context(|| format!("cannot use the configuration {}", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let mut track = serde_path_to_error::Track::new();
        let parsed = serde_saphyr::with_deserializer_from_str(text, |yaml| {
            Option::<Self>::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
        });
        parsed.map(Option::unwrap_or_default).map_err(|error| Refusal::new(&track.path(), &error))
    }
}

/// A section whose lines are all commented out is null.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Period::deserialize(deserializer).map(Period::duration)
}

fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Some(period(deserializer)?)
        .filter(|it| !it.is_zero())
        .ok_or_else(|| D::Error::custom("this cannot be zero; use a duration such as 30s"))
}
