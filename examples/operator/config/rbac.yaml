apiVersion: v1
kind: Namespace
metadata:
  name: widget-operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-operator
  namespace: widget-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget-operator
rules:
- apiGroups: ["demo.example.com"]
  resources: ["widgets"]
  verbs: [list, watch, patch] # `patch` is for the finalizer
- apiGroups: ["demo.example.com"]
  resources: ["widgets/status"]
  verbs: [patch]
- apiGroups: [""]
  resources: ["configmaps"]
  verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: widget-operator
subjects:
- kind: ServiceAccount
  name: widget-operator
  namespace: widget-operator
