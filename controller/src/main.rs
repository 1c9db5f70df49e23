//! `sickbay-controller`: the command line and start-up.

mod election;

use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf, pin::pin, process::ExitCode};

use clap::Parser;
use election::Election;
use sickbay_api::{Period, policy::History};
use sickbay_controller::io::{Controller, metrics::Metrics};
use sickbay_core::{
    fleet::{HeartbeatBudget, Settings},
    names,
};

/// Isolates, repairs, validates and releases faulty nodes, as the HealthPolicies say.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The cluster [default: KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where test Jobs run, and where BMC Secrets and the pause ConfigMap are read
    #[arg(long, env = "POD_NAMESPACE", value_name = "NS", default_value = "sickbay", value_parser = namespace)]
    namespace: String,
    /// Where node Leases are shared with other remediators: their LEASE_NAMESPACE [default: medik8s-leases]
    #[arg(long, value_name = "NS", value_parser = namespace)]
    lease_namespace: Option<String>,
    /// Where to serve /metrics, /healthz and /readyz; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9780")]
    listen: SocketAddr,
    /// text or json
    #[arg(long, env = "SICKBAY_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: sickbay_runtime::logs::LogFormat,
    /// The node that this controller runs on, which is repaired last
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// How long a closed session is kept; at least 30d
    #[arg(long, value_name = "DURATION", default_value_t = History::AGE, value_parser = history_age)]
    history_age: Period,
    /// How many closed sessions are kept for each node; at least 20
    #[arg(long, value_name = "N", default_value_t = History::PER_NODE, value_parser = history_per_node)]
    history_per_node: usize,
    /// The Node label that names a rack, in metrics and reports
    #[arg(long, value_name = "KEY", default_value = History::RACK_LABEL, value_parser = label_key)]
    rack_label: String,
    /// The most reports with no news that all agents together send in a minute. A larger fleet's agents report less often
    #[arg(long, value_name = "N", default_value_t = HeartbeatBudget::DEFAULT.0)]
    heartbeats_per_minute: NonZeroU32,
    /// Work only while holding the Lease sickbay-controller. Without this, run one controller per cluster
    #[arg(long)]
    leader_elect: bool,
    /// Release every node, take back Sickbay's taints and finalizers, and exit. Stop the running controller first
    #[arg(long)]
    uninstall: bool,
}

fn namespace(name: &str) -> Result<String, &'static str> {
    names::is_dns_label(name)
        .then(|| name.into())
        .ok_or("a namespace is 1 to 63 lower-case letters, digits and hyphens")
}

fn history_age(text: &str) -> Result<Period, String> {
    at_least(History::AGE, text.parse::<Period>().map_err(|error| error.to_string())?)
}

fn history_per_node(text: &str) -> Result<usize, String> {
    at_least(History::PER_NODE, text.parse::<u16>().map_err(|error| error.to_string())?.into())
}

fn at_least<T: PartialOrd + std::fmt::Display>(least: T, value: T) -> Result<T, String> {
    (value >= least)
        .then_some(value)
        .ok_or(format!("the least is {least}, since the cap on repairs counts closed sessions"))
}

fn label_key(key: &str) -> Result<String, &'static str> {
    names::is_key(key).then(|| key.into()).ok_or("expected a label's key, such as example.com/rack")
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.log_format.start();
    sickbay_runtime::run(async {
        let mut stop = pin!(sickbay_runtime::termination()?);
        let client = sickbay_runtime::connect(options.kubeconfig.as_deref()).await?;
        let metrics = Metrics::default();
        let readiness = sickbay_runtime::endpoints::serve(options.listen, metrics.registry()).await?;
        let election = Election::new(client.clone(), &options.namespace);
        // Being stopped is a daemon's normal end, but an uninstall that it cuts short has failed.
        let stopped = || {
            anyhow::ensure!(!options.uninstall, "stopped before every node was released: run the uninstall again");
            Ok(())
        };
        let mandate = tokio::select! {
            mandate = election.win(&readiness), if options.leader_elect => Some(mandate),
            () = async {}, if !options.leader_elect => None,
            () = &mut stop => return stopped(),
        };
        let settings = Settings {
            namespace: options.namespace,
            lease_namespace: options.lease_namespace,
            own_node: options.node_name,
            uninstalling: options.uninstall,
            history: History {
                age: options.history_age,
                per_node: options.history_per_node,
                rack_label: options.rack_label,
                pruned_before: None,
            },
            heartbeats: HeartbeatBudget(options.heartbeats_per_minute),
        };
        // The watches start only now, so a new leader's caches are fresh. Every step is safe to interrupt.
        let work = async {
            tokio::select! {
                result = Controller::run(client, settings, metrics, readiness) => result,
                () = stop => stopped(),
            }
        };
        match mandate {
            Some(mandate) => election.lead(mandate, work).await,
            None => work.await,
        }
    })
}
