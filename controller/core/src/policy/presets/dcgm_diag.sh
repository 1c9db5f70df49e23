run_smi -L
nv-hostengine || not_run "DCGM's host engine did not start"
report=$(dcgmi diag --run "$DCGM_DIAG_RUN" --json 2>&1)
status=$?

# dcgmi exits with 226 both for faulty hardware and for a wrong set-up, so only its findings tell the two apart.
# It prints one key on each line, in alphabetical order. So a finding's test, GPU, status and numbers come before its text.
printf '%s\n' "$report" | awk -v status="$status" -v hardware_errors="$hardware_errors" '
  # DCGM files every error of CUDA under software, so only its words tell.
  function names_hardware(text) { return text ~ hardware_errors }
  # The numbers are those of dcgm_errors.h.
  function kind_of_finding() {
    if (names_hardware(value)) return "hardware"
    # A corrupt infoROM, and persistence mode being off.
    if (id == 9 || id == 29) return "harmless"
    # A narrow PCIe link, which DCGM counts as configuration, and a failure of the extended diagnostics.
    if (id == 46 || id == 95) return "hardware"
    # Performance, an Xid or a part of the hardware, unless the severity says that a setting is the cause.
    if (severity != 5 && (category == 1 || category == 2 || category == 5 || (category >= 9 && category <= 15)))
      return "hardware"
    return result == "Skip" ? "harmless" : "set-up"
  }
  # A failure with no text still counts. It is put down to the hardware unless the set-up could be its cause.
  function add_bare_failures(    i, is_set_up) {
    is_set_up = count["set-up"] || refusal != ""
    for (i = 1; i <= failures; i++) {
      if ((failed_test[i], failed_entity[i]) in explained || (failed_test[i], "") in explained) continue
      if (failed_entity[i] == "" && failed_test[i] in has_finding) continue
      has_finding[failed_test[i]] = 1
      kinds[++findings] = is_set_up || failed_test[i] == "software" ? "set-up" : "hardware"; count[kinds[findings]]++
      entities[findings] = failed_entity[i]; texts[findings] = failed_test[i] " test failed, and DCGM gave no reason"
    }
  }
  function show(wanted,    i, serial) {
    for (i = 1; i <= findings; i++) {
      if (kinds[i] != wanted) continue
      serial = serials[entities[i]] == "" ? "" : " (serial " serials[entities[i]] ")"
      print (entities[i] == "" ? "" : entities[i] serial ", ") texts[i]
    }
  }
  {
    whole = whole $0 "\n"
    if (!match($0, /^[ \t]*"[a-z_]+" *: */)) next
    key = substr($0, 1, RLENGTH); gsub(/[^a-z_]/, "", key)
    value = substr($0, RLENGTH + 1); sub(/^"/, "", value); sub(/"?,? *$/, "", value); gsub(/\\n/, " ", value)
  }
  key == "name" { test = value; entity = "" }
  key == "test_summary" { entity = "" }
  key == "entity_group" { group = value }
  key == "entity_id" { number = value; entity = group " " value }
  # In the list of entities, the name of a group follows its members.
  key == "serial_num" { unnamed[number] = value }
  key == "entity_group" { for (n in unnamed) serials[group " " n] = unnamed[n]; split("", unnamed) }
  key == "status" { result = value; if (test != "software") results[value]++ }
  key == "status" && value == "Pass" { passes++ }
  key == "status" && value == "Fail" { failed_test[++failures] = test; failed_entity[failures] = entity }
  key == "error_category" { category = value + 0 }
  key == "error_id" { id = value + 0 }
  key == "error_severity" { severity = value + 0 }
  key == "runtime_error" { refusal = value }
  # The summary of a test repeats the findings of its GPUs.
  key == "warning" && (entity != "" || !((test, value) in seen)) {
    seen[test, value] = 1; explained[test, entity] = 1; has_finding[test] = 1
    kinds[++findings] = kind_of_finding(); count[kinds[findings]]++
    entities[findings] = entity; texts[findings] = test " test, DCGM error " id ": " substr(value, 1, 200)
  }
  END {
    if (refusal != "") print refusal
    else if (!findings) printf "%s", whole
    worded = findings
    add_bare_failures()
    show("harmless"); show("set-up"); show("hardware")
    if (count["hardware"] || names_hardware(refusal)) exit (status ? status : 1)
    # 205 calls for isolation. 237 is a GPU that needs a reset, and 238 one that is lost.
    if ((status == 205 && !worded) || status == 237 || status == 238) exit status
    if (count["set-up"] || refusal != "") exit 126
    if (results["Skip"] && !results["Pass"]) { print "DCGM skipped every test of the hardware"; exit 126 }
    if (status == 0 && !passes) { print "dcgmi exited with 0, but reported no test that passed"; exit 126 }
    if (status == 0 || (status == 226 && findings && results["Pass"])) exit 0
    print "dcgmi exited with " status ", and found nothing wrong with the hardware"
    exit 126
  }' || exit

# The figures are in sentences, among each GPU's `info`. The PCIe test runs from level 2, and the burn from level 3.
pass_with "$(printf '%s\n' "$report" | awk '
  function figure(name, before, unit) {
    if (match($0, before)) print name, number_at(RSTART + RLENGTH), unit
  }
  function number_at(start,    rest) { rest = substr($0, start); sub(/ .*/, "", rest); return rest }
  { gsub(/\\t/, " ") }
  / GB\/s/ {
    figure("host-to-device", "Host to GPU bandwidth: *", "GB/s")
    figure("device-to-host", "GPU to Host bandwidth: *", "GB/s")
    figure("bidirectional", "bidirectional bandwidth: *", "GB/s")
  }
  / gigaflops/ { figure("gigaflops", "calculated at approximately ", "GFLOPS") }')"
