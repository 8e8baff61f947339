apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: &labels {app: web}}
  template:
    metadata: {labels: *labels}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 200m}}}]}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 12, targetCPUUtilizationPercentage: 50}
---
apiVersion: v1
kind: List
items:
- &pod
  apiVersion: v1
  kind: Pod
  metadata: {name: web-0, labels: {app: web}}
  spec: {nodeName: a, containers: [{name: app, image: app, resources: {requests: {cpu: 200m}}}]}
  status:
    phase: Running
    startTime: "2026-01-01T00:00:00Z"
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:05Z"}]
- {<<: *pod, metadata: {name: web-1, labels: {app: web}}}
- &metrics
  apiVersion: metrics.k8s.io/v1beta1
  kind: PodMetrics
  metadata: {name: web-0}
  timestamp: "2026-01-01T01:00:00Z"
  window: 12.5s
  containers: [{name: app, usage: {cpu: 449999999n, memory: 10Mi}}]
- {<<: *metrics, metadata: {name: web-1}}
