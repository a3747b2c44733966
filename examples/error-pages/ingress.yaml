# A Service of your own answers in place of errors.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # These statuses go to `pages`, whether the backend or the proxy gives them.
    nginx.ingress.kubernetes.io/custom-http-errors: "404,502,504"
    # It also stands in while `web` has no ready pod.
    nginx.ingress.kubernetes.io/default-backend: pages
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
