# A port that is forwarded as plain TCP. Connections go to the pods in turn.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: main
spec:
  gatewayClassName: hawsepipe
  listeners:
    - name: sql
      protocol: TCP
      port: 8880
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: db
spec:
  parentRefs:
    - name: main
  rules:
    - backendRefs:
        - name: db
          port: 5432
