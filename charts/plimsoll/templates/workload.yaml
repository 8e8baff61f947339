{{- if and .Values.manageHpa (not (has "autoscaler" .Values.only)) }}
{{- fail "manageHpa needs `autoscaler` in `only`" }}
{{- end }}
{{- if and .Values.kubeletInsecureTls (not (has "metrics" .Values.only)) }}
{{- fail "kubeletInsecureTls needs `metrics` in `only`" }}
{{- end }}
{{ include "plimsoll.object" (list "v1" "ServiceAccount" .Release.Namespace "plimsoll") }}
{{ include "plimsoll.object" (list "v1" "Service" .Release.Namespace "plimsoll") }}
spec:
  selector: {{ include "plimsoll.podLabels" . }}
  ports:
  - {name: https, port: 443, targetPort: https}
{{ include "plimsoll.object" (list "policy/v1" "PodDisruptionBudget" .Release.Namespace "plimsoll") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "plimsoll.podLabels" . }}
{{ include "plimsoll.object" (list "apps/v1" "Deployment" .Release.Namespace "plimsoll") }}
spec:
  replicas: 2
  selector:
    matchLabels: {{ include "plimsoll.podLabels" . }}
  template:
    metadata:
      labels: {{ include "plimsoll.podLabels" . }}
    spec:
      serviceAccountName: plimsoll
      nodeSelector: {kubernetes.io/os: linux}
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
          matchLabels: {{ include "plimsoll.podLabels" . }}
      containers:
      - name: plimsoll
        image: {{ .Values.image | default (print "plimsoll:" .Chart.AppVersion) | quote }}
        imagePullPolicy: IfNotPresent
        args:
        - run
        - --only={{ include "plimsoll.parts" . }}
        - --listen=:10260
        {{- if include "plimsoll.servesMetrics" . }}
        - --manage-certificate
        {{- if .Values.kubeletInsecureTls }}
        - --kubelet-insecure-tls
        {{- end }}
        {{- end }}
        {{- if .Values.manageHpa }}
        - --manage-hpa
        {{- end }}
        ports:
        - {name: https, containerPort: 10260}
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
        resources:
          requests: {cpu: 100m, memory: 200Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor" }}
{{ include "plimsoll.object" (list "monitoring.coreos.com/v1" "ServiceMonitor" .Release.Namespace "plimsoll") }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: plimsoll}
  endpoints:
  - {port: https, scheme: https, tlsConfig: {insecureSkipVerify: true}}
{{- end }}
