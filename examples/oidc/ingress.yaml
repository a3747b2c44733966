# Users sign in at an OIDC provider. Register http://shop.localhost:8080/oauth2/callback there as the
# redirect URI. /oauth2/sign_out ends a session.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # Your provider's issuer, such as https://keycloak.example.com/realms/shop.
    hawsepipe.io/oidc-issuer: http://127.0.0.1:9002
    hawsepipe.io/oidc-client-id: shop
    hawsepipe.io/oidc-secret: oidc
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
  name: oidc
stringData:
  client-secret: replace with the provider's
  # Encrypts the sessions. Make your own with `openssl rand -hex 32`.
  cookie-secret: replace with a random one
