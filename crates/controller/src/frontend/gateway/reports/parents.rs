//! The status of Gateways and ListenerSets, and what the leader must give a Gateway.

use super::{ACCEPTED, PROGRAMMED, RESOLVED, not_allowed};
use crate::Options;
use crate::frontend::gateway::Builder;
use crate::frontend::gateway::listener::{Listener, Protocol, is_insecure};
use crate::frontend::gateway::parent::{Gateway, Identity};
use crate::frontend::gateway::placement::{Binding, Placement};
use crate::frontend::gateway::problem::{Problem, unless};
use crate::objects::{Kind, ObjectRef};
use crate::status::{
    Condition, GatewayStatus, ListenerStatus, Needs, ResourceStatus, ServiceNeeds,
};

impl Builder {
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

    fn listener_status(&self, gateway: &Gateway, id: usize, listener: &Listener) -> ListenerStatus {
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
        conditions.extend(gateway.overlapping.contains(&id).then(|| Condition {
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

    pub(super) fn parent_status(
        &self,
        gateway: &Gateway,
        owner: &ObjectRef,
        options: &Options,
    ) -> ResourceStatus {
        let all = gateway.listeners_of(owner).into_iter().flatten();
        let listeners: Vec<_> = all.map(|(id, it)| self.listener_status(gateway, id, it)).collect();
        if owner.kind == Kind::ListenerSet {
            let refusal = self.set_refusal(gateway, owner);
            let fault =
                refusal.clone().or_else(|| unplaced(gateway).map(|it| it.as_reason("Pending")));
            let conditions =
                [unless(refusal.as_ref(), ACCEPTED), unless(fault.as_ref(), PROGRAMMED)];
            return ResourceStatus::ListenerSet(conditions.into(), listeners.into());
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
                problem.condition(ACCEPTED, gateway.listeners().any(is_accepted))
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
                .owners()
                .filter(|it| *it != owner && self.set_refusal(gateway, it).is_none())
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
    pub(crate) fn needs(&self, gateway: &Gateway, options: &Options) -> Needs {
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
                let https = gateway
                    .listeners()
                    .filter(|it| self.has_http3 && it.protocol == Some(Protocol::Https));
                let prefixes = &options.gateway.service_annotations;
                let mut annotations = spec.infrastructure.annotations.clone();
                annotations.retain(|key, _| {
                    !key.contains('/') || prefixes.iter().any(|it| it == "*" || key.starts_with(it))
                });
                Needs::Service(ServiceNeeds {
                    class: spec.gateway_class_name.to_string(),
                    ports: ports.collect(),
                    http3_ports: https.map(|it| it.port).collect(),
                    is_pending: gateway.is_pending(),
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
    let pending =
        || Problem::new("Pending", "Gateway", gateway.name(), "waits for a port or an address");
    gateway.placement.as_ref().err().cloned().or_else(|| gateway.is_pending().then(pending))
}
