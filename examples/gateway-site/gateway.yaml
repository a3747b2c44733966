# A site with an API below /api, which loses that prefix, and a path that only staff may reach.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: main
spec:
  gatewayClassName: hawsepipe
  listeners:
    - name: http
      protocol: HTTP
      port: 8880
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs:
    - name: main
  hostnames: [shop.localhost]
  rules:
    - backendRefs:
        - name: web
          port: 80
    - matches:
        - path:
            value: /api
      filters:
        - type: URLRewrite
          urlRewrite:
            path:
              type: ReplacePrefixMatch
              replacePrefixMatch: /
      backendRefs:
        - name: api
          port: 80
    - matches:
        - path:
            value: /admin
      filters:
        - type: ExtensionRef
          extensionRef:
            group: ""
            kind: ConfigMap
            name: staff-only
      backendRefs:
        - name: web
          port: 80
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: staff-only
data:
  # Each key is an annotation without its prefix.
  allowlist-source-range: 10.0.0.0/8
