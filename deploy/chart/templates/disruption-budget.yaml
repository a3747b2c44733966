{{- if and (eq .Values.kind "Deployment") .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hawsepipe.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "hawsepipe.labels" . | nindent 6 }}
{{- end }}
