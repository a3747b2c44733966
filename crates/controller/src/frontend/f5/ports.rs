//! This front end's part of the table: its hosts on the Ingresses' ports, and ports of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::matching::{Hosts, NameOrder};
use hawsepipe_routing::table::{
    Listener, ListenerId, ListenerKind, ListenerProtocol, Router, TlsServer, TlsServers,
    VirtualHost,
};

use super::Builder;
use super::build::{Served, Shared, host_pattern, listeners};
use crate::Options;
use crate::finding::Unit;
use crate::frontend::contribution::{Guest, Routing};
use crate::frontend::ingress::config::Config;

#[derive(Debug, Default)]
pub(super) struct Ports {
    web: HashMap<ListenerId, Port>,
    /// The host and the handshake for unknown names on the usual ports.
    default_server: Option<(Arc<VirtualHost>, TlsServer)>,
    streams: BTreeMap<Unit, Listener>,
}

#[derive(Debug)]
struct Port {
    router: Router,
    servers: Hosts<TlsServer>,
    names: usize,
}

impl Ports {
    /// Enters what `unit` serves, or removes it.
    pub(super) fn set(&mut self, unit: &Unit, served: &Served, is_current: bool, shared: &Shared) {
        match (unit, served) {
            (_, Served::Stream(listener)) if is_current => {
                _ = self.streams.insert(unit.clone(), Listener::clone(listener));
            }
            (_, Served::Stream(_)) => _ = self.streams.remove(unit),
            (Unit::Host(name), Served::Host { host, server, .. }) if name.is_empty() => {
                self.default_server =
                    host.clone().filter(|_| is_current).map(|host| (host, server.clone()));
            }
            (Unit::Host(name), Served::Host { host, server, listeners }) => {
                let Some((unknown, refused)) = &shared.unknown else { return };
                for id in listeners {
                    let empty = || Port {
                        router: Router::new(Arc::clone(unknown)),
                        servers: Hosts::new(refused.clone()),
                        names: 0,
                    };
                    let port = self.web.entry(*id).or_insert_with(empty);
                    port.router.set(
                        host_pattern(name),
                        NameOrder::default(),
                        host.clone().filter(|_| is_current),
                    );
                    let handshake =
                        (is_current && id.kind == ListenerKind::Https).then(|| server.clone());
                    port.servers.set(host_pattern(name), NameOrder::default(), handshake);
                    port.names =
                        if is_current { port.names + 1 } else { port.names.saturating_sub(1) };
                    if port.names == 0 {
                        self.web.remove(id);
                    }
                }
            }
            _ => {}
        }
    }
}

impl Builder {
    /// Its named hosts on each port.
    pub(crate) fn hosts(&self) -> Vec<Guest> {
        let guest = |(id, port): (&ListenerId, &Port)| Guest {
            listener: *id,
            router: port.router.clone(),
            servers: port.servers.clone(),
            has_catch_all: false,
        };
        self.ports.web.iter().map(guest).collect()
    }

    /// Adds its part to that of the other front ends.
    pub(crate) fn contribute(&self, routing: &mut Routing, config: &Config, options: &Options) {
        let Ports { web, default_server, streams } = &self.ports;
        routing.further_listeners.extend(streams.values().cloned());
        let Some((unknown, refused)) = &self.shared.unknown else { return };
        let usual =
            [(ListenerKind::Http, options.http_port), (ListenerKind::Https, options.https_port)];
        let usual = usual.map(|(kind, port)| ListenerId::new(kind, port));
        // The hosts of a port, and what serves its other names.
        let indexes = |id: &ListenerId, has_default: bool| {
            let (host, server) = default_server
                .as_ref()
                .filter(|_| has_default)
                .map_or((unknown, refused), |it| (&it.0, &it.1));
            let (mut router, mut servers) = web.get(id).map_or_else(
                || (Router::new(Arc::clone(host)), Hosts::new(server.clone())),
                |port| (port.router.clone(), port.servers.clone()),
            );
            router.set_catch_all(Arc::clone(host));
            servers.set_catch_all(server.clone());
            (router, servers)
        };
        for listener in
            usual.into_iter().filter(|id| default_server.is_some() || web.contains_key(id))
        {
            let (router, servers) = indexes(&listener, true);
            routing.guests.insert(
                0,
                Guest { listener, router, servers, has_catch_all: default_server.is_some() },
            );
        }
        let defaults = [ListenerKind::Http, ListenerKind::Https]
            .into_iter()
            .zip(options.f5.default_server_ports);
        let defaults: Vec<_> =
            defaults.filter_map(|(kind, port)| Some(ListenerId::new(kind, port?))).collect();
        let mut further: Vec<_> =
            web.keys().chain(&defaults).filter(|id| !usual.contains(id)).collect();
        let custom = listeners(&self.documents, options);
        let declared =
            |id: ListenerId| custom.iter().find(|it| (it.kind, it.port) == (id.kind, id.port));
        // On one port, the operator's listener wins over one that an annotation asks for.
        let is_declared = |id: &ListenerId| defaults.contains(id) || declared(*id).is_some();
        further.sort_by_key(|id| (id.port, !is_declared(id), id.kind == ListenerKind::Https));
        further.dedup();
        for id in further {
            let (router, servers) = indexes(id, defaults.contains(id));
            let protocol = if id.kind == ListenerKind::Https {
                let certificates = routing.hosts.tls.certificates.clone();
                ListenerProtocol::Tls(
                    Arc::new(TlsServers { servers, certificates, has_scopes: false }),
                    Arc::new(router),
                )
            } else {
                ListenerProtocol::Http(Arc::new(router))
            };
            let mut listener = config.listening.listener(id.port, protocol);
            listener.addresses =
                declared(*id).and_then(|it| it.addresses.clone()).unwrap_or(listener.addresses);
            routing.further_listeners.push(listener);
        }
    }
}
