capturedAt: '2026-12-26T09:44:56Z'
policyChanges:
  repair:
    steps:
    - {action: Reboot, needsApproval: true, timeout: 20m}
  ruleSets:
  - cordon: {shouldCordon: true}
    match: fault.fatal
    name: hardware
    taint: {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
node:
  uid: 89d82371-926f-4bd1-92a8-7f32c02ee3d3
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-cordoned-a-1}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: true
  conditions:
  - {lastHeartbeatTime: '2026-12-26T09:44:41Z', lastTransitionTime: '2026-12-26T09:44:41Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: Xid79,
    status: 'True', type: SickbayGPUFault}
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-cordoned-a-1
    uid: 46c7ed8b-851e-49fd-a376-926a2f5cf641
  spec:
    nodeName: upgrade-cordoned-a
    origin: {cause: Xid 79, nodeUID: 89d82371-926f-4bd1-92a8-7f32c02ee3d3, policy: upgrade-cordoned, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    awaitsApproval: Reboot
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:41Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:41Z', message: '', reason: AwaitingApproval, status: 'True', type: NeedsPerson}
    deadline: '2026-12-26T15:44:41.39Z'
    disrupting: false
    faults:
    - action: Reboot
      bootID: 4a478e80ce3212f16a8674b7d9912c08
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:41.113Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:41.113Z'
      occurrences: ['2026-12-26T09:44:41.113Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      cordon: Ours
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: 'Reboot needs approval: kubectl patch quarantine upgrade-cordoned-a-1 --type merge -p ''{"spec":{"approve":"Reboot"}}'''
    nodeUID: 89d82371-926f-4bd1-92a8-7f32c02ee3d3
    observedGeneration: 1
    phase: Waiting
    policy: upgrade-cordoned
    progress: {drained: false, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false, validations: 0}
    reason: AwaitingApproval
    repairs: []
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:41.153Z'}
    - {message: 'Reboot needs approval: kubectl patch quarantine upgrade-cordoned-a-1 --type merge -p ''{"spec":{"approve":"Reboot"}}''', phase: Waiting, reason: AwaitingApproval,
      time: '2026-12-26T09:44:41.39Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 2
    name: upgrade-cordoned-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-cordoned-a, uid: 89d82371-926f-4bd1-92a8-7f32c02ee3d3}
    uid: d9d90763-a0d5-4d2e-bba6-8f08ed4a1e43
  spec: {acknowledged: 0, session: upgrade-cordoned-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 4a478e80ce3212f16a8674b7d9912c08
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:41Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:37Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: 4a478e80ce3212f16a8674b7d9912c08
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:41.113Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:41.113Z'
      occurrences: ['2026-12-26T09:44:41.113Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: ef0ccd0e5ed7ad99
    observedGeneration: 2
    reportedAt: '2026-12-26T09:44:41.345Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 4a478e80ce3212f16a8674b7d9912c08
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: 4a478e80ce3212f16a8674b7d9912c08
    bootNoticedAt: '2026-12-26T09:44:37.372Z'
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
      id: ef0ccd0e5ed7ad99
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
