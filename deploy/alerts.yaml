# Prometheus alert rules. Replace docs/runbook.md with the address at which your people can read it.
# For the Prometheus Operator, this file is a PrometheusRule's spec.
groups:
  - name: sickbay
    rules:
      - alert: SickbayNodeNeedsPerson
        expr: max by (policy, node_name, reason) (sickbay_controller_needs_person) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_name }} needs a person: {{ $labels.reason }}"
          description: "Run: sickbay explain {{ $labels.node_name }}"
          runbook_url: "docs/runbook.md#{{ $labels.reason | toLower }}"
      - alert: SickbayFaultyNodesInService
        expr: max by (policy) (sickbay_controller_attention_nodes{kind="InService", reason="QuarantineLimit", level!="silenced"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "maxQuarantined of {{ $labels.policy }} leaves faulty nodes in service"
          description: "Run: sickbay status"
          runbook_url: docs/runbook.md#quarantinelimit
      - alert: SickbayFaultNotActedOn
        expr: >-
          max by (policy, reason) (sickbay_controller_attention_nodes{kind=~"NoSession|InService",
          reason!="QuarantineLimit", level=~"person|warning"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Faulty nodes are in service: {{ $labels.reason }}"
          description: "Run: sickbay status"
          runbook_url: "docs/runbook.md#{{ $labels.reason | toLower }}"
      - alert: SickbayDismissedFaultRemains
        expr: max by (policy) (sickbay_controller_attention_nodes{reason="Dismissed", level!="silenced"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Nodes of {{ $labels.policy }} were released with a fatal fault that has not cleared"
          description: "Run: sickbay status"
          runbook_url: docs/runbook.md#dismissed
      - alert: SickbaySuspect
        expr: max by (policy) (sickbay_controller_policy_condition{condition="Suspect"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A test or repair step of {{ $labels.policy }} fails on node after node, so the nodes that depend on it wait"
          description: "Run: sickbay status"
          runbook_url: docs/runbook.md#testsuspect
      - alert: SickbayRolloutHalted
        expr: max(sickbay_controller_rollouts{phase="Halted"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A rollout has halted, because nodes failed"
          description: "Run: sickbay rollout status"
          runbook_url: docs/runbook.md#rollouthalted
      - alert: SickbayStorm
        expr: max by (policy) (sickbay_controller_policy_condition{condition="Storm"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "Many nodes of {{ $labels.policy }} have the same fault, and repairs have stopped"
          description: "Run: sickbay status"
          runbook_url: docs/runbook.md#storm
      - alert: SickbayDrainBlocked
        expr: max by (policy) (sickbay_controller_attention_nodes{reason="EvictionBlocked", level!="silenced"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A pod cannot be evicted from a node of {{ $labels.policy }}"
          description: "Run: sickbay status"
          runbook_url: docs/runbook.md#evictionblocked
      - alert: SickbayNodesDegraded
        expr: max by (policy, reason) (sickbay_controller_attention_nodes{kind="Degraded", level="warning"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.policy }} are in service with less hardware than they should have: {{ $labels.reason }}"
          description: "Run: sickbay status"
          runbook_url: "docs/runbook.md#{{ $labels.reason | toLower }}"
      - alert: SickbayControllerDown
        expr: absent(sickbay_controller_acting == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller is at work, so no fault is acted on
          description: "Run: sickbay doctor"
          runbook_url: docs/runbook.md#notpickedup
      - alert: SickbayControllerFailing
        expr: sum by (target) (rate(sickbay_controller_actions_total{result="error", target!="call"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The controller cannot write {{ $labels.target }} objects"
          runbook_url: docs/runbook.md#writesfailing
      - alert: SickbayAgentsSilent
        expr: max by (policy) (sickbay_controller_silent_agents) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Some nodes of {{ $labels.policy }} are not being watched"
          description: "Run: sickbay doctor"
          runbook_url: docs/runbook.md#agentsilent
      - alert: SickbayKernelLogUnreadable
        # Agents know nothing of silences. The chart's PodMonitor gives their series the label `node`.
        expr: >-
          sickbay_agent_source_available{source="kernel-log"} == 0 unless on (node) label_replace(
          sickbay_controller_attention{kind="Blind", level=~"note|silenced"}, "node", "$1", "node_name", "(.*)")
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} cannot read the kernel log"
          description: "Run: sickbay doctor"
          runbook_url: docs/runbook.md#sourcelost
      - alert: SickbaySourceUnavailable
        expr: max by (policy) (sickbay_controller_attention_nodes{reason="SourceUnavailable", level="warning"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "NVML, a site's script or another source does not work on some nodes of {{ $labels.policy }}"
          description: "Run: sickbay doctor"
          runbook_url: docs/runbook.md#sourceunavailable
      - alert: SickbayPolicyInvalid
        expr: max by (policy) (sickbay_controller_policy_condition{condition="Valid"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "HealthPolicy {{ $labels.policy }} is invalid, so its nodes' faults are not acted on"
          description: "Run: sickbay doctor"
          runbook_url: docs/runbook.md#policyinvalid
      - alert: SickbayPolicyCannotEvaluate
        expr: max by (policy) (sickbay_controller_failed_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A rule set of {{ $labels.policy }} fails on some nodes"
          description: "Run: sickbay doctor"
          runbook_url: docs/runbook.md#evaluationerror
      - alert: SickbayPausedForLong
        expr: max by (policy) (sickbay_controller_policy_condition{condition="Paused"}) > 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "HealthPolicy {{ $labels.policy }} has been paused for 12 hours"
          description: "To end the pause, run: sickbay resume"
          runbook_url: docs/runbook.md#paused
      - alert: SickbayNotificationsLost
        expr: sum by (sink) (increase(sickbay_controller_notifications_total{result="dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Notifications to {{ $labels.sink }} were lost"
          runbook_url: docs/runbook.md#notificationslost
