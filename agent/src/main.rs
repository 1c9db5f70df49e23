//! `sickbay-agent`: the command line and start-up.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::ensure;
use clap::{Parser, builder::NonEmptyStringValueParser};
use kube::Api;
use sickbay_agent::{Actions, Daemon, Metrics, RebootMethod, Store};
use sickbay_api::Period;
use sickbay_detect::{Config, Host, Setup, nvml, state_file::DEFAULT_DIRECTORY};

/// Detects faults on this node, reports them to its NodeHealth and carries out repair orders.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// This node's name in the cluster or in Slurm, or for the hooks
    #[arg(long, env = "NODE_NAME", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node_name: String,
    /// The cluster to report to [default: KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Run with no cluster: detect, serve metrics, and run the configuration's hooks or its repair under Slurm
    #[arg(long, conflicts_with_all = ["kubeconfig", "allow_gpu_reset"])]
    standalone: bool,
    /// Where the host's dev, proc and sys are
    #[arg(long, value_name = "DIR", default_value = "/")]
    host_root: PathBuf,
    /// Where to keep what must outlive a reboot
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DIRECTORY)]
    state_dir: PathBuf,
    /// Where to serve /metrics, /healthz and /readyz; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9781")]
    listen: SocketAddr,
    /// text or json
    #[arg(long, env = "SICKBAY_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: sickbay_runtime::logs::LogFormat,
    /// How to reboot the host. Without this or --reboot-command the agent reboots nothing
    #[arg(long, value_name = "METHOD", conflicts_with = "reboot_command")]
    reboot_method: Option<Method>,
    /// With --reboot-method systemd: how long a clean shutdown may take before the host is rebooted hard
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    hard_reboot_after: Period,
    /// Carry out orders to reset a GPU, with nvidia-smi
    #[arg(long)]
    allow_gpu_reset: bool,
    /// A shell command that reboots the host
    #[arg(long, value_name = "CMD", value_parser = NonEmptyStringValueParser::new())]
    reboot_command: Option<String>,
    /// Thresholds, Xid verdicts, log patterns and scripts, in YAML
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Count records that a program wrote to the kernel log, as a test does
    #[arg(long)]
    allow_user_records: bool,
}

#[derive(Clone, clap::ValueEnum)]
enum Method {
    Systemd,
    Slurm,
}

impl Options {
    fn reboot(&self) -> Option<RebootMethod> {
        let by_method = self.reboot_method.as_ref().map(|method| match method {
            Method::Systemd => RebootMethod::Systemd { hard_after: self.hard_reboot_after.duration() },
            Method::Slurm => RebootMethod::Slurm(self.node_name.clone()),
        });
        self.reboot_command.clone().map(RebootMethod::Command).or(by_method)
    }

    /// Refuses flags and settings that would be ignored, or would work against each other.
    fn check_against(&self, config: &Config) -> anyhow::Result<()> {
        let (has_hooks, has_slurm) = (!config.hooks.is_empty(), config.slurm.is_some());
        ensure!(self.standalone || !has_hooks, "hooks need --standalone: in a cluster the controller decides");
        ensure!(self.standalone || !has_slurm, "slurm needs --standalone: in a cluster the controller decides");
        ensure!(!(has_hooks && has_slurm), "hooks and slurm would both decide when the node is back: remove one");
        ensure!(
            has_slurm || !matches!(self.reboot_method, Some(Method::Slurm)),
            "--reboot-method slurm needs --standalone, and a slurm section in the configuration"
        );
        ensure!(
            has_slurm || !self.standalone || self.reboot().is_none(),
            "a reboot method cannot be used with --standalone unless the configuration has a slurm section"
        );
        Ok(())
    }
}

fn main() -> ExitCode {
    if let Some(status) = nvml::run_if_asked() {
        return status;
    }
    let options = Options::parse();
    options.log_format.start();
    let _on_every_line = tracing::error_span!("agent", node = options.node_name).entered();
    sickbay_runtime::run(async {
        let mut config = Config::load(options.config.as_deref())?;
        config.allow_user_records |= options.allow_user_records;
        let stop = sickbay_runtime::termination()?;
        let metrics = Metrics::default();
        options.check_against(&config)?;
        let reboot = options.reboot();
        let api = match options.standalone {
            true => None,
            false => Some(Api::all(sickbay_runtime::connect(options.kubeconfig.as_deref()).await?)),
        };
        let host = Host::new(options.host_root);
        // Before anything is created below a root that may be mistyped.
        host.boot_id()?;
        let _only_agent = host.claim()?;
        let daemon = Daemon {
            node_name: options.node_name,
            api,
            setup: Setup::new(host, config, options.state_dir.clone()),
            store: Store::open(&options.state_dir)?,
            actions: Actions { reboot, may_reset_gpus: options.allow_gpu_reset },
            readiness: sickbay_runtime::endpoints::serve(options.listen, metrics.registry()).await?,
            metrics,
        };
        daemon.run(stop).await
    })
}
