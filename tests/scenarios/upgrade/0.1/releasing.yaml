capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: 8121c58d-f5db-4b00-920f-acd088a24229
  annotations: {sickbay.dev/releasing: '979'}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: false
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-releasing-a-1
    uid: e85f30b9-90b0-410a-85f4-89689f371f98
  spec:
    nodeName: upgrade-releasing-a
    origin: {cause: Xid 79, nodeUID: 8121c58d-f5db-4b00-920f-acd088a24229, policy: upgrade-releasing, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:52Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:52Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    disrupting: true
    faults:
    - action: Reboot
      bootID: 057c203cde313cf49f83ec78448fc0a2
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:52.513Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:52.513Z'
      occurrences: ['2026-12-26T09:44:52.513Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: validation passed, and the agent has since shown the node clean
    nodeUID: 8121c58d-f5db-4b00-920f-acd088a24229
    observedGeneration: 1
    phase: Releasing
    policy: upgrade-releasing
    progress: {drainStartedAt: '2026-12-26T09:44:52.811Z', drained: true, interruptedValidations: 0, nextStep: 1, repaired: true, requestsTaken: 0, validationRequested: false,
      validations: 1}
    reason: Validated
    release: {acknowledges: 1, nodeMarked: true, outcome: Recovered}
    repairs:
    - {action: Reboot, bootID: 057c203cde313cf49f83ec78448fc0a2, deadline: '2026-12-26T10:04:52.889Z', dispatchedAt: '2026-12-26T09:44:52.943Z', id: upgrade-releasing-a-1-931,
      message: the node has rebooted, result: Succeeded, startedAt: '2026-12-26T09:44:52.889Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:52.558Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:52.811Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:52.889Z'}
    - {message: the node has rebooted, phase: Waiting, reason: Repaired, time: '2026-12-26T09:44:53.266Z'}
    - {message: handing over to ValidationRequest upgrade-releasing-a-1-ff2478c5-1, phase: Validating, reason: HandedOver, time: '2026-12-26T09:44:53.343Z'}
    - {message: starting test smoke, phase: Validating, reason: Starting, time: '2026-12-26T09:44:53.532Z'}
    - {message: test smoke is running as smoke-upgrade-releasing-a-837baa0b-1, phase: Validating, reason: Testing, time: '2026-12-26T09:44:53.595Z'}
    - {message: the tests passed; waiting for a fresh report from the agent, phase: Validating, reason: AwaitingReport, time: '2026-12-26T09:44:54.535Z'}
    - {message: 'validation passed, and the agent has since shown the node clean', phase: Releasing, reason: Validated, time: '2026-12-26T09:44:54.643Z'}
    validation:
      bootID: cc8234a9533327c15a30eef89b04b632
      lastSequence: 1
      passedAt: '2026-12-26T09:44:54.535Z'
      request: upgrade-releasing-a-1-ff2478c5-1
      requestUID: 5f64c2a5-a4f6-47ef-9500-7621abed008c
      retainTaints: true
      tests: [smoke]
request:
  apiVersion: sickbay.dev/v1alpha1
  kind: ValidationRequest
  metadata:
    generation: 1
    name: upgrade-releasing-a-1-ff2478c5-1
    ownerReferences:
    - {apiVersion: sickbay.dev/v1alpha1, kind: Quarantine, name: upgrade-releasing-a-1, uid: e85f30b9-90b0-410a-85f4-89689f371f98}
    uid: 5f64c2a5-a4f6-47ef-9500-7621abed008c
  spec:
    nodes:
    - {name: upgrade-releasing-a}
    policy: upgrade-releasing
    tests: [smoke]
  status:
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:54Z', message: '', reason: Succeeded, status: 'True', type: Passed}
    finishedAt: '2026-12-26T09:44:54.523Z'
    nodes:
    - clean: {bootID: cc8234a9533327c15a30eef89b04b632, lastSequence: 1, nodeUID: 8121c58d-f5db-4b00-920f-acd088a24229, since: '2026-12-26T09:44:53.462Z'}
      message: every test passed
      name: upgrade-releasing-a
      reason: Passed
      tests:
      - failedStarts: 0
        failures: 0
        launch: {job: smoke-upgrade-releasing-a-837baa0b-1, jobUID: 2128e4a1-dec2-4ed8-81fa-bc9bb9b25a67, launchedAt: '2026-12-26T09:44:53.462Z', startedAt: '2026-12-26T09:44:53.531Z',
          verdict: Passed}
        name: smoke
        verdict: Passed
      verdict: Passed
    observedGeneration: 1
    phase: Succeeded
    policy: upgrade-releasing
    tests: [smoke]
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 6
    name: upgrade-releasing-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-releasing-a, uid: 8121c58d-f5db-4b00-920f-acd088a24229}
    uid: 9d40bc04-baba-4a1e-81c1-de9ae7b4aacc
  spec: {acknowledged: 1, reportRequest: 5f64c2a5-a4f6-47ef-9500-7621abed008c}
  status:
    acknowledged: 1
    agentVersion: 0.1.0
    bootID: cc8234a9533327c15a30eef89b04b632
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:53Z', message: '', reason: NoFatalFault, status: 'True', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: []
    inventory: []
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:53.1Z', previousBootID: 057c203cde313cf49f83ec78448fc0a2}
    lastSequence: 1
    ledger: 94ea032ad79a4cdb
    observedGeneration: 6
    order: {bootID: 057c203cde313cf49f83ec78448fc0a2, id: upgrade-releasing-a-1-931, message: Reboot, state: Completed}
    reportedAt: '2026-12-26T09:44:54.712Z'
    sources: &sources
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: cc8234a9533327c15a30eef89b04b632
kernelLog: ['4,0,0,-;Linux version 6.8.0']
agentState:
  format: 1
  state:
    bootID: cc8234a9533327c15a30eef89b04b632
    bootNoticedAt: '2026-12-26T09:44:53.1Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 0
    kernelUptime: {nanos: 0, secs: 0}
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:53.1Z', previousBootID: 057c203cde313cf49f83ec78448fc0a2}
    ledger:
      acknowledged: 1
      dropped: 0
      faults: []
      id: 94ea032ad79a4cdb
      lastSequence: 1
    order: {bootID: 057c203cde313cf49f83ec78448fc0a2, id: upgrade-releasing-a-1-931, message: Reboot, state: Completed}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
