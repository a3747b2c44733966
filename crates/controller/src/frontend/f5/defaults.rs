//! What F5 does for every route without being asked. Its own objects get all of it, and a Gateway
//! route gets it with `f5-defaults`.

use std::sync::Arc;

use hawsepipe_routing::backend::IfEmpty;
use hawsepipe_routing::filters::{Filter, Reply};
use hawsepipe_routing::matching::Condition;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::template::{Template, Variable};
use http::{HeaderName, StatusCode};

/// What happens to the requests of a backend without endpoints.
pub(crate) const IF_EMPTY: IfEmpty = IfEmpty::Refuse(StatusCode::BAD_GATEWAY, Reason::NoEndpoints);

/// The headers that tell a backend about the client. `scheme` replaces the connection's.
pub(crate) fn forwarded_headers(scheme: Option<Template>) -> Arc<[(HeaderName, Template)]> {
    let headers = [
        ("x-real-ip", Variable::RemoteAddress.into()),
        ("x-forwarded-for", Variable::ForwardedChain.into()),
        ("x-forwarded-host", Variable::Host.into()),
        ("x-forwarded-port", Variable::ServerPort.into()),
        ("x-forwarded-proto", scheme.unwrap_or(Variable::Scheme.into())),
        ("x-request-id", Variable::Header(HeaderName::from_static("x-request-id")).into()),
    ];
    headers.map(|(name, value)| (HeaderName::from_static(name), value)).into()
}

/// The last filter for a path that no route has. As nginx looks for a file there, only the methods
/// that could read one get 404.
pub(crate) fn refuse_other_methods() -> Filter {
    let is_not =
        |method| Condition { negated: true, ..Condition::equals(Variable::Method, method) };
    let refusal = Reply::Refuse(StatusCode::METHOD_NOT_ALLOWED, Reason::NoRule);
    Filter::Reply(["GET", "HEAD", "POST"].map(is_not).into(), Arc::new(refusal))
}
