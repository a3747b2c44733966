# For `promtool test rules`. In each case some series must fire the alert, and others must not.
rule_files: [../../deploy/chart/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="web-hawsepipe-metrics", instance="a"}', values: 0x90}
      - {series: 'up{job="web-hawsepipe-metrics", instance="b"}', values: 1x90}
      - {series: 'up{job="other", instance="c"}', values: 0x90}
    alert_rule_test:
      - alertname: HawsepipeDown
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: critical, job: web-hawsepipe-metrics, instance: a}
            exp_annotations:
              summary: The pod at a does not answer.

  - interval: 1m
    input_series:
      - {series: 'hawsepipe_findings{namespace="shop", ingress="web", kind="HTTPRoute", severity="closed"}', values: 1x90}
      - {series: 'hawsepipe_findings{namespace="shop", ingress="api", severity="warning"}', values: 1x90}
    alert_rule_test:
      - alertname: HawsepipeIngressNotServed
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, kind: HTTPRoute, namespace: shop, ingress: web}
            exp_annotations:
              summary: HTTPRoute shop/web is closed or rejected; its Events say why.

  - interval: 1m
    input_series:
      - {series: 'nginx_ingress_controller_orphan_ingress{namespace="shop", ingress="web"}', values: 1x90}
      - {series: 'nginx_ingress_controller_orphan_ingress{namespace="shop", ingress="api"}', values: 0x90}
      - {series: 'hawsepipe_resource_without_endpoints{namespace="shop", ingress="web", kind="TCPRoute"}', values: 1x90}
      - {series: 'hawsepipe_findings_by_cause{namespace="shop", ingress="api", kind="HTTPRoute", cause="service-not-found"}', values: 1x90}
    alert_rule_test:
      - alertname: HawsepipeIngressWithoutPods
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, ingress: web}
            exp_annotations:
              summary: shop/web leads to a Service that is missing or has no ready pod.
          - exp_labels: {severity: warning, kind: TCPRoute, namespace: shop, ingress: web}
            exp_annotations:
              summary: TCPRoute shop/web leads to a Service that is missing or has no ready pod.
          - exp_labels: {severity: warning, kind: HTTPRoute, namespace: shop, ingress: api}
            exp_annotations:
              summary: HTTPRoute shop/api leads to a Service that is missing or has no ready pod.

  - interval: 1m
    input_series:
      - {series: 'nginx_ingress_controller_requests{namespace="shop", ingress="web", status="200"}', values: 0+900x90}
      - {series: 'nginx_ingress_controller_requests{namespace="shop", ingress="web", status="502"}', values: 0+100x90}
      - {series: 'nginx_ingress_controller_requests{namespace="shop", ingress="api", status="200"}', values: 0+990x90}
      - {series: 'nginx_ingress_controller_requests{namespace="shop", ingress="api", status="502"}', values: 0+10x90}
      - {series: 'nginx_ingress_controller_requests{namespace="shop", ingress="quiet", status="502"}', values: 0+10x90}
    alert_rule_test:
      - alertname: HawsepipeServerErrors
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, ingress: web}
            exp_annotations:
              summary: shop/web answers 10% of its requests with 5xx.

  - interval: 1m
    input_series:
      - {series: 'nginx_ingress_controller_config_last_reload_successful{controller_class="a"}', values: 0x90}
      - {series: 'nginx_ingress_controller_config_last_reload_successful{controller_class="b"}', values: 1x90}
    alert_rule_test:
      - alertname: HawsepipeBuildFailed
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: critical, controller_class: a}
            exp_annotations:
              summary: The settings are rejected or the table cannot be built; the log says why.

  - interval: 1m
    input_series:
      - {series: 'hawsepipe_api_server_silence_seconds{controller_pod="a"}', values: 0+60x90}
      - {series: 'hawsepipe_api_server_silence_seconds{controller_pod="b"}', values: 15x90}
    alert_rule_test:
      - alertname: HawsepipeApiServerSilent
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: critical, controller_pod: a}
            exp_annotations:
              summary: a has lost the API server, and sends traffic to the pods that it last knew.

  - interval: 1m
    input_series:
      - {series: 'nginx_ingress_controller_ssl_expire_time_seconds{namespace="shop", secret_name="soon"}', values: 1000000x90}
      - {series: 'nginx_ingress_controller_ssl_expire_time_seconds{namespace="shop", secret_name="later"}', values: 2000000x90}
      - {series: 'nginx_ingress_controller_ssl_expire_time_seconds{host="_"}', values: 1000000x90}
    alert_rule_test:
      - alertname: HawsepipeCertificateExpiring
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, secret_name: soon}
            exp_annotations:
              summary: The certificate in shop/soon has less than 14 days left.

  - interval: 1m
    input_series:
      - {series: 'hawsepipe_dropped_log_lines_total{controller_pod="a"}', values: 0+5x90}
      - {series: 'hawsepipe_dropped_log_lines_total{controller_pod="b"}', values: 7x90}
    alert_rule_test:
      - alertname: HawsepipeLogLinesDropped
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: info, controller_pod: a}
            exp_annotations:
              summary: The log of a is read too slowly, and loses lines.

  - interval: 1m
    input_series:
      - {series: 'hawsepipe_endpoint_ejections_total{controller_pod="a"}', values: 0+2x90}
      - {series: 'hawsepipe_endpoint_ejections_total{controller_pod="b"}', values: 0x76 9x13}
      - {series: 'hawsepipe_backend_overload_refusals_total{controller_pod="a"}', values: 7x90}
      - {series: 'hawsepipe_backend_overload_refusals_total{controller_pod="b"}', values: 0+50x90}
    alert_rule_test:
      - alertname: HawsepipeEndpointsEjected
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, controller_pod: a}
            exp_annotations:
              summary: a keeps ejecting pods that are ready and fail; its log names them.
      - alertname: HawsepipeBackendOverloaded
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, controller_pod: b}
            exp_annotations:
              summary: b refuses requests for a backend that has too many in flight.

  - interval: 1m
    input_series:
      - {series: 'hawsepipe_memory_limit_bytes{controller_pod="a"}', values: 100x90}
      - {series: 'hawsepipe_memory_limit_bytes{controller_pod="b"}', values: 200x90}
      - {series: 'hawsepipe_memory_used_bytes{controller_pod="a"}', values: 80x90}
      - {series: 'hawsepipe_memory_used_bytes{controller_pod="b"}', values: 80x90}
      - {series: 'hawsepipe_transfers_shed_total{controller_pod="a"}', values: 7x90}
      - {series: 'hawsepipe_transfers_shed_total{controller_pod="b"}', values: 0+50x90}
    alert_rule_test:
      - alertname: HawsepipeMemoryShort
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, controller_pod: a}
            exp_annotations:
              summary: a uses 80% of its memory limit; at 75% it sheds stalled transfers.
      - alertname: HawsepipeSheddingTransfers
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, controller_pod: b}
            exp_annotations:
              summary: b ends stalled transfers for lack of memory or connections.
