capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: 05233d21-dda9-4975-93e9-0d0e9400752b
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-order-taken-a-1}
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
    name: upgrade-order-taken-a-1
    uid: 58f53f23-5658-4c39-bc25-4c3e6f2f17ae
  spec:
    nodeName: upgrade-order-taken-a
    origin: {cause: Xid 79, nodeUID: 05233d21-dda9-4975-93e9-0d0e9400752b, policy: upgrade-order-taken, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:42Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:42Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T10:04:43.115Z'
    disrupting: true
    faults:
    - action: Reboot
      bootID: 9ced5f9f645613510c4e274cea595cf9
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:42.687Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:42.687Z'
      occurrences: ['2026-12-26T09:44:42.687Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: the agent has taken the Reboot order; waiting for the agent to report back
    nodeUID: 05233d21-dda9-4975-93e9-0d0e9400752b
    observedGeneration: 1
    phase: Repairing
    policy: upgrade-order-taken
    progress: {drainStartedAt: '2026-12-26T09:44:42.984Z', drained: true, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false,
      validations: 0}
    reason: Reboot
    repairs:
    - {action: Reboot, bootID: 9ced5f9f645613510c4e274cea595cf9, deadline: '2026-12-26T10:04:43.115Z', dispatchedAt: '2026-12-26T09:44:43.174Z', id: upgrade-order-taken-a-1-552,
      startedAt: '2026-12-26T09:44:43.115Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:42.732Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:42.984Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:43.115Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 3
    name: upgrade-order-taken-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-order-taken-a, uid: 05233d21-dda9-4975-93e9-0d0e9400752b}
    uid: 3b98b291-9ab3-46db-994c-1ceaeafe92e0
  spec:
    acknowledged: 0
    order: {action: Reboot, bootID: 9ced5f9f645613510c4e274cea595cf9, id: upgrade-order-taken-a-1-552, reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus',
      startWithin: 30s}
    session: upgrade-order-taken-a-1
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 9ced5f9f645613510c4e274cea595cf9
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:42Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:38Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: 9ced5f9f645613510c4e274cea595cf9
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:42.687Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:42.687Z'
      occurrences: ['2026-12-26T09:44:42.687Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: e6312eaa7d0149f6
    observedGeneration: 3
    order: {bootID: 9ced5f9f645613510c4e274cea595cf9, id: upgrade-order-taken-a-1-552, message: Reboot, state: Started}
    reportedAt: '2026-12-26T09:44:43.26Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 9ced5f9f645613510c4e274cea595cf9
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: 9ced5f9f645613510c4e274cea595cf9
    bootNoticedAt: '2026-12-26T09:44:38.105Z'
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
      id: e6312eaa7d0149f6
      lastSequence: 1
    order: {bootID: 9ced5f9f645613510c4e274cea595cf9, id: upgrade-order-taken-a-1-552, message: Reboot, state: Started}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
