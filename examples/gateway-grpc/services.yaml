# In a cluster this Service would have a selector, and Kubernetes would write its EndpointSlice.
apiVersion: v1
kind: Service
metadata:
  name: cart
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: cart
  labels:
    kubernetes.io/service-name: cart
addressType: IPv4
ports:
  - name: http
    port: 9001
endpoints:
  - addresses: [127.0.0.1]
