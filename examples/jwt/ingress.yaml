# Requests need a signed token for the shop, from a member of the staff. `token` holds one.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # For a provider's published keys, write hawsepipe.io/jwt-keys-url in place of this.
    hawsepipe.io/jwt-secret: signing-keys
    hawsepipe.io/jwt-issuer: https://id.example.com
    hawsepipe.io/jwt-audience: shop
    hawsepipe.io/jwt-required-claims: groups=staff
    # The backend gets this from the token, and never from the client.
    hawsepipe.io/jwt-claim-headers: X-User=sub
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
  name: signing-keys
stringData:
  jwk: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "YW4gZXhhbXBsZSBrZXksIGtub3duIHRvIGV2ZXJ5b25l"}]}'
