//! The status page's list of Gateways.

use serde_json::{Value, json};

use super::{Overview, findings};
use crate::frontend::gateway::listener::{Listener, Protocol};
use crate::frontend::gateway::parent::Gateway;
use crate::objects::Kind;

/// The listeners of a Gateway that the reader has not expanded, and of one that is expanded.
const LISTENERS: usize = 8;
const EXPANDED_LISTENERS: usize = 1000;

struct Row<'a> {
    gateway: &'a Gateway,
    /// Those that are not served come first, each with the reason.
    listeners: Vec<(Option<String>, &'a Listener)>,
}

impl Row<'_> {
    fn is_failing(&self) -> bool {
        self.listeners.first().is_none_or(|(fault, _)| fault.is_some())
    }
}

impl Overview<'_> {
    pub(super) fn gateways(&self) -> Value {
        let all = self.inspection.front_ends.gateway.gateways.values();
        let mut found: Vec<_> = all.filter_map(|it| self.matching_gateway(it)).collect();
        found.sort_by_key(|row| !row.is_failing());
        self.list("gateways", &found, Row::is_failing, |row| self.gateway_row(row))
    }

    /// The Gateway with those of its listeners that match the search, if any does.
    fn matching_gateway<'a>(&self, gateway: &'a Gateway) -> Option<Row<'a>> {
        let own = std::cell::LazyCell::new(|| {
            format!("gateway {} {}", gateway.name(), gateway.addresses().join(" "))
        });
        let is_wanted = |it: &&Listener| {
            let protocol = protocol_name(it.protocol);
            let text = || {
                format!(
                    "{} {} {} {protocol} {} {}",
                    *own, it.owner.name, it.name, it.port, it.hostname
                )
            };
            self.search.rank_by_names([&*it.hostname], text).is_some()
        };
        let wanted = gateway.listeners().filter(is_wanted);
        let mut listeners: Vec<_> =
            wanted.map(|it| (self.listener_fault(gateway, it), it)).collect();
        listeners.sort_by_key(|(fault, _)| fault.is_none());
        let is_bare = || {
            gateway.listeners().next().is_none() && self.search.rank(&[], || own.clone()).is_some()
        };
        (!listeners.is_empty() || is_bare()).then_some(Row { gateway, listeners })
    }

    fn listener_fault(&self, gateway: &Gateway, listener: &Listener) -> Option<String> {
        let fault = self.inspection.front_ends.gateway.fault_in_words(gateway, listener);
        fault.or_else(|| {
            (!self.is_open(gateway, listener)).then(|| "its port is not open".to_owned())
        })
    }

    /// Whether the proxy has opened the port of a Gateway's listener.
    pub(super) fn is_open(&self, gateway: &Gateway, listener: &Listener) -> bool {
        let mut ports = gateway.open_ports().filter(|port| port.key == listener.port_key());
        ports.any(|port| self.request.open_listeners.contains(&port.id))
    }

    fn gateway_row(&self, row: &Row<'_>) -> Value {
        let (gateway, name) = (row.gateway, row.gateway.name());
        let key = format!("gateway {name}");
        let most = if self.is_expanded(&key) { EXPANDED_LISTENERS } else { LISTENERS };
        let listeners = row.listeners.iter().take(most).map(|(fault, it)| {
            let open =
                gateway.open_ports().find(|port| port.key == it.port_key() && !port.is_shared);
            json!({
                "name": it.name,
                "set": (it.owner.kind == Kind::ListenerSet).then(|| it.owner.name.as_str()),
                "protocol": protocol_name(it.protocol),
                "port": it.port,
                "private_port": open.map(|port| port.id.port).filter(|&port| port != it.port),
                "hostname": &*it.hostname,
                "routes": it.route_count(),
                "fault": fault,
            })
        });
        json!({
            "key": key,
            "name": name.as_str(),
            "class": gateway.resource.spec.gateway_class_name,
            "placement": gateway.placement_in_words(),
            "addresses": gateway.addresses(),
            "listeners": {"count": row.listeners.len(), "rows": listeners.collect::<Value>()},
            "failing": row.is_failing(),
            "findings": findings::beside(self.findings.about(Kind::Gateway, name).iter().copied()),
        })
    }
}

pub(super) fn protocol_name(protocol: Option<Protocol>) -> &'static str {
    match protocol {
        Some(Protocol::Http) => "HTTP",
        Some(Protocol::Https) => "HTTPS",
        Some(Protocol::Passthrough) => "TLS passthrough",
        Some(Protocol::Terminate) => "TLS",
        Some(Protocol::Tcp) => "TCP",
        Some(Protocol::Udp) => "UDP",
        None => "unsupported protocol",
    }
}
