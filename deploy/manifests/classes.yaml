# Written by deploy/generate from deploy/chart/templates/classes.yaml.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
description: The Ingress controller is scheduled before, and evicted after, what it serves.
value: 1000000
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: nginx
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
spec:
  controller: k8s.io/ingress-nginx
