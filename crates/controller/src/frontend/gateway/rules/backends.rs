//! References to backends.

use std::sync::{Arc, LazyLock};

use hawsepipe_routing::backend::{
    Backend, Encryption, IfEmpty, Protocol, Rotation, Split, Upstream, Weighted,
};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::tls::BackendTls;
use http::StatusCode;

use super::Compiler;
use crate::finding::Cause;
use crate::frontend::endpoints::Via;
use crate::frontend::gateway::parent::Identity;
use crate::frontend::gateway::problem::Problem;
use crate::objects::gateway::{BackendSpec, Reference};
use crate::objects::{AppProtocol, Kind, Name, PortRef, ServicePortRef, spelling};

/// What stands for a backend that cannot be used. It never has endpoints.
static INVALID: LazyLock<Arc<Backend>> =
    LazyLock::new(|| Arc::new(Backend::new("invalid-backend")));

/// A port of a Service that a route may use.
pub(super) struct Target {
    pub(super) port: ServicePortRef,
    app_protocol: AppProtocol,
    /// What its BackendTLSPolicy asks for, if it has one. If that is an error, it gets no traffic.
    pub(super) tls: Result<Option<Arc<BackendTls>>, Problem>,
}

impl Compiler<'_, '_> {
    /// `None` if the reference leads nowhere, which is noted.
    pub(super) fn target(
        &mut self,
        field: &str,
        reference: &Reference,
        via: Via,
    ) -> Option<Target> {
        let consequence = if field == "backendRefs" {
            "its share of the traffic is refused"
        } else {
            "nothing is mirrored"
        };
        self.resolve(field, reference, via)
            .inspect_err(|it| self.note_unresolved(it, consequence))
            .ok()
    }

    fn resolve(&mut self, field: &str, reference: &Reference, via: Via) -> Result<Target, Problem> {
        let name = self.references.target(field, reference, &[Kind::Service], "InvalidKind")?.name;
        let objects = self.context.objects;
        let not_found = |cause: Cause| Problem::new("BackendNotFound", field, &name, cause);
        let Some(service) = objects.service(&name) else {
            let is_own = name.namespace() == self.references.from.name.namespace();
            let nearest =
                spelling::nearest(name.name(), objects.names_around(Kind::Service, &name));
            return Err(not_found(Cause::NoService {
                service: name.clone(),
                nearest: nearest.filter(|_| is_own),
            }));
        };
        let number = reference.port.ok_or_else(|| not_found("is given without a port".into()))?;
        let ports = || service.ports.iter().filter(|port| *port.protocol == *via.protocol());
        let port = ports().find(|port| port.number == number);
        if port.is_none() && service.external_name.is_none() {
            let ports = ports().map(|port| port.number.to_string()).collect();
            let port = format!("{number}/{}", via.protocol());
            return Err(not_found(Cause::NoSuchPort { port, ports, nearest: None }));
        }
        Ok(Target {
            tls: self.tls(&name, port.map_or("", |port| &port.name)),
            app_protocol: port.map_or(AppProtocol::Other, |port| port.app_protocol),
            port: ServicePortRef { service: name, port: PortRef::Number(number) },
        })
    }

    fn tls(&self, service: &Name, port: &str) -> Result<Option<Arc<BackendTls>>, Problem> {
        let broken =
            |cause: String| Problem::new("InvalidBackendTLS", "backendRefs", service, cause);
        if self.context.objects.is_forbidden(Kind::BackendTLSPolicy) {
            return Err(broken(
                "may have a BackendTLSPolicy, but RBAC forbids listing those".into(),
            ));
        }
        let Some(policy) = self.policies.of_port(service, port) else { return Ok(None) };
        let name = policy.resource.meta.object.name.name();
        let tls = policy.tls.as_ref().map_err(|_| {
            broken(format!("has the BackendTLSPolicy {name}, which is not accepted"))
        })?;
        let identity = match &self.compiled.identity {
            Identity::None => None,
            // The Service's owner could point it at any host, and pass for the Gateway there.
            Identity::Key(_)
                if !self.context.options.standalone
                    && self
                        .context
                        .objects
                        .service(service)
                        .is_some_and(|it| it.external_name.is_some()) =>
            {
                return Err(broken(
                    "is an ExternalName Service, to which the Gateway's certificate is not shown"
                        .into(),
                ));
            }
            Identity::Key(key) => Some(Arc::clone(key)),
            Identity::Broken(_) => {
                return Err(broken(
                    "is reached over TLS, and the Gateway's clientCertificateRef is unusable"
                        .into(),
                ));
            }
        };
        Ok(Some(Arc::new(BackendTls { identity, ..tls.clone() })))
    }

    /// `upstream` with the protocol and the TLS of `target`; `None` if those cannot be had.
    pub(super) fn for_requests(
        &mut self,
        target: &Target,
        mut upstream: Upstream,
    ) -> Option<Upstream> {
        const CONSEQUENCE: &str = "it gets no requests, rather than getting them unencrypted";
        match &target.tls {
            Ok(Some(tls)) => {
                (upstream.encryption, upstream.tls) = (Encryption::Always, Some(Arc::clone(tls)));
            }
            Ok(None) => {}
            // The policy's own status says why, and the reference itself is resolved.
            Err(problem) => {
                problem.report(&mut self.findings, crate::Severity::Warning, CONSEQUENCE);
                return None;
            }
        }
        if target.app_protocol == AppProtocol::SecureWebSocket
            && upstream.encryption == Encryption::Never
        {
            let cause = "has the appProtocol kubernetes.io/wss, and no BackendTLSPolicy";
            self.note_unresolved(
                &Problem::new("UnsupportedProtocol", "backendRefs", &target.port.service, cause),
                CONSEQUENCE,
            );
            return None;
        }
        if target.app_protocol == AppProtocol::Http2 || self.kind() == Kind::GRPCRoute {
            upstream.protocol = Protocol::Http2;
        }
        self.context.backends.align_check(&mut upstream, &target.port, self.context.objects);
        Some(upstream)
    }
}

/// One backend of a split. Without an `upstream` it keeps its share, and refuses it.
pub(super) fn weighted(spec: &BackendSpec, upstream: Option<Upstream>) -> Weighted {
    let weight = spec.weight.unwrap_or(1).into();
    upstream.map_or_else(
        || invalid(weight),
        |upstream| Weighted::new(weight, upstream, IfEmpty::UNAVAILABLE),
    )
}

fn invalid(weight: u64) -> Weighted {
    let refusal = IfEmpty::Refuse(StatusCode::INTERNAL_SERVER_ERROR, Reason::InvalidBackend);
    Weighted::new(weight, Arc::clone(&INVALID).into(), refusal)
}

/// The split among `backends`, in their order. If none has any weight, all traffic is refused.
pub(super) fn split(mut backends: Vec<Weighted>) -> Split {
    if backends.iter().all(|backend| backend.weight == 0) {
        backends.push(invalid(1));
    }
    let rotation = || Box::new(Rotation::of(backends.iter().map(|backend| backend.weight)));
    Split {
        rotation: (backends.len() > 1).then(rotation),
        backends: backends.into(),
        ..Split::default()
    }
}
