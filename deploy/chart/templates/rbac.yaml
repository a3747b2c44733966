{{- $gateway := include "hawsepipe.gateway" . | fromYaml }}
{{- if include "hawsepipe.createsServiceAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "hawsepipe.serviceAccount" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "hawsepipe.clusterName" $ }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, services{{ if or .Values.namespaceSelector $gateway }}, namespaces{{ end }}]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # For a node's zone, and for the addresses in the status: the nodes', or a Service's.
  - apiGroups: [""]
    resources: [nodes, services]
    verbs: [get]
  {{- if .Values.customResources }}
  - apiGroups: [k8s.nginx.org]
    resources: [virtualservers, virtualserverroutes, policies, transportservers, globalconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [k8s.nginx.org]
    resources: [virtualservers/status, virtualserverroutes/status, policies/status, transportservers/status]
    verbs: [update]
  # They are read only once an object has a subselector or nginx.com/health-checks.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if $gateway }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes,
      udproutes, backendtlspolicies, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, listenersets/status, httproutes/status,
      grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status, backendtlspolicies/status]
    verbs: [patch]
  {{- end }}
  {{- if $gateway.service }}
  # For the Gateways' own Services. The ValidatingAdmissionPolicy of the same name confines this.
  - apiGroups: [""]
    resources: [services]
    verbs: [create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "hawsepipe.clusterName" $ }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "hawsepipe.clusterName" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "hawsepipe.serviceAccount" $ }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "hawsepipe.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
rules:
  # For the nodes that this controller runs on.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  {{- if $gateway.service }}
  # For the endpoints of the Gateways' Services.
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  {{- end }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "hawsepipe.name" $ }}-leader]
    verbs: [get, update]
  {{- if or $gateway.service $gateway.addresses }}
  # For the record of which ports and addresses each Gateway has.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "hawsepipe.name" $ }}-leader-gateways]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "hawsepipe.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "hawsepipe.name" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "hawsepipe.serviceAccount" $ }}
    namespace: {{ .Release.Namespace }}
