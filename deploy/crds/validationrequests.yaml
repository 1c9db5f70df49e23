# Generated from api/src by `UPDATE_CRDS=1 cargo test -p sickbay-api`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: validationrequests.sickbay.dev
spec:
  group: sickbay.dev
  names:
    categories:
    - sickbay
    kind: ValidationRequest
    plural: validationrequests
    shortNames:
    - vr
    singular: validationrequest
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.policy
      name: Policy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Passed")].message
      name: Detail
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A request to run a policy's tests on some nodes.
        properties:
          spec:
            description: Immutable.
            properties:
              idle:
                description: >-
                  Set by the controller on an idle test, which gives way to any other use of the
                  node.
                type: boolean
              nodes:
                items:
                  properties:
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 128
                minItems: 1
                type: array
              partnerOf:
                description: >-
                  Set by the controller where it borrows the node as this one's partner. Such a
                  request gives way too.
                nullable: true
                properties:
                  node:
                    maxLength: 253
                    type: string
                  request:
                    maxLength: 253
                    type: string
                required:
                - node
                - request
                type: object
              policy:
                description: The HealthPolicy that defines the tests. By default, the first node's.
                type: string
              quarantineOnFailure:
                description: A node that fails a test twice gets a session, as for a fault.
                type: boolean
              tests:
                description: Names of the policy's tests. By default, all of them.
                items:
                  type: string
                maxItems: 16
                type: array
            required:
            - nodes
            type: object
            x-kubernetes-validations:
            - message: spec is immutable
              rule: self == oldSelf
          status:
            nullable: true
            properties:
              conditions:
                default: []
                description: Passed.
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
              finishedAt:
                format: date-time
                nullable: true
                pattern: >-
                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                type: string
              nodes:
                default: []
                items:
                  properties:
                    clean:
                      description: What the verdict is tied to.
                      nullable: true
                      properties:
                        bootID:
                          type: string
                        lastSequence:
                          description: A matching fault with a higher sequence voids the validation.
                          format: int64
                          minimum: 0.0
                          type: integer
                        nodeUID:
                          type: string
                        since:
                          format: date-time
                          pattern: >-
                            ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                          type: string
                      required:
                      - bootID
                      - lastSequence
                      - nodeUID
                      - since
                      type: object
                    deadline:
                      description: When the present wait ends at the latest.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                      type: string
                    doubted:
                      description: >-
                        It failed a test that has failed on node after node, so the failure opens no
                        session.
                      type: boolean
                    hadFault:
                      description: Whether a session had taken the node out for a fault when its tests started.
                      type: boolean
                    message:
                      default: ""
                      type: string
                    name:
                      default: ""
                      type: string
                    oneGPU:
                      description: The tests had only the one GPU that a session had taken out.
                      type: boolean
                    reason:
                      default: ""
                      type: string
                    tests:
                      default: []
                      items:
                        properties:
                          digest:
                            description: >-
                              Of all the test's settings, so that its results no longer count once it has
                              been edited.
                            type: string
                          endedAt:
                            description: When its latest launch ended.
                            format: date-time
                            nullable: true
                            pattern: >-
                              ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                            type: string
                          exitCode:
                            format: int32
                            nullable: true
                            type: integer
                          failedStarts:
                            default: 0
                            description: How many times it could not run.
                            format: int64
                            maximum: 4294967295
                            minimum: 0.0
                            type: integer
                          failures:
                            default: 0
                            description: How many times it ran and failed.
                            format: int64
                            maximum: 4294967295
                            minimum: 0.0
                            type: integer
                          launch:
                            description: The latest launch.
                            nullable: true
                            properties:
                              batch:
                                description: The nodes that run a test together, in order of rank.
                                nullable: true
                                properties:
                                  members:
                                    items:
                                      properties:
                                        node:
                                          maxLength: 253
                                          type: string
                                        request:
                                          maxLength: 253
                                          type: string
                                      required:
                                      - node
                                      - request
                                      type: object
                                    type: array
                                  name:
                                    type: string
                                required:
                                - members
                                - name
                                type: object
                              job:
                                description: The name of the Job, in the controller's namespace, or of NVSentinel's request.
                                type: string
                              jobUID:
                                description: >-
                                  Set once the Job has been seen, so that a deleted one is not taken for one yet
                                  to be made.
                                nullable: true
                                type: string
                              launchedAt:
                                format: date-time
                                pattern: >-
                                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                                type: string
                              startedAt:
                                format: date-time
                                nullable: true
                                pattern: >-
                                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                                type: string
                              verdict:
                                description: How this launch ended, which a retry does not change.
                                nullable: true
                                type: string
                            required:
                            - job
                            - launchedAt
                            type: object
                          log:
                            description: The end of the log of the last failure.
                            type: string
                          lostPartners:
                            description: >-
                              The launches that ended because a partner gave way. They are not among
                              `failedStarts`.
                            nullable: true
                            properties:
                              count:
                                format: int64
                                maximum: 4294967295
                                minimum: 0.0
                                type: integer
                              since:
                                description: When the first gave way.
                                format: date-time
                                pattern: >-
                                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                                type: string
                            required:
                            - count
                            - since
                            type: object
                          measurements:
                            description: What the latest launch reported.
                            items:
                              description: One figure of one run of a test.
                              properties:
                                name:
                                  default: ""
                                  type: string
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
                          missed:
                            description: >-
                              What the figures of its batches have missed, such as `bus-bandwidth
                              peerTolerance`. A pass must meet these.
                            items:
                              type: string
                            type: array
                          name:
                            default: ""
                            type: string
                          setup:
                            description: "With `measurements`: a digest of what was run, and on how many nodes."
                            type: string
                          suspects:
                            description: "After a test of several nodes has failed: the nodes that could be the cause, this one included."
                            items:
                              type: string
                            type: array
                          verdict:
                            default: Pending
                            type: string
                        type: object
                      type: array
                    verdict:
                      default: Pending
                      description: >-
                        Pending, Running, Passed, Failed (the node is at fault) or NotRun (nothing is
                        known).
                      type: string
                  type: object
                type: array
              observedGeneration:
                default: 0
                format: int64
                type: integer
              phase:
                default: Pending
                description: Pending, Running, Succeeded (every node passed) or Failed.
                type: string
              policy:
                default: ""
                type: string
              tests:
                default: []
                description: The tests to run, fixed when the request is first read.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: ValidationRequest
        type: object
    served: true
    storage: true
    subresources:
      status: {}
