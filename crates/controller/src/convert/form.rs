//! One form of a cluster's routing, built for comparing it with another.

use std::net::Ipv4Addr;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::backend::Backend;
use hawsepipe_routing::table::Table;
use rustls::sign::CertifiedKey;
use serde_json::Value;

use super::ConvertError;
use super::manifests::metadata;
use crate::frontend::contribution::{Built, merge};
use crate::frontend::endpoints::{Via, find_port, has_port};
use crate::frontend::gateway::parent::Gateway;
use crate::frontend::{FrontEnds, f5, ingress};
use crate::objects::certificate::Certificate;
use crate::objects::{Kind, Name, Objects};
use crate::{Finding, Options, Severity};

/// A table in which every port of a Service has an endpoint, so that requests get to their end
/// whichever pods are running.
#[derive(Debug)]
pub struct Form {
    /// The table.
    pub table: Arc<Table>,
    labels: HashMap<*const Backend, String>,
    /// The Secret of each key pair that is served.
    pub(super) secrets: HashMap<*const CertifiedKey, Name>,
    /// The findings that close a rule of an HTTPRoute.
    closures: Vec<Finding>,
}

impl Form {
    pub(super) fn build(
        objects: &Objects,
        options: &Options,
        self_signed: &Certificate,
    ) -> Result<(FrontEnds, Self), ConvertError> {
        let builder = ingress::Builder::serving(Arc::new(options.clone()), self_signed.clone());
        let mut front_ends = FrontEnds::around(builder);
        front_ends.f5 = f5::Builder::with_outlines();
        let Built { table, findings: mut closures } = merge(front_ends.build(objects));
        let table = table.ok_or(ConvertError::Settings)?;
        closures.retain(|it| it.object.kind == Kind::HTTPRoute && it.severity >= Severity::Closed);
        let mut labels = HashMap::default();
        for (target, via, backend) in front_ends.ingress.backends.all() {
            let service =
                objects.service(&target.service).filter(|it| has_port(it, &target.port, via));
            if service.is_some() && !backend.has_endpoints() {
                backend.set_addresses(vec![(Ipv4Addr::UNSPECIFIED, 0).into()]);
            }
            let port = service.and_then(|it| find_port(it, &target.port, via));
            let port = port.map_or_else(|| target.port.to_string(), |it| it.number.to_string());
            let way = if via == Via::ClusterIp { " at its cluster IP" } else { "" };
            labels.insert(Arc::as_ptr(&backend), format!("{}:{port}{way}", target.service));
        }
        let of_hosts = front_ends.ingress.hosts.values().filter_map(|it| it.certificate.as_ref());
        let listeners = front_ends.gateway.gateways.values().flat_map(Gateway::listeners);
        let default = front_ends.ingress.config.as_ref().map(|it| &it.default_certificate);
        let certificates = of_hosts
            .chain(listeners.flat_map(|it| &it.certificates))
            .chain(default)
            .chain(front_ends.f5.certificates().map(|(_, it)| it));
        let secrets = certificates
            .filter_map(|it| Some((Arc::as_ptr(&it.key), it.secret.clone()?)))
            .collect();
        Ok((front_ends, Self { table, labels, secrets, closures }))
    }

    /// What closes a rule of one of these objects, if anything does.
    pub fn closure(&self, objects: &[Value]) -> Option<String> {
        let is_among = |it: &&Finding| {
            let own = metadata(&it.object.name);
            let routes =
                objects.iter().filter(|it| it.get("kind").is_some_and(|it| it == "HTTPRoute"));
            routes.filter_map(|it| it.get("metadata")).any(|it| *it == own)
        };
        let Finding { field, cause, .. } = self.closures.iter().find(is_among)?;
        Some(format!("{field} {cause}"))
    }

    /// Where a key pair comes from.
    pub fn certificate_label(&self, key: &Arc<CertifiedKey>) -> &str {
        self.secrets.get(&Arc::as_ptr(key)).map_or("self-signed", Name::as_str)
    }

    /// What a backend stands for, in the same words however its port was spelled.
    pub fn label<'a>(&'a self, backend: &'a Arc<Backend>) -> &'a str {
        self.labels.get(&Arc::as_ptr(backend)).map_or(backend.name(), String::as_str)
    }
}
