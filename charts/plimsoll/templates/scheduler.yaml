{{- if has "scheduler" .Values.only }}
{{ include "plimsoll.grant" (list . "" "scheduler") }}
rules:
- {apiGroups: [""], resources: [nodes, namespaces, services, replicationcontrollers], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch, patch]}
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
- {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
- {apiGroups: [plimsoll.dev], resources: [loadpolicies], verbs: [list, watch]}
- {apiGroups: [plimsoll.dev], resources: [loadpolicies/status], verbs: [patch]}
{{ include "plimsoll.grant" (list . "kube-system" "scheduler") }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll], verbs: [get, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [plimsoll-history], verbs: [get, update]}
{{- /* The leader keeps its history of load here. */}}
{{ include "plimsoll.object" (list "v1" "ConfigMap" "kube-system" "plimsoll-history") }}
{{- end }}
