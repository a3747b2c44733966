//! What an explanation says of the rules that a request goes through.

use std::sync::Arc;

use hawsepipe_controller::{Entrance, Inspection};
use hawsepipe_routing::backend::Choice;
use hawsepipe_routing::table::{Rule, VirtualHost};

use super::resource::{self, ResourceFacts};
use super::{BackendFacts, CanaryFacts, Explanation, GuardFacts, RouteFacts, limits};

impl Explanation {
    /// Adds what is known of the `rules` that a request for `name` went through, and of the last
    /// one's `choice` of a backend.
    pub(super) fn add_rules(
        &mut self,
        inspection: &Inspection<'_>,
        entrance: &Entrance<'_>,
        (name, host): (&str, &VirtualHost),
        rules: &[(Vec<u8>, Arc<Rule>)],
        choice: Option<Choice>,
    ) {
        let last = rules.last().map(|(_, rule)| &**rule);
        self.findings = inspection.resource_remarks(entrance, (name, host), last);
        let Some(((path, rule), earlier)) = rules.split_last() else { return };
        self.earlier_routes =
            earlier.iter().map(|(path, rule)| RouteFacts::of(host, path, rule)).collect();
        self.route = Some(RouteFacts::of(host, path, rule));
        self.resource = ResourceFacts::of_rule(rule, choice);
        self.shadowed = inspection.shadowed_rules(name, host, path, rule);
        self.losing_rules = entrance.losing_rules(name, host, path, rule);
        let (of_resource, of_ingress) =
            if self.resource.is_some() { (choice, None) } else { (None, choice) };
        self.canary = of_ingress.and_then(|choice| CanaryFacts::of(&rule.backends, choice));
        let backend = rule.backends.backends.get(of_resource.map_or(0, |it| it.position));
        let backend =
            backend.filter(|it| !rule.origin.service.is_empty() && resource::is_usable(it));
        self.backend = backend.map(|it| BackendFacts::of(&it.upstream, None));
        self.findings.splice(..0, inspection.remarks(host, rule, &self.shadowed));
        self.limits = limits::of_route(rule, inspection.rule_limits(rule));
        let detail = "no-auth-locations exempts this route";
        let waived = inspection.waived_guards(rule).into_iter();
        self.guards.extend(waived.map(|name| GuardFacts {
            name,
            passes: Some(true),
            detail: detail.into(),
        }));
    }
}
