# Below Cluster Autoscaler's cutoff of -10, so these pods neither keep a node nor ask for one.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: sickbay-preemptible
description: Tests of idle nodes, which give way to every other pod.
value: -1000000
preemptionPolicy: Never
