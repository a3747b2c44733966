//! Custom resources in `check`, `explain`, metrics and the status page.
//!
//! Most of that work holds for any kind, and asks the front ends only through the functions of this
//! file. A front end for further kinds adds its part to each of them.

pub(super) mod advice;
pub(super) mod audit;
pub(crate) mod entrance;
mod metrics;
pub(crate) mod rules;

use std::sync::Arc;

use hawsepipe_routing::backend::Split;
use hawsepipe_routing::table::{Origin, Rule};

use crate::frontend::FrontEnds;
use crate::frontend::gateway::parent::Gateway;
use crate::frontend::gateway::rules::Compiled;
use crate::objects::certificate::Certificate;
use crate::objects::gateway::RouteSpec;
use crate::objects::{Definition, Kind, Name, ObjectRef, Objects};

/// The resources that get a verdict, by kind and name. A class or a grant only serves others.
pub(super) fn with_verdicts(objects: &Objects) -> impl Iterator<Item = ObjectRef> {
    let kinds = Definition::all().map(|definition| definition.kind);
    let kinds = kinds.filter(|kind| !matches!(kind, Kind::GatewayClass | Kind::ReferenceGrant));
    kinds.flat_map(|kind| objects.names(kind).map(move |name| ObjectRef::new(kind, name)))
}

/// The Ingress or the custom resource that declares a rule.
pub(super) fn declaring(origin: &Origin) -> ObjectRef {
    let definition = origin.resource.as_ref().and_then(|it| Definition::find(it.kind, None));
    let name = Name::new(&origin.namespace, &origin.name);
    ObjectRef { kind: definition.map_or(Kind::Ingress, |it| it.kind), name }
}

/// The host names that a resource asks for, in lower case, whether or not it is served.
pub(super) fn host_names(objects: &Objects, object: &ObjectRef) -> Vec<String> {
    let route = objects.resource::<RouteSpec>(object.kind, &object.name);
    route.iter().flat_map(|it| &it.spec.hostnames).map(|it| it.to_ascii_lowercase()).collect()
}

impl FrontEnds {
    /// Whether a custom resource is this controller's to serve.
    pub(super) fn is_ours(&self, object: &ObjectRef) -> bool {
        self.gateway.is_ours(object) || self.f5.has(object)
    }

    /// Whether an Ingress is this controller's to serve, in either dialect.
    pub(super) fn has_ingress(&self, name: &Name) -> bool {
        self.ingress.is_ours(name) || self.is_f5_ingress(name)
    }

    pub(super) fn is_f5_ingress(&self, name: &Name) -> bool {
        self.f5.has(&ObjectRef::new(Kind::Ingress, name))
    }

    /// The rules for requests that resources have in service, each once.
    pub(super) fn resource_rules(&self) -> impl Iterator<Item = (&ObjectRef, &Rule)> {
        let of_gateways = self.attached_routes().flat_map(|(object, compiled)| {
            compiled.matches.iter().map(move |it| (object, &*it.rule))
        });
        of_gateways.chain(self.f5.rules())
    }

    /// The backends of those rules, and of the resources' rules for TLS, TCP and UDP.
    pub(super) fn resource_splits(&self) -> impl Iterator<Item = (&ObjectRef, &Split)> {
        let streams = self.attached_routes();
        let streams = streams.filter_map(|(object, it)| Some((object, &it.stream(None)?.backends)));
        let streams = streams.chain(self.f5.stream_splits());
        self.resource_rules().map(|(object, rule)| (object, &*rule.backends)).chain(streams)
    }

    /// The certificates that resources show to clients, each with the host name that it is given
    /// for; the empty one stands for all.
    pub(super) fn resource_certificates(
        &self,
    ) -> impl Iterator<Item = (&Arc<str>, &Arc<Certificate>)> {
        let listeners = self.gateway.gateways.values().flat_map(Gateway::listeners);
        listeners
            .flat_map(|it| it.certificates.iter().map(|certificate| (&it.hostname, certificate)))
            .chain(self.f5.certificates())
    }

    fn attached_routes(&self) -> impl Iterator<Item = (&ObjectRef, &Compiled)> {
        self.gateway.routes.iter().filter_map(|(object, route)| {
            Some((object, &*route.parents.iter().find(|it| it.listeners.is_ok())?.compiled))
        })
    }
}
