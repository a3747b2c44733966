# Snippet annotations need both of these. Name this ConfigMap with --configmap=default/settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  allow-snippet-annotations: "true"
  annotations-risk-level: Critical
