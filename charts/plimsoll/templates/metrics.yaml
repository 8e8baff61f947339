{{- if include "plimsoll.servesMetrics" . }}
{{ include "plimsoll.grant" (list . "" "metrics" "plimsoll") }}
rules:
{{ include "plimsoll.rules.metrics" . }}
{{ include "plimsoll.grant" (list . "kube-system" "metrics" "plimsoll") }}
rules:
{{ include "plimsoll.rules.metrics.kube-system" . }}
{{ include "plimsoll.grant" (list . "" "certificate" "plimsoll") }}
rules:
{{ include "plimsoll.rules.certificate" . }}
{{ include "plimsoll.grant" (list . .Release.Namespace "certificate" "plimsoll") }}
rules:
{{ include "plimsoll.rules.certificate.own" . }}
{{ include "plimsoll.userRole" (list "view-metrics" "view" "edit" "admin") }}
rules:
{{ include "plimsoll.rules.view-metrics" . }}
{{- /* The replicas fill in the APIService's caBundle, and renew it. */}}
{{ include "plimsoll.object" (list "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io") }}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ quote .Release.Namespace }}, name: plimsoll, port: 443}
{{- end }}
