# In a cluster these Services would have selectors, and Kubernetes would write their EndpointSlices.
apiVersion: v1
kind: Service
metadata:
  name: stable
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: stable
  labels:
    kubernetes.io/service-name: stable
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
  name: next
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: next
  labels:
    kubernetes.io/service-name: next
addressType: IPv4
ports:
  - name: http
    port: 9002
endpoints:
  - addresses: [127.0.0.1]
