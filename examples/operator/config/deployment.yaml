apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: widget-operator
spec:
  # There is no leader election, so the old replica ends before a new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: widget-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: widget-operator
    spec:
      serviceAccountName: widget-operator
      nodeSelector:
        kubernetes.io/os: linux
      containers:
      - name: operator
        image: widget-operator:0.1.0
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
