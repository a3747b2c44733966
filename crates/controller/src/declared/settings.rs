//! Every key of the settings ConfigMap that ingress-nginx v1.15.1 reads, and hawsepipe's own.

#[cfg_attr(
    not(test),
    expect(clippy::wildcard_imports, reason = "the declaration uses nearly every syntax")
)]
use super::syntax::*;

crate::declare! {
    /// The settings ConfigMap.
    pub struct ConfigSettings {
        "Listening" {
            /// The addresses to listen on; all by default.
            bind_address: Addresses;
            /// Listens on IPv4 alone.
            disable_ipv6: Bool = "false";
            /// Asks DNS for no IPv6 addresses of ExternalName Services. A name in a URL gets them only if it has no IPv4 address.
            disable_ipv6_dns: Bool = "false";
            /// Worker threads, read at start. `auto` is the CPU limit, at most 16.
            worker_processes: Workers = "auto";
            /// The longest wait for open connections at shutdown.
            worker_shutdown_timeout: Time = "240s";
            /// Who may read `/nginx_status`.
            nginx_status_ipv4_whitelist: LooseRanges = "127.0.0.1";
            /// The same for IPv6.
            nginx_status_ipv6_whitelist: LooseRanges = "::1";
        }
        "Clients" {
            /// For a TLS handshake, and for a request's head.
            client_header_timeout: Timeout = "60";
            /// Between two reads of a request's body.
            client_body_timeout: Timeout = "60";
            /// How long a connection may be idle; 0 ends it after each request.
            keep_alive: Seconds = "75";
            /// Requests on one connection.
            keep_alive_requests: Count = "1000";
            /// The size bounds one line of a request's head; count times size bounds the head, up to 1m.
            large_client_header_buffers: Buffers = "4 8k";
            /// A head of up to this size is accepted even if it exceeds those limits.
            client_header_buffer_size: Size = "1k";
            /// Offers HTTP/2.
            use_http2: Bool = "true";
            /// Offers [HTTP/3](http3.md) on the UDP port of each HTTPS port.
            use_http3: Bool = "false";
            /// Streams at once on one HTTP/2 or HTTP/3 connection.
            http2_max_concurrent_streams: Count = "128";
        }
        "The client's address" {
            /// The peers that may name the client.
            proxy_real_ip_cidr: LooseRanges = "0.0.0.0/0", rejects;
            /// Takes the client's address from `forwarded-for-header`.
            enable_real_ip: Bool = "false";
            /// The same, and believes `X-Forwarded-Proto`, `-Port` and `-Host` from any peer.
            use_forwarded_headers: Bool = "false";
            /// With that, sends backends the whole chain in `X-Forwarded-For`.
            compute_full_forwarded_for: Bool = "false";
            /// The header that holds the chain.
            forwarded_for_header: Opt<Header> = "X-Forwarded-For";
            /// The header that is passed on as `X-Original-Forwarded-Host`.
            forwarded_host_header: Opt<Header> = "X-Forwarded-Host";
            /// Connections start with a PROXY header, version 1 or 2.
            use_proxy_protocol: Bool = "false";
            /// With `use-proxy-protocol`: if false, a connection without the header is served, with its peer as the client.
            proxy_protocol_required: Bool = "true";
            /// How long that header may take.
            proxy_protocol_header_timeout: GoDuration = "5s";
            /// With PROXY and forwarded headers both on, backends get the client's address in this header too.
            forwarded_for_proxy_protocol_header: Opt<Header> = "X-Forwarded-For-Proxy-Protocol";
        }
        "Headers" {
            /// Gives a request without `X-Request-ID` one.
            generate_request_id: Bool = "true";
            /// Sends backends `X-Original-URI`.
            proxy_add_original_uri_header: Bool = "false";
            /// Passes request headers with `_` in their names.
            enable_underscores_in_headers: Bool = "false";
            /// Drops request headers with other odd characters in their names.
            ignore_invalid_headers: Bool = "true";
            /// Passes the backend's `Server` header.
            allow_backend_server_header: Bool = "false";
            /// Sends `Server: hawsepipe`.
            server_tokens: Bool = "false";
            /// Headers that are taken from backends' responses.
            hide_headers: HeaderNames;
            /// A ConfigMap of headers to set on every response; variables expand.
            add_headers: Opt<Reference>;
            /// A ConfigMap of headers to send to every backend; variables expand.
            proxy_set_headers: Opt<Reference>;
            /// The headers that `custom-headers` may set.
            global_allowed_response_headers: List;
            /// The type of a snippet's `return` text.
            default_type: Line = "text/html";
        }
        "TLS" {
            /// Sets `Strict-Transport-Security` on TLS connections.
            hsts: Bool = "true";
            /// Its `max-age`.
            hsts_max_age: Line = "31536000";
            /// Adds `includeSubDomains`.
            hsts_include_subdomains: Bool = "true";
            /// Adds `preload`.
            hsts_preload: Bool = "false";
            /// Fails handshakes for names that no host has.
            ssl_reject_handshake: Bool = "false";
            /// The versions offered to clients.
            ssl_protocols: Words = "TLSv1.2 TLSv1.3";
            /// The cipher suites for TLS 1.2, as an OpenSSL list.
            ssl_ciphers: Opt<Line>;
            /// The key exchange groups, separated by colons.
            ssl_ecdh_curve: Line = "auto";
            /// Resumes sessions from memory.
            ssl_session_cache: Bool = "true";
            /// Resumes sessions from tickets.
            ssl_session_tickets: Bool = "false";
            /// The key of those tickets, shared by replicas: 48 or 80 bytes in base64.
            ssl_session_ticket_key: Opt<Text>;
            /// How long a session can be resumed.
            ssl_session_timeout: Time = "10m";
            /// Accepts TLS 1.3 early data.
            ssl_early_data: Bool = "false", unsupported;
            /// Staples OCSP responses.
            enable_ocsp: Bool = "false", unsupported;
            /// `proxy-ssl-*` annotations do not spread to the host's other routes in their namespace.
            proxy_ssl_location_only: Bool = "false";
        }
        "Redirects" {
            /// The status of the redirects to HTTPS and between `www.` twins.
            http_redirect_code: RedirectStatus = "308";
            /// Routes whose own path starts with one of these are never redirected to HTTPS.
            no_tls_redirect_locations: List = "/.well-known/acme-challenge";
            /// A Location that is a bare path stays one.
            relative_redirects: Bool = "false";
        }
        "Backends" {
            /// Retries POST, PATCH and LOCK even after they were sent.
            retry_non_idempotent: Bool = "false";
            /// Idle backend connections that each worker keeps; 0 reuses none.
            upstream_keepalive_connections: Count = "320";
            /// Requests on one of them.
            upstream_keepalive_requests: Count = "10000";
            /// Its longest life.
            upstream_keepalive_time: Time = "1h";
            /// How long it may be idle.
            upstream_keepalive_timeout: Seconds = "60";
            /// Statuses that the default backend answers in place of backends or the proxy.
            custom_http_errors: Statuses;
            /// Lets backends' own errors through.
            disable_proxy_intercept_errors: Bool = "false";
        }
        "Defaults of annotations" {
            /// Redirects to HTTPS on hosts that have a `tls` entry.
            ssl_redirect: Bool = "true";
            /// Redirects to HTTPS on all hosts.
            force_ssl_redirect: Bool = "false";
            /// The redirect to HTTPS keeps a final `/`.
            preserve_trailing_slash: Bool = "false";
            /// Redirects name the listener's port.
            use_port_in_redirects: Bool = "false";
            /// Sends requests to a Service's cluster IP, and not to its pods.
            service_upstream: Bool = "false";
            /// How an endpoint is chosen for each request.
            load_balance: Balancer = "round_robin";
            /// The HTTP/1 version that is spoken to backends.
            proxy_http_version: HttpVersion = "1.1";
            /// The timeout for connecting to a backend, with the TLS handshake, in each attempt.
            proxy_connect_timeout: Timeout = "5";
            /// The timeout between two writes to a backend.
            proxy_send_timeout: Timeout = "60";
            /// The timeout between two reads from a backend, and for an idle WebSocket.
            proxy_read_timeout: Timeout = "60";
            /// The failures that are retried, by the words of the annotation.
            proxy_next_upstream: RetryConditions = "error timeout";
            /// The most attempts, the first included; 0 is three rounds of the endpoints.
            proxy_next_upstream_tries: Count = "3";
            /// No attempt starts later than this after the first; 0 is no limit.
            proxy_next_upstream_timeout: Seconds = "0";
            /// A longer request body gets 413; 0 is no limit.
            proxy_body_size: Size = "1m";
            /// Reads the whole request body before the backend is contacted.
            proxy_request_buffering: Switch = "on";
            /// How much of a buffered request body stays in memory, if that is more than stays anyway.
            client_body_buffer_size: Size = "8k";
            /// Reads the response ahead of a slow client.
            proxy_buffering: Switch = "off";
            /// The most of one buffered response that waits on disk.
            proxy_max_temp_file_size: Size = "1024m";
            /// A Location or Refresh URL that starts with this is changed.
            proxy_redirect_from: Line = "off";
            /// What replaces `proxy-redirect-from` in that URL.
            proxy_redirect_to: Line = "off";
            /// `FROM TO`: changes the Domain of cookies.
            proxy_cookie_domain: Line = "off";
            /// `FROM TO`: changes the beginning of the Path of cookies.
            proxy_cookie_path: Line = "off";
            /// KiB a second for each response, with `proxy-buffering: "on"`.
            limit_rate: Count = "0";
            /// KiB of a response that are sent before `limit-rate` applies.
            limit_rate_after: Count = "0";
        }
        "Compression" {
            /// Compresses 200, 403 and 404 responses with gzip.
            use_gzip: Bool = "false";
            /// From 1 to 9.
            gzip_level: Count = "1";
            /// Responses that declare fewer bytes are left alone.
            gzip_min_length: Size = "256";
            /// The media types besides `text/html`; `*` is all.
            gzip_types: Words = "application/atom+xml application/javascript application/x-javascript application/json application/rss+xml application/vnd.ms-fontobject application/x-font-ttf application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype image/svg+xml image/x-icon text/css text/javascript text/plain text/x-component";
            /// A regular expression for the User-Agents that get no gzip.
            gzip_disable: Opt<Line>;
            /// Compresses with brotli, which wins over gzip.
            enable_brotli: Bool = "false";
            /// From 0 to 11.
            brotli_level: Count = "4";
            /// As `gzip-min-length`.
            brotli_min_length: Size = "20";
            /// As `gzip-types`; by default that setting's default, and `application/xml+rss`.
            brotli_types: Opt<Words>;
        }
        "TCP and UDP services" {
            /// How long a connection or a UDP session may be idle.
            proxy_stream_timeout: Time = "600s";
            /// Tries another endpoint if connecting fails.
            proxy_stream_next_upstream: Bool = "true";
            /// Attempts in all.
            proxy_stream_next_upstream_tries: Count = "3";
            /// The time for all attempts.
            proxy_stream_next_upstream_timeout: Time = "600s";
            /// UDP replies expected for each datagram.
            proxy_stream_responses: Count = "1";
        }
        "Access control" {
            /// The allow list of routes without their own.
            whitelist_source_range: LooseRanges, rejects;
            /// The deny list of routes without their own.
            denylist_source_range: LooseRanges, rejects;
            /// These clients get 403 on all hosts, except on routes with an allow list.
            block_cidrs: LooseRanges, rejects;
            /// These User-Agents get 403: a whole value, `~regex` or `~*regex`.
            block_user_agents: List;
            /// The same for Referer.
            block_referers: List;
            /// Routes whose own path starts with one of these need no password and no external auth.
            no_auth_locations: List = "/.well-known/acme-challenge";
            /// What tells one client from another in rate limits.
            limit_conn_zone_variable: Variables = "$binary_remote_addr";
            /// The status over `limit-rps` or `limit-rpm`.
            limit_req_status_code: Status<400, 599> = "503";
            /// The status over `limit-connections`.
            limit_conn_status_code: Status<400, 599> = "503";
        }
        "Shared rate limits" {
            /// The Valkey or Redis server through which replicas share rate limits, as a `redis://` or `rediss://` URL.
            global_rate_limit_store: Text;
            /// The Secret with the store's `password`, its `ca.crt` or both, as `NAME` or `NAMESPACE/NAME`.
            global_rate_limit_store_secret: Text;
            /// The status over `global-rate-limit`.
            global_rate_limit_status_code: Status<400, 599> = "429";
            /// `limit-rps` and `limit-rpm` count over all replicas too.
            share_rate_limits: Bool = "false";
        }
        "Global auth" {
            /// `auth-url` for all routes without their own.
            global_auth_url: Opt<Text>;
            /// As `auth-method`.
            global_auth_method: Opt<RequestMethod>;
            /// As `auth-response-headers`.
            global_auth_response_headers: HeaderNames, rejects;
            /// As `auth-signin`.
            global_auth_signin: Opt<Line>;
            /// As `auth-signin-redirect-param`.
            global_auth_signin_redirect_param: Line = "rd";
            /// As `auth-request-redirect`.
            global_auth_request_redirect: Opt<Line>;
            /// As `auth-always-set-cookie`.
            global_auth_always_set_cookie: Bool = "false";
            /// As `auth-cache-key`.
            global_auth_cache_key: Opt<Line>;
            /// As `auth-cache-duration`, but without a default.
            global_auth_cache_duration: CacheLives;
        }
        "What tenants may do" {
            /// An Ingress with a riskier annotation is rejected.
            annotations_risk_level: RiskLevel = "High";
            /// So is one with any of these in an annotation's value.
            annotation_value_word_blocklist: List;
            /// Annotations may name Secrets and ConfigMaps of other namespaces.
            allow_cross_namespace_resources: Bool = "false";
            /// Host names and wildcards that only some namespaces may serve, such as `shop.example.com=shop, *.dev.example.com=red+blue`. Only hawsepipe has this.
            hostname_delegations: Delegations, rejects;
            /// The loopback and link-local `ADDRESS:PORT`s that an Ingress's `auth-url`, mirror or ExternalName Service may lead to. Only hawsepipe has this.
            allowed_local_targets: Targets;
            /// Permits the `*-snippet` annotations.
            allow_snippet_annotations: Bool = "false";
            /// The admission webhook refuses special characters in Exact and Prefix paths.
            strict_validate_path_type: Bool = "true";
        }
        "Snippets" {
            /// nginx directives for all HTTP traffic.
            http_snippet: Text;
            /// nginx directives for every host.
            server_snippet: Text;
            /// nginx directives for every route.
            location_snippet: Text;
            /// nginx directives for the request to the global auth service.
            global_auth_snippet: Text;
            /// Directives that are passed over in all snippets, although one may be a guard. Only hawsepipe has this.
            ignore_snippet_directives: List;
            /// nginx configuration for TCP and UDP. It opens no port.
            stream_snippet: Text, unsupported;
            /// nginx's top-level configuration.
            main_snippet: Text, inert;
            /// The Lua plugins of ingress-nginx before v1.12. None is run, and a warning says so.
            plugins: Text;
        }
        "ModSecurity and GeoIP" {
            /// Turns the [web application firewall](firewall.md) on for every route.
            enable_modsecurity: Bool = "false";
            /// Directives for that firewall, in place of the recommended settings.
            modsecurity_snippet: Text;
            /// Serves every route without a firewall, even one whose rules would block. Only hawsepipe has this.
            ignore_modsecurity: Bool = "false";
            /// Adds the OWASP Core Rule Set, if the setting `enable-modsecurity` is on.
            enable_owasp_modsecurity_crs: Bool = "false";
            /// Defines the `$geoip2_*` variables.
            use_geoip2: Bool = "false";
            /// How often their databases are read again; 0 is never.
            geoip2_autoreload_in_minutes: Count = "0";
        }
        "Logs" {
            /// The access log's line.
            log_format_upstream: Text = "$remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \"$http_referer\" \"$http_user_agent\" $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id";
            /// Escapes its values as JSON does.
            log_format_escape_json: Bool = "false";
            /// Escapes only line ends.
            log_format_escape_none: Bool = "false";
            /// Writes no access log.
            disable_access_log: Bool = "false";
            /// Writes none for HTTP.
            disable_http_access_log: Bool = "false";
            /// Logs requests for unknown hosts too.
            enable_access_log_for_default_backend: Bool = "false";
            /// The line for TCP and UDP.
            log_format_stream: Text = "[$remote_addr] [$time_local] $protocol $status $bytes_sent $bytes_received $session_time";
            /// Writes none for TCP and UDP.
            disable_stream_access_log: Bool = "false";
            /// Targets that are not logged: a whole value or `~regex`.
            skip_access_log_urls: List;
            /// Logs requests to auth services.
            enable_auth_access_log: Bool = "false";
            /// A file for the access log; the default stands for stdout.
            access_log_path: Line = "/var/log/nginx/access.log";
            /// The same for HTTP alone.
            http_access_log_path: Line;
            /// The same for TCP and UDP alone.
            stream_access_log_path: Line;
            /// A file for the log of what goes wrong with traffic; the default stands for stderr.
            error_log_path: Line = "/var/log/nginx/error.log";
            /// The least severity in that log.
            error_log_level: ErrorLogLevel = "notice";
            /// Sends the access log to syslog.
            enable_syslog: Bool = "false";
            /// Its host.
            syslog_host: Line;
            /// Its UDP port.
            syslog_port: Port = "514";
        }
        "Tracing" {
            /// Traces every route.
            enable_opentelemetry: Bool = "false";
            /// The name of spans.
            opentelemetry_operation_name: Text;
            /// Continues the client's trace.
            opentelemetry_trust_incoming_span: Bool = "true";
            /// The OTLP/gRPC collector.
            otlp_collector_host: Line;
            /// Its port.
            otlp_collector_port: Port = "4317";
            /// `service.name`.
            otel_service_name: Line = "nginx";
            /// `AlwaysOn`, `AlwaysOff` or `TraceIdRatioBased`.
            otel_sampler: Sampler = "AlwaysOn";
            /// The share that `TraceIdRatioBased` samples.
            otel_sampler_ratio: Share = "0.01";
            /// Follows the parent span's decision.
            otel_sampler_parent_based: Bool = "true";
            /// Spans that may wait for export.
            otel_max_queuesize: Count = "2048";
            /// Spans in one export.
            otel_max_export_batch_size: Count = "512";
            /// Milliseconds between exports.
            otel_schedule_delay_millis: Count = "5000";
        }
        "Tuning of nginx" {
            /// Log buffering.
            access_log_params: Text, inert;
            /// Unused in ingress-nginx too.
            app_root: Text, inert;
            /// Use `bind-address`.
            bind_address_ipv4: Text, inert;
            /// Use `bind-address`.
            bind_address_ipv6: Text, inert;
            /// Debug logs for some clients.
            debug_connections: Text, inert;
            /// Threaded file writes.
            enable_aio_write: Text, inert;
            /// Batched accepts.
            enable_multi_accept: Text, inert;
            /// Nothing reloads.
            enable_serial_reloads: Text, inert;
            /// The buffer for gRPC response heads.
            grpc_buffer_size_kb: Text, inert;
            /// Use `large-client-header-buffers`.
            http2_max_field_size: Text, inert;
            /// Use `large-client-header-buffers`.
            http2_max_header_size: Text, inert;
            /// Use `keep-alive-requests`.
            http2_max_requests: Text, inert;
            /// Memory for Lua.
            lua_shared_dicts: Text, inert;
            /// The size of a hash table.
            map_hash_bucket_size: Text, inert;
            /// Sockets for each worker.
            max_worker_connections: Text, inert;
            /// Files for each worker.
            max_worker_open_files: Text, inert;
            /// The tracing module's file.
            opentelemetry_config: Text, inert;
            /// Response heads of up to 256k pass.
            proxy_buffer_size: Text, inert;
            /// Response buffers.
            proxy_buffers_number: Text, inert;
            /// Response buffers in use.
            proxy_busy_buffers_size: Text, inert;
            /// The size of a hash table.
            proxy_headers_hash_bucket_size: Text, inert;
            /// The size of a hash table.
            proxy_headers_hash_max_size: Text, inert;
            /// One socket for each worker.
            reuse_port: Text, inert;
            /// The size of a hash table.
            server_name_hash_bucket_size: Text, inert;
            /// The size of a hash table.
            server_name_hash_max_size: Text, inert;
            /// The size of TLS records.
            ssl_buffer_size: Text, inert;
            /// DHE is not offered.
            ssl_dh_param: Text, inert;
            /// Memory for TLS sessions.
            ssl_session_cache_size: Text, inert;
            /// Unused in ingress-nginx too.
            upstream_hash_by: Text, inert;
            /// Unused in ingress-nginx too.
            upstream_hash_by_subset: Text, inert;
            /// Unused in ingress-nginx too.
            upstream_hash_by_subset_size: Text, inert;
            /// The size of a hash table.
            variables_hash_bucket_size: Text, inert;
            /// The size of a hash table.
            variables_hash_max_size: Text, inert;
            /// CPU pinning.
            worker_cpu_affinity: Text, inert;
        }
    }
}
