//! The variables of annotations and log formats, under nginx's names.

use std::sync::Arc;

use http::HeaderName;

macro_rules! variables {
    ($($variant:ident $($name:literal)|+ $meaning:literal,)*) => {
        /// A fact about a request.
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum Variable {
            $(#[doc = $meaning] $variant,)*
            /// `$request_uri` with its `..` segments unresolved, for uses that decide nothing, such
            /// as logs.
            RawRequestUri,
            /// `$1` to `$9`: a group of the latest regular expression.
            Capture(u8),
            /// `$arg_NAME`: a query parameter, not decoded.
            Parameter(Box<str>),
            /// The first query parameter of exactly this name. Its name and its value are decoded.
            DecodedParameter(Box<str>),
            /// `$cookie_NAME`: a cookie of the request.
            Cookie(Box<str>),
            /// `$http_NAME`: a header of the request.
            Header(HeaderName),
            /// `$upstream_http_NAME`: a header from the backend or the auth service.
            UpstreamHeader(HeaderName),
            /// `$upstream_cookie_NAME`: a cookie that the backend or the auth service set.
            UpstreamCookie(Box<str>),
            /// `$sent_http_NAME`: a header of the response.
            SentHeader(HeaderName),
            /// A claim of the token that a guard has accepted. Dots lead into nested objects.
            Claim(Box<str>),
            /// A claim of the request's Bearer token, which nothing need have checked. A client
            /// can make it say anything.
            UnverifiedClaim(Box<str>),
            /// Any other name. [`Variable::is_credential`] tells those that guards give a value.
            Custom(Arc<str>),
        }

        impl Variable {
            fn fixed_name(&self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => [$($name),+].first().copied(),)*
                    _ => None,
                }
            }

            fn fixed(name: &str) -> Option<Self> {
                match name {
                    $($($name)|+ => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

variables! {
    Request "request" "The request line.",
    Method "request_method" "The method.",
    RequestUri "request_uri" "The path and query as received, but with any `..` segment resolved.",
    EscapedRequestUri "escaped_request_uri" "The same, escaped to be a query parameter.",
    Protocol "server_protocol" "`HTTP/1.0`, `HTTP/1.1` or `HTTP/2.0`.",
    Uri "uri" | "document_uri" "The normalised path, after any rewrite.",
    Query "args" | "query_string" "The query.",
    IsQuery "is_args" "`?` if there is a query.",
    Host "host" "The host, in lower case and without a port.",
    BestHost "best_http_host" "The host as sent in `X-Forwarded-Host`.",
    ServerName "server_name" "The host as its rule spells it, or `_`.",
    Subdomain "subdomain" "The label that a wildcard host matched.",
    Scheme "scheme" "The connection's scheme.",
    Https "https" "`on` for a TLS connection.",
    ClientScheme "pass_access_scheme" "The scheme as sent in `X-Forwarded-Proto`.",
    ClientPort "pass_port" | "pass_server_port" "The port as sent in `X-Forwarded-Port`.",
    ServerAddress "server_addr" "The address that the client connected to.",
    ServerPort "server_port" "The listener's port.",
    RemoteAddress "remote_addr" "The client's address.",
    BinaryRemoteAddress "binary_remote_addr" "The same as 4 or 16 bytes.",
    RemotePort "remote_port" "The client's port, if it is known.",
    PeerAddress "realip_remote_addr" "The TCP peer's address.",
    ProxyProtocolAddress "proxy_protocol_addr" "The source address in the PROXY header.",
    ProxyProtocolPort "proxy_protocol_port" "The source port in the PROXY header.",
    ForwardedChain "proxy_add_x_forwarded_for" "The request's `X-Forwarded-For`, then the client's address.",
    ForwardedFor "full_x_forwarded_for" "The value that is sent in `X-Forwarded-For`.",
    ConnectionUpgrade "connection_upgrade" "`upgrade` if the request has an Upgrade header.",
    Nothing "upstream_cache_status" | "gzip_ratio" | "ssl_session_id" "Never has a value.",
    RemoteUser "remote_user" "The user of a Basic `Authorization` header, checked or not.",
    RequestId "req_id" "The request's `X-Request-ID`, else `$request_id`.",
    GeneratedId "request_id" "32 random hex digits.",
    ScriptName "fastcgi_script_name" "The path, with `fastcgi-index` after a final `/`.",
    Namespace "namespace" "The route's namespace.",
    IngressName "ingress_name" "The name of the route's Ingress or custom resource.",
    RouteKind "hawsepipe_route_kind" "The kind of that object, such as `Ingress` or `HTTPRoute`.",
    RouteRule "hawsepipe_route_rule" "The name or position of the rule in a custom resource.",
    ObjectKind "hawsepipe_kind" "The kind of the route's object, in lower case.",
    ServiceName "service_name" "The route's Service.",
    ServicePort "service_port" "That Service's port, as the Ingress spells it.",
    LocationPath "location_path" "The route's path, as the Ingress spells it.",
    BackendName "proxy_upstream_name" | "proxy_host" "`NAMESPACE-SERVICE-PORT`, or `upstream-default-backend`.",
    CanaryName "proxy_alternative_upstream_name" "The same for the canary, if it got the request.",
    Connection "connection" "The connection's serial number.",
    ConnectionRequests "connection_requests" "Requests on the connection so far.",
    TlsVersion "ssl_protocol" "`TLSv1.2` or `TLSv1.3`.",
    TlsCipher "ssl_cipher" "The cipher suite, by OpenSSL's name.",
    TlsServerName "ssl_server_name" "The name that the client asked for by SNI.",
    ClientVerdict "ssl_client_verify" "`SUCCESS`, `NONE` or `FAILED:` and a reason.",
    ClientSubject "ssl_client_s_dn" "The subject of the client's certificate, by RFC 2253.",
    ClientIssuer "ssl_client_i_dn" "Its issuer.",
    ClientSerial "ssl_client_serial" "Its serial number, in hex.",
    ClientFingerprint "ssl_client_fingerprint" "Its SHA-1.",
    ClientCertificate "ssl_client_escaped_cert" "Its PEM, percent-encoded.",
    TlsResumed "ssl_session_reused" "`r` if the TLS session was resumed, and else `.`.",
    Http2 "http2" "`h2` for HTTP/2 over TLS, and `h2c` without.",
    Http3 "http3" "`h3` for HTTP/3.",
    Pipelined "pipe" "`p` if the request was pipelined, and else `.`.",
    Completion "request_completion" "`OK` if the whole response was sent.",
    Hostname "hostname" "The name of the pod or machine.",
    Pid "pid" "The process id.",
    TimeLocal "time_local" "`02/Jan/2026:15:04:05 +0000`, always in UTC.",
    TimeIso8601 "time_iso8601" "`2026-01-02T15:04:05+00:00`.",
    TimeUnix "msec" "`1767366245.123`.",
    Status "status" "The response's status; 499 if the client left first.",
    OwnReason "hawsepipe_reason" "Why the proxy answered the request itself, if it did.",
    RequestLength "request_length" "Bytes of the request, with its head in HTTP/1 form.",
    RequestTime "request_time" "Seconds since the request's first byte.",
    BytesSent "bytes_sent" "Bytes of the response, with its head in HTTP/1 form.",
    BodyBytesSent "body_bytes_sent" "Bytes of the response's body.",
    UpstreamBytesSent "upstream_bytes_sent" "Bytes of each attempt's request, with its head in HTTP/1 form.",
    UpstreamBytesReceived "upstream_bytes_received" "The same for its response.",
    RequestBody "request_body" "The first 64 KiB of a buffered body of up to 1 MiB.",
    TraceId "opentelemetry_trace_id" "The request's trace.",
    SpanId "opentelemetry_span_id" "Its span.",
    Traceparent "opentelemetry_context_traceparent" "Both, as sent in `traceparent`.",
    StreamProtocol "protocol" "`TCP` or `UDP`, in the log of streams.",
    BytesReceived "bytes_received" "Bytes from the client, in the log of streams.",
    SessionTime "session_time" "Seconds that a stream lasted.",
    UpstreamAddress "upstream_addr" "The endpoint of each attempt, joined by `, `.",
    UpstreamStatus "upstream_status" "The status of each attempt.",
    UpstreamConnectTime "upstream_connect_time" "Seconds until each attempt was connected.",
    UpstreamHeaderTime "upstream_header_time" "Seconds until each attempt had the response's head.",
    UpstreamResponseTime "upstream_response_time" "Seconds until each attempt ended.",
    UpstreamResponseLength "upstream_response_length" "Bytes of each attempt's response body.",
}

impl Variable {
    /// The variable called `name`, in any case.
    pub fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        Self::fixed(&name)
            .or_else(|| Self::of_family(&name))
            .unwrap_or_else(|| Self::Custom(name.into()))
    }

    /// The name from which [`Self::named`] gives it, if there is one.
    pub fn name(&self) -> Option<String> {
        let name = match self {
            Self::Capture(group) => group.to_string(),
            Self::Parameter(name) => format!("arg_{name}"),
            Self::Cookie(name) => format!("cookie_{name}"),
            Self::Header(name) => format!("http_{}", name.as_str().replace('-', "_")),
            Self::Custom(name) => name.to_string(),
            other => other.fixed_name()?.to_owned(),
        };
        (Self::named(&name) == *self).then_some(name)
    }

    /// Whether `name` is `jwt_claim_NAME`, `jwt_header_NAME` or `apikey_client_name`. These are
    /// [custom](Self::Custom) variables, since snippets written for nginx may set the same names.
    pub fn is_credential(name: &str) -> bool {
        name.starts_with("jwt_claim_")
            || name.starts_with("jwt_header_")
            || name == "apikey_client_name"
    }

    fn of_family(name: &str) -> Option<Self> {
        let header = |name: &str| HeaderName::try_from(name.replace('_', "-")).ok();
        if let [digit @ b'1'..=b'9'] = name.as_bytes() {
            return Some(Self::Capture(digit - b'0'));
        }
        match name.split_once('_')? {
            ("arg", name) => Some(Self::Parameter(name.into())),
            ("cookie", name) => Some(Self::Cookie(name.into())),
            ("http", name) => header(name).map(Self::Header),
            ("upstream", rest) => match rest.split_once('_')? {
                ("http", name) => header(name).map(Self::UpstreamHeader),
                ("cookie", name) => Some(Self::UpstreamCookie(name.into())),
                _ => None,
            },
            ("sent", rest) => header(rest.strip_prefix("http_")?).map(Self::SentHeader),
            ("content", "type" | "length") => header(name).map(Self::Header),
            _ => None,
        }
    }
}
