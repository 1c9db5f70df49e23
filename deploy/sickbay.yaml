# Apply deploy/crds first, and replace the image.
apiVersion: v1
kind: Namespace
metadata:
  name: sickbay
  labels: {pod-security.kubernetes.io/enforce: privileged}
# Generated from deploy/helm/sickbay by scripts/manifest.
---
# Below Cluster Autoscaler's cutoff of -10, so these pods neither keep a node nor ask for one.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: sickbay-preemptible
description: Tests of idle nodes, which give way to every other pod.
value: -1000000
preemptionPolicy: Never
---
# GKE admits pods of these classes only where a quota names them. This one sets no limit, so the API server need not
# update it for every agent that starts.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sickbay-critical-pods
  namespace: "sickbay"
spec:
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: ["system-node-critical","system-cluster-critical"]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sickbay-controller
  namespace: "sickbay"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sickbay-controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sickbay-agent
  namespace: "sickbay"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sickbay-controller
  namespace: "sickbay"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sickbay-agent
  namespace: "sickbay"
data:
  agent.yaml: "{}"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sickbay-agent
rules:
  - {apiGroups: [sickbay.dev], resources: [nodehealths], verbs: [list, watch]}
  - {apiGroups: [sickbay.dev], resources: [nodehealths/status], verbs: [update]}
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
  - {apiGroups: [""], resources: [namespaces], resourceNames: ["medik8s-leases"], verbs: [get]}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sickbay-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sickbay-agent}
subjects: [{kind: ServiceAccount, name: sickbay-agent, namespace: "sickbay"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sickbay-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sickbay-controller}
subjects: [{kind: ServiceAccount, name: sickbay-controller, namespace: "sickbay"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sickbay-remediators
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sickbay-remediators}
subjects: [{kind: ServiceAccount, name: sickbay-controller, namespace: "sickbay"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sickbay-controller
  namespace: "sickbay"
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
kind: Role
metadata:
  name: sickbay-scc-nonroot-v2
  namespace: "sickbay"
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sickbay-scc-privileged
  namespace: "sickbay"
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sickbay-controller
  namespace: "sickbay"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sickbay-controller}
subjects: [{kind: ServiceAccount, name: sickbay-controller, namespace: "sickbay"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sickbay-scc-nonroot-v2
  namespace: "sickbay"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sickbay-scc-nonroot-v2}
subjects:
  - {kind: ServiceAccount, name: sickbay-controller, namespace: "sickbay"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sickbay-scc-privileged
  namespace: "sickbay"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sickbay-scc-privileged}
subjects:
  - {kind: ServiceAccount, name: sickbay-agent, namespace: "sickbay"}
  - {kind: ServiceAccount, name: default, namespace: "sickbay"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sickbay-agent
  namespace: "sickbay"
  labels:
    app.kubernetes.io/name: sickbay-agent
    app.kubernetes.io/part-of: sickbay
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sickbay-agent
  updateStrategy:
    # Nodes that are down count as unavailable, and would stall a rollout of one at a time.
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sickbay-agent
        app.kubernetes.io/part-of: sickbay
      annotations:
        sickbay.dev/config-digest: 44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a
    spec:
      enableServiceLinks: false
      serviceAccountName: sickbay-agent
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{operator: Exists}]
      hostPID: true
      containers:
        - name: agent
          image: "sickbay:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [sickbay-agent]
          args:
            - --host-root=/host
            - --config=/etc/sickbay/agent.yaml
            - --listen=[::]:9781
            - --reboot-method=systemd
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: SICKBAY_LOG_FORMAT, value: text}
          ports: [{name: metrics, containerPort: 9781}]
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            # A sick node is slow, and a restart would not help.
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources: {"requests":{"cpu":"10m","memory":"32Mi"}}
          # The default is in /dev, which may be the host's.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          # Kubernetes has no narrower way to let a container open /dev/kmsg.
          securityContext: {"privileged":true,"readOnlyRootFilesystem":true,"runAsUser":0}
          volumeMounts:
            - {name: config, mountPath: /etc/sickbay, readOnly: true}
            - {name: state, mountPath: /var/lib/sickbay}
            - {name: lock, mountPath: /host/run/sickbay}
            # The directory, since the kubelet makes a new socket each time it starts.
            - {name: pod-resources, mountPath: /host/var/lib/kubelet/pod-resources, readOnly: true}
            - name: host-dev
              mountPath: /host/dev
              readOnly: true
            - name: host-proc
              mountPath: /host/proc
              readOnly: true
            - name: host-run-log
              mountPath: /host/run/log
              readOnly: true
            - name: host-run-nvidia
              mountPath: /host/run/nvidia
              readOnly: true
              # The driver's container mounts its files here after the agent has started.
              mountPropagation: HostToContainer
            - name: host-sys
              mountPath: /host/sys
              readOnly: true
            - name: host-usr
              mountPath: /host/usr
              readOnly: true
            - name: host-var-lib-systemd-pstore
              mountPath: /host/var/lib/systemd/pstore
              readOnly: true
            - name: host-var-log
              mountPath: /host/var/log
              readOnly: true
            # The driver's devices may appear after the agent has started.
            - {name: devices, mountPath: /dev}
      volumes:
        - {name: config, configMap: {name: sickbay-agent}}
        - {name: state, hostPath: {path: "/var/lib/sickbay", type: DirectoryOrCreate}}
        - {name: lock, hostPath: {path: /run/sickbay, type: DirectoryOrCreate}}
        - {name: pod-resources, hostPath: {path: "/var/lib/kubelet/pod-resources", type: DirectoryOrCreate}}
        - {name: host-dev, hostPath: {path: /dev, type: Directory}}
        - {name: host-proc, hostPath: {path: /proc, type: Directory}}
        - {name: host-run-log, hostPath: {path: /run/log, type: DirectoryOrCreate}}
        - {name: host-run-nvidia, hostPath: {path: /run/nvidia, type: DirectoryOrCreate}}
        - {name: host-sys, hostPath: {path: /sys, type: Directory}}
        - {name: host-usr, hostPath: {path: /usr, type: Directory}}
        - {name: host-var-lib-systemd-pstore, hostPath: {path: /var/lib/systemd/pstore, type: DirectoryOrCreate}}
        - {name: host-var-log, hostPath: {path: /var/log, type: Directory}}
        - {name: devices, hostPath: {path: /dev, type: Directory}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sickbay-controller
  namespace: "sickbay"
  labels:
    app.kubernetes.io/name: sickbay-controller
    app.kubernetes.io/part-of: sickbay
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: sickbay-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sickbay-controller
        app.kubernetes.io/part-of: sickbay
    spec:
      enableServiceLinks: false
      serviceAccountName: sickbay-controller
      priorityClassName: "system-cluster-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      securityContext: {"runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: sickbay-controller
              topologyKey: kubernetes.io/hostname
            weight: 100
      tolerations:
        - {key: "sickbay.dev/quarantined", operator: Exists}
        - {key: "node.kubernetes.io/unschedulable", operator: Exists}
      containers:
        - name: controller
          image: "sickbay:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [sickbay-controller]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: SICKBAY_LOG_FORMAT, value: text}
          resources: {"requests":{"cpu":"200m","memory":"128Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          args:
            - --leader-elect
            - --listen=[::]:9780
            - --history-age=30d
            - --history-per-node=20
            - --rack-label=topology.kubernetes.io/rack
            - --heartbeats-per-minute=1080
          ports: [{name: metrics, containerPort: 9780}]
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            # A sick node is slow, and a restart would not help.
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
---
# Only a template for `kubectl create job --from`. It is no Helm hook, because it releases nodes that may be faulty.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sickbay-uninstall
  namespace: "sickbay"
spec:
  suspend: true
  schedule: "0 0 31 2 *"
  jobTemplate:
    spec:
      ttlSecondsAfterFinished: 3600
      template:
        metadata:
          labels:
            app.kubernetes.io/name: sickbay-uninstall
            app.kubernetes.io/part-of: sickbay
        spec:
          enableServiceLinks: false
          serviceAccountName: sickbay-controller
          priorityClassName: "system-cluster-critical"
          nodeSelector: {"kubernetes.io/os":"linux"}
          securityContext: {"runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
          affinity:
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
              - podAffinityTerm:
                  labelSelector:
                    matchLabels:
                      app.kubernetes.io/name: sickbay-controller
                  topologyKey: kubernetes.io/hostname
                weight: 100
          tolerations:
            - {key: "sickbay.dev/quarantined", operator: Exists}
            - {key: "node.kubernetes.io/unschedulable", operator: Exists}
          restartPolicy: OnFailure
          containers:
            - name: uninstall
              image: "sickbay:0.1.0"
              imagePullPolicy: IfNotPresent
              command: [sickbay-controller]
              env:
                - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
                - {name: SICKBAY_LOG_FORMAT, value: text}
              resources: {"requests":{"cpu":"200m","memory":"128Mi"}}
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
              args:
                - --leader-elect
                - --uninstall
                - --history-age=30d
                - --history-per-node=20
                - --rack-label=topology.kubernetes.io/rack
                - --heartbeats-per-minute=1080
---
apiVersion: sickbay.dev/v1alpha1
kind: HealthPolicy
metadata:
  name: "gpu"
spec:
  isolation: Auto
  mode: Observe
  nodeSelector:
    matchLabels:
      nvidia.com/gpu.present: "true"
  repair:
    relapses:
      count: 3
      within: 7d
  validation:
    retainTaints: true
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sickbay-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [sickbay.dev], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
  matchConditions:
    - name: is-an-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:sickbay:sickbay-agent'
        || 'system:nodes' in request.userInfo.?groups.orValue([])
  variables:
    - name: speaksFor
      expression: >-
        request.userInfo.username.startsWith('system:node:')
        ? [request.userInfo.username.substring(size('system:node:'))]
        : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
  validations:
    - expression: >-
        request.resource.resource == 'nodehealths' && request.?subResource.orValue('') == 'status'
        && variables.speaksFor == [request.name]
      message: an agent may write only the status of its own node's NodeHealth
      reason: Forbidden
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
      expression: request.userInfo.username == 'system:serviceaccount:sickbay:sickbay-controller'
  validations:
    - expression: request.resource.resource != 'leases' || request.namespace in ['sickbay', 'medik8s-leases']
      message: the controller may write Leases only in its own namespace and in medik8s-leases
      reason: Forbidden
    - expression: request.resource.resource != 'namespaces' || object.metadata.name == 'medik8s-leases'
      message: the controller may create no namespace but medik8s-leases
      reason: Forbidden
    # It starts and stops the pod of a Job step through that pod's spec.
    - expression: >-
        request.resource.resource != 'pods' || dyn(object).spec == dyn(oldObject).spec ||
        request.namespace == 'sickbay' && 'sickbay.dev/repair-job' in oldObject.metadata.?labels.orValue({})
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
# Keeps the cordon on a node that a session holds. It goes by no identity: whoever removes the label may uncordon.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sickbay-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    # With this selector, the API server evaluates nothing for any other Node.
    objectSelector:
      matchExpressions: [{key: sickbay.dev/held, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  variables:
    - name: isUnprotected
      expression: "'sickbay.dev/held' in object.metadata.?labels.orValue({}) && !object.?spec.?unschedulable.orValue(false)"
    - name: wasUnprotected
      expression: "'sickbay.dev/held' in oldObject.metadata.?labels.orValue({}) && !oldObject.?spec.?unschedulable.orValue(false)"
  validations:
    # A Node that was uncordoned before this policy existed stays writable. Adding the label without a cordon is
    # refused, which is how the controller tries the guard on a node that it has not cordoned yet.
    - expression: "!variables.isUnprotected || variables.wasUnprotected"
      messageExpression: >-
        'Sickbay holds this node, so it stays cordoned. To see why: sickbay explain ' + object.metadata.name
        + '. To release it: sickbay release ' + object.metadata.name
        + '. If the controller is down, remove the label sickbay.dev/held first'
      message: Sickbay holds this node, so it stays cordoned. Release it with sickbay release
      reason: Forbidden
---
# Whom the controller may ask for another machine. Three platforms are asked through the Node, which it may write anyway.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sickbay-controller-replace
  annotations:
    sickbay.dev/replace-node: ""
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
      - {apiGroups: [karpenter.sh], apiVersions: ["*"], operations: [DELETE], resources: [nodeclaims]}
      - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [machines]}
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:sickbay:sickbay-controller'
  variables:
    - {name: platforms, expression: "''.split(',')"}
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
        variables.oldLabels[?'karpenter.sh/nodepool'].orValue('') in []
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
  name: sickbay-agent
spec: {policyName: sickbay-agent, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sickbay-controller
spec: {policyName: sickbay-controller, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sickbay-guard
spec: {policyName: sickbay-guard, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sickbay-controller-replace
spec: {policyName: sickbay-controller-replace, validationActions: [Deny]}
