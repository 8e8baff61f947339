apiVersion: v1
kind: Node
metadata:
  name: reserved
  labels: {example.com/price: "1", example.com/team: ml}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: cheap
  labels: {example.com/price: "2"}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: dear
  labels: {example.com/price: "8"}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
