{{- if (.Values.networkPolicy).enabled }}
{{- if include "hawsepipe.hostNetwork" . }}
{{- fail "networkPolicy needs kind: Deployment or hostNetwork: false" }}
{{- end }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "hawsepipe.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hawsepipe.labels" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    # The webhook is open too, because no selector can name the API server.
    - ports:
        {{- range (include "hawsepipe.ports" . | fromYaml).all }}
        {{- if not (has .name (list "health" "status")) }}
        - port: {{ .port }}
          protocol: {{ .protocol }}
        {{- end }}
        {{- end }}
        {{- with (include "hawsepipe.gateway" . | fromYaml).service }}
        {{- $range := splitList "-" .portRange }}
        {{- range list "TCP" "UDP" }}
        - port: {{ first $range }}
          endPort: {{ last $range }}
          protocol: {{ . }}
        {{- end }}
        {{- end }}
    - ports:
        - port: {{ .Values.ports.health }}
          protocol: TCP
      from:
        {{- $policy.healthFrom | default (list (dict "namespaceSelector" (dict))) | toYaml | nindent 8 }}
    {{- with $policy.extraIngress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
