# A pod that must have an SSD, and would like to be in zone-b.
apiVersion: v1
kind: Pod
metadata:
  name: picky
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - {key: disk, operator: In, values: [ssd]}
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference:
          matchExpressions:
          - {key: topology.kubernetes.io/zone, operator: In, values: [zone-b]}
  containers:
  - name: main
    image: nginx:1.27
    resources:
      requests: {cpu: 100m}
