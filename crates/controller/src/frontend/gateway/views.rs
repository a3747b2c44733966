//! Read-only views of the last build, for `check`, `explain`, metrics and the status page.

use std::sync::Arc;

use hawsepipe_routing::table::{ListenerId, Router, StreamRule, VirtualHost};

use super::Builder;
use super::listener::Listener;
use super::parent::{Gateway, Identity};
use super::placement::{Binding, Placement};
use super::problem::Problem;
use super::rules::Compiler;
use crate::frontend::Context;
use crate::objects::gateway::RouteSpec;
use crate::objects::{Kind, Name, ObjectRef, Resource};
use crate::status::{Needs, PortKey};
use crate::{Finding, Options};

/// A port of a Gateway, at one of the table's listeners.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OpenPort<'a> {
    pub(crate) gateway: &'a Gateway,
    /// The port as the Gateway declares it.
    pub(crate) key: PortKey,
    pub(crate) id: ListenerId,
    /// The table's listener is one of the Ingresses'.
    pub(crate) is_shared: bool,
    /// The Gateway's own hosts on this port.
    pub(crate) router: &'a Router,
}

impl<'a> OpenPort<'a> {
    /// The Gateway's listener that takes the host `name`.
    pub(crate) fn listener_for(&self, name: &str) -> Option<&'a Listener> {
        self.gateway.listener(self.gateway.ports.get(&self.key)?.covering(name).next()?)
    }
}

impl Gateway {
    pub(crate) fn open_ports(&self) -> impl Iterator<Item = OpenPort<'_>> {
        self.ports.iter().flat_map(move |(&key, port)| {
            let ids = self.bindings.get(&key).map_or(&[][..], |binding| match binding {
                Binding::Shared(id) => std::slice::from_ref(id),
                Binding::Own(ids) => ids,
                Binding::Pending | Binding::Refused(_) => &[],
            });
            let (is_shared, router) = (port.is_shared, &port.router);
            ids.iter().map(move |&id| OpenPort { gateway: self, key, id, is_shared, router })
        })
    }

    /// The virtual hosts that have rules, each with its listener.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = (&Listener, &Arc<VirtualHost>)> {
        self.ports.values().flat_map(move |port| {
            port.hosts().filter_map(move |host| {
                let id = port.covering(&host.scope.as_ref()?.hostname).next()?;
                Some((self.listener(id)?, host))
            })
        })
    }

    /// Where it is served, in words; `None` if it is not.
    pub(crate) fn placement_in_words(&self) -> Option<&'static str> {
        Some(match self.placement.as_ref().ok()? {
            Placement::Shared => "shared with the Ingresses",
            Placement::Direct(_) => "on its own ports",
            Placement::Pool(_) => "at an address of its own",
            Placement::Service(_) => "behind a Service of its own",
        })
    }

    /// Whether `listener` is on a port of the Ingresses.
    pub(crate) fn shares_port_of(&self, listener: &Listener) -> bool {
        listener.holds_name
            && self.ports.get(&listener.port_key()).is_some_and(|port| port.is_shared)
    }
}

impl Listener {
    /// How many routes it has accepted.
    pub(crate) fn route_count(&self) -> usize {
        self.attached.count()
    }

    /// The host names of a route that is attached to it, as the route spells them.
    pub(crate) fn names_of(&self, route: &Resource<RouteSpec>) -> &[Arc<str>] {
        self.attached.names_of(&route.meta.age())
    }

    /// The TLSRoute, TCPRoute or UDPRoute that serves exactly `name`, and its rule.
    pub(crate) fn stream_of<'a>(
        &'a self,
        name: &'a str,
    ) -> Option<(ObjectRef, &'a Arc<StreamRule>)> {
        let (route, compiled, _) = self.attached.of_name(name).next()?;
        Some((route.object(), compiled.stream(self.protocol)?))
    }
}

impl Builder {
    /// Whether a resource is, or belongs to, a Gateway of one of our classes.
    pub(crate) fn is_ours(&self, object: &ObjectRef) -> bool {
        match object.kind {
            Kind::BackendTLSPolicy => !self.ancestors(&object.name).is_empty(),
            _ => self.gateway_of(object).is_some() || self.routes.contains_key(object),
        }
    }

    /// Why a listener is not served, in words.
    pub(crate) fn fault_in_words(&self, gateway: &Gateway, listener: &Listener) -> Option<String> {
        Some(self.fault(gateway, listener)?.message())
    }

    /// The Gateways that wait for the leader to give them a port or an address, oldest first.
    pub(crate) fn pending(&self, options: &Options) -> Vec<(&Name, Needs)> {
        let mut pending: Vec<_> = self.gateways.values().filter(|it| it.is_pending()).collect();
        pending.sort_by_cached_key(|it| it.resource.meta.age());
        pending.into_iter().map(|it| (it.name(), self.needs(it, options))).collect()
    }

    /// The Gateways and ListenerSets that may have changed lately, each with its listeners.
    pub(crate) fn revised_owners(
        &self,
    ) -> impl Iterator<Item = (&ObjectRef, impl Iterator<Item = &Listener>)> {
        let owners =
            self.due.iter().filter(|it| matches!(it.kind, Kind::Gateway | Kind::ListenerSet));
        owners.map(|owner| {
            let listeners = self.gateway_of(owner).and_then(|it| it.listeners_of(owner));
            (owner, listeners.into_iter().flatten().map(|(_, listener)| listener))
        })
    }

    /// What is wrong with the rules of a route, whichever Gateway it attaches to.
    pub(crate) fn examine_rules(
        &mut self,
        route: &Resource<RouteSpec>,
        context: &mut Context<'_>,
    ) -> Vec<Finding> {
        let compiler = Compiler::new(route, &self.policies, &mut self.extensions, context);
        compiler.run(&Identity::None).findings
    }

    /// The objects whose absence would cause `finding`, although it does not name them.
    pub(crate) fn indirect_causes(&self, finding: &Finding) -> Vec<ObjectRef> {
        const DATA: &[Kind] = &[Kind::Secret, Kind::ConfigMap, Kind::ReferenceGrant];
        let used = |user: &ObjectRef, kinds: &[Kind]| -> Vec<_> {
            let all = self.used.get(user).into_iter().flatten();
            all.filter(|it| kinds.contains(&it.kind)).cloned().collect()
        };
        let own = &finding.object;
        let owner = self.gateway_of(own).map_or(own, |it| &it.resource.meta.object);
        let parents = || self.routes.get(own).into_iter().flat_map(|route| &route.parents);
        let is_kept_out = |problem: &Problem| problem.reason() == "NotAllowedByListeners";
        match (&*finding.field, finding.value.split_once('/')) {
            ("listeners" | "tls.frontend", _) | ("caCertificateRefs", None) => {
                [used(own, DATA), used(owner, DATA)].concat()
            }
            ("parentRef", _) => used(own, &[Kind::NamespaceLabels]),
            ("parentRefs", _)
                if parents().any(|it| it.listeners.as_ref().is_err_and(is_kept_out)) =>
            {
                used(own, &[Kind::NamespaceLabels])
            }
            ("parentRefs", _) | (_, None) => Vec::new(),
            (field, Some((namespace, name)))
                if field.ends_with("Ref") || field.ends_with("Refs") =>
            {
                let is_foreign = namespace != own.name.namespace();
                let grants = is_foreign.then(|| super::grants_of(namespace));
                let service = Name::new(namespace, name);
                let policies = self.policies.of_service(&service);
                let policies =
                    policies.filter(|_| field == "backendRefs" && finding.cause.code().is_none());
                let data =
                    policies.flat_map(|it| used(&ObjectRef::new(Kind::BackendTLSPolicy, it), DATA));
                grants.into_iter().chain(data).collect()
            }
            _ => Vec::new(),
        }
    }
}
