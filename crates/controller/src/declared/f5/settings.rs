//! Every key of the ConfigMap that F5's controller reads.

use super::syntax::{AddedHeaders, Escaping, Inherit, LbMethod, Return};
use crate::declared::syntax::{
    Bool, Count, ErrorLogLevel, Header, HeaderNames, Line, LooseRanges, Opt, RedirectStatus, Size,
    Text, Time, Words, Workers,
};

crate::declare! {
    /// The ConfigMap of `-nginx-configmaps`.
    pub struct F5Settings {
        "Clients" {
            /// Offers HTTP/2 over TLS. gRPC needs it.
            http2: Bool = "false";
            /// How long a client's connection may be idle.
            keepalive_timeout: Time = "75s";
            /// The most requests on one client connection.
            keepalive_requests: Count = "1000";
            /// The HTTP and HTTPS ports demand a PROXY protocol header.
            proxy_protocol: Bool = "false";
            /// The peers that are trusted to name the client.
            set_real_ip_from: LooseRanges;
            /// The header in which they name it, or `proxy_protocol`.
            real_ip_header: Opt<Header> = "X-Real-IP";
            /// Takes that header's last untrusted address, and not simply its last.
            real_ip_recursive: Bool = "false";
            /// The TLS versions. Those before 1.2 are not supported.
            ssl_protocols: Words = "TLSv1.2 TLSv1.3";
            /// The cipher suites for TLS 1.2, as an OpenSSL list.
            ssl_ciphers: Opt<Line>;
            /// The server's order of cipher suites decides.
            ssl_prefer_server_ciphers: Bool = "false";
            /// Parameters for DHE. Key exchange is always by elliptic curves.
            ssl_dhparam_file: Text, unsupported;
            /// Responses have `Server: hawsepipe`, unless this is empty.
            server_tokens: Line = "true";
            /// The answer for unknown hosts, in place of 404. The status 444 closes the connection.
            default_server_return: Opt<Return>;
        }
        "Defaults of annotations and upstreams" {
            /// A larger request body gets 413; 0 is no limit.
            client_max_body_size: Size = "1m";
            /// How much of a request body stays in memory.
            client_body_buffer_size: Size = "16k";
            /// The longest wait for a connection to an endpoint.
            proxy_connect_timeout: Time = "60s";
            /// The longest pause in reading from a backend.
            proxy_read_timeout: Time = "60s";
            /// The longest pause in sending to a backend.
            proxy_send_timeout: Time = "60s";
            /// Reads a response ahead of a slow client.
            proxy_buffering: Bool = "true";
            /// The most bytes that are read ahead.
            proxy_max_temp_file_size: Size = "1024m";
            /// The load balancing method, with the values of the annotation.
            lb_method: LbMethod = "random two least_conn";
            /// This many failures within `fail-timeout` eject an endpoint, unless it is the only one; 0 never does.
            max_fails: Count = "1";
            /// The time in which those failures add up, and the length of the ejection.
            fail_timeout: Time = "10s";
            /// Response headers for the hosts and routes that add none themselves.
            add_header: AddedHeaders;
            /// Whether a level has the added headers of the level around it.
            add_header_inherit: Inherit = "on";
        }
        "Defaults of annotations, which VirtualServers ignore" {
            /// Redirects plain HTTP to HTTPS, for a host that is listed under `spec.tls`.
            ssl_redirect: Bool = "true";
            /// Redirects to HTTPS if `X-Forwarded-Proto` is `http`.
            redirect_to_https: Bool = "false";
            /// The status of both redirects.
            http_redirect_code: RedirectStatus = "301";
            /// Sends `Strict-Transport-Security` over TLS.
            hsts: Bool = "false";
            /// Its `max-age`, in seconds.
            hsts_max_age: Count = "2592000";
            /// Adds `includeSubDomains`.
            hsts_include_subdomains: Bool = "false";
            /// Sends it if `X-Forwarded-Proto` is `https`.
            hsts_behind_proxy: Bool = "false";
            /// Response headers that are removed.
            proxy_hide_headers: HeaderNames;
            /// Response headers, such as `Server`, that are passed on from the backend.
            proxy_pass_headers: HeaderNames;
        }
        "Snippets and templates" {
            /// [Directives](snippet-settings.md) for all hosts.
            http_snippets: Text;
            /// Directives for each host that has none of its own.
            server_snippets: Text;
            /// Directives for each route that has none of its own.
            location_snippets: Text;
            /// Directives for nginx's top level.
            main_snippets: Text, unsupported;
            /// Directives for TCP and UDP. Use TransportServers.
            stream_snippets: Text, unsupported;
            /// A template may hold access control and is not run, so the settings are rejected.
            main_template: Text;
            /// Rejects the settings, as `main-template` does.
            ingress_template: Text;
            /// Rejects the settings, as `main-template` does.
            virtualserver_template: Text;
            /// Rejects the settings, as `main-template` does.
            transportserver_template: Text;
        }
        "Logs and traces" {
            /// The line of the access log. It may also have `$resource_type`, `$resource_name`, `$resource_namespace`, `$service` and `$grpc_status`.
            log_format: Text = "$remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \"$http_referer\" \"$http_user_agent\" \"$http_x_forwarded_for\"";
            /// How values are escaped in both access logs.
            log_format_escaping: Escaping = "default";
            /// The line for a TCP, UDP or passthrough session.
            stream_log_format: Text = "$remote_addr [$time_local] $protocol $status $bytes_sent $bytes_received $session_time \"$ssl_preread_server_name\"";
            /// `log-format-escaping` holds for that line too.
            stream_log_format_escaping: Escaping = "default", unsupported;
            /// Sends the access log to `syslog:server=HOST:PORT`, in place of standard output.
            access_log: Line;
            /// Turns off the access log of HTTP requests.
            access_log_off: Bool = "false";
            /// Leaves out the requests for unknown hosts.
            default_server_access_log_off: Bool = "false";
            /// The least severity in the error log.
            error_log_level: ErrorLogLevel = "notice";
            /// `HOST:PORT` of an OTLP collector.
            otel_exporter_endpoint: Line;
            /// Traces every request.
            otel_trace_in_http: Bool = "false";
            /// The `service.name` of spans.
            otel_service_name: Line;
            /// A header for the collector.
            otel_exporter_header_name: Line, unsupported;
            /// The value of that header.
            otel_exporter_header_value: Line, inert;
        }
        "The process" {
            /// The address or name in statuses. It wins over `-external-service`.
            external_status_address: Opt<Line>;
            /// The number of worker threads, read at the start.
            worker_processes: Workers = "auto";
            /// The longest wait for open connections at shutdown.
            worker_shutdown_timeout: Time = "1d";
            /// ExternalName Services may have IPv6 addresses.
            resolver_ipv6: Bool = "true";
            /// How long an OIDC session lasts.
            oidc_refresh_tokens_timeout: Time = "8h";
            /// Counts every rate limit over all replicas, [through the store](shared-rate-limits.md#f5s-limits). OIDC sessions are in cookies, and work on every replica without it.
            zone_sync: Bool = "false";
        }
        "hawsepipe's own, as [in the other ConfigMap](settings.md)" {
            /// The addresses to listen on, in place of all.
            bind_address: Text;
            /// The loopback and link-local addresses that tenants' URLs may lead to.
            allowed_local_targets: Text;
            /// The host names that only some namespaces may serve.
            hostname_delegations: Text;
            /// The directives that snippets may have without effect.
            ignore_snippet_directives: Text;
            /// Offers [HTTP/3](http3.md) on the UDP port of each HTTPS port.
            use_http3: Bool = "false";
            /// The `redis://` or `rediss://` URL of the store of [shared rate limits](shared-rate-limits.md).
            global_rate_limit_store: Text;
            /// The Secret with its password or its CAs.
            global_rate_limit_store_secret: Text;
            /// Counts every rate limit over all replicas.
            share_rate_limits: Bool = "false";
            /// With the next at `Critical`, Gateway routes may have snippets, and F5's objects too.
            allow_snippet_annotations: Bool = "false";
            /// The riskiest annotations that the `ExtensionRef` of a Gateway route may have.
            annotations_risk_level: Line;
        }
        "App Protect" {
            /// App Protect WAF.
            app_protect_compressed_requests_action: Text, unsupported;
            /// App Protect WAF.
            app_protect_cookie_seed: Text, unsupported;
            /// App Protect WAF.
            app_protect_cpu_thresholds: Text, unsupported;
            /// App Protect DoS.
            app_protect_dos_arb_fqdn: Text, unsupported;
            /// App Protect DoS.
            app_protect_dos_log_format: Text, unsupported;
            /// App Protect DoS.
            app_protect_dos_log_format_escaping: Text, unsupported;
            /// App Protect WAF.
            app_protect_failure_mode_action: Text, unsupported;
            /// App Protect WAF.
            app_protect_physical_memory_util_thresholds: Text, unsupported;
            /// App Protect WAF.
            app_protect_reconnect_period_seconds: Text, unsupported;
        }
        "Tuning of nginx" {
            /// Connections to backends are always pooled.
            keepalive: Text, inert;
            /// The size of a hash table.
            map_hash_bucket_size: Text, inert;
            /// The size of a hash table.
            map_hash_max_size: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_access_tokens_timeout: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_access_tokens_zone_size: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_id_tokens_timeout: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_id_tokens_zone_size: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_pkce_timeout: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_pkce_zone_size: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_refresh_tokens_zone_size: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_sids_timeout: Text, inert;
            /// Tokens are kept in the session cookie.
            oidc_sids_zone_size: Text, inert;
            /// The size of nginx's memory or buffers.
            proxy_buffer_size: Text, inert;
            /// The size of nginx's memory or buffers.
            proxy_buffers: Text, inert;
            /// The size of nginx's memory or buffers.
            proxy_busy_buffers_size: Text, inert;
            /// The pod's own resolver is used.
            resolver_addresses: Text, inert;
            /// The pod's own resolver is used.
            resolver_timeout: Text, inert;
            /// The pod's own resolver is used.
            resolver_valid: Text, inert;
            /// The size of a hash table.
            server_names_hash_bucket_size: Text, inert;
            /// The size of a hash table.
            server_names_hash_max_size: Text, inert;
            /// The size of nginx's memory or buffers.
            upstream_zone_size: Text, inert;
            /// The size of a hash table.
            variables_hash_bucket_size: Text, inert;
            /// The size of a hash table.
            variables_hash_max_size: Text, inert;
            /// An option of nginx's processes.
            worker_connections: Text, inert;
            /// An option of nginx's processes.
            worker_cpu_affinity: Text, inert;
            /// An option of nginx's processes.
            worker_rlimit_nofile: Text, inert;
            /// An option of `zone-sync`.
            zone_sync_port: Text, inert;
            /// An option of `zone-sync`.
            zone_sync_resolver_addresses: Text, inert;
            /// An option of `zone-sync`.
            zone_sync_resolver_ipv6: Text, inert;
            /// An option of `zone-sync`.
            zone_sync_resolver_valid: Text, inert;
        }
    }
}
