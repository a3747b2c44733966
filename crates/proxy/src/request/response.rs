//! The head of a response, on its way to the client.

use bytes::Bytes;
use http::header::{CONNECTION, SERVER, STRICT_TRANSPORT_SECURITY};
use http::{HeaderName, HeaderValue, Method, Response, StatusCode, Version};
use http_body::Body;

use super::Exchange;
use crate::backend::Download;
use crate::body::{Content, Outgoing};
use crate::client::{Pull, Upgraded};

/// `HTTP/1.1 200 `, a line end, the `Date` line that hyper adds, and the empty line.
const HEAD_EXTRA: usize = 13 + 2 + 37 + 2;

/// Takes from a backend's response what is not for the client.
pub(super) fn from_backend(
    exchange: &Exchange,
    mut response: Response<Download>,
) -> Response<Content> {
    let settings = &exchange.settings().headers;
    let is_dropped = |name: &&HeaderName| match name.as_str() {
        "connection" | "keep-alive" | "transfer-encoding" | "date" | "x-pad"
        | "x-accel-buffering" | "x-accel-limit-rate" | "x-accel-expires" | "x-accel-charset" => {
            true
        }
        "server" if !settings.backend_server => true,
        _ => settings.hidden.contains(name),
    };
    let headers = response.headers_mut();
    // Removing a field moves the last one into its place, so the search goes on from there.
    let mut kept = 0;
    while let Some((index, name)) =
        headers.keys().enumerate().skip(kept).find(|(_, name)| is_dropped(name))
    {
        kept = index;
        headers.remove(name.clone());
    }
    *response.version_mut() = Version::HTTP_11;
    response.map(Content::Backend)
}

/// Adds what every response gets, and ties the exchange to the response's body.
pub(super) fn finish(
    mut exchange: Box<Exchange>,
    response: Response<Content>,
) -> Response<Outgoing> {
    let (mut head, mut content) = response.into_parts();
    let (connection, settings) = (&exchange.connection, &exchange.settings().headers);
    if let Some(server) = &settings.server {
        head.headers.entry(SERVER).or_insert_with(|| server.clone());
    }
    if let Some(hsts) = settings.hsts.as_ref().filter(|_| connection.tls().is_some())
        && exchange.route.is_some()
    {
        head.headers.insert(STRICT_TRANSPORT_SECURITY, hsts.clone());
    }
    if exchange.head.version == Version::HTTP_2 {
        head.headers.remove(CONNECTION);
        connection.activity.pull.set(Some(Pull::Piece));
    } else if head.status == StatusCode::SWITCHING_PROTOCOLS {
        head.headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    } else if connection.is_spent() {
        head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    // Otherwise hyper promises an HTTP/1.0 client to keep a connection that is about to end.
    if exchange.head.version == Version::HTTP_10
        && (head.headers.contains_key(CONNECTION) || content.size_hint().exact().is_none())
    {
        head.version = Version::HTTP_10;
    }
    exchange.status = Some(head.status);
    if exchange.logged && exchange.settings().access_log.is_some() {
        let fields = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
        let reason = head.status.canonical_reason().unwrap_or_default();
        exchange.response_head_length = HEAD_EXTRA + reason.len() + fields.sum::<usize>();
    }
    if head.status == StatusCode::SWITCHING_PROTOCOLS
        && let Content::Backend(download) = &mut content
        && let Some((backend, idle_timeout)) = download.take_tunnel()
    {
        let connection = exchange.connection.clone();
        connection.upgraded.set(Some(Upgraded { backend, idle_timeout, exchange }));
        return Response::from_parts(head, Outgoing::none());
    }
    // hyper's HTTP/2 server would send the body of a HEAD response.
    if exchange.head.method == Method::HEAD {
        content = Content::Whole(Bytes::new());
    }
    Response::from_parts(head, Outgoing::new(content, exchange))
}
