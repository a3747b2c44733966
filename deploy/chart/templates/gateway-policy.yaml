{{- if (include "hawsepipe.gateway" . | fromYaml).service }}
# RBAC can only allow writing every Service and EndpointSlice. This narrows that to hawsepipe's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "hawsepipe.clusterName" $ }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [discovery.k8s.io]
        apiVersions: [v1]
        resources: [endpointslices]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: written-by-hawsepipe
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "hawsepipe.serviceAccount" $ }}"
  variables:
    # The object after and before the request. A creation and a deletion have only one of the two.
    - name: objects
      expression: "[dyn(object), dyn(oldObject)].filter(o, o != null)"
    - name: services
      expression: variables.objects.filter(o, request.resource.resource == "services")
    - name: slices
      expression: variables.objects.filter(o, request.resource.resource == "endpointslices")
  validations:
    - expression: variables.services.all(o, o.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "hawsepipe")
      message: hawsepipe may write only Services with the label app.kubernetes.io/managed-by=hawsepipe
    - expression: variables.services.all(o, !has(o.spec.selector) || size(o.spec.selector) == 0)
      message: hawsepipe may not write a Service that has a selector
    - expression: variables.services.all(o, !has(o.spec.externalIPs) || size(o.spec.externalIPs) == 0)
      message: hawsepipe may not write a Service that has externalIPs
    - expression: variables.services.all(o, o.spec.type != "ExternalName")
      message: hawsepipe may not write a Service of the type ExternalName
    - expression: variables.slices.all(o, o.metadata.?labels[?"endpointslice.kubernetes.io/managed-by"].orValue("") == "hawsepipe.io")
      message: hawsepipe may write only EndpointSlices with the label endpointslice.kubernetes.io/managed-by=hawsepipe.io
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "hawsepipe.clusterName" $ }}
  labels:
    {{- include "hawsepipe.labels" $ | nindent 4 }}
spec:
  policyName: {{ include "hawsepipe.clusterName" $ }}
  validationActions: [Deny]
{{- end }}
