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

{{/* A binding and the head of its role, from the root, a namespace ("" for all), a name and an account. */}}
{{- define "plimsoll.grant" -}}
{{- $namespace := index . 1 }}
{{- $name := print "plimsoll:" (index . 2) }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" -}}
{{ include "plimsoll.object" (list "rbac.authorization.k8s.io/v1" (print $kind "Binding") $namespace $name) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
- {kind: ServiceAccount, name: {{ index . 3 }}, namespace: {{ quote (index . 0).Release.Namespace }}}
{{ include "plimsoll.object" (list "rbac.authorization.k8s.io/v1" $kind $namespace $name) }}
{{- end }}

{{/* The head of a ClusterRole, from its name and the built-in roles that it joins. */}}
{{- define "plimsoll.userRole" -}}
{{ include "plimsoll.object" (list "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print "plimsoll:" (first .))) }}
    {{- range rest . }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
{{- end }}

{{/* Not empty if a part is asked for, from the root and its name. */}}
{{- define "plimsoll.wants" -}}
{{- $only := (first .).Values.only }}
{{- $implied := dict "sizer" (first .).Values.manageVpa "rebalancer" (first .).Values.rebalance }}
{{- if or (has (last .) ($only | default list)) (dig (last .) (empty $only) $implied) }}true{{ end }}
{{- end }}

{{/*
Not empty if the metrics part runs. Its APIService would replace any other server's, and a rendering that cannot see the
cluster finds none. So there the part must be named.
*/}}
{{- define "plimsoll.servesMetrics" -}}
{{- if or (has "metrics" (.Values.only | default list)) (and (empty .Values.only) (lookup "v1" "Namespace" "" "kube-system")) }}
{{- $registered := lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io" }}
{{- $server := print (dig "spec" "service" "namespace" "" $registered) "/" (dig "spec" "service" "name" "" $registered) }}
{{- if or (empty $registered) (eq $server (print .Release.Namespace "/plimsoll")) }}true{{ end }}
{{- end }}
{{- end }}

{{/* The parts that run, as `run --only` takes them. */}}
{{- define "plimsoll.parts" -}}
{{- $parts := list }}
{{- if include "plimsoll.wants" (list . "scheduler") }}{{ $parts = append $parts "scheduler" }}{{ end }}
{{- if include "plimsoll.servesMetrics" . }}{{ $parts = append $parts "metrics" }}{{ end }}
{{- range list "autoscaler" "sizer" "rebalancer" }}
{{- if include "plimsoll.wants" (list $ .) }}{{ $parts = append $parts . }}{{ end }}
{{- end }}
{{- join "," $parts | required "another server has metrics.k8s.io, so nothing would run; remove it, or add a part to `only`" }}
{{- end }}

{{/* The name of the Deployment and the account of a part, from the root and its name. */}}
{{- define "plimsoll.nameOf" -}}
{{- or (first .).Values.singleDeployment (eq (last .) "metrics") | ternary "plimsoll" (print "plimsoll-" (last .)) }}
{{- end }}

{{/* In JSON, the parts of each Deployment by its name. */}}
{{- define "plimsoll.deployments" -}}
{{- $all := dict }}
{{- range include "plimsoll.parts" . | splitList "," }}
{{- $name := include "plimsoll.nameOf" (list $ .) }}
{{- $_ := set $all $name (append (get $all $name | default list) .) }}
{{- end }}
{{- toJson $all }}
{{- end }}
