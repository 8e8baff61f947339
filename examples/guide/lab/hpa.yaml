# Keeps the pods of spread.yaml at half of the CPU that they request.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
  - type: Resource
    resource:
      name: cpu
      target: {type: Utilization, averageUtilization: 50}
  behavior:
    # Kubernetes waits 5 minutes before it scales down, which is long to watch.
    scaleDown: {stabilizationWindowSeconds: 5}
