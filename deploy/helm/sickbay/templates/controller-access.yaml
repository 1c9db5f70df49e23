{{- $leases := .Values.controller.leaseNamespace | default "medik8s-leases" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sickbay-controller
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sickbay-controller
rules:
  # Not nodehealths/status: only an agent reports.
  - apiGroups: [sickbay.dev]
    resources: [nodehealths, quarantines, validationrequests]
    verbs: [list, watch, create, update, patch, delete]
  - {apiGroups: [sickbay.dev], resources: [quarantines], verbs: [get]}
  - {apiGroups: [sickbay.dev], resources: [healthpolicies, readinessrules], verbs: [list, watch]}
  - {apiGroups: [sickbay.dev], resources: [noderollouts], verbs: [list, watch, patch]}
  - apiGroups: [sickbay.dev]
    resources: [healthpolicies/status, noderollouts/status, quarantines/status, readinessrules/status, validationrequests/status]
    verbs: [update]
  # To tell a person's deletion of a Quarantine from the deletion of its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [quarantines.sickbay.dev]
    verbs: [get]
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # For the condition sickbay.dev/NodeFault. The policy below allows no other change.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  # The policy below confines each to one device, and keeps it from evicting.
  - {apiGroups: [resource.k8s.io], resources: [devicetaintrules], verbs: [list, create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # The election's lease, and the remediators' in a namespace that may not exist yet. The policy below confines these.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, patch, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote $leases }}], verbs: [get]}
---
{{ include "sickbay.binding" (list . "sickbay-controller" "sickbay-controller") }}
---
# Each remediator brings its own rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sickbay-remediators
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.ext-remediation/aggregate-to-ext-remediation: "true"}
---
{{ include "sickbay.binding" (list . "sickbay-remediators" "sickbay-controller") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sickbay-controller
  namespace: {{ quote .Release.Namespace }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  # For the repair step Job. Whoever may create a Job may run any pod here already.
  - {apiGroups: [""], resources: [pods], verbs: [get, create]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, create, patch, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get, create]}
  - {apiGroups: [""], resources: [services], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [sickbay-pause], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sickbay-controller
  namespace: {{ quote .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sickbay-controller}
subjects: [{kind: ServiceAccount, name: sickbay-controller, namespace: {{ quote .Release.Namespace }}}]
---
# What RBAC cannot express.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sickbay-controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: ["*"], resources: [leases]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], operations: [CREATE, DELETE], resources: [devicetaintrules]}
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:sickbay-controller'
  validations:
    - expression: request.resource.resource != 'leases' || request.namespace in ['{{ .Release.Namespace }}', '{{ $leases }}']
      message: the controller may write Leases only in its own namespace and in {{ $leases }}
      reason: Forbidden
    - expression: request.resource.resource != 'namespaces' || object.metadata.name == '{{ $leases }}'
      message: the controller may create no namespace but {{ $leases }}
      reason: Forbidden
    # It starts and stops the pod of a Job step through that pod's spec.
    - expression: >-
        request.resource.resource != 'pods' || dyn(object).spec == dyn(oldObject).spec ||
        request.namespace == '{{ .Release.Namespace }}' && 'sickbay.dev/repair-job' in oldObject.metadata.?labels.orValue({})
      message: the controller may not change a pod's spec
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'pods' ||
        dyn(oldObject).status.all(key, key == 'conditions' || key in dyn(object).status) &&
        dyn(object).status.all(key, key == 'conditions' || (key in dyn(oldObject).status && dyn(object).status[key] == dyn(oldObject).status[key])) &&
        dyn(object).status.?conditions.orValue([]).filter(it, it.type != 'sickbay.dev/NodeFault') ==
        dyn(oldObject).status.?conditions.orValue([]).filter(it, it.type != 'sickbay.dev/NodeFault')
      message: the controller may change nothing in a pod's status but the condition sickbay.dev/NodeFault
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'devicetaintrules' || request.operation != 'CREATE' ||
        dyn(object).spec.taint.effect == 'NoSchedule' &&
        ['driver', 'pool', 'device'].all(key, dyn(object).spec.?deviceSelector[?key].orValue('') != '')
      message: the controller may taint only one device at a time, and only with NoSchedule
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'devicetaintrules' || request.operation != 'DELETE' ||
        'sickbay.dev/node' in oldObject.metadata.?labels.orValue({})
      message: the controller may delete only its own DeviceTaintRules
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sickbay-controller
spec: {policyName: sickbay-controller, validationActions: [Deny]}
