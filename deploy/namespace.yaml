apiVersion: v1
kind: Namespace
metadata:
  name: hawsepipe
  labels:
    # The host's network is all that the pods need beyond the restricted level.
    pod-security.kubernetes.io/enforce: privileged
