# In a cluster this Service would have a selector, and Kubernetes would write its EndpointSlices.
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  ports:
    - name: sql
      port: 5432
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-1
  labels:
    kubernetes.io/service-name: db
addressType: IPv4
ports:
  - name: sql
    port: 9001
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-2
  labels:
    kubernetes.io/service-name: db
addressType: IPv4
ports:
  - name: sql
    port: 9002
endpoints:
  - addresses: [127.0.0.1]
