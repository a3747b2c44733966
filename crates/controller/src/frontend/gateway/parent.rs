//! A Gateway with its ListenerSets: the parents that routes attach to.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rustls::sign::CertifiedKey;

use super::attached::Attached;
use super::listener::{ClientCheck, Listener, Protocol};
use super::placement::{Binding, Placement};
use super::ports::{Port, Templates};
use super::problem::Problem;
use super::references::{Namespaces, References};
use crate::frontend::Context;
use crate::objects::gateway::{ClassSpec, GatewaySpec, ListenerSetSpec, ListenerSpec};
use crate::objects::{Age, Kind, Name, ObjectRef, Resource};
use crate::status::PortKey;

/// The GatewayClass that the chart installs. Manifest files may name it without defining it.
pub(crate) const BUILT_IN_CLASS: &str = "hawsepipe";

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
    /// The namespaces whose sets it takes.
    allowed_sets: Namespaces,
    /// Its own listeners and those of its sets, each under an id that no later one gets.
    listeners: BTreeMap<usize, Box<Listener>>,
    next_id: usize,
    /// The Gateway itself, and each set that it allows.
    owners: HashMap<ObjectRef, Owner>,
    /// The listeners that have lost to others.
    conflicted: HashSet<usize>,
    /// How each port that asks for client certificates checks them.
    checks: HashMap<u16, ClientCheck>,
    pub(super) ports: BTreeMap<PortKey, Port>,
    pub(crate) bindings: BTreeMap<PortKey, Binding>,
    /// The HTTPS listeners that share a port and some names with another.
    pub(super) overlapping: HashSet<usize>,
    /// The listeners whose routes have changed since their hosts were built.
    pub(super) dirty: HashSet<usize>,
}

/// A Gateway or a ListenerSet, as what declares listeners.
#[derive(Debug)]
struct Owner {
    /// `None` for the Gateway, which comes before all sets.
    age: Option<Age>,
    ids: Range<usize>,
}

/// What came of changing one set in place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SetChange {
    Done,
    /// The change affects other sets. The Gateway is left half changed, and must be built from nothing.
    NeedsRebuild,
}

/// Why a class of ours is not accepted.
pub(super) fn class_refusal(class: &ClassSpec) -> Option<Problem> {
    let name = &class.parameters_ref.as_ref()?.name;
    let cause = "of the GatewayClass is not supported, since flags and settings configure Gateways";
    Some(Problem::new("InvalidParameters", "parametersRef", name, cause))
}

impl Gateway {
    /// `None` unless it is of one of our classes. `sets` are the ListenerSets that name it, oldest
    /// first. Each has references of its own, since a set has none of its Gateway's grants.
    pub(super) fn of(
        resource: &Arc<Resource<GatewaySpec>>,
        sets: &mut [(References<'_>, Arc<Resource<ListenerSetSpec>>)],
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
        let allowed_sets = Namespaces::of(&spec.allowed_listeners.namespaces, Namespaces::None);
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
            allowed_sets: allowed_sets.unwrap_or(Namespaces::None),
            listeners: BTreeMap::new(),
            next_id: 0,
            owners: HashMap::default(),
            conflicted: HashSet::default(),
            checks: HashMap::default(),
            ports: BTreeMap::new(),
            bindings: BTreeMap::new(),
            overlapping: HashSet::default(),
            dirty: HashSet::default(),
            resource: Arc::clone(resource),
        };
        gateway.load_checks(&spec.listeners, references);
        let own = gateway.read(&spec.listeners, references, context);
        gateway.add(&resource.meta.object, None, own, templates, context);
        for (of_set, set) in sets {
            if gateway.allows(of_set) {
                gateway.load_checks(&set.spec.listeners, references);
                let listeners = gateway.read(&set.spec.listeners, of_set, context);
                gateway.add(&set.meta.object, Some(set.meta.age()), listeners, templates, context);
            }
        }
        gateway.find_overlaps();
        Some(gateway)
    }

    /// Adds a set that it does not have. `references` are those of the set.
    pub(super) fn insert_set(
        &mut self,
        set: &Resource<ListenerSetSpec>,
        references: &mut References<'_>,
        templates: &Templates,
        context: &Context<'_>,
    ) -> SetChange {
        if !self.allows(references) {
            return SetChange::Done;
        }
        let (specs, age) = (&set.spec.listeners, set.meta.age());
        let lacks_check = |it: &ListenerSpec| {
            self.resource.spec.tls.frontend.validation(it.port).is_some()
                && !self.checks.contains_key(&it.port)
        };
        let listeners = self.read(specs, references, context);
        if specs.iter().any(lacks_check)
            || listeners.iter().any(|it| self.has_younger_rival(it, Some(&age)))
        {
            return SetChange::NeedsRebuild;
        }
        let first = self.next_id;
        self.add(&set.meta.object, Some(age), listeners, templates, context);
        for (_, listener) in self.listeners.range(first..).filter(|(_, it)| it.holds_name) {
            if let Some(port) = self.ports.get_mut(&listener.port_key()) {
                port.note_moved(&listener.hostname);
            }
        }
        SetChange::Done
    }

    /// Removes the listeners of a set, if it has any.
    pub(super) fn remove_set(&mut self, set: &ObjectRef) -> SetChange {
        let Some(Owner { age, ids }) = self.owners.remove(set) else { return SetChange::Done };
        for id in ids {
            let Some(listener) = self.listeners.remove(&id) else { continue };
            self.conflicted.remove(&id);
            let port = self.ports.get_mut(&listener.port_key()).filter(|_| listener.holds_name);
            if port.is_some_and(|port| !port.remove(&listener, id))
                || self.has_younger_rival(&listener, age.as_ref())
            {
                return SetChange::NeedsRebuild;
            }
        }
        SetChange::Done
    }

    /// Whether `listener`, whose owner has this `age`, may conflict with a listener of a younger set.
    fn has_younger_rival(&self, listener: &Listener, age: Option<&Age>) -> bool {
        let port = self.ports.get(&listener.port_key());
        let holders = port.into_iter().flat_map(|it| [it.rival(&listener.hostname), it.first()]);
        let holders = holders.flatten().filter_map(|id| self.listener(id));
        let losers = self.conflicted.iter().filter_map(|&id| self.listener(id));
        let mut rivals = holders.chain(losers.filter(|it| it.conflict_with(listener).is_some()));
        rivals.any(|it| self.owners.get(&it.owner).is_some_and(|it| it.age.as_ref() > age))
    }

    /// Whether it takes the set whose `references` these are.
    fn allows(&self, references: &mut References<'_>) -> bool {
        let set = references.from.name.clone();
        references.admits(&self.allowed_sets, self.name().namespace(), set.namespace())
    }

    /// Loads the CAs for the ports of `specs`. `references` are those of the Gateway.
    fn load_checks(&mut self, specs: &[ListenerSpec], references: &mut References<'_>) {
        for spec in specs {
            if let Some(wanted) = self.resource.spec.tls.frontend.validation(spec.port) {
                self.checks.entry(spec.port).or_insert_with(|| ClientCheck::of(wanted, references));
            }
        }
    }

    /// The listeners of the owner whose `references` these are.
    fn read(
        &self,
        specs: &[ListenerSpec],
        references: &mut References<'_>,
        context: &Context<'_>,
    ) -> Vec<Listener> {
        let listener = |it: &ListenerSpec| {
            Listener::of(it, self.checks.get(&it.port), references, context.config)
        };
        specs.iter().map(listener).collect()
    }

    /// Finds the listeners that overlap, and gives the owners of those that have begun or ceased to.
    pub(super) fn find_overlaps(&mut self) -> Vec<ObjectRef> {
        let is_https =
            |listener: &Listener| listener.holds_name && listener.protocol == Some(Protocol::Https);
        let mut overlapping = HashSet::default();
        for listener in self.listeners().filter(|it| is_https(it)) {
            let covering = self
                .ports
                .get(&listener.port_key())
                .into_iter()
                .flat_map(|it| it.covering(&listener.hostname));
            let covering: Vec<_> =
                covering.filter(|&id| self.listener(id).is_some_and(is_https)).collect();
            overlapping.extend(covering.iter().copied().filter(|_| covering.len() > 1));
        }
        let earlier = std::mem::replace(&mut self.overlapping, overlapping);
        let changed = earlier.symmetric_difference(&self.overlapping);
        changed.filter_map(|&id| Some(self.listener(id)?.owner.clone())).collect()
    }

    /// A listener loses to those that are there already. Of one owner's, all that conflict lose.
    fn add(
        &mut self,
        owner: &ObjectRef,
        age: Option<Age>,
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
            listener.conflict_with(self.listener(rival)?)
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

        let ids = self.next_id..self.next_id + listeners.len();
        for (id, mut listener) in ids.clone().zip(listeners) {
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
                port.add(&listener.hostname, id);
                listener.attached.touch(&listener.hostname);
                self.dirty.insert(id);
            }
            self.conflicted.extend(listener.is_conflicted.then_some(id));
            self.listeners.insert(id, Box::new(listener));
        }
        self.next_id = ids.end;
        self.owners.insert(owner.clone(), Owner { age, ids });
    }

    pub(crate) fn listeners(&self) -> impl Iterator<Item = &Listener> {
        self.listeners.values().map(|it| &**it)
    }

    pub(super) fn listener(&self, id: usize) -> Option<&Listener> {
        self.listeners.get(&id).map(|it| &**it)
    }

    /// The routes of a listener, for changing them.
    pub(super) fn routes_of(&mut self, id: usize) -> Option<&mut Attached> {
        let listener = self.listeners.get_mut(&id)?;
        self.dirty.insert(id);
        Some(&mut listener.attached)
    }

    /// The Gateway itself, and the ListenerSets that it allows.
    pub(super) fn owners(&self) -> impl Iterator<Item = &ObjectRef> {
        self.owners.keys()
    }

    /// Whether some port still waits for the leader to allocate a private port or an address.
    pub(super) fn is_pending(&self) -> bool {
        self.bindings.values().any(|binding| *binding == Binding::Pending)
    }

    pub(crate) fn name(&self) -> &Name {
        &self.resource.meta.object.name
    }

    /// The listeners of the Gateway itself or of a set, with their ids; `None` for a set that
    /// is not allowed.
    pub(super) fn listeners_of(
        &self,
        owner: &ObjectRef,
    ) -> Option<impl Iterator<Item = (usize, &Listener)> + Clone + use<'_>> {
        Some(self.listeners.range(self.owners.get(owner)?.ids.clone()).map(|(id, it)| (*id, &**it)))
    }

    /// Builds the hosts whose routes have changed. Gives the routes that have begun or ceased to
    /// conflict with others because of that.
    pub(super) fn settle(
        &mut self,
        templates: &Templates,
        context: &Context<'_>,
    ) -> Vec<ObjectRef> {
        // This comes first, while the ports still know the names of routes that have just gone.
        for port in self.ports.values_mut() {
            port.settle_moved(|id| self.listeners.get(&id).map(|it| &**it), templates);
        }
        let mut affected = Vec::new();
        for id in std::mem::take(&mut self.dirty) {
            let Some(listener) = self.listeners.get_mut(&id) else { continue };
            let names = listener.attached.take_dirty(&mut affected);
            if let Some(port) =
                self.ports.get_mut(&listener.port_key()).filter(|_| listener.holds_name)
            {
                port.settle(listener, id, &names, templates, &context.config.delegations);
            }
        }
        affected
    }
}
