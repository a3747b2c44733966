//! Every annotation that F5's controller reads. The topic says where one counts on a host that a
//! master and its minions share.

use super::syntax::{
    AddedHeaders, Inherit, LbMethod, LimitLogLevel, Literal, LocalPath, Mergeable, PathRegex,
    Ports, Rewrites, SentHeaders, StickyCookies, TokenVariable,
};
use crate::declared::syntax::{
    Bool, Count, HeaderNames, Line, List, Opt, RedirectStatus, RequestRate, RetryConditions, Size,
    Status, Text, Time, Variables,
};

pub(crate) const FOR_HOSTS: &str = "For the host: on a master, and not on a minion";
pub(crate) const FOR_PATHS: &str = "For Services: on a minion, and not on a master";
pub(crate) const INHERITED: &str =
    "Inherited: a minion has the master's value unless it has its own";

crate::declare! {
    /// The annotations that start with `nginx.org/`.
    pub struct F5Annotations {
        ("For the host: on a master, and not on a minion", rejects) {
            /// Redirects plain HTTP to HTTPS, for a host that is listed under `spec.tls`.
            ssl_redirect: Bool = "true";
            /// Redirects to HTTPS if `X-Forwarded-Proto` is `http`, and always tells the backend `https`.
            redirect_to_https: Bool = "false";
            /// The status of both redirects.
            http_redirect_code: RedirectStatus = "301";
            /// Sends `Strict-Transport-Security` over TLS, always with `preload`.
            hsts: Bool = "false";
            /// Its `max-age`, in seconds.
            hsts_max_age: Count = "2592000";
            /// Adds `includeSubDomains`.
            hsts_include_subdomains: Bool = "false";
            /// Sends it if `X-Forwarded-Proto` is `https`, whether or not the connection has TLS.
            hsts_behind_proxy: Bool = "false";
            /// Redirects `/` to this path, with 302.
            app_root: Opt<LocalPath>;
            /// The plain ports of the hosts, in place of 80.
            listen_ports: Ports = "80";
            /// Their TLS ports, in place of 443. The redirect to HTTPS names the first.
            listen_ports_ssl: Ports = "443";
            /// Response headers that are removed.
            proxy_hide_headers: HeaderNames;
            /// Response headers, such as `Server` and `Date`, that are passed on from the backend.
            proxy_pass_headers: HeaderNames;
            /// Directives for each host, in place of the setting's. It needs `-enable-snippets`.
            server_snippets: Opt<Text>, snippet;
            /// The `Server` header is the same for all hosts, and follows the setting.
            server_tokens: Text, inert;
            /// The hosts' cipher suites for TLS 1.2, as an OpenSSL list.
            ssl_ciphers: Opt<Line>;
            /// The server's order of cipher suites decides.
            ssl_prefer_server_ciphers: Bool = "false";
        }
        ("For Services: on a minion, and not on a master", rejects) {
            /// For the paths of each Service, replaces the matched prefix, as text.
            rewrites: Rewrites;
            /// The Services that get WebSockets.
            websocket_services: List;
            /// The Services that are reached over TLS, which only an `egressMTLS` Policy verifies.
            ssl_services: List;
            /// The Services that speak gRPC. It needs the setting `http2`.
            grpc_services: List;
            /// Sticky sessions. The attributes are `expires=`, `domain=`, `path=`, `samesite=`, `httponly` and `secure`.
            sticky_cookie_services: StickyCookies;
            /// Sends requests to the Service's cluster IP, and not to its pods.
            use_cluster_ip: Bool = "false";
        }
        "Inherited: a minion has the master's value unless it has its own" {
            /// A larger request body gets 413; 0 is no limit.
            client_max_body_size: Size = "1m", rejects;
            /// The longest wait for a connection to an endpoint.
            proxy_connect_timeout: Time = "60s", rejects;
            /// The longest pause in reading from a backend. It also ends idle WebSockets.
            proxy_read_timeout: Time = "60s", rejects;
            /// The longest pause in sending to a backend.
            proxy_send_timeout: Time = "60s", rejects;
            /// Reads a response ahead of a slow client.
            proxy_buffering: Bool = "true", rejects;
            /// The most bytes that are read ahead.
            proxy_max_temp_file_size: Size = "1024m", rejects;
            /// `round_robin`, `least_conn`, `random`, `random two`, `ip_hash`, `hash KEY`, or `least_time`, which is EWMA.
            lb_method: LbMethod = "random two least_conn", rejects;
            /// Directives for each path, in place of the setting's. It needs `-enable-snippets`.
            location_snippets: Opt<Text>, rejects, snippet;
            /// Turns on a rate limit for the Ingress's paths.
            limit_req_rate: Opt<RequestRate>, turns_guard_on;
            /// What tells clients apart. An empty key has no limit.
            limit_req_key: Variables = "${binary_remote_addr}", rejects;
            /// How many requests above the rate may wait.
            limit_req_burst: Count = "0";
            /// How many of those pass without waiting.
            limit_req_delay: Count = "0";
            /// All of those pass without waiting.
            limit_req_no_delay: Bool = "false";
            /// A request over the limit is only logged.
            limit_req_dry_run: Bool = "false";
            /// The severity of that line.
            limit_req_log_level: LimitLogLevel = "error";
            /// The status of a request over the limit.
            limit_req_reject_code: Status<400, 599> = "429";
            /// Counts the requests of all replicas together, [through the store](shared-rate-limits.md#f5s-limits).
            limit_req_scale: Bool = "false";
            /// The memory for a limit's keys.
            limit_req_zone_size: Size, inert;
            /// The most requests at once for each endpoint; 0 is no limit. When all are full, the answer is 502.
            max_conns: Count = "0", rejects;
            /// This many failures within `fail-timeout` eject an endpoint, unless it is the only one; 0 never does.
            max_fails: Count = "1", rejects;
            /// The time in which those failures add up, and the length of the ejection.
            fail_timeout: Time = "10s", rejects;
            /// Connections to backends are always pooled.
            keepalive: Count, rejects, inert;
            /// The size of an nginx buffer.
            proxy_buffer_size: Size, rejects, inert;
            /// The number and size of nginx's buffers.
            proxy_buffers: Line, rejects, inert;
            /// A share of those buffers.
            proxy_busy_buffers_size: Size, rejects, inert;
            /// nginx's shared memory for a backend.
            upstream_zone_size: Size, rejects, inert;
        }
        ("Each Ingress's own", rejects) {
            /// Lets several Ingresses share one host.
            mergeable_ingress_type: Opt<Mergeable>;
            /// Reads every path as a regular expression that is anchored at the start, or as a whole path.
            path_regex: Opt<PathRegex>;
            /// Replaces the whole path. `$1` and so on are the groups of the rule's path.
            rewrite_target: Opt<LocalPath>;
            /// Policies, as `[NAMESPACE/]NAME`, of the kinds `accessControl`, `cors`, `externalAuth`, `ingressMTLS` and `egressMTLS`.
            policies: List, turns_guard_on;
            /// Asks for a password from this Secret, of type `nginx.org/htpasswd`.
            basic_auth_secret: Opt<Line>, turns_guard_on;
            /// The realm that clients are told.
            basic_auth_realm: Literal;
            /// Response headers that are appended. With `always`, errors get them too.
            add_header: AddedHeaders;
            /// Whether the added headers of the outer level apply: if this level has none, never, or as well.
            add_header_inherit: Opt<Inherit>;
            /// Request headers for the backend. A minion has the master's too.
            proxy_set_headers: SentHeaders;
            /// How much of a request body stays in memory.
            client_body_buffer_size: Size = "16k";
            /// The outcomes after which the next endpoint is tried.
            proxy_next_upstream: RetryConditions = "error timeout";
            /// No further attempt starts after this long; 0 is no limit.
            proxy_next_upstream_timeout: Time = "0s";
            /// The most attempts; 0 allows one for each endpoint.
            proxy_next_upstream_tries: Count = "0";
            /// What is replaced in a backend's `Location` and `Refresh`: a text, or `~REGEX`.
            proxy_redirect_from: Opt<Line>;
            /// What it becomes.
            proxy_redirect_to: Opt<Line>;
        }
    }
}

crate::declare! {
    /// The annotations that start with `nginx.com/`, for which F5 needs NGINX Plus.
    pub struct PlusAnnotations {
        ("Annotations of NGINX Plus", rejects) {
            /// Asks for a JWT that is signed by a key in this Secret, of type `nginx.org/jwk`.
            jwt_key: Opt<Line>, turns_guard_on;
            /// The realm that clients are told.
            jwt_realm: Literal;
            /// Where the token is, if that is not `Authorization: Bearer`.
            jwt_token: Opt<TokenVariable>;
            /// Where a client is redirected in place of the 401.
            jwt_login_url: Opt<Literal>;
            /// The same as `nginx.org/policies`.
            policies: List, turns_guard_on;
            /// The time over which a recovered endpoint's share grows. It does not apply to the random and hash methods.
            slow_start: Time = "0s";
            /// The same as `nginx.org/sticky-cookie-services`, which wins.
            sticky_cookie_services: StickyCookies;
            /// Probes each endpoint as the HTTP readiness probe of the Service's first Pod does.
            health_checks: Bool = "false";
            /// A new endpoint waits for its first pass.
            health_checks_mandatory: Bool = "false";
            /// How many requests may wait for it.
            health_checks_mandatory_queue: Count = "0", unsupported;
        }
    }
}

crate::declare! {
    /// The annotations of F5's other products, after `appprotect.f5.com/`, `appprotectdos.f5.com/`
    /// or `nsm.nginx.com/`.
    pub struct ProductAnnotations {
        ("Annotations of App Protect and NGINX Service Mesh", rejects) {
            /// The firewall is not run, so with `true` the routes answer 500.
            app_protect_enable: Bool = "false", turns_guard_on;
            /// The protection is not run, so the routes answer 500.
            app_protect_dos_resource: Opt<Line>, turns_guard_on;
            /// There is no mesh, so with `true` the routes answer 500.
            internal_route: Bool = "false", turns_guard_on;
            /// The firewall's policy.
            app_protect_policy: Line, unsupported;
            /// The firewall's log.
            app_protect_security_log_enable: Bool = "false", unsupported;
            /// The configuration of that log.
            app_protect_security_log: Line, unsupported;
            /// Where that log goes.
            app_protect_security_log_destination: Line, unsupported;
        }
    }
}
