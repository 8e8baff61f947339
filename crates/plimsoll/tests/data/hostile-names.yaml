# Markup and terminal commands, wherever a plan or a check repeats its input. Labels are validated only on nodes with no uid.
{apiVersion: v1, kind: Node, metadata: {name: "a\"'></script><img src=x onerror=alert(1)>\e[2J", uid: n, labels: {topology.kubernetes.io/zone: "<img src=zone \a", pool: "<img src=pool \r", role: kept}},
  status: {allocatable: {cpu: 4, memory: 4Gi, pods: 10, "x.io/<img src=resource \e": 1}}}
---
{apiVersion: v1, kind: Node, metadata: {name: "b<img src=drained>\e", uid: n, labels: {topology.kubernetes.io/zone: b, role: old}},
  spec: {taints: [{key: "<img src=taint \e", effect: NoSchedule}]}, status: {allocatable: {cpu: 4, memory: 4Gi, pods: 10}}}
---
{apiVersion: v1, kind: Node, metadata: {name: "c<img src=failed>\u202e", uid: n, labels: {topology.kubernetes.io/zone: c, role: weak}},
  spec: {unschedulable: true}, status: {allocatable: {cpu: 4, memory: 4Gi, pods: 10}}}
---
{apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, metadata: {name: "a\"'></script><img src=x onerror=alert(1)>\e[2J"},
  timestamp: "2026-01-02T03:04:05Z", window: 20s, usage: {cpu: 3, memory: 1Gi}}
---
{apiVersion: v1, kind: Pod, metadata: {name: "<img src=bare>\e[31m", namespace: "<img src=namespace>\x9b", uid: "1"},
  spec: {nodeName: "b<img src=drained>\e", containers: [{name: c}]}, status: {phase: Running}}
---
{apiVersion: v1, kind: Pod, metadata: {name: "<img src=pending>\e"}, spec: {containers: [{name: c, resources: {requests: {cpu: 9}}}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: "<img src=web>\e"}, spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, resources: {requests: {cpu: 2500m, memory: 2Gi}}}]}}}}
