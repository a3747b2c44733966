apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hawsepipe.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
{{- $settings := .Values.settings | default dict | deepCopy }}
{{- if (.Values.rateLimitStore).enabled }}
{{- if hasKey $settings "global-rate-limit-store" }}
{{- fail "set either rateLimitStore.enabled or the setting global-rate-limit-store" }}
{{- end }}
{{- $store := printf "%s-limits" (include "hawsepipe.name" .) }}
{{- $_ := set $settings "global-rate-limit-store" (printf "redis://%s.%s.svc" $store .Release.Namespace) }}
{{- $_ := set $settings "global-rate-limit-store-secret" (.Values.rateLimitStore.secretName | default $store) }}
{{- end }}
{{- with $settings }}
data:
  {{- range $key, $value := . }}
  {{ $key }}: {{ include "hawsepipe.text" $value | quote }}
  {{- end }}
{{- end }}
{{- range $protocol := list "tcp" "udp" }}
{{- with get $.Values $protocol }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hawsepipe.name" $ }}-{{ $protocol }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
