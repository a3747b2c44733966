//! The status page and the JSON behind it. The page loads nothing from elsewhere and runs no
//! script but its own, which puts tenants' text into text nodes only.

mod api;
pub(super) mod traffic;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use tokio::time::timeout;

use self::api::Parameters;
use super::{State, not_found};
use crate::local_server::{Response, text, typed};

/// The one path that takes a POST, so that a typed `Authorization` or `Cookie` stays out of URLs.
/// It changes nothing.
pub(super) const EXPLAIN: &str = "/api/explain";
const MAX_BODY_BYTES: usize = 256 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 12] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page.css")),
    ("/page.js", SCRIPT, include_str!("page.js")),
    ("/alerts.js", SCRIPT, include_str!("alerts.js")),
    ("/charts.js", SCRIPT, include_str!("charts.js")),
    ("/dom.js", SCRIPT, include_str!("dom.js")),
    ("/explain.js", SCRIPT, include_str!("explain.js")),
    ("/feed.js", SCRIPT, include_str!("feed.js")),
    ("/firewall.js", SCRIPT, include_str!("firewall.js")),
    ("/resources.js", SCRIPT, include_str!("resources.js")),
    ("/rows.js", SCRIPT, include_str!("rows.js")),
    ("/tables.js", SCRIPT, include_str!("tables.js")),
];
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) async fn answer(
    request: Request<impl Body<Error: Error + Send + Sync + 'static>>,
    state: &Arc<State>,
) -> Response {
    let (head, body) = request.into_parts();
    let query = Parameters(head.uri.query().unwrap_or_default().to_owned().into());
    let mut response = match head.uri.path() {
        "/api/traffic" => api::traffic(state),
        "/api/overview" => api::overview(&query, state).await,
        EXPLAIN if head.method == Method::POST => match read(body).await {
            Ok(form) => api::explain(&Parameters(form), state).await,
            Err((status, why)) => text(status, why),
        },
        EXPLAIN => api::explain(&query, state).await,
        path => FILES
            .iter()
            .find(|(own, ..)| *own == path)
            .map_or_else(not_found, |(_, kind, content)| typed(StatusCode::OK, kind, *content)),
    };
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn read(
    body: impl Body<Error: Error + Send + Sync + 'static>,
) -> Result<Bytes, (StatusCode, &'static str)> {
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err((StatusCode::PAYLOAD_TOO_LARGE, "the request is too large to be explained\n"))
        }
        Ok(Err(_)) => Err((StatusCode::BAD_REQUEST, "the body cannot be read\n")),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n")),
    }
}
