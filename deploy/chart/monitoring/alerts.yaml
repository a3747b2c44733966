groups:
  - name: hawsepipe
    rules:
      - alert: HawsepipeDown
        expr: up{job=~".*hawsepipe.*"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The pod at {{ $labels.instance }} does not answer.

      - alert: HawsepipeIngressNotServed
        expr: |
          max by (controller_class, kind, namespace, ingress) (
            hawsepipe_findings{severity=~"closed|rejected"}
          ) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ with $labels.kind }}{{ . }} {{ end }}{{ $labels.namespace }}/{{ $labels.ingress }} is closed or rejected; its Events say why."

      - alert: HawsepipeIngressWithoutPods
        expr: |
          max by (controller_class, kind, namespace, ingress) (
            nginx_ingress_controller_orphan_ingress
              or hawsepipe_resource_without_endpoints
              or hawsepipe_findings_by_cause{kind=~".+Route", cause=~"service-not-found|port-not-found"}
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ with $labels.kind }}{{ . }} {{ end }}{{ $labels.namespace }}/{{ $labels.ingress }} leads to a Service that is missing or has no ready pod."

      - alert: HawsepipeServerErrors
        # The second condition keeps a few failures of a quiet Ingress from counting.
        expr: |
          sum by (controller_class, kind, namespace, ingress) (rate(nginx_ingress_controller_requests{status=~"5.."}[5m]))
            / sum by (controller_class, kind, namespace, ingress) (rate(nginx_ingress_controller_requests[5m]))
            > 0.05
          and sum by (controller_class, kind, namespace, ingress) (rate(nginx_ingress_controller_requests[5m])) > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ with $labels.kind }}{{ . }} {{ end }}{{ $labels.namespace }}/{{ $labels.ingress }} answers {{ $value | humanizePercentage }} of its requests with 5xx."

      - alert: HawsepipeBuildFailed
        expr: min by (controller_class) (nginx_ingress_controller_config_last_reload_successful) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The settings are rejected or the table cannot be built; the log says why.

      - alert: HawsepipeApiServerSilent
        expr: max by (controller_class, controller_pod) (hawsepipe_api_server_silence_seconds) > 120
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.controller_pod }} has lost the API server, and sends traffic to the pods that it last knew."

      - alert: HawsepipeCertificateExpiring
        expr: |
          min by (namespace, secret_name) (nginx_ingress_controller_ssl_expire_time_seconds{secret_name!=""})
            - time() < 14 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The certificate in {{ $labels.namespace }}/{{ $labels.secret_name }} has less than 14 days left.

      - alert: HawsepipeLogLinesDropped
        expr: sum by (controller_class, controller_pod) (rate(hawsepipe_dropped_log_lines_total[5m])) > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: The log of {{ $labels.controller_pod }} is read too slowly, and loses lines.

      - alert: HawsepipeEndpointsEjected
        expr: sum by (controller_class, controller_pod) (rate(hawsepipe_endpoint_ejections_total[2m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller_pod }} keeps ejecting pods that are ready and fail; its log names them."

      - alert: HawsepipeBackendOverloaded
        expr: sum by (controller_class, controller_pod) (rate(hawsepipe_backend_overload_refusals_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller_pod }} refuses requests for a backend that has too many in flight."

      - alert: HawsepipeMemoryShort
        expr: max by (controller_class, controller_pod) (hawsepipe_memory_used_bytes / hawsepipe_memory_limit_bytes) > 0.7
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller_pod }} uses {{ $value | humanizePercentage }} of its memory limit; at 75% it sheds stalled transfers."

      - alert: HawsepipeSheddingTransfers
        expr: sum by (controller_class, controller_pod) (rate(hawsepipe_transfers_shed_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller_pod }} ends stalled transfers for lack of memory or connections."
