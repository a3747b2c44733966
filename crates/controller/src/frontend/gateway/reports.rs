//! What became of each resource: its findings, and the status that it should have.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::backend_tls::Policy;
use super::listener::{Listener, is_insecure};
use super::parent::{Gateway, Identity, class_refusal};
use super::placement::{Binding, Placement};
use super::problem::{Problem, unless};
use super::route::{Parent, Route, hostnames};
use super::{Builder, features};
use crate::finding::{Cause, Findings, Ledger, Stage};
use crate::frontend::hostnames::intersection;
use crate::objects::gateway::{ClassSpec, GROUP, Reference};
use crate::objects::{Kind, Name, Object, ObjectRef, Objects};
use crate::status::{
    Condition, GatewayStatus, ListenerStatus, Needs, Report, Reports, ResourceStatus, SERVING,
    ServiceNeeds,
};
use crate::{Options, Severity};

const ACCEPTED: &str = "Accepted";
const PROGRAMMED: &str = "Programmed";
const RESOLVED: &str = "ResolvedRefs";

impl Builder {
    /// Renews the findings about the resources that have been revised.
    pub(crate) fn renew_findings(&mut self, objects: &Objects, ledger: &mut Ledger) {
        for object in std::mem::take(&mut self.revised) {
            let mut findings = Findings::about(object.kind, &object.name);
            if let Some(route) = self.routes.get(&object) {
                self.examine_route(route, &mut findings);
            } else if let Some(gateway) = self.gateway_of(&object) {
                self.examine_parent(gateway, &object, &mut findings);
            } else if let Some(policy) = self.policies.get(&object.name).filter(|_| {
                object.kind == Kind::BackendTLSPolicy && !self.ancestors(&object.name).is_empty()
            }) {
                for problem in &policy.unresolved {
                    problem.report(&mut findings, Severity::Warning, "it is left out");
                }
                if let Some(problem) = self.policies.refusal(policy, objects) {
                    problem.report(&mut findings, Severity::Rejected, "the policy is not accepted");
                }
                for (key, value) in &policy.resource.spec.options {
                    findings.ignore(key, value, Cause::Unsupported);
                }
            }
            ledger.set(Stage::Resource(object.clone()), findings.into_list());
            self.due.insert(object);
        }
    }

    fn examine_route(&self, route: &Route, findings: &mut Findings) {
        let age = route.resource.meta.age();
        for (parent, gateway) in self.parents(route) {
            // The faults of rules are among the compiled findings.
            if let Some(problem) =
                parent.refusal(&age, gateway).filter(|it| Some(it) != parent.compiled.refusal())
            {
                let is_served = route
                    .parents
                    .iter()
                    .any(|it| it.listeners.is_ok() && !std::ptr::eq(it, parent));
                let severity = if is_served { Severity::Warning } else { Severity::Rejected };
                problem.report(
                    findings,
                    severity,
                    format!("the Gateway {} does not serve the route", parent.gateway),
                );
            } else if let Some(problem) = parent.conflict(&age, gateway) {
                problem.report(findings, Severity::Warning, "the route keeps its other names");
            } else if let Some(problem) = self.waiting(route, parent, gateway) {
                problem.report(
                    findings,
                    Severity::Note,
                    "the route takes over when the last of them is deleted",
                );
            }
        }
        let (names, faults) = hostnames(&route.resource);
        for problem in faults.iter().filter(|_| !names.is_empty()) {
            problem.report(findings, Severity::Warning, "it is left out");
        }
        route.variants().take(1).flat_map(|it| &it.findings).for_each(|it| findings.take_over(it));
    }

    fn examine_parent(&self, gateway: &Gateway, owner: &ObjectRef, findings: &mut Findings) {
        let Some(listeners) = gateway.listeners_of(owner) else {
            return not_allowed(gateway).report(
                findings,
                Severity::Rejected,
                "its listeners are not served",
            );
        };
        let mut any = false;
        for (_, listener) in listeners {
            let fault = self.fault(gateway, listener);
            any |= fault.is_none();
            let consequence = format!("the listener {} is not served", listener.name);
            if let Some(fault) = &fault {
                fault.report(findings, Severity::Warning, consequence);
            }
            for problem in
                listener.unresolved.iter().filter(|it| Some(it.as_reason("Invalid")) != fault)
            {
                problem.report(
                    findings,
                    Severity::Warning,
                    format!("the listener {} does without it", listener.name),
                );
            }
        }
        if !any {
            findings.add(Severity::Rejected, "listeners", "", "has none that can be served", "");
        }
        if owner.kind == Kind::Gateway {
            if let Err(problem) = &gateway.placement {
                problem.report(findings, Severity::Rejected, "the Gateway is not served");
            }
            if let Identity::Broken(problem) = &gateway.identity {
                problem.report(
                    findings,
                    Severity::Warning,
                    "backends with a BackendTLSPolicy get no traffic",
                );
            }
            let spec = &gateway.resource.spec;
            for (key, value) in spec.listeners.iter().flat_map(|it| &it.tls.options) {
                findings.ignore(key, value, Cause::Unsupported);
            }
            if let Some(scope) = spec.default_scope.as_deref().filter(|it| *it != "None") {
                findings.ignore("defaultScope", scope, Cause::Unsupported);
            }
        }
    }

    /// Has the status of every resource looked at again.
    pub(crate) fn report_all(&mut self, objects: &Objects) {
        self.due.extend(self.everything(objects));
    }

    pub(crate) fn has_reports(&self) -> bool {
        !self.due.is_empty() || !self.changed_services.is_empty()
    }

    /// Forgets which statuses are due, as a pod does that is not to write them.
    pub(crate) fn drop_reports(&mut self) {
        (self.due, self.changed_services) = Default::default();
    }

    /// The statuses that are due.
    pub(crate) fn take_reports(&mut self, objects: &Objects, options: &Options) -> Reports {
        let report = |object: &ObjectRef| {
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
                    Some(route) => ResourceStatus::Parents(self.route_entries(route)),
                    None => is_stale().then(|| ResourceStatus::Parents(Vec::new()))?,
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

    /// The Gateway of ours that `object` is, or that it names as a ListenerSet.
    pub(super) fn gateway_of(&self, object: &ObjectRef) -> Option<&Gateway> {
        match object.kind {
            Kind::Gateway => self.gateways.get(&object.name),
            Kind::ListenerSet => self.gateways.get(self.set_parents.get(&object.name)?),
            _ => None,
        }
    }

    pub(crate) fn parents<'a>(
        &'a self,
        route: &'a Route,
    ) -> impl Iterator<Item = (&'a Parent, &'a Gateway)> {
        route
            .parents
            .iter()
            .filter_map(|parent| Some((parent, self.gateways.get(&parent.gateway)?)))
    }

    fn route_entries(&self, route: &Route) -> Vec<(Value, Vec<Condition>)> {
        let entry = |(parent, gateway): (&Parent, &Gateway)| {
            let (refusal, compiled) =
                (parent.refusal(&route.resource.meta.age(), gateway), &parent.compiled);
            let mut conditions = vec![
                unless(refusal.as_ref(), ACCEPTED),
                unless(compiled.unresolved.as_ref(), RESOLVED),
            ];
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
            Some((parent_json(route.resource.spec.parent_refs.get(parent.position)?), conditions))
        };
        self.parents(route).filter_map(entry).collect()
    }

    /// Present if Ingresses serve one of the route's hosts on a port that its Gateway shares with them.
    fn waiting(&self, route: &Route, parent: &Parent, gateway: &Gateway) -> Option<Problem> {
        let (hosts, age) = (self.ingress_hosts.as_ref()?, route.resource.meta.age());
        let is_shared =
            |it: &&Listener| gateway.ports.get(&it.port_key()).is_some_and(|port| port.is_shared);
        let name = parent.attached(gateway).filter(is_shared).find_map(|listener| {
            let names = listener.attached.names_of(&age).iter();
            names
                .filter_map(|name| intersection(name, &listener.hostname))
                .find(|name| hosts.serves(name))
        })?;
        Some(Problem::new("HostServedByIngress", "hostnames", name, "is still served by Ingresses"))
    }

    /// The Gateways whose routes use a Service that a policy targets.
    pub(super) fn ancestors(&self, policy: &Name) -> BTreeSet<&Name> {
        let services = self.policies.get(policy).into_iter().flat_map(Policy::targets);
        let users = services.flat_map(|(service, _)| {
            self.users.get(&ObjectRef::new(Kind::Service, &service)).collect::<Vec<_>>()
        });
        let parents =
            users.filter_map(|user| self.routes.get(user)).flat_map(|route| &route.parents);
        parents.filter(|parent| parent.listeners.is_ok()).map(|parent| &parent.gateway).collect()
    }

    fn policy_entries(&self, name: &Name, objects: &Objects) -> Vec<(Value, Vec<Condition>)> {
        let Some(policy) = self.policies.get(name) else { return Vec::new() };
        let refusal = self.policies.refusal(policy, objects);
        let conditions =
            vec![unless(refusal.as_ref(), ACCEPTED), unless(policy.unresolved.first(), RESOLVED)];
        let reference = |it: &Name| json!({"group": GROUP, "kind": "Gateway", "namespace": it.namespace(), "name": it.name()});
        self.ancestors(name).into_iter().map(|it| (reference(it), conditions.clone())).collect()
    }

    /// Why a listener's port is not open, and will not be.
    fn port_fault(&self, gateway: &Gateway, listener: &Listener) -> Option<Problem> {
        gateway
            .bindings
            .get(&listener.port_key())
            .filter(|_| listener.holds_name)?
            .fault(&self.failures)
    }

    /// Why a listener is not served, even if its Gateway is.
    pub(crate) fn fault(&self, gateway: &Gateway, listener: &Listener) -> Option<Problem> {
        listener.fault().or_else(|| self.port_fault(gateway, listener))
    }

    fn listener_status(
        &self,
        gateway: &Gateway,
        position: usize,
        listener: &Listener,
    ) -> ListenerStatus {
        let refusal = listener.refusal.clone().or_else(|| self.port_fault(gateway, listener));
        let fault = self
            .fault(gateway, listener)
            .or_else(|| unplaced(gateway).map(|it| it.as_reason("Pending")));
        let conflict = listener.refusal.as_ref().filter(|_| listener.is_conflicted);
        let no_conflict =
            Condition { holds: false, reason: "NoConflicts", ..Condition::holding("Conflicted") };
        let mut conditions = vec![
            unless(refusal.as_ref(), ACCEPTED),
            unless(fault.as_ref(), PROGRAMMED),
            unless(listener.unresolved.first(), RESOLVED),
            conflict.map_or(no_conflict, |it| it.condition("Conflicted", true)),
        ];
        conditions.extend(gateway.overlapping.contains(&position).then(|| Condition {
            reason: "OverlappingHostnames",
            message: "Another listener of this port has some of its names. A request that comes over a connection for the other gets 421.".into(),
            ..Condition::holding("OverlappingTLSConfig")
        }));
        ListenerStatus {
            name: listener.name.to_string(),
            kinds: listener.kinds.clone(),
            routes: listener.attached.count(),
            conditions,
        }
    }

    fn parent_status(
        &self,
        gateway: &Gateway,
        owner: &ObjectRef,
        options: &Options,
    ) -> ResourceStatus {
        let all = gateway.listeners_of(owner).into_iter().flatten();
        let listeners =
            all.map(|(position, it)| self.listener_status(gateway, position, it)).collect();
        if owner.kind == Kind::ListenerSet {
            let refusal = self.set_refusal(gateway, owner);
            let fault =
                refusal.clone().or_else(|| unplaced(gateway).map(|it| it.as_reason("Pending")));
            let conditions =
                vec![unless(refusal.as_ref(), ACCEPTED), unless(fault.as_ref(), PROGRAMMED)];
            return ResourceStatus::ListenerSet(conditions, listeners);
        }
        let own =
            || gateway.listeners_of(owner).into_iter().flatten().map(|(_, listener)| listener);
        let is_accepted =
            |it: &Listener| it.refusal.is_none() && self.port_fault(gateway, it).is_none();
        let faulty = own()
            .find_map(|it| self.fault(gateway, it))
            .map(|it| it.as_reason("ListenersNotValid"));
        let accepted = match (&gateway.refusal, &faulty) {
            (None, Some(problem)) => {
                problem.condition(ACCEPTED, gateway.listeners.iter().any(is_accepted))
            }
            (refusal, _) => unless(refusal.as_ref(), ACCEPTED),
        };
        let unresolved = match &gateway.identity {
            Identity::Broken(problem) => Some(problem.clone()),
            _ => own()
                .find_map(|it| it.unresolved.first())
                .map(|it| it.as_reason("ListenersNotResolved")),
        };
        let fault = unplaced(gateway)
            .or_else(|| faulty.filter(|_| !accepted.holds).map(|it| it.as_reason("Invalid")));
        let mut conditions = vec![accepted, unless(unresolved.as_ref(), RESOLVED)];
        conditions.extend(gateway.resource.spec.tls.frontend.validations().any(is_insecure).then(
            || Condition {
                reason: "ConfigurationChanged",
                message: "Clients without a valid certificate are let in.".into(),
                ..Condition::holding("InsecureFrontendValidationMode")
            },
        ));
        ResourceStatus::Gateway(Box::new(GatewayStatus {
            conditions,
            programmed: unless(fault.as_ref(), PROGRAMMED),
            listeners,
            attached_sets: gateway
                .sets
                .iter()
                .filter(|it| self.set_refusal(gateway, &it.meta.object).is_none())
                .count(),
            needs: self.needs(gateway, options),
        }))
    }

    fn set_refusal(&self, gateway: &Gateway, set: &ObjectRef) -> Option<Problem> {
        let Some(listeners) = gateway.listeners_of(set) else { return Some(not_allowed(gateway)) };
        if gateway.refusal.is_some() {
            return Some(Problem::new(
                "ParentNotAccepted",
                "parentRef",
                gateway.name(),
                "is not accepted",
            ));
        }
        let faults: Option<Vec<_>> = listeners.map(|(_, it)| self.fault(gateway, it)).collect();
        Some(faults?.first()?.as_reason("ListenersNotValid"))
    }

    /// What the leader must give a Gateway.
    pub(super) fn needs(&self, gateway: &Gateway, options: &Options) -> Needs {
        let spec = &gateway.resource.spec;
        match &gateway.placement {
            Ok(Placement::Shared) => Needs::IngressAddresses,
            Ok(Placement::Pool(wanted)) => Needs::Addresses(wanted.clone()),
            Ok(Placement::Service(address)) if !gateway.ports.is_empty() => {
                let ports = gateway.bindings.iter().map(|(key, binding)| match binding {
                    Binding::Own(ids) if binding.fault(&self.failures).is_none() => {
                        (*key, ids.first().map(|id| id.port))
                    }
                    _ => (*key, None),
                });
                let https = gateway.listeners.iter().filter(|it| {
                    self.has_http3 && it.protocol == Some(super::listener::Protocol::Https)
                });
                let prefixes = &options.gateway.service_annotations;
                let mut annotations = spec.infrastructure.annotations.clone();
                annotations.retain(|key, _| {
                    !key.contains('/') || prefixes.iter().any(|it| it == "*" || key.starts_with(it))
                });
                Needs::Service(ServiceNeeds {
                    class: spec.gateway_class_name.to_string(),
                    ports: ports.collect(),
                    http3_ports: https.map(|it| it.port).collect(),
                    is_pending: gateway.bindings.values().any(|it| *it == Binding::Pending),
                    address: *address,
                    labels: spec.infrastructure.labels.clone(),
                    annotations,
                })
            }
            _ => Needs::Nothing,
        }
    }
}

/// Why a Gateway is nowhere to be reached.
fn unplaced(gateway: &Gateway) -> Option<Problem> {
    let is_pending = gateway.bindings.values().any(|binding| *binding == Binding::Pending);
    let pending =
        || Problem::new("Pending", "Gateway", gateway.name(), "waits for a port or an address");
    gateway.placement.as_ref().err().cloned().or_else(|| is_pending.then(pending))
}

fn not_allowed(gateway: &Gateway) -> Problem {
    Problem::new(
        "NotAllowed",
        "parentRef",
        gateway.name(),
        "has no allowedListeners for this namespace",
    )
}

/// `None` for the class of another controller.
fn class_status(class: &ClassSpec, options: &Options) -> Option<ResourceStatus> {
    (*class.controller_name == options.gateway.controller_name).then(|| {
        ResourceStatus::Class(unless(class_refusal(class).as_ref(), ACCEPTED), features::SUPPORTED)
    })
}

/// A parent as the route spells it.
fn parent_json(reference: &Reference) -> Value {
    let Reference { group, kind, namespace, name, section_name, port } = reference;
    let mut parent = json!({
        "group": group.as_deref().unwrap_or(GROUP),
        "kind": kind.as_deref().unwrap_or("Gateway"),
        "namespace": namespace,
        "name": name,
        "sectionName": section_name,
        "port": port,
    });
    parent
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    parent
}
