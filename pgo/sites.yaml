# The sites of the training. train.py fills in each ${NAME}.
apiVersion: v1
kind: ConfigMap
metadata: {namespace: default, name: settings}
data:
  bind-address: 127.0.0.1
  # The counts of two threads would race.
  worker-processes: "1"
  ssl-redirect: "false"
  use-gzip: "true"
  gzip-types: text/html
  allow-snippet-annotations: "true"
  annotations-risk-level: Critical
  disable-access-log: "${IS_QUIET}"
---
apiVersion: v1
kind: Secret
metadata: {namespace: default, name: sites}
type: kubernetes.io/tls
data: {tls.crt: "${CERTIFICATE}", tls.key: "${KEY}"}
---
apiVersion: v1
kind: Service
metadata: {namespace: default, name: app}
spec: {ports: [{name: app, port: 80}, {name: next, port: 81}, {name: proxy, port: 443}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: default, name: app, labels: {kubernetes.io/service-name: app}}
addressType: IPv4
ports:
  - {name: app, port: ${APPLICATION_PORT}}
  - {name: next, port: ${APPLICATION_PORT}}
  - {name: proxy, port: ${HTTPS_PORT}}
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {namespace: default, name: shop}
spec:
  ingressClassName: nginx
  tls: [{hosts: ["*.example.test"], secretName: sites}]
  rules:
    - host: shop.example.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}
          - {path: /static, pathType: Prefix, backend: {service: {name: app, port: {number: 81}}}}
          - {path: /cart/item, pathType: Exact, backend: {service: {name: app, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  namespace: default
  name: api
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /internal/$2
    nginx.ingress.kubernetes.io/whitelist-source-range: 172.16.0.0/12,127.0.0.0/8
    nginx.ingress.kubernetes.io/limit-rps: "1000000"
    nginx.ingress.kubernetes.io/enable-cors: "true"
spec:
  ingressClassName: nginx
  tls: [{hosts: ["*.example.test"], secretName: sites}]
  rules:
    - host: api.example.test
      http:
        paths:
          - path: /v2(/|$)(.*)
            pathType: ImplementationSpecific
            backend: {service: {name: app, port: {number: 80}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  namespace: default
  name: api-canary
  annotations:
    nginx.ingress.kubernetes.io/canary: "true"
    nginx.ingress.kubernetes.io/canary-by-header: X-Canary
    nginx.ingress.kubernetes.io/canary-weight: "30"
spec:
  ingressClassName: nginx
  rules:
    - host: api.example.test
      http:
        paths:
          - path: /v2(/|$)(.*)
            pathType: ImplementationSpecific
            backend: {service: {name: app, port: {number: 81}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  namespace: default
  name: members
  annotations:
    nginx.ingress.kubernetes.io/auth-url: http://127.0.0.1:${APPLICATION_PORT}/item
    nginx.ingress.kubernetes.io/affinity: cookie
    nginx.ingress.kubernetes.io/force-ssl-redirect: "true"
spec:
  ingressClassName: nginx
  tls: [{hosts: ["*.example.test"], secretName: sites}]
  rules:
    - host: members.example.test
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  namespace: default
  name: forum
  annotations:
    nginx.ingress.kubernetes.io/enable-modsecurity: "true"
    nginx.ingress.kubernetes.io/modsecurity-snippet: ${FIREWALL_RULES}
spec:
  ingressClassName: nginx
  tls: [{hosts: ["*.example.test"], secretName: sites}]
  rules:
    - host: forum.example.test
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]
---
# The proxy is its own backend for HTTP/2 over TLS.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  namespace: default
  name: rpc
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPCS
    nginx.ingress.kubernetes.io/upstream-vhost: shop.example.test
spec:
  ingressClassName: nginx
  tls: [{hosts: ["*.example.test"], secretName: sites}]
  rules:
    - host: rpc.example.test
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 443}}}}]
