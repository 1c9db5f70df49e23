capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: 255419ae-be3e-46f6-9536-46c6d90e68ac
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-draining-a-1}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: false
  conditions:
  - {lastHeartbeatTime: '2026-12-26T09:44:41Z', lastTransitionTime: '2026-12-26T09:44:41Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: Xid79,
    status: 'True', type: SickbayGPUFault}
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-draining-a-1
    uid: 39083f30-9b75-4042-9e44-b652abf9a9c9
  spec:
    nodeName: upgrade-draining-a
    origin: {cause: Xid 79, nodeUID: 255419ae-be3e-46f6-9536-46c6d90e68ac, policy: upgrade-draining, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:41Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:41Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T10:14:41.857Z'
    disrupting: true
    faults:
    - action: Reboot
      bootID: 0b6f90fc8609948c20dd1979727fec92
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:41.54Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:41.54Z'
      occurrences: ['2026-12-26T09:44:41.54Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: 'pod upgrade-draining/work cannot be evicted: The disruption budget work needs 1 healthy pods and has 1 currently'
    nodeUID: 255419ae-be3e-46f6-9536-46c6d90e68ac
    observedGeneration: 1
    phase: Draining
    policy: upgrade-draining
    progress: {drainStartedAt: '2026-12-26T09:44:41.857Z', drained: false, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false,
      validations: 0}
    reason: EvictionBlocked
    repairs: []
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:41.589Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:41.857Z'}
    - {message: 'pod upgrade-draining/work cannot be evicted: The disruption budget work needs 1 healthy pods and has 1 currently', phase: Draining, reason: EvictionBlocked,
      time: '2026-12-26T09:44:41.998Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 2
    name: upgrade-draining-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-draining-a, uid: 255419ae-be3e-46f6-9536-46c6d90e68ac}
    uid: e707fb18-38c4-4868-8533-fe41500d1843
  spec: {acknowledged: 0, session: upgrade-draining-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 0b6f90fc8609948c20dd1979727fec92
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:41Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:37Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: 0b6f90fc8609948c20dd1979727fec92
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:41.54Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:41.54Z'
      occurrences: ['2026-12-26T09:44:41.54Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: f07a86d5399193e1
    observedGeneration: 2
    reportedAt: '2026-12-26T09:44:41.814Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 0b6f90fc8609948c20dd1979727fec92
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: 0b6f90fc8609948c20dd1979727fec92
    bootNoticedAt: '2026-12-26T09:44:37.599Z'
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
      id: f07a86d5399193e1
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
