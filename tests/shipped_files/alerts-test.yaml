# For promtool: each alert is quiet at one time, and fires at a later one.
rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_needs_person{policy="gpu",node_name="gpu-1",reason="NeedsPart"}', values: 1x5}
    alert_rule_test:
      - {alertname: SickbayNodeNeedsPerson, eval_time: 0m}
      - alertname: SickbayNodeNeedsPerson
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu, node_name: gpu-1, reason: NeedsPart}
            exp_annotations:
              summary: "gpu-1 needs a person: NeedsPart"
              description: "Run: sickbay explain gpu-1"
              runbook_url: docs/runbook.md#needspart
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="InService",reason="QuarantineLimit",level="person"}', values: 2x15}
      - {series: 'sickbay_controller_attention_nodes{policy="quiet",kind="InService",reason="QuarantineLimit",level="silenced"}', values: 2x15}
      - {series: 'sickbay_controller_sessions_by_reason{policy="planned",phase="Pending",reason="QuarantineLimit"}', values: 8x15}
    alert_rule_test:
      - {alertname: SickbayFaultyNodesInService, eval_time: 9m}
      - alertname: SickbayFaultyNodesInService
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, policy: gpu}
            exp_annotations:
              summary: "maxQuarantined of gpu leaves faulty nodes in service"
              description: "Run: sickbay status"
              runbook_url: docs/runbook.md#quarantinelimit
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_policy_condition{policy="gpu",condition="Storm"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: SickbayStorm, eval_time: 1m}
      - alertname: SickbayStorm
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, policy: gpu}
            exp_annotations:
              summary: "Many nodes of gpu have the same fault, and repairs have stopped"
              description: "Run: sickbay status"
              runbook_url: docs/runbook.md#storm
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="DrainBlocked",reason="EvictionBlocked",level="warning"}', values: 1x20}
      - {series: 'sickbay_controller_attention_nodes{policy="quiet",kind="DrainBlocked",reason="EvictionBlocked",level="silenced"}', values: 1x20}
    alert_rule_test:
      - {alertname: SickbayDrainBlocked, eval_time: 14m}
      - alertname: SickbayDrainBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu}
            exp_annotations:
              summary: "A pod cannot be evicted from a node of gpu"
              description: "Run: sickbay status"
              runbook_url: docs/runbook.md#evictionblocked
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_acting{instance="a"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: SickbayControllerDown, eval_time: 13m}
      - alertname: SickbayControllerDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No controller is at work, so no fault is acted on"
              description: "Run: sickbay doctor"
              runbook_url: docs/runbook.md#notpickedup
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_actions_total{target="Node",result="error"}', values: 0+6x20}
    alert_rule_test:
      - {alertname: SickbayControllerFailing, eval_time: 14m}
      - alertname: SickbayControllerFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, target: Node}
            exp_annotations:
              summary: "The controller cannot write Node objects"
              runbook_url: docs/runbook.md#writesfailing
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_silent_agents{policy="gpu"}', values: 0x9 1x40}
    alert_rule_test:
      - {alertname: SickbayAgentsSilent, eval_time: 39m}
      - alertname: SickbayAgentsSilent
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu}
            exp_annotations:
              summary: "Some nodes of gpu are not being watched"
              description: "Run: sickbay doctor"
              runbook_url: docs/runbook.md#agentsilent
  - interval: 1m
    input_series:
      - {series: 'sickbay_agent_source_available{source="kernel-log",instance="a"}', values: 1x19 0x20}
      - {series: 'sickbay_agent_source_available{source="kernel-log",instance="b",node="quiet"}', values: 0x40}
      - {series: 'sickbay_controller_attention{node_name="quiet",kind="Blind",level="silenced"}', values: 1x40}
    alert_rule_test:
      - {alertname: SickbayKernelLogUnreadable, eval_time: 34m}
      - alertname: SickbayKernelLogUnreadable
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, source: kernel-log, instance: a}
            exp_annotations:
              summary: "The agent at a cannot read the kernel log"
              description: "Run: sickbay doctor"
              runbook_url: docs/runbook.md#sourcelost
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_policy_condition{policy="gpu",condition="Valid"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: SickbayPolicyInvalid, eval_time: 14m}
      - alertname: SickbayPolicyInvalid
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, policy: gpu}
            exp_annotations:
              summary: "HealthPolicy gpu is invalid, so its nodes' faults are not acted on"
              description: "Run: sickbay doctor"
              runbook_url: docs/runbook.md#policyinvalid
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_failed_nodes{policy="gpu"}', values: 0x19 1x20}
    alert_rule_test:
      - {alertname: SickbayPolicyCannotEvaluate, eval_time: 34m}
      - alertname: SickbayPolicyCannotEvaluate
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu}
            exp_annotations:
              summary: "A rule set of gpu fails on some nodes"
              description: "Run: sickbay doctor"
              runbook_url: docs/runbook.md#evaluationerror
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_policy_condition{policy="gpu",condition="Paused"}', values: 0x9 1x730}
    alert_rule_test:
      - {alertname: SickbayPausedForLong, eval_time: 729m}
      - alertname: SickbayPausedForLong
        eval_time: 731m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu}
            exp_annotations:
              summary: "HealthPolicy gpu has been paused for 12 hours"
              description: "To end the pause, run: sickbay resume"
              runbook_url: docs/runbook.md#paused
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_notifications_total{sink="slack",result="dropped"}', values: 0 0 0 1 1}
    alert_rule_test:
      - {alertname: SickbayNotificationsLost, eval_time: 2m}
      - alertname: SickbayNotificationsLost
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, sink: slack}
            exp_annotations:
              summary: "Notifications to slack were lost"
              runbook_url: docs/runbook.md#notificationslost
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="NoSession",reason="NoRuleSet",level="person"}', values: 1x15}
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="NoSession",reason="Excluded",level="silenced"}', values: 1x15}
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="InService",reason="Observing",level="note"}', values: 1x15}
    alert_rule_test:
      - {alertname: SickbayFaultNotActedOn, eval_time: 9m}
      - alertname: SickbayFaultNotActedOn
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu, reason: NoRuleSet}
            exp_annotations:
              summary: "Faulty nodes are in service: NoRuleSet"
              description: "Run: sickbay status"
              runbook_url: docs/runbook.md#noruleset
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="NoSession",reason="Dismissed",level="note"}', values: 1x70}
      - {series: 'sickbay_controller_attention_nodes{policy="quiet",kind="NoSession",reason="Dismissed",level="silenced"}', values: 1x70}
    alert_rule_test:
      - {alertname: SickbayDismissedFaultRemains, eval_time: 59m}
      - alertname: SickbayDismissedFaultRemains
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, policy: gpu}
            exp_annotations:
              summary: "Nodes of gpu were released with a fatal fault that has not cleared"
              description: "Run: sickbay status"
              runbook_url: docs/runbook.md#dismissed
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_policy_condition{policy="gpu",condition="Suspect"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: SickbaySuspect, eval_time: 1m}
      - alertname: SickbaySuspect
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, policy: gpu}
            exp_annotations:
              summary: "A test or repair step of gpu fails on node after node, so the nodes that depend on it wait"
              description: "Run: sickbay status"
              runbook_url: docs/runbook.md#testsuspect
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_rollouts{phase="Running"}', values: 1 1 0}
      - {series: 'sickbay_controller_rollouts{phase="Halted"}', values: 0 0 1}
    alert_rule_test:
      - {alertname: SickbayRolloutHalted, eval_time: 1m}
      - alertname: SickbayRolloutHalted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A rollout has halted, because nodes failed"
              description: "Run: sickbay rollout status"
              runbook_url: docs/runbook.md#rollouthalted
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="Blind",reason="SourceUnavailable",level="warning"}', values: 1x40}
      - {series: 'sickbay_controller_attention_nodes{policy="quiet",kind="Blind",reason="SourceUnavailable",level="silenced"}', values: 1x40}
    alert_rule_test:
      - {alertname: SickbaySourceUnavailable, eval_time: 29m}
      - alertname: SickbaySourceUnavailable
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu}
            exp_annotations:
              summary: "NVML, a site's script or another source does not work on some nodes of gpu"
              description: "Run: sickbay doctor"
              runbook_url: docs/runbook.md#sourceunavailable
  - interval: 1m
    input_series:
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="Degraded",reason="GpuWithdrawn",level="warning"}', values: 1x40}
      - {series: 'sickbay_controller_attention_nodes{policy="gpu",kind="Degraded",reason="FewerThanPeers",level="silenced"}', values: 1x40}
    alert_rule_test:
      - {alertname: SickbayNodesDegraded, eval_time: 29m}
      - alertname: SickbayNodesDegraded
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu, reason: GpuWithdrawn}
            exp_annotations:
              summary: "Nodes of gpu are in service with less hardware than they should have: GpuWithdrawn"
              description: "Run: sickbay status"
              runbook_url: docs/runbook.md#gpuwithdrawn
