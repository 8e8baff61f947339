# A small shop whose requests were guessed once. Its usage, in usage.csv, is made up.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: node-1, labels: {kubernetes.io/hostname: node-1}}
  status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: node-2, labels: {kubernetes.io/hostname: node-2}}
  status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: node-3, labels: {kubernetes.io/hostname: node-3}}
  status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: node-4, labels: {kubernetes.io/hostname: node-4}}
  status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: node-5, labels: {kubernetes.io/hostname: node-5}}
  status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: node-6, labels: {kubernetes.io/hostname: node-6}}
  status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    replicas: 8
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers:
        - {name: main, image: "example.com/web:1", resources: {requests: {cpu: "2", memory: 4Gi}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: api}
  spec:
    replicas: 6
    selector: {matchLabels: {app: api}}
    template:
      metadata: {labels: {app: api}}
      spec:
        containers:
        - {name: main, image: "example.com/api:1", resources: {requests: {cpu: "2", memory: 2Gi}, limits: {memory: 4Gi}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: reports}
  spec:
    replicas: 2
    selector: {matchLabels: {app: reports}}
    template:
      metadata: {labels: {app: reports}}
      spec:
        containers:
        - {name: main, image: "example.com/reports:1", resources: {requests: {cpu: "3", memory: 8Gi}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: search}
  spec:
    replicas: 3
    selector: {matchLabels: {app: search}}
    template:
      metadata: {labels: {app: search}}
      spec:
        containers:
        - {name: main, image: "example.com/search:1", resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 1536Mi}}}
