capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: b40bf115-ec69-411e-a392-b0a85a178804
  annotations: {}
  taints: []
  unschedulable: false
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata: {generation: 1, name: upgrade-closed-a-1, uid: 46e6040d-6f8e-4254-9907-e32109cd6481}
  spec:
    nodeName: upgrade-closed-a
    origin: {cause: Xid 79, nodeUID: b40bf115-ec69-411e-a392-b0a85a178804, policy: upgrade-closed, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    closedAt: '2026-12-26T09:44:52.446Z'
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:52Z', message: '', reason: NotIsolated, status: 'False', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:50Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    disrupting: false
    faults:
    - action: Reboot
      bootID: cb6ef351a330aa13a9f7a6c1022a3ad1
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:50.09Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:50.09Z'
      occurrences: ['2026-12-26T09:44:50.09Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: validation passed, and the agent has since shown the node clean
    nodeUID: b40bf115-ec69-411e-a392-b0a85a178804
    observedGeneration: 1
    outcome: Recovered
    phase: Closed
    policy: upgrade-closed
    progress: {drainStartedAt: '2026-12-26T09:44:50.356Z', drained: true, interruptedValidations: 0, nextStep: 1, repaired: true, requestsTaken: 0, validationRequested: false,
      validations: 1}
    reason: Validated
    release: {acknowledges: 1, nodeMarked: true, outcome: Recovered}
    repairs:
    - {action: Reboot, bootID: cb6ef351a330aa13a9f7a6c1022a3ad1, deadline: '2026-12-26T10:04:50.446Z', dispatchedAt: '2026-12-26T09:44:50.508Z', id: upgrade-closed-a-1-856,
      message: the node has rebooted, result: Succeeded, startedAt: '2026-12-26T09:44:50.446Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:50.135Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:50.356Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:50.446Z'}
    - {message: the node has rebooted, phase: Waiting, reason: Repaired, time: '2026-12-26T09:44:50.796Z'}
    - {message: handing over to ValidationRequest upgrade-closed-a-1-abe2ecef-1, phase: Validating, reason: HandedOver, time: '2026-12-26T09:44:50.883Z'}
    - {message: starting test smoke, phase: Validating, reason: Starting, time: '2026-12-26T09:44:51.074Z'}
    - {message: test smoke is running as smoke-upgrade-closed-a-17b2c0f6-1, phase: Validating, reason: Testing, time: '2026-12-26T09:44:51.136Z'}
    - {message: the tests passed; waiting for a fresh report from the agent, phase: Validating, reason: AwaitingReport, time: '2026-12-26T09:44:52.09Z'}
    - {message: 'validation passed, and the agent has since shown the node clean', phase: Releasing, reason: Validated, time: '2026-12-26T09:44:52.207Z'}
    - {message: 'validation passed, and the agent has since shown the node clean', phase: Closed, reason: Validated, time: '2026-12-26T09:44:52.446Z'}
    validation:
      bootID: 804806a615d44a2d3bed1173b3e9fc2a
      lastSequence: 1
      passedAt: '2026-12-26T09:44:52.09Z'
      request: upgrade-closed-a-1-abe2ecef-1
      requestUID: e88cc3be-7570-44da-907a-7fd8708ae180
      retainTaints: true
      tests: [smoke]
request:
  apiVersion: sickbay.dev/v1alpha1
  kind: ValidationRequest
  metadata:
    generation: 1
    name: upgrade-closed-a-1-abe2ecef-1
    ownerReferences:
    - {apiVersion: sickbay.dev/v1alpha1, kind: Quarantine, name: upgrade-closed-a-1, uid: 46e6040d-6f8e-4254-9907-e32109cd6481}
    uid: e88cc3be-7570-44da-907a-7fd8708ae180
  spec:
    nodes:
    - {name: upgrade-closed-a}
    policy: upgrade-closed
    tests: [smoke]
  status:
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:52Z', message: '', reason: Succeeded, status: 'True', type: Passed}
    finishedAt: '2026-12-26T09:44:52.074Z'
    nodes:
    - clean: {bootID: 804806a615d44a2d3bed1173b3e9fc2a, lastSequence: 1, nodeUID: b40bf115-ec69-411e-a392-b0a85a178804, since: '2026-12-26T09:44:51.003Z'}
      message: every test passed
      name: upgrade-closed-a
      reason: Passed
      tests:
      - failedStarts: 0
        failures: 0
        launch: {job: smoke-upgrade-closed-a-17b2c0f6-1, jobUID: c531fa2b-b180-4c59-9278-0243eeac4d86, launchedAt: '2026-12-26T09:44:51.003Z', startedAt: '2026-12-26T09:44:51.083Z',
          verdict: Passed}
        name: smoke
        verdict: Passed
      verdict: Passed
    observedGeneration: 1
    phase: Succeeded
    policy: upgrade-closed
    tests: [smoke]
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 6
    name: upgrade-closed-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-closed-a, uid: b40bf115-ec69-411e-a392-b0a85a178804}
    uid: c103be67-6717-4297-bec9-5f764b1c4c97
  spec: {acknowledged: 1, reportRequest: e88cc3be-7570-44da-907a-7fd8708ae180}
  status:
    acknowledged: 1
    agentVersion: 0.1.0
    bootID: 804806a615d44a2d3bed1173b3e9fc2a
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:50Z', message: '', reason: NoFatalFault, status: 'True', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: []
    inventory: []
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:50.67Z', previousBootID: cb6ef351a330aa13a9f7a6c1022a3ad1}
    lastSequence: 1
    ledger: 34741d822ca493b0
    observedGeneration: 6
    order: {bootID: cb6ef351a330aa13a9f7a6c1022a3ad1, id: upgrade-closed-a-1-856, message: Reboot, state: Completed}
    reportedAt: '2026-12-26T09:44:52.286Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 804806a615d44a2d3bed1173b3e9fc2a
kernelLog: ['4,0,0,-;Linux version 6.8.0']
agentState:
  format: 1
  state:
    bootID: 804806a615d44a2d3bed1173b3e9fc2a
    bootNoticedAt: '2026-12-26T09:44:50.67Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 0
    kernelUptime: {nanos: 0, secs: 0}
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:50.67Z', previousBootID: cb6ef351a330aa13a9f7a6c1022a3ad1}
    ledger:
      acknowledged: 1
      dropped: 0
      faults: []
      id: 34741d822ca493b0
      lastSequence: 1
    order: {bootID: cb6ef351a330aa13a9f7a6c1022a3ad1, id: upgrade-closed-a-1-856, message: Reboot, state: Completed}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
