//! One form of a cluster's routing, built for comparing it with another.

use std::net::Ipv4Addr;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::backend::Backend;
use hawsepipe_routing::table::Table;
use rustls::sign::CertifiedKey;

use super::ConvertError;
use crate::Options;
use crate::frontend::contribution::merge;
use crate::frontend::endpoints::{Via, find_port, has_port};
use crate::frontend::{FrontEnds, ingress};
use crate::objects::certificate::Certificate;
use crate::objects::{Name, Objects};

/// A table in which every port of a Service has an endpoint, so that requests get to their end
/// whichever pods are running.
#[derive(Debug)]
pub struct Form {
    /// The table.
    pub table: Arc<Table>,
    labels: HashMap<*const Backend, String>,
    /// The Secret of each key pair that is served.
    pub(super) secrets: HashMap<*const CertifiedKey, Name>,
}

impl Form {
    pub(super) fn build(
        objects: &Objects,
        options: &Options,
        self_signed: &Certificate,
    ) -> Result<(FrontEnds, Self), ConvertError> {
        let builder = ingress::Builder::serving(Arc::new(options.clone()), self_signed.clone());
        let mut front_ends = FrontEnds::around(builder);
        let table = merge(front_ends.build(objects)).table.ok_or(ConvertError::Settings)?;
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
        let listeners = front_ends.gateway.gateways.values().flat_map(|it| &it.listeners);
        let default = front_ends.ingress.config.as_ref().map(|it| &it.default_certificate);
        let certificates = of_hosts.chain(listeners.flat_map(|it| &it.certificates)).chain(default);
        let secrets = certificates
            .filter_map(|it| Some((Arc::as_ptr(&it.key), it.secret.clone()?)))
            .collect();
        Ok((front_ends, Self { table, labels, secrets }))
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
