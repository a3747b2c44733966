//! The statuses that are due, and those of classes, routes and policies.

use std::sync::Arc;

use foldhash::HashSet;

use super::{ACCEPTED, RESOLVED, features};
use crate::Options;
use crate::frontend::gateway::Builder;
use crate::frontend::gateway::parent::{Gateway, class_refusal};
use crate::frontend::gateway::problem::unless;
use crate::frontend::gateway::route::{Parent, Route};
use crate::objects::gateway::{ClassSpec, Reference};
use crate::objects::{Kind, Name, Object, ObjectRef, Objects};
use crate::status::{Condition, Entry, Report, Reports, ResourceStatus, SERVING};

impl Builder {
    /// Has the status of every resource looked at again.
    pub(crate) fn report_all(&mut self, objects: &Objects) {
        self.due.extend(self.everything(objects));
    }

    pub(crate) fn has_reports(&self) -> bool {
        !self.due.is_empty() || !self.changed_services.is_empty()
    }

    /// Forgets which statuses are due, for a pod that is not the leader.
    pub(crate) fn drop_reports(&mut self) {
        (self.due, self.changed_services) = Default::default();
    }

    /// The statuses that are due.
    pub(crate) fn take_reports(&mut self, objects: &Objects, options: &Options) -> Reports {
        let mut distinct = HashSet::<Arc<[Entry]>>::default();
        let mut report = |object: &ObjectRef| {
            let Object::Resource(resource) = objects.get(object.kind, &object.name)? else {
                return None;
            };
            // Entries that are no longer ours must be removed. In a namespace that is not watched,
            // they may be those of another installation with the same controller name.
            let is_stale = || {
                resource.meta().observed.mentions(&options.gateway.controller_name)
                    && options.watches(object.name.namespace(), objects)
            };
            let status = match object.kind {
                Kind::GatewayClass => {
                    class_status(&objects.resource(object.kind, &object.name)?.spec, options)?
                }
                Kind::Gateway | Kind::ListenerSet => {
                    self.parent_status(self.gateway_of(object)?, object, options)
                }
                Kind::BackendTLSPolicy => Some(self.policy_entries(&object.name, objects))
                    .filter(|entries| !entries.is_empty() || is_stale())
                    .map(ResourceStatus::Ancestors)?,
                _ => match self.routes.get(object) {
                    Some(route) => {
                        let entries = self.route_entries(route);
                        let entries = distinct.get(&entries).cloned().unwrap_or(entries);
                        distinct.insert(Arc::clone(&entries));
                        ResourceStatus::Parents(entries)
                    }
                    None => is_stale().then(|| ResourceStatus::Parents(Arc::default()))?,
                },
            };
            Some(Report { resource: Arc::clone(resource), status })
        };
        let statuses = self.due.iter().map(|object| (object.clone(), report(object))).collect();
        let changed_services = std::mem::take(&mut self.changed_services);
        self.drop_reports();
        let is_partial =
            [Kind::Gateway, Kind::GatewayClass].iter().any(|&it| objects.is_forbidden(it));
        Reports { statuses, changed_services, is_partial }
    }

    fn route_entries(&self, route: &Route) -> Arc<[Entry]> {
        let entry = |(parent, gateway): (&Parent, &Gateway)| {
            let (age, compiled) = (route.resource.meta.age(), &parent.compiled);
            let refusal = parent.refusal(&age, gateway);
            let unresolved =
                compiled.unresolved.clone().or_else(|| parent.overruled_snippet(&age, gateway));
            let mut conditions =
                vec![unless(refusal.as_ref(), ACCEPTED), unless(unresolved.as_ref(), RESOLVED)];
            if refusal.is_none() {
                conditions.extend(compiled.invalid.as_ref().map(|problem| {
                    let condition =
                        problem.as_reason("UnsupportedValue").condition("PartiallyInvalid", true);
                    Condition {
                        message: format!("Dropped Rule: {}", condition.message),
                        ..condition
                    }
                }));
                conditions.extend(
                    self.waiting(route, parent, gateway).map(|it| it.condition(SERVING, false)),
                );
            }
            Some(Entry {
                parent: route.resource.spec.parent_refs.get(parent.position)?.clone(),
                conditions,
            })
        };
        self.parents(route).filter_map(entry).collect()
    }

    fn policy_entries(&self, name: &Name, objects: &Objects) -> Box<[Entry]> {
        let Some(policy) = self.policies.get(name) else { return Box::default() };
        let refusal = self.policies.refusal(policy, objects);
        let conditions =
            vec![unless(refusal.as_ref(), ACCEPTED), unless(policy.unresolved.first(), RESOLVED)];
        let entry = |gateway: &Name| Entry {
            parent: Reference {
                group: None,
                kind: None,
                namespace: Some(gateway.namespace().into()),
                name: gateway.name().into(),
                section_name: None,
                port: None,
            },
            conditions: conditions.clone(),
        };
        self.ancestors(name).into_iter().map(entry).collect()
    }
}

/// `None` for the class of another controller.
fn class_status(class: &ClassSpec, options: &Options) -> Option<ResourceStatus> {
    (*class.controller_name == options.gateway.controller_name).then(|| {
        let accepted = unless(class_refusal(class).as_ref(), ACCEPTED);
        ResourceStatus::Class(Box::new(accepted), features::SUPPORTED)
    })
}
