{{- if has "autoscaler" .Values.only }}
{{ include "plimsoll.grant" (list . "" "autoscaler") }}
rules:
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [plimsoll.dev], resources: [autoscalers], verbs: [list, watch]}
- {apiGroups: [plimsoll.dev], resources: [autoscalers/status], verbs: [patch]}
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, update]}
- {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
- {apiGroups: [custom.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
- {apiGroups: [external.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
{{- if .Values.manageHpa }}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers/status], verbs: [patch]}
{{- end }}
{{ include "plimsoll.grant" (list . "kube-system" "autoscaler") }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll-autoscaler], verbs: [get, update]}
{{- end }}
{{ include "plimsoll.userRole" (list "view-autoscalers" "view" "edit" "admin") }}
rules:
- {apiGroups: [plimsoll.dev], resources: [autoscalers, autoscalers/status], verbs: [get, list, watch]}
{{ include "plimsoll.userRole" (list "edit-autoscalers" "edit" "admin") }}
rules:
- {apiGroups: [plimsoll.dev], resources: [autoscalers], verbs: [create, delete, deletecollection, patch, update]}
