//! Finding the addresses behind a port of a Service.

use std::net::{IpAddr, SocketAddr};

use hawsepipe_routing::egress::{self, Egress};

use crate::Options;
use crate::objects::pod::Labels;
use crate::objects::{Name, Objects, PortRef, Service, ServicePort};

/// How a Service is reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Via {
    Pods,
    ClusterIp,
    UdpPods,
}

impl Via {
    pub(crate) fn protocol(self) -> &'static str {
        if self == Self::UdpPods { "UDP" } else { "TCP" }
    }
}

/// Why a backend has no endpoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoEndpoints {
    Service,
    Port,
    Endpoints,
    Labels,
    Disabled,
    Address,
    LocalAddress,
}

impl NoEndpoints {
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::Service => "the Service does not exist",
            Self::Port => "the Service has no such port",
            Self::Endpoints => "the Service has no ready endpoint",
            Self::Labels => "no ready Pod of the Service has the labels of the subselector",
            Self::Disabled => "ExternalName Services are disabled",
            Self::Address => "the external name has no address",
            Self::LocalAddress => {
                "the external name leads to a loopback, link-local or metadata address"
            }
        }
    }
}

/// Whether `wanted` leads anywhere. An ExternalName Service need not list a port that is given by
/// its number.
pub(crate) fn has_port(service: &Service, wanted: &PortRef, via: Via) -> bool {
    find_port(service, wanted, via).is_some()
        || (service.external_name.is_some() && matches!(wanted, PortRef::Number(1..)))
}

/// The Service port with this number or name; failing that, the one with this `targetPort`.
pub(crate) fn find_port<'a>(
    service: &'a Service,
    wanted: &PortRef,
    via: Via,
) -> Option<&'a ServicePort> {
    let ports = || service.ports.iter().filter(|port| *port.protocol == *via.protocol());
    let by_itself = ports().find(|port| match wanted {
        PortRef::Number(number) => port.number == *number,
        PortRef::Name(name) => *port.name == **name,
        PortRef::First => true,
    });
    by_itself.or_else(|| ports().find(|port| port.target == *wanted))
}

/// The addresses of a Service that has pods.
pub(super) fn internal(
    name: &Name,
    service: &Service,
    (wanted, via): (&PortRef, Via),
    objects: &Objects,
    zone: Option<&str>,
) -> Result<Vec<SocketAddr>, NoEndpoints> {
    let port = find_port(service, wanted, via).ok_or(NoEndpoints::Port)?;
    if let (Via::ClusterIp, Some(address)) = (via, service.cluster_ip) {
        return Ok(vec![SocketAddr::new(address, port.number)]);
    }
    let mut addresses = Vec::new();
    for slice in objects.slices_of(name) {
        let same_protocol = slice.ports.iter().filter(|theirs| theirs.protocol == port.protocol);
        let listed =
            same_protocol.filter(|theirs| port.name.is_empty() || theirs.name == port.name);
        let number = match (listed.min_by_key(|theirs| theirs.name != port.name), &port.target) {
            (Some(theirs), _) => theirs.number,
            (None, PortRef::Number(target)) => *target,
            (None, _) => continue,
        };
        let usable = slice.usable(service.topology, zone);
        addresses.extend(usable.map(|endpoint| SocketAddr::new(endpoint.address, number)));
    }
    if addresses.is_empty() { Err(NoEndpoints::Endpoints) } else { Ok(addresses) }
}

/// Those of `addresses` that belong to a Pod of `namespace` with these `labels`.
pub(super) fn selected(
    mut addresses: Vec<SocketAddr>,
    namespace: &str,
    labels: &Labels,
    objects: &Objects,
) -> Result<Vec<SocketAddr>, NoEndpoints> {
    let pods = objects.pods_in(namespace).filter(|pod| pod.has_labels(labels));
    let wanted: foldhash::HashSet<_> = pods.flat_map(|pod| &pod.addresses).collect();
    addresses.retain(|it| wanted.contains(&it.ip()));
    if addresses.is_empty() { Err(NoEndpoints::Labels) } else { Ok(addresses) }
}

/// The addresses of an ExternalName Service for `host`, for which DNS has given `answers`.
pub(super) fn external(
    host: &str,
    service: &Service,
    (wanted, via): (&PortRef, Via),
    answers: &[IpAddr],
    egress: &Egress,
    options: &Options,
) -> Result<Vec<SocketAddr>, NoEndpoints> {
    if options.disable_external_names {
        return Err(NoEndpoints::Disabled);
    }
    let port = match (find_port(service, wanted, via), wanted) {
        (
            Some(ServicePort { target: PortRef::Number(number), .. } | ServicePort { number, .. }),
            _,
        )
        | (None, PortRef::Number(number @ 1..)) => *number,
        (None, _) => return Err(NoEndpoints::Port),
    };
    let found = egress::known_address(host).into_iter().chain(answers.iter().copied());
    // The proxy's own ports are not exempt here: through them, a tenant could read what is served
    // only to loopback clients (SSRF).
    let (permitted, refused): (Vec<_>, Vec<_>) = found
        .map(|address| SocketAddr::new(address, port))
        .partition(|&target| egress.permits(target, options.tenant(), &[]));
    match (permitted.is_empty(), refused.is_empty()) {
        (false, _) => Ok(permitted),
        (true, false) => Err(NoEndpoints::LocalAddress),
        (true, true) => Err(NoEndpoints::Address),
    }
}
