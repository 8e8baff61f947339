# A pod that needs an extended resource, which no node has at first.
apiVersion: v1
kind: Pod
metadata:
  name: dongle
spec:
  containers:
  - name: main
    image: nginx:1.27
    resources:
      requests: {example.com/dongle: 1}
      limits: {example.com/dongle: 1}
