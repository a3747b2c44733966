//! The limits and timeouts of a route, and where each comes from.

use std::fmt;

use hawsepipe_controller::RuleLimit;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, Aspect, Layer, Rule, Source, Sources};
use serde::Serialize;

/// An annotation, setting or directive that is in effect.
#[derive(Debug, Serialize)]
pub(super) struct LimitFacts {
    name: String,
    value: String,
    source: &'static str,
    #[serde(skip)]
    text: String,
}

impl LimitFacts {
    fn of(source: &Source) -> Self {
        Self {
            name: source.name.to_string(),
            value: source.value.to_string(),
            source: source.layer.name(),
            text: source.to_string(),
        }
    }
}

impl fmt::Display for LimitFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The limits of a route that has a Service to forward to; none for any other. `own` are those in
/// the fields of a custom resource.
pub(super) fn of_route(rule: &Rule, own: Vec<RuleLimit>) -> Vec<LimitFacts> {
    if !matches!(rule.action, Action::Forward(_)) || rule.origin.service.is_empty() {
        return Vec::new();
    }
    let is_limit = |aspect| match aspect {
        _ if own.iter().any(|it| it.replaces.contains(&aspect)) => false,
        Aspect::Answer(reason) => reason == Reason::RateLimit,
        // The host decides that, before the route is known.
        Aspect::HeadSize => false,
        _ => true,
    };
    let limits = rule.sources.iter().filter(|source| is_limit(source.decides));
    let mut limits: Vec<_> = limits.map(|source| LimitFacts::of(source)).collect();
    // The fields of a VirtualServer's upstream are stated as the annotations of an Ingress.
    if rule.origin.kind().starts_with("VirtualServer") {
        for limit in limits.iter_mut().filter(|it| it.source == Layer::Annotation.name()) {
            (limit.text, limit.source) =
                (format!("{}: {} (rule)", limit.name, limit.value), "rule");
        }
    }
    limits.extend(own.into_iter().map(|RuleLimit { name, value, .. }| LimitFacts {
        text: format!("{name}: {value} (rule)"),
        name: name.to_owned(),
        value,
        source: "rule",
    }));
    limits
}

/// What makes the proxy answer for `reason`.
pub(super) fn behind(reason: Reason, sources: &Sources) -> Vec<LimitFacts> {
    let aspect = Aspect::behind(reason);
    sources.iter().filter(|it| it.decides == aspect).map(|it| LimitFacts::of(it)).collect()
}
