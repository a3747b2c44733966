# oauth2-proxy is asked about each request, and signs in those whom it does not know.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # In a cluster: http://oauth2-proxy.NAMESPACE.svc.cluster.local/oauth2/auth
    nginx.ingress.kubernetes.io/auth-url: http://127.0.0.1:9002/oauth2/auth
    # Its 401 becomes a redirect to here, with ?rd= and the URL to return to.
    nginx.ingress.kubernetes.io/auth-signin: /oauth2/start
    # The backend gets this from the answer, and never from the client.
    nginx.ingress.kubernetes.io/auth-response-headers: X-Auth-Request-User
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
# The sign-in pages must be reachable without signing in.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: sign-in
spec:
  ingressClassName: nginx
  rules:
    - host: shop.localhost
      http:
        paths:
          - path: /oauth2
            pathType: Prefix
            backend:
              service:
                name: oauth2-proxy
                port:
                  name: http
