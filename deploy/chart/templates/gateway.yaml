{{- $gateway := include "hawsepipe.gateway" . | fromYaml }}
{{- if include "hawsepipe.createsGatewayClass" . }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ $gateway.class.name | quote }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
spec:
  controllerName: {{ $gateway.class.controller | quote }}
{{- end }}
{{- with $gateway.shared }}
{{- if ne (eq .namespaces.from "Selector") (hasKey .namespaces "selector") }}
{{- fail "gateway.shared.namespaces needs both from: Selector and a selector, or neither" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: {{ .name | quote }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
spec:
  gatewayClassName: {{ $gateway.class.name | quote }}
  allowedListeners:
    namespaces:
      {{- toYaml .namespaces | nindent 6 }}
  listeners:
    - name: http
      port: 80
      protocol: HTTP
      allowedRoutes:
        namespaces:
          {{- toYaml .namespaces | nindent 10 }}
    {{- if .certificates }}
    - name: https
      port: 443
      protocol: HTTPS
      tls:
        certificateRefs:
          {{- range .certificates }}
          - name: {{ quote . }}
          {{- end }}
      allowedRoutes:
        namespaces:
          {{- toYaml .namespaces | nindent 10 }}
    {{- end }}
    {{- with .extraListeners }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
