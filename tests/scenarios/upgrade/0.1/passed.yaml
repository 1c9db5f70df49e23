capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: 36cde5e9-4f9d-49de-a9bf-a96b8759c26a
  annotations: {}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: false
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-passed-a-1
    uid: 127113fc-2d4b-474b-b3c8-b51642f9ea7d
  spec:
    nodeName: upgrade-passed-a
    origin: {cause: Xid 79, nodeUID: 36cde5e9-4f9d-49de-a9bf-a96b8759c26a, policy: upgrade-passed, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:45Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:45Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T09:49:47.294Z'
    disrupting: true
    faults:
    - action: Reboot
      bootID: abcc0baffce4149129240ca4b705055f
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:45.322Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:45.322Z'
      occurrences: ['2026-12-26T09:44:45.322Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: the tests passed; waiting for a fresh report from the agent
    nodeUID: 36cde5e9-4f9d-49de-a9bf-a96b8759c26a
    observedGeneration: 1
    phase: Validating
    policy: upgrade-passed
    progress: {drainStartedAt: '2026-12-26T09:44:45.587Z', drained: true, interruptedValidations: 0, nextStep: 1, repaired: true, requestsTaken: 0, validationRequested: false,
      validations: 1}
    reason: AwaitingReport
    repairs:
    - {action: Reboot, bootID: abcc0baffce4149129240ca4b705055f, deadline: '2026-12-26T10:04:45.661Z', dispatchedAt: '2026-12-26T09:44:45.715Z', id: upgrade-passed-a-1-660,
      message: the node has rebooted, result: Succeeded, startedAt: '2026-12-26T09:44:45.661Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:45.361Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:45.587Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:45.661Z'}
    - {message: the node has rebooted, phase: Waiting, reason: Repaired, time: '2026-12-26T09:44:45.988Z'}
    - {message: handing over to ValidationRequest upgrade-passed-a-1-1b1267ce-1, phase: Validating, reason: HandedOver, time: '2026-12-26T09:44:46.091Z'}
    - {message: starting test smoke, phase: Validating, reason: Starting, time: '2026-12-26T09:44:46.283Z'}
    - {message: test smoke is running as smoke-upgrade-passed-a-3823d94d-1, phase: Validating, reason: Testing, time: '2026-12-26T09:44:46.363Z'}
    - {message: the tests passed; waiting for a fresh report from the agent, phase: Validating, reason: AwaitingReport, time: '2026-12-26T09:44:47.294Z'}
    validation:
      bootID: 98a7515dab1627bda026d5a19bf85f48
      lastSequence: 1
      passedAt: '2026-12-26T09:44:47.294Z'
      request: upgrade-passed-a-1-1b1267ce-1
      requestUID: 972ae18d-62dd-45e7-ab7c-67846538bf5a
      retainTaints: true
      tests: [smoke]
request:
  apiVersion: sickbay.dev/v1alpha1
  kind: ValidationRequest
  metadata:
    generation: 1
    name: upgrade-passed-a-1-1b1267ce-1
    ownerReferences:
    - {apiVersion: sickbay.dev/v1alpha1, kind: Quarantine, name: upgrade-passed-a-1, uid: 127113fc-2d4b-474b-b3c8-b51642f9ea7d}
    uid: 972ae18d-62dd-45e7-ab7c-67846538bf5a
  spec:
    nodes:
    - {name: upgrade-passed-a}
    policy: upgrade-passed
    tests: [smoke]
  status:
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:47Z', message: '', reason: Succeeded, status: 'True', type: Passed}
    finishedAt: '2026-12-26T09:44:47.283Z'
    nodes:
    - clean: {bootID: 98a7515dab1627bda026d5a19bf85f48, lastSequence: 1, nodeUID: 36cde5e9-4f9d-49de-a9bf-a96b8759c26a, since: '2026-12-26T09:44:46.222Z'}
      message: every test passed
      name: upgrade-passed-a
      reason: Passed
      tests:
      - failedStarts: 0
        failures: 0
        launch: {job: smoke-upgrade-passed-a-3823d94d-1, jobUID: 32ba841d-62d5-42ab-bd29-0bac547372e4, launchedAt: '2026-12-26T09:44:46.222Z', startedAt: '2026-12-26T09:44:46.293Z',
          verdict: Passed}
        name: smoke
        verdict: Passed
      verdict: Passed
    observedGeneration: 1
    phase: Succeeded
    policy: upgrade-passed
    tests: [smoke]
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 5
    name: upgrade-passed-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-passed-a, uid: 36cde5e9-4f9d-49de-a9bf-a96b8759c26a}
    uid: 7db8b1a0-c563-4051-83e9-e69c17750c1b
  spec: {acknowledged: 0, reportRequest: 972ae18d-62dd-45e7-ab7c-67846538bf5a, session: upgrade-passed-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 98a7515dab1627bda026d5a19bf85f48
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:45Z', message: '', reason: NoFatalFault, status: 'True', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:39Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: abcc0baffce4149129240ca4b705055f
      clearedAt: '2026-12-26T09:44:45.857Z'
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:45.322Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:45.322Z'
      occurrences: ['2026-12-26T09:44:45.322Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:45.857Z', previousBootID: abcc0baffce4149129240ca4b705055f}
    lastSequence: 1
    ledger: 9e9dc88b6cbba1b8
    observedGeneration: 4
    order: {bootID: abcc0baffce4149129240ca4b705055f, id: upgrade-passed-a-1-660, message: Reboot, state: Completed}
    reportedAt: '2026-12-26T09:44:46.035Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 98a7515dab1627bda026d5a19bf85f48
kernelLog: ['4,0,0,-;Linux version 6.8.0']
agentState:
  format: 1
  state:
    bootID: 98a7515dab1627bda026d5a19bf85f48
    bootNoticedAt: '2026-12-26T09:44:45.857Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 0
    kernelUptime: {nanos: 0, secs: 0}
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:45.857Z', previousBootID: abcc0baffce4149129240ca4b705055f}
    ledger:
      acknowledged: 0
      dropped: 0
      faults: *faults
      id: 9e9dc88b6cbba1b8
      lastSequence: 1
    order: {bootID: abcc0baffce4149129240ca4b705055f, id: upgrade-passed-a-1-660, message: Reboot, state: Completed}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
