# The calls of one gRPC service. Its backend is reached over HTTP/2.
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
kind: GRPCRoute
metadata:
  name: cart
spec:
  parentRefs:
    - name: main
  hostnames: [shop.localhost]
  rules:
    - matches:
        - method:
            service: shop.Cart
      backendRefs:
        - name: cart
          port: 80
