//! The findings about resources.

use super::not_allowed;
use crate::Severity;
use crate::finding::{Cause, Findings, Ledger, Stage};
use crate::frontend::gateway::Builder;
use crate::frontend::gateway::parent::{Gateway, Identity};
use crate::frontend::gateway::route::{Parent, Route, hostnames};
use crate::objects::{Kind, ObjectRef, Objects};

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
        let overruled = |(parent, gateway)| Parent::overruled_snippet(parent, &age, gateway);
        if let Some(problem) = self.parents(route).find_map(overruled) {
            problem.report(findings, Severity::Closed, "the rules that have it answer 500");
        }
        let (names, faults) = hostnames(&route.resource);
        for problem in faults.iter().filter(|_| !names.is_empty()) {
            problem.report(findings, Severity::Warning, "it is left out");
        }
        for problem in &route.left_out {
            problem.report(findings, Severity::Warning, "the route is not served there");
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
            for (key, value) in &listener.unknown_options {
                findings.ignore(key, value, Cause::Unsupported);
            }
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
            if let Some(scope) = spec.default_scope.as_deref().filter(|it| *it != "None") {
                findings.ignore("defaultScope", scope, Cause::Unsupported);
            }
        }
    }
}
