{{/*
The values under `gateway`, with their defaults filled in. It is empty if Gateway API is off, and has
`shared` and `service` only if those are on.
*/}}
{{- define "hawsepipe.gateway" -}}
{{- $values := .Values.gateway | default dict -}}
{{- if ne (toString $values.enabled) "false" -}}
{{- $suffix := ternary "" (printf "-%s" (toString .Values.ingressClass.name)) (eq (toString .Values.ingressClass.name) "nginx") -}}
class:
  create: {{ ne (toString ($values.class).create) "false" }}
  name: {{ ($values.class).name | default (print "hawsepipe" $suffix) | quote }}
  controller: {{ ($values.class).controller | default (print "hawsepipe.io/gateway" $suffix) | quote }}
{{- if ($values.shared).enabled }}
shared: {{ merge (deepCopy $values.shared) (dict "name" (include "hawsepipe.name" .) "namespaces" (dict "from" "All")) | toJson }}
{{- end }}
{{- if ($values.service).type }}
service: {{ merge (deepCopy $values.service) (dict "portRange" "20000-29999") | toJson }}
{{- end }}
addresses: {{ $values.addresses | toJson }}
{{- end -}}
{{- end }}

{{/* Not empty if the chart makes the GatewayClass. A shared Gateway needs the CRDs in any case. */}}
{{- define "hawsepipe.createsGatewayClass" -}}
{{- $gateway := include "hawsepipe.gateway" . | fromYaml -}}
{{- $known := .Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass" -}}
{{- if and ($gateway.class).create (or $known $gateway.shared) }}true{{ end -}}
{{- end }}

{{- define "hawsepipe.gatewayArguments" -}}
{{- with include "hawsepipe.gateway" . | fromYaml }}
{{- if ne .class.controller "hawsepipe.io/gateway" }}
- {{ printf "--gateway-controller-name=%s" .class.controller | quote }}
{{- end }}
{{- with .shared }}
- --shared-gateway=$(POD_NAMESPACE)/{{ .name }}
{{- end }}
{{- with .service }}
- --gateway-service-type={{ .type }}
- --gateway-port-range={{ .portRange }}
{{- with .addresses }}
- {{ printf "--gateway-service-addresses=%s" (join "," .) | quote }}
{{- end }}
{{- with .annotationPrefixes }}
- {{ printf "--gateway-service-annotations=%s" (join "," .) | quote }}
{{- end }}
{{- end }}
{{- with .addresses }}
- {{ printf "--gateway-addresses=%s" (join "," .) | quote }}
{{- end }}
{{- end }}
{{- end }}
