# A pod that names its node, and so never meets the scheduler.
apiVersion: v1
kind: Pod
metadata:
  name: pinned
spec:
  nodeName: lab-worker2
  containers:
  - name: main
    image: nginx:1.27
    resources:
      requests: {cpu: 100m}
