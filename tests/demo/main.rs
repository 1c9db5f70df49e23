//! `scripts/demo`: one fault, from the kernel log to the node's return, told as it happens.

use std::{collections::HashSet, sync::Arc, time::Instant};

use clap::Parser;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{keys::QUARANTINE_TAINT, quarantine::Outcome};
use sickbay_tests::{
    cluster::Cluster,
    eventually,
    history::version,
    machine::{GPU, Machine, xid},
    yaml,
};

const POLICY: &str = include_str!("../../deploy/examples/policy.yaml");
/// One trainer for each node, so that the evicted one has nowhere to go but back.
const WORKLOAD: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: trainer, namespace: training}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: trainer}}
  template:
    metadata: {labels: {app: trainer}}
    spec:
      containers: [{name: train, image: example.test/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
";

/// Takes one simulated GPU node through a fault, on a real local control plane.
#[derive(Parser)]
#[command(name = "scripts/demo")]
struct Options {
    /// Leave the cluster up for kubectl, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

fn main() {
    let options = Options::parse();
    println!(
        "Real:      etcd, kube-apiserver, kube-controller-manager, kube-scheduler, sickbay-controller, sickbay-agent"
    );
    println!(
        "Simulated: the nodes' GPUs, kernel logs, kubelets, containers and reboots, and NVIDIA's driver manager\n"
    );
    println!("Starting a cluster on 127.0.0.1 with three nodes, a training job and deploy/examples/policy.yaml ...\n");
    let cluster = Cluster::start();
    // As the chart runs it.
    cluster.start_controller(&["--leader-elect"]);
    let machines = ["gpu-1", "gpu-2", "gpu-3"].map(|name| Machine::start(&cluster, name, &json!({})));
    cluster.add_namespace("training");
    cluster.apply(&yaml(POLICY));
    machines.iter().for_each(|machine| machine.await_service());
    machines.iter().zip(1..).for_each(|(machine, number)| machine.fit_gpu("4", &format!("000000000000{number}")));
    cluster.apply(&yaml(WORKLOAD));
    eventually("the trainers", || cluster.pods.live(is_running_trainer).len() == 3);

    let sick = &machines[1];
    tell_the_story(&cluster, sick);

    if options.keep {
        invite(&cluster, &machines[0]);
        loop {
            std::thread::park();
        }
    }
}

/// What to type next, in another terminal.
fn invite(cluster: &Cluster, machine: &Machine) {
    let programs = [sickbay_tests::binary("sickbay"), Cluster::kubectl().into()];
    let directories = programs.iter().filter_map(|program| program.parent()).filter(|it| it.is_absolute());
    let path: String = directories.map(|directory| format!("{}:", directory.display())).collect();
    println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
    println!("  export KUBECONFIG={}", cluster.kubeconfig());
    println!("  export PATH={path}$PATH");
    println!("  sickbay history; kubectl get sickbay");
    println!("\nTo try docs/runbook.md, give {} a fault that needs a person:\n", machine.name);
    println!("  echo '4,900,0,-;NVRM: Xid (PCI:{GPU}): 54' >> {}", machine.path("dev/kmsg").display());
    println!("  sickbay status");
    println!("\nTo reboot it, as after mending it:\n");
    println!("  echo >> {}", machine.path("../reboots").display());
}

fn is_running_trainer(pod: &Pod) -> bool {
    pod.name_any().starts_with("trainer")
        && pod.metadata.deletion_timestamp.is_none()
        && pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
}

fn is_tainted(node: &Node) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == QUARANTINE_TAINT)
}

fn tell_the_story(cluster: &Arc<Cluster>, sick: &Machine) {
    let mut narrator = Narrator::new(cluster, sick);
    sick.behaviour().stays_down = true;
    narrator.say("kernel", &format!("{}: {}", sick.name, xid(79)));
    sick.log(&xid(79));

    narrator.until("the reboot", || !sick.is_up());
    narrator.say("machine", "rebooting");
    sick.behaviour().stays_down = false;
    narrator.until("the boot", || sick.is_up());
    narrator.until("validation", || !cluster.requests.live(|_| true).is_empty());
    for (cordon, what) in [(true, "cordons"), (false, "uncordons")] {
        sick.cordon(cordon);
        narrator.say("driver manager", &format!("{what} {}, as it does when the driver pod starts", sick.name));
    }
    narrator.until("the release", || cluster.sessions.live(|session| !session.is_open()).len() == 1);
    narrator.until("the trainer's return", || cluster.pods.live(is_running_trainer).len() == 3);

    let versions = cluster.nodes.versions(|node| node.name_any() == sick.name);
    let spells = versions.windows(2).filter(|pair| !is_tainted(&pair[0]) && is_tainted(&pair[1])).count();
    let sessions = cluster.sessions.live(|_| true);
    let outcome = sessions[0].status.as_ref().and_then(|status| status.outcome);
    println!(
        "\nSessions: {}. Reboots: {}. Gaps in the taint, over all {} versions of the Node: {}. Outcome: {}.",
        sessions.len(),
        sick.reboot_commands(),
        versions.len(),
        spells - 1,
        outcome.map_or("none", Outcome::as_str),
    );
    assert_eq!((sessions.len(), sick.reboot_commands(), spells, outcome), (1, 1, 1, Some(Outcome::Recovered)));
}

/// Prints what the watches saw, in the order in which etcd stored it.
struct Narrator<'a> {
    cluster: &'a Cluster,
    node: &'a str,
    start: Instant,
    after_version: u64,
    told: HashSet<(String, String)>,
}

impl<'a> Narrator<'a> {
    fn new(cluster: &'a Cluster, sick: &'a Machine) -> Self {
        let after_version = cluster.pods.live(|_| true).iter().map(|pod| version(pod.as_ref())).max().unwrap_or(0);
        Self { cluster, node: &sick.name, start: Instant::now(), after_version, told: HashSet::new() }
    }

    fn say(&self, who: &str, what: &str) {
        println!("{:5.1}s  {who:<14}  {what}", self.start.elapsed().as_secs_f32());
    }

    fn until(&mut self, what: &str, has_happened: impl Fn() -> bool) {
        eventually(what, || {
            let has_happened = has_happened();
            let mut news = self.observations();
            news.sort();
            for (_, uid, who, line) in news.into_iter().filter(|(version, ..)| *version > self.after_version) {
                if self.told.insert((uid, line.clone())) {
                    self.say(who, &line);
                }
            }
            has_happened
        });
    }

    /// Each as a version, the object's UID, a speaker and a line.
    fn observations(&self) -> Vec<(u64, String, &'static str, String)> {
        let mut seen = Vec::new();
        for session in self.cluster.sessions.versions(|_| true) {
            let Some(status) = session.status.as_ref() else { continue };
            // Only the first wording of each reason.
            let Some(moment) = status.timeline.last() else { continue };
            let line = format!("{:<10}  {}", moment.phase, moment.message);
            seen.push((version(session.as_ref()), session.uid().unwrap(), "session", line));
        }
        for pair in self.cluster.nodes.versions(|node| node.name_any() == self.node).windows(2) {
            let change = match (is_tainted(&pair[0]), is_tainted(&pair[1])) {
                (false, true) => "gains",
                (true, false) => "loses",
                _ => continue,
            };
            let line = format!("{} {change} the taint {QUARANTINE_TAINT}", self.node);
            seen.push((version(pair[1].as_ref()), pair[1].resource_version().unwrap(), "node", line));
        }
        for pod in self.cluster.pods.versions(|pod| pod.name_any().starts_with("trainer")) {
            let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            let reasons: Vec<_> = conditions.filter_map(|it| it.reason.as_deref()).collect();
            let is_unschedulable = reasons.contains(&"Unschedulable");
            let state = if pod.metadata.deletion_timestamp.is_some() || reasons.contains(&"EvictionByEvictionAPI") {
                "is evicted".into()
            } else if is_running_trainer(&pod) {
                format!("runs on {}", pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default())
            } else if is_unschedulable {
                "cannot be scheduled".into()
            } else {
                continue;
            };
            seen.push((version(pod.as_ref()), pod.uid().unwrap(), "pod", format!("{} {state}", pod.name_any())));
        }
        seen
    }
}
