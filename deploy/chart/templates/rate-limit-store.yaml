{{- if (.Values.rateLimitStore).enabled }}
{{- $store := .Values.rateLimitStore }}
{{- $name := printf "%s-limits" (include "hawsepipe.name" .) }}
{{- /* With the pods' own labels, their Services and budgets would select the store too. */}}
{{- $labels := dict "app.kubernetes.io/name" "hawsepipe-limits" "app.kubernetes.io/instance" .Release.Name }}
{{- if not $store.secretName }}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace $name).data }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
data:
  password: {{ ($earlier).password | default (randAlphaNum 32 | b64enc) }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    {{- toYaml $labels | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  replicas: 1
  # Two pods at once would each see only some of the requests.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- range $key := list "nodeSelector" "tolerations" "imagePullSecrets" }}
      {{- with get $store $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: valkey
          image: {{ $store.image | quote }}
          # hawsepipe drops the newline at the end of a password from a file, so the server must too.
          command:
            - sh
            - -c
            - exec valkey-server --requirepass "`printf %s "$PASSWORD" | sed '$s/\r*$//'`" "$@"
            - sh
          args:
            - --save
            - ""
            - --maxmemory
            - {{ include "hawsepipe.text" $store.maxMemory | quote }}
            # The emptiest buckets expire first, and are the first to go when memory is full.
            - --maxmemory-policy
            - volatile-ttl
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $store.secretName | default $name | quote }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          # The kernel accepts connections for a frozen server too. Any answer passes, even NOAUTH.
          livenessProbe:
            exec:
              command: [valkey-cli, ping]
            timeoutSeconds: 5
          resources:
            {{- toYaml $store.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 999
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
{{- end }}
