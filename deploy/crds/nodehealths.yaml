# Generated from api/src by `UPDATE_CRDS=1 cargo test -p sickbay-api`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodehealths.sickbay.dev
spec:
  group: sickbay.dev
  names:
    categories:
    - sickbay
    kind: NodeHealth
    plural: nodehealths
    shortNames:
    - nh
    singular: nodehealth
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
    - jsonPath: .spec.session
      name: Session
      type: string
    - jsonPath: .status.reportedAt
      name: Reported
      type: date
    - jsonPath: .status.conditions[?(@.type=="Healthy")].message
      name: Detail
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One node's health as its agent reports it. Named after the node.
        properties:
          spec:
            description: What the controller asks of the node's agent.
            properties:
              acknowledged:
                default: 0
                description: Faults with a sequence up to this one have been dealt with, and open no session.
                format: int64
                minimum: 0.0
                type: integer
              acknowledgedConditions:
                description: >-
                  Node conditions and failed tests that a person released the node in spite of.
                  They open no session until they recur.
                items:
                  type: string
                type: array
              dismissedNotices:
                description: |-
                  The sequences of the maintenance notices that a person released the node in spite of. `acknowledged` does not
                  cover a notice, which may be weeks from mattering when a session for something else ends.
                items:
                  format: int64
                  minimum: 0.0
                  type: integer
                type: array
              heartbeat:
                description: |-
                  How long the agent may go without a report while it has no news and no session acts on the node. The controller
                  sets it in a large fleet. Absent, it is 61 seconds.
                nullable: true
                pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                type: string
              hits:
                description: >-
                  The latest faults that opened no session, and the pods that they hit. Not for
                  the agent.
                items:
                  description: >-
                    A fault that opened no session, such as an application's Xid, and the pods that
                    held its GPU.
                  properties:
                    cause:
                      default: ""
                      description: Such as `Xid 31`.
                      type: string
                    noticedAt:
                      default: "1970-01-01T00:00:00Z"
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    pci:
                      default: ""
                      type: string
                    pods:
                      default: []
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
                    sequence:
                      default: 0
                      format: int64
                      minimum: 0.0
                      type: integer
                  type: object
                type: array
              marks:
                description: What a session has put on the node and not yet lifted. Not for the agent.
                nullable: true
                properties:
                  isolation:
                    default:
                      applied: false
                      heldBy: Taint
                      taints: []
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
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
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
                  session:
                    default: ""
                    description: The Quarantine's name.
                    type: string
                type: object
              measurements:
                description: What the node's tests have measured, latest first. Not for the agent.
                items:
                  description: The latest figures of one test on one node.
                  properties:
                    endedAt:
                      default: "1970-01-01T00:00:00Z"
                      format: date-time
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    figures:
                      default: []
                      items:
                        description: One figure of one run of a test.
                        properties:
                          name:
                            default: ""
                            type: string
                          past:
                            default: []
                            description: Its values in the last few runs that passed, oldest first.
                            items:
                              format: double
                              type: number
                            type: array
                          peerMedian:
                            format: double
                            nullable: true
                            type: number
                          peers:
                            default: 0
                            description: How many like nodes had this figure when it was judged.
                            format: int64
                            maximum: 4294967295
                            minimum: 0.0
                            type: integer
                          unit:
                            type: string
                          value:
                            default: 0.0
                            format: double
                            type: number
                        type: object
                      type: array
                    passed:
                      default: false
                      type: boolean
                    setup:
                      default: ""
                      description: >-
                        A digest of what the test runs, and on how many nodes. Only figures of the same
                        setup are compared.
                      type: string
                    test:
                      default: ""
                      type: string
                  type: object
                type: array
              order:
                description: The repair to carry out.
                nullable: true
                properties:
                  action:
                    description: "What to do: ResetGpu or Reboot."
                    type: string
                  alone:
                    description: "For ResetGpu: the node's other GPUs are in use, so none of them may be reset along with these."
                    type: boolean
                  bootID:
                    description: The only boot in which the order may run.
                    type: string
                  gpus:
                    description: "For ResetGpu: the PCI addresses."
                    items:
                      type: string
                    type: array
                  id:
                    description: Unique to one attempt. An agent runs an ID at most once.
                    type: string
                  reason:
                    default: ""
                    description: Why, for the host's log.
                    type: string
                  startWithin:
                    description: >-
                      How long the agent may take, on its own clock, from accepting the order to
                      starting it.
                    pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                    type: string
                required:
                - action
                - bootID
                - id
                - startWithin
                type: object
              orderForUID:
                description: |-
                  The UID of the NodeHealth that the order was written to. In an object restored from a backup it does not match,
                  and the agent refuses the order.
                nullable: true
                type: string
              readiness:
                description: What readiness rules remember about the node. Not for the agent.
                items:
                  description: >-
                    What one rule remembers about one node. Kept in the NodeHealth's spec, which
                    the node cannot write.
                  properties:
                    passedIn:
                      description: The boot in which the node last passed a rule that is not continuous.
                      nullable: true
                      type: string
                    rearmedAt:
                      description: "After a reboot: conditions last reported before this time are left from the earlier boot."
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    ruleUID:
                      default: ""
                      description: By UID, so that a rule made again under its name inherits nothing.
                      type: string
                    taints:
                      description: "The taints that the rule must take off again: two, for a moment, when it is edited. Recorded before they go on."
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
                          value:
                            type: string
                        required:
                        - key
                        type: object
                      type: array
                  type: object
                type: array
              reportRequest:
                description: "Changed to ask for a fresh report: the agent reads its sources to the end, then echoes the new generation."
                nullable: true
                type: string
              session:
                description: The Quarantine that acts on the node.
                nullable: true
                type: string
              taintedGPU:
                description: The GPU that a session has taken out alone. Not for the agent.
                nullable: true
                properties:
                  forUID:
                    default: ""
                    description: >-
                      The UID of the NodeHealth that this was written to. In an object restored from
                      a backup it does not match.
                    type: string
                  gpu:
                    default:
                      pci: ""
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
                  liftedAt:
                    description: >-
                      When the rules stopped being wanted. The record stays until a late request can
                      no longer create one.
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  serial:
                    default: 0
                    description: Goes into the rules' names, so that a GPU that is taken out again gets new ones.
                    format: int64
                    type: integer
                  session:
                    default: ""
                    description: The Quarantine's name.
                    type: string
                type: object
            type: object
          status:
            description: "The agent's report: always a full snapshot."
            nullable: true
            properties:
              acknowledged:
                default: 0
                description: The highest acknowledgement that the agent has seen. It outlives this object.
                format: int64
                minimum: 0.0
                type: integer
              agentVersion:
                default: ""
                type: string
              bootID:
                default: ""
                maxLength: 128
                type: string
              conditions:
                default: []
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
              counts:
                description: >-
                  What the node is compared with its peers by. Absent while the PCI bus has not
                  been read.
                nullable: true
                properties:
                  gpus:
                    default: 0
                    description: >-
                      GPUs, without those that the driver has always left out while it lists others
                      of their model.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  nvlinks:
                    description: >-
                      The active NVLinks of the GPU that has fewest. Absent if no GPU's could be
                      counted, as under MIG.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    nullable: true
                    type: integer
                  ports:
                    default: 0
                    description: Active InfiniBand and RoCE ports.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                type: object
              droppedFaults:
                default: 0
                description: How many faults were dropped in this boot to keep the list bounded.
                format: int64
                minimum: 0.0
                type: integer
              evidence:
                description: What the agent kept of the latest fatal faults, until they are acknowledged.
                nullable: true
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
              faults:
                default: []
                description: >-
                  The faults of this boot, and fatal ones of earlier boots that are not yet
                  acknowledged.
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
                maxItems: 256
                type: array
              heartbeat:
                description: >-
                  The next report will follow this one within so long. An older agent does not
                  say, and reports every 61 seconds.
                nullable: true
                pattern: ^([0-9]{1,8}(ms|s|m|h|d)){1,5}$
                type: string
              inventory:
                default: []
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
              lastReboot:
                nullable: true
                properties:
                  cause:
                    description: >-
                      The panic or the last fatal fault before it, where pstore or the journal kept
                      one.
                    type: string
                  kind:
                    description: Ordered, Clean, Unclean or Unexpected.
                    type: string
                  noticedAt:
                    format: date-time
                    pattern: >-
                      ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                    type: string
                  previousBootID:
                    type: string
                required:
                - kind
                - noticedAt
                - previousBootID
                type: object
              lastSequence:
                default: 0
                description: The highest sequence given to a fault.
                format: int64
                minimum: 0.0
                type: integer
              ledger:
                default: ""
                description: >-
                  Names the agent's state. An agent that finds another name here has lost its
                  state, and takes over this one.
                type: string
              observedGeneration:
                default: 0
                description: The latest generation after seeing which the agent read every source to its end.
                format: int64
                type: integer
              order:
                description: The latest order that the agent took.
                nullable: true
                properties:
                  bootID:
                    description: The boot in which the agent took the order.
                    type: string
                  id:
                    type: string
                  message:
                    type: string
                  state:
                    description: Accepted, Started, Completed or Failed.
                    type: string
                required:
                - bootID
                - id
                - state
                type: object
              orderFallback:
                description: "That order is a reboot, and its clean shutdown failed: what went wrong, and what is done instead."
                type: string
              orderIsStale:
                description: |-
                  That order is Failed only because it was withdrawn, or came back from a backup or a rollback of etcd. Nothing was
                  tried.
                type: boolean
              orderNeedsNode:
                description: |-
                  That order is Failed only because its GPU was to be reset alone, and the hardware resets others with it. Nothing was
                  tried.
                type: boolean
              repairs:
                description: >-
                  Which orders would work on this host. One that is not listed, as by an older
                  agent, is assumed to.
                items:
                  description: Whether an order would work on the host, as far as a harmless check can tell.
                  properties:
                    action:
                      description: ResetGpu or Reboot.
                      type: string
                    available:
                      type: boolean
                    message:
                      description: Why it is not available, or what it lacks although it is.
                      type: string
                  required:
                  - action
                  - available
                  type: object
                type: array
              reportedAt:
                format: date-time
                nullable: true
                pattern: >-
                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                type: string
              sources:
                default: []
                items:
                  description: Somewhere that the agent looks for faults.
                  properties:
                    lostAt:
                      description: >-
                        When a source that used to be available stopped being so, in this boot or an
                        earlier one.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    state:
                      description: Starting, Available or Unavailable.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
            type: object
        required:
        - spec
        title: NodeHealth
        type: object
    served: true
    storage: true
    subresources:
      status: {}
