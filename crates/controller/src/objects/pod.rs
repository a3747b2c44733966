//! The Pods behind Services. They are read only if an object selects some by label, or asks for
//! their readiness probe.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Container;

use super::{Kind, Name, Object, PortRef, Reduce, workload};

/// The labels of a Pod, or those that it must have.
pub(crate) type Labels = BTreeMap<String, String>;

/// A Pod.
#[derive(Debug, PartialEq)]
pub struct Pod {
    labels: Labels,
    pub(crate) addresses: Box<[IpAddr]>,
    probes: Box<[ReadinessProbe]>,
}

/// The HTTP readiness probe of a container, with Kubernetes's defaults filled in.
#[derive(Debug, PartialEq)]
pub(crate) struct ReadinessProbe {
    /// The container's ports, each by its number and by its name.
    ports: Box<[PortRef]>,
    pub(crate) path: String,
    pub(crate) is_https: bool,
    pub(crate) headers: Box<[(String, String)]>,
    pub(crate) period_seconds: u32,
    pub(crate) timeout_seconds: u32,
    pub(crate) failure_threshold: u32,
    pub(crate) success_threshold: u32,
}

impl Pod {
    pub(crate) fn has_labels(&self, wanted: &Labels) -> bool {
        wanted.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    /// The probe of the container that declares `port`.
    pub(crate) fn probe(&self, port: &PortRef) -> Option<&ReadinessProbe> {
        self.probes.iter().find(|probe| probe.ports.contains(port))
    }
}

impl ReadinessProbe {
    fn of(container: Container) -> Option<Self> {
        let probe = container.readiness_probe?;
        let request = probe.http_get?;
        let positive = |number: Option<i32>, default| {
            number.and_then(|it| u32::try_from(it).ok()).filter(|&it| it > 0).unwrap_or(default)
        };
        let ports = container.ports.into_iter().flatten().flat_map(|port| {
            let name = port.name.map(|name| PortRef::Name(name.into()));
            name.into_iter().chain([PortRef::number(port.container_port)])
        });
        let headers = request.http_headers.into_iter().flatten();
        Some(Self {
            ports: ports.collect(),
            path: request.path.unwrap_or_default(),
            is_https: request.scheme.is_some_and(|it| it.eq_ignore_ascii_case("HTTPS")),
            headers: headers.map(|it| (it.name, it.value)).collect(),
            period_seconds: positive(probe.period_seconds, 10),
            timeout_seconds: positive(probe.timeout_seconds, 1),
            failure_threshold: positive(probe.failure_threshold, 3),
            success_threshold: positive(probe.success_threshold, 1),
        })
    }
}

impl Reduce for workload::Pod {
    const KIND: Kind = Kind::Pod;

    fn reduce(self, _: &Name) -> Object {
        // A finished Pod still lists its address, which another may have by now.
        let addresses = self.status.addresses.iter().filter(|_| !self.has_finished());
        let addresses = addresses.filter_map(|it| it.ip.parse().ok()).collect();
        Object::Pod(Arc::new(Pod {
            addresses,
            labels: self.metadata.labels.unwrap_or_default(),
            probes: self.spec.containers.into_iter().filter_map(ReadinessProbe::of).collect(),
        }))
    }
}
