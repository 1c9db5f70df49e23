//! `scripts/demo`: one fault, from the kernel log to the return to service, told as it happens.

mod narrator;
mod one_gpu;
mod whole_node;

use clap::Parser;
use sickbay_tests::{
    cluster::Cluster,
    machine::{GPU, Machine},
};

/// Takes one simulated GPU node through a fault, on a real local control plane.
#[derive(Parser)]
#[command(name = "scripts/demo")]
struct Options {
    /// Leave the cluster up for kubectl, until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Take out one GPU, while the node's other seven go on working
    #[arg(long)]
    one_gpu: bool,
}

fn main() {
    let options = Options::parse();
    println!(
        "Real:      etcd, kube-apiserver, kube-controller-manager, kube-scheduler, sickbay-controller, sickbay-agent"
    );
    println!(
        "Simulated: the nodes' GPUs, kernel logs, kubelets, containers and reboots, and NVIDIA's driver manager\n"
    );
    let (cluster, machines) = if options.one_gpu { one_gpu::play() } else { whole_node::play() };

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
    println!("\nTo reboot it, as after fixing it:\n");
    println!("  echo >> {}", machine.path("../reboots").display());
}
