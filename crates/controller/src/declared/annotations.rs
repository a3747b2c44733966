//! Every annotation that ingress-nginx v1.15.1 reads, and hawsepipe's own.
//!
//! An annotation counts as a guard unless its topic is marked `open`, so that an Ingress with a new
//! kind of guard stays closed when it is rejected.

#[cfg_attr(
    not(test),
    expect(clippy::wildcard_imports, reason = "the declaration uses nearly every syntax")
)]
use super::syntax::*;

crate::declare! {
    /// The annotations of one Ingress.
    pub struct Annotations {
        ("Hosts and paths", open) {
            /// More names for each host of this Ingress: `x.com`, `*.x.com`, `.x.com`, `www.x.*` or `~regex`.
            server_alias: Patterns, high, rejects;
            /// Makes every path of the host a regular expression.
            use_regex: Bool = "false";
            /// Replaces the whole path; `$1` to `$9` are the groups of the route's path.
            rewrite_target: Opt<Target>, medium;
            /// `X-Forwarded-Prefix`, on routes that rewrite.
            x_forwarded_prefix: Opt<Target>, medium, rejects;
            /// Redirects `/` of the whole host to this path.
            app_root: Opt<Target>, medium;
        }
        ("Redirects", open) {
            /// Redirects to HTTPS if the host has a certificate entry.
            ssl_redirect: Bool, inherits;
            /// Redirects to HTTPS with or without one.
            force_ssl_redirect: Bool, inherits, medium;
            /// The redirect to HTTPS keeps a final `/`.
            preserve_trailing_slash: Bool, inherits, medium;
            /// Redirects name the listener's port.
            use_port_in_redirects: Bool, inherits;
            /// A Location that is a bare path stays one. Also on if the setting is.
            relative_redirects: Bool = "false", rejects;
            /// Answers with this Location.
            permanent_redirect: Opt<Url>, medium, rejects;
            /// Its status, from 300 to 308.
            permanent_redirect_code: Int = "301", rejects;
            /// The same for an `http` or `https` URL; wins over `permanent-redirect`.
            temporal_redirect: Opt<Url>, medium, rejects;
            /// Its status, from 300 to 307.
            temporal_redirect_code: Int = "302", rejects;
            /// Redirects the host's twin, with or without `www.`, to the host.
            from_to_www_redirect: Bool = "false", rejects;
        }
        ("Canaries", open) {
            /// Attaches this Ingress's backends to the routes of the same host, path and type.
            canary: Bool = "false";
            /// A header that decides: `always` or `never`, unless a value or a pattern is given.
            canary_by_header: Opt<Word>, medium;
            /// The value of that header that means canary.
            canary_by_header_value: Opt<Phrase>, medium;
            /// A regular expression for it, if no value is given.
            canary_by_header_pattern: Opt<PatternText>, medium;
            /// A cookie that decides: `always` or `never`.
            canary_by_cookie: Opt<Word>, medium;
            /// The canary's share of the remaining requests.
            canary_weight: Int = "0";
            /// What the weight is a share of; at least 100.
            canary_weight_total: Int = "100";
            /// On a primary: the other namespaces whose canaries may take its requests.
            canary_namespaces: List, own;
        }
        ("Backends", open) {
            /// What is spoken to the backend, in any case.
            backend_protocol: BackendProtocol = "HTTP";
            /// The HTTP/1 version that is spoken to it.
            proxy_http_version: HttpVersion, inherits;
            /// Sends to the Service's cluster IP, not to its pods. Defaults to the setting.
            service_upstream: Opt<Bool>;
            /// Replaces the Host header; variables expand.
            upstream_vhost: Opt<PatternText>, rejects;
            /// A fixed Connection header, which defeats upgrades.
            connection_proxy_header: Opt<ConnectionHeader>, rejects;
            /// Appended to a FastCGI script name that ends in `/`.
            fastcgi_index: Opt<FileName>, medium, rejects;
            /// A ConfigMap of further FastCGI parameters.
            fastcgi_params_configmap: Opt<Word>, medium, rejects;
            /// With `--enable-ssl-passthrough`, sends the host's TLS connections on undecrypted.
            ssl_passthrough: Bool = "false";
        }
        ("Timeouts and retries", open) {
            /// For connecting, with the TLS handshake, in each attempt.
            proxy_connect_timeout: Timeout, inherits;
            /// Between two writes to the backend.
            proxy_send_timeout: Timeout, inherits;
            /// Between two reads from the backend, and for an idle WebSocket.
            proxy_read_timeout: Timeout, inherits;
            /// What is retried: `error`, `timeout`, `invalid_header`, `http_500` (or 502, 503, 504, 403, 404, 429), `non_idempotent`, `off`.
            proxy_next_upstream: RetryConditions, inherits, medium;
            /// Attempts including the first; 0 is three rounds of the endpoints.
            proxy_next_upstream_tries: Count, inherits;
            /// No attempt starts later than this after the first; 0 is no limit.
            proxy_next_upstream_timeout: Seconds, inherits;
        }
        ("Bodies", open) {
            /// A longer request body gets 413; 0 is no limit.
            proxy_body_size: Size, inherits, medium;
            /// Reads the whole request body before the backend is contacted.
            proxy_request_buffering: Switch, inherits;
            /// How much of that body stays in memory, if that is more than stays anyway.
            client_body_buffer_size: BufferSize, inherits, rejects;
            /// Reads the response ahead of a slow client.
            proxy_buffering: Switch, inherits;
            /// Response heads of up to 256k pass whatever this says.
            proxy_buffer_size: Size, inert;
            /// nginx's number of response buffers.
            proxy_buffers_number: Count, inert;
            /// nginx's limit on buffers in use.
            proxy_busy_buffers_size: Size, inert;
            /// The most of one buffered response that waits on disk.
            proxy_max_temp_file_size: Size, inherits;
        }
        ("Balancing", open) {
            /// How an endpoint is picked. Defaults to the setting.
            load_balance: Opt<Balancer>, rejects;
            /// Picks by a consistent hash of this text.
            upstream_hash_by: Opt<Key>, high, rejects;
            /// The hash picks a group of endpoints, and the request a random member.
            upstream_hash_by_subset: Bool = "false", rejects;
            /// The size of such a group.
            upstream_hash_by_subset_size: Int = "3", rejects;
            /// How an endpoint is picked, with more choices. Wins over `load-balance`.
            balance: Opt<BalanceMethod>, own;
            /// The share of an endpoint that is new or has recovered grows over this time.
            slow_start: Time = "0s", own;
            /// A Service that takes the requests for which no endpoint is left.
            backup_service: Opt<ServiceAndPort>, own;
        }
        ("Active health checks", open) {
            /// Probes each endpoint, and sends no requests to one that fails.
            health_check: Opt<ProbeKind>, own, medium;
            /// The path of an HTTP probe; `/` by default. By itself, it turns HTTP probes on.
            health_check_path: Opt<RequestTarget>, own, medium;
            /// The statuses that pass, or after a `!` those that fail.
            health_check_statuses: StatusRanges = "200-399", own;
            /// The Host of an HTTP or gRPC probe; by default the endpoint's address.
            health_check_host: Opt<HostAndPort>, own;
            /// The pod's port to probe; by default the one that gets the requests.
            health_check_port: Opt<Port>, own, medium;
            /// Whether an HTTP or gRPC probe uses TLS. By default it does if it goes to the port of an `HTTPS` or `GRPCS` backend.
            health_check_tls: Opt<Bool>, own;
            /// The service that a gRPC probe asks about; by default the whole server.
            health_check_grpc_service: Line, own;
            /// What a TCP probe sends, byte for byte.
            health_check_send: Verbatim, own, high;
            /// What the answer to a TCP probe must contain.
            health_check_expect: Opt<Expectation>, own, medium;
            /// The pause between two probes of an endpoint.
            health_check_interval: Period = "5s", own;
            /// The most that is added to each pause at random.
            health_check_jitter: Time = "0s", own;
            /// For connecting, for sending and for the answer, each.
            health_check_timeout: Period = "2s", own;
            /// Failures in a row that take an endpoint out.
            health_check_fails: Positive = "2", own;
            /// Passes in a row that bring it back.
            health_check_passes: Positive = "2", own;
            /// A new endpoint gets no requests until it has passed once.
            health_check_mandatory: Bool = "false", own;
        }
        ("Cookie affinity", open) {
            /// Keeps a client on one endpoint by a cookie.
            affinity: Affinity;
            /// With `persistent`, new endpoints move no session.
            affinity_mode: AffinityMode = "balanced", medium;
            /// On a canary: with `legacy`, clients do not stick to it.
            affinity_canary_behavior: CanaryAffinity = "sticky";
            /// The cookie's name.
            session_cookie_name: Word = "INGRESSCOOKIE", medium;
            /// Its Path; by default the route's path as written.
            session_cookie_path: Opt<Url>, medium;
            /// Its Domain.
            session_cookie_domain: Opt<Word>, medium;
            /// Its Max-Age.
            session_cookie_max_age: Opt<Seconds>, medium;
            /// Its Expires, counted from now.
            session_cookie_expires: Opt<Seconds>, medium;
            /// Marks it Secure on plain connections too.
            session_cookie_secure: Bool = "false";
            /// Its SameSite.
            session_cookie_samesite: Opt<SameSite>;
            /// Leaves out `SameSite=None` for browsers that mistake it.
            session_cookie_conditional_samesite_none: Bool = "false";
            /// A retry picks another endpoint and sets a new cookie.
            session_cookie_change_on_failure: Bool = "false";
        }
        ("Responses", open) {
            /// A Location or Refresh URL that starts with this is changed.
            proxy_redirect_from: Url, inherits, medium;
            /// What that beginning becomes.
            proxy_redirect_to: Url, inherits, medium;
            /// `FROM TO`: changes the Domain of cookies.
            proxy_cookie_domain: Phrase, inherits, medium;
            /// `FROM TO`: changes the beginning of their Path.
            proxy_cookie_path: Urls, inherits, medium;
            /// A ConfigMap of headers to set; each must be in the setting `global-allowed-response-headers`.
            custom_headers: Opt<Reference>, medium, closes;
            /// Statuses that the error backend answers in place of the backend or the proxy. Replaces the setting's.
            custom_http_errors: ErrorStatuses, rejects;
            /// A Service that stands in when the backend has no endpoints, and is the error backend.
            default_backend: Opt<FileName>, rejects;
            /// Lets the backend's own errors through.
            disable_proxy_intercept_errors: Bool = "false";
            /// HTTP/2 push, which ingress-nginx has dropped too.
            http2_push_preload: Bool, inert;
        }
        ("Mirroring", open) {
            /// Copies each request to this URL; variables expand.
            mirror_target: Opt<PatternText>, high;
            /// The copy's Host; by default the target's.
            mirror_host: Opt<PatternText>, high;
            /// Whether the copy has the body.
            mirror_request_body: Switch = "on";
        }
        "Address lists" {
            /// Other clients get 403.
            allowlist_source_range: Opt<Ranges>, medium, closes, never_empty, turns_guard_on;
            /// The older name of `allowlist-source-range`. Defaults to the setting.
            whitelist_source_range: Opt<Ranges>, medium, closes, turns_guard_on;
            /// These clients get 403. Defaults to the setting.
            denylist_source_range: Opt<Ranges>, medium, closes, turns_guard_on;
            /// With `any`, one of address list, password, external auth, API key, JWT and OIDC session is enough.
            satisfy: Satisfy = "all";
        }
        "Passwords" {
            /// Asks for a password.
            auth_type: Opt<AuthType>, rejects, never_empty, turns_guard_on;
            /// The Secret of users: `NAME` or `NAMESPACE/NAME`.
            auth_secret: Opt<Word>, medium, closes;
            /// `auth-file`: its key `auth` is an htpasswd file. `auth-map`: each key is a user.
            auth_secret_type: UsersForm = "auth-file", rejects;
            /// The realm.
            auth_realm: Phrase, medium, rejects;
        }
        "External auth" {
            /// Authorises each request by a subrequest to this URL; variables expand.
            auth_url: Opt<UrlWithVariables>, high, rejects, never_empty, turns_guard_on;
            /// The method of the subrequest to `auth-url`; GET by default.
            auth_method: Opt<RequestMethod>, closes;
            /// Headers that are copied from its answer to the backend's request.
            auth_response_headers: HeaderNames, medium, closes;
            /// Where a 401 is redirected to.
            auth_signin: Opt<UrlWithVariables>, high;
            /// The parameter that tells the sign-in page where to return to.
            auth_signin_redirect_param: Word = "rd", medium;
            /// `X-Auth-Request-Redirect`; by default the request's target.
            auth_request_redirect: Opt<Url>, medium, closes;
            /// A ConfigMap of further headers for that subrequest.
            auth_proxy_set_headers: Opt<Reference>, medium, closes;
            /// Passes on the answer's cookies whatever the response's status.
            auth_always_set_cookie: Bool = "false", closes;
            /// Caches answers under this key.
            auth_cache_key: Opt<Key>, medium;
            /// For how long: a list of `[STATUS ...] TIME`.
            auth_cache_duration: CacheLives = "200 202 401 5m", medium, closes;
            /// Whether the `global-auth-*` settings apply.
            enable_global_auth: Bool = "true";
            /// Connections to auth services are always pooled.
            auth_keepalive: Count, inert;
            /// See `auth-keepalive`.
            auth_keepalive_requests: Count, inert;
            /// See `auth-keepalive`.
            auth_keepalive_share_vars: Bool, inert;
            /// See `auth-keepalive`.
            auth_keepalive_timeout: Count, inert;
        }
        "API keys" {
            /// Asks for an API key. Each key of this Secret is a client's name, and its value that client's API key.
            api_key_secret: Opt<Word>, own, medium, closes, never_empty, turns_guard_on;
            /// Where the key is; by default `header X-API-Key`. The first that is present counts. The values of places with ` + ` between them are joined.
            api_key_from: Opt<Carriers>, own, closes;
            /// A header that tells the backend the client's name.
            api_key_client_header: Opt<IdentityHeader>, own, medium, closes, turns_guard_on;
        }
        "JWT" {
            /// Asks for a JWT that is signed with a key of the JWK set in this Secret's `jwk`.
            jwt_secret: Opt<Word>, own, medium, closes, never_empty, turns_guard_on;
            /// The same for the JWK set at this URL.
            jwt_keys_url: Opt<FixedUrl>, own, high, closes, never_empty, turns_guard_on;
            /// How long that set is used before it is fetched again.
            jwt_keys_max_age: Time = "10m", own, closes;
            /// A Secret with `ca.crt` to verify that URL's server, in place of the system's CAs.
            jwt_ca_secret: Opt<Word>, own, medium, closes;
            /// `iss` must be one of these.
            jwt_issuer: Alternatives, own, closes, never_empty, turns_guard_on;
            /// `aud` must contain one of these.
            jwt_audience: Alternatives, own, closes, never_empty, turns_guard_on;
            /// A token that lacks one of these gets 403.
            jwt_required_claims: RequiredClaims, own, closes, never_empty, turns_guard_on;
            /// Headers that give the backend claims.
            jwt_claim_headers: ClaimHeaders, own, medium, closes, turns_guard_on;
            /// Where the token is. The first that is present counts.
            jwt_from: Carriers = "bearer", own, closes;
            /// Refuses a token without `exp`.
            jwt_require_expiry: Bool = "true", own, closes;
            /// How far the issuer's clock may be off, for `exp` and `nbf`.
            jwt_leeway: Time = "0s", own, closes;
            /// The realm in `WWW-Authenticate`.
            jwt_realm: Line, own, closes;
            /// Where a request without a valid token is redirected, in place of the 401.
            jwt_login_url: Opt<PathOrUrl>, own, high, closes;
        }
        "OIDC login" {
            /// Signs users in at this provider, whose endpoints are discovered.
            oidc_issuer: Opt<Line>, own, high, closes, never_empty, turns_guard_on;
            /// The site's client id at the provider.
            oidc_client_id: Opt<Line>, own, closes, turns_guard_on;
            /// A Secret of the same namespace with `client-secret`, `cookie-secret` or both.
            oidc_secret: Opt<Word>, own, medium, closes, turns_guard_on;
            /// A Secret with `ca.crt` to verify the provider, in place of the system's CAs.
            oidc_ca_secret: Opt<Word>, own, medium, closes;
            /// The scopes to ask for. `openid` is always among them.
            oidc_scopes: Line = "openid profile email", own, closes;
            /// More parameters for the provider's login page.
            oidc_extra_query: Query, own, medium, closes;
            /// A user whose ID token lacks one of these gets 403.
            oidc_required_claims: RequiredClaims, own, closes, never_empty, turns_guard_on;
            /// Headers that give the backend claims of the ID token.
            oidc_claim_headers: ClaimHeaders = "X-Forwarded-User=sub, X-Forwarded-Email=email", own, medium, closes, turns_guard_on;
            /// The token that the backend gets as `Authorization: Bearer`.
            oidc_pass_token: Opt<TokenKind>, own, closes;
            /// The path of the redirect URI.
            oidc_callback_path: PlainPath = "/oauth2/callback", own, closes;
            /// The path that ends a session, here and at the provider.
            oidc_logout_path: PlainPath = "/oauth2/sign_out", own, closes;
            /// Where the user goes after that. It must be registered with the provider.
            oidc_after_logout_url: Opt<PathOrUrl>, own, medium, closes;
            /// The name of the session's cookie; by default `__Host-hawsepipe_session`, or `hawsepipe_session` without HTTPS.
            oidc_cookie_name: Opt<CookieName>, own, closes;
            /// A session ends this long after its login, however often it is refreshed.
            oidc_session_lifetime: Period = "24h", own, closes;
            /// How often a session is refreshed if its tokens live longer. A logout takes this long to reach all replicas.
            oidc_refresh_interval: Period = "5m", own, closes;
        }
        "Client certificates" {
            /// A Secret with `ca.crt`, and perhaps `ca.crl`, that the whole host's clients are checked against.
            auth_tls_secret: Opt<Text>, medium, never_empty, turns_guard_on;
            /// How strictly.
            auth_tls_verify_client: VerifyClient = "on", medium;
            /// How many intermediate CAs are allowed.
            auth_tls_verify_depth: Count = "1";
            /// Where refused clients are sent: a URL, or a path of the host.
            auth_tls_error_page: Opt<Word>, high, rejects;
            /// Sends the certificate to the backend in `ssl-client-cert`.
            auth_tls_pass_certificate_to_upstream: Bool = "false", rejects;
            /// `CN=` and a regular expression that the subject must match.
            auth_tls_match_cn: Opt<Line>, high, rejects, turns_guard_on;
        }
        ("TLS", open) {
            /// The host's cipher suites for TLS 1.2, as an OpenSSL list.
            ssl_ciphers: Opt<CipherList>, rejects;
            /// Whether their order wins over the client's; it does by default.
            ssl_prefer_server_ciphers: Opt<Bool>;
        }
        "TLS to backends" {
            /// A Secret with `ca.crt` to verify backends, and perhaps a client certificate.
            proxy_ssl_secret: Opt<Reference>, medium, closes;
            /// Verifies the backend's chain and name: against `proxy-ssl-secret`, or else the system's CAs.
            proxy_ssl_verify: LooseSwitch = "off", closes, turns_guard_on;
            /// How many intermediate CAs are allowed: by default 1 below a Secret's CA, and any number below the system's.
            proxy_ssl_verify_depth: Opt<Count>;
            /// The name to verify and to send; variables expand. By default it is `upstream_balancer`.
            proxy_ssl_name: Opt<Line>, high;
            /// Sends that name by SNI.
            proxy_ssl_server_name: Switch = "off";
            /// The TLS versions offered to backends.
            proxy_ssl_protocols: Opt<Words>;
            /// The cipher suites offered to them for TLS 1.2.
            proxy_ssl_ciphers: Opt<Line>, medium;
        }
        ("CORS", open) {
            /// Answers preflights and sets the CORS headers.
            enable_cors: Bool = "false";
            /// The origins: `scheme://host[:port]`, `scheme://*.domain[:port]`, `null` or `*`.
            cors_allow_origin: Text = "*", medium;
            /// `Access-Control-Allow-Credentials`.
            cors_allow_credentials: Bool = "true";
            /// `Access-Control-Allow-Methods`.
            cors_allow_methods: Tokens = "GET, PUT, POST, DELETE, PATCH, OPTIONS", medium;
            /// `Access-Control-Allow-Headers`.
            cors_allow_headers: Tokens = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization", medium;
            /// `Access-Control-Expose-Headers`.
            cors_expose_headers: Opt<TokensOrAll>, medium;
            /// `Access-Control-Max-Age`.
            cors_max_age: Int = "1728000";
        }
        "Rate limits" {
            /// Requests a second from one client to this Ingress.
            limit_rps: Int, rejects;
            /// Requests a minute.
            limit_rpm: Int, rejects;
            /// The burst is the limit times this.
            limit_burst_multiplier: Int = "5";
            /// Requests in progress at once from one client.
            limit_connections: Int, rejects;
            /// Clients that these limits spare.
            limit_allowlist: Opt<Ranges>, rejects;
            /// The older name of `limit-allowlist`.
            limit_whitelist: Opt<Ranges>, rejects;
            /// A limit in the terms of nginx's `limit_req`, in place of `global-rate-limit`. By default it has no burst, tells clients apart by address, answers 503, and counts in each replica.
            limit_req: Opt<LimitRequests>, own, high, closes, never_empty;
            /// KiB a second for each response, with `proxy-buffering: "on"`.
            limit_rate: Count, inherits;
            /// KiB that are sent before that limit starts.
            limit_rate_after: Count, inherits;
        }
        "Shared rate limits" {
            /// Requests from one client to this Ingress in each window, over all replicas.
            global_rate_limit: Int, rejects;
            /// That window, such as `1s` or `1h`.
            global_rate_limit_window: Opt<GoDuration>, rejects;
            /// What tells one client from another. Where it is empty, the client's address does.
            global_rate_limit_key: Key = "$remote_addr", high, rejects;
            /// Clients that `global-rate-limit` spares.
            global_rate_limit_ignored_cidrs: Opt<Ranges>, medium, rejects;
        }
        "Snippets" {
            /// nginx directives for this Ingress's routes.
            configuration_snippet: Opt<Text>, critical, snippet;
            /// nginx directives for its hosts.
            server_snippet: Opt<Text>, critical, snippet;
            /// nginx directives for the request to the auth service.
            auth_snippet: Opt<Text>, critical, snippet;
            /// nginx configuration for TCP and UDP. It opens no port.
            stream_snippet: Text, critical, unsupported;
        }
        "ModSecurity" {
            /// Turns the [web application firewall](firewall.md) on or off, whatever the setting says.
            enable_modsecurity: Opt<Bool>, closes, turns_guard_on;
            /// Directives for the firewall, which come before those of the settings. Needs `allow-snippet-annotations`.
            modsecurity_snippet: Text, critical;
            /// Adds the OWASP Core Rule Set.
            enable_owasp_core_rules: Bool = "false", closes;
            /// The id of a request in the firewall's logs, such as `$request_id`.
            modsecurity_transaction_id: Text, high;
        }
        ("Gateway API", open) {
            /// In the ConfigMap of an `ExtensionRef`: the rule has an Ingress's defaults for the body limit, request buffering and HSTS. Without `backendRefs` it leads to the default backend, and its first backend stands in for any other that has no endpoints.
            ingress_defaults: Bool = "false", own;
            /// In the ConfigMap of an `ExtensionRef`: the rule only redirects to its path with a final `/`, as an Ingress does for `/a` if it has the path `/a/`.
            add_slash: Bool = "false", own;
            /// In the ConfigMap of an `ExtensionRef`: the rule has the forwarding headers of F5's controller, and answers 502 without endpoints. The backend gets the client's password or API key, and users are read from the key `htpasswd`.
            f5_defaults: Bool = "false", own;
            /// In the ConfigMap of an `ExtensionRef`: after its guards the rule answers 404, or 405 to a method other than GET, HEAD and POST.
            not_found: Bool = "false", own;
        }
        ("Logs and traces", open) {
            /// Writes requests to the access log.
            enable_access_log: Bool = "true";
            /// nginx's trace of rewrites.
            enable_rewrite_log: Bool, inert;
            /// Traces requests. Defaults to the setting; the other two need it to be true.
            enable_opentelemetry: Opt<Bool>;
            /// The name of their spans.
            opentelemetry_operation_name: Opt<SpanName>, medium, rejects;
            /// Continues the client's trace.
            opentelemetry_trust_incoming_span: Opt<Bool>;
        }
    }
}
