capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {mode: Isolate}
node:
  uid: 576bc486-c4d6-403f-92d1-552dbfbd3e23
  annotations: {sickbay.dev/reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', sickbay.dev/session: upgrade-held-resumes-a-1}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
  unschedulable: false
  conditions:
  - {lastHeartbeatTime: '2026-12-26T09:44:48Z', lastTransitionTime: '2026-12-26T09:44:48Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: Xid79,
    status: 'True', type: SickbayGPUFault}
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-held-resumes-a-1
    uid: afa3eabe-25f5-4be8-8a28-a1c69a7b7dd5
  spec:
    nodeName: upgrade-held-resumes-a
    origin: {cause: Xid 79, nodeUID: 576bc486-c4d6-403f-92d1-552dbfbd3e23, policy: upgrade-held-resumes, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:48Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:48Z', message: '', reason: RepairNotEnabled, status: 'True', type: NeedsPerson}
    disrupting: false
    faults:
    - action: Reboot
      bootID: fc2f6baff3fb21a2700b8e59a668c52b
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:48.116Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:48.116Z'
      occurrences: ['2026-12-26T09:44:48.116Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus. The policy''s mode is Isolate, so nothing is repaired. Repair the node, then set spec.release
      to Validate or Now'
    nodeUID: 576bc486-c4d6-403f-92d1-552dbfbd3e23
    observedGeneration: 1
    phase: Held
    policy: upgrade-held-resumes
    progress: {drained: false, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false, validations: 0}
    reason: RepairNotEnabled
    repairs: []
    resumes: true
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:48.153Z'}
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus. The policy''s mode is Isolate, so nothing is repaired. Repair the node, then set spec.release
        to Validate or Now', phase: Held, reason: RepairNotEnabled, time: '2026-12-26T09:44:48.399Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 2
    name: upgrade-held-resumes-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-held-resumes-a, uid: 576bc486-c4d6-403f-92d1-552dbfbd3e23}
    uid: c10e02dc-2044-41e7-ad6e-845918892145
  spec: {acknowledged: 0, session: upgrade-held-resumes-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: fc2f6baff3fb21a2700b8e59a668c52b
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:48Z', message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', reason: FatalFault, status: 'False', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:39Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: fc2f6baff3fb21a2700b8e59a668c52b
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:48.116Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:48.116Z'
      occurrences: ['2026-12-26T09:44:48.116Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastSequence: 1
    ledger: 2ab8185134042619
    observedGeneration: 2
    reportedAt: '2026-12-26T09:44:48.347Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: fc2f6baff3fb21a2700b8e59a668c52b
kernelLog: ['4,0,0,-;Linux version 6.8.0', '4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
agentState:
  format: 1
  state:
    bootID: fc2f6baff3fb21a2700b8e59a668c52b
    bootNoticedAt: '2026-12-26T09:44:39.448Z'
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
      id: 2ab8185134042619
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
