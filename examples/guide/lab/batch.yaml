# Six replicas, each so large that a node of 4 CPUs holds only one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batch
spec:
  replicas: 6
  selector:
    matchLabels: {app: batch}
  template:
    metadata:
      labels: {app: batch}
    spec:
      containers:
      - name: batch
        image: nginx:1.27
        resources:
          requests:
            cpu: 3
            memory: 1Gi
