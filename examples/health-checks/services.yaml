# In a cluster this Service would have a selector, and Kubernetes would write its EndpointSlices.
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-1
  labels:
    kubernetes.io/service-name: web
addressType: IPv4
ports:
  - name: http
    port: 9001
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-2
  labels:
    kubernetes.io/service-name: web
addressType: IPv4
ports:
  - name: http
    port: 9002
endpoints:
  - addresses: [127.0.0.1]
