//! From upstreams to backends.

use std::sync::Arc;

use hawsepipe_routing::backend::{
    self, Backend, BackendOptions, Balance, Encryption, ProbeTls, Protocol, StickySession,
};
use hawsepipe_routing::template::{Part, Template};
use hawsepipe_routing::tls::BackendTls;

use super::Assembly;
use crate::finding::Cause;
use crate::frontend::Context;
use crate::frontend::endpoints::Via;
use crate::frontend::f5::model::{Endpoints, Upstream};
use crate::objects::{Kind, ObjectRef, PortRef, ServicePortRef};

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
        let tls = tls.filter(|_| upstream.is_tls).map(|tls| named(tls, &upstream.name));
        let mut endpoints = upstream.endpoints.clone();
        if let Some((probe, profile)) =
            endpoints.check.as_mut().and_then(|it| it.tls.as_mut()).zip(tls.as_ref())
            && let [Part::Text(name)] = profile.name.parts()
        {
            *probe = ProbeTls { profile: Some(Arc::clone(profile)), server_name: name.clone() };
        }
        let plain = self.balanced(&endpoints, owner);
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

    pub(super) fn balanced(
        &mut self,
        endpoints: &Endpoints,
        owner: &ObjectRef,
    ) -> backend::Upstream {
        let options = BackendOptions {
            check: endpoints.check.clone().map(Arc::new),
            slow_start: endpoints.slow_start,
            backup: endpoints
                .backup
                .as_ref()
                .map(|it| self.backend(it, endpoints.via, BackendOptions::default(), owner)),
        };
        backend::Upstream {
            balance: endpoints.balance.clone(),
            ..self.backend(&endpoints.target, endpoints.via, options, owner).into()
        }
    }

    pub(super) fn plain_backend(
        &mut self,
        target: &ServicePortRef,
        owner: &ObjectRef,
    ) -> Arc<Backend> {
        self.backend(target, Via::Pods, BackendOptions::default(), owner)
    }

    fn backend(
        &mut self,
        target: &ServicePortRef,
        via: Via,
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
        // F5 takes a port without a name, which is a Service's only one, for any number.
        let unnamed =
            service.ports.iter().find(|it| it.name.is_empty() && *it.protocol == *via.protocol());
        let port = match (&target.port, unnamed) {
            (PortRef::Number(_), Some(only)) if service.external_name.is_none() => {
                PortRef::Number(only.number)
            }
            (port, _) => port.clone(),
        };
        if !crate::frontend::endpoints::has_port(service, &port, via) {
            let ports = service.ports.iter().map(|it| it.number.to_string()).collect();
            let cause = Cause::NoSuchPort { port: port.to_string(), ports, nearest: None };
            self.report(owner, |findings| {
                findings.warn("service", name.name(), cause, "its requests fail");
            });
        }
        self.context.backends.get_with(
            &ServicePortRef { service: name.clone(), port },
            via,
            wanted,
            objects,
        )
    }
}
