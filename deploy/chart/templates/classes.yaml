{{- if .Values.ingressClass.create }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .Values.ingressClass.name }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
  {{- if .Values.ingressClass.default }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: "true"
  {{- end }}
spec:
  controller: {{ include "hawsepipe.controller" . }}
{{- end }}
{{- if not .Values.priorityClass.name }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "hawsepipe.clusterName" $ }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
description: The Ingress controller is scheduled before, and evicted after, what it serves.
value: {{ int .Values.priorityClass.value }}
{{- end }}
