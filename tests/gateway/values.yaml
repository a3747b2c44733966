# The chart's values for the conformance suite.
kind: Deployment
replicas: 1
shutdownGracePeriod: 0
terminationGracePeriodSeconds: 10
minReadySeconds: 0
service:
  type: ClusterIP
gateway:
  service:
    type: ClusterIP
    # The API server hands out the lowest addresses of its range, 10.96.0.0/16, last.
    addresses: [10.96.0.128/25]
