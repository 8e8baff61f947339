{{/* Generated from plimsoll-install by `UPDATE_CHART=1 cargo test`. */}}

{{- define "plimsoll.rules.scheduler" -}}
- {"apiGroups":[""],"resources":["namespaces","nodes","persistentvolumes","persistentvolumeclaims","services","replicationcontrollers","pods"],"verbs":["list","watch"]}
- {"apiGroups":["storage.k8s.io"],"resources":["storageclasses","csidrivers","csinodes","csistoragecapacities","volumeattachments"],"verbs":["list","watch"]}
- {"apiGroups":["resource.k8s.io"],"resources":["deviceclasses","resourceslices","devicetaintrules","resourceclaims"],"verbs":["list","watch"]}
- {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["list","watch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["loadpolicies","moves"],"verbs":["list","watch"]}
- {"apiGroups":["apps"],"resources":["replicasets","statefulsets"],"verbs":["list","watch"]}
- {"apiGroups":[""],"resources":["pods"],"verbs":["get","delete"]}
- {"apiGroups":[""],"resources":["pods/binding"],"verbs":["create"]}
- {"apiGroups":[""],"resources":["pods/status"],"verbs":["patch"]}
- {"apiGroups":[""],"resources":["persistentvolumes"],"verbs":["patch"]}
- {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["patch"]}
- {"apiGroups":["resource.k8s.io"],"resources":["resourceclaims"],"verbs":["get","create","patch","delete"]}
- {"apiGroups":["resource.k8s.io"],"resources":["resourceclaims/status"],"verbs":["patch"]}
- {"apiGroups":["resource.k8s.io"],"resources":["resourceclaims/binding"],"verbs":["update","patch"]}
- {"apiGroups":["events.k8s.io"],"resources":["events"],"verbs":["create","patch"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["nodes"],"verbs":["list"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["pods"],"verbs":["list"]}
- {"apiGroups":["plimsoll.dev"],"resources":["loadpolicies/status"],"verbs":["patch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["moves/status"],"verbs":["patch"]}
- {"apiGroups":["authentication.k8s.io"],"resources":["tokenreviews"],"verbs":["create"]}
- {"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create"]}
{{- end }}

{{- define "plimsoll.rules.scheduler.kube-system" -}}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["extension-apiserver-authentication"],"verbs":["get"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["create"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"resourceNames":["plimsoll"],"verbs":["get","update"]}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["plimsoll-history"],"verbs":["get","update"]}
{{- end }}

{{- define "plimsoll.rules.metrics" -}}
- {"apiGroups":[""],"resources":["nodes","pods"],"verbs":["list","watch"]}
- {"apiGroups":[""],"resources":["nodes/metrics"],"verbs":["get"]}
- {"apiGroups":["authentication.k8s.io"],"resources":["tokenreviews"],"verbs":["create"]}
- {"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create"]}
{{- end }}

{{- define "plimsoll.rules.metrics.kube-system" -}}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["extension-apiserver-authentication"],"verbs":["get"]}
{{- end }}

{{- define "plimsoll.rules.autoscaler" -}}
- {"apiGroups":["autoscaling"],"resources":["horizontalpodautoscalers"],"verbs":["list","watch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers"],"verbs":["list","watch"]}
- {"apiGroups":[""],"resources":["pods"],"verbs":["list","watch"]}
- {"apiGroups":[""],"resources":["events"],"verbs":["create","patch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers/status"],"verbs":["patch"]}
- {"apiGroups":["*"],"resources":["*/scale"],"verbs":["get","update"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["pods"],"verbs":["list"]}
- {"apiGroups":["custom.metrics.k8s.io"],"resources":["*"],"verbs":["get","list"]}
- {"apiGroups":["external.metrics.k8s.io"],"resources":["*"],"verbs":["get","list"]}
- {"apiGroups":["authentication.k8s.io"],"resources":["tokenreviews"],"verbs":["create"]}
- {"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create"]}
{{- end }}

{{- define "plimsoll.rules.autoscaler.kube-system" -}}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["extension-apiserver-authentication"],"verbs":["get"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["create"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"resourceNames":["plimsoll-autoscaler"],"verbs":["get","update"]}
{{- end }}

{{- define "plimsoll.rules.sizer" -}}
- {"apiGroups":[""],"resources":["namespaces","nodes","limitranges","resourcequotas","persistentvolumes","persistentvolumeclaims","services","replicationcontrollers","pods"],"verbs":["list","watch"]}
- {"apiGroups":["scheduling.k8s.io"],"resources":["priorityclasses"],"verbs":["list","watch"]}
- {"apiGroups":["node.k8s.io"],"resources":["runtimeclasses"],"verbs":["list","watch"]}
- {"apiGroups":["storage.k8s.io"],"resources":["storageclasses","csidrivers","csinodes","csistoragecapacities","volumeattachments"],"verbs":["list","watch"]}
- {"apiGroups":["resource.k8s.io"],"resources":["deviceclasses","resourceslices","devicetaintrules","resourceclaimtemplates","resourceclaims"],"verbs":["list","watch"]}
- {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["list","watch"]}
- {"apiGroups":["autoscaling"],"resources":["horizontalpodautoscalers"],"verbs":["list","watch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers","loadpolicies"],"verbs":["list","watch"]}
- {"apiGroups":["autoscaling.k8s.io"],"resources":["verticalpodautoscalers"],"verbs":["list","watch"]}
- {"apiGroups":["apps"],"resources":["daemonsets","deployments","replicasets","statefulsets","controllerrevisions"],"verbs":["list","watch"]}
- {"apiGroups":["argoproj.io"],"resources":["rollouts"],"verbs":["list","watch"]}
- {"apiGroups":["keda.sh"],"resources":["scaledobjects"],"verbs":["list","watch"]}
- {"apiGroups":["batch"],"resources":["cronjobs","jobs"],"verbs":["list","watch"]}
- {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
- {"apiGroups":["autoscaling.k8s.io"],"resources":["verticalpodautoscalers/status"],"verbs":["patch"]}
- {"apiGroups":[""],"resources":["pods/resize"],"verbs":["patch"]}
- {"apiGroups":[""],"resources":["pods/eviction"],"verbs":["create"]}
- {"apiGroups":["autoscaling"],"resources":["horizontalpodautoscalers"],"verbs":["patch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers"],"verbs":["patch"]}
- {"apiGroups":["admissionregistration.k8s.io"],"resources":["mutatingwebhookconfigurations"],"resourceNames":["plimsoll-sizer"],"verbs":["get"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["nodes"],"verbs":["list"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["pods"],"verbs":["list"]}
- {"apiGroups":["authentication.k8s.io"],"resources":["tokenreviews"],"verbs":["create"]}
- {"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create"]}
{{- end }}

{{- define "plimsoll.rules.sizer.kube-system" -}}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["extension-apiserver-authentication"],"verbs":["get"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["create"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"resourceNames":["plimsoll-sizer"],"verbs":["get","update"]}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["plimsoll-sizes-0","plimsoll-sizes-1","plimsoll-sizes-2","plimsoll-sizes-3","plimsoll-sizes-4","plimsoll-sizes-5","plimsoll-sizes-6","plimsoll-sizes-7","plimsoll-sizes-8","plimsoll-sizes-9"],"verbs":["get","update"]}
{{- end }}

{{- define "plimsoll.rules.rebalancer" -}}
- {"apiGroups":[""],"resources":["namespaces","nodes","limitranges","resourcequotas","persistentvolumes","persistentvolumeclaims","services","replicationcontrollers","pods"],"verbs":["list","watch"]}
- {"apiGroups":["scheduling.k8s.io"],"resources":["priorityclasses"],"verbs":["list","watch"]}
- {"apiGroups":["node.k8s.io"],"resources":["runtimeclasses"],"verbs":["list","watch"]}
- {"apiGroups":["storage.k8s.io"],"resources":["storageclasses","csidrivers","csinodes","csistoragecapacities","volumeattachments"],"verbs":["list","watch"]}
- {"apiGroups":["resource.k8s.io"],"resources":["deviceclasses","resourceslices","devicetaintrules","resourceclaimtemplates","resourceclaims"],"verbs":["list","watch"]}
- {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["list","watch"]}
- {"apiGroups":["autoscaling"],"resources":["horizontalpodautoscalers"],"verbs":["list","watch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers","loadpolicies","rebalancepolicies","moves"],"verbs":["list","watch"]}
- {"apiGroups":["apps"],"resources":["daemonsets","deployments","replicasets","statefulsets","controllerrevisions"],"verbs":["list","watch"]}
- {"apiGroups":["argoproj.io"],"resources":["rollouts"],"verbs":["list","watch"]}
- {"apiGroups":["keda.sh"],"resources":["scaledobjects"],"verbs":["list","watch"]}
- {"apiGroups":["batch"],"resources":["cronjobs","jobs"],"verbs":["list","watch"]}
- {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
- {"apiGroups":["plimsoll.dev"],"resources":["moves"],"verbs":["create","delete"]}
- {"apiGroups":["plimsoll.dev"],"resources":["moves/status"],"verbs":["patch"]}
- {"apiGroups":[""],"resources":["pods/eviction"],"verbs":["create"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["nodes"],"verbs":["list"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["pods"],"verbs":["list"]}
- {"apiGroups":["authentication.k8s.io"],"resources":["tokenreviews"],"verbs":["create"]}
- {"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create"]}
{{- end }}

{{- define "plimsoll.rules.rebalancer.kube-system" -}}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["extension-apiserver-authentication"],"verbs":["get"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["create"]}
- {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"resourceNames":["plimsoll-rebalancer"],"verbs":["get","update"]}
- {"apiGroups":[""],"resources":["configmaps"],"resourceNames":["plimsoll-history"],"verbs":["get"]}
{{- end }}

{{- define "plimsoll.rules.certificate" -}}
- {"apiGroups":["apiregistration.k8s.io"],"resources":["apiservices"],"resourceNames":["v1beta1.metrics.k8s.io"],"verbs":["get","patch"]}
{{- end }}

{{- define "plimsoll.rules.certificate.own" -}}
- {"apiGroups":[""],"resources":["secrets"],"resourceNames":["plimsoll-tls"],"verbs":["get","patch"]}
{{- end }}

{{- define "plimsoll.rules.manageHpa" -}}
- {"apiGroups":["autoscaling"],"resources":["horizontalpodautoscalers/status"],"verbs":["patch"]}
{{- end }}

{{- define "plimsoll.rules.view-autoscalers" -}}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers"],"verbs":["get","list","watch"]}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers/status"],"verbs":["get","list","watch"]}
{{- end }}

{{- define "plimsoll.rules.edit-autoscalers" -}}
- {"apiGroups":["plimsoll.dev"],"resources":["autoscalers"],"verbs":["create","delete","deletecollection","patch","update"]}
{{- end }}

{{- define "plimsoll.rules.view-metrics" -}}
- {"apiGroups":["metrics.k8s.io"],"resources":["pods"],"verbs":["get","list","watch"]}
- {"apiGroups":["metrics.k8s.io"],"resources":["nodes"],"verbs":["get","list","watch"]}
{{- end }}
