//! Which requests may be served over HTTP/3.

use hawsepipe_routing::matching::host_name;
use hawsepipe_routing::table::Listener;
use http::header::HOST;

use super::Exchange;

impl Exchange {
    /// Whether `listener` serves both the connection's server name and the request's host over QUIC.
    pub(crate) fn suits_http3(&self, listener: &Listener) -> bool {
        let (Some(tls), Some(session)) = (listener.tls(), self.connection.tls()) else {
            return false;
        };
        let name = session.server_name.as_deref().unwrap_or_default();
        let host = self.head.headers.get(HOST).and_then(|it| host_name::parse(it.as_bytes()));
        listener.has_http3()
            && tls.allows_quic(name)
            && host.is_some_and(|host| host == name || tls.allows_quic(&host))
    }
}
