{{/*
`helm upgrade --reuse-values` leaves out the defaults of values that the installed chart did not have.
So the templates read such a value as `(.Values.group).field`, and work without it.
*/}}

{{/* The name of the release's objects. It leaves room for a suffix. */}}
{{- define "hawsepipe.name" -}}
{{- $name := ternary .Release.Name (printf "%s-hawsepipe" .Release.Name) (contains "hawsepipe" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{/* The name of those that have no namespace, and so must not be another namespace's release's. */}}
{{- define "hawsepipe.clusterName" -}}
{{- $name := include "hawsepipe.name" . -}}
{{- ternary $name (printf "%s.%s" $name .Release.Namespace) (eq .Release.Namespace "hawsepipe") -}}
{{- end }}

{{- define "hawsepipe.labels" -}}
app.kubernetes.io/name: hawsepipe
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hawsepipe.controller" -}}
{{- .Values.ingressClass.controller | default (printf "k8s.io/ingress-%s" .Values.ingressClass.name) -}}
{{- end }}

{{/* Not empty if the chart makes the ServiceAccount. */}}
{{- define "hawsepipe.createsServiceAccount" -}}
{{- if ne (toString (.Values.serviceAccount).create) "false" }}true{{ end -}}
{{- end }}

{{- define "hawsepipe.serviceAccount" -}}
{{- if include "hawsepipe.createsServiceAccount" . -}}
{{- (.Values.serviceAccount).name | default (include "hawsepipe.name" .) -}}
{{- else -}}
{{- required "serviceAccount.create: false needs serviceAccount.name" .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{/* Not empty if the pods are on their nodes' network. */}}
{{- define "hawsepipe.hostNetwork" -}}
{{- if eq .Values.kind "DaemonSet" -}}
{{- if ne (toString .Values.hostNetwork) "false" }}true{{ end -}}
{{- else if .Values.hostNetwork -}}
{{- fail "hostNetwork needs kind: DaemonSet" -}}
{{- end -}}
{{- end }}

{{/* A value as text. Helm reads numbers as floats, and would write a million as 1e+06. */}}
{{- define "hawsepipe.text" -}}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else }}{{ toString . }}{{ end -}}
{{- end }}

{{/* The ports that a pod listens on, under the key `all`. */}}
{{- define "hawsepipe.ports" -}}
all:
{{- range $name, $port := .Values.ports }}
{{- if or (ne $name "webhook") $.Values.webhook.enabled }}
  - {name: {{ $name }}, port: {{ $port }}, protocol: TCP}
{{- end }}
{{- end }}
{{- $settings := .Values.settings | default dict }}
{{- $true := list "1" "t" "true" }}
{{- $http3 := has (get $settings "use-http3" | toString | lower) $true }}
{{- $proxied := has (get $settings "use-proxy-protocol" | toString | lower) $true }}
{{- if and $http3 (not $proxied) (not (hasKey (.Values.udp | default dict) (toString .Values.ports.https))) }}
  - {name: http3, port: {{ .Values.ports.https }}, protocol: UDP}
{{- end }}
{{- range $protocol := list "tcp" "udp" }}
{{- range $port, $_ := get $.Values $protocol }}
  - {name: {{ $protocol }}-{{ $port }}, port: {{ $port }}, protocol: {{ upper $protocol }}}
{{- end }}
{{- end }}
{{- end }}
