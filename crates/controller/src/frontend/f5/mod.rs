//! The front end for F5's NGINX Ingress Controller: Ingresses in its dialect, and its custom resources.
//!
//! [`read`] checks each object by itself and makes a [`Document`] of it. [`build`] then makes each
//! [`Unit`], which is a host or a TCP or UDP listener, from the documents that name it. A change
//! reads only the objects that changed, and builds only the units that name them or looked them up.

mod build;
pub(crate) mod class;
mod copies;
pub(crate) mod defaults;
pub(crate) mod model;
pub(crate) mod policy;
mod ports;
mod read;
mod reports;
pub(crate) mod secret_types;
pub(crate) mod settings;
#[cfg(test)]
mod tests;
pub(crate) mod views;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub(crate) use self::build::Outline;
use self::build::{Built, Shared};
use self::model::Document;
use self::ports::Ports;
use super::Context;
use super::contribution::Routing;
use super::multimap::MultiMap;
use crate::finding::{Stage, Unit};
use crate::objects::f5::KINDS;
use crate::objects::{Changes, Kind, Name, ObjectRef, Objects};

/// The front end. It remembers enough of each build to make the next one quickly.
#[derive(Debug, Default)]
pub(crate) struct Builder {
    /// The serial number of the last build's settings; `None` if it panicked, or there was none.
    config_serial: Option<u64>,
    documents: HashMap<ObjectRef, Document>,
    /// The objects that name each unit.
    members: MultiMap<Unit, ObjectRef>,
    units: HashMap<Unit, Built>,
    /// The units that have looked up each Policy, Secret and Service.
    users: MultiMap<ObjectRef, Unit>,
    /// The Ingresses that ask for each further port, without and with TLS.
    port_users: MultiMap<(u16, bool), ObjectRef>,
    shared: Shared,
    ports: Ports,
    /// The objects whose status may be out of date.
    due: HashSet<ObjectRef>,
    /// The objects that had or have a certificate in a unit of the last build.
    revised: HashSet<ObjectRef>,
    /// The names of the hosts that the last build has made or removed.
    pub(crate) changed_hosts: Vec<Arc<str>>,
}

impl Builder {
    /// A front end whose hosts keep what they were built from.
    pub(crate) fn with_outlines() -> Self {
        let mut builder = Self::default();
        builder.shared.keeps_outlines = true;
        builder
    }

    /// Catches up with `changes`, and says whether its part of the table has changed. `ingresses`
    /// is the Ingress front end's part, and `is_new` says whether that has changed.
    pub(crate) fn advance(
        &mut self,
        context: &mut Context<'_>,
        changes: &Changes,
        ingresses: &Routing,
        is_new: bool,
    ) -> bool {
        let serial = Some(context.config.serial);
        let is_total = self.config_serial.take() != serial || changes.selection;
        let of_kind = |kind| move |name| ObjectRef::new(kind, name);
        let mut touched: HashSet<_> =
            changes.resources.iter().filter(|it| KINDS.contains(&it.kind)).cloned().collect();
        touched.extend(changes.ingress_names.iter().map(of_kind(Kind::Ingress)));
        let mut stale = HashSet::default();
        if is_total {
            let kinds = KINDS.into_iter().chain([Kind::Ingress]);
            touched.extend(kinds.flat_map(|kind| context.objects.names(kind).map(of_kind(kind))));
            touched.extend(self.documents.keys().cloned());
            stale.extend(self.units.keys().cloned());
            stale.extend(context.options.f5.is_replaced.then(|| Unit::Host(Arc::default())));
            self.shared.renew();
        } else if is_new {
            let names = ingresses.hosts.changed.iter().map(|name| Unit::Host(Arc::clone(name)));
            stale.extend(names.filter(|unit| self.units.contains_key(unit)));
        }
        let services = changes.service_specs.iter().map(of_kind(Kind::Service));
        let slices = changes.services.iter().map(of_kind(Kind::EndpointSlice));
        let pods = changes
            .pod_namespaces
            .iter()
            .map(|it| build::pods_of(it))
            .chain(changes.permissions.then(build::any_pods));
        for namespace in &changes.pod_namespaces {
            context.backends.refresh_selected(namespace, context.objects);
        }
        let named = touched.iter().chain(&changes.data).cloned();
        for object in named.chain(services).chain(slices).chain(pods) {
            stale.extend(self.users.get(&object).cloned());
        }
        let mut has_changed = false;
        for object in touched {
            has_changed |= self.read(object, &mut stale, context);
        }
        let written = changes
            .statuses
            .iter()
            .map(of_kind(Kind::Ingress))
            .chain(changes.resource_statuses.iter().cloned());
        self.due.extend(written.filter(|object| self.documents.contains_key(object)));
        has_changed |= !stale.is_empty();
        self.build(stale, ingresses, context);
        self.config_serial = serial;
        has_changed
    }

    /// Replaces the document of `object`, and says whether anything may follow from that.
    fn read(
        &mut self,
        object: ObjectRef,
        stale: &mut HashSet<Unit>,
        context: &mut Context<'_>,
    ) -> bool {
        let earlier = self.documents.remove(&object);
        let (document, findings) = read::document(&object, earlier.as_ref(), context);
        if earlier.is_none() && document.is_none() && object.kind == Kind::Ingress {
            return false;
        }
        for (version, is_current) in [(&earlier, false), (&document, true)] {
            for unit in version.iter().flat_map(Document::units) {
                self.members.set(unit.clone(), &object, is_current);
                stale.insert(unit);
            }
            for (port, is_tls) in version.iter().flat_map(Document::ports) {
                self.port_users.set((port, is_tls), &object, is_current);
                // Which protocol the port speaks may change only if both are asked for.
                if self.port_users.get(&(port, !is_tls)).next().is_some() {
                    let users =
                        [false, true].into_iter().flat_map(|it| self.port_users.get(&(port, it)));
                    stale.extend(
                        users.filter_map(|it| self.documents.get(it)).flat_map(Document::units),
                    );
                }
            }
        }
        context.ledger.set(Stage::Resource(object.clone()), findings);
        self.due.insert(object.clone());
        self.documents.extend(document.map(|document| (object, document)));
        true
    }

    fn build(&mut self, stale: HashSet<Unit>, ingresses: &Routing, context: &mut Context<'_>) {
        // Replaced units are kept until the end, so that their backends and counters survive for
        // the units that are built after them.
        let mut discarded = Vec::new();
        self.revised.clear();
        self.changed_hosts = stale.iter().filter_map(Unit::host).cloned().collect();
        for unit in stale {
            let mut members: Vec<_> =
                self.members.get(&unit).filter_map(|it| self.documents.get(it)).collect();
            members.sort_by(|a, b| a.age().cmp(&b.age()));
            let inputs = build::Inputs {
                unit: &unit,
                members: &members,
                documents: &self.documents,
                port_users: &self.port_users,
                ingresses: &ingresses.hosts,
            };
            let (built, findings) = build::unit(inputs, &mut self.shared, context).unzip();
            let earlier = self.units.remove(&unit);
            for (version, is_current) in [(&earlier, false), (&built, true)] {
                let Some(version) = version else { continue };
                version
                    .used
                    .iter()
                    .for_each(|object| self.users.set(object.clone(), &unit, is_current));
                self.due.extend(version.outcomes.keys().cloned());
                self.revised.extend(version.certificates.iter().map(|it| it.owner.clone()));
                self.ports.set(&unit, &version.served, is_current, &self.shared);
            }
            if let Some(earlier) = &earlier {
                context.backends.release(&earlier.services);
            }
            discarded.extend(earlier);
            context.ledger.set(Stage::F5(unit.clone()), findings.unwrap_or_default());
            self.units.extend(built.map(|built| (unit, built)));
        }
        if !discarded.is_empty() {
            drop(discarded);
            self.shared.sweep();
        }
    }

    /// The Secrets that were looked for and are not there.
    pub(crate) fn absent(&self, objects: &Objects) -> impl Iterator<Item = (Kind, Name)> {
        let secrets =
            self.units.values().flat_map(|built| &built.used).filter(|it| it.kind == Kind::Secret);
        secrets.filter(|it| objects.secret(&it.name).is_none()).map(|it| (it.kind, it.name.clone()))
    }

    /// Whether `object` is of our class.
    pub(crate) fn has(&self, object: &ObjectRef) -> bool {
        self.documents.contains_key(object)
    }
}
