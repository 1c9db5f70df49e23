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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sickbay-guard
spec: {policyName: sickbay-guard, validationActions: [Deny]}
