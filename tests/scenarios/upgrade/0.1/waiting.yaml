capturedAt: '2026-12-26T09:44:56Z'
policyChanges:
  repair:
    steps:
    - {action: Reboot, needsApproval: true, timeout: 20m}
node:
  uid: 5bac09db-5cca-4d61-9d11-300c23717096
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-waiting-a-1}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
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
    name: upgrade-waiting-a-1
    uid: 644cf6dc-91f9-4d6b-9419-6f9619cf77c9
  spec:
    nodeName: upgrade-waiting-a
    origin: {cause: Xid 79, nodeUID: 5bac09db-5cca-4d61-9d11-300c23717096, policy: upgrade-waiting, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    awaitsApproval: Reboot
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:41Z', message: '', reason: AwaitingApproval, status: 'True', type: NeedsPerson}
    deadline: '2026-12-26T15:44:41.083Z'
    disrupting: false
    faults:
    - action: Reboot
      bootID: 95413db039c1cf13e92970a6a3913632
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:40.773Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:40.773Z'
      occurrences: ['2026-12-26T09:44:40.773Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: 'Reboot needs approval: kubectl patch quarantine upgrade-waiting-a-1 --type merge -p ''{"spec":{"approve":"Reboot"}}'''
    nodeUID: 5bac09db-5cca-4d61-9d11-300c23717096
    observedGeneration: 1
    phase: Waiting
    policy: upgrade-waiting
    progress: {drained: false, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false, validations: 0}
    reason: AwaitingApproval
    repairs: []
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:40.809Z'}
    - {message: 'Reboot needs approval: kubectl patch quarantine upgrade-waiting-a-1 --type merge -p ''{"spec":{"approve":"Reboot"}}''', phase: Waiting, reason: AwaitingApproval,
      time: '2026-12-26T09:44:41.083Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 2
    name: upgrade-waiting-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-waiting-a, uid: 5bac09db-5cca-4d61-9d11-300c23717096}
    uid: 715c3195-4de2-4c5a-a3a5-3916af4f267f
  spec: {acknowledged: 0, session: upgrade-waiting-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 95413db039c1cf13e92970a6a3913632
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:37Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: 95413db039c1cf13e92970a6a3913632
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:40.773Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:40.773Z'
      occurrences: ['2026-12-26T09:44:40.773Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: 8e32e434ebb64134
    observedGeneration: 2
    reportedAt: '2026-12-26T09:44:41.04Z'
    sources: &sources
    - {name: kernel-log, state: Available}
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 95413db039c1cf13e92970a6a3913632
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: 95413db039c1cf13e92970a6a3913632
    bootNoticedAt: '2026-12-26T09:44:37.124Z'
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
      id: 8e32e434ebb64134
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
