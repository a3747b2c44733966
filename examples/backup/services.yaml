# In a cluster these Services would have selectors, and Kubernetes would write their EndpointSlices.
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
  name: web
  labels:
    kubernetes.io/service-name: web
addressType: IPv4
ports:
  - name: http
    port: 9001
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: v1
kind: Service
metadata:
  name: spare
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: spare
  labels:
    kubernetes.io/service-name: spare
addressType: IPv4
ports:
  - name: http
    port: 9002
endpoints:
  - addresses: [127.0.0.1]
