# Annotations hold for all paths of an Ingress, so each way of treating a path has its own.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # The path / is sent to /home, and www.shop.localhost to shop.localhost.
    nginx.ingress.kubernetes.io/app-root: /home
    nginx.ingress.kubernetes.io/from-to-www-redirect: "true"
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
  name: shop-api
  annotations:
    # The Service gets /cart for /api/cart, and is told what was cut off.
    nginx.ingress.kubernetes.io/rewrite-target: /$2
    nginx.ingress.kubernetes.io/x-forwarded-prefix: /api
spec:
  ingressClassName: nginx
  rules:
    - host: shop.localhost
      http:
        paths:
          - path: /api(/|$)(.*)
            pathType: ImplementationSpecific
            backend:
              service:
                name: api
                port:
                  name: http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop-jobs
  annotations:
    # The client is sent to exactly this URL, and the Service is never asked.
    nginx.ingress.kubernetes.io/permanent-redirect: https://jobs.example.com/
spec:
  ingressClassName: nginx
  rules:
    - host: shop.localhost
      http:
        paths:
          - path: /jobs(/|$)
            pathType: ImplementationSpecific
            backend:
              service:
                name: web
                port:
                  name: http
