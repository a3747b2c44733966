apiVersion: v2
name: hawsepipe
description: A Kubernetes Ingress controller and reverse proxy that replaces ingress-nginx
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
