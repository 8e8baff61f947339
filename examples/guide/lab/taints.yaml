# Two pods that want the same node. Only one tolerates its taint.
apiVersion: v1
kind: Pod
metadata:
  name: guest
spec:
  nodeSelector: {team: data}
  containers:
  - name: main
    image: nginx:1.27
    resources:
      requests: {cpu: 100m}
---
apiVersion: v1
kind: Pod
metadata:
  name: member
spec:
  nodeSelector: {team: data}
  tolerations:
  - {key: team, value: data, effect: NoSchedule}
  containers:
  - name: main
    image: nginx:1.27
    resources:
      requests: {cpu: 100m}
