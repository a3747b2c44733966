{{- if not (include "hawsepipe.hostNetwork" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hawsepipe.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy }}
  {{- end }}
  {{- with .Values.service.spec }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector:
    {{- include "hawsepipe.labels" . | nindent 4 }}
  ports:
    {{- range (include "hawsepipe.ports" . | fromYaml).all }}
    {{- if not (has .name (list "health" "status" "webhook")) }}
    - name: {{ .name }}
      port: {{ get (dict "http" 80 "https" 443 "http3" 443) .name | default .port }}
      targetPort: {{ .name }}
      protocol: {{ .protocol }}
      {{- with get $.Values.service.nodePorts (eq .name "http3" | ternary "https" .name) }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
