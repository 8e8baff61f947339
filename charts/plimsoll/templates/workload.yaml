{{- if and .Values.manageHpa (not (include "plimsoll.wants" (list . "autoscaler"))) }}
{{- fail "manageHpa needs `autoscaler` in `only`" }}
{{- end }}
{{- if and .Values.kubeletInsecureTls (not (include "plimsoll.wants" (list . "metrics"))) }}
{{- fail "kubeletInsecureTls needs `metrics` in `only`" }}
{{- end }}
{{- with .Values.schedulerConfig }}
{{- range .profiles | default (list dict) }}
{{- if eq (.schedulerName | default "default-scheduler") "default-scheduler" }}
{{- fail "schedulerConfig would serve default-scheduler beside kube-scheduler; give it profiles with other names" }}
{{- end }}
{{- end }}
{{- end }}

{{- range $name, $parts := include "plimsoll.deployments" . | fromJson }}
{{- $component := eq $name "plimsoll" | ternary "server" (first $parts) }}
{{- $labels := dict "app.kubernetes.io/name" "plimsoll" "app.kubernetes.io/component" $component }}
{{- $port := int $.Values.port | default ($.Values.hostNetwork | ternary 10260 10250) }}
{{- if $.Values.hostNetwork }}
{{- $port = add $port (get (dict "server" 0 "scheduler" 1 "autoscaler" 2 "sizer" 3 "rebalancer" 4) $component) }}
{{- end }}
{{- $annotations := deepCopy ($.Values.podAnnotations | default dict) }}
{{- $volumes := $.Values.extraVolumes | default list }}
{{- $mounts := $.Values.extraVolumeMounts | default list }}
{{- $hasConfig := and (without $parts "metrics" "autoscaler") $.Values.schedulerConfig }}
{{- $hasCertificate := or (has "metrics" $parts) (has "sizer" $parts) }}
{{- if $hasConfig }}
{{- $_ := set $annotations "plimsoll.dev/scheduler-config" (toRawJson $.Values.schedulerConfig) }}
{{- $item := dict "path" "scheduler.json" "fieldRef" (dict "fieldPath" "metadata.annotations['plimsoll.dev/scheduler-config']") }}
{{- $volumes = append $volumes (dict "name" "scheduler-config" "downwardAPI" (dict "items" (list $item))) }}
{{- $mounts = append $mounts (dict "name" "scheduler-config" "mountPath" "/etc/plimsoll" "readOnly" true) }}
{{- end }}
{{- if $hasCertificate }}
{{- /* The replicas fill in the Secret's data, and renew it. */}}
{{ include "plimsoll.object" (list "v1" "Secret" $.Release.Namespace (print $name "-tls")) }}
type: Opaque
{{- end }}
{{ include "plimsoll.object" (list "v1" "ServiceAccount" $.Release.Namespace $name) }}
{{ include "plimsoll.object" (list "v1" "Service" $.Release.Namespace $name) }}
spec:
  selector: {{ toJson $labels }}
  ports:
  - {name: https, port: 443, targetPort: https}
{{ include "plimsoll.object" (list "policy/v1" "PodDisruptionBudget" $.Release.Namespace $name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $labels }}
{{ include "plimsoll.object" (list "apps/v1" "Deployment" $.Release.Namespace $name) }}
spec:
  replicas: {{ $.Values.replicas }}
  {{- if $.Values.hostNetwork }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ merge (dict) $labels ($.Values.podLabels | default dict) | toJson }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- range $field, $value := pick $.Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if $.Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{ toJson $labels }}
      containers:
      - name: plimsoll
        image: {{ $.Values.image | default (print "plimsoll:" $.Chart.AppVersion) | quote }}
        imagePullPolicy: IfNotPresent
        args:
        - run
        - --only={{ join "," $parts }}
        - --listen=:{{ $port }}
        {{- if $hasCertificate }}
        - --manage-certificate
        - --shutdown-delay=10s
        {{- if ne $name "plimsoll" }}
        - --certificate-service={{ $name }}
        {{- end }}
        {{- end }}
        {{- if and (has "metrics" $parts) $.Values.kubeletInsecureTls }}
        - --kubelet-insecure-tls
        {{- end }}
        {{- if and (has "autoscaler" $parts) $.Values.manageHpa }}
        - --manage-hpa
        {{- end }}
        {{- if and (has "sizer" $parts) $.Values.manageVpa }}
        - --manage-vpa
        {{- end }}
        {{- if $hasConfig }}
        - --config=/etc/plimsoll/scheduler.json
        - --leader-elect-resource-name=plimsoll
        {{- end }}
        {{- range $.Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        ports:
        - {name: https, containerPort: {{ $port }}}
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 6
        {{- with $.Values.resources }}
        resources: {{ toJson . }}
        {{- end }}
        {{- with $mounts }}
        volumeMounts: {{ toJson . }}
        {{- end }}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
{{- end }}
