run_smi -L
refuse_mig "nvbandwidth would see only one MIG device"
command -v nvbandwidth >/dev/null || not_run "the image has no nvbandwidth on its PATH"

log=$(nvbandwidth "$@" -t host_to_device_memcpy_ce device_to_host_memcpy_ce device_to_device_memcpy_read_ce 2>&1)
status=$?
printf '%s\n' "$log"

first_line "$hardware_errors" && exit 1
# It compares each copy with what was sent. The first words come from the GPU, and the second from the host.
if first_line 'Invalid value when checking the pattern|ASSERT in expression h_errorFlag == 0'; then
  echo "nvbandwidth found that a copy had changed the data"
  exit 1
fi

# Each case prints a table. A row has its number, and then a figure for each GPU, or N/A where there is no path.
# Copies between GPUs are waived, with no table, if no two of them can reach each other.
figures=$(printf '%s\n' "$log" | awk '
  /^Running / { name = "" }
  /^Running host_to_device_memcpy_ce\./ { name = "host-to-device" }
  /^Running device_to_host_memcpy_ce\./ { name = "device-to-host" }
  /^Running device_to_device_memcpy_read_ce\./ { name = "device-to-device" }
  name != "" && /^ *[0-9]+( +([0-9]+\.[0-9]+|N\/A))+ *$/ {
    for (i = 2; i <= NF; i++) if ($i != "N/A") print name, $i, "GB/s"
  }')
# It exits with 0 even if a case is unknown or ends in an error.
if ! cause=$(first_line '^(ERROR|Error): |in expression |error while loading'); then
  [ "$status" = 0 ] && [ -n "$figures" ] && pass_with "$figures"
  cause="it exited with $status, and gave no full result"
fi
# A GPU that is lost under load shows only as an unknown error.
run_smi -L
not_run "nvbandwidth could not do its work: $cause"
