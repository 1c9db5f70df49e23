capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: 4e906057-8575-4b48-905e-3d6ba8c0f5b2
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-releasing-early-a-1}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: false
  conditions:
  - {lastHeartbeatTime: '2026-12-26T09:44:47Z', lastTransitionTime: '2026-12-26T09:44:47Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: Xid79,
    status: 'True', type: SickbayGPUFault}
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 2
    name: upgrade-releasing-early-a-1
    uid: 5e6bfd36-2bec-4558-9938-78a9d5f1e8ba
  spec:
    nodeName: upgrade-releasing-early-a
    origin: {cause: Xid 79, nodeUID: 4e906057-8575-4b48-905e-3d6ba8c0f5b2, policy: upgrade-releasing-early, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
    release: Now
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:47Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:47Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T10:04:47.728Z'
    disrupting: true
    faults:
    - action: Reboot
      bootID: 41d321bb756224b2d867ef6d29e38239
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:47.377Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:47.377Z'
      occurrences: ['2026-12-26T09:44:47.377Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: Reboot may be under way; the node is released when it ends, or with Force
    nodeUID: 4e906057-8575-4b48-905e-3d6ba8c0f5b2
    observedGeneration: 2
    phase: Releasing
    policy: upgrade-releasing-early
    progress: {drainStartedAt: '2026-12-26T09:44:47.639Z', drained: true, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false,
      validations: 0}
    reason: RepairUnderWay
    release: {acknowledges: 1, nodeMarked: false, outcome: Released}
    repairs:
    - {action: Reboot, bootID: 41d321bb756224b2d867ef6d29e38239, deadline: '2026-12-26T10:04:47.728Z', dispatchedAt: '2026-12-26T09:44:47.791Z', id: upgrade-releasing-early-a-1-734,
      startedAt: '2026-12-26T09:44:47.728Z', step: 0}
    requests:
    - {generation: 2, request: release Now, time: '2026-12-26T09:44:47.968Z'}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:47.405Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:47.639Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:47.728Z'}
    - {message: a person released the node, phase: Releasing, reason: ReleaseRequested, time: '2026-12-26T09:44:47.968Z'}
    - {message: 'Reboot may be under way; the node is released when it ends, or with Force', phase: Releasing, reason: RepairUnderWay, time: '2026-12-26T09:44:48.083Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 4
    name: upgrade-releasing-early-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-releasing-early-a, uid: 4e906057-8575-4b48-905e-3d6ba8c0f5b2}
    uid: f9526e51-a512-42fd-8144-f9f093b772d2
  spec: {acknowledged: 1}
  status:
    acknowledged: 1
    agentVersion: 0.1.0
    bootID: 41d321bb756224b2d867ef6d29e38239
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:47Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:39Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: 41d321bb756224b2d867ef6d29e38239
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:47.377Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:47.377Z'
      occurrences: ['2026-12-26T09:44:47.377Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: 8e7deb30377e26be
    observedGeneration: 4
    order: {bootID: 41d321bb756224b2d867ef6d29e38239, id: upgrade-releasing-early-a-1-734, message: Reboot, state: Started}
    reportedAt: '2026-12-26T09:44:48.041Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 41d321bb756224b2d867ef6d29e38239
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: 41d321bb756224b2d867ef6d29e38239
    bootNoticedAt: '2026-12-26T09:44:39.181Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 1
    kernelUptime: {nanos: 1000, secs: 0}
    lastReboot: null
    ledger:
      acknowledged: 1
      dropped: 0
      faults: *faults
      id: 8e7deb30377e26be
      lastSequence: 1
    order: {bootID: 41d321bb756224b2d867ef6d29e38239, id: upgrade-releasing-early-a-1-734, message: Reboot, state: Started}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
