# Values for NVIDIA's gpu-operator chart. Each list replaces the chart's, so its defaults are repeated.
# The chart passes them on to its own NVIDIADriver. Applying them restarts the driver pods, one node at a time.
daemonsets:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: sickbay.dev/quarantined, operator: Exists, effect: NoSchedule}
node-feature-discovery:
  worker:
    tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      - {key: sickbay.dev/quarantined, operator: Exists, effect: NoSchedule}
