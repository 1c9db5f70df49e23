# Generated from api/src by `UPDATE_CRDS=1 cargo test -p sickbay-api`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quarantines.sickbay.dev
spec:
  group: sickbay.dev
  names:
    categories:
    - sickbay
    kind: Quarantine
    plural: quarantines
    shortNames:
    - qn
    singular: quarantine
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.outcome
      name: Outcome
      type: string
    - jsonPath: .spec.origin.cause
      name: Cause
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.isolation.heldBy
      name: Held By
      priority: 1
      type: string
    - jsonPath: .status.scope.extent
      name: Scope
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One session that takes a node out of service and returns it. Deleting an open
          one releases the node.
        properties:
          spec:
            description: >-
              The node, and a person's requests. With only `nodeName`, the node is drained
              and held for maintenance.
            properties:
              approve:
                description: Approves the next step with this action. The controller clears it.
                enum:
                - ResetGpu
                - Reboot
                - PowerCycle
                - External
                - Job
                - ReplaceNode
                - null
                nullable: true
                type: string
              drill:
                description: >-
                  Go through the policy's taint, drain, first repair and tests for a made-up
                  fault, whatever its mode.
                type: boolean
              job:
                description: "With `reboot`: one of the policy's `repair.rolloutJobs`, to run on the drained node before the reboot."
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              nodeName:
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: nodeName is immutable
                  rule: self == oldSelf
              origin:
                description: Set by the controller on the sessions that it opens.
                nullable: true
                properties:
                  cause:
                    description: >-
                      The fault without its place, such as `Xid 79`. Sessions with one cause can make
                      a storm.
                    type: string
                  nodeUID:
                    type: string
                  policy:
                    type: string
                  ruleSet:
                    type: string
                required:
                - cause
                - nodeUID
                - policy
                - ruleSet
                type: object
                x-kubernetes-validations:
                - message: origin is immutable
                  rule: self == oldSelf
              reason:
                description: Why, in words.
                maxLength: 1024
                type: string
              reboot:
                description: "For maintenance: after the drain, reboot, validate and release."
                type: boolean
              release:
                description: |-
                  Validate: test, then release; the controller clears it when it starts. Now: release without a test.
                  Force: release even if a repair may still run.
                enum:
                - Validate
                - Now
                - Force
                - null
                nullable: true
                type: string
              retry:
                description: Starts a Held session's repair over. The controller clears it.
                type: boolean
              rollout:
                description: "Set by the controller: the NodeRollout that the session is a part of."
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
            required:
            - nodeName
            type: object
            x-kubernetes-validations:
            - message: origin is immutable
              rule: has(self.origin) == has(oldSelf.origin)
            - message: drill is immutable
              rule: (has(self.drill) && self.drill) == (has(oldSelf.drill) && oldSelf.drill)
          status:
            nullable: true
            properties:
              account:
                description: What reports and hardware returns need.
                nullable: true
                properties:
                  evidence:
                    description: "What the agent kept before a repair: its first record and its latest."
                    items:
                      properties:
                        bootID:
                          default: ""
                          type: string
                        bugReport:
                          description: Present where the agent is configured to run nvidia-bug-report.sh.
                          nullable: true
                          properties:
                            bytes:
                              default: 0
                              format: int64
                              minimum: 0.0
                              type: integer
                            message:
                              default: ""
                              description: Why it is not complete.
                              type: string
                            path:
                              default: ""
                              description: The file, as the agent sees it. Empty if there is none.
                              type: string
                            state:
                              default: Running
                              description: Running, Complete, CutShort or Failed.
                              type: string
                          type: object
                        devices:
                          default: []
                          description: The devices that the faults name, or the first GPUs if they name none.
                          items:
                            properties:
                              counters:
                                additionalProperties:
                                  format: int64
                                  minimum: 0.0
                                  type: integer
                                default: {}
                                type: object
                              pci:
                                default: ""
                                type: string
                              product:
                                default: ""
                                type: string
                              readAt:
                                description: >-
                                  When NVML last gave the GPU's counters. That is before the fault if the GPU has
                                  stopped answering.
                                format: date-time
                                nullable: true
                                pattern: >-
                                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                                type: string
                              serial:
                                default: ""
                                type: string
                              uuid:
                                default: ""
                                type: string
                              vbios:
                                default: ""
                                type: string
                            type: object
                          type: array
                        driverVersion:
                          default: ""
                          description: Of the GPUs' kernel module.
                          type: string
                        faults:
                          default: []
                          description: Those faults, such as `Xid 79 on 0000:3b:00`.
                          items:
                            type: string
                          type: array
                        kernelLog:
                          default: ""
                          description: The lines around the first fault, and the latest ones.
                          type: string
                        kernelVersion:
                          default: ""
                          type: string
                        sequence:
                          default: 0
                          description: The highest sequence of the faults that it was taken for.
                          format: int64
                          minimum: 0.0
                          type: integer
                        takenAt:
                          default: "1970-01-01T00:00:00Z"
                          format: date-time
                          pattern: >-
                            ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                          type: string
                      type: object
                    type: array
                  faultAt:
                    description: When the first fault was seen, by the controller's clock.
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  node:
                    description: The node, as the session found it.
                    nullable: true
                    properties:
                      gpus:
                        default: 0
                        format: int64
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                      knownSince:
                        description: When its NodeHealth was made.
                        format: date-time
                        nullable: true
                        pattern: >-
                          ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        default: {}
                        description: >-
                          Up to 64, without those of Node Feature Discovery and those that place the GPU
                          Operator's pods.
                        type: object
                    type: object
                  parts:
                    description: "While the session is open: the part that each place was last seen to hold."
                    items:
                      properties:
                        kind:
                          default: ""
                          description: gpu or nic.
                          type: string
                        pci:
                          default: ""
                          type: string
                        serial:
                          nullable: true
                          type: string
                        slot:
                          nullable: true
                          type: string
                        uuid:
                          nullable: true
                          type: string
                      type: object
                    type: array
                  stretches:
                    default: []
                    description: >-
                      How the session has spent its time. Each stretch lasts until the next one, or
                      until the session closes.
                    items:
                      properties:
                        activity:
                          default: InService
                          description: InService; Work; or waiting, out of service, for a Limit, a Window or a Person.
                          type: string
                        loneGPU:
                          description: Only one GPU was out of service.
                          type: boolean
                        planned:
                          description: It was for maintenance, a drill or a cloud's notice, and no fault had come.
                          type: boolean
                        since:
                          default: "1970-01-01T00:00:00Z"
                          format: date-time
                          pattern: >-
                            ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                          type: string
                      type: object
                    type: array
                  swaps:
                    description: The parts that were exchanged while the session was open.
                    items:
                      properties:
                        new:
                          default:
                            kind: ""
                            pci: ""
                          properties:
                            kind:
                              default: ""
                              description: gpu or nic.
                              type: string
                            pci:
                              default: ""
                              type: string
                            serial:
                              nullable: true
                              type: string
                            slot:
                              nullable: true
                              type: string
                            uuid:
                              nullable: true
                              type: string
                          type: object
                        noticedAt:
                          default: "1970-01-01T00:00:00Z"
                          format: date-time
                          pattern: >-
                            ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                          type: string
                        old:
                          default:
                            kind: ""
                            pci: ""
                          properties:
                            kind:
                              default: ""
                              description: gpu or nic.
                              type: string
                            pci:
                              default: ""
                              type: string
                            serial:
                              nullable: true
                              type: string
                            slot:
                              nullable: true
                              type: string
                            uuid:
                              nullable: true
                              type: string
                          type: object
                      type: object
                    type: array
                type: object
              allocatableGPUs:
                default: 0
                description: |-
                  How many GPUs the node had when it was isolated, or when a person last asked for validation or a retry. Tests
                  wait until as many are allocatable.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              awaitsApproval:
                description: The step that goes ahead once `spec.approve` names it.
                nullable: true
                type: string
              blockedBy:
                description: What stands in the way, for the reasons that name something.
                nullable: true
                properties:
                  daemonSets:
                    description: "For DaemonSetShutOut: the first few DaemonSets, as namespace/name."
                    items:
                      type: string
                    type: array
                  label:
                    description: "For DriverUpgrade: a Node label that NVIDIA's driver manager has paused, as key=value once it is restored."
                    nullable: true
                    type: string
                  pod:
                    description: "For EvictionBlocked and DrainTimedOut: a pod whose eviction is refused."
                    nullable: true
                    properties:
                      name:
                        default: ""
                        type: string
                      namespace:
                        default: ""
                        type: string
                    type: object
                type: object
              closedAt:
                format: date-time
                nullable: true
                pattern: >-
                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                type: string
              conditions:
                default: []
                description: Isolated and NeedsPerson.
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
              deadline:
                description: When the present wait ends at the latest.
                format: date-time
                nullable: true
                pattern: >-
                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                type: string
              devices:
                description: The devices that those faults name, as they were then.
                items:
                  description: A device that the node has, or should have.
                  properties:
                    forGuest:
                      description: >-
                        It is bound to VFIO for a virtual machine, so the host's own driver does not
                        see it.
                      type: boolean
                    kind:
                      default: ""
                      description: gpu or nic.
                      type: string
                    missingSince:
                      description: When the agent first found it gone.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    model:
                      description: The PCI vendor and device IDs, as in 10de:2330.
                      type: string
                    nvlinks:
                      description: The most NVLinks that it has had active.
                      format: int64
                      maximum: 4294967295
                      minimum: 0.0
                      nullable: true
                      type: integer
                    pci:
                      default: ""
                      type: string
                    serial:
                      nullable: true
                      type: string
                    slot:
                      description: The physical slot, where the firmware names it.
                      nullable: true
                      type: string
                    uuid:
                      description: A GPU's UUID or an adapter's node GUID.
                      nullable: true
                      type: string
                    width:
                      description: The widest that its PCIe link has been.
                      format: int64
                      maximum: 4294967295
                      minimum: 0.0
                      nullable: true
                      type: integer
                  type: object
                type: array
              disrupting:
                default: false
                description: Whether the session holds a slot of `maxDisrupted`.
                type: boolean
              failedAt:
                description: "For a planned reboot: when it first failed. That stands even if a person then gets the node back."
                format: date-time
                nullable: true
                pattern: >-
                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                type: string
              faults:
                default: []
                description: The matching faults, as first seen.
                items:
                  description: A finding on one node in one boot.
                  properties:
                    action:
                      description: "The recommended action: None, RestartApp, ResetGpu, Reboot, Inspect or Replace."
                      type: string
                    bootID:
                      description: The boot in which it happened.
                      type: string
                    clearedAt:
                      description: When it stopped describing the node.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    clears:
                      description: "When it clears: Immediately, Recheck, GpuReset or Reboot."
                      type: string
                    code:
                      description: The Xid or SXid number.
                      format: int64
                      maximum: 4294967295
                      minimum: 0.0
                      nullable: true
                      type: integer
                    count:
                      description: How many times it was seen.
                      format: int64
                      minimum: 0.0
                      type: integer
                    description:
                      default: ""
                      description: What happened, in plain words.
                      type: string
                    device:
                      description: "The device's name, where it has one: a GPU's UUID, nvme0, mlx5_2."
                      nullable: true
                      type: string
                    evidence:
                      description: The first few log lines or readings that showed it.
                      items:
                        type: string
                      type: array
                    fatal:
                      description: Whether the node should leave service.
                      type: boolean
                    firstSeen:
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    holders:
                      description: |-
                        For a fault of one GPU: the pods that the kubelet had given that GPU to when the fault came, and those that the
                        agent has seen it given to since, while the fault was active. Absent where the agent cannot tell.
                      items:
                        description: >-
                          A pod to which the kubelet had given a GPU. The kubelet does not say which UID
                          it has.
                        properties:
                          name:
                            default: ""
                            type: string
                          namespace:
                            default: ""
                            type: string
                        type: object
                      nullable: true
                      type: array
                    kind:
                      description: |-
                        The family: xid, sxid, gpu-lost, driver, memory, cpu, pcie, nic, disk, amdgpu, kernel, reboot, site, power,
                        cooling, board or maintenance.
                      type: string
                    lastSeen:
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    notBefore:
                      description: |-
                        For a notice of maintenance: the earliest time at which the work may start. Absent once it is imminent or has
                        started.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    occurrences:
                      description: When it last occurred, oldest first. Lines within one second are one occurrence.
                      items:
                        format: date-time
                        pattern: >-
                          ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                        type: string
                      type: array
                    pci:
                      description: The device's PCI address, lower case, starting dddd:bb:dd.
                      nullable: true
                      type: string
                    reason:
                      default: ""
                      description: Which fault of its kind this is, as one fixed word, for example FallenOffBus.
                      type: string
                    sequence:
                      description: >-
                        Rises with every fault on this node, across reboots. A recurrence takes a new
                        number.
                      format: int64
                      minimum: 0.0
                      type: integer
                    source:
                      description: The source that found it.
                      type: string
                  required:
                  - action
                  - bootID
                  - clears
                  - count
                  - fatal
                  - firstSeen
                  - kind
                  - lastSeen
                  - sequence
                  - source
                  type: object
                type: array
              formerPolicies:
                description: >-
                  Policies that the session followed until they were deleted or renamed. A pause
                  of one of them still applies.
                items:
                  type: string
                type: array
              hadTests:
                description: >-
                  Whether the session's own policy had tests for it. One that replaces that
                  policy must then have some too.
                type: boolean
              hint:
                description: The end of `message`, where that names the command to run.
                type: string
              isolation:
                description: >-
                  What isolates the node, and which parts are ours to undo. Recorded before the
                  node is written.
                nullable: true
                properties:
                  annotations:
                    description: Autoscaler annotations that the session added.
                    items:
                      type: string
                    type: array
                  applied:
                    default: false
                    description: >-
                      Whether the node has been seen isolated. Until then, whatever appears on it is
                      someone else's.
                    type: boolean
                  cordon:
                    nullable: true
                    type: string
                  driverUpgrade:
                    description: What the session has done about the GPU Operator's driver upgrades on its node.
                    nullable: true
                    properties:
                      awaitsDriverManager:
                        default: false
                        description: >-
                          The node was cordoned while the driver manager had its operands paused, and
                          they have not been restored yet.
                        type: boolean
                      putOff:
                        default: false
                        description: >-
                          The session sent an unfinished upgrade back to the operator's queue, to start
                          again at the release.
                        type: boolean
                      skipped:
                        default: false
                        description: >-
                          The session added the label by which the operator skips the node, and takes it
                          off at the release.
                        type: boolean
                      underWaySince:
                        description: When the session first saw the upgrade that is under way.
                        format: date-time
                        nullable: true
                        pattern: >-
                          ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                        type: string
                      wasGivenUp:
                        default: false
                        description: >-
                          The node's upgrade had failed and someone had returned it to service, so the
                          session leaves that upgrade alone.
                        type: boolean
                    type: object
                  guarded:
                    description: >-
                      Whether the API server refused a trial uncordon. Absent until one has been
                      tried.
                    nullable: true
                    type: boolean
                  heldBy:
                    default: Taint
                    description: "What keeps workloads off: Taint, or Cordon, under which `taints` are kept off the node."
                    type: string
                  pausedLabels:
                    description: GPU Operator labels that the session paused for a reset.
                    items:
                      type: string
                    type: array
                  prefersCordon:
                    description: >-
                      Whether the policy calls for the cordon alone. The taints stand in for it while
                      the guard is not in force.
                    type: boolean
                  taints:
                    default: []
                    items:
                      properties:
                        effect:
                          default: NoSchedule
                          type: string
                        key:
                          type: string
                        ownership:
                          type: string
                        value:
                          type: string
                      required:
                      - key
                      - ownership
                      type: object
                    type: array
                type: object
              message:
                default: ""
                type: string
              nodeUID:
                default: ""
                type: string
              observedGeneration:
                default: 0
                format: int64
                type: integer
              otherRuleSets:
                description: The other rule sets that have matched, whose tests the node must pass too.
                items:
                  type: string
                type: array
              outcome:
                description: "Once Closed: Recovered, Released, NodeDeleted or Replaced."
                nullable: true
                type: string
              phase:
                default: Pending
                description: Pending, Waiting, Draining, Repairing, Validating, Releasing, Held or Closed.
                type: string
              policy:
                default: ""
                description: Empty for maintenance on a node that no policy selects.
                type: string
              powerOff:
                description: >-
                  Present while a power cycle may have left the host off. The controller powers
                  it on, whatever else happens.
                nullable: true
                properties:
                  attempt:
                    description: The attempt's ID.
                    type: string
                  recordedAt:
                    format: date-time
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  redfish:
                    description: How to reach the BMC, even once the policy has been edited or deleted.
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
                  seenOffAt:
                    description: When the BMC first showed the host off.
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                required:
                - attempt
                - recordedAt
                - redfish
                type: object
              priorOrder:
                description: |-
                  For a planned reboot or a drill: the ID of the agent's latest order that is known not to be this session's. Any
                  order that no session knows of then shows that etcd has been rolled back.
                nullable: true
                type: string
              progress:
                default:
                  answered: 0
                  drained: false
                  interruptedValidations: 0
                  nextStep: 0
                  repaired: false
                  requestsTaken: 0
                  validationRequested: false
                  validations: 0
                description: Where the session stands on its way through drain, ladder and validation.
                properties:
                  adopted:
                    description: The session took over marks that an earlier one had left on the node.
                    type: boolean
                  answered:
                    default: 0
                    description: >-
                      Faults that need a person no longer hold the session up to this sequence,
                      because a person has answered them.
                    format: int64
                    minimum: 0.0
                    type: integer
                  approved:
                    nullable: true
                    type: string
                  drainGivenUp:
                    description: >-
                      A drain that came before a wait, and not before a repair, has timed out. It is
                      not begun again.
                    type: boolean
                  drainStartedAt:
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  drained:
                    default: false
                    description: A drain has finished.
                    type: boolean
                  failedTest:
                    description: "If that was a test: which."
                    nullable: true
                    properties:
                      at:
                        default: "1970-01-01T00:00:00Z"
                        format: date-time
                        pattern: >-
                          ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                        type: string
                      digest:
                        default: ""
                        description: Of all the test's settings.
                        type: string
                      doubted:
                        default: false
                        description: >-
                          The test became suspect, so its failure proves nothing. The node is tested
                          again once the suspicion has ended.
                        type: boolean
                      name:
                        default: ""
                        type: string
                    type: object
                  failure:
                    description: >-
                      Why the last repair or validation failed. It makes the next step due even if no
                      fault shows.
                    nullable: true
                    properties:
                      bootID:
                        description: "If a repair failed, rather than a validation: the boot that it failed to end."
                        nullable: true
                        type: string
                      message:
                        type: string
                      reason:
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  interruptedValidations:
                    default: 0
                    description: How many of them a reboot cut short.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  nextStep:
                    default: 0
                    description: The place in the ladder after the last step tried, as the ladder was then.
                    format: int64
                    minimum: 0.0
                    type: integer
                  podAnnotations:
                    description: Annotations that the drain may have put on pods, to take back at the release.
                    items:
                      type: string
                    type: array
                  repaired:
                    default: false
                    description: A repair has finished, and validation is next.
                    type: boolean
                  requestsTaken:
                    default: 0
                    description: The generation whose requests have been taken.
                    format: int64
                    type: integer
                  retriedAfter:
                    description: >-
                      The last attempt before that retry. Two leaders' clocks may disagree on which
                      came first.
                    nullable: true
                    type: string
                  retriedAt:
                    description: >-
                      When a person last asked for a retry. Earlier attempts no longer count against
                      the cap.
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  retriedInBootID:
                    description: >-
                      The boot in which that retry was asked for. A node that has rebooted since is
                      only validated.
                    nullable: true
                    type: string
                  stepUnderWay:
                    description: The step of the attempt that has not ended.
                    nullable: true
                    properties:
                      action:
                        type: string
                      digest:
                        default: ""
                        description: Of all the step's settings.
                        type: string
                      repeatsAhead:
                        default: 0
                        description: How many later steps had the same action.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - action
                    type: object
                  triedSteps:
                    description: >-
                      The steps that have been tried on the way up the ladder. The next is the first
                      that is not among them.
                    items:
                      description: >-
                        A step of the ladder, in a form by which it is found again after the ladder has
                        been edited.
                      properties:
                        action:
                          type: string
                        digest:
                          default: ""
                          description: Of all the step's settings.
                          type: string
                        repeatsAhead:
                          default: 0
                          description: How many later steps had the same action.
                          format: int64
                          minimum: 0.0
                          type: integer
                      required:
                      - action
                      type: object
                    type: array
                  validationRequested:
                    default: false
                    description: A person asked for validation, so a failure comes back to them.
                    type: boolean
                  validations:
                    default: 0
                    description: How many validations the session has started.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                type: object
              reason:
                default: ""
                type: string
              rebootedItselfAt:
                description: >-
                  When the session found that its node had rebooted without a repair. It counts
                  against `maxAttempts`.
                format: date-time
                nullable: true
                pattern: >-
                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                type: string
              relapsed:
                description: >-
                  The session has been held for `repair.relapses`. The node's count starts afresh
                  after it.
                type: boolean
              release:
                nullable: true
                properties:
                  acknowledges:
                    description: The sequence up to which the release acknowledges faults.
                    format: int64
                    minimum: 0.0
                    type: integer
                  nodeMarked:
                    default: false
                    description: >-
                      The Node has been seen with `sickbay.dev/releasing`. Once that is gone again,
                      the node has been given back.
                    type: boolean
                  outcome:
                    type: string
                required:
                - acknowledges
                - outcome
                type: object
              repairs:
                default: []
                items:
                  description: One try of one step.
                  properties:
                    action:
                      type: string
                    bootID:
                      description: The boot in which it started.
                      type: string
                    deadline:
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    dispatchedAt:
                      description: >-
                        Recorded before the order or request leaves, so that a BMC or remediator is
                        never asked twice.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    gpus:
                      description: "For ResetGpu: the PCI addresses."
                      items:
                        type: string
                      type: array
                    id:
                      type: string
                    job:
                      description: "For Job: the one pod that may run."
                      nullable: true
                      properties:
                        pod:
                          default: ""
                          description: In the controller's namespace.
                          type: string
                        podUID:
                          default: ""
                          type: string
                        reboots:
                          default: false
                          description: Whether success needs a new boot.
                          type: boolean
                        stopped:
                          default: false
                          description: >-
                            The pod can no longer act. In an attempt that has no result yet, it has exited
                            with 0.
                          type: boolean
                      type: object
                    message:
                      type: string
                    remediation:
                      description: "For External: the remediation object, until it and the node's lease are gone again."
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
                    replacement:
                      description: "For ReplaceNode: the request."
                      nullable: true
                      properties:
                        accepted:
                          default: false
                          description: The platform has begun, so the request can no longer be taken back.
                          type: boolean
                        doneBefore:
                          description: GKE's status label still showed an earlier replacement's success.
                          type: boolean
                        nodes:
                          default: 0
                          description: How many usable nodes the policy has once the new machine has joined.
                          format: int64
                          minimum: 0.0
                          type: integer
                        object:
                          description: The NodeClaim or Machine.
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
                        objectUID:
                          nullable: true
                          type: string
                        overdue:
                          default: false
                          description: The step's timeout has passed.
                          type: boolean
                        platform:
                          type: string
                        providerID:
                          default: ""
                          description: The old machine's.
                          type: string
                        sent:
                          default: false
                          description: The request has been seen to land, and is not made again.
                          type: boolean
                        settled:
                          default: false
                          description: The attempt has ended, and nothing of the request is left to take back.
                          type: boolean
                      required:
                      - platform
                      type: object
                    result:
                      description: Succeeded, Failed, TimedOut, Abandoned or NotStarted.
                      nullable: true
                      type: string
                    startedAt:
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    step:
                      format: int64
                      minimum: 0.0
                      type: integer
                  required:
                  - action
                  - bootID
                  - deadline
                  - id
                  - startedAt
                  - step
                  type: object
                type: array
              requests:
                description: What people have asked of the session.
                items:
                  properties:
                    by:
                      description: >-
                        As the annotation `sickbay.dev/<request>-by` gave it. Only the audit log proves
                        who it was.
                      type: string
                    generation:
                      description: The generation in which it was first seen.
                      format: int64
                      type: integer
                    reason:
                      type: string
                    request:
                      description: open, retry, or approve or release with its value.
                      type: string
                    time:
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                  required:
                  - generation
                  - request
                  - time
                  type: object
                type: array
              resumes:
                description: "While Held: the session goes on by itself once the cause is gone. Maintenance ends only with a release."
                type: boolean
              ruleSet:
                default: ""
                description: The rule set of the gravest fault so far.
                type: string
              scope:
                description: "Present where a rule set asks for `scope: Device`. Otherwise the whole node is out."
                nullable: true
                properties:
                  applied:
                    description: "For Device: whether the GPU's DeviceTaintRules have been seen in place."
                    type: boolean
                  awaitsIdleSince:
                    description: "For Device: since when a repair of the whole node has waited for it to be idle."
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  extent:
                    default: Node
                    description: Device, Holders or Node. It only widens.
                    type: string
                  gpu:
                    description: For Device and Holders.
                    nullable: true
                    properties:
                      devices:
                        description: The GPU and its MIG devices, as that driver last named them.
                        items:
                          properties:
                            name:
                              default: ""
                              type: string
                            pool:
                              default: ""
                              type: string
                          type: object
                        type: array
                      driver:
                        description: The DRA driver that publishes it. Absent under the device plugin.
                        nullable: true
                        type: string
                      pci:
                        default: ""
                        description: As dddd:bb:dd.
                        type: string
                      uuid:
                        nullable: true
                        type: string
                    type: object
                  message:
                    description: Why it is wider than the rule set asks for.
                    type: string
                  published:
                    description: >-
                      The node's GPUs under DRA, as the session found them. Its tests wait until they
                      are all back.
                    nullable: true
                    properties:
                      count:
                        default: 0
                        format: int64
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                      driver:
                        default: ""
                        type: string
                    type: object
                  rulesMayRemain:
                    description: "After a widening from Device: the GPU's DeviceTaintRules have not yet been seen to be gone."
                    type: boolean
                  wantsNode:
                    description: "For Device: the node has to be isolated, and a limit, a pause or a silence keeps that from happening."
                    type: boolean
                type: object
              sessionUID:
                description: The UID of the Quarantine that this status was written for.
                type: string
              shown:
                description: What a request that is made now would cover.
                nullable: true
                properties:
                  conditions:
                    description: The matching node conditions, and the failed tests that call for a session.
                    items:
                      type: string
                    type: array
                  named:
                    default: 0
                    description: Faults that need a person have been named as such up to this sequence.
                    format: int64
                    minimum: 0.0
                    type: integer
                  sequence:
                    default: 0
                    description: The highest sequence of a matching fault.
                    format: int64
                    minimum: 0.0
                    type: integer
                type: object
              stepsAside:
                description: >-
                  Maintenance that has not begun is returning its node to service for now, so
                  that a faulty one can leave it.
                type: boolean
              timeline:
                default: []
                description: The latest changes of phase and reason.
                items:
                  properties:
                    message:
                      type: string
                    phase:
                      type: string
                    reason:
                      type: string
                    time:
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                  required:
                  - message
                  - phase
                  - reason
                  - time
                  type: object
                type: array
              validation:
                description: The validation under way, and what its result is tied to.
                nullable: true
                properties:
                  bootID:
                    type: string
                  lastSequence:
                    description: A matching fault with a higher sequence voids the validation.
                    format: int64
                    minimum: 0.0
                    type: integer
                  passedAt:
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  request:
                    description: The ValidationRequest's name.
                    type: string
                  requestUID:
                    nullable: true
                    type: string
                  retainTaints:
                    type: boolean
                  tests:
                    items:
                      type: string
                    type: array
                required:
                - bootID
                - lastSequence
                - request
                - retainTaints
                - tests
                type: object
              workloads:
                description: The pods that the faults hit, and what has been put on them.
                nullable: true
                properties:
                  covers:
                    description: A digest of the faults whose pods have been looked for and marked.
                    type: string
                  marked:
                    description: >-
                      Whether pods of the node may have been given the condition
                      `sickbay.dev/NodeFault`, or Slinky's cordon.
                    type: boolean
                  markedGangs:
                    description: The gangs whose members on other nodes may have been given the condition too.
                    items:
                      description: "Pods that run together and fail together: those of one namespace that share a label or an annotation."
                      properties:
                        key:
                          default: ""
                          type: string
                        namespace:
                          default: ""
                          type: string
                        value:
                          default: ""
                          type: string
                      type: object
                    type: array
                  pods:
                    description: The pods that the faults hit, as they were then.
                    items:
                      properties:
                        gpu:
                          description: >-
                            The PCI address of the faulty GPU that it held. Absent if it only had some GPU
                            of the faulty node.
                          nullable: true
                          type: string
                        name:
                          default: ""
                          type: string
                        namespace:
                          default: ""
                          type: string
                        owner:
                          description: What runs it, such as Job/train.
                          type: string
                        uid:
                          description: Empty if the pod had gone by the time that the controller looked.
                          type: string
                      type: object
                    type: array
                  refusal:
                    description: Its latest refusal.
                    type: string
                  refusedSince:
                    description: Since when the API server has been refusing that.
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  swappableGangs:
                    description: The node's Kueue workloads that can have one node swapped at a time.
                    items:
                      description: "Pods that run together and fail together: those of one namespace that share a label or an annotation."
                      properties:
                        key:
                          default: ""
                          type: string
                        namespace:
                          default: ""
                          type: string
                        value:
                          default: ""
                          type: string
                      type: object
                    type: array
                  vacatedAt:
                    description: When the drain that took this node from those workloads ended.
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                type: object
            type: object
        required:
        - spec
        title: Quarantine
        type: object
    served: true
    storage: true
    subresources:
      status: {}
