capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: ea517d4d-a94a-4c01-b2a6-5c7f0d2d241c
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-order-out-a-1}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: false
  conditions:
  - {lastHeartbeatTime: '2026-12-26T09:44:42Z', lastTransitionTime: '2026-12-26T09:44:42Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: Xid79,
    status: 'True', type: SickbayGPUFault}
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-order-out-a-1
    uid: 55c48e9f-fb00-4eaf-927c-6ec4fc5563d9
  spec:
    nodeName: upgrade-order-out-a
    origin: {cause: Xid 79, nodeUID: ea517d4d-a94a-4c01-b2a6-5c7f0d2d241c, policy: upgrade-order-out, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:42Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:42Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T10:04:42.54Z'
    disrupting: true
    faults:
    - action: Reboot
      bootID: baaec26e095dbe1e1081b4f8f7360e91
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:42.017Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:42.017Z'
      occurrences: ['2026-12-26T09:44:42.017Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: waiting for the agent to take the order
    nodeUID: ea517d4d-a94a-4c01-b2a6-5c7f0d2d241c
    observedGeneration: 1
    phase: Repairing
    policy: upgrade-order-out
    progress: {drainStartedAt: '2026-12-26T09:44:42.479Z', drained: true, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false,
      validations: 0}
    reason: Reboot
    repairs:
    - {action: Reboot, bootID: baaec26e095dbe1e1081b4f8f7360e91, deadline: '2026-12-26T10:04:42.54Z', dispatchedAt: '2026-12-26T09:44:42.602Z', id: upgrade-order-out-a-1-529,
      startedAt: '2026-12-26T09:44:42.54Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:42.048Z'}
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus. The policy''s mode is Isolate, so nothing is repaired. Repair the node, then set spec.release
        to Validate or Now', phase: Held, reason: RepairNotEnabled, time: '2026-12-26T09:44:42.283Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:42.479Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:42.54Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 3
    name: upgrade-order-out-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-order-out-a, uid: ea517d4d-a94a-4c01-b2a6-5c7f0d2d241c}
    uid: 53e81800-a365-46a1-83a8-d452fc1fbc24
  spec:
    acknowledged: 0
    order: {action: Reboot, bootID: baaec26e095dbe1e1081b4f8f7360e91, id: upgrade-order-out-a-1-529, reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus',
      startWithin: 30s}
    session: upgrade-order-out-a-1
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: baaec26e095dbe1e1081b4f8f7360e91
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:42Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:37Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: baaec26e095dbe1e1081b4f8f7360e91
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:42.017Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:42.017Z'
      occurrences: ['2026-12-26T09:44:42.017Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: 7ad09c2c3ba5ae5b
    observedGeneration: 2
    reportedAt: '2026-12-26T09:44:42.245Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: baaec26e095dbe1e1081b4f8f7360e91
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: baaec26e095dbe1e1081b4f8f7360e91
    bootNoticedAt: '2026-12-26T09:44:37.85Z'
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
      id: 7ad09c2c3ba5ae5b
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
