{{- define "hawsepipe.arguments" -}}
{{- $name := include "hawsepipe.name" . -}}
{{- $hostNetwork := include "hawsepipe.hostNetwork" . -}}
{{- $grace := .Values.shutdownGracePeriod -}}
{{- if kindIs "invalid" $grace }}{{ $grace = ternary 15 0 (empty $hostNetwork) }}{{ end -}}
- --ingress-class={{ .Values.ingressClass.name }}
- --controller-class={{ include "hawsepipe.controller" . }}
- --configmap=$(POD_NAMESPACE)/{{ $name }}
- --election-id={{ $name }}-leader
{{- range $protocol := list "tcp" "udp" }}
{{- if get $.Values $protocol }}
- --{{ $protocol }}-services-configmap=$(POD_NAMESPACE)/{{ $name }}-{{ $protocol }}
{{- end }}
{{- end }}
{{- if .Values.customResources }}
- --enable-custom-resources
{{- end }}
{{- with .Values.namespaceSelector }}
- {{ printf "--watch-namespace-selector=%s" . | quote }}
{{- end }}
{{- with include "hawsepipe.gatewayArguments" . | trim }}
{{ . }}
{{- end }}
- --http-port={{ .Values.ports.http }}
- --https-port={{ .Values.ports.https }}
- --healthz-port={{ .Values.ports.health }}
- --status-port={{ .Values.ports.status }}
{{- if $hostNetwork }}
- --share-ports
- --health-socket=/tmp/health
- --metrics-allow-from={{ prepend (.Values.metrics.allowFrom | default list) "internal" | join "," }}
{{- else if and (ne .Values.service.type "NodePort") (not (hasKey .Values.flags "publish-status-address")) }}
- --publish-service=$(POD_NAMESPACE)/{{ $name }}
{{- end }}
{{- if .Values.webhook.enabled }}
- --validating-webhook=:{{ .Values.ports.webhook }}
- --validating-webhook-certificate=/etc/webhook/tls.crt
- --validating-webhook-key=/etc/webhook/tls.key
{{- end }}
{{- if .Values.metrics.enabled }}
- --enable-metrics
{{- end }}
- --update-status-on-shutdown=false
- --shutdown-grace-period={{ $grace }}
- --post-shutdown-grace-period=0
{{- range $flag, $value := .Values.flags }}
- {{ printf "--%s=%s" $flag (include "hawsepipe.text" $value) | quote }}
{{- end }}
{{- end }}

{{/*
Pods that share ports cannot declare them, so the scheduler would let two releases have one port of
a node and split its clients. Instead each port is a label, and other releases' pods keep away.
*/}}
{{- define "hawsepipe.claims" -}}
{{- $owner := include "hawsepipe.clusterName" . -}}
{{- if gt (len $owner) 63 }}{{ $owner = sha1sum $owner }}{{ end -}}
{{- if include "hawsepipe.hostNetwork" . -}}
{{- range (include "hawsepipe.ports" . | fromYaml).all }}
hawsepipe/{{ lower .protocol }}-{{ .port }}: {{ $owner }}
{{- end }}
{{- with (include "hawsepipe.gateway" . | fromYaml).service }}
hawsepipe/ports-{{ .portRange }}: {{ $owner }}
{{- end }}
{{- end -}}
{{- end }}

{{- define "hawsepipe.affinity" -}}
{{- $affinity := deepCopy .Values.affinity -}}
{{- $field := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- range $label, $owner := include "hawsepipe.claims" . | fromYaml -}}
{{- $rivals := list (dict "key" $label "operator" "Exists") (dict "key" $label "operator" "NotIn" "values" (list $owner)) -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "namespaceSelector" (dict) "labelSelector" (dict "matchExpressions" $rivals) -}}
{{- $anti := $affinity.podAntiAffinity | default dict -}}
{{- $_ := set $affinity "podAntiAffinity" (set $anti $field (append (get $anti $field | default list) $term)) -}}
{{- end -}}
{{- with $affinity }}{{ toYaml . }}{{ end -}}
{{- end }}

{{- define "hawsepipe.pod" -}}
{{- $name := include "hawsepipe.name" . -}}
{{- $hostNetwork := include "hawsepipe.hostNetwork" . -}}
metadata:
  labels:
    {{- include "hawsepipe.labels" . | nindent 4 }}
    {{- with merge (include "hawsepipe.claims" . | fromYaml) .Values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "hawsepipe.serviceAccount" . }}
  priorityClassName: {{ .Values.priorityClass.name | default (include "hawsepipe.clusterName" .) }}
  terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
  {{- if $hostNetwork }}
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 101
    runAsGroup: 82
    seccompProfile:
      type: RuntimeDefault
  {{- with .Values.extraInitContainers }}
  initContainers:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: hawsepipe
      image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        {{- include "hawsepipe.arguments" . | nindent 8 }}
      env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        {{- with .Values.extraEnvs }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if $hostNetwork }}
      # There are no `ports`, with which a pod could not be scheduled beside its predecessor. The
      # two have one address, so a probe over the network might reach either.
      readinessProbe:
        exec:
          command: [/health-probe, ready, /tmp/health]
        periodSeconds: 5
        timeoutSeconds: 5
      livenessProbe:
        exec:
          command: [/health-probe, live, /tmp/health]
        periodSeconds: 20
        timeoutSeconds: 5
      {{- else }}
      ports:
        {{- range (include "hawsepipe.ports" . | fromYaml).all }}
        {{- if ne .name "status" }}
        - name: {{ .name }}
          containerPort: {{ .port }}
          protocol: {{ .protocol }}
        {{- end }}
        {{- end }}
      readinessProbe:
        httpGet:
          path: {{ get .Values.flags "health-check-path" | default "/healthz" }}
          port: health
        periodSeconds: 5
        timeoutSeconds: 5
      # The health check fails while a new pod waits for the API server, which no restart would cure.
      livenessProbe:
        tcpSocket:
          port: health
        periodSeconds: 20
        timeoutSeconds: 5
      {{- end }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
          add: [NET_BIND_SERVICE]
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      volumeMounts:
        - name: tmp
          mountPath: /tmp
        {{- if .Values.webhook.enabled }}
        - name: webhook
          mountPath: /etc/webhook
          readOnly: true
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.extraContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    {{- if .Values.webhook.enabled }}
    - name: webhook
      secret:
        secretName: {{ .Values.webhook.secretName | default (printf "%s-webhook" $name) }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ . }}
    {{- end }}
  {{- end }}
  {{- with .Values.nodeSelector }}
  nodeSelector:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.tolerations }}
  tolerations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if .Values.topologySpreadConstraints }}
  {{- $selector := dict "matchLabels" (include "hawsepipe.labels" . | fromYaml) }}
  topologySpreadConstraints:
    {{- range .Values.topologySpreadConstraints }}
    {{- list (set (deepCopy .) "labelSelector" (ternary .labelSelector $selector (hasKey . "labelSelector"))) | toYaml | nindent 4 }}
    {{- end }}
  {{- else if eq .Values.kind "Deployment" }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "hawsepipe.labels" . | nindent 10 }}
  {{- end }}
  {{- with include "hawsepipe.affinity" . }}
  {{- if $hostNetwork }}
  # In place of `ports`, this keeps the pod off nodes where another release has one of them.
  {{- end }}
  affinity:
    {{- . | nindent 4 }}
  {{- end }}
{{- end }}
