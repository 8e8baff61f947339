{{- if include "plimsoll.servesMetrics" . }}
{{ include "plimsoll.grant" (list . "" "metrics") }}
rules:
- {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{ include "plimsoll.grant" (list . "kube-system" "metrics") }}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
{{ include "plimsoll.grant" (list . "" "certificate") }}
rules:
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1beta1.metrics.k8s.io]
  verbs: [get, patch]
{{ include "plimsoll.grant" (list . .Release.Namespace "certificate") }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [plimsoll-tls], verbs: [get, patch]}
{{ include "plimsoll.userRole" (list "view-metrics" "view" "edit" "admin") }}
rules:
- {apiGroups: [metrics.k8s.io], resources: [pods, nodes], verbs: [get, list, watch]}
{{- /* The replicas fill in the Secret's data and the APIService's caBundle, and renew them. */}}
{{ include "plimsoll.object" (list "v1" "Secret" .Release.Namespace "plimsoll-tls") }}
type: Opaque
{{ include "plimsoll.object" (list "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io") }}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ quote .Release.Namespace }}, name: plimsoll, port: 443}
{{- end }}
