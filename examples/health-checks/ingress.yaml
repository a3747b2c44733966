# Each pod is probed every second, and gets requests only while it passes.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    hawsepipe.io/health-check-path: /healthz
    hawsepipe.io/health-check-interval: 1s
    # A new pod waits for its first pass.
    hawsepipe.io/health-check-mandatory: "true"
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
