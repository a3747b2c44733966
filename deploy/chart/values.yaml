image:
  # No image is published. This is the name of a local build; put yours here.
  repository: localhost/hawsepipe
  # The chart's appVersion, if empty.
  tag: ""
  # Pins the image, as in sha256:0123... The runtime then pulls by this and ignores the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# DaemonSet or Deployment.
kind: DaemonSet
# Whether the pods listen on their nodes' own ports, or are behind `service`. If this is null, a
# DaemonSet's do. A Deployment's cannot.
hostNetwork: null
# The pods of a Deployment. Set it to null for an autoscaler of your own. `autoscaling` overrides it.
replicas: 2

# A HorizontalPodAutoscaler. It needs `kind: Deployment`, and metrics-server in the cluster.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Percentages of `resources.requests`, averaged over the pods. Null turns one off.
  targetCPUUtilizationPercentage: 80
  targetMemoryUtilizationPercentage: null
  # Further entries for the autoscaler's spec.metrics, and its spec.behavior.
  metrics: []
  behavior: {}

# The DaemonSet's updateStrategy or the Deployment's strategy. If this is empty, new pods start before
# old ones stop (maxSurge: 25%, maxUnavailable: 0), which upgrades without downtime: docs/upgrading.md.
updateStrategy: {}
# How long a new pod must be ready before the pod that it replaces is stopped.
minReadySeconds: 5

ingressClass:
  name: nginx
  # k8s.io/ingress-NAME, if empty. Each release needs its own.
  controller: ""
  create: true
  # The API server gives this class to new Ingresses that name none.
  default: false
# A label selector for the namespaces whose Ingresses are served.
namespaceSelector: ""
# Serves the VirtualServers, Policies and other resources of F5's controller, once their CRDs are installed.
customResources: false

# Gateway API. Its objects are served once their CRDs are installed.
gateway:
  # If false, the pods may not read those objects, and the rest of this group is ignored.
  enabled: true
  class:
    # The chart makes the GatewayClass only if the CRDs exist at the installation or upgrade.
    create: true
    # Each release needs its own name and controller. If empty, they are hawsepipe and
    # hawsepipe.io/gateway, with -NAME after both if ingressClass.name is a NAME other than nginx.
    name: ""
    controller: ""
  # A Gateway in the release's namespace, which shares the Ingresses' ports and addresses.
  shared:
    enabled: false
    # The name of the release's other objects, if empty.
    name: ""
    # The namespaces whose routes and ListenerSets may attach: All, Same, or Selector with a `selector`.
    namespaces:
      from: All
    # TLS Secrets in the release's namespace. With any, there is an HTTPS listener beside the HTTP one.
    certificates: []
    # Further entries for its spec.listeners.
    extraListeners: []
  # A Service for each other Gateway, in that Gateway's namespace.
  service:
    # ClusterIP, NodePort or LoadBalancer turns this on. It needs Kubernetes 1.30, and lets the pods
    # write Services and EndpointSlices in every namespace, within an admission policy.
    type: ""
    # The pods' ports that those Services lead to. Releases that share nodes and their network need
    # ranges that do not overlap.
    portRange: 20000-29999
    # The CIDRs from which a Gateway's spec.addresses may choose its Service's address.
    addresses: []
    # The prefixes of the keys in spec.infrastructure.annotations that reach the Service, or "*" for
    # all. Keys without a prefix always do.
    annotationPrefixes: []
  # Spare addresses that you route to the nodes, for Gateways to have one each. An entry is an address
  # or a CIDR. One such as 192.0.2.16/28=shop+blog is only for those namespaces.
  addresses: []

# The settings ConfigMap: docs/settings.md.
settings: {}
# Further flags, such as `default-ssl-certificate: web/wildcard`: docs/flags.md.
flags: {}
# Ports to forward, such as `5432: shop/postgres:5432`.
tcp: {}
udp: {}

# Where the pods listen. Releases that share nodes and their network must differ in each.
ports:
  http: 80
  https: 443
  health: 10254
  status: 10246
  webhook: 8443

# Seconds for which a pod serves on after SIGTERM, while a balancer takes it out. If this is null,
# it is 0 on the nodes' network and 15 behind a Service.
shutdownGracePeriod: null
# It should cover that period and the setting worker-shutdown-timeout (240 s).
terminationGracePeriodSeconds: 300

# Only without hostNetwork.
service:
  # LoadBalancer, NodePort or ClusterIP.
  type: LoadBalancer
  # Local keeps the client's address.
  externalTrafficPolicy: Local
  annotations: {}
  # By the port's name: http, https, tcp-5432 and so on.
  nodePorts: {}
  # Further fields, such as loadBalancerClass or loadBalancerSourceRanges.
  spec: {}

webhook:
  enabled: false
  # With Fail, no Ingress of any class can be changed while no pod answers.
  failurePolicy: Fail
  # A kubernetes.io/tls Secret for NAME-webhook.NAMESPACE.svc. If this is empty, the chart makes one.
  secretName: ""
  # That Secret's CA in PEM, unless an annotation such as cert-manager.io/inject-ca-from brings it.
  ca: ""
  annotations: {}

metrics:
  enabled: true
  # On the nodes' network, /metrics is answered only to loopback, to private and shared addresses
  # and to the node's own networks. These CIDRs may read it too.
  allowFrom: []
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For those three, so that Prometheus and Grafana select them.
  labels: {}

# One Valkey pod, through which the replicas share rate limits: docs/shared-rate-limits.md.
rateLimitStore:
  enabled: false
  image: docker.io/valkey/valkey:8.1-alpine
  imagePullSecrets: []
  # A Secret with the key `password`. If this is empty, the chart makes one. Set it where the chart is
  # rendered without a cluster, as by Argo CD, which would make a new password each time.
  secretName: ""
  # Beyond this, the store forgets the clients that have used the least.
  maxMemory: 64mb
  resources:
    requests:
      cpu: 50m
      memory: 32Mi
    limits:
      memory: 128Mi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []

serviceAccount:
  # If false, `name` must be an existing ServiceAccount. The chart binds its roles to it either way.
  create: true
  # The name of the release's other objects, if empty.
  name: ""
  # For a cloud's workload identity, for example.
  annotations: {}

# A NetworkPolicy for the pods. It admits anyone to the HTTP, HTTPS, TCP, UDP and webhook ports. It
# needs a Deployment or `hostNetwork: false`, because policies do not apply on the nodes' network.
networkPolicy:
  enabled: false
  # The peers that may reach the health port, which also serves /metrics. If this is empty, every pod
  # of the cluster may. The kubelet's probes always pass. Add a load balancer that probes this port.
  healthFrom: []
  # Further ingress rules, such as for a port that a snippet opens.
  extraIngress: []
  # Egress rules. If this is empty, egress is not restricted. Otherwise it must allow the API server,
  # DNS, every backend and any store of rate limits.
  egress: []

# Of a Deployment.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

priorityClass:
  # An existing class. If this is empty, the chart makes one with `value`.
  name: ""
  value: 1000000

# There is no CPU limit, which would also limit the number of workers.
resources:
  requests:
    cpu: 100m
    memory: 64Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# If this is empty, a Deployment's pods prefer different nodes. A constraint without a labelSelector
# gets one that selects this release's pods.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}

# These are added to the pod as written. Containers run as uid 101 unless they say otherwise.
# Environment variables and mounts of the hawsepipe container.
extraEnvs: []
extraVolumeMounts: []
# The names `tmp` and `webhook` are taken.
extraVolumes: []
# On the nodes' network, a sidecar must not listen on a fixed port: an upgrade runs two pods on a node.
extraContainers: []
extraInitContainers: []
