capturedAt: '2026-12-26T09:44:56Z'
policyChanges:
  limits: {maxQuarantined: 0}
node:
  uid: f4538af8-543d-4775-a411-e009080af9b2
  annotations: {}
  taints: []
  unschedulable: false
  conditions:
  - {lastHeartbeatTime: '2026-12-26T09:44:40Z', lastTransitionTime: '2026-12-26T09:44:40Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: Xid79,
    status: 'True', type: SickbayGPUFault}
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-pending-a-1
    uid: ff69dd2f-7be0-43fa-b5f7-6ae7d22f0184
  spec:
    nodeName: upgrade-pending-a
    origin: {cause: Xid 79, nodeUID: f4538af8-543d-4775-a411-e009080af9b2, policy: upgrade-pending, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 0
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: '', reason: NotIsolated, status: 'False', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T15:44:40.74Z'
    disrupting: false
    faults:
    - action: Reboot
      bootID: c79ee35135d6849fabe0da404e0470c3
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:40.712Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:40.712Z'
      occurrences: ['2026-12-26T09:44:40.712Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    message: maxQuarantined (0) is reached
    nodeUID: f4538af8-543d-4775-a411-e009080af9b2
    observedGeneration: 1
    phase: Pending
    policy: upgrade-pending
    progress: {drained: false, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false, validations: 0}
    reason: QuarantineLimit
    repairs: []
    ruleSet: hardware
    timeline:
    - {message: maxQuarantined (0) is reached, phase: Pending, reason: QuarantineLimit, time: '2026-12-26T09:44:40.74Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 1
    name: upgrade-pending-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-pending-a, uid: f4538af8-543d-4775-a411-e009080af9b2}
    uid: 70334019-faae-4097-9a20-d5fc14b10328
  spec: {acknowledged: 0}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: c79ee35135d6849fabe0da404e0470c3
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:37Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: c79ee35135d6849fabe0da404e0470c3
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:40.712Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:40.712Z'
      occurrences: ['2026-12-26T09:44:40.712Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: ac776befdd13ce1c
    observedGeneration: 1
    reportedAt: '2026-12-26T09:44:40.715Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: c79ee35135d6849fabe0da404e0470c3
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: c79ee35135d6849fabe0da404e0470c3
    bootNoticedAt: '2026-12-26T09:44:34.867Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 1
    kernelUptime: {nanos: 1000, secs: 0}
    lastReboot: null
    ledger:
      acknowledged: 0
      dropped: 0
      faults: *faults
      id: ac776befdd13ce1c
      lastSequence: 1
    order: null
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
