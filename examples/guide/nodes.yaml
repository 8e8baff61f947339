# Three nodes that stand in for a snapshot of a cluster.
apiVersion: v1
kind: Node
metadata:
  name: old-1
  labels:
    kubernetes.io/hostname: old-1
    topology.kubernetes.io/zone: zone-a
    pool: old
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: old-2
  labels:
    kubernetes.io/hostname: old-2
    topology.kubernetes.io/zone: zone-b
    pool: old
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: old-3
  labels:
    kubernetes.io/hostname: old-3
    topology.kubernetes.io/zone: zone-c
    pool: old
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
