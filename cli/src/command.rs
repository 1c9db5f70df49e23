//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use sickbay_api::Period;
use sickbay_detect::{Config, state_file::DEFAULT_DIRECTORY};

use crate::{
    act::{NodeRequest, Targets, Waiting, Why, cause, non_empty, rollout::RolloutCommand},
    cluster::Connection,
    node_name,
    screen::Layout,
};

const FAULTS: &str = "Exit status: 0 no fatal fault, 1 a fatal fault, 2 could not run.";
const PERSON: &str =
    "Exit status: 0 nobody is needed, 1 a node needs a person or no controller is at work, 2 could not run.";
const WAITED: &str = "Exit status: 0 done, 1 with --wait it needs a person or timed out, 2 could not run.";

/// Takes a faulty GPU node out of service, repairs it, proves it healthy and returns it.
#[derive(Parser)]
#[command(name = "sickbay", version, after_help = "Paged? Start with `sickbay status`, then `sickbay explain NODE`.")]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Cluster(ClusterCommand),
    /// Find faults in saved kernel logs: dmesg, syslog, journalctl or a JSON export, plain or compressed
    #[command(
        after_help = "Exit status: 0 no fatal fault, 1 a fatal fault, 2 could not run or did not understand a log."
    )]
    Scan {
        /// The logs, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Say what this HealthPolicy would have done, taking each log, or each host in it, for one node
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// With --policy: a label of those nodes, besides the ones that it selects on
        #[arg(long, value_name = "KEY=VALUE", requires = "policy", value_parser = label)]
        node_label: Vec<(String, String)>,
        #[command(flatten)]
        options: Detection,
    },
    /// Examine this host once, as the agent would
    #[command(after_help = FAULTS)]
    Check {
        /// Where the host's dev, proc and sys are
        #[arg(long, value_name = "DIR", default_value = "/")]
        host_root: PathBuf,
        /// The agent's state, read for the devices of earlier boots
        #[arg(long, value_name = "DIR", default_value = DEFAULT_DIRECTORY)]
        state_dir: PathBuf,
        /// For a job's prolog: read only the kernel log and sysfs, and take the rest from the agent's state
        #[arg(long)]
        quick: bool,
        #[command(flatten)]
        options: Detection,
    },
    /// Check policies, readiness rules and the agent's configuration, with no cluster
    #[command(after_help = "Exit status: 0 sound, 1 an error or a warning, 2 could not run.")]
    Lint {
        /// YAML or JSON, such as the output of `helm template`, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Print the equivalent of a NodeHealthCheck or of node-problem-detector's monitors
    #[command(
        after_help = "Exit status: 0 printed, 1 nothing could be carried over or the result needs fixing, 2 could not run."
    )]
    Import {
        /// A NodeHealthCheck, a monitor's JSON or a ConfigMap of those, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Tell this host's agent that its hardware was changed on purpose
    AcceptHardware {
        /// The agent's state
        #[arg(long, value_name = "DIR", default_value = DEFAULT_DIRECTORY)]
        state_dir: PathBuf,
    },
    /// Print a completion script, as in: source <(sickbay completion bash)
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Show the fleet: the limits used, and who waits for what
    #[command(after_help = PERSON)]
    Status {
        /// Only the nodes with these labels
        #[arg(long, short = 'l', value_name = "LABELS")]
        selector: Option<String>,
        /// Keep it up to date
        #[arg(long, short)]
        watch: bool,
        /// Show a Slurm fleet, from sinfo, in place of a cluster
        #[arg(long, conflicts_with_all = ["selector", "watch"])]
        slurm: bool,
        /// With --slurm: the agents' configuration, for their limits
        #[arg(long, value_name = "FILE", requires = "slurm")]
        config: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Say what is wrong with a node, what has been done, and what to do
    #[command(after_help = PERSON)]
    Explain {
        #[arg(value_parser = node_name)]
        node: String,
        /// Keep it up to date
        #[arg(long, short)]
        watch: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Isolate and drain nodes for maintenance, until they are released
    #[command(after_help = WAITED)]
    Quarantine {
        #[command(flatten)]
        request: NodeRequest,
        /// After the drain: reboot, test and release
        #[arg(long)]
        reboot: bool,
    },
    /// Reboot many nodes, group after group, and stop if they fail
    #[command(subcommand)]
    Rollout(RolloutCommand),
    /// Test nodes and, if they pass, return them to service
    #[command(after_help = WAITED, mut_arg("nodes", |nodes| nodes.required_unless_present("cause")))]
    Release {
        #[command(flatten)]
        request: NodeRequest,
        /// Only sessions with this cause, such as "Xid 119" or maintenance, on any node unless some are chosen; may be
        /// repeated
        #[arg(long, value_name = "CAUSE", value_parser = cause)]
        cause: Vec<String>,
        /// Skip the tests. A repair that has started is still seen to its end
        #[arg(long)]
        now: bool,
        /// Skip the tests and wait for nothing, even if the node may yet reboot
        #[arg(long)]
        force: bool,
    },
    /// Let a repair step that needs approval go ahead
    #[command(after_help = WAITED)]
    Approve(NodeRequest),
    /// Start a held node's repair over
    #[command(after_help = WAITED)]
    Retry(NodeRequest),
    /// Run a policy's tests on nodes, without draining or releasing them
    #[command(after_help = WAITED)]
    Validate {
        #[command(flatten)]
        request: NodeRequest,
        /// The HealthPolicy that defines the tests [default: each node's own]
        #[arg(long, value_name = "NAME", value_parser = non_empty())]
        policy: Option<String>,
        /// Only this test; may be repeated
        #[arg(long, value_name = "NAME")]
        test: Vec<String>,
        /// Open a session, as for a fault, on each node that fails a test twice
        #[arg(long, conflicts_with = "policy")]
        quarantine_on_failure: bool,
    },
    /// Stop new isolation, drains and repairs
    Pause {
        #[command(flatten)]
        switch: Switch,
        /// Go on isolating faulty nodes
        #[arg(long)]
        allow_isolation: bool,
    },
    /// End a pause, a storm, or Sickbay's doubt of a test or a repair step
    Resume {
        #[command(flatten)]
        switch: Switch,
        /// End a storm, so that its nodes are repaired. A pause stays
        #[arg(long, conflicts_with = "suspects")]
        storm: bool,
        /// Trust again the tests and repair steps that have failed on node after node. A pause stays
        #[arg(long)]
        suspects: bool,
    },
    /// For a while, neither act on some nodes' faults nor page for them
    Silence {
        #[command(flatten)]
        targets: Targets,
        #[command(flatten)]
        why: Why,
        /// How long
        #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
        length: Period,
        /// End the silence now
        #[arg(long, conflicts_with = "length")]
        end: bool,
    },
    /// Run the whole cycle on one healthy node, with a real drain and a real reboot
    #[command(after_help = WAITED)]
    Drill {
        #[arg(value_parser = node_name)]
        node: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        why: Why,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// List past sessions, the time to repair, and what keeps failing
    History {
        #[arg(value_parser = node_name, conflicts_with = "selector")]
        node: Option<String>,
        /// Only the nodes with these labels
        #[arg(long, short = 'l', value_name = "LABELS")]
        selector: Option<String>,
        /// Only sessions that opened this recently, such as 7d
        #[arg(long, value_name = "DURATION")]
        since: Option<Period>,
        #[command(flatten)]
        output: Output,
    },
    /// Report availability, lost GPU-hours and their causes over a range of time
    Report(crate::report::Options),
    /// Write an archive of a node's faults and evidence, for a hardware return
    Bundle {
        #[arg(value_parser = node_name)]
        node: String,
        /// Where to, or - for standard output [default: sickbay-NODE-TIME.tar.gz]
        #[arg(long, short = 'f', visible_alias = "output", short_alias = 'o', value_name = "FILE")]
        file: Option<PathBuf>,
    },
    /// Check that Sickbay works in this cluster, or would if it were installed
    #[command(after_help = "Exit status: 0 no problem, 1 a problem or something unchecked, 2 could not run.")]
    Doctor {
        /// Also try each node's BMC from this machine, with GET requests only
        #[arg(long)]
        bmc: bool,
        /// Check as if this HealthPolicy were applied
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub struct Switch {
    /// Only this HealthPolicy; may be repeated
    #[arg(long, value_name = "NAME")]
    pub policy: Vec<String>,
    #[command(flatten)]
    pub why: Why,
    /// How long the controller may take to confirm it
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    pub timeout: Period,
    /// Accepted for uniformity: these commands always wait
    #[arg(long, hide = true)]
    wait: bool,
}

#[derive(Args)]
pub struct Output {
    /// How to print the result
    #[arg(long = "output", short = 'o', value_name = "FORMAT", default_value = "table")]
    pub layout: Layout,
}

#[derive(Args)]
pub struct Detection {
    #[command(flatten)]
    pub output: Output,
    /// The agent's configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Count lines that a program logged, and not only the kernel's own
    #[arg(long)]
    allow_user_records: bool,
}

impl Detection {
    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = Config::load(self.config.as_deref())?;
        config.allow_user_records |= self.allow_user_records;
        Ok(config)
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}
