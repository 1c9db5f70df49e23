# The whole cycle on every GPU node. The limits and the settling time suit a test cluster; the defaults are cautious.
apiVersion: sickbay.dev/v1alpha1
kind: HealthPolicy
metadata: {name: gpu}
spec:
  nodeSelector: {matchLabels: {nvidia.com/gpu.present: "true"}}
  mode: Repair
  isolation: Auto
  ruleSets:
    - name: hardware
      match: fault.fatal
      taint: {key: sickbay.dev/quarantined, value: fault, effect: NoSchedule}
      cordon: {shouldCordon: false}
  limits: {maxQuarantined: "100%", maxDisrupted: "100%"}
  repair:
    steps:
      - {action: Reboot, timeout: 20m}
    relapses: {count: 3, within: 7d}
  validation:
    retainTaints: true
    settle: 2s
    tests:
      - {name: smoke, image: example.test/smoke:1, command: ["/bin/true"]}
    schedulingGate:
      taints:
        - {key: example.test/unvalidated, effect: NoSchedule, remove: true}
