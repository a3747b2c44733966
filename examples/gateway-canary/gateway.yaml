# A tenth of the requests go to the next version, and so do all that ask for it.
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
        - name: stable
          port: 80
          weight: 90
        - name: next
          port: 80
          weight: 10
    - matches:
        - headers:
            - name: X-Canary
              value: always
      backendRefs:
        - name: next
          port: 80
