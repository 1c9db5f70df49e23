{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $config := mergeOverwrite (deepCopy $agent.config) (ternary dict (dict "nvml" (dict "enabled" false)) $agent.nvml) }}
{{- /* Follows nvml by default, so that an agent that was kept out of /dev stays out. */}}
{{- $hasDevices := ternary $agent.hostDevices $agent.nvml (kindIs "bool" $agent.hostDevices) }}
{{- if not $hasDevices }}
{{- $config = mergeOverwrite $config (dict "ipmi" (dict "enabled" false) "nvme" (dict "enabled" false)) }}
{{- end }}
{{- if and $agent.gpuReset (not $agent.nvml) }}
{{- fail "agent.gpuReset needs agent.nvml" }}
{{- end }}
{{- $runsBugReport := get ($config.evidence | default dict) "bugReport" }}
{{- if and $runsBugReport (not $agent.nvml) }}
{{- fail "agent.config.evidence.bugReport needs agent.nvml" }}
{{- end }}
{{- /* Read-only, below the agent's --host-root. */}}
{{- $views := dict "/dev/kmsg" "CharDevice" "/proc" "Directory" "/sys" "Directory" }}
{{- if $hasDevices }}
{{- /* A host may have no IPMI or NVMe device to name, and a disk may be added later. */}}
{{- $views = set (unset $views "/dev/kmsg") "/dev" "Directory" }}
{{- end }}
{{- if $agent.journal }}
{{- $views = merge $views (dict "/var/log" "Directory" "/run/log" "DirectoryOrCreate" "/var/lib/systemd/pstore" "DirectoryOrCreate") }}
{{- end }}
{{- if $agent.nvml }}
{{- $views = merge $views (dict "/usr" "Directory" "/run/nvidia" "DirectoryOrCreate") }}
{{- end }}
{{- /* Only on GKE by default, because a host with a read-only root could not make the directory. */}}
{{- $isGke := contains "-gke." .Capabilities.KubeVersion.Version }}
{{- $driver := $agent.driverDirectory | default (ternary "/home/kubernetes/bin/nvidia" "" $isGke) }}
{{- $hasDriver := and $agent.nvml $driver (not (hasKey $views (clean $driver))) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: sickbay-agent
  namespace: {{ quote .Release.Namespace }}
data:
  agent.yaml: {{ toYaml $config | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sickbay-agent
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sickbay.labels" "agent" | nindent 4 }}
  {{- with $agent.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "sickbay.selector" "agent" | nindent 6 }}
  updateStrategy:
    # Nodes that are down count as unavailable, and would stall a rollout of one at a time.
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      {{- $digest := dict "sickbay.dev/config-digest" (toYaml $config | sha256sum) }}
      {{- include "sickbay.podMetadata" (list "agent" $agent $digest) | nindent 6 }}
    spec:
      {{- include "sickbay.pod" . | nindent 6 }}
      serviceAccountName: sickbay-agent
      priorityClassName: {{ quote $agent.priorityClassName }}
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $agent.nodeSelector | toJson }}
      tolerations: [{operator: Exists}]
      {{- with $agent.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with $agent.podSecurityContext }}
      securityContext: {{ toJson . }}
      {{- end }}
      {{- if or $agent.reboot $agent.gpuReset $runsBugReport }}
      hostPID: true
      {{- end }}
      {{- if $agent.hostNetwork }}
      hostNetwork: true
      {{- end }}
      containers:
        - name: agent
          {{- include "sickbay.image" . | nindent 10 }}
          command: [sickbay-agent]
          args:
            - --host-root=/host
            - --config=/etc/sickbay/agent.yaml
            - --listen=[::]:9781
            {{- if and $agent.reboot $agent.rebootCommand }}
            {{- /* Doubled, or the kubelet would expand what is meant for the shell. */}}
            - {{ print "--reboot-command=" $agent.rebootCommand | replace "$" "$$" | toJson }}
            {{- else if $agent.reboot }}
            - --reboot-method=systemd
            {{- end }}
            {{- if $agent.gpuReset }}
            - --allow-gpu-reset
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: SICKBAY_LOG_FORMAT, value: {{ .Values.logFormat }}}
            {{- range $agent.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: metrics, containerPort: 9781}]
          {{- include "sickbay.probes" . | nindent 10 }}
          resources: {{ toJson $agent.resources }}
          # The default is in /dev, which may be the host's.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          {{- $context := dict "privileged" true "runAsUser" 0 "readOnlyRootFilesystem" true }}
          # Kubernetes has no narrower way to let a container open /dev/kmsg.
          securityContext: {{ include "sickbay.overlay" (list $context $agent.securityContext) }}
          volumeMounts:
            - {name: config, mountPath: /etc/sickbay, readOnly: true}
            - {name: state, mountPath: /var/lib/sickbay}
            - {name: lock, mountPath: /host/run/sickbay}
            # The directory, since the kubelet makes a new socket each time it starts.
            - {name: pod-resources, mountPath: /host/var/lib/kubelet/pod-resources, readOnly: true}
            {{- range $path, $_ := $views }}
            - name: host{{ replace "/" "-" $path }}
              mountPath: /host{{ $path }}
              readOnly: true
              {{- if eq $path "/run/nvidia" }}
              # The driver's container mounts its files here after the agent has started.
              mountPropagation: HostToContainer
              {{- end }}
            {{- end }}
            {{- if $agent.nvml }}
            # The driver's devices may appear after the agent has started.
            - {name: devices, mountPath: /dev}
            {{- end }}
            {{- if $hasDriver }}
            # An installer may mount the driver here after the agent has started.
            - {name: driver, mountPath: {{ print "/host" (clean $driver) | quote }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- range $agent.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: sickbay-agent}}
        - {name: state, hostPath: {path: {{ quote $agent.stateDirectory }}, type: DirectoryOrCreate}}
        - {name: lock, hostPath: {path: /run/sickbay, type: DirectoryOrCreate}}
        {{- $kubelet := $agent.kubeletDirectory | default "/var/lib/kubelet" }}
        - {name: pod-resources, hostPath: {path: {{ print $kubelet "/pod-resources" | clean | quote }}, type: DirectoryOrCreate}}
        {{- range $path, $type := $views }}
        - {name: host{{ replace "/" "-" $path }}, hostPath: {path: {{ $path }}, type: {{ $type }}}}
        {{- end }}
        {{- if $agent.nvml }}
        - {name: devices, hostPath: {path: /dev, type: Directory}}
        {{- end }}
        {{- if $hasDriver }}
        - {name: driver, hostPath: {path: {{ clean $driver | quote }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- range $agent.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
