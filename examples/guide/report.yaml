# One pod that asks for more CPU than any node has left once the shop runs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: report
spec:
  replicas: 1
  selector:
    matchLabels: {app: report}
  template:
    metadata:
      labels: {app: report}
    spec:
      containers:
      - name: report
        image: shop/report:1.0
        resources:
          requests:
            cpu: 3500m
            memory: 1Gi
