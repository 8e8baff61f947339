apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {example.com/team: shop}
spec:
  schedulerName: my-scheduler
  containers:
  - name: main
    image: nginx
    resources:
      requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: training
  labels: {example.com/team: ml}
spec:
  schedulerName: my-scheduler
  containers:
  - name: main
    image: nginx
    resources:
      requests: {cpu: 100m, memory: 64Mi}
