# Written by deploy/generate from deploy/chart/templates/metrics.yaml.
apiVersion: v1
kind: Service
metadata:
  name: hawsepipe-metrics
  namespace: hawsepipe
  labels:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: hawsepipe
    app.kubernetes.io/instance: "hawsepipe"
  ports:
    - name: metrics
      port: 10254
