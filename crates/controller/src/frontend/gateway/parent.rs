//! A Gateway with its ListenerSets: the parents that routes attach to.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rustls::sign::CertifiedKey;

use super::listener::{ClientCheck, Listener, Protocol};
use super::placement::{Binding, Placement};
use super::ports::{Port, Templates};
use super::problem::Problem;
use super::references::{Namespaces, References};
use crate::frontend::Context;
use crate::objects::gateway::{ClassSpec, GatewaySpec, ListenerSetSpec, ListenerSpec};
use crate::objects::{Kind, Name, ObjectRef, Resource};
use crate::status::PortKey;

/// The class that files may name without defining it.
const BUILT_IN_CLASS: &str = "hawsepipe";

/// The certificate that a Gateway shows to backends.
#[derive(Debug, Clone, Default)]
pub(super) enum Identity {
    #[default]
    None,
    Key(Arc<CertifiedKey>),
    Broken(Problem),
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Key(own), Self::Key(theirs)) => Arc::ptr_eq(own, theirs),
            (Self::Broken(own), Self::Broken(theirs)) => own == theirs,
            _ => false,
        }
    }
}

/// A Gateway of one of our classes.
#[derive(Debug)]
pub(crate) struct Gateway {
    pub(crate) resource: Arc<Resource<GatewaySpec>>,
    /// Why it is not accepted, whatever its listeners are.
    pub(super) refusal: Option<Problem>,
    pub(super) placement: Result<Placement, Problem>,
    pub(super) identity: Identity,
    /// Its own listeners, and then those of each set that it allows, oldest first.
    pub(crate) listeners: Vec<Listener>,
    /// Where the listeners of the Gateway and of each allowed set are in `listeners`.
    owners: HashMap<ObjectRef, Range<usize>>,
    /// The sets that name it, allowed or not.
    pub(super) sets: Vec<Arc<Resource<ListenerSetSpec>>>,
    pub(super) ports: BTreeMap<PortKey, Port>,
    pub(crate) bindings: BTreeMap<PortKey, Binding>,
    /// The HTTPS listeners that share a port and some names with another.
    pub(super) overlapping: HashSet<usize>,
    /// The listeners whose routes have changed since their hosts were built.
    pub(super) dirty: HashSet<usize>,
}

/// Why a class of ours is not accepted.
pub(super) fn class_refusal(class: &ClassSpec) -> Option<Problem> {
    let name = &class.parameters_ref.as_ref()?.name;
    let cause = "of the GatewayClass is not supported, since flags and settings configure Gateways";
    Some(Problem::new("InvalidParameters", "parametersRef", name, cause))
}

impl Gateway {
    /// `None` unless it is of one of our classes. `sets` are the ListenerSets that name it.
    pub(super) fn of(
        resource: Arc<Resource<GatewaySpec>>,
        mut sets: Vec<Arc<Resource<ListenerSetSpec>>>,
        references: &mut References<'_>,
        templates: &Templates,
        context: &Context<'_>,
    ) -> Option<Self> {
        let (spec, options) = (&resource.spec, context.options);
        let class_name = Name::new("", &spec.gateway_class_name);
        references.note(Kind::GatewayClass, &class_name);
        let of_class = match context.objects.resource::<ClassSpec>(Kind::GatewayClass, &class_name)
        {
            Some(class) if *class.spec.controller_name == options.gateway.controller_name => {
                class_refusal(&class.spec)
            }
            None if options.standalone && class_name.name() == BUILT_IN_CLASS => None,
            _ => return None,
        };
        let of_parameters = spec.infrastructure.parameters_ref.as_ref().map(|it| {
            Problem::new(
                "InvalidParameters",
                "infrastructure.parametersRef",
                &it.name,
                "is not supported",
            )
        });
        let addresses = Placement::addresses(spec);
        let refusal = of_class.or(of_parameters).or(addresses.as_ref().err().cloned());
        let identity =
            spec.tls.backend.client_certificate_ref.as_ref().map_or(Identity::None, |it| {
                let loaded = references.certificate(
                    "clientCertificateRef",
                    it,
                    "InvalidClientCertificateRef",
                );
                loaded.map_or_else(Identity::Broken, |certificate| {
                    Identity::Key(Arc::clone(&certificate.key))
                })
            });
        sets.sort_by_key(|set| set.meta.age());
        let mut gateway = Self {
            placement: match &refusal {
                Some(problem) => Err(problem.as_reason("Invalid")),
                None => Placement::of(
                    &resource.meta.object.name,
                    addresses.unwrap_or_default(),
                    options,
                ),
            },
            refusal,
            identity,
            listeners: Vec::new(),
            owners: HashMap::default(),
            sets,
            ports: BTreeMap::new(),
            bindings: BTreeMap::new(),
            overlapping: HashSet::default(),
            dirty: HashSet::default(),
            resource,
        };
        gateway.add_listeners(references, templates, context);
        gateway.find_overlaps();
        Some(gateway)
    }

    fn find_overlaps(&mut self) {
        let is_https =
            |listener: &Listener| listener.holds_name && listener.protocol == Some(Protocol::Https);
        for listener in self.listeners.iter().filter(|it| is_https(it)) {
            let covering = self
                .ports
                .get(&listener.port_key())
                .into_iter()
                .flat_map(|it| it.covering(&listener.hostname));
            let covering: Vec<_> =
                covering.filter(|&at| self.listeners.get(at).is_some_and(is_https)).collect();
            self.overlapping.extend(covering.iter().filter(|_| covering.len() > 1));
        }
    }

    fn add_listeners(
        &mut self,
        references: &mut References<'_>,
        templates: &Templates,
        context: &Context<'_>,
    ) {
        let (resource, sets) = (Arc::clone(&self.resource), self.sets.clone());
        let (spec, own) = (&resource.spec, &resource.meta.object);
        let allowed = Namespaces::of(&spec.allowed_listeners.namespaces, Namespaces::None);
        let allowed = allowed.unwrap_or(Namespaces::None);
        let mut owners = vec![(own, &spec.listeners)];
        for set in &sets {
            let object = &set.meta.object;
            if references.admits(&allowed, own.name.namespace(), object.name.namespace()) {
                owners.push((object, &set.spec.listeners));
            }
        }
        let mut checks = HashMap::default();
        for (owner, specs) in owners {
            // A set has none of its Gateway's grants.
            let mut of_owner = References::of(owner, context.objects);
            let listener = |it: &ListenerSpec| {
                let check = checks.entry(it.port).or_insert_with(|| {
                    spec.tls.frontend.validation(it.port).map(|it| ClientCheck::of(it, references))
                });
                Listener::of(it, check.as_ref(), &mut of_owner, context.config)
            };
            let listeners = specs.iter().map(listener).collect();
            references.used.append(&mut of_owner.used);
            self.add_of_owner(owner, listeners, templates, context);
        }
    }

    /// A listener loses to those of earlier owners. Of one owner's, all that conflict lose.
    fn add_of_owner(
        &mut self,
        owner: &ObjectRef,
        mut listeners: Vec<Listener>,
        templates: &Templates,
        context: &Context<'_>,
    ) {
        let lose = |listeners: &mut Vec<Listener>, conflicts: Vec<Option<Problem>>| {
            for (listener, conflict) in listeners.iter_mut().zip(conflicts) {
                if listener.holds_name && conflict.is_some() {
                    (listener.refusal, listener.is_conflicted, listener.holds_name) =
                        (conflict, true, false);
                }
            }
        };
        let with_earlier = listeners.iter().map(|listener| {
            let rival = self.ports.get(&listener.port_key())?.rival(&listener.hostname)?;
            listener.conflict_with(self.listeners.get(rival)?)
        });
        let conflicts = with_earlier.collect();
        lose(&mut listeners, conflicts);
        let with_siblings = listeners.iter().map(|listener| {
            let mut others =
                listeners.iter().filter(|it| it.holds_name && !std::ptr::eq(*it, listener));
            others.find_map(|other| listener.conflict_with(other))
        });
        let conflicts = with_siblings.collect();
        lose(&mut listeners, conflicts);

        let start = self.listeners.len();
        for (position, mut listener) in (start..).zip(listeners) {
            if let Some(protocol) = listener.protocol.filter(|_| listener.holds_name) {
                let kind = protocol.listener_kind();
                let shares = self
                    .placement
                    .as_ref()
                    .is_ok_and(|it| it.shares(kind, listener.port, context.options));
                let port = self
                    .ports
                    .entry(listener.port_key())
                    .or_insert_with(|| Port::new(kind, shares, templates));
                port.add(&listener.hostname, position);
                listener.attached.touch(&listener.hostname);
                self.dirty.insert(position);
            }
            self.listeners.push(listener);
        }
        self.owners.insert(owner.clone(), start..self.listeners.len());
    }

    pub(crate) fn name(&self) -> &Name {
        &self.resource.meta.object.name
    }

    /// The listeners of the Gateway itself or of a set, with their positions; `None` for a set that
    /// is not allowed.
    pub(super) fn listeners_of(
        &self,
        owner: &ObjectRef,
    ) -> Option<impl Iterator<Item = (usize, &Listener)> + Clone + use<'_>> {
        let range = self.owners.get(owner)?;
        Some(range.clone().zip(self.listeners.get(range.clone())?))
    }

    /// Builds the hosts whose routes have changed. Gives the routes that have begun or ceased to
    /// conflict with others because of that.
    pub(super) fn settle(
        &mut self,
        templates: &Templates,
        context: &Context<'_>,
    ) -> Vec<ObjectRef> {
        let mut affected = Vec::new();
        for position in std::mem::take(&mut self.dirty) {
            let Some(listener) = self.listeners.get_mut(position) else { continue };
            let names = listener.attached.take_dirty(&mut affected);
            if let Some(port) =
                self.ports.get_mut(&listener.port_key()).filter(|_| listener.holds_name)
            {
                port.settle(listener, position, &names, templates, &context.config.delegations);
            }
        }
        affected
    }
}
