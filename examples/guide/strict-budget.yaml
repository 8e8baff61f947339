# A budget that needs all three replicas of shop/api.yaml, and so lets none be evicted.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  minAvailable: 3
  selector:
    matchLabels: {app: api}
