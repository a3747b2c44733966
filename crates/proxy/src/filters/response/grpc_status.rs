//! Giving the proxy's own errors to gRPC clients as a status that they understand.

use hawsepipe_routing::reason::Reason;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderValue, StatusCode};

use crate::backend::Content;
use crate::exchange::Exchange;

const DEADLINE_EXCEEDED: u16 = 4;
const PERMISSION_DENIED: u16 = 7;
const RESOURCE_EXHAUSTED: u16 = 8;
const UNIMPLEMENTED: u16 = 12;
const INTERNAL: u16 = 13;
const UNAVAILABLE: u16 = 14;
const UNAUTHENTICATED: u16 = 16;

/// Makes an error a "trailers-only" response. Logs and metrics keep its HTTP status.
pub(super) fn apply(
    exchange: &Exchange,
    exceptions: &[(u16, u16)],
    head: &mut Parts,
    content: &mut Content,
) {
    let code = match head.status.as_u16() {
        ..=399 => return,
        status if let Some(&(_, code)) = exceptions.iter().find(|it| it.0 == status) => code,
        401 => UNAUTHENTICATED,
        403 => PERMISSION_DENIED,
        404 => UNIMPLEMENTED,
        413 => RESOURCE_EXHAUSTED,
        504 => DEADLINE_EXCEEDED,
        429 | 500.. => UNAVAILABLE,
        _ => INTERNAL,
    };
    (head.status, *content) = (StatusCode::OK, Content::default());
    head.extensions.clear();
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    head.headers.insert("grpc-status", code.into());
    if let Some(reason) = exchange.record.reason.map(Reason::name) {
        head.headers.insert("grpc-message", HeaderValue::from_static(reason));
    }
}
