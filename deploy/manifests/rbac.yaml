# Written by deploy/generate from deploy/chart/templates/rbac.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hawsepipe
  namespace: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, services, namespaces]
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
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes,
      udproutes, backendtlspolicies, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, listenersets/status, httproutes/status,
      grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status, backendtlspolicies/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hawsepipe
subjects:
  - kind: ServiceAccount
    name: hawsepipe
    namespace: hawsepipe
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hawsepipe
  namespace: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
rules:
  # For the nodes that this controller runs on.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hawsepipe-leader]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hawsepipe
  namespace: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hawsepipe
subjects:
  - kind: ServiceAccount
    name: hawsepipe
    namespace: hawsepipe
