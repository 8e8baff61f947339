{{- if include "plimsoll.wants" (list . "sizer") }}
{{- $account := include "plimsoll.nameOf" (list . "sizer") }}
{{ include "plimsoll.grant" (list . "" "sizer" $account) }}
rules:
{{ include "plimsoll.rules.sizer" . }}
{{ include "plimsoll.grant" (list . "kube-system" "sizer" $account) }}
rules:
{{ include "plimsoll.rules.sizer.kube-system" . }}
{{ include "plimsoll.grant" (list . "" "webhook" $account) }}
rules:
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [plimsoll-sizer], verbs: [get, patch]}
{{ include "plimsoll.grant" (list . .Release.Namespace "webhook" $account) }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ $account }}-tls], verbs: [get, patch]}
{{- /* The leader keeps each container's history here. That took days to learn, so it outlasts the release. */}}
{{- range until 10 }}
{{ include "plimsoll.object" (list "v1" "ConfigMap" "kube-system" (print "plimsoll-sizes-" .)) }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- /* The replicas fill in the caBundle, and renew it. */}}
{{ include "plimsoll.object" (list "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "plimsoll-sizer") }}
webhooks:
- name: sizer.plimsoll.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: {{ quote .Release.Namespace }}, name: {{ $account }}, path: /size-pod, port: 443}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  objectSelector:
    matchExpressions:
    - {key: app.kubernetes.io/name, operator: NotIn, values: [plimsoll]}
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: None
  reinvocationPolicy: IfNeeded
{{- end }}
