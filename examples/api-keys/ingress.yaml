# Requests need one of the Secret's keys in the header X-API-Key.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    hawsepipe.io/api-key-secret: api-keys
    # The backend gets the client's name in place of its key.
    hawsepipe.io/api-key-client-header: X-Client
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
apiVersion: v1
kind: Secret
metadata:
  name: api-keys
stringData:
  # Make your own with `openssl rand -hex 32`.
  till: example-key-1
  kiosk: example-key-2
