# Ports that are forwarded as plain TCP, given --tcp-services-configmap=default/tcp-services.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tcp-services
data:
  # The port to listen on, and NAMESPACE/SERVICE:PORT. Connections go to the pods in turn.
  "9000": default/db:5432
