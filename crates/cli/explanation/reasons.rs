//! Why the proxy answers a request itself, in words.

use hawsepipe_routing::reason::Reason;

/// Describes `reason`. `has_route` says whether the request was matched to a route first.
pub(super) fn in_words(reason: Reason, has_route: bool) -> &'static str {
    match reason {
        Reason::BadRequest => "the request is malformed or too large",
        Reason::Probe => "the path is one that the proxy serves for unknown hosts",
        Reason::NoRule => "no rule matches, and there is no default backend",
        Reason::AmbiguousPath => {
            "the backend could take the path for that of another guarded route"
        }
        Reason::InternalOnly => "the location is internal",
        Reason::ErrorPage => "an error page redirects",
        Reason::TooCostly => "a pattern costs too much",
        Reason::HostClosed => "the host is closed",
        Reason::RuleClosed => "the route is closed",
        Reason::BlockedHeader
        | Reason::AddressDenied
        | Reason::ClientCertificate
        | Reason::MissingClientCa
        | Reason::Password
        | Reason::AuthDenied
        | Reason::AuthFailed
        | Reason::ApiKey
        | Reason::Token
        | Reason::MissingClaim
        | Reason::ProviderFailed
        | Reason::LoginFailed
        | Reason::Session
        | Reason::SignIn
        | Reason::RateLimit => "a guard refuses",
        Reason::Firewall => "the firewall refuses",
        Reason::OutOfMemory => "the process is short of memory",
        Reason::Preflight => "it is a CORS preflight",
        Reason::Redirect => "the route redirects every request",
        Reason::Fixed => "the route gives a fixed response",
        Reason::HostRedirect => "the host redirects to its twin or its app-root",
        Reason::HttpsRedirect => "the route redirects to HTTPS",
        Reason::MissingSlash => "the route's path ends in a slash",
        Reason::Script if has_route => "a snippet answers",
        Reason::Script => "the host's snippet answers",
        Reason::Rewrite => "the rewrite answers",
        Reason::RewriteLoop => "rewrites go round in a circle",
        Reason::ProxyLoop => "the request keeps coming back to the proxy",
        Reason::BodyTooLarge => "the body is too large",
        Reason::BadBody => "the body cannot be read",
        Reason::NoEndpoints => "the backend has no endpoints",
        Reason::InvalidBackend => "the rule has no usable backend for this request",
        Reason::InvalidRule => "the rule has a filter or a value that cannot be applied",
        Reason::Misdirected => "the host belongs to another listener than the server name",
        Reason::BackendOverloaded => "the backend has too many requests in flight",
        Reason::BackendFailed => "the backend fails",
    }
}
