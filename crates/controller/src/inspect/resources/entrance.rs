//! Choosing the listener at which a request that is explained arrives.
//!
//! A real client's destination address chooses its Gateway. A URL has no such address, so the listener
//! is the one of the URL's port that has the most specific host for it, unless the user names another.

use std::cmp::Reverse;
use std::net::IpAddr;

use foldhash::HashMap;
use hawsepipe_routing::table::{Listener, ListenerKind, TlsServer, VirtualHost};
use serde::Serialize;

use crate::frontend::gateway::parent::Gateway;
use crate::frontend::gateway::views::OpenPort;
use crate::inspect::inspection::Inspection;
use crate::objects::Kind;

/// What stands for the Ingresses' ports in [`Destination::gateway`].
const NO_GATEWAY: &str = "none";
/// The most Gateways that are named besides the chosen one.
const MAX_OTHERS: usize = 8;

/// Where a request is sent.
#[derive(Debug)]
pub struct Destination<'a> {
    /// `Http` or `Https`.
    pub kind: ListenerKind,
    /// The URL's host, if that is an address.
    pub address: Option<IpAddr>,
    /// The URL's port, if it has one.
    pub port: Option<u16>,
    /// The host name that the request asks for.
    pub host: &'a str,
    /// A Gateway's `namespace/name`, its name alone or one of its addresses; or `none`.
    pub gateway: Option<&'a str>,
}

/// Why no listener takes a request.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoEntrance(String);

/// The listener at which a request arrives.
#[derive(Debug)]
pub struct Entrance<'a> {
    /// The table's listener.
    pub listener: &'a Listener,
    /// The other Gateways and ports that have routes for the host.
    pub others: Vec<GatewayFacts>,
    pub(super) port: Option<OpenPort<'a>>,
}

/// A port of a Gateway, as `explain` shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct GatewayFacts {
    /// The Gateway's `namespace/name`.
    pub name: String,
    /// The port as the Gateway declares it.
    pub port: u16,
    /// The name of its listener for the host, if it has one.
    pub listener: Option<String>,
    /// The ListenerSet that declares this listener, if the Gateway does not.
    pub listener_set: Option<String>,
}

impl GatewayFacts {
    fn of(port: &OpenPort<'_>, name: &str) -> Self {
        let listener = port.listener_for(name);
        let set = listener.map(|it| &it.owner).filter(|it| it.kind == Kind::ListenerSet);
        Self {
            name: port.gateway.name().as_str().to_owned(),
            port: port.key.number,
            listener: listener.map(|it| it.name.to_string()),
            listener_set: set.map(|it| it.name.as_str().to_owned()),
        }
    }
}

impl Entrance<'_> {
    /// The Gateway that serves `name`, whose virtual host is `host`; `None` if the Ingresses do.
    pub fn gateway(&self, name: &str, host: &VirtualHost) -> Option<GatewayFacts> {
        let port = self.port.filter(|port| !port.is_shared || host.scope.is_some())?;
        Some(GatewayFacts::of(&port, name))
    }

    fn is_for_ingresses(&self) -> bool {
        self.port.is_none_or(|port| port.is_shared)
    }

    fn has_port(&self, number: u16) -> bool {
        self.port.is_some_and(|port| port.key.number == number)
            || (self.is_for_ingresses() && self.listener.port == number)
    }

    /// How closely its routes match `name`; zero if it has none for it.
    fn specificity(&self, name: &str) -> usize {
        let Some(router) = self.listener.router() else { return 0 };
        let host = router.find(name).host;
        let server = self.listener.tls().map(|tls| tls.servers.find(name).host);
        let has_stream = matches!(server, Some(TlsServer::Passthrough(rule) | TlsServer::Terminate(_, rule)) if !rule.backends.backends.is_empty());
        let is_served = match host.scope {
            Some(_) => has_stream || host.with_wider().any(|it| !it.paths.rules().is_empty()),
            None if host.is_catch_all() => {
                self.is_for_ingresses() && host.declared_rules().next().is_some()
            }
            None => true,
        };
        match &*host.name {
            _ if !is_served => 0,
            own if own == name || router.has_exact(name) => usize::MAX,
            own => own.len(),
        }
    }
}

impl Gateway {
    /// The addresses in its status, and those that it listens on alone.
    pub(in crate::inspect) fn addresses(&self) -> Vec<String> {
        let (_, status) = self.resource.meta.observed.read();
        let published = status.get("addresses").and_then(|it| it.as_array()).into_iter().flatten();
        let published = published.filter_map(|it| Some(it.get("value")?.as_str()?.to_owned()));
        let own = self.open_ports().filter_map(|port| Some(port.id.own_address?.to_string()));
        let mut all: Vec<_> = published.chain(own).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    fn is_called(&self, word: &str) -> bool {
        match word.parse::<IpAddr>() {
            Ok(address) => self.addresses().contains(&address.to_string()),
            Err(_) => [self.name().as_str(), self.name().name()].contains(&word),
        }
    }
}

impl<'a> Inspection<'a> {
    /// The listener that takes a request to `destination`.
    pub fn entrance(&self, destination: &Destination<'_>) -> Result<Entrance<'a>, NoEntrance> {
        let Destination { kind, address, port, host, .. } = *destination;
        let gateways = || self.front_ends.gateway.gateways.values();
        let by_address =
            address.map(|it| it.to_string()).filter(|word| gateways().any(|it| it.is_called(word)));
        let named = destination.gateway.or(by_address.as_deref());
        let ports: HashMap<_, _> =
            gateways().flat_map(Gateway::open_ports).map(|it| (it.id, it)).collect();
        let listeners = self.table.listeners.iter().filter(|it| it.id().kind == kind);
        let all: Vec<_> = listeners
            .map(|listener| Entrance {
                listener,
                others: Vec::new(),
                port: ports.get(&listener.id()).copied(),
            })
            .collect();

        let is_named = |it: &&Entrance<'_>| match named {
            None => true,
            Some(NO_GATEWAY) => it.is_for_ingresses(),
            Some(word) => it.port.is_some_and(|port| port.gateway.is_called(word)),
        };
        let usual = if kind == ListenerKind::Https { 443 } else { 80 };
        let number = port.unwrap_or(usual);
        let first = all.first().filter(|it| it.is_for_ingresses());
        let on_port = first.filter(|_| number == usual).into_iter();
        let on_port = on_port.chain(all.iter().filter(|it| it.has_port(number)));
        let best = |it: &&Entrance<'_>| Reverse(it.specificity(host));
        let has_other_protocol = || {
            let mut others = gateways().flat_map(Gateway::open_ports);
            others.find(|it| it.key.number == number && !it.key.is_udp)
        };
        let chosen = match (on_port.filter(is_named).min_by_key(best), named) {
            (Some(chosen), _) => Some(chosen),
            (None, None) if let Some(other) = has_other_protocol() => {
                let (name, theirs) = (other.gateway.name(), other.id.kind);
                return Err(NoEntrance(format!(
                    "port {number} of the Gateway {name} serves {theirs}, not {kind}"
                )));
            }
            // A balancer or a forwarded port may lead from any port to the Ingresses'.
            (None, None | Some(NO_GATEWAY)) => first,
            (None, Some(_)) => {
                all.iter().filter(is_named).filter(|_| port.is_none()).min_by_key(best)
            }
        };
        let chosen = chosen.ok_or_else(|| self.no_entrance(named, kind, port))?;

        let own = chosen.port.map(|port| GatewayFacts::of(&port, host));
        let serving = all.iter().filter(|it| it.specificity(host) > 0);
        let others =
            serving.filter_map(|it| it.gateway(host, it.listener.router()?.find(host).host));
        let mut others: Vec<_> = others.filter(|it| Some(it) != own.as_ref()).collect();
        others.dedup();
        others.truncate(MAX_OTHERS);
        Ok(Entrance { others, ..*chosen })
    }

    fn no_entrance(
        &self,
        named: Option<&str>,
        kind: ListenerKind,
        port: Option<u16>,
    ) -> NoEntrance {
        let Some(word) = named.filter(|word| *word != NO_GATEWAY) else {
            return NoEntrance(format!("no listener serves {kind}"));
        };
        let gateways = &self.front_ends.gateway.gateways;
        NoEntrance(if let Some(gateway) = gateways.values().find(|it| it.is_called(word)) {
            let on_port = port.map(|port| format!(" on port {port}")).unwrap_or_default();
            format!(
                "the Gateway {} serves no {kind}{on_port}; see `hawsepipe check`",
                gateway.name()
            )
        } else {
            let known: Vec<_> = gateways.keys().map(ToString::to_string).collect();
            let known = crate::finding::listed(&known);
            format!("no Gateway has the name or address {word:?}; this controller serves {known}")
        })
    }
}
