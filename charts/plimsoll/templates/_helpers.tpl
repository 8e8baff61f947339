{{/* The head of an object, from its apiVersion, kind, namespace ("" for none) and name. It ends within the labels. */}}
{{- define "plimsoll.object" -}}
---
apiVersion: {{ index . 0 }}
kind: {{ index . 1 }}
metadata:
  name: {{ index . 3 | quote }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    app.kubernetes.io/name: plimsoll
{{- end }}

{{/* A binding to our account and the head of its role, from the root, a namespace ("" for all) and a name. */}}
{{- define "plimsoll.grant" -}}
{{- $namespace := index . 1 }}
{{- $name := print "plimsoll:" (index . 2) }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" -}}
{{ include "plimsoll.object" (list "rbac.authorization.k8s.io/v1" (print $kind "Binding") $namespace $name) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
- {kind: ServiceAccount, name: plimsoll, namespace: {{ quote (index . 0).Release.Namespace }}}
{{ include "plimsoll.object" (list "rbac.authorization.k8s.io/v1" $kind $namespace $name) }}
{{- end }}

{{/* The head of a ClusterRole, from its name and the built-in roles that it joins. */}}
{{- define "plimsoll.userRole" -}}
{{ include "plimsoll.object" (list "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print "plimsoll:" (first .))) }}
    {{- range rest . }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
{{- end }}

{{- define "plimsoll.podLabels" -}}
{app.kubernetes.io/name: plimsoll, app.kubernetes.io/component: server}
{{- end }}

{{/* Not empty if the metrics part runs: it is chosen, and no other server has the API. */}}
{{- define "plimsoll.servesMetrics" -}}
{{- if has "metrics" .Values.only }}
{{- $registered := lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io" }}
{{- $server := print (dig "spec" "service" "namespace" "" $registered) "/" (dig "spec" "service" "name" "" $registered) }}
{{- if or (empty $registered) (eq $server (print .Release.Namespace "/plimsoll")) }}true{{ end }}
{{- end }}
{{- end }}

{{/* The parts that run, as `run --only` takes them. */}}
{{- define "plimsoll.parts" -}}
{{- $parts := list }}
{{- if has "scheduler" .Values.only }}{{ $parts = append $parts "scheduler" }}{{ end }}
{{- if include "plimsoll.servesMetrics" . }}{{ $parts = append $parts "metrics" }}{{ end }}
{{- if has "autoscaler" .Values.only }}{{ $parts = append $parts "autoscaler" }}{{ end }}
{{- join "," $parts | required "another server has metrics.k8s.io, so nothing would run; remove it, or add a part to `only`" }}
{{- end }}
