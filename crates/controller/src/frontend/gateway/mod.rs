//! The Gateway API front end.
//!
//! The result depends on the objects alone. A build looks only at the resources that have changed and
//! at those that refer to them, and builds only the hosts of those routes. A change to a Gateway or a
//! ListenerSet attaches its routes anew, but compiles none of them again.

mod attached;
mod backend_tls;
mod conflicts;
mod extensions;
pub(crate) mod incumbents;
pub(crate) mod listener;
pub(crate) mod parent;
pub(crate) mod placement;
mod ports;
mod problem;
mod references;
mod reports;
pub(crate) mod route;
pub(crate) mod rules;
mod sets;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::table::ListenerId;

use self::backend_tls::{Policies, Policy};
use self::extensions::Extensions;
use self::incumbents::Incumbents;
use self::parent::Gateway;
use self::ports::Templates;
use self::references::{References, grants_of};
use self::route::{Parent, Route};
use self::rules::{Compiled, Compiler};
use super::contribution::Routing;
use super::multimap::MultiMap;
use super::{Context, f5};
use crate::objects::gateway::{ROUTE_KINDS, RouteSpec};
use crate::objects::{Changes, Kind, Name, ObjectRef, Objects, Resource};
use crate::status::Allocations;

/// The Gateway API front end. It remembers enough of each build to make the next one quickly.
#[derive(Debug, Default)]
pub(crate) struct Builder {
    /// The settings of the last build; `None` if that has panicked, or there was none.
    config_serial: Option<u64>,
    /// The settings turn HTTP/3 on, so Services need a UDP port beside each HTTPS port.
    has_http3: bool,
    templates: Option<Templates>,
    /// The Gateways of our classes.
    pub(crate) gateways: BTreeMap<Name, Gateway>,
    pub(crate) routes: HashMap<ObjectRef, Route>,
    /// The Gateway that each ListenerSet names, and the other way round.
    set_parents: HashMap<Name, Name>,
    sets: MultiMap<Name, Name>,
    policies: Policies,
    extensions: Extensions,
    /// What each resource refers to, and the other way round.
    used: HashMap<ObjectRef, Box<[ObjectRef]>>,
    users: MultiMap<ObjectRef, ObjectRef>,
    allocations: Allocations,
    /// Present while a Gateway shares the ports of the Ingresses.
    incumbents: Option<Incumbents>,
    /// Why the proxy could not open a listener.
    failures: HashMap<ListenerId, String>,
    /// The resources whose findings may be out of date.
    revised: HashSet<ObjectRef>,
    /// The resources whose status may be out of date.
    due: HashSet<ObjectRef>,
    /// The Gateways whose Service someone has changed.
    changed_services: Vec<Name>,
}

impl Builder {
    /// Catches up with `changes`, and says whether its part of the table has changed. `ingresses` is
    /// their part, and `f5` has caught up already.
    pub(crate) fn advance(
        &mut self,
        context: &mut Context<'_>,
        changes: &Changes,
        ingresses: &Routing,
        has_new_ingresses: bool,
        f5: &f5::Builder,
    ) -> bool {
        let serial = Some(context.config.serial);
        let values = &context.config.values;
        self.has_http3 = values.use_http3 && !values.use_proxy_protocol;
        let is_total =
            self.config_serial.take() != serial || changes.selection || changes.permissions;
        let services = changes.service_specs.iter().map(|name| ObjectRef::new(Kind::Service, name));
        let mut touched: HashSet<_> =
            changes.resources.iter().chain(&changes.data).cloned().chain(services).collect();
        let grants = changes.resources.iter().filter(|it| it.kind == Kind::ReferenceGrant);
        touched.extend(grants.map(|grant| grants_of(grant.name.namespace())));
        if is_total {
            touched.extend(self.everything(context.objects));
            self.templates.take().inspect(|earlier| context.backends.release(&earlier.services));
        }
        self.due.extend(
            touched
                .iter()
                .filter(|it| it.kind == Kind::GatewayClass)
                .chain(&changes.resource_statuses)
                .cloned(),
        );
        self.note_changed_services(&changes.service_specs);

        self.revise_policies(&mut touched, context);
        let has_new_gateways = self.revise_gateways(&mut touched, context);
        let has_new_routes = self.revise_routes(&touched, context);
        self.settle(context);
        let record = context.options.gateway.allocations.as_ref();
        let record =
            record.filter(|it| is_total || touched.contains(&ObjectRef::new(Kind::ConfigMap, it)));
        if let Some(name) = record {
            self.allocations = context
                .objects
                .config_map(name)
                .map(|it| Allocations::parse(&it.data))
                .unwrap_or_default();
        }
        let has_new_ports = (has_new_gateways || has_new_ingresses || record.is_some())
            && self.place(ingresses, context.options);
        if has_new_gateways || has_new_ingresses || !f5.changed_hosts.is_empty() {
            let incumbents = || Incumbents { ingresses: ingresses.hosts.clone(), f5: f5.hosts() };
            let names = ingresses.hosts.changed.iter().filter(|_| has_new_ingresses);
            self.follow_incumbents(incumbents, names.chain(&f5.changed_hosts));
        }
        self.renew_findings(context.objects, context.ledger);
        self.config_serial = serial;
        has_new_gateways || has_new_routes || has_new_ports
    }

    /// Every resource that exists, or did at the last build.
    fn everything(&self, objects: &Objects) -> Vec<ObjectRef> {
        let kinds = [Kind::GatewayClass, Kind::Gateway, Kind::ListenerSet, Kind::BackendTLSPolicy]
            .into_iter()
            .chain(ROUTE_KINDS);
        let present =
            kinds.flat_map(|kind| objects.names(kind).map(move |name| ObjectRef::new(kind, name)));
        let policies =
            self.policies.names().map(|name| ObjectRef::new(Kind::BackendTLSPolicy, name));
        let sets = self.set_parents.keys().map(|name| ObjectRef::new(Kind::ListenerSet, name));
        present.chain(policies).chain(sets).chain(self.used.keys().cloned()).collect()
    }

    /// The resources of `kind` that have changed, or refer to something that has.
    fn affected(&self, touched: &HashSet<ObjectRef>, kind: Kind) -> HashSet<Name> {
        let all = touched.iter().flat_map(|it| self.users.get(it).chain([it]));
        all.filter(|it| it.kind == kind).map(|it| it.name.clone()).collect()
    }

    /// Replaces what `user` refers to.
    fn set_used(&mut self, user: &ObjectRef, mut targets: Vec<ObjectRef>) {
        targets.sort_unstable();
        targets.dedup();
        for earlier in self.used.remove(user).into_iter().flatten() {
            self.users.set(earlier, user, false);
        }
        for object in &targets {
            self.users.set(object.clone(), user, true);
        }
        self.used.extend((!targets.is_empty()).then(|| (user.clone(), targets.into())));
        self.revised.insert(user.clone());
    }

    /// The Secrets and ConfigMaps that were looked for and are not there.
    pub(crate) fn absent(&self, objects: &Objects) -> impl Iterator<Item = (Kind, Name)> {
        let data = self
            .used
            .values()
            .flatten()
            .filter(|it| matches!(it.kind, Kind::Secret | Kind::ConfigMap));
        data.filter(|it| objects.get(it.kind, &it.name).is_none())
            .map(|it| (it.kind, it.name.clone()))
    }

    fn revise_policies(&mut self, touched: &mut HashSet<ObjectRef>, context: &Context<'_>) {
        for name in self.affected(touched, Kind::BackendTLSPolicy) {
            let object = ObjectRef::new(Kind::BackendTLSPolicy, &name);
            let mut references = References::of(&object, context.objects);
            let policy = context
                .objects
                .resource(object.kind, &name)
                .map(|it| Policy::of(it, &mut references));
            self.set_used(&object, references.used);
            for service in self.policies.set(&name, policy) {
                self.revise_policies_of(&service);
                touched.insert(ObjectRef::new(Kind::Service, &service));
            }
        }
    }

    fn revise_policies_of(&mut self, service: &Name) {
        let names = self.policies.of_service(service);
        self.revised.extend(names.map(|name| ObjectRef::new(Kind::BackendTLSPolicy, name)));
    }

    fn revise_routes(&mut self, touched: &HashSet<ObjectRef>, context: &mut Context<'_>) -> bool {
        // Whether each must be compiled again, or only attached.
        let mut routes = HashMap::<ObjectRef, bool>::default();
        for cause in touched {
            let is_about_parents =
                matches!(cause.kind, Kind::Gateway | Kind::ListenerSet | Kind::NamespaceLabels);
            for route in
                self.users.get(cause).chain([cause]).filter(|it| ROUTE_KINDS.contains(&it.kind))
            {
                *routes.entry(route.clone()).or_default() |= !is_about_parents;
            }
        }
        let mut has_changed = false;
        // They are kept until the end, so that their backends survive for the routes built after them.
        let mut discarded = Vec::new();
        for (object, must_compile) in routes {
            let earlier = self.routes.remove(&object).inspect(|route| self.detach(route));
            let mut references = References::of(&object, context.objects);
            let resource = context.objects.resource(object.kind, &object.name);
            let resource = resource
                .filter(|_| context.options.watches(object.name.namespace(), context.objects));
            let reusable = earlier
                .iter()
                .flat_map(Route::variants)
                .filter(|_| !must_compile)
                .cloned()
                .collect();
            let route = resource.and_then(|it| self.attach(it, reusable, &mut references, context));
            for compiled in earlier.iter().flat_map(Route::variants) {
                if route.iter().flat_map(Route::variants).all(|kept| !Arc::ptr_eq(kept, compiled)) {
                    context.backends.release(&compiled.services);
                }
            }
            for used in
                earlier.iter().chain(&route).flat_map(Route::variants).flat_map(|it| &it.used)
            {
                if used.kind == Kind::Service {
                    self.revise_policies_of(&used.name);
                }
            }
            references
                .used
                .extend(route.iter().flat_map(Route::variants).flat_map(|it| &it.used).cloned());
            self.set_used(&object, references.used);
            has_changed |= earlier.is_some() || route.is_some();
            self.routes.extend(route.map(|route| (object, route)));
            discarded.extend(earlier);
        }
        if !discarded.is_empty() {
            drop(discarded);
            self.extensions.sweep();
        }
        has_changed
    }

    fn detach(&mut self, route: &Route) {
        let age = route.resource.meta.age();
        for parent in &route.parents {
            let Some(gateway) = self.gateways.get_mut(&parent.gateway) else { continue };
            for &id in parent.listeners.iter().flatten() {
                if let Some(routes) = gateway.routes_of(id) {
                    routes.remove(&age);
                }
            }
        }
    }

    /// `None` if no parent is ours. `variants` are its compiled rules, where they are still good.
    fn attach(
        &mut self,
        resource: Arc<Resource<RouteSpec>>,
        mut variants: Vec<Arc<Compiled>>,
        references: &mut References<'_>,
        context: &mut Context<'_>,
    ) -> Option<Route> {
        let age = resource.meta.age();
        let mut parents = Vec::with_capacity(resource.spec.parent_refs.len());
        let mut left_out = BTreeMap::new();
        for (position, reference) in resource.spec.parent_refs.iter().enumerate() {
            let Some((name, parent)) = route::find_parent(reference, &self.gateways, references)
            else {
                continue;
            };
            let gateway = self.gateways.get_mut(&name)?;
            let compiled =
                variants.iter().find(|it| it.identity == gateway.identity).cloned().unwrap_or_else(
                    || {
                        let compiled = Arc::new(
                            Compiler::new(&resource, &self.policies, &mut self.extensions, context)
                                .run(&gateway.identity),
                        );
                        variants.push(Arc::clone(&compiled));
                        compiled
                    },
                );

            let chosen = route::choose_listeners(
                &resource,
                reference,
                (gateway, &parent),
                context,
                references,
                &mut left_out,
            );
            for (id, names) in chosen.iter().flatten() {
                gateway.routes_of(*id)?.add(&age, &compiled, Arc::clone(names));
            }
            let listeners = chosen.map(|chosen| chosen.iter().map(|(id, _)| *id).collect());
            parents.push(Parent { position, gateway: name, compiled, listeners });
        }
        let left_out = left_out.into_values().collect();
        (!parents.is_empty()).then(|| Route { resource, parents: parents.into(), left_out })
    }

    /// Builds the hosts whose routes have changed.
    fn settle(&mut self, context: &Context<'_>) {
        let Some(templates) = &self.templates else { return };
        for gateway in self.gateways.values_mut() {
            let listeners = gateway.dirty.iter().filter_map(|&id| gateway.listener(id));
            self.due.extend(listeners.map(|listener| listener.owner.clone()));
            self.revised.extend(gateway.settle(templates, context));
        }
    }
}
