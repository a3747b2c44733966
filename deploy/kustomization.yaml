# hawsepipe on ports 80 and 443 of every node. See docs/installing.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - manifests/classes.yaml
  - manifests/rbac.yaml
  - manifests/settings.yaml
  - manifests/workload.yaml
  - manifests/metrics.yaml
images:
  # No image is published. Build one, push it, and put its name in newName.
  - name: localhost/hawsepipe
    newName: localhost/hawsepipe
    newTag: 0.1.0
