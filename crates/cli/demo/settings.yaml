apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  bind-address: 127.0.0.1
  # A browser would remember to insist on HTTPS for demo.localhost.
  hsts: "false"
  worker-shutdown-timeout: 2s
