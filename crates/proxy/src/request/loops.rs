//! Ending the journey of a request whose backend leads back to the proxy, as an ExternalName can.
//!
//! Backends get no header that ingress-nginx would not send. So a request is marked, by RFC 8586,
//! only if it shows that it has passed such a proxy already, or if it asks for an error page.

use hawsepipe_routing::fields;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

const CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");
const MAX_HOPS: usize = 5;
const MARK: &str = "hawsepipe; to=backend";

/// Adds one more mark to the `outgoing` headers, unless the `incoming` ones have too many.
pub(crate) fn mark(incoming: &HeaderMap, outgoing: &mut HeaderMap) -> Result<(), StatusCode> {
    if hops(incoming) >= MAX_HOPS {
        return Err(StatusCode::LOOP_DETECTED);
    }
    // A tenant's headers may have replaced the earlier marks.
    let earlier = fields::joined(incoming, &CDN_LOOP);
    let marks = earlier.as_deref().into_iter().chain([MARK.as_bytes()]).collect::<Vec<_>>();
    let marks = HeaderValue::try_from(marks.join(&b", "[..])).or(Err(StatusCode::BAD_REQUEST))?;
    outgoing.insert(CDN_LOOP, marks);
    Ok(())
}

/// If so, no status is a reason to retry, since the retries of each turn would multiply.
pub(crate) fn is_suspected(incoming: &HeaderMap) -> bool {
    hops(incoming) > 0
}

fn hops(headers: &HeaderMap) -> usize {
    let marks = fields::joined(headers, &CDN_LOOP).unwrap_or_default();
    fields::items(&marks).filter(|&mark| mark == MARK.as_bytes()).count()
}
