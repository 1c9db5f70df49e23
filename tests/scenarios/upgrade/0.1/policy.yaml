drain:
  onTimeout: Hold
  rules: []
  stuckTerminating: {action: Ignore, after: 2m}
  timeout: 30m
limits:
  maxDisrupted: 100%
  maxQuarantined: 100%
  storm: {coolDown: 30m, minNodes: 20, nodes: 2%, within: 10m}
  topology: []
  waitTimeout: 6h
  windows: []
mode: Repair
nodeSelector:
  matchLabels: {nvidia.com/gpu.present: 'true'}
priority: 0
repair:
  attemptWindow: 1d
  daemonSets:
    ignored: []
    required: ['*/*nvidia*', '*/*mofed*', '*/*node-feature-discovery-worker', '*/*sickbay-agent']
  driverUpgradeTimeout: 45m
  holdAutoscaler: false
  maxAttempts: 4
  steps:
  - {action: Reboot, needsApproval: false, timeout: 20m}
ruleSets:
- cordon: {shouldCordon: false}
  match: fault.fatal
  name: hardware
  taint: {effect: NoSchedule, key: sickbay.dev/quarantined, value: fault}
validation:
  gpuResource: nvidia.com/gpu
  maxConcurrent: 50
  prePull: {enabled: false, helperImage: 'busybox:1.37-musl'}
  queueTimeout: 2h
  readyTimeout: 20m
  reportTimeout: 5m
  retainTaints: true
  schedulingGate:
    cordon: {remove: false}
    taints:
    - {effect: NoSchedule, key: example.test/unvalidated, remove: true, validateNewNodes: false}
  settle: 0s
  startRetries: 2
  startTimeout: 10m
  tests:
  - allGPUs: false
    command: [/bin/true]
    image: example.test/smoke:1
    name: smoke
    nodes: 1
    retries: 0
    timeout: 10m
