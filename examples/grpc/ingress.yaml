# A gRPC service beside a website. The path of a call is /PACKAGE.SERVICE/METHOD.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
spec:
  ingressClassName: nginx
  rules:
    - host: shop.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: web
                port:
                  name: http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop-cart
  annotations:
    # HTTP/2 in clear towards the pods; GRPCS is the same over TLS.
    nginx.ingress.kubernetes.io/backend-protocol: GRPC
    # For streams: no limit on the sum of the messages, and an hour of silence allowed.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
spec:
  ingressClassName: nginx
  rules:
    - host: shop.localhost
      http:
        paths:
          - path: /shop.Cart
            pathType: Prefix
            backend:
              service:
                name: cart
                port:
                  name: http
