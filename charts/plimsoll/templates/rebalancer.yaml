{{- if include "plimsoll.wants" (list . "rebalancer") }}
{{- $account := include "plimsoll.nameOf" (list . "rebalancer") }}
{{ include "plimsoll.grant" (list . "" "rebalancer" $account) }}
rules:
{{ include "plimsoll.rules.rebalancer" . }}
{{ include "plimsoll.grant" (list . "kube-system" "rebalancer" $account) }}
rules:
{{ include "plimsoll.rules.rebalancer.kube-system" . }}
{{- end }}
