{{/* A cluster has one Sickbay, so names are fixed. These take the component's name. */}}
{{- define "sickbay.selector" -}}
app.kubernetes.io/name: sickbay-{{ . }}
{{- end }}

{{- define "sickbay.labels" -}}
{{ include "sickbay.selector" . }}
app.kubernetes.io/part-of: sickbay
{{- end }}

{{- define "sickbay.spread" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- include "sickbay.selector" . | nindent 12 }}
{{- end }}

{{/*
Takes two maps, and gives the first with each key of the second put in. Either may be absent: after
`helm upgrade --reuse-values`, the values lack every key that the installed chart did not have.
*/}}
{{- define "sickbay.overlay" -}}
{{- $result := dict }}
{{- range . }}
  {{- range $key, $value := . }}
    {{- $_ := set $result $key $value }}
  {{- end }}
{{- end }}
{{- toJson $result }}
{{- end }}

{{/* Takes a component's name, its values, and the chart's own annotations. Sickbay finds its pods by its labels. */}}
{{- define "sickbay.podMetadata" -}}
labels:
  {{- $own := include "sickbay.labels" (first .) | fromYaml }}
  {{- include "sickbay.overlay" (list (index . 1).podLabels $own) | fromJson | toYaml | nindent 2 }}
{{- with include "sickbay.overlay" (list (index . 1).podAnnotations (last .)) | fromJson }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
Takes a map, and removes its nulls at any depth. Helm uses up a null that removes a default, but at the next
`helm upgrade --reuse-values` the default is gone and the null remains, which the API server refuses.
*/}}
{{- define "sickbay.dropNulls" -}}
{{- range $key, $value := . }}
  {{- if kindIs "invalid" $value }}
    {{- $_ := unset $ $key }}
  {{- else if kindIs "map" $value }}
    {{- include "sickbay.dropNulls" $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* For what must outlive the release. */}}
{{- define "sickbay.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}

{{/* These take the root. */}}
{{- define "sickbay.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "sickbay.pod" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "sickbay.probes" -}}
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  # A sick node is slow, and a restart would not help.
  timeoutSeconds: 10
  failureThreshold: 12
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  timeoutSeconds: 10
{{- end }}

{{/* What the controller's pods and the uninstaller's share. */}}
{{- define "sickbay.controllerPod" -}}
{{ include "sickbay.pod" . }}
serviceAccountName: sickbay-controller
priorityClassName: {{ quote .Values.controller.priorityClassName }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.controller.nodeSelector | toJson }}
{{- $context := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{ include "sickbay.overlay" (list $context .Values.controller.podSecurityContext) }}
{{- $affinity := include "sickbay.spread" "controller" | fromYaml }}
affinity:
  {{- include "sickbay.overlay" (list $affinity .Values.controller.affinity) | fromJson | toYaml | nindent 2 }}
{{- with .Values.controller.extraVolumes }}
volumes: {{ toJson . }}
{{- end }}
tolerations:
  {{- $keys := list "sickbay.dev/quarantined" "node.kubernetes.io/unschedulable" }}
  {{- range .Values.policy.spec.ruleSets }}
  {{- $keys = append $keys (dig "taint" "key" "" .) }}
  {{- end }}
  {{- range dig "validation" "schedulingGate" "taints" list .Values.policy.spec }}
  {{- $keys = append $keys .key }}
  {{- end }}
  {{- range $keys | compact | uniq }}
  - {key: {{ quote . }}, operator: Exists}
  {{- end }}
  {{- range .Values.controller.tolerations }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "sickbay.controllerContainer" -}}
{{ include "sickbay.image" . }}
command: [sickbay-controller]
env:
  - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  - {name: SICKBAY_LOG_FORMAT, value: {{ .Values.logFormat }}}
  {{- range .Values.controller.env }}
  - {{ toJson . }}
  {{- end }}
resources: {{ toJson .Values.controller.resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- $context := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
securityContext: {{ include "sickbay.overlay" (list $context .Values.controller.securityContext) }}
{{- with .Values.controller.extraVolumeMounts }}
volumeMounts: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the root, and the controller's or the uninstaller's own flag. */}}
{{- define "sickbay.controllerArguments" -}}
args:
  - --leader-elect
  - {{ last . }}
  {{- with (first .).Values.controller.leaseNamespace }}
  - --lease-namespace={{ . }}
  {{- end }}
  {{- /* The uninstaller gets these too, or it would delete a history that is longer than the default. */}}
  {{- $controller := (first .).Values.controller }}
  - --history-age={{ $controller.historyAge | default "30d" }}
  - --history-per-node={{ $controller.historyPerNode | default 20 }}
  - --rack-label={{ $controller.rackLabel | default "topology.kubernetes.io/rack" }}
  - --heartbeats-per-minute={{ $controller.heartbeatsPerMinute | default 1080 | int }}
{{- end }}

{{/* Takes the root, a ClusterRole's name and a service account's. */}}
{{- define "sickbay.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ index . 1 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ index . 1 }}}
subjects: [{kind: ServiceAccount, name: {{ index . 2 }}, namespace: {{ quote (first .).Release.Namespace }}}]
{{- end }}

{{/* Takes a path, a value and its OpenAPI schema. Fails on a key that the schema lacks, which Helm 3 would drop. */}}
{{- define "sickbay.refuseUnknownKeys" -}}
{{- if and (kindIs "map" .value) .schema.properties }}
  {{- range $key, $value := .value }}
    {{- if not (hasKey $.schema.properties $key) }}
      {{- fail (printf "%s.%s is not a field. The fields are %s" $.path $key (keys $.schema.properties | sortAlpha | join ", ")) }}
    {{- end }}
    {{- include "sickbay.refuseUnknownKeys" (dict "path" (printf "%s.%s" $.path $key) "value" $value "schema" (get $.schema.properties $key)) }}
  {{- end }}
{{- else if and (kindIs "slice" .value) .schema.items }}
  {{- range $index, $value := .value }}
    {{- include "sickbay.refuseUnknownKeys" (dict "path" (printf "%s[%d]" $.path $index) "value" $value "schema" $.schema.items) }}
  {{- end }}
{{- end }}
{{- end }}
