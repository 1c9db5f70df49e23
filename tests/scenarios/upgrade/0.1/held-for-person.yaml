capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: b18bfc83-bce0-47b1-912a-ee489c27a130
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-held-for-person-a-1}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: false
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-held-for-person-a-1
    uid: 7b6cb711-4efe-4de5-a9bb-498446efa2a6
  spec:
    nodeName: upgrade-held-for-person-a
    origin: {cause: Xid 79, nodeUID: b18bfc83-bce0-47b1-912a-ee489c27a130, policy: upgrade-held-for-person, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:48Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:49Z', message: '', reason: TestFailed, status: 'True', type: NeedsPerson}
    disrupting: false
    faults:
    - action: Reboot
      bootID: c19716aef3a9a4072d3892b7a28f07c8
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:48.428Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:48.428Z'
      occurrences: ['2026-12-26T09:44:48.428Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: test smoke failed with exit code 1, and no repair step is left. Set spec.release to Validate or Now, or spec.retry to repair again
    nodeUID: b18bfc83-bce0-47b1-912a-ee489c27a130
    observedGeneration: 1
    phase: Held
    policy: upgrade-held-for-person
    progress:
      drainStartedAt: '2026-12-26T09:44:48.704Z'
      drained: true
      failure: {message: test smoke failed with exit code 1, reason: TestFailed}
      interruptedValidations: 0
      nextStep: 1
      repaired: false
      requestsTaken: 0
      validationRequested: false
      validations: 1
    reason: TestFailed
    repairs:
    - {action: Reboot, bootID: c19716aef3a9a4072d3892b7a28f07c8, deadline: '2026-12-26T10:04:48.793Z', dispatchedAt: '2026-12-26T09:44:48.851Z', id: upgrade-held-for-person-a-1-780,
      message: the node has rebooted, result: Succeeded, startedAt: '2026-12-26T09:44:48.793Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:48.466Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:48.704Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:48.793Z'}
    - {message: the node has rebooted, phase: Waiting, reason: Repaired, time: '2026-12-26T09:44:49.218Z'}
    - {message: handing over to ValidationRequest upgrade-held-for-person-a-1-3eb7ec96-1, phase: Validating, reason: HandedOver, time: '2026-12-26T09:44:49.291Z'}
    - {message: starting test smoke, phase: Validating, reason: Starting, time: '2026-12-26T09:44:49.441Z'}
    - {message: test smoke is running as smoke-upgrade-held-for-person-a-d09b31ea-1, phase: Validating, reason: Testing, time: '2026-12-26T09:44:49.511Z'}
    - {message: test smoke failed with exit code 1, phase: Waiting, reason: TestFailed, time: '2026-12-26T09:44:49.575Z'}
    - {message: 'test smoke failed with exit code 1, and no repair step is left. Set spec.release to Validate or Now, or spec.retry to repair again', phase: Held,
      reason: TestFailed, time: '2026-12-26T09:44:49.69Z'}
request:
  apiVersion: sickbay.dev/v1alpha1
  kind: ValidationRequest
  metadata:
    generation: 1
    name: upgrade-held-for-person-a-1-3eb7ec96-1
    ownerReferences:
    - {apiVersion: sickbay.dev/v1alpha1, kind: Quarantine, name: upgrade-held-for-person-a-1, uid: 7b6cb711-4efe-4de5-a9bb-498446efa2a6}
    uid: 576f2487-c64f-4624-9d84-c9fc166142d6
  spec:
    nodes:
    - {name: upgrade-held-for-person-a}
    policy: upgrade-held-for-person
    tests: [smoke]
  status:
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:49Z', message: 'upgrade-held-for-person-a: test smoke failed with exit code 1', reason: Failed, status: 'False', type: Passed}
    finishedAt: '2026-12-26T09:44:49.538Z'
    nodes:
    - clean: {bootID: 198d87ecf2154895f99da90374817fc9, lastSequence: 1, nodeUID: b18bfc83-bce0-47b1-912a-ee489c27a130, since: '2026-12-26T09:44:49.414Z'}
      message: test smoke failed with exit code 1
      name: upgrade-held-for-person-a
      reason: TestFailed
      tests:
      - exitCode: 1
        failedStarts: 0
        failures: 1
        launch: {job: smoke-upgrade-held-for-person-a-d09b31ea-1, jobUID: b32479cd-e5df-4fb2-a1d5-11aca09b071a, launchedAt: '2026-12-26T09:44:49.414Z', startedAt: '2026-12-26T09:44:49.486Z',
          verdict: Failed}
        log: 'GPU 3: Fail'
        name: smoke
        verdict: Failed
      verdict: Failed
    observedGeneration: 1
    phase: Failed
    policy: upgrade-held-for-person
    tests: [smoke]
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 4
    name: upgrade-held-for-person-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-held-for-person-a, uid: b18bfc83-bce0-47b1-912a-ee489c27a130}
    uid: 9f4601f2-25b3-4657-9d7b-e5ebfdcb1bc9
  spec: {acknowledged: 0, session: upgrade-held-for-person-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 198d87ecf2154895f99da90374817fc9
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:49Z', message: '', reason: NoFatalFault, status: 'True', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:39Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: c19716aef3a9a4072d3892b7a28f07c8
      clearedAt: '2026-12-26T09:44:49.002Z'
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:48.428Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:48.428Z'
      occurrences: ['2026-12-26T09:44:48.428Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:49.002Z', previousBootID: c19716aef3a9a4072d3892b7a28f07c8}
    lastSequence: 1
    ledger: 3d755f3e85afd9a2
    observedGeneration: 4
    order: {bootID: c19716aef3a9a4072d3892b7a28f07c8, id: upgrade-held-for-person-a-1-780, message: Reboot, state: Completed}
    reportedAt: '2026-12-26T09:44:49.248Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 198d87ecf2154895f99da90374817fc9
kernelLog: ['4,0,0,-;Linux version 6.8.0']
agentState:
  format: 1
  state:
    bootID: 198d87ecf2154895f99da90374817fc9
    bootNoticedAt: '2026-12-26T09:44:49.002Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 0
    kernelUptime: {nanos: 0, secs: 0}
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:49.002Z', previousBootID: c19716aef3a9a4072d3892b7a28f07c8}
    ledger:
      acknowledged: 0
      dropped: 0
      faults: *faults
      id: 3d755f3e85afd9a2
      lastSequence: 1
    order: {bootID: c19716aef3a9a4072d3892b7a28f07c8, id: upgrade-held-for-person-a-1-780, message: Reboot, state: Completed}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
