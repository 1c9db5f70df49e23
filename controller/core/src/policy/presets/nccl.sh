run_smi -L
refuse_mig "NCCL cannot run across MIG devices"

# Every GPU of every node adds its rank, so a wrong sum on any of them fails the test.
all_reduce='
import os, torch, torch.distributed as dist
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
size = dist.get_world_size()
# Allocated first, so that a lack of memory is a trouble of the set-up.
large = torch.zeros(1 << 28, dtype=torch.float32, device="cuda")
for turn in range(20):
    data = torch.full((1 << 26,), dist.get_rank(), dtype=torch.int32, device="cuda")
    dist.all_reduce(data)
    if not (data == size * (size - 1) // 2).all():
        raise SystemExit("AllReduceError: a wrong sum on GPU " + os.environ["LOCAL_RANK"])
    if turn == 0:
        print("the first all-reduce is done", flush=True)
# One GPU alone sends nothing, so it has no bandwidth.
if size > 1:
    # The warm-up also brings the ranks into step. An all-reduce returns before it has run, so the GPU keeps the time.
    for _ in range(2):
        dist.all_reduce(large)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    turns = 10
    start.record()
    for _ in range(turns):
        dist.all_reduce(large)
    end.record()
    end.synchronize()
    seconds = torch.full((1,), start.elapsed_time(end) / 1000 / turns, dtype=torch.float32, device="cuda")
    dist.all_reduce(seconds, op=dist.ReduceOp.MAX)
    # Bus bandwidth as nccl-tests defines it, which can be compared between batches of different sizes.
    speed = large.numel() * large.element_size() / 1e9 / seconds.item() * 2 * (size - 1) / size
    if os.environ["LOCAL_RANK"] == "0":
        print(f"bus-bandwidth {speed:.2f} GB/s", flush=True)
dist.destroy_process_group()
'
log=$(torchrun --nnodes="$SICKBAY_WORLD_SIZE" --node-rank="$SICKBAY_RANK" --master-addr="$SICKBAY_LEADER" \
  --master-port=29500 --nproc-per-node=gpu --no-python python -c "$all_reduce" 2>&1)
status=$?
printf '%s\n' "$log"
[ "$status" = 0 ] && pass_with "$(printf '%s\n' "$log" | grep -E -o 'bus-bandwidth [0-9.]+ GB/s')"

# torchrun exits with 1 whatever went wrong. One all-reduce proves the image, the driver and the network settings, so
# a later error counts against the node. An earlier one counts only if it names the hardware.
first_line "Error: a wrong sum on GPU [0-9]|$hardware_errors" && exit 1
cause=$(first_line '[A-Za-z]Error: ') || cause="torchrun exited with $status"
case $log in
  *'the first all-reduce is done'*) printf '%s\n' "$cause"; exit 1 ;;
  *) not_run "the all-reduce could not be set up: $cause" ;;
esac
