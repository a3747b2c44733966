//! Services and their EndpointSlices.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1 as discovery;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Kind, Name, Object, Reduce};

/// A way of naming a port.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum PortRef {
    /// By its number.
    Number(u16),
    /// By its name.
    Name(Arc<str>),
    /// Whichever is listed first.
    First,
}

impl PortRef {
    /// A number out of range names no port, as 0 does.
    pub(super) fn number(number: i32) -> Self {
        Self::Number(u16::try_from(number).unwrap_or_default())
    }
}

impl fmt::Display for PortRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.escape_debug().fmt(f),
            Self::First => Ok(()),
        }
    }
}

/// A Service.
#[derive(Debug, PartialEq)]
pub struct Service {
    /// The name that an ExternalName Service stands for.
    pub external_name: Option<Arc<str>>,
    /// Absent if the Service is headless.
    pub cluster_ip: Option<IpAddr>,
    /// Its ports, in order.
    pub ports: Box<[ServicePort]>,
    /// The addresses and host names of its load balancer, which a Gateway's status follows.
    pub load_balancer: Box<[String]>,
    /// What it says about zones.
    pub topology: Topology,
}

/// Whether a Service wants its endpoints' zone hints followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    /// Zone hints are ignored.
    Anywhere,
    /// Zone hints are followed (`topology-mode: auto`).
    Hinted,
    /// Zone hints are followed, except in a slice with no ready endpoint for this zone.
    PreferClose,
}

/// A port of a Service or of an EndpointSlice.
#[derive(Debug, PartialEq)]
pub struct ServicePort {
    /// Empty if it has none.
    pub name: Box<str>,
    /// Its number.
    pub number: u16,
    /// `targetPort`, which is the number unless it is given.
    pub target: PortRef,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: Box<str>,
    /// What `appProtocol` says that it speaks.
    pub app_protocol: AppProtocol,
}

/// The values of `appProtocol` that change how a route reaches a port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppProtocol {
    /// Any other, or none.
    Other,
    /// HTTP/2.
    Http2,
    /// WebSocket over TLS.
    SecureWebSocket,
}

impl ServicePort {
    fn new(
        name: Option<String>,
        number: i32,
        target: Option<IntOrString>,
        protocol: Option<String>,
    ) -> Option<Self> {
        Some(Self {
            app_protocol: AppProtocol::Other,
            name: name.unwrap_or_default().into(),
            number: u16::try_from(number).ok().filter(|&number| number != 0)?,
            target: match target {
                Some(IntOrString::String(name)) if !name.is_empty() => PortRef::Name(name.into()),
                Some(IntOrString::Int(target @ 1..)) => PortRef::number(target),
                _ => PortRef::number(number),
            },
            protocol: protocol
                .map_or_else(|| "TCP".into(), |protocol| protocol.to_ascii_uppercase().into()),
        })
    }
}

/// An EndpointSlice.
#[derive(Debug, PartialEq)]
pub struct EndpointSlice {
    /// The Service that it is labelled with.
    pub service: Option<Name>,
    /// The pods' ports, under the names of the Service's.
    pub ports: Box<[ServicePort]>,
    /// The endpoints that are ready.
    pub ready: Box<[SliceEndpoint]>,
    /// Every endpoint, ready or not, has a zone hint.
    pub is_hinted: bool,
}

impl EndpointSlice {
    /// The endpoints for a proxy in `zone`.
    pub(crate) fn usable(
        &self,
        topology: Topology,
        zone: Option<&str>,
    ) -> impl Iterator<Item = &SliceEndpoint> {
        let is_near =
            move |endpoint: &SliceEndpoint| endpoint.zones.iter().any(|hint| Some(&**hint) == zone);
        let follows_hints = zone.is_some()
            && self.is_hinted
            && match topology {
                Topology::Anywhere => false,
                Topology::Hinted => true,
                Topology::PreferClose => self.ready.iter().any(is_near),
            };
        self.ready.iter().filter(move |endpoint| !follows_hints || is_near(endpoint))
    }
}

/// One address of an endpoint that is ready.
#[derive(Debug, PartialEq)]
pub struct SliceEndpoint {
    /// A pod has one, but a hand-written endpoint may list several machines, which all take traffic.
    pub address: IpAddr,
    /// The zones that it is hinted for.
    pub zones: Box<[Box<str>]>,
}

impl Reduce for core::Service {
    const KIND: Kind = Kind::Service;

    fn reduce(self, _: &Name) -> Object {
        let spec = self.spec.unwrap_or_default();
        let is_external = spec.type_.is_some_and(|kind| kind.eq_ignore_ascii_case("ExternalName"));
        let port = |port: core::ServicePort| {
            let app_protocol =
                match port.app_protocol.unwrap_or_default().to_ascii_lowercase().as_str() {
                    "kubernetes.io/h2c" | "h2c" | "http2" | "grpc" => AppProtocol::Http2,
                    "kubernetes.io/wss" => AppProtocol::SecureWebSocket,
                    _ => AppProtocol::Other,
                };
            let port = ServicePort::new(port.name, port.port, port.target_port, port.protocol)?;
            Some(ServicePort { app_protocol, ..port })
        };
        let mode = self
            .metadata
            .annotations
            .unwrap_or_default()
            .remove("service.kubernetes.io/topology-mode");
        let balancers =
            self.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        let topology = match spec.traffic_distribution.as_deref() {
            _ if mode.is_some_and(|mode| mode.eq_ignore_ascii_case("auto")) => Topology::Hinted,
            Some("PreferClose" | "PreferSameZone") => Topology::PreferClose,
            _ => Topology::Anywhere,
        };
        Object::Service(Arc::new(Service {
            topology,
            load_balancer: balancers.into_iter().filter_map(|it| it.ip.or(it.hostname)).collect(),
            external_name: is_external.then(|| spec.external_name.unwrap_or_default().into()),
            cluster_ip: spec.cluster_ip.and_then(|address| address.parse().ok()),
            ports: spec.ports.into_iter().flatten().filter_map(port).collect(),
        }))
    }
}

impl Reduce for discovery::EndpointSlice {
    const KIND: Kind = Kind::EndpointSlice;

    fn reduce(self, name: &Name) -> Object {
        let labels = self.metadata.labels.unwrap_or_default();
        let port = |port: discovery::EndpointPort| {
            ServicePort::new(port.name, port.port?, None, port.protocol)
        };
        let zones = |endpoint: &discovery::Endpoint| -> Box<[_]> {
            let hints = endpoint.hints.iter().flat_map(|hints| hints.for_zones.iter().flatten());
            hints.map(|zone| zone.name.as_str().into()).collect()
        };
        let ready = |endpoint: discovery::Endpoint| {
            let zones = zones(&endpoint);
            let is_ready =
                endpoint.conditions.and_then(|conditions| conditions.ready).unwrap_or(true);
            let addresses = endpoint.addresses.into_iter().filter(move |_| is_ready);
            addresses.filter_map(move |address| {
                Some(SliceEndpoint { address: address.parse().ok()?, zones: zones.clone() })
            })
        };
        Object::EndpointSlice(Arc::new(EndpointSlice {
            service: labels.get("kubernetes.io/service-name").map(|service| name.sibling(service)),
            ports: self.ports.into_iter().flatten().filter_map(port).collect(),
            is_hinted: self.endpoints.iter().all(|endpoint| !zones(endpoint).is_empty()),
            ready: self.endpoints.into_iter().flat_map(ready).collect(),
        }))
    }
}
