image:
  # Where you pushed the image that scripts/image builds. None is published.
  repository: sickbay
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# text or json.
logFormat: text

# Label the namespace so that Pod Security admits the agent and the tests. Needs Helm 4, and --create-namespace.
privilegedNamespace: false

crds:
  # Install and upgrade the CRDs. Uninstalling keeps them.
  enabled: true

policy:
  enabled: true
  name: gpu
  # A term that finds GPU nodes, such as {key: example.com/gpu, operator: Exists}. It takes the place of the label
  # nvidia.com/gpu.present in spec.nodeSelector, and the rest of that selector holds too.
  gpuNodes: {}
  # A HealthPolicy's spec.
  spec:
    mode: Observe
    isolation: Auto
    nodeSelector:
      matchLabels:
        nvidia.com/gpu.present: "true"
    repair:
      relapses: {count: 3, within: 7d}
    validation:
      retainTaints: true

controller:
  replicas: 2
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  # Added to Sickbay's default taint, a cordon, and the taints that policy.spec names.
  tolerations: []
  # Further variables, such as HTTPS_PROXY for notifications, or RUST_LOG.
  env: []
  # The LEASE_NAMESPACE of medik8s' remediators, if you have changed it from medik8s-leases.
  leaseNamespace: ""
  # How long closed sessions are kept, and how many for each node. These are also the least.
  historyAge: 30d
  historyPerNode: 20
  # The Node label that names a rack, in metrics and reports.
  rackLabel: topology.kubernetes.io/rack
  # The most reports with no news that all agents together send in a minute. A larger fleet's agents report less often,
  # so a dead one is noticed later: see docs/performance.md.
  heartbeatsPerMinute: 1080
  # For 10,000 nodes: see docs/performance.md.
  resources:
    requests: {cpu: 200m, memory: 128Mi}
  # On the Deployment and on its pods.
  annotations: {}
  podAnnotations: {}
  podLabels: {}
  # Each key of these three replaces the chart's key of that name.
  affinity: {}
  podSecurityContext: {}
  securityContext: {}
  # Such as a site's CA certificates.
  extraVolumes: []
  extraVolumeMounts: []

agent:
  # Run the DaemonSet. Turn it off where every node has the package instead.
  enabled: true
  # Carry out reboot orders, with the host's systemd. Needs the host's PID namespace.
  reboot: true
  # Reboot with this instead of systemctl. The container's /bin/sh runs it.
  rebootCommand: ""
  # Carry out GPU reset orders. Needs nvml and the host's PID namespace.
  gpuReset: false
  # Query the NVIDIA driver. Mounts /dev, and /usr and /run/nvidia read-only.
  nvml: true
  # Ask the BMC and the NVMe disks for their health. Mounts /dev. If null, the same as nvml.
  hostDevices: null
  # A further directory of the host's that holds the driver. If empty, /home/kubernetes/bin/nvidia on GKE.
  driverDirectory: ""
  # The kubelet's --root-dir. Its pod-resources socket tells which pods hold a faulty GPU.
  kubeletDirectory: /var/lib/kubelet
  # Tell why the node last rebooted, and fill gaps in the kernel log. Mounts the host's logs read-only.
  journal: true
  # On the host. Keep the default where the package may be installed too.
  stateDirectory: /var/lib/sickbay
  # Run in the host's network, where pods cannot reach the cloud's metadata service. Takes the host's port 9781.
  hostNetwork: false
  # The agent's configuration file. For a cloud's notices of maintenance, set maintenance.cloud and maintenance.address.
  config: {}
  # Further variables, such as RUST_LOG.
  env: []
  priorityClassName: system-node-critical
  nodeSelector: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # On the DaemonSet and on its pods.
  annotations: {}
  podAnnotations: {}
  podLabels: {}
  # Each key of these three replaces the chart's key of that name.
  affinity: {}
  podSecurityContext: {}
  securityContext: {}
  # Such as a site's scripts, and what they check.
  extraVolumes: []
  extraVolumeMounts: []

hostAgents:
  # Let agents that run under systemd report with their kubelet's certificate.
  enabled: false

nvsentinel:
  # Let the controller use NVSentinel's ValidationRequests.
  enabled: false

# Which platforms the repair step ReplaceNode may ask for another machine.
replaceNode:
  karpenter:
    # The NodePools whose NodeClaims the controller may delete.
    nodePools: []
  clusterAPI:
    # The namespaces whose Machines it may mark for remediation.
    namespaces: []
  gke: false
  hyperPod: false
  eks: false

monitoring:
  # For the Prometheus Operator.
  podMonitor: false
  # A PrometheusRule, whose alerts link to the runbook.
  alerts: false
  runbook: docs/runbook.md
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # On the monitoring objects, for your Prometheus's selectors.
  labels: {}
