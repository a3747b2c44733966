{{- if .Values.webhook.enabled }}
{{- $name := printf "%s-webhook" (include "hawsepipe.name" .) }}
{{- $ca := b64enc .Values.webhook.ca }}
{{- if not .Values.webhook.secretName }}
{{- /* An upgrade keeps the key pair: the pods would see a new one later than the API server its CA. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $authority := genCA $name 3650 }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $pair := genSignedCert $name nil (list $host) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $ca = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
spec:
  selector:
    {{- include "hawsepipe.labels" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: {{ .Values.ports.webhook }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "hawsepipe.clusterName" $ }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
  {{- with .Values.webhook.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: {{ $name }}.{{ .Release.Namespace }}.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    rules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [ingresses]
        operations: [CREATE, UPDATE]
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace }}
      {{- with $ca }}
      caBundle: {{ . }}
      {{- end }}
{{- end }}
