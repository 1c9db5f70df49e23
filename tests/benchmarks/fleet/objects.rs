//! Objects of the size that a GPU fleet's have.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use sickbay_api::Period;
use sickbay_tests::yaml;

const LABELS: usize = 100;
const IMAGES: usize = 50;

pub fn node_name(number: usize) -> String {
    format!("gpu-{number:05}.rack-{:03}.example.test", number / 32)
}

pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub fn node(name: &str, number: usize) -> Value {
    let mut labels = Map::from_iter(
        [
            ("kubernetes.io/hostname", name.to_string()),
            ("example.test/serial", format!("SN{:012}", number * 7_919)),
            ("example.test/rack", format!("rack-{:03}", number / 32)),
            ("topology.kubernetes.io/zone", format!("zone-{}", number % 3)),
            ("nvidia.com/gfd.timestamp", (1_760_000_000 + number).to_string()),
            ("nvidia.com/gpu.present", "true".into()),
            ("nvidia.com/gpu.deploy.device-plugin", "true".into()),
        ]
        .map(|(key, value)| (key.to_string(), json!(value))),
    );
    // Twenty kinds of machine, which share most of their features.
    let feature = |index: usize| if index.is_multiple_of(10) { index + 1_000 * (number % 20) } else { index };
    labels.extend(
        (labels.len()..LABELS)
            .map(|it| (format!("feature.node.kubernetes.io/cpu-cpuid.F{}", feature(it)), json!("true"))),
    );
    let image = |index: usize| {
        let repository = format!("registry.example.test/team-{}/training-image-{index}", index % 7);
        json!({"names": [format!("{repository}@sha256:{index:064x}"), format!("{repository}:v1.{index}")], "sizeBytes": 4_000_000_000_u64})
    };
    let resources = json!({
        "cpu": "224", "memory": "2113470948Ki", "ephemeral-storage": "1844284980Ki", "pods": "110",
        "hugepages-2Mi": "0", "hugepages-1Gi": "0", "nvidia.com/gpu": "8", "rdma/ib": "8",
    });
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": {
            "node.alpha.kubernetes.io/ttl": "0",
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            "nfd.node.kubernetes.io/feature-labels": (0..LABELS).map(|it| format!("cpu-cpuid.F{it},")).collect::<String>(),
        }},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": conditions(),
            "addresses": [{"type": "Hostname", "address": name}],
            "nodeInfo": {"bootID": "first", "kubeletVersion": "v1.34.0", "kernelVersion": "6.8.0", "osImage": "Linux"},
            "images": (0..IMAGES).map(image).collect::<Vec<_>>(),
        },
    })
}

/// As a kubelet sends them when nothing has changed but the time.
pub fn conditions() -> Value {
    let condition = |kind: &str| {
        json!({
            "type": kind, "status": if kind == "Ready" { "True" } else { "False" }, "reason": format!("Kubelet{kind}"),
            "message": "the kubelet is posting its status", "lastHeartbeatTime": now(),
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    json!(["NetworkUnavailable", "MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition))
}

/// Of a healthy node with eight GPUs and eight adapters.
pub fn report(number: usize, heartbeat: Period) -> Value {
    let device = |index: usize| {
        json!({
            "kind": if index < 8 { "gpu" } else { "nic" }, "pci": format!("0000:{:02x}:00.0", 0x18 + index * 8),
            "model": "10de:2330", "slot": index.to_string(), "width": 16, "serial": format!("16{number:08}{index:03}"),
            "uuid": format!("GPU-{number:08x}-0000-4000-8000-{index:012x}"),
        })
    };
    let condition = |(kind, reason): (&str, &str)| json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": now()});
    let sources = ["kernel-log", "journal", "reboots", "nvml", "pci", "edac", "rdma"];
    json!({
        "observedGeneration": 1, "agentVersion": "0.1.0", "reportedAt": now(), "heartbeat": heartbeat, "bootID": "first",
        "ledger": format!("{number:016x}"), "faults": [],
        "conditions": ([("Healthy", "NoFatalFault"), ("StateSaved", "Saved")].map(condition)),
        "sources": sources.map(|name| json!({"name": name, "state": "Available"})),
        "inventory": (0..16).map(device).collect::<Vec<_>>(),
    })
}

pub fn fault_report(sequence: u64) -> Value {
    let fault = json!({
        "sequence": sequence, "bootID": "first", "source": "kernel-log", "kind": "xid", "code": 79, "pci": "0000:18:00",
        "fatal": true, "action": "Reboot", "clears": "Reboot", "description": "the GPU has fallen off the bus",
        "evidence": [sickbay_tests::machine::xid(79)], "count": 1, "firstSeen": now(), "lastSeen": now(),
        "occurrences": [now()],
    });
    json!({"status": {"reportedAt": now(), "lastSequence": sequence, "faults": [fault]}})
}

pub fn pod(name: &str, node: &str) -> Value {
    let spec = json!({"nodeName": node, "automountServiceAccountToken": false, "containers": [{"name": "job", "image": "job"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// With each feature whose cost could grow with the fleet: a topology limit, a readiness rule and a needed DaemonSet.
pub fn configuration() -> Vec<Value> {
    let text = "
        - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}
        - apiVersion: sickbay.dev/v1alpha1
          kind: HealthPolicy
          metadata: {name: gpu}
          spec:
            nodeSelector: {matchLabels: {nvidia.com/gpu.present: 'true'}}
            mode: Repair
            limits: {maxQuarantined: 100%, topology: [{label: example.test/rack, maxQuarantined: 100%}]}
            repair: {maxAttempts: 16, attemptWindow: 1s}
            validation: {retainTaints: true, settle: 0s}
        - apiVersion: sickbay.dev/v1alpha1
          kind: ReadinessRule
          metadata: {name: network}
          spec:
            nodeSelector: {matchLabels: {nvidia.com/gpu.present: 'true'}}
            conditions: [{type: NetworkUnavailable, requiredStatus: 'False'}]
            taint: {key: example.test/no-network}
        - apiVersion: apps/v1
          kind: DaemonSet
          metadata: {name: nvidia-device-plugin, namespace: default}
          spec:
            selector: {matchLabels: {app: plugin}}
            template:
              metadata: {labels: {app: plugin}}
              spec:
                nodeSelector: {nvidia.com/gpu.deploy.device-plugin: 'true'}
                tolerations: [{key: sickbay.dev/quarantined, operator: Exists}]
                containers: [{name: plugin, image: plugin}]";
    yaml(text).as_array().unwrap().clone()
}
