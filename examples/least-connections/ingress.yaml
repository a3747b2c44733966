# Each request goes to the pod that has the fewest in progress.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # random_two compares only two random pods, which suits a Service that has many.
    hawsepipe.io/balance: least_conn
    # The share of a pod that is new or has recovered grows from nothing over a minute.
    hawsepipe.io/slow-start: 1m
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
