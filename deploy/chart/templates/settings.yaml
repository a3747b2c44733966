apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hawsepipe.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
{{- with .Values.settings }}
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
