//! Where a Gateway is served. The local address and port of a connection choose its Gateway, so two
//! Gateways never share both.

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::table::{ListenerId, ListenerKind, SocketId};

use super::problem::Problem;
use crate::Options;
use crate::frontend::contribution::Routing;
use crate::objects::Name;
use crate::objects::gateway::GatewaySpec;
use crate::status::{Allocations, PortKey};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Placement {
    /// `--shared-gateway`: it shares the Ingresses' HTTP and HTTPS ports, and opens any others itself.
    Shared,
    /// With `--manifests`: on its own ports, at these addresses or, without any, at every address.
    Direct(Vec<IpAddr>),
    /// At addresses from the pool; `None` asks for any.
    Pool(Vec<Option<IpAddr>>),
    /// Behind a Service, perhaps at a given address.
    Service(Option<IpAddr>),
}

/// Where one port of a Gateway is open.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Binding {
    /// As a guest of this listener of the Ingresses.
    Shared(ListenerId),
    Own(Vec<ListenerId>),
    /// The leader has yet to give it a private port or an address.
    Pending,
    Refused(Problem),
}

impl Placement {
    /// The addresses that a Gateway asks for; `None` stands for any.
    pub(super) fn addresses(spec: &GatewaySpec) -> Result<Vec<Option<IpAddr>>, Problem> {
        let parsed = spec.addresses.iter().map(|it| {
            let invalid =
                |cause: &str| Problem::new("UnsupportedAddress", "addresses", &it.value, cause);
            if it.r#type.as_deref().is_some_and(|kind| !kind.eq_ignore_ascii_case("IPAddress")) {
                return Err(invalid("is not of the type IPAddress"));
            }
            let value = Some(&it.value).filter(|value| !value.is_empty());
            value
                .map(|value| value.parse().map_err(|_| invalid("is not an IP address")))
                .transpose()
        });
        parsed.collect()
    }

    pub(super) fn of(
        name: &Name,
        mut wanted: Vec<Option<IpAddr>>,
        options: &Options,
    ) -> Result<Self, Problem> {
        let (flags, namespace) = (&options.gateway, name.namespace());
        let given: Vec<_> = wanted.iter().flatten().copied().collect();
        let unusable = |address: &IpAddr, cause: &str| {
            Err(Problem::new("AddressNotUsable", "addresses", address, cause))
        };
        let is_granted =
            |address: &IpAddr| flags.service_addresses.iter().any(|it| it.contains(address));
        let outside_pool = given.iter().find(|address| !flags.pool_has(namespace, **address));
        match (&*given, outside_pool) {
            ([], _) if flags.shared.as_ref() == Some(name) => Ok(Self::Shared),
            ([first, ..], _) if flags.shared.as_ref() == Some(name) => {
                unusable(first, "is given, but the shared Gateway has the Ingresses' addresses")
            }
            _ if options.standalone => Ok(Self::Direct(given)),
            ([], _) if flags.service_type.is_some() => Ok(Self::Service(None)),
            ([], _) if flags.pool_of(namespace).next().is_none() => Err(Problem::new(
                "AddressNotAssigned",
                "Gateway",
                name,
                "has no address: it is not --shared-gateway, and neither --gateway-service-type nor --gateway-addresses gives it one",
            )),
            (_, None) => {
                // Each Gateway gets one address of the pool's choice at most.
                wanted.sort_unstable();
                wanted.dedup();
                Ok(Self::Pool(if wanted.is_empty() { vec![None] } else { wanted }))
            }
            ([only], _) if flags.service_type.is_some() && is_granted(only) => {
                Ok(Self::Service(Some(*only)))
            }
            (_, Some(first)) => {
                match given.iter().find(|it| !is_granted(it) || flags.service_type.is_none()) {
                    Some(address) => unusable(
                        address,
                        "is neither among this namespace's in --gateway-addresses, nor in --gateway-service-addresses",
                    ),
                    None => unusable(first, "is one of several, but a Service has only one"),
                }
            }
        }
    }

    /// Whether a port of this kind is one of the Ingresses'.
    pub(super) fn shares(&self, kind: ListenerKind, port: u16, options: &Options) -> bool {
        let (usual, actual) = match kind {
            ListenerKind::Http => (80, options.http_port),
            ListenerKind::Https => (443, options.https_port),
            ListenerKind::Tcp | ListenerKind::Udp => return false,
        };
        match self {
            Self::Shared => port == usual || port == actual,
            Self::Direct(addresses) => addresses.is_empty() && port == actual,
            Self::Pool(_) | Self::Service(_) => false,
        }
    }
}

/// Hands out ports to Gateways, of which the oldest must come first.
pub(super) struct Binder<'a> {
    options: &'a Options,
    allocations: &'a Allocations,
    taken: HashSet<(SocketId, Option<IpAddr>)>,
    /// The Ingresses' listeners that have a Gateway as their guest.
    hosting: HashSet<ListenerId>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(
        ingresses: &Routing,
        options: &'a Options,
        allocations: &'a Allocations,
    ) -> Self {
        let taken = ingresses.listener_ids().map(|id| (id.socket(), id.own_address)).collect();
        Self { options, allocations, taken, hosting: HashSet::default() }
    }

    /// The bindings of a Gateway's `ports`, which come with their kinds and whether they are shared.
    pub(super) fn bind(
        &mut self,
        name: &Name,
        placement: &Placement,
        ports: impl Iterator<Item = (PortKey, ListenerKind, bool)>,
    ) -> BTreeMap<PortKey, Binding> {
        let addresses: Vec<_> = match placement {
            Placement::Direct(given) if !given.is_empty() => {
                given.iter().copied().map(Some).collect()
            }
            Placement::Pool(_) => {
                let held = self.allocations.addresses(name);
                held.filter(|it| self.options.gateway.pool_has(name.namespace(), *it))
                    .map(Some)
                    .collect()
            }
            _ => vec![None],
        };
        let bind = |(key, kind, is_shared): (PortKey, ListenerKind, bool)| {
            let port = match placement {
                Placement::Service(_) => self.allocations.private_port(name, key),
                _ => Some(key.number),
            };
            let binding = match port {
                _ if is_shared => self.share(kind),
                Some(port)
                    if self.is_private(port) && !matches!(placement, Placement::Service(_)) =>
                {
                    Err(
                        "is within --gateway-port-range, which is kept for the Services of Gateways",
                    )
                }
                Some(port) if !addresses.is_empty() => self.take(
                    addresses
                        .iter()
                        .map(|&own_address| ListenerId { kind, port, own_address })
                        .collect(),
                ),
                _ => Ok(Binding::Pending),
            };
            let refuse = |cause| {
                Binding::Refused(Problem::new("PortUnavailable", "port", key.number, cause))
            };
            (key, binding.unwrap_or_else(refuse))
        };
        ports.map(bind).collect()
    }

    fn is_private(&self, port: u16) -> bool {
        let flags = &self.options.gateway;
        flags.service_type.is_some() && flags.private_ports.contains(&port)
    }

    fn share(&mut self, kind: ListenerKind) -> Result<Binding, &'static str> {
        let port = if kind == ListenerKind::Http {
            self.options.http_port
        } else {
            self.options.https_port
        };
        let id = ListenerId::new(kind, port);
        let taken = "belongs to an older Gateway, or to this one under another port number";
        self.hosting.insert(id).then_some(Binding::Shared(id)).ok_or(taken)
    }

    fn take(&mut self, ids: Vec<ListenerId>) -> Result<Binding, &'static str> {
        let is_admin = |id: &ListenerId| {
            !id.socket().is_udp() && self.options.own_ports().any(|it| it == id.port)
        };
        if ids.iter().any(is_admin) {
            return Err("is one of the controller's own ports");
        }
        if ids.iter().any(|id| self.taken.contains(&(id.socket(), id.own_address))) {
            return Err("belongs to the Ingresses or to an older Gateway");
        }
        self.taken.extend(ids.iter().map(|id| (id.socket(), id.own_address)));
        Ok(Binding::Own(ids))
    }
}

impl Binding {
    /// Why the port is not open, and will not be.
    pub(super) fn fault(&self, failures: &HashMap<ListenerId, String>) -> Option<Problem> {
        match self {
            Self::Refused(problem) => Some(problem.clone()),
            Self::Own(ids) => ids.iter().find_map(|id| {
                let cause = format!("cannot be opened: {}", failures.get(id)?);
                Some(Problem::new("PortUnavailable", "port", id.port, cause))
            }),
            Self::Shared(_) | Self::Pending => None,
        }
    }
}
