capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: 08e62314-da04-47f1-83a7-0e5fb3ab891e
  annotations: {sickbay.dev/reason: new fans, sickbay.dev/session: upgrade-maintenance-a-service}
  taints:
  - {effect: NoSchedule, key: sickbay.dev/quarantined, value: maintenance}
  unschedulable: false
session:
  apiVersion: sickbay.dev/v1alpha1
  kind: Quarantine
  metadata:
    finalizers: [sickbay.dev/release]
    generation: 1
    name: upgrade-maintenance-a-service
    uid: abdf4fe6-9e61-400e-807e-86419ab54ef8
  spec: {nodeName: upgrade-maintenance-a, reason: new fans}
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:49Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:49Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    disrupting: false
    faults: []
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: maintenance}
    message: drained. When the work is done, set spec.release to Validate or Now
    nodeUID: 08e62314-da04-47f1-83a7-0e5fb3ab891e
    observedGeneration: 1
    phase: Held
    policy: upgrade-maintenance
    progress: {drainStartedAt: '2026-12-26T09:44:49.979Z', drained: true, interruptedValidations: 0, nextStep: 0, repaired: false, requestsTaken: 0, validationRequested: false,
      validations: 0}
    reason: Maintenance
    repairs: []
    requests:
    - {generation: 1, reason: new fans, request: open, time: '2026-12-26T09:44:49.729Z'}
    resumes: true
    ruleSet: ''
    timeline:
    - {message: new fans, phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:49.729Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:49.979Z'}
    - {message: 'drained. When the work is done, set spec.release to Validate or Now', phase: Held, reason: Maintenance, time: '2026-12-26T09:44:50.06Z'}
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 2
    name: upgrade-maintenance-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-maintenance-a, uid: 08e62314-da04-47f1-83a7-0e5fb3ab891e}
    uid: 2ab9da8b-3ceb-43b1-b29d-a000711b320a
  spec: {acknowledged: 0, session: upgrade-maintenance-a-service}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 515206a440cb428e87038c573e9c1678
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: '', reason: NoFatalFault, status: 'True', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:40Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: []
    inventory: []
    lastSequence: 0
    ledger: c8ddd3b6e90ce616
    observedGeneration: 2
    reportedAt: '2026-12-26T09:44:49.937Z'
    sources: &sources
    - {name: kernel-log, state: Available}
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 515206a440cb428e87038c573e9c1678
kernelLog: ['4,0,0,-;Linux version 6.8.0']
agentState:
  format: 1
  state:
    bootID: 515206a440cb428e87038c573e9c1678
    bootNoticedAt: '2026-12-26T09:44:39.994Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 0
    kernelUptime: {nanos: 0, secs: 0}
    lastReboot: null
    ledger:
      acknowledged: 0
      dropped: 0
      faults: []
      id: c8ddd3b6e90ce616
      lastSequence: 0
    order: null
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
