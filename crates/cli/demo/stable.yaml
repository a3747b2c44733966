apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: stable
spec:
  ingressClassName: nginx
  rules:
    - host: demo.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: stable
                port:
                  number: 80
---
apiVersion: v1
kind: Service
metadata:
  name: stable
spec:
  ports:
    - name: http
      port: 80
