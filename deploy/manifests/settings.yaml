# Written by deploy/generate from deploy/chart/templates/settings.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hawsepipe
  namespace: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
