capturedAt: '2026-12-26T09:44:56Z'
policyChanges: {}
node:
  uid: 20e0f64d-7739-4476-8ec0-970bdc7bbae5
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
    name: upgrade-testing-a-1
    uid: 0083ae72-1b0b-4a2a-ba30-59a69a4d02ed
  spec:
    nodeName: upgrade-testing-a
    origin: {cause: Xid 79, nodeUID: 20e0f64d-7739-4476-8ec0-970bdc7bbae5, policy: upgrade-testing, ruleSet: hardware}
    reason: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus'
  status:
    allocatableGPUs: 8
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:44Z', message: '', reason: Isolated, status: 'True', type: Isolated}
    - {lastTransitionTime: '2026-12-26T09:44:44Z', message: '', reason: NotNeeded, status: 'False', type: NeedsPerson}
    deadline: '2026-12-26T09:54:45.33Z'
    disrupting: true
    faults:
    - action: Reboot
      bootID: 8f91cfc6ab56ebfea809c5d15d3c1637
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:44.302Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:44.302Z'
      occurrences: ['2026-12-26T09:44:44.302Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    isolation:
      applied: true
      taints:
      - {effect: NoSchedule, key: sickbay.dev/quarantined, ownership: Ours, value: fault}
    message: test smoke is running as smoke-upgrade-testing-a-6f422229-1
    nodeUID: 20e0f64d-7739-4476-8ec0-970bdc7bbae5
    observedGeneration: 1
    phase: Validating
    policy: upgrade-testing
    progress: {drainStartedAt: '2026-12-26T09:44:44.567Z', drained: true, interruptedValidations: 0, nextStep: 1, repaired: true, requestsTaken: 0, validationRequested: false,
      validations: 1}
    reason: Testing
    repairs:
    - {action: Reboot, bootID: 8f91cfc6ab56ebfea809c5d15d3c1637, deadline: '2026-12-26T10:04:44.648Z', dispatchedAt: '2026-12-26T09:44:44.707Z', id: upgrade-testing-a-1-612,
      message: the node has rebooted, result: Succeeded, startedAt: '2026-12-26T09:44:44.648Z', step: 0}
    ruleSet: hardware
    timeline:
    - {message: 'Xid 79 on 0000:3b:00: the GPU has fallen off the bus', phase: Waiting, reason: Isolating, time: '2026-12-26T09:44:44.33Z'}
    - {message: evicting the node's workloads, phase: Draining, reason: Evicting, time: '2026-12-26T09:44:44.567Z'}
    - {message: the node is drained; starting Reboot, phase: Repairing, reason: Reboot, time: '2026-12-26T09:44:44.648Z'}
    - {message: the node has rebooted, phase: Waiting, reason: Repaired, time: '2026-12-26T09:44:45.043Z'}
    - {message: handing over to ValidationRequest upgrade-testing-a-1-81e31158-1, phase: Validating, reason: HandedOver, time: '2026-12-26T09:44:45.127Z'}
    - {message: starting test smoke, phase: Validating, reason: Starting, time: '2026-12-26T09:44:45.267Z'}
    - {message: test smoke is running as smoke-upgrade-testing-a-6f422229-1, phase: Validating, reason: Testing, time: '2026-12-26T09:44:45.398Z'}
    validation:
      bootID: 343ba4fe00c3ff985ebb4fb9bd5fd88d
      lastSequence: 1
      request: upgrade-testing-a-1-81e31158-1
      requestUID: 2cdf0857-9696-45f1-9ac6-5423432d8289
      retainTaints: true
      tests: [smoke]
request:
  apiVersion: sickbay.dev/v1alpha1
  kind: ValidationRequest
  metadata:
    generation: 1
    name: upgrade-testing-a-1-81e31158-1
    ownerReferences:
    - {apiVersion: sickbay.dev/v1alpha1, kind: Quarantine, name: upgrade-testing-a-1, uid: 0083ae72-1b0b-4a2a-ba30-59a69a4d02ed}
    uid: 2cdf0857-9696-45f1-9ac6-5423432d8289
  spec:
    nodes:
    - {name: upgrade-testing-a}
    policy: upgrade-testing
    tests: [smoke]
  status:
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:45Z', message: 'upgrade-testing-a: test smoke is running as smoke-upgrade-testing-a-6f422229-1', reason: Running, status: Unknown,
      type: Passed}
    nodes:
    - clean: {bootID: 343ba4fe00c3ff985ebb4fb9bd5fd88d, lastSequence: 1, nodeUID: 20e0f64d-7739-4476-8ec0-970bdc7bbae5, since: '2026-12-26T09:44:45.247Z'}
      deadline: '2026-12-26T09:54:45.33Z'
      message: test smoke is running as smoke-upgrade-testing-a-6f422229-1
      name: upgrade-testing-a
      reason: Testing
      tests:
      - failedStarts: 0
        failures: 0
        launch: {job: smoke-upgrade-testing-a-6f422229-1, jobUID: 92ea1c25-47d3-47df-bf5e-9c75a1fc7bb1, launchedAt: '2026-12-26T09:44:45.247Z', startedAt: '2026-12-26T09:44:45.33Z'}
        name: smoke
        verdict: Running
      verdict: Running
    observedGeneration: 1
    phase: Running
    policy: upgrade-testing
    tests: [smoke]
job:
  apiVersion: batch/v1
  kind: Job
  metadata:
    generation: 1
    labels: {app.kubernetes.io/part-of: sickbay, sickbay.dev/test: smoke, sickbay.dev/validation-request: 2cdf0857-9696-45f1-9ac6-5423432d8289}
    name: smoke-upgrade-testing-a-6f422229-1
    namespace: sickbay
    ownerReferences:
    - {apiVersion: sickbay.dev/v1alpha1, kind: ValidationRequest, name: upgrade-testing-a-1-81e31158-1, uid: 2cdf0857-9696-45f1-9ac6-5423432d8289}
    uid: 92ea1c25-47d3-47df-bf5e-9c75a1fc7bb1
  spec:
    activeDeadlineSeconds: 1260
    backoffLimit: 0
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    suspend: false
    template:
      metadata:
        labels: {app.kubernetes.io/part-of: sickbay, sickbay.dev/test: smoke, sickbay.dev/validation-request: 2cdf0857-9696-45f1-9ac6-5423432d8289}
      spec:
        automountServiceAccountToken: false
        containers:
        - command: [/bin/true]
          env:
          - {name: SICKBAY_NODE, value: upgrade-testing-a}
          - {name: SICKBAY_RANK, value: '0'}
          - {name: SICKBAY_WORLD_SIZE, value: '1'}
          - {name: SICKBAY_LEADER, value: localhost}
          image: example.test/smoke:1
          imagePullPolicy: IfNotPresent
          name: test
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
        dnsPolicy: ClusterFirst
        nodeName: upgrade-testing-a
        restartPolicy: Never
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
        tolerations:
        - {effect: NoSchedule, key: example.test/unvalidated, operator: Exists}
        - {effect: NoSchedule, key: node.kubernetes.io/unschedulable, operator: Exists}
        - {effect: NoSchedule, key: nvidia.com/gpu, operator: Exists}
        - {effect: NoSchedule, key: sickbay.dev/quarantined, operator: Exists}
    ttlSecondsAfterFinished: 3600
health:
  apiVersion: sickbay.dev/v1alpha1
  kind: NodeHealth
  metadata:
    generation: 4
    name: upgrade-testing-a
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: upgrade-testing-a, uid: 20e0f64d-7739-4476-8ec0-970bdc7bbae5}
    uid: bdaecdff-86fe-41b6-b6d0-602ff711a68c
  spec: {acknowledged: 0, session: upgrade-testing-a-1}
  status:
    acknowledged: 0
    agentVersion: 0.1.0
    bootID: 343ba4fe00c3ff985ebb4fb9bd5fd88d
    conditions:
    - {lastTransitionTime: '2026-12-26T09:44:44Z', message: '', reason: NoFatalFault, status: 'True', type: Healthy}
    - {lastTransitionTime: '2026-12-26T09:44:38Z', message: '', reason: Saved, status: 'True', type: StateSaved}
    droppedFaults: 0
    faults: &faults
    - action: Reboot
      bootID: 8f91cfc6ab56ebfea809c5d15d3c1637
      clearedAt: '2026-12-26T09:44:44.86Z'
      clears: Reboot
      code: 79
      count: 1
      description: the GPU has fallen off the bus
      evidence: ['NVRM: Xid (PCI:0000:3b:00): 79, pid=''<unknown>'', name=<unknown>, GPU has fallen off the bus.']
      fatal: true
      firstSeen: '2026-12-26T09:44:44.302Z'
      kind: xid
      lastSeen: '2026-12-26T09:44:44.302Z'
      occurrences: ['2026-12-26T09:44:44.302Z']
      pci: 0000:3b:00
      reason: FallenOffBus
      sequence: 1
      source: kernel-log
    inventory: []
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:44.86Z', previousBootID: 8f91cfc6ab56ebfea809c5d15d3c1637}
    lastSequence: 1
    ledger: 1a009ebc478da2f5
    observedGeneration: 4
    order: {bootID: 8f91cfc6ab56ebfea809c5d15d3c1637, id: upgrade-testing-a-1-612, message: Reboot, state: Completed}
    reportedAt: '2026-12-26T09:44:45.084Z'
    sources: &sources
    - {message: the host has no NVIDIA GPU for its own use, name: nvml, state: Unavailable}
    - {name: kernel-log, state: Available}
    - {message: 'cannot read /sys/bus/pci/devices: No such file or directory (os error 2)', name: pci, state: Unavailable}
    - {message: 'cannot read /sys/devices/system/edac/mc: No such file or directory (os error 2)', name: edac, state: Unavailable}
    - {message: 'cannot read /sys/class/infiniband: No such file or directory (os error 2)', name: rdma, state: Unavailable}
    - {message: 'the host has no journal that can be read, and there is no pstore', name: reboots, state: Unavailable}
bootID: 343ba4fe00c3ff985ebb4fb9bd5fd88d
kernelLog: ['4,0,0,-;Linux version 6.8.0']
agentState:
  format: 1
  state:
    bootID: 343ba4fe00c3ff985ebb4fb9bd5fd88d
    bootNoticedAt: '2026-12-26T09:44:44.86Z'
    hardware:
      accepted: null
      devices: []
      ports: []
    kernelCursor: 0
    kernelUptime: {nanos: 0, secs: 0}
    lastReboot: {kind: Ordered, noticedAt: '2026-12-26T09:44:44.86Z', previousBootID: 8f91cfc6ab56ebfea809c5d15d3c1637}
    ledger:
      acknowledged: 0
      dropped: 0
      faults: *faults
      id: 1a009ebc478da2f5
      lastSequence: 1
    order: {bootID: 8f91cfc6ab56ebfea809c5d15d3c1637, id: upgrade-testing-a-1-612, message: Reboot, state: Completed}
    sources: *sources
    suspicions:
      edac: []
      nvml: []
      pci: []
      rdma: []
    toldThrough: 0
    unexamined: null
