# Generated from deploy/helm/sickbay by scripts/manifest.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sickbay-host-agents
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sickbay-agent}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sickbay-nvsentinel
rules:
  - {apiGroups: [nvsentinel.nvidia.com], resources: [validationrequests], verbs: [get, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sickbay-nvsentinel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sickbay-nvsentinel}
subjects: [{kind: ServiceAccount, name: sickbay-controller, namespace: "sickbay"}]
