{{- $given := .Values.replaceNode | default dict -}}
{{- $pools := dig "karpenter" "nodePools" list $given -}}
{{- $namespaces := dig "clusterAPI" "namespaces" list $given -}}
{{- $on := dict "Karpenter" $pools "ClusterAPI" $namespaces "GKE" $given.gke "HyperPod" $given.hyperPod "EKS" $given.eks -}}
{{- $platforms := list -}}
{{- range $platform, $isOn := $on }}{{ if $isOn }}{{ $platforms = append $platforms $platform }}{{ end }}{{ end -}}
# Whom the controller may ask for another machine. Three platforms are asked through the Node, which it may write anyway.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sickbay-controller-replace
  annotations:
    sickbay.dev/replace-node: {{ join "," $platforms | quote }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
      - {apiGroups: [karpenter.sh], apiVersions: ["*"], operations: [DELETE], resources: [nodeclaims]}
      - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [machines]}
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:sickbay-controller'
  variables:
    - {name: platforms, expression: {{ join "," $platforms | printf "'%s'.split(',')" | quote }}}
    - {name: isNode, expression: "request.resource.resource == 'nodes'"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: isIsolated, expression: "'sickbay.dev/session' in variables.oldAnnotations"}
  validations:
    - expression: >-
        !variables.isNode || variables.isIsolated && 'GKE' in variables.platforms ||
        object.metadata.?labels[?'cloud.google.com/fault-behavior'].orValue('') in
        ['', variables.oldLabels[?'cloud.google.com/fault-behavior'].orValue('')]
      message: the controller may ask GKE to replace only a node that a session holds, and only with the chart's replaceNode.gke
      reason: Forbidden
    - expression: >-
        !variables.isNode || variables.isIsolated && 'HyperPod' in variables.platforms ||
        object.metadata.?labels[?'sagemaker.amazonaws.com/node-health-status'].orValue('') in
        ['Schedulable', variables.oldLabels[?'sagemaker.amazonaws.com/node-health-status'].orValue('')]
      message: the controller may ask HyperPod to replace only a node that a session holds, and only with the chart's replaceNode.hyperPod
      reason: Forbidden
    - expression: >-
        !variables.isNode || variables.isIsolated && 'EKS' in variables.platforms ||
        dyn(object).?status.?conditions.orValue([]).all(it,
        it.type != 'AcceleratedHardwareReady' || it in dyn(oldObject).?status.?conditions.orValue([]))
      message: the controller may ask EKS to replace only a node that a session holds, and only with the chart's replaceNode.eks
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'nodeclaims' ||
        variables.oldLabels[?'karpenter.sh/nodepool'].orValue('') in {{ toJson $pools }}
      message: the controller may delete NodeClaims only of the chart's replaceNode.karpenter.nodePools
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'machines' ||
        !('cluster.x-k8s.io/control-plane' in variables.oldLabels) && dyn(object).spec == dyn(oldObject).spec &&
        ['labels', 'finalizers', 'ownerReferences'].all(key, dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key]) &&
        (variables.annotations.map(key, key) + variables.oldAnnotations.map(key, key)).all(key,
        key == 'cluster.x-k8s.io/remediate-machine' || variables.annotations[?key] == variables.oldAnnotations[?key])
      message: the controller may change nothing but the annotation cluster.x-k8s.io/remediate-machine, and only on a worker's Machine
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sickbay-controller-replace
spec: {policyName: sickbay-controller-replace, validationActions: [Deny]}
{{- if $pools }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sickbay-karpenter
rules:
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get, delete]}
---
{{ include "sickbay.binding" (list . "sickbay-karpenter" "sickbay-controller") }}
{{- end }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sickbay-cluster-api
  namespace: {{ quote . }}
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sickbay-cluster-api
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sickbay-cluster-api}
subjects: [{kind: ServiceAccount, name: sickbay-controller, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
