capturedAt: '2026-12-26T09:44:56Z'
policyChanges:
  validation: {settle: 1h}
node:
  uid: b1fcbc9e-1118-4990-b216-ceb65147afc2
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
    name: upgrade-settling-a-1
    uid: fb7fc36a-dafc-4388-9826-512350417048
  spec:
    nodeName: upgrade-settling-a
    origin: {cause: Xid 79, nodeUID: b1fcbc9e-1118-4990-b216-ceb65147afc2, policy: upgrade-settling, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:43Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:43Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T11:04:44.252Z'
    disrupting: true
    faults:
    - action: Reboot
      bootID: 8cecf1e0e1419317ecc39f566f4c48ed
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:43.312Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:43.312Z'
      occurrences: ['2026-12-26T09:44:43.312Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: the node must stay clean for 1h
    nodeUID: b1fcbc9e-1118-4990-b216-ceb65147afc2
    observedGeneration: 1
    phase: Validating
    policy: upgrade-settling
    progress: {drainStartedAt: '2026-12-26T09:44:43.587Z', drained: true, interruptedValidations: 0, nextStep: 1, repaired: true, requestsTaken: 0, validationRequested: false,
      validations: 1}
    reason: Settling
    repairs:
    - {action: Reboot, bootID: 8cecf1e0e1419317ecc39f566f4c48ed, deadline: '2026-12-26T10:04:43.679Z', dispatchedAt: '2026-12-26T09:44:43.74Z', id: upgrade-settling-a-1-573,
      message: the node has rebooted, result: Succeeded, startedAt: '2026-12-26T09:44:43.679Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:43.342Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:43.587Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:43.679Z'}
    - {message: the node has rebooted, phase: Waiting, reason: Repaired, time: '2026-12-26T09:44:44.037Z'}
    - {message: handing over to ValidationRequest upgrade-settling-a-1-6d45739d-1, phase: Validating, reason: HandedOver, time: '2026-12-26T09:44:44.111Z'}
    - {message: the node must stay clean for 1h, phase: Validating, reason: Settling, time: '2026-12-26T09:44:44.28Z'}
    validation:
      bootID: ce6f29f6655d7d452f5e0ea473903e1e
      lastSequence: 1
      request: upgrade-settling-a-1-6d45739d-1
      requestUID: 5c42c0c9-fd99-4172-838b-b73d4c243fce
      retainTaints: true
      tests: [smoke]
request:
  apiVersion: sickbay.dev/v1alpha1
  kind: ValidationRequest
  metadata:
    generation: 1
    name: upgrade-settling-a-1-6d45739d-1
    ownerReferences:
    - {apiVersion: sickbay.dev/v1alpha1, kind: Quarantine, name: upgrade-settling-a-1, uid: fb7fc36a-dafc-4388-9826-512350417048}
    uid: 5c42c0c9-fd99-4172-838b-b73d4c243fce
  spec:
    nodes:
    - {name: upgrade-settling-a}
    policy: upgrade-settling
    tests: [smoke]
  status:
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:44Z', message: 'upgrade-settling-a: the node must stay clean for 1h', reason: Pending, status: Unknown, type: Passed}
    nodes:
    - clean: {bootID: ce6f29f6655d7d452f5e0ea473903e1e, lastSequence: 1, nodeUID: b1fcbc9e-1118-4990-b216-ceb65147afc2, since: '2026-12-26T09:44:44.252Z'}
      deadline: '2026-12-26T11:04:44.252Z'
      message: the node must stay clean for 1h
      name: upgrade-settling-a
      reason: Settling
      tests: []
      verdict: Pending
    observedGeneration: 1
    phase: Pending
    policy: upgrade-settling
    tests: [smoke]
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 4
    name: upgrade-settling-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-settling-a, uid: b1fcbc9e-1118-4990-b216-ceb65147afc2}
    uid: a03625d9-8f2a-4f95-9676-770ac0a77644
  spec: {acknowledged: 0, session: upgrade-settling-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: ce6f29f6655d7d452f5e0ea473903e1e
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:43Z', message: '', reason: NoFatalFault, status: 'True', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:38Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: 8cecf1e0e1419317ecc39f566f4c48ed
      clearedAt: '2026-12-26T09:44:43.885Z'
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:43.312Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:43.312Z'
      occurrences: ['2026-12-26T09:44:43.312Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:43.885Z', previousBootID: 8cecf1e0e1419317ecc39f566f4c48ed}
    lastSequence: 1
    ledger: 0fb599787dfdcc58
    observedGeneration: 4
    order: {bootID: 8cecf1e0e1419317ecc39f566f4c48ed, id: upgrade-settling-a-1-573, message: Reboot, state: Completed}
    reportedAt: '2026-12-26T09:44:44.068Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: ce6f29f6655d7d452f5e0ea473903e1e
kernelLog: ['4,0,0,-;Linux version 6.8.0']
agentState:
  format: 1
  state:
    bootID: ce6f29f6655d7d452f5e0ea473903e1e
    bootNoticedAt: '2026-12-26T09:44:43.885Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 0
    kernelUptime: {nanos: 0, secs: 0}
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:43.885Z', previousBootID: 8cecf1e0e1419317ecc39f566f4c48ed}
    ledger:
      acknowledged: 0
      dropped: 0
      faults: *faults
      id: 0fb599787dfdcc58
      lastSequence: 1
    order: {bootID: 8cecf1e0e1419317ecc39f566f4c48ed, id: upgrade-settling-a-1-573, message: Reboot, state: Completed}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
