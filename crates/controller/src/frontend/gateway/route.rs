//! Attaching a route to the listeners of its parents.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attached::Hostnames;
use super::listener::Listener;
use super::parent::Gateway;
use super::ports::own_host;
use super::problem::Problem;
use super::references::References;
use super::rules::Compiled;
use crate::frontend::Context;
use crate::frontend::delegations::NOT_DELEGATED;
use crate::frontend::hostnames::intersection;
use crate::frontend::ingress::prepare::is_host;
use crate::objects::gateway::{ListenerSetSpec, Reference, RouteSpec};
use crate::objects::{Age, Kind, Name, ObjectRef, Resource};

/// A route that names at least one parent of ours.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) resource: Arc<Resource<RouteSpec>>,
    pub(crate) parents: Box<[Parent]>,
    /// The host names that it may not have, on parents that serve it under other names.
    pub(super) left_out: Box<[Problem]>,
}

/// One of a route's `parentRefs`.
#[derive(Debug)]
pub(crate) struct Parent {
    /// Its position among them.
    pub(super) position: usize,
    pub(crate) gateway: Name,
    pub(crate) compiled: Arc<Compiled>,
    /// The ids of the Gateway's listeners that take the route.
    pub(crate) listeners: Result<Box<[usize]>, Problem>,
}

/// The Gateway behind a parent of ours, and that parent.
pub(super) fn find_parent(
    reference: &Reference,
    gateways: &BTreeMap<Name, Gateway>,
    references: &mut References<'_>,
) -> Option<(Name, ObjectRef)> {
    let kind = reference.kind_among(&[Kind::Gateway, Kind::ListenerSet])?;
    let name = references.objects.shared_name(kind, reference.target(&references.from.name));
    references.note(kind, &name);
    let gateway = match kind {
        Kind::Gateway => name.clone(),
        _ => parent_of(&*references.objects.resource(kind, &name)?)?,
    };
    Some((gateways.get(&gateway)?.name().clone(), ObjectRef::new(kind, &name)))
}

/// The Gateway that a ListenerSet names.
pub(super) fn parent_of(set: &Resource<ListenerSetSpec>) -> Option<Name> {
    let parent = &set.spec.parent_ref;
    parent.kind_among(&[Kind::Gateway]).map(|_| parent.target(&set.meta.object.name))
}

/// The listeners of `parent` that take a route, each with those of its host names that it serves.
/// If there are any, the names that the route may not have are added to `left_out`.
pub(super) fn choose_listeners(
    route: &Resource<RouteSpec>,
    reference: &Reference,
    (gateway, parent): (&Gateway, &ObjectRef),
    context: &Context<'_>,
    references: &mut References<'_>,
    left_out: &mut BTreeMap<String, Problem>,
) -> Result<Vec<(usize, Hostnames)>, Problem> {
    let (own, delegations) = (&route.meta.object, &context.config.delegations);
    let refuse = |reason, cause: &str| Problem::new(reason, "parentRefs", &parent.name, cause);
    let all = gateway.listeners_of(parent).ok_or_else(|| {
        refuse("NoMatchingParent", "is a ListenerSet that its Gateway does not allow")
    })?;
    let is_named = |(_, it): &(usize, &Listener)| {
        reference.section_name.as_ref().is_none_or(|name| *name == it.name)
            && reference.port.is_none_or(|port| port == it.port)
    };
    let mut listeners: Vec<_> = all.filter(is_named).collect();
    if listeners.is_empty() {
        return Err(refuse("NoMatchingParent", "has no listener with that sectionName and port"));
    }
    listeners.retain(|(_, it)| {
        it.kinds.contains(&own.kind)
            && references.admits(&it.namespaces, parent.name.namespace(), own.name.namespace())
    });
    if listeners.is_empty() {
        return Err(refuse(
            "NotAllowedByListeners",
            "has no listener that allows this kind of route from this namespace",
        ));
    }
    let (names, mut faults) = hostnames(route);
    if names.is_empty()
        && let Some(fault) = faults.pop()
    {
        return Err(fault);
    }
    let (mut chosen, mut foreign) = (Vec::new(), BTreeMap::new());
    for (id, listener) in listeners {
        let is_served = |name: &&Arc<str>| {
            let Some(common) = intersection(name, &listener.hostname) else { return false };
            if common.is_empty()
                && context.options.disable_catch_all
                && gateway.shares_port_of(listener)
            {
                let cause = "is empty, which --disable-catch-all forbids on the Ingresses' ports";
                foreign.insert(
                    String::new(),
                    Problem::new("NotAllowedByListeners", "hostnames", "", cause),
                );
                return false;
            }
            // A TLSRoute cannot leave out some of the names within its wildcard.
            let is_own = delegations.permits(common, own.name.namespace())
                && (own.kind != Kind::TLSRoute
                    || delegations
                        .foreign_within(common, &[own.name.namespace()])
                        .next()
                        .is_none());
            if !is_own {
                let problem =
                    Problem::new("NotAllowedByListeners", "hostnames", common, NOT_DELEGATED);
                foreign.insert(common.to_owned(), problem);
            }
            is_own
        };
        let served: Hostnames = names.iter().filter(is_served).cloned().collect();
        chosen.extend((!served.is_empty()).then_some((id, served)));
    }
    if chosen.is_empty() {
        let disjoint = || {
            refuse("NoMatchingListenerHostname", "has no listener for any of the route's hostnames")
        };
        return Err(foreign.into_values().next().unwrap_or_else(disjoint));
    }
    left_out.extend(foreign);
    Ok(chosen)
}

/// A route's host names in lower case, or the empty one if it has none; and the faults of the invalid ones.
pub(super) fn hostnames(route: &Resource<RouteSpec>) -> (Vec<Arc<str>>, Vec<Problem>) {
    let has_hosts = !matches!(route.meta.object.kind, Kind::TCPRoute | Kind::UDPRoute);
    let name = |written: &str| match written.to_ascii_lowercase() {
        _ if !has_hosts => {
            Err(Problem::unsupported("hostnames", written, "does not fit this kind of route"))
        }
        name if name.is_empty() || !is_host(&name) => {
            Err(Problem::unsupported("hostnames", written, "is not a host name"))
        }
        name => Ok(name.into()),
    };
    if route.spec.hostnames.is_empty() {
        return (vec![Arc::default()], Vec::new());
    }
    let all = || route.spec.hostnames.iter().map(|it| name(it));
    (all().flatten().collect(), all().filter_map(Result::err).collect())
}

impl Route {
    /// Its compiled rules, once for each certificate that its Gateways show to backends.
    pub(crate) fn variants(&self) -> impl Iterator<Item = &Arc<Compiled>> {
        let all = || self.parents.iter().map(|parent| &parent.compiled);
        all()
            .enumerate()
            .filter(move |(at, it)| !all().take(*at).any(|earlier| Arc::ptr_eq(earlier, it)))
            .map(|(_, it)| it)
    }
}

impl Parent {
    /// The listeners that take the route.
    pub(crate) fn attached<'a>(&self, gateway: &'a Gateway) -> impl Iterator<Item = &'a Listener> {
        self.listeners.iter().flatten().filter_map(|&id| gateway.listener(id))
    }

    /// Why the route is not accepted here.
    pub(super) fn refusal(&self, route: &Age, gateway: &Gateway) -> Option<Problem> {
        if let Some(problem) = self.listeners.as_ref().err().or(self.compiled.refusal()) {
            return Some(problem.clone());
        }
        let has_lost = self.attached(gateway).all(|listener| listener.attached.has_lost_all(route));
        self.conflict(route, gateway).filter(|_| has_lost)
    }

    /// Present if a route of the other kind has one of the route's names.
    pub(super) fn conflict(&self, route: &Age, gateway: &Gateway) -> Option<Problem> {
        let mut lost = self.attached(gateway).flat_map(|it| it.attached.lost_names(route));
        let (host, Age { name, kind, .. }) = lost.next()?;
        let cause = format!("belongs to the older {} {name} on the same listener", kind.name());
        Some(Problem::new("HostnameConflict", "hostnames", host, cause))
    }

    /// Present if a rule has a `server-snippet` that one of the route's hosts does not get.
    pub(super) fn overruled_snippet(&self, route: &Age, gateway: &Gateway) -> Option<Problem> {
        self.compiled.host_snippets().next()?;
        let is_overruled = |listener: &Listener, name: &str| {
            let applied = own_host(listener, name).and_then(|it| it.snippet.as_ref());
            listener.attached.of_name(name).any(|(it, _, has_lost)| it == route && !has_lost)
                && self.compiled.host_snippets().any(|wanted| Some(wanted) != applied)
        };
        let name = self.attached(gateway).find_map(|listener| {
            listener.attached.names_of(route).iter().find(|name| is_overruled(listener, name))
        })?;
        let cause = format!(
            "does not apply to {name}, where the first server-snippet or app-root in the namespace of the oldest route counts"
        );
        Some(Problem::new("InvalidExtension", "server-snippet", "", cause))
    }
}
