# Generated from api/src by `UPDATE_CRDS=1 cargo test -p sickbay-api`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: healthpolicies.sickbay.dev
spec:
  group: sickbay.dev
  names:
    categories:
    - sickbay
    kind: HealthPolicy
    plural: healthpolicies
    shortNames:
    - hp
    singular: healthpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.quarantined
      name: Quarantined
      type: integer
    - jsonPath: .status.disrupted
      name: Disrupted
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Which faults take which nodes out of service, and how they are repaired,
          validated and returned.
        properties:
          spec:
            description: Every field has a default.
            properties:
              drain:
                default:
                  markGangs: false
                  onTimeout: Hold
                  rules: []
                  stuckTerminating:
                    action: Ignore
                    after: 2m
                  timeout: 30m
                  whenHeld: false
                properties:
                  markGangs:
                    default: false
                    description: Set `sickbay.dev/NodeFault` on the other members of an affected pod's gang too.
                    type: boolean
                  onTimeout:
                    default: Hold
                    description: "Hold: ask a person. Delete: delete the pods that remain, whatever their disruption budgets say."
                    enum:
                    - Hold
                    - Delete
                    type: string
                  rules:
                    default: []
                    description: A pod follows the first rule that selects it. Other pods are evicted at once.
                    items:
                      properties:
                        action:
                          default: Evict
                          description: "Evict: at once. Finish: let the pod end by itself. Notify: annotate it, then let it end by itself."
                          enum:
                          - Evict
                          - Finish
                          - Notify
                          type: string
                        annotations:
                          additionalProperties:
                            type: string
                          default: {}
                          description: "For Notify: annotations to set besides `sickbay.dev/evict-at`."
                          type: object
                        deadline:
                          default: 1h
                          description: "For Finish and Notify: how long after the drain starts the pod is evicted after all."
                          pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                          type: string
                        namespaces:
                          default: []
                          description: Names, or patterns with `*`. Empty selects every namespace.
                          items:
                            type: string
                          type: array
                        podSelector:
                          default: {}
                          description: >-
                            A label selector is a label query over a set of resources. The result of
                            matchLabels and matchExpressions are ANDed. An empty label selector matches all
                            objects. A null label selector matches no objects.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                      type: object
                    type: array
                  stuckTerminating:
                    default:
                      action: Ignore
                      after: 2m
                    description: Pods on a broken GPU or a dead node may never finish terminating.
                    properties:
                      action:
                        default: Ignore
                        description: "Ignore: count it as drained. ForceDelete: remove it from the API. Wait: until the drain times out."
                        enum:
                        - Ignore
                        - ForceDelete
                        - Wait
                        type: string
                      after:
                        default: 2m
                        description: How long after its grace period a pod counts as stuck.
                        pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                        type: string
                    type: object
                  timeout:
                    default: 30m
                    description: How long evictions may take, counted from the latest deadline among the rules.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  whenHeld:
                    default: false
                    description: Drain a node before it is held for a part or an inspection.
                    type: boolean
                type: object
              isolation:
                default: Taint
                description: |-
                  How a session holds its node. Taint: by its rule sets' taints. Cordon: by a guarded cordon. Auto: by the taints
                  where the node's DaemonSets tolerate them, and otherwise by the guarded cordon.
                enum:
                - Taint
                - Cordon
                - Auto
                type: string
              limits:
                default:
                  failuresInARow: 3
                  maxDisrupted: 2%
                  maxQuarantined: 10%
                  maxQuarantinedGPUs: 10%
                  storm:
                    coolDown: 30m
                    minNodes: 20
                    nodes: 2%
                    within: 10m
                  topology: []
                  waitTimeout: 6h
                  windows: []
                properties:
                  failuresInARow:
                    default: 3
                    description: >-
                      A test or repair step that fails on this many nodes in a row is suspect, and
                      stops escalation. 0 turns that off.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  maxDisrupted:
                    default: 2%
                    description: How many nodes may be between the start of a drain and their release.
                    maximum: 1000000.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                    x-kubernetes-int-or-string: true
                  maxQuarantined:
                    default: 10%
                    description: How many of the policy's nodes may be isolated at once.
                    maximum: 1000000.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                    x-kubernetes-int-or-string: true
                  maxQuarantinedGPUs:
                    default: 10%
                    description: "How many GPUs may be out alone at once, under `scope: Device`. They do not count against `maxQuarantined`."
                    maximum: 1000000.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                    x-kubernetes-int-or-string: true
                  storm:
                    default:
                      coolDown: 30m
                      minNodes: 20
                      nodes: 2%
                      within: 10m
                    description: >-
                      The same fault on many nodes at once points away from their hardware, so it
                      stops new disruption.
                    properties:
                      coolDown:
                        default: 30m
                        description: >-
                          How long disruption stays stopped after the last node joined the storm. 0s
                          turns storms off.
                        pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                        type: string
                      minNodes:
                        default: 20
                        description: Fewer nodes than this are never a storm.
                        format: int64
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                      nodes:
                        default: 2%
                        description: How many of the policy's nodes make a storm.
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                        x-kubernetes-int-or-string: true
                      within:
                        default: 10m
                        pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                        type: string
                    type: object
                  topology:
                    default: []
                    description: The same limits for each value of a node label, such as a rack or a zone.
                    items:
                      properties:
                        label:
                          description: Nodes without this label form one group.
                          type: string
                        maxDisrupted:
                          maximum: 1000000.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                          x-kubernetes-int-or-string: true
                        maxQuarantined:
                          maximum: 1000000.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                          x-kubernetes-int-or-string: true
                      required:
                      - label
                      type: object
                    type: array
                  waitTimeout:
                    default: 6h
                    description: >-
                      How long a session waits for a limit, a pause or an approval before it shows as
                      Held.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  windows:
                    default: []
                    description: When drains and repairs may start. With no window, at any time.
                    items:
                      properties:
                        days:
                          description: The days on which the window opens. By default, every day.
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          type: array
                        duration:
                          description: How long it stays open, at most 7d.
                          pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                          type: string
                        start:
                          description: The local time at which it opens, as HH:MM.
                          type: string
                        timeZone:
                          default: UTC
                          description: An IANA name such as Europe/Berlin.
                          type: string
                      required:
                      - duration
                      - start
                      type: object
                    type: array
                type: object
              mode:
                default: Observe
                description: "Observe: report only. Isolate: taint and hold. Repair: the whole cycle."
                enum:
                - Observe
                - Isolate
                - Repair
                type: string
              nodeSelector:
                default: {}
                description: The nodes that this policy covers. Empty selects every node.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              priority:
                default: 0
                description: Where policies overlap, the highest priority wins, then the first name.
                format: int32
                type: integer
              repair:
                default:
                  attemptWindow: 1d
                  daemonSets:
                    ignored: []
                    required:
                    - "*/*nvidia*"
                    - "*/*mofed*"
                    - "*/*node-feature-discovery-worker"
                    - "*/*sickbay-agent"
                  driverUpgradeTimeout: 45m
                  holdAutoscaler: false
                  maxAttempts: 4
                  steps:
                  - action: Reboot
                    needsApproval: false
                    timeout: 20m
                  waitForIdle: 0s
                properties:
                  attemptWindow:
                    default: 1d
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  daemonSets:
                    default:
                      ignored: []
                      required:
                      - "*/*nvidia*"
                      - "*/*mofed*"
                      - "*/*node-feature-discovery-worker"
                      - "*/*sickbay-agent"
                    description: >-
                      The DaemonSets that must be able to return under the session's taints, as
                      `namespace/name` patterns with `*`.
                    properties:
                      ignored:
                        default: []
                        description: Never required.
                        items:
                          type: string
                        type: array
                      required:
                        default:
                        - "*/*nvidia*"
                        - "*/*mofed*"
                        - "*/*node-feature-discovery-worker"
                        - "*/*sickbay-agent"
                        description: >-
                          Besides those that select on a `nvidia.com/gpu.deploy.*` label, which always
                          count.
                        items:
                          type: string
                        type: array
                    type: object
                  driverUpgradeTimeout:
                    default: 45m
                    description: |-
                      How long a session waits for a driver upgrade that the GPU Operator has begun on its node. The upgrade is then
                      put off until the release; or, where only `isolation: Taint` holds the node, the session shows as Held.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  holdAutoscaler:
                    default: false
                    description: Keep Cluster Autoscaler and Karpenter from deleting an isolated node.
                    type: boolean
                  maxAttempts:
                    default: 4
                    description: How many repairs one node may have within `attemptWindow`, across sessions.
                    format: int64
                    maximum: 16.0
                    minimum: 1.0
                    type: integer
                  relapses:
                    description: Hold a node or a GPU that keeps failing although each repair worked.
                    nullable: true
                    properties:
                      count:
                        description: >-
                          The fault that makes this many, itself included, is held for a person instead
                          of being repaired.
                        format: int64
                        maximum: 16.0
                        minimum: 2.0
                        type: integer
                      within:
                        pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                        type: string
                    required:
                    - count
                    - within
                    type: object
                  rolloutJobs:
                    description: What a rollout may run on each drained node before its reboot.
                    items:
                      description: >-
                        A container that changes the node's kernel or firmware, say. Give `image` or
                        `podTemplate`.
                      properties:
                        command:
                          description: The first container's command.
                          items:
                            type: string
                          type: array
                        image:
                          description: The first container's image.
                          nullable: true
                          type: string
                        name:
                          type: string
                        podTemplate:
                          description: A full pod template, for privileges and the host's files.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        timeout:
                          default: 20m
                          pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 8
                    type: array
                  steps:
                    default:
                    - action: Reboot
                      needsApproval: false
                      timeout: 20m
                    description: >-
                      Weakest first. A session enters at the first step strong enough for its fault,
                      and climbs when a step fails.
                    items:
                      properties:
                        action:
                          enum:
                          - ResetGpu
                          - Reboot
                          - PowerCycle
                          - External
                          - Job
                          - ReplaceNode
                          type: string
                        job:
                          description: "For Job: the site's own container."
                          nullable: true
                          properties:
                            command:
                              description: The first container's command.
                              items:
                                type: string
                              type: array
                            image:
                              description: The first container's image.
                              nullable: true
                              type: string
                            onNode:
                              default: false
                              description: Run on the drained node itself. Otherwise the pod runs on any other node.
                              type: boolean
                            podTemplate:
                              description: A full pod template, for a service account, Secrets or privileges.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            reboots:
                              default: false
                              description: The step succeeds only once the agent has also reported a new boot.
                              type: boolean
                          type: object
                        needsApproval:
                          default: false
                          description: Wait until a person sets the Quarantine's `spec.approve` to this step's action.
                          type: boolean
                        redfish:
                          description: For PowerCycle.
                          nullable: true
                          properties:
                            address:
                              description: >-
                                The BMC's https URL, in which `{node}` stands for the node's name. An address
                                in the Secret wins.
                              nullable: true
                              type: string
                            secretName:
                              description: |-
                                A Secret in the controller's namespace with `username`, `password`, and optionally `ca.crt`, `sha256` and
                                `address`. A key prefixed with a node's name and a dot holds for that node alone.
                              type: string
                          required:
                          - secretName
                          type: object
                        replace:
                          description: For ReplaceNode.
                          nullable: true
                          properties:
                            maxPerDay:
                              default: 10%
                              description: How many of the policy's nodes may be replaced within 24 hours.
                              maximum: 1000000.0
                              minimum: 0.0
                              nullable: true
                              pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                              x-kubernetes-int-or-string: true
                            platform:
                              description: >-
                                Who is asked for another machine. The chart's `replaceNode` must grant the
                                right to ask it.
                              enum:
                              - Karpenter
                              - ClusterAPI
                              - GKE
                              - HyperPod
                              - EKS
                              type: string
                          required:
                          - platform
                          type: object
                        template:
                          description: "For External: a remediation template, as NodeHealthCheck takes it."
                          nullable: true
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              description: Absent for a cluster-scoped kind.
                              nullable: true
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        timeout:
                          default: 20m
                          description: How long the step may take, until the agent reports back.
                          pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                          type: string
                      required:
                      - action
                      type: object
                    maxItems: 8
                    type: array
                  waitForIdle:
                    default: 0s
                    description: "While one GPU is out alone: how long a repair that needs the whole node waits for the other GPUs to be free."
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                type: object
              ruleSets:
                default:
                - cordon:
                    shouldCordon: false
                  match: fault.fatal
                  name: fatal
                  taint:
                    effect: NoSchedule
                    key: sickbay.dev/quarantined
                    value: fault
                description: What opens a session. A fault belongs to the first rule set that matches it.
                items:
                  properties:
                    cordon:
                      default:
                        shouldCordon: false
                      properties:
                        shouldCordon:
                          default: false
                          description: Cordon the node as well as tainting it.
                          type: boolean
                      type: object
                    drain:
                      description: Replaces the policy's drain.
                      nullable: true
                      properties:
                        markGangs:
                          default: false
                          description: Set `sickbay.dev/NodeFault` on the other members of an affected pod's gang too.
                          type: boolean
                        onTimeout:
                          default: Hold
                          description: "Hold: ask a person. Delete: delete the pods that remain, whatever their disruption budgets say."
                          enum:
                          - Hold
                          - Delete
                          type: string
                        rules:
                          default: []
                          description: A pod follows the first rule that selects it. Other pods are evicted at once.
                          items:
                            properties:
                              action:
                                default: Evict
                                description: "Evict: at once. Finish: let the pod end by itself. Notify: annotate it, then let it end by itself."
                                enum:
                                - Evict
                                - Finish
                                - Notify
                                type: string
                              annotations:
                                additionalProperties:
                                  type: string
                                default: {}
                                description: "For Notify: annotations to set besides `sickbay.dev/evict-at`."
                                type: object
                              deadline:
                                default: 1h
                                description: "For Finish and Notify: how long after the drain starts the pod is evicted after all."
                                pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                                type: string
                              namespaces:
                                default: []
                                description: Names, or patterns with `*`. Empty selects every namespace.
                                items:
                                  type: string
                                type: array
                              podSelector:
                                default: {}
                                description: >-
                                  A label selector is a label query over a set of resources. The result of
                                  matchLabels and matchExpressions are ANDed. An empty label selector matches all
                                  objects. A null label selector matches no objects.
                                properties:
                                  matchExpressions:
                                    description: >-
                                      matchExpressions is a list of label selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: >-
                                        A label selector requirement is a selector that contains values, a key, and an
                                        operator that relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the selector applies to.
                                          type: string
                                        operator:
                                          description: >-
                                            operator represents a key's relationship to a set of values. Valid operators
                                            are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: >-
                                            values is an array of string values. If the operator is In or NotIn, the values
                                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                            array must be empty. This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: >-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                      "key", the operator is "In", and the values array contains only "value". The
                                      requirements are ANDed.
                                    type: object
                                type: object
                            type: object
                          type: array
                        stuckTerminating:
                          default:
                            action: Ignore
                            after: 2m
                          description: Pods on a broken GPU or a dead node may never finish terminating.
                          properties:
                            action:
                              default: Ignore
                              description: "Ignore: count it as drained. ForceDelete: remove it from the API. Wait: until the drain times out."
                              enum:
                              - Ignore
                              - ForceDelete
                              - Wait
                              type: string
                            after:
                              default: 2m
                              description: How long after its grace period a pod counts as stuck.
                              pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                              type: string
                          type: object
                        timeout:
                          default: 30m
                          description: How long evictions may take, counted from the latest deadline among the rules.
                          pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                          type: string
                        whenHeld:
                          default: false
                          description: Drain a node before it is held for a part or an inspection.
                          type: boolean
                      type: object
                    match:
                      description: A CEL expression over `fault` and `node`.
                      maxLength: 2048
                      nullable: true
                      type: string
                    name:
                      type: string
                    nodeConditions:
                      description: >-
                        Node conditions, any one of which opens a session once it has lasted long
                        enough.
                      items:
                        properties:
                          duration:
                            default: 5m
                            description: How long the condition must have had this status.
                            pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                            type: string
                          status:
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          type:
                            type: string
                        required:
                        - status
                        - type
                        type: object
                      type: array
                    repair:
                      description: Replaces the policy's repair steps. With no steps the node is only validated.
                      nullable: true
                      properties:
                        steps:
                          items:
                            properties:
                              action:
                                enum:
                                - ResetGpu
                                - Reboot
                                - PowerCycle
                                - External
                                - Job
                                - ReplaceNode
                                type: string
                              job:
                                description: "For Job: the site's own container."
                                nullable: true
                                properties:
                                  command:
                                    description: The first container's command.
                                    items:
                                      type: string
                                    type: array
                                  image:
                                    description: The first container's image.
                                    nullable: true
                                    type: string
                                  onNode:
                                    default: false
                                    description: Run on the drained node itself. Otherwise the pod runs on any other node.
                                    type: boolean
                                  podTemplate:
                                    description: A full pod template, for a service account, Secrets or privileges.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  reboots:
                                    default: false
                                    description: The step succeeds only once the agent has also reported a new boot.
                                    type: boolean
                                type: object
                              needsApproval:
                                default: false
                                description: Wait until a person sets the Quarantine's `spec.approve` to this step's action.
                                type: boolean
                              redfish:
                                description: For PowerCycle.
                                nullable: true
                                properties:
                                  address:
                                    description: >-
                                      The BMC's https URL, in which `{node}` stands for the node's name. An address
                                      in the Secret wins.
                                    nullable: true
                                    type: string
                                  secretName:
                                    description: |-
                                      A Secret in the controller's namespace with `username`, `password`, and optionally `ca.crt`, `sha256` and
                                      `address`. A key prefixed with a node's name and a dot holds for that node alone.
                                    type: string
                                required:
                                - secretName
                                type: object
                              replace:
                                description: For ReplaceNode.
                                nullable: true
                                properties:
                                  maxPerDay:
                                    default: 10%
                                    description: How many of the policy's nodes may be replaced within 24 hours.
                                    maximum: 1000000.0
                                    minimum: 0.0
                                    nullable: true
                                    pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                                    x-kubernetes-int-or-string: true
                                  platform:
                                    description: >-
                                      Who is asked for another machine. The chart's `replaceNode` must grant the
                                      right to ask it.
                                    enum:
                                    - Karpenter
                                    - ClusterAPI
                                    - GKE
                                    - HyperPod
                                    - EKS
                                    type: string
                                required:
                                - platform
                                type: object
                              template:
                                description: "For External: a remediation template, as NodeHealthCheck takes it."
                                nullable: true
                                properties:
                                  apiVersion:
                                    type: string
                                  kind:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    description: Absent for a cluster-scoped kind.
                                    nullable: true
                                    type: string
                                required:
                                - apiVersion
                                - kind
                                - name
                                type: object
                              timeout:
                                default: 20m
                                description: How long the step may take, until the agent reports back.
                                pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                                type: string
                            required:
                            - action
                            type: object
                          maxItems: 8
                          type: array
                      required:
                      - steps
                      type: object
                    scope:
                      description: "Node, the default: take out the whole node. Device: take out only the faulty GPU, where that is safe."
                      enum:
                      - Node
                      - Device
                      - null
                      nullable: true
                      type: string
                    taint:
                      default:
                        effect: NoSchedule
                        key: sickbay.dev/quarantined
                        value: fault
                      properties:
                        effect:
                          default: NoSchedule
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        value:
                          type: string
                      required:
                      - key
                      type: object
                    tests:
                      description: The names of the tests to run. By default, all of the policy's.
                      items:
                        type: string
                      nullable: true
                      type: array
                    threshold:
                      description: Open a session only when matching faults occur this often.
                      nullable: true
                      properties:
                        count:
                          format: int64
                          maximum: 16.0
                          minimum: 1.0
                          type: integer
                        within:
                          pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                          type: string
                      required:
                      - count
                      - within
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
              validation:
                default:
                  borrowIdleNodes: true
                  gpuResource: nvidia.com/gpu
                  maxConcurrent: 50
                  prePull:
                    enabled: false
                    helperImage: docker.io/library/busybox:1.37-musl
                  queueTimeout: 2h
                  readyTimeout: 20m
                  reportTimeout: 5m
                  retainTaints: false
                  schedulingGate:
                    cordon:
                      remove: false
                    taints: []
                  settle: 30s
                  startRetries: 2
                  startTimeout: 10m
                  tests: []
                properties:
                  borrowIdleNodes:
                    default: true
                    description: >-
                      Let a healthy node whose GPUs are free be the partner in a test of several
                      nodes.
                    type: boolean
                  draDriver:
                    description: "Where GPUs come through DRA: the driver, such as gpu.nvidia.com, whose devices the tests wait for."
                    nullable: true
                    type: string
                  gpuResource:
                    default: nvidia.com/gpu
                    description: The extended resource that the device plugin advertises.
                    type: string
                  idle:
                    description: Test nodes whose GPUs are free, every so often.
                    nullable: true
                    properties:
                      every:
                        default: 1d
                        description: How long after its last pass a node is due again.
                        pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                        type: string
                      idleFor:
                        default: 15m
                        description: >-
                          How long a node's GPUs must have been free. Keep it above the time after which
                          an autoscaler removes the node.
                        pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                        type: string
                      maxConcurrent:
                        default: 5%
                        description: How many of the policy's nodes may be under idle tests at once.
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                        x-kubernetes-int-or-string: true
                      tests:
                        default: []
                        description: The names of the tests to run. By default, all of the policy's.
                        items:
                          type: string
                        maxItems: 16
                        type: array
                    type: object
                  maxConcurrent:
                    default: 50
                    description: >-
                      Tests start on a node only while fewer nodes than this are under test,
                      fleet-wide.
                    format: int64
                    maximum: 4294967295
                    minimum: 1.0
                    type: integer
                  prePull:
                    default:
                      enabled: false
                      helperImage: docker.io/library/busybox:1.37-musl
                    description: A DaemonSet that keeps the tests' images on every selected node.
                    properties:
                      enabled:
                        default: false
                        type: boolean
                      helperImage:
                        default: docker.io/library/busybox:1.37-musl
                        description: An image with `cp` and a static `/bin/busybox`.
                        type: string
                    type: object
                  queueTimeout:
                    default: 2h
                    description: >-
                      How long a node may wait for its turn, or for partners in a test of several
                      nodes.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  readyTimeout:
                    default: 20m
                    description: How long a node may take to become Ready and clean, with its GPUs allocatable.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  reportTimeout:
                    default: 5m
                    description: How long the agent may take to show the node clean after the tests pass.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  retainTaints:
                    default: false
                    description: >-
                      Keep the session's taints until validation passes. Otherwise they go at the
                      hand-off, and only a cordon stays.
                    type: boolean
                  runtimeClassName:
                    description: >-
                      The RuntimeClass of every test whose podTemplate names none. Needed where the
                      default runtime injects no GPUs.
                    nullable: true
                    type: string
                  schedulingGate:
                    default:
                      cordon:
                        remove: false
                      taints: []
                    description: >-
                      What others put on a node to keep work off it until it is validated. Sickbay
                      never applies it.
                    properties:
                      cordon:
                        default:
                          remove: false
                        properties:
                          remove:
                            default: false
                            description: Whether a pass lifts a cordon, whoever applied it.
                            type: boolean
                        type: object
                      taints:
                        default: []
                        description: Test pods tolerate these.
                        items:
                          properties:
                            effect:
                              default: NoSchedule
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              type: string
                            remove:
                              default: false
                              description: >-
                                Whether a pass lifts it, whoever applied it. False keeps it even when it is the
                                session's own.
                              type: boolean
                            validateNewNodes:
                              default: false
                              description: "This is a start-up taint: Sickbay validates each node that carries it, without being asked."
                              type: boolean
                            value:
                              type: string
                          required:
                          - key
                          type: object
                        type: array
                    type: object
                  settle:
                    default: 30s
                    description: How long the node must be clean in its present boot before tests start.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  startRetries:
                    default: 2
                    description: How many more times a test that could not run is launched.
                    format: int64
                    maximum: 10.0
                    minimum: 0.0
                    type: integer
                  startTimeout:
                    default: 10m
                    description: How long a test's pod may take to start.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  tests:
                    default: []
                    description: Run one after another on each node.
                    items:
                      description: >-
                        Something that must succeed on the node. Give `image`, `podTemplate`, `preset`
                        or `nvsentinel`.
                      properties:
                        allGPUs:
                          default: false
                          description: >-
                            Give the first container all of the node's GPUs. A preset gets them anyway,
                            unless its podTemplate asks for some.
                          type: boolean
                        command:
                          description: The first container's command.
                          items:
                            type: string
                          type: array
                        expect:
                          description: What the figures that it reports must be.
                          items:
                            description: A test that passes in every other way fails if one of these is not met.
                            properties:
                              lowerIsBetter:
                                default: false
                                description: For the tolerances, where the figure is a time or a temperature.
                                type: boolean
                              max:
                                description: The ceiling.
                                format: double
                                nullable: true
                                type: number
                              measurement:
                                description: The name under which the test reports the figure.
                                type: string
                              min:
                                description: The floor, in the unit that the test reports.
                                format: double
                                nullable: true
                                type: number
                              minPeers:
                                default: 5
                                description: With fewer like nodes than this, `peerTolerance` gives no verdict.
                                format: int64
                                maximum: 1000.0
                                minimum: 3.0
                                type: integer
                              pastTolerance:
                                description: How much worse than the median of the node's own last passes it may be.
                                nullable: true
                                pattern: ^([1-9][0-9]?(\.[0-9])?|0\.[1-9])%$
                                type: string
                              peerTolerance:
                                description: How much worse than the median of like nodes it may be, such as 10%.
                                nullable: true
                                pattern: ^([1-9][0-9]?(\.[0-9])?|0\.[1-9])%$
                                type: string
                            required:
                            - measurement
                            type: object
                          maxItems: 8
                          type: array
                        image:
                          description: The first container's image.
                          nullable: true
                          type: string
                        name:
                          type: string
                        nodes:
                          default: 1
                          description: >-
                            How many nodes must run it together. Nodes that would be left over join the
                            last batch.
                          format: int64
                          maximum: 32.0
                          minimum: 1.0
                          type: integer
                        nvsentinel:
                          description: Hand the node to NVSentinel's lifecycle-manager instead of running a Job.
                          nullable: true
                          properties:
                            tests:
                              default: []
                              description: Names of NVSentinel's tests. By default, its default tests.
                              items:
                                type: string
                              type: array
                          type: object
                        podTemplate:
                          description: A full pod template. Sickbay adds the node, tolerations and labels.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        preset:
                          description: A ready-made test, which fills in what the other fields leave out.
                          enum:
                          - NvidiaSmi
                          - DcgmDiag
                          - Nccl
                          - NcclTests
                          - NvBandwidth
                          - null
                          nullable: true
                          type: string
                        retries:
                          default: 0
                          description: How many more times a test that failed is run.
                          format: int64
                          maximum: 10.0
                          minimum: 0.0
                          type: integer
                        timeout:
                          default: 10m
                          description: How long it may run. Running longer is a failure.
                          pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                          type: string
                        topologyKey:
                          description: "With `nodes`: a node label, such as nvidia.com/gpu.clique. Only nodes with the same value run it together."
                          nullable: true
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                type: object
            type: object
          status:
            nullable: true
            properties:
              conditions:
                default: []
                description: Valid, Warning, AgentsReporting, Paused, Storm and Suspect.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              disrupted:
                default: 0
                format: int64
                minimum: 0.0
                type: integer
              failedNodeCount:
                default: 0
                description: Nodes on which a rule set cannot be evaluated at the moment.
                format: int64
                minimum: 0.0
                type: integer
              failedNodes:
                default: []
                description: The first of those nodes.
                items:
                  properties:
                    message:
                      type: string
                    nodeName:
                      type: string
                    reason:
                      type: string
                  required:
                  - message
                  - nodeName
                  - reason
                  type: object
                type: array
              held:
                default: 0
                format: int64
                minimum: 0.0
                type: integer
              history:
                description: >-
                  The controller's settings for closed sessions, which are the same for every
                  policy.
                nullable: true
                properties:
                  age:
                    default: 30d
                    description: How long a closed session is kept.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                  perNode:
                    default: 20
                    description: How many are kept for each node.
                    format: int64
                    minimum: 0.0
                    type: integer
                  prunedBefore:
                    description: "Present once `age` has been raised: sessions that closed before this time had been deleted by then."
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  rackLabel:
                    default: topology.kubernetes.io/rack
                    description: The Node label that names a rack, in metrics and reports.
                    type: string
                type: object
              incident:
                description: The storm that stops new disruption.
                nullable: true
                properties:
                  cause:
                    description: What the nodes have in common.
                    type: string
                  coolsDownAt:
                    format: date-time
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  nodes:
                    format: int64
                    minimum: 0.0
                    type: integer
                  startedAt:
                    format: date-time
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                required:
                - cause
                - coolsDownAt
                - nodes
                - startedAt
                type: object
              maxDisrupted:
                default: 0
                description: "`limits.maxDisrupted` as a count."
                format: int64
                minimum: 0.0
                type: integer
              maxQuarantined:
                default: 0
                description: "`limits.maxQuarantined` as a count."
                format: int64
                minimum: 0.0
                type: integer
              nodes:
                default: 0
                description: Nodes for which this is the winning policy.
                format: int64
                minimum: 0.0
                type: integer
              observedGeneration:
                default: 0
                format: int64
                type: integer
              pending:
                default: 0
                description: Open sessions that have not isolated their node.
                format: int64
                minimum: 0.0
                type: integer
              quarantined:
                default: 0
                format: int64
                minimum: 0.0
                type: integer
              quarantinedGPUs:
                default: 0
                description: GPUs that are out alone, on nodes that are otherwise in service.
                format: int64
                minimum: 0.0
                type: integer
              silentAgents:
                default: 0
                format: int64
                minimum: 0.0
                type: integer
              suspects:
                description: The tests and repair steps that fail on node after node, and so stop escalation.
                items:
                  properties:
                    kind:
                      default: Test
                      description: Test, Step or PlannedReboot.
                      type: string
                    lastFailedAt:
                      default: "1970-01-01T00:00:00Z"
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    name:
                      default: ""
                      description: The test's name, or the step's action.
                      type: string
                    nodeCount:
                      default: 0
                      description: On how many nodes it has failed since it last succeeded.
                      format: int64
                      minimum: 0.0
                      type: integer
                    nodes:
                      default: []
                      description: The first of those nodes.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
            type: object
        required:
        - spec
        title: HealthPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
