# The objects of F5's Helm chart for v5.5.4, with a read-only root filesystem. $image is filled in.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nginx-ingress, namespace: nginx-ingress}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nginx-ingress}
rules:
  - {apiGroups: [""], resources: [configmaps, namespaces, pods, secrets, services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch, list]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [get, list]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [update]}
  - apiGroups: [k8s.nginx.org]
    resources: [virtualservers, virtualserverroutes, globalconfigurations, transportservers, policies]
    verbs: [get, list, watch]
  - apiGroups: [k8s.nginx.org]
    resources: [virtualservers/status, virtualserverroutes/status, policies/status, transportservers/status]
    verbs: [update]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nginx-ingress-leader], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nginx-ingress}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nginx-ingress}
subjects: [{kind: ServiceAccount, name: nginx-ingress, namespace: nginx-ingress}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: nginx-ingress-leader, namespace: nginx-ingress}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx}
spec: {controller: nginx.org/ingress-controller}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nginx-ingress, namespace: nginx-ingress}
data: {client-max-body-size: 10m}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualservers.k8s.nginx.org}
spec:
  group: k8s.nginx.org
  scope: Namespaced
  names: {kind: VirtualServer, plural: virtualservers}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: v1
kind: Service
metadata: {name: nginx-ingress-controller, namespace: nginx-ingress}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: nginx-ingress}
  ports:
    - {name: http, port: 80, targetPort: 80, nodePort: 30080}
    - {name: https, port: 443, targetPort: 443, nodePort: 30443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx-ingress-controller, namespace: nginx-ingress}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nginx-ingress}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nginx-ingress}
    spec:
      serviceAccountName: nginx-ingress
      terminationGracePeriodSeconds: 30
      securityContext: {seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: nginx-etc, emptyDir: {}}
        - {name: nginx-cache, emptyDir: {}}
        - {name: nginx-lib, emptyDir: {}}
        - {name: nginx-log, emptyDir: {}}
      initContainers:
        - name: init-nginx-ingress
          image: $image
          command: [cp, -vdR, /etc/nginx/., /mnt/etc]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsUser: 101
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: nginx-etc, mountPath: /mnt/etc}]
      containers:
        - name: nginx-ingress
          image: $image
          args:
            - -nginx-plus=false
            - -nginx-reload-timeout=60000
            - -enable-app-protect=false
            - -enable-app-protect-dos=false
            - -enable-app-protect-ip-intelligence=false
            - -nginx-configmaps=$(POD_NAMESPACE)/nginx-ingress
            - -ingress-class=nginx
            - -health-status=false
            - -health-status-uri=/nginx-health
            - -nginx-debug=false
            - -log-level=info
            - -log-format=glog
            - -nginx-status=true
            - -nginx-status-port=8080
            - -nginx-status-allow-cidrs=127.0.0.1
            - -report-ingress-status
            - -external-service=nginx-ingress-controller
            - -enable-leader-election=true
            - -leader-election-lock-name=nginx-ingress-leader
            - -enable-prometheus-metrics=true
            - -prometheus-metrics-listen-port=9113
            - -prometheus-tls-secret=
            - -enable-service-insight=false
            - -service-insight-listen-port=9114
            - -service-insight-tls-secret=
            - -enable-custom-resources=true
            - -enable-snippets=false
            - -disable-ipv6=false
            - -enable-tls-passthrough=false
            - -enable-cert-manager=false
            - -enable-oidc=false
            - -enable-external-dns=false
            - -default-http-listener-port=80
            - -default-https-listener-port=443
            - -allow-empty-ingress-host=false
            - -ready-status=true
            - -ready-status-port=8081
            - -enable-latency-metrics=false
            - -ssl-dynamic-reload=true
            - -enable-telemetry-reporting=true
            - -weight-changes-dynamic-reload=false
            - -enable-config-safety=false
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsUser: 101
            runAsNonRoot: true
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          ports:
            - {name: http, containerPort: 80}
            - {name: https, containerPort: 443}
            - {name: prometheus, containerPort: 9113}
            - {name: readiness-port, containerPort: 8081}
          readinessProbe: {httpGet: {path: /nginx-ready, port: readiness-port}, periodSeconds: 1}
          volumeMounts:
            - {name: nginx-etc, mountPath: /etc/nginx}
            - {name: nginx-cache, mountPath: /var/cache/nginx}
            - {name: nginx-lib, mountPath: /var/lib/nginx}
            - {name: nginx-log, mountPath: /var/log/nginx}
