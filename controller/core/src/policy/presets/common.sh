# Every preset starts with this. The images are only sure to have a POSIX shell, awk and grep.
# Sickbay shows the last line of the output, so that line must say what happened.
# Kubernetes turns two dollar signs in a command into one, so the scripts never have two in a row.

# GKE mounts the driver here, and newer CUDA images no longer look here by themselves.
export PATH="$PATH:/usr/local/nvidia/bin"
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64"

# Sickbay reads exit status 126 as NotRun: the test says nothing about the node, so no repair follows.
not_run() {
  printf '%s\n' "$1"
  exit 126
}

# Ends the test as passed. $1 has a line `NAME VALUE UNIT` for each GPU or link, and may be empty. The lowest value of
# each name is reported, so that one slow GPU is not averaged away.
# Nothing else writes the file, since Kubernetes gives the log of a failed test only if the file is empty.
pass_with() {
  lowest=$(printf '%s\n' "$1" | LC_ALL=C awk '
    NF != 3 || $2 !~ /^[0-9]+(\.[0-9]*)?(e[-+][0-9]+)?$/ { next }
    !($1 in units) { names[++count] = $1; units[$1] = $3; values[$1] = $2 + 0 }
    $2 + 0 < values[$1] { values[$1] = $2 + 0 }
    END { for (i = 1; i <= count; i++) printf "measure %s %.2f %s\n", names[i], values[names[i]], units[names[i]] }')
  [ -n "$lowest" ] || exit 0
  printf '%s\n' "$lowest"
  [ -n "$SICKBAY_MEASUREMENTS" ] || exit 0
  printf '%s\n' "$lowest" 2>/dev/null >"$SICKBAY_MEASUREMENTS" ||
    not_run "the test passed, but could not write its measurements to $SICKBAY_MEASUREMENTS"
  exit 0
}

# Prints the first line of $log that matches, and fails if none does.
first_line() { printf '%s\n' "$log" | grep -E -m 1 "$1"; }

# The errors of CUDA that only faulty hardware explains.
hardware_errors='uncorrectable (ECC|NVLink) error|unspecified launch failure'

# For use after `run_smi -L`. $1 says why the test needs whole GPUs.
refuse_mig() {
  case $smi in
    *'UUID: MIG-'*) not_run "the GPUs are split by MIG, and $1" ;;
  esac
}

# Runs nvidia-smi and leaves its output in $smi. Returns only if that shows nothing wrong.
run_smi() {
  command -v nvidia-smi >/dev/null ||
    not_run "no GPU is visible: the container has no nvidia-smi. It may need validation.runtimeClassName"
  smi=$(nvidia-smi "$@" 2>&1)
  status=$?
  printf '%s\n' "$smi"
  # nvidia-smi may go on to list the other GPUs after one that does not answer.
  if printf '%s\n' "$smi" | grep 'Unable to determine the device handle'; then
    exit $((status ? status : 1))
  fi
  # It also exits with 0 for a GPU that it cannot read. The first line of a GPU in its table has the number and the name
  # in the first cell, and the ECC errors in the third. ERR! elsewhere, as for a fan, may be only a sensor.
  printf '%s\n' "$smi" | awk -F '|' '
    tolower($0) ~ /requires reset/ || /^GPU [0-9]+: ERR!/ || $2 ~ /^ *[0-9]+ +ERR!/ || ($2 ~ /^ *[0-9]+ / && $4 ~ /ERR!/) {
      gsub(/[ \t]+/, " "); print "nvidia-smi shows a GPU in error: " $0; found = 1
    }
    END { exit !found }' && exit 1
  case $status:$smi in
    # 14 is a corrupt infoROM. The GPU still works, and no reboot would fix it.
    0:* | 14:*) ;;
    6:*) not_run "no GPU is visible: $smi" ;;
    # A container that has lost its access to the devices also gets 255.
    *'Failed to initialize NVML'*) not_run "$(printf '%s\n' "$smi" | grep 'Failed to initialize NVML')" ;;
    # A power cable is loose, interrupts fail, a GPU is lost or needs a reset, or the driver has an internal error.
    8:* | 10:* | 15:* | 16:* | 255:*) exit "$status" ;;
    *) not_run "nvidia-smi could not do its work, and exited with $status" ;;
  esac
}
