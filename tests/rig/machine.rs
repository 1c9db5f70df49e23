//! A simulated GPU node: a directory for its host, the real agent, and a stand-in for its kubelet and its firmware.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::Write,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    process::Command,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

use k8s_openapi::api::core::v1::{Node, Taint};
use serde_json::{Value, json};

use crate::{
    binary,
    cluster::{Cluster, object},
    eventually,
    kubelet::Kubelet,
    pki::random_token,
    pod_resources::PodResources,
    proxy::redirect,
    sandbox::Process,
};

pub const GPU: &str = "0000:3b:00";

/// An Xid line as driver 550 prints it.
pub fn xid(code: u32) -> String {
    let text = if code == 79 { "GPU has fallen off the bus." } else { "Ch 00000008" };
    format!("NVRM: Xid (PCI:{GPU}): {code}, pid='<unknown>', name=<unknown>, {text}")
}

/// How the machine behaves. A scenario may change it at any time.
#[derive(Default)]
pub struct Behaviour {
    /// The reboot command succeeds, and nothing happens.
    pub ignores_reboots: bool,
    /// Once down, it stays down.
    pub stays_down: bool,
    /// Test pods keep running.
    pub holds_tests: bool,
    /// The pods of Job steps exit with 0. Otherwise they run until the scenario ends them.
    pub finishes_repair_jobs: bool,
    /// The exit codes of the next test pods. After them, tests pass.
    pub test_exits: VecDeque<i32>,
    /// The termination message of a test that passes.
    pub test_message: String,
    /// Kernel lines that every boot prints.
    pub boot_log: Vec<String>,
    /// The device plugin has not come back.
    pub hides_gpus: bool,
    pub agent_arguments: Vec<String>,
    /// File permissions bind the agent, even if the tests run as root.
    pub agent_obeys_permissions: bool,
}

pub struct Machine {
    host: Arc<Host>,
    firmware: Option<JoinHandle<()>>,
}

/// What the scenario's thread and the machine's own thread share.
pub struct Host {
    pub name: String,
    pub cluster: Arc<Cluster>,
    directory: PathBuf,
    behaviour: Mutex<Behaviour>,
    running: Mutex<Running>,
    is_unplugged: AtomicBool,
    pub(crate) pod_resources: Mutex<PodResources>,
}

#[derive(Default)]
struct Running {
    agent: Option<Process>,
    boot_id: String,
    records: u64,
    is_up: bool,
}

impl std::ops::Deref for Machine {
    type Target = Arc<Host>;

    fn deref(&self) -> &Arc<Host> {
        &self.host
    }
}

impl Machine {
    /// Returns at once; see [`Host::await_service`].
    pub fn start(cluster: &Arc<Cluster>, name: &str, labels: &Value) -> Self {
        let host = Arc::new(Host {
            name: name.into(),
            cluster: cluster.clone(),
            // Short, since the path of the kubelet's socket below it may have only 107 bytes.
            directory: cluster.sandbox.path(format!("machine-{}", &random_token()[..10])),
            behaviour: Mutex::default(),
            running: Mutex::default(),
            is_unplugged: AtomicBool::new(false),
            pod_resources: Mutex::default(),
        });
        host.register(labels);
        host.boot();
        let firmware = std::thread::spawn({
            let host = host.clone();
            move || host.run()
        });
        Self { host, firmware: Some(firmware) }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.host.is_unplugged.store(true, Ordering::Relaxed);
        let _ = self.firmware.take().map(JoinHandle::join);
        self.host.power_off();
    }
}

impl Host {
    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().unwrap()
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        self.running.lock().unwrap()
    }

    pub fn target(&self) -> Value {
        object("v1", "Node", &self.name)
    }

    pub fn register(&self, labels: &Value) {
        let mut node = self.target();
        node["metadata"]["labels"] = json!({"nvidia.com/gpu.present": "true"});
        crate::merge(&mut node["metadata"]["labels"], labels);
        self.cluster.apply(&node);
        self.renew_token();
    }

    /// The agent's, with a token that is bound to the Node and dies with it.
    pub fn kubeconfig(&self) -> PathBuf {
        self.directory.join("kubeconfig")
    }

    /// A running agent follows the file.
    fn renew_token(&self) {
        if let Ok(token) = self.cluster.token("sickbay-agent", Some(("Node", &self.name))) {
            fs::create_dir_all(&self.directory).unwrap();
            fs::rename(self.cluster.kubeconfig_for(&json!({"token": token})), self.kubeconfig()).unwrap();
        }
    }

    /// Waits until the node is Ready and its agent has reported on this boot.
    pub fn await_service(&self) {
        eventually(&format!("{} to be in service", self.name), || {
            let health = self.cluster.healths.get(&self.name)?;
            let taints = self.cluster.nodes.get(&self.name)?.spec.clone()?.taints.unwrap_or_default();
            let is_ready = !taints.iter().any(|taint| taint.key.starts_with("node.kubernetes.io/not-ready"));
            (is_ready && health.current_report()?.boot_id == self.boot_id()).then_some(())
        });
    }

    pub fn boot_id(&self) -> String {
        self.running().boot_id.clone()
    }

    pub fn is_up(&self) -> bool {
        self.running().is_up
    }

    /// A path below the agent's `--host-root`.
    pub fn path(&self, relative: &str) -> PathBuf {
        let path = self.directory.join("root").join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn state_directory(&self) -> PathBuf {
        self.directory.join("state")
    }

    /// Appends `times` records to the kernel log.
    pub fn log_many(&self, line: &str, times: u64) {
        let mut running = self.running();
        let first = running.records;
        running.records += times;
        let records: String =
            (first..running.records).map(|sequence| format!("4,{sequence},{sequence},-;{line}\n")).collect();
        File::options().append(true).open(self.path("dev/kmsg")).unwrap().write_all(records.as_bytes()).unwrap();
    }

    pub fn log(&self, line: &str) {
        self.log_many(line, 1);
    }

    /// How many times the agent has run its reboot command.
    pub fn reboot_commands(&self) -> usize {
        fs::read_to_string(self.directory.join("reboots")).unwrap_or_default().lines().count()
    }

    pub fn start_agent(&self) {
        self.kill_agent();
        let mut command = Command::new(binary("sickbay-agent"));
        if self.behaviour().agent_obeys_permissions && fs::metadata(&self.directory).unwrap().uid() == 0 {
            command = Command::new("setpriv");
            command.args(["--bounding-set=-dac_override", "--inh-caps=-dac_override"]).arg(binary("sickbay-agent"));
        }
        command.args(["--node-name", &self.name, "--listen", "127.0.0.1:0", "--kubeconfig"]).arg(self.kubeconfig());
        command.arg("--host-root").arg(self.directory.join("root")).arg("--state-dir").arg(self.state_directory());
        command.args(["--reboot-command", &format!("echo >> '{}/reboots'", self.directory.display())]);
        command.args(&self.behaviour().agent_arguments);
        let agent = self.cluster.sandbox.spawn(&self.log_name(), &mut command);
        self.running().agent = Some(agent);
    }

    /// Starts the agent again, to reach the cluster through a proxy or a replica from now on.
    pub fn reconnect(&self, server: &str) {
        redirect(self.kubeconfig(), server);
        self.restart_agent();
    }

    /// With SIGKILL. Returns once the new agent has reported.
    pub fn restart_agent(&self) {
        self.kill_agent();
        let killed_at = jiff::Timestamp::now();
        self.start_agent();
        eventually("the new agent's report", || {
            self.cluster.healths.get(&self.name)?.current_report()?.reported_at.filter(|time| *time > killed_at)
        });
    }

    /// With SIGKILL.
    pub fn kill_agent(&self) {
        self.running().agent = None;
    }

    pub fn log_name(&self) -> String {
        format!("agent-{}", self.name.chars().take(100).collect::<String>())
    }

    /// It boots again by itself, unless it [`Behaviour::stays_down`].
    pub fn power_off(&self) {
        let mut running = self.running();
        running.agent = None;
        running.is_up = false;
    }

    fn boot(&self) {
        let boot_id = random_token();
        fs::write(self.path("proc/sys/kernel/random/boot_id"), format!("{boot_id}\n")).unwrap();
        fs::write(self.path("dev/kmsg"), "").unwrap();
        *self.running() = Running { boot_id, ..Running::default() };
        self.log("Linux version 6.8.0");
        let boot_log = self.behaviour().boot_log.clone();
        boot_log.iter().for_each(|line| self.log(line));
        self.start_agent();
        self.running().is_up = true;
    }

    fn run(&self) {
        let mut kubelet = Kubelet::default();
        let mut reboots_seen = 0;
        while !self.is_unplugged.load(Ordering::Relaxed) {
            let reboots = self.reboot_commands();
            if std::mem::replace(&mut reboots_seen, reboots) < reboots && !self.behaviour().ignores_reboots {
                self.power_off();
            }
            kubelet.sync(self);
            if !self.is_up() && !self.behaviour().stays_down {
                self.boot();
            }
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// The Node as the API server has it now.
    pub fn node(&self) -> Node {
        serde_json::from_value(self.cluster.get(&self.target()).unwrap()).unwrap()
    }

    pub fn cordon(&self, on: bool) {
        self.cluster.patch(&self.target(), &json!({"spec": {"unschedulable": on}}));
    }

    /// The guard refuses this while a session holds the node by a cordon.
    pub fn try_uncordon(&self) -> kube::Result<()> {
        self.cluster.try_patch(&self.target(), &json!({"spec": {"unschedulable": false}})).map(drop)
    }

    /// Edits the taints as a careful third party would, losing nobody's.
    pub fn edit_taints(&self, edit: impl Fn(&mut Vec<Taint>)) {
        eventually("a taint edit to land", || {
            let node = self.node();
            let mut taints = node.spec.unwrap_or_default().taints.unwrap_or_default();
            edit(&mut taints);
            let patch =
                json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "spec": {"taints": taints}});
            self.cluster.try_patch(&self.target(), &patch).is_ok()
        });
    }

    pub fn taint(&self, key: &str, value: &str) {
        let taint = Taint { key: key.into(), value: Some(value.into()), effect: "NoSchedule".into(), time_added: None };
        self.edit_taints(|taints| taints.push(taint.clone()));
    }
}
