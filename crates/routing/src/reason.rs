//! Why the proxy answered a request itself.

macro_rules! reasons {
    ($($variant:ident $name:literal $text:literal,)*) => {
        /// Why the proxy answered a request itself, in place of a backend.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Reason {
            $(#[doc = $text] $variant,)*
        }

        impl Reason {
            /// Every reason, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in metrics and in the manual.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What the error log says, as a clause.
            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

reasons! {
    BadRequest "bad-request" "the request's head is malformed or too large",
    Probe "probe" "a request is for the proxy's health or status",
    NoRule "no-rule" "no route matches the host and path",
    InternalOnly "internal-only" "the route takes only requests that were rewritten or redirected internally",
    AmbiguousPath "ambiguous-path" "a backend could take the path for that of another route that has access control",
    TooCostly "too-costly" "a regular expression or a template needed too much work",
    HostClosed "host-closed" "the host is closed, because its configuration cannot be applied",
    RuleClosed "route-closed" "the route is closed, because its access control cannot be applied",
    BlockedHeader "blocked-header" "a request header has a value on a block list",
    AddressDenied "address-denied" "the client's address is not allowed",
    ClientCertificate "client-certificate" "the client's certificate is missing or not accepted",
    MissingClientCa "missing-client-ca" "the CA for the host's client certificates cannot be loaded",
    Password "password" "the password is missing or wrong",
    AuthDenied "auth-denied" "the auth service refused the request",
    AuthFailed "auth-failed" "auth service failed",
    ApiKey "api-key" "the API key is missing or unknown",
    Token "token" "the JWT is missing or not valid",
    MissingClaim "missing-claim" "the token lacks a required claim",
    ProviderFailed "provider-failed" "identity provider failed",
    LoginFailed "login-failed" "an OIDC login was not completed",
    Session "session" "an OIDC session has begun or ended",
    SignIn "sign-in" "the client is sent to sign in",
    Firewall "firewall" "the web application firewall refused the request",
    ErrorPage "error-page" "an error page redirects, or names a location that does not exist",
    RateLimit "rate-limit" "a request is over its rate or concurrency limit",
    OutOfMemory "out-of-memory" "the process is about to run out of memory",
    Preflight "cors-preflight" "the request is a CORS preflight",
    Redirect "redirect" "the route redirects every request",
    Fixed "fixed-response" "the route gives a fixed response",
    HostRedirect "host-redirect" "the host redirects to another host, or from `/` to another path",
    HttpsRedirect "https-redirect" "plain HTTP is redirected to HTTPS",
    MissingSlash "missing-slash" "the route's path ends in a slash, and the request's does not",
    Script "snippet" "a snippet answered",
    Rewrite "rewrite" "a rewrite led to a URL, or to a path that is not allowed",
    RewriteLoop "rewrite-loop" "the request was rewritten or redirected internally too many times",
    ProxyLoop "proxy-loop" "the request has come back to the proxy too many times",
    BodyTooLarge "body-too-large" "the request's body is over the limit",
    BadBody "bad-body" "the request's body is malformed, stalled or could not be buffered",
    NoEndpoints "no-endpoints" "the backend has no endpoints",
    InvalidBackend "invalid-backend" "the rule has no backend, or names one that cannot be used",
    InvalidRule "invalid-rule" "the rule has a filter or a value that cannot be applied",
    Misdirected "misdirected" "the request's host belongs to another listener than the connection's server name",
    BackendOverloaded "backend-overloaded" "the backend or the auth service has too many requests in flight",
    BackendFailed "backend-failed" "backend failed",
}
