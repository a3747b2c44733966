apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # For the whole host: a path that nobody gets, and one that needs no backend.
    nginx.ingress.kubernetes.io/server-snippet: |
      location /metrics { deny all; }
      location = /robots.txt { return 200 "User-agent: *\nDisallow: /cart\n"; }
    # For the paths of this Ingress: a redirect, and a header in each direction.
    nginx.ingress.kubernetes.io/configuration-snippet: |
      rewrite ^/basket(/.*)?$ /cart$1 permanent;
      more_set_headers "X-Frame-Options: DENY";
      proxy_set_header X-Language $cookie_language;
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
