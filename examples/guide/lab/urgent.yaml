# A pod as large as those of batch.yaml, with a priority class that the guide creates.
apiVersion: v1
kind: Pod
metadata:
  name: urgent
spec:
  priorityClassName: urgent
  containers:
  - name: main
    image: nginx:1.27
    resources:
      requests: {cpu: 3}
