//! Ready-made tests. A preset only fills in what its test leaves out.

use serde_json::{Value, json};
use sickbay_api::policy::{Preset, Test};

/// Every GPU of every node adds its rank, so a wrong sum on any of them fails the test.
const ALL_REDUCE: &str = "\
import os, torch, torch.distributed as dist
torch.cuda.set_device(int(os.environ['LOCAL_RANK']))
dist.init_process_group('nccl')
size = dist.get_world_size()
for _ in range(20):
    data = torch.full((1 << 26,), dist.get_rank(), dtype=torch.int32, device='cuda')
    dist.all_reduce(data)
    assert bool((data == size * (size - 1) // 2).all()), 'the all-reduce gave a wrong sum'
dist.destroy_process_group()
";

pub fn expand(test: &mut Test) {
    let (image, command, pod): (_, &[&str], _) = match test.preset {
        None | Some(Preset::Unknown) => return,
        Some(Preset::NvidiaSmi) => ("nvidia/cuda:12.8.1-base-ubuntu24.04", &["nvidia-smi"], Value::Null),
        Some(Preset::DcgmDiag) => (
            "nvidia/dcgm:4.2.3-1-ubuntu22.04",
            // 126 means "could not run": a host engine that will not start says nothing about the GPUs.
            &["/bin/sh", "-c", "nv-hostengine || exit 126; exec dcgmi diag --run 2"],
            json!({"spec": {"containers": [{"name": "test", "securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}]}}),
        ),
        Some(Preset::Nccl) => (
            "pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime",
            &[
                "torchrun",
                "--nnodes=$(SICKBAY_WORLD_SIZE)",
                "--node-rank=$(SICKBAY_RANK)",
                "--master-addr=$(SICKBAY_LEADER)",
                "--master-port=29500",
                "--nproc-per-node=gpu",
                "--no-python",
                "python",
                "-c",
                ALL_REDUCE,
            ],
            json!({"spec": {
                "containers": [{"name": "test", "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]}],
                "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
            }}),
        ),
    };
    let own = test.pod_template.get_or_insert(if pod.is_null() { json!({}) } else { pod });
    let first = &own["spec"]["containers"][0];
    if first.get("image").is_none() {
        test.image.get_or_insert_with(|| image.into());
    }
    if test.command.is_empty() && first.get("command").is_none() {
        test.command = command.iter().map(ToString::to_string).collect();
    }
    test.all_gpus |= own["spec"].get("resourceClaims").is_none();
}
