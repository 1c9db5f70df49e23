# Generated from api/src by `UPDATE_CRDS=1 cargo test -p sickbay-api`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderollouts.sickbay.dev
spec:
  group: sickbay.dev
  names:
    categories:
    - sickbay
    kind: NodeRollout
    plural: noderollouts
    shortNames:
    - nro
    singular: noderollout
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.succeeded
      name: Succeeded
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.skipped
      name: Skipped
      type: integer
    - jsonPath: .status.remaining
      name: Remaining
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A planned reboot of many nodes that stops when they fail. Deleting it aborts it.
        properties:
          spec:
            description: >-
              Each selected node is drained, rebooted, tested and released, in a Quarantine
              of its own.
            properties:
              abort:
                description: End the rollout for good. Nodes whose Job or reboot has begun are seen through.
                type: boolean
              canaries:
                default: 1
                description: >-
                  How many nodes must succeed before any other is begun, at the start and after
                  each resume.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              groupBy:
                description: >-
                  A node label. The nodes with one value are finished before any with the next is
                  begun.
                maxLength: 317
                minLength: 1
                nullable: true
                type: string
              ignoreWindows:
                description: Begin nodes outside their policy's `limits.windows` too.
                type: boolean
              job:
                description: >-
                  One of the policy's `repair.rolloutJobs`, to run on each drained node before
                  its reboot.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              maxConcurrent:
                description: >-
                  How many nodes may be under way at once. By default, as many as their policy's
                  limits leave for planned work.
                maximum: 1000000.0
                minimum: 0.0
                nullable: true
                pattern: ^((100|[0-9]{1,2})%|[0-9]{1,6})$
                x-kubernetes-int-or-string: true
              maxFailures:
                default: 1
                description: >-
                  The rollout halts once this many nodes have failed since it began or was
                  resumed.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              nodeSelector:
                description: The nodes, of those that exist when the rollout is made.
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
              reason:
                description: Why, in words.
                maxLength: 900
                type: string
              resumes:
                default: 0
                description: Raise this by one to resume a rollout that has halted.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
            required:
            - nodeSelector
            type: object
            x-kubernetes-validations:
            - message: groupBy is immutable
              rule: "(has(self.groupBy) ? self.groupBy : '') == (has(oldSelf.groupBy) ? oldSelf.groupBy : '')"
            - message: nodeSelector must not be empty
              rule: >-
                has(self.nodeSelector.matchLabels) && size(self.nodeSelector.matchLabels) > 0
                || has(self.nodeSelector.matchExpressions) &&
                size(self.nodeSelector.matchExpressions) > 0
          status:
            nullable: true
            properties:
              active:
                default: []
                description: The nodes that are under way.
                items:
                  description: One node's turn. It is recorded before its Quarantine is made.
                  properties:
                    group:
                      default: ""
                      description: The node's value of `groupBy`.
                      type: string
                    node:
                      default: ""
                      type: string
                    opened:
                      default: false
                      description: Set once the Quarantine has been seen, so that a deleted one is not made again.
                      type: boolean
                    session:
                      default: ""
                      description: The Quarantine's name.
                      type: string
                  type: object
                type: array
              conditions:
                default: []
                description: NeedsPerson.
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
              failed:
                default: 0
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              failedNodes:
                default: []
                description: The latest nodes that failed.
                items:
                  properties:
                    message:
                      default: ""
                      type: string
                    node:
                      default: ""
                      type: string
                  type: object
                type: array
              finishedAt:
                format: date-time
                nullable: true
                pattern: >-
                  ^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$
                type: string
              message:
                default: ""
                type: string
              observedGeneration:
                default: 0
                format: int64
                type: integer
              phase:
                default: Running
                description: Running, Halted, Completed or Aborted.
                type: string
              reached:
                description: >-
                  The last node that has been begun or passed over. Nodes go in the order of
                  their group and their name.
                nullable: true
                properties:
                  group:
                    default: ""
                    description: The node's value of `groupBy`.
                    type: string
                  node:
                    default: ""
                    type: string
                type: object
              recentFailures:
                default: 0
                description: How many have failed in that time.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              recentSuccesses:
                default: 0
                description: How many nodes have succeeded since the start or the last resume.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              remaining:
                default: 0
                description: The nodes that have not been begun.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              resumesTaken:
                default: 0
                description: The `spec.resumes` that has been acted on.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              skipped:
                default: 0
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              skippedNodes:
                default: []
                description: The latest nodes that were passed over.
                items:
                  properties:
                    message:
                      default: ""
                      type: string
                    node:
                      default: ""
                      type: string
                  type: object
                type: array
              succeeded:
                default: 0
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              total:
                default: 0
                description: How many nodes it selected at its start.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: NodeRollout
        type: object
    served: true
    storage: true
    subresources:
      status: {}
