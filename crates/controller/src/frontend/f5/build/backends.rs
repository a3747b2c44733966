//! From upstreams to backends.

use std::sync::Arc;

use hawsepipe_routing::backend::{
    self, ActiveCheck, Backend, BackendOptions, Balance, Encryption, Exclusive, Probe, ProbeTls,
    Protocol, StickySession,
};
use hawsepipe_routing::template::{Part, Template};
use hawsepipe_routing::tls::BackendTls;

use super::Assembly;
use crate::finding::Cause;
use crate::frontend::Context;
use crate::frontend::endpoints::Via;
use crate::frontend::f5::model::{Endpoints, Upstream, chosen_port};
use crate::frontend::f5::views::MeasuredUpstream;
use crate::objects::pod::Labels;
use crate::objects::{Kind, ObjectRef, ServicePortRef};

/// `tls`, with `name` unless it has a name of its own.
pub(super) fn named(tls: &Arc<BackendTls>, name: &str) -> Arc<BackendTls> {
    if tls.name.parts().is_empty() {
        Arc::new(BackendTls { name: Template::literal(name), ..BackendTls::clone(tls) })
    } else {
        Arc::clone(tls)
    }
}

impl Assembly<'_, '_> {
    pub(super) fn upstream(
        &mut self,
        upstream: &Upstream,
        tls: Option<&Arc<BackendTls>>,
        owner: &ObjectRef,
    ) -> backend::Upstream {
        // F5's name for the upstream of a VirtualServerRoute starts with that of the VirtualServer.
        let name = match self.owner.as_ref().filter(|_| owner.kind == Kind::VirtualServerRoute) {
            Some(server) => {
                format!("vs_{}_{}", server.name.as_str().replace('/', "_"), upstream.name)
            }
            None => upstream.name.clone(),
        };
        let tls = tls.filter(|_| upstream.is_tls).map(|tls| named(tls, &name));
        let mut endpoints = upstream.endpoints.clone();
        if let Some(is_mandatory) = endpoints.repeats_probe {
            let check = self.readiness_check(&endpoints.target, &name, owner);
            endpoints.check = check.map(|check| ActiveCheck { is_mandatory, ..check });
        }
        if let Some(Probe::Http { host, .. } | Probe::Grpc { host, .. }) =
            endpoints.check.as_mut().map(|it| &mut it.probe)
            && host.as_ref().is_some_and(|it| it.as_str() == upstream.name)
        {
            *host = name.parse().ok();
        }
        if let Some((probe, profile)) =
            endpoints.check.as_mut().and_then(|it| it.tls.as_mut()).zip(tls.as_ref())
            && let [Part::Text(name)] = profile.name.parts()
        {
            *probe = ProbeTls { profile: Some(Arc::clone(profile)), server_name: name.clone() };
        }
        let plain = self.balanced(&endpoints, &name, owner);
        let sticky = upstream.cookie.as_ref().map(|cookie| {
            StickySession::new(Arc::clone(cookie), Some("/".into()), plain.backend.name())
        });
        backend::Upstream {
            balance: sticky.map_or(plain.balance, |sticky| Balance::Sticky(Arc::new(sticky))),
            protocol: if upstream.tuning.is_grpc { Protocol::Http2 } else { Protocol::Http1 },
            encryption: if upstream.is_tls { Encryption::Always } else { Encryption::Never },
            backend: plain.backend,
            tls,
        }
    }

    /// The backend of the upstream that F5 calls `name`, with its way of balancing.
    pub(super) fn balanced(
        &mut self,
        endpoints: &Endpoints,
        name: &str,
        owner: &ObjectRef,
    ) -> backend::Upstream {
        if endpoints.labels.is_some() {
            self.note_need_of_pods("upstreams.subselector", "its requests fail", owner);
        }
        let is_measured = self.context.options.f5.measures_upstreams;
        let exclusive = Exclusive {
            // An Ingress's name and namespace can both have the `-` that joins them in `name`.
            owner: format!("{} {} {name}", owner.kind.name(), owner.name).into(),
            limits: endpoints.limits,
            is_measured,
        };
        let exclusive = BackendOptions { exclusive: Some(exclusive), ..BackendOptions::default() };
        let backup = endpoints
            .backup
            .as_ref()
            .map(|it| self.backend(it, (endpoints.via, None), exclusive.clone(), owner));
        let options = BackendOptions {
            check: endpoints.check.clone().map(Arc::new),
            slow_start: endpoints.slow_start,
            backup,
            ..exclusive
        };
        let pods = (endpoints.via, endpoints.labels.as_ref());
        let backend = self.backend(&endpoints.target, pods, options, owner);
        if is_measured && self.upstreams.iter().all(|it| it.name != name) {
            self.upstreams.push(MeasuredUpstream {
                name: name.to_owned(),
                host: self.inputs.unit.host().cloned().unwrap_or_default(),
                owner: owner.clone(),
                service: endpoints.target.service.name().to_owned(),
                backend: Arc::clone(&backend),
            });
        }
        backend::Upstream { balance: endpoints.balance.clone(), ..backend.into() }
    }

    pub(super) fn plain_backend(
        &mut self,
        target: &ServicePortRef,
        owner: &ObjectRef,
    ) -> Arc<Backend> {
        self.backend(target, (Via::Pods, None), BackendOptions::default(), owner)
    }

    fn backend(
        &mut self,
        target: &ServicePortRef,
        (via, labels): (Via, Option<&Arc<Labels>>),
        wanted: BackendOptions,
        owner: &ObjectRef,
    ) -> Arc<Backend> {
        let (Context { objects, options, .. }, name) = (&*self.context, &target.service);
        let (objects, is_watched) = (*objects, options.watches(name.namespace(), objects));
        self.used.insert(ObjectRef::new(Kind::Service, name));
        let Some(service) = objects.service(name).filter(|_| is_watched) else {
            let cause = Cause::NoService { service: name.clone(), nearest: None };
            self.report(owner, |findings| {
                findings.warn("service", name.name(), cause, "its requests fail");
            });
            // The unit is built again when the Service appears.
            return Arc::new(Backend::new(&format!(
                "{}-{}-{}",
                name.namespace(),
                name.name(),
                target.port
            )));
        };
        let port = chosen_port(service, &target.port, via);
        if !crate::frontend::endpoints::has_port(service, &port, via) {
            let ports = service.ports.iter().map(|it| it.number.to_string()).collect();
            let cause = Cause::NoSuchPort { port: port.to_string(), ports, nearest: None };
            self.report(owner, |findings| {
                findings.warn("service", name.name(), cause, "its requests fail");
            });
        }
        self.context.backends.get_selected(
            &ServicePortRef { service: name.clone(), port },
            (via, labels),
            wanted,
            objects,
        )
    }
}
