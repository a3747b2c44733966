//! What becomes of an HTTPS request's connection, before any request is read.

use std::net::IpAddr;

use hawsepipe_controller::{Entrance, Inspection};
use hawsepipe_routing::table::TlsServer;

use super::resource::{ResourceFacts, is_usable};
use super::{BackendFacts, Explanation, Outcome};

impl Explanation {
    /// Adds what happens to a connection from `peer` for the server name `name`. Gives the outcome,
    /// unless the proxy goes on to read requests.
    pub(super) fn add_handshake(
        &mut self,
        inspection: &Inspection<'_>,
        entrance: &Entrance<'_>,
        name: &str,
        peer: IpAddr,
    ) -> Option<Outcome> {
        let (rule, outcome) = match entrance.listener.tls()?.servers.find(name).host {
            TlsServer::Https(server) if server.is_refused => {
                return Some(Outcome::HandshakeRefused);
            }
            TlsServer::Https(_) => (None, None),
            TlsServer::Passthrough(rule) => (Some(rule), Some(Outcome::PassedThrough)),
            TlsServer::Terminate(_, rule) => (Some(rule), Some(Outcome::Terminated)),
        };
        self.certificate = inspection.certificate(entrance.listener, name);
        let rule = rule?;
        let position = rule.backends.by_weight(|_| 0);
        let route = entrance.tls_route(name).filter(|_| self.gateway.is_some());
        let route = route.or_else(|| inspection.transport_server(name));
        self.resource = route.map(|it| ResourceFacts::of(it, &rule.backends, position));
        if !rule.admits(peer) {
            return Some(Outcome::ConnectionRefused);
        }
        let Some(backend) = rule.backends.backends.get(position).filter(|it| is_usable(it)) else {
            return Some(Outcome::ConnectionClosed);
        };
        self.backend = Some(BackendFacts::of(&backend.upstream, None));
        outcome
    }
}
