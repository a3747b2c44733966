//! The Gateways' part of the table: their ports, and the hosts that they add to the Ingresses' ports.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::filters::AddressSet;
use hawsepipe_routing::table::{Listener, ListenerId, ListenerKind, ListenerProtocol, TlsServers};

use super::parent::Gateway;
use super::placement::{Binder, Binding};
use super::ports::Port;
use super::{Builder, listener};
use crate::Options;
use crate::frontend::contribution::{Guest, HostIndex, Routing};
use crate::frontend::ingress::config::Config;
use crate::objects::{Age, Kind, Name};
use crate::status::service_name;

impl Builder {
    /// Gives each port of each Gateway its place, and says whether any has moved.
    pub(super) fn place(&mut self, ingresses: &Routing, options: &Options) -> bool {
        let mut gateways: Vec<_> = self.gateways.values_mut().collect();
        gateways.sort_by_cached_key(|it| {
            (options.gateway.shared.as_ref() != Some(it.name()), it.resource.meta.age())
        });
        let (mut binder, mut has_changed) =
            (Binder::new(ingresses, options, &self.allocations), false);
        for gateway in gateways {
            let Ok(placement) = &gateway.placement else { continue };
            // With `--http-port=8080`, both 80 and 8080 mean the Ingresses' port, and the first to
            // ask gets it. So the Gateway's own ports come before those that only ListenerSets have.
            let mut ports: Vec<_> = gateway.ports.iter().collect();
            ports.sort_by_key(|(_, port)| {
                let first = port.first().and_then(|id| gateway.listener(id));
                first.is_some_and(|it| it.owner.kind == Kind::ListenerSet)
            });
            let ports = ports.into_iter().map(|(key, port)| (*key, port.kind, port.is_shared));
            let bindings = binder.bind(gateway.name(), placement, ports);
            if bindings != gateway.bindings {
                // Only on a port of the Ingresses does a route wait for their hosts.
                let has_moved = |it: &&listener::Listener| {
                    let [old, new] = [&gateway.bindings, &bindings]
                        .map(|all| matches!(all.get(&it.port_key()), Some(Binding::Shared(_))));
                    old != new
                };
                let moved = gateway.listeners().filter(has_moved);
                self.revised.extend(moved.flat_map(|it| it.attached.routes()).map(Age::object));
                (gateway.bindings, has_changed) = (bindings, true);
                self.revised.extend(gateway.owners().cloned());
            }
        }
        has_changed
    }

    /// Notes which listeners the proxy could not open.
    pub(crate) fn note_failures(&mut self, failures: Vec<(ListenerId, String)>) -> bool {
        let failures: HashMap<_, _> = failures.into_iter().collect();
        let has_changed = failures != self.failures;
        if has_changed {
            self.failures = failures;
            self.revised.extend(self.gateways.values().flat_map(Gateway::owners).cloned());
        }
        has_changed
    }

    /// Has a Gateway's Service looked at again if someone has changed or deleted it.
    pub(super) fn note_changed_services(&mut self, services: &HashSet<Name>) {
        for service in services {
            self.revise_policies_of(service);
            let in_namespace = self.gateways.range(service.sibling("")..);
            let siblings =
                in_namespace.take_while(|(name, _)| name.namespace() == service.namespace());
            let owners = siblings.filter(|(name, it)| {
                service_name(name, &it.resource.spec.gateway_class_name) == service.name()
            });
            self.changed_services.extend(owners.map(|(name, _)| name.clone()));
        }
    }

    /// Adds its part to that of the Ingresses.
    pub(crate) fn contribute(&self, routing: &mut Routing, config: &Config, options: &Options) {
        let pool: Vec<_> = options.gateway.pool.iter().map(|it| it.range).collect();
        routing.reserved_addresses = (!pool.is_empty()).then(|| AddressSet::new(&pool));
        for gateway in self.gateways.values() {
            for (key, port) in &gateway.ports {
                match gateway.bindings.get(key) {
                    Some(Binding::Shared(listener)) => routing.guests.push(Guest {
                        listener: *listener,
                        router: port.router.clone(),
                        servers: port.servers.clone(),
                        has_catch_all: port.has_catch_all,
                    }),
                    Some(Binding::Own(ids)) => {
                        let protocol = protocol(port, &routing.hosts);
                        let listener = |id: &ListenerId| Listener {
                            public_port: Some(key.number),
                            own_address: id.own_address,
                            ..config.listening.listener(id.port, protocol.clone())
                        };
                        routing.further_listeners.extend(ids.iter().map(listener));
                    }
                    _ => {}
                }
            }
        }
    }
}

fn protocol(port: &Port, ingresses: &HostIndex) -> ListenerProtocol {
    let router = || Arc::new(port.router.clone());
    match port.kind {
        ListenerKind::Http => ListenerProtocol::Http(router()),
        ListenerKind::Https => {
            // Each of the port's servers has certificates of its own, so these are never shown.
            let certificates = ingresses.tls.certificates.clone();
            let servers =
                TlsServers { servers: port.servers.clone(), certificates, has_scopes: true };
            ListenerProtocol::Tls(Arc::new(servers), router())
        }
        ListenerKind::Tcp => ListenerProtocol::Tcp(Arc::clone(&port.stream)),
        ListenerKind::Udp => ListenerProtocol::Udp(Arc::clone(&port.stream)),
    }
}
