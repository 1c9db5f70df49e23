run_smi -L
refuse_mig "NCCL cannot run across MIG devices"
command -v all_reduce_perf >/dev/null || not_run "the image has no all_reduce_perf on its PATH"
gpus=$(printf '%s\n' "$smi" | grep -c '^GPU [0-9]')

# One process drives every GPU, so no launcher is needed. With one size, the average at the end is that size's figure.
# The rows are not read, since NCCL_DEBUG writes into the middle of them.
log=$(all_reduce_perf --ngpus "$gpus" --minbytes 1G --maxbytes 1G --warmup_iters 5 --iters 20 --check 1 "$@" 2>&1)
status=$?
printf '%s\n' "$log"

first_line "$hardware_errors" && exit 1
if first_line '^# Out of bounds values *: [0-9]+ FAILED'; then
  echo "all_reduce_perf got wrong sums"
  exit 1
fi
if slow=$(first_line '^# Avg bus bandwidth *: .* FAILED'); then
  printf '%s\n' "all_reduce_perf is too slow for NCCL_TESTS_MIN_BW: ${slow#\# }"
  exit 1
fi
# It also exits with 0 after refusing an option, so only its summary shows that it ran.
if [ "$status" = 0 ] && first_line '^# Out of bounds values *: 0 OK' >/dev/null; then
  # One GPU alone sends nothing, and its bus bandwidth is given as 0.
  [ "$gpus" -gt 1 ] || pass_with ""
  pass_with "$(first_line '^# Avg bus bandwidth *: ' | awk '{ print "bus-bandwidth", $6, "GB/s" }')"
fi

cause=$(first_line 'Test (CUDA|NCCL) failure|invalid option|error while loading') ||
  cause="it exited with $status, and gave no result"
# A GPU that is lost under load shows only as an unknown error.
run_smi -L
not_run "all_reduce_perf could not do its work: $cause"
