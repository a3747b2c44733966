//! What a rule of a custom resource does to a request: its changes, mirrors and weights.

use hawsepipe_controller::{GatewayFacts, LosingRule, ResourceRule};
use hawsepipe_routing::backend::{Choice, ChosenBy, IfEmpty, Split, Upstream, Weighted};
use hawsepipe_routing::filters::{Filter, HeaderModifier, PathModifier, ResponseFilter};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::Rule;
use hawsepipe_routing::template::Part;
use serde::Serialize;

use super::percent;

#[derive(Debug, Serialize)]
pub(super) struct ResourceFacts {
    #[serde(flatten)]
    declared: ResourceRule,
    /// The ConfigMaps whose annotations apply.
    extensions: Vec<String>,
    /// What its filters do to the request and the response, in order.
    changes: Vec<String>,
    mirrors: Vec<MirrorFacts>,
    /// Its backends, if it has several.
    split: Vec<WeightFacts>,
    /// A session's cookie chooses among them, and not the weights.
    is_sticky: bool,
    /// The name that the backend's certificate is verified by, if it is reached over verified TLS.
    backend_tls: Option<String>,
}

#[derive(Debug, Serialize)]
struct MirrorFacts {
    backend: String,
    percent: f64,
}

#[derive(Debug, Serialize)]
struct WeightFacts {
    /// `None` for a reference that cannot be used.
    backend: Option<String>,
    weight: u64,
    percent: f64,
    endpoints: usize,
}

impl ResourceFacts {
    /// `None` unless a custom resource declares `rule`. `choice` is the backend of the request.
    pub(super) fn of_rule(rule: &Rule, choice: Option<Choice>) -> Option<Self> {
        let position = choice.map_or(0, |it| it.position);
        let origin = rule.origin.resource.as_ref()?;
        let is_f5s = origin.kind.starts_with("VirtualServer");
        let names = origin.extensions.split_terminator(',').filter(|_| !is_f5s);
        let mut facts = Self {
            extensions: names.map(String::from).collect(),
            is_sticky: choice.is_some_and(|it| it.by == ChosenBy::Affinity),
            ..Self::of(ResourceRule::of(rule)?, &rule.backends, position)
        };
        facts.add_request_filters(&rule.filters, position);
        facts.add_response_filters(&rule.response.on_all, position);
        Some(facts)
    }

    /// A rule without filters, whose backend at `position` gets the traffic.
    pub(super) fn of(declared: ResourceRule, split: &Split, position: usize) -> Self {
        let total = split.total_weight().max(1);
        let share = |it: &Weighted| WeightFacts {
            backend: is_usable(it).then(|| it.upstream.backend.name().to_owned()),
            weight: it.weight,
            percent: percent(it.weight, total),
            endpoints: it.upstream.backend.addresses().len(),
        };
        Self {
            declared,
            extensions: Vec::new(),
            changes: Vec::new(),
            mirrors: Vec::new(),
            split: split.backends.iter().filter(|_| split.backends.len() > 1).map(share).collect(),
            is_sticky: false,
            backend_tls: split.backends.get(position).and_then(|it| verified_name(&it.upstream)),
        }
    }

    fn add_request_filters(&mut self, filters: &[Filter], position: usize) {
        for filter in filters {
            match filter {
                Filter::ModifyHeaders(modifier) => self.add_headers("request", modifier),
                Filter::ModifyPath(modifier) => self.changes.push(match &**modifier {
                    PathModifier::Full(path) => format!("replaces the path with {path}"),
                    PathModifier::Prefix { old, new } => {
                        let [old, new] = [old, new].map(|it| if it.is_empty() { "/" } else { it });
                        format!("replaces the prefix {old} with {new}")
                    }
                }),
                Filter::MirrorToBackend(mirror) => self.mirrors.push(MirrorFacts {
                    backend: mirror.upstream.backend.name().to_owned(),
                    percent: (mirror.share * 10_000.0).round() / 100.0,
                }),
                Filter::PerBackend(lists) => {
                    self.add_request_filters(lists.get(position).map_or(&[], |it| it), position);
                }
                _ => {}
            }
        }
    }

    fn add_response_filters(&mut self, filters: &[ResponseFilter], position: usize) {
        for filter in filters {
            match filter {
                ResponseFilter::ModifyHeaders(modifier) => self.add_headers("response", modifier),
                ResponseFilter::CorsPolicy(policy) => {
                    self.changes.push(format!("allows CORS from {}", policy.origins.join(", ")));
                }
                ResponseFilter::PerBackend(lists) => {
                    self.add_response_filters(lists.get(position).map_or(&[], |it| it), position);
                }
                _ => {}
            }
        }
    }

    /// A route often sets a credential for its backend, and the status page has no login. So the value
    /// of such a header is left out.
    fn add_headers(&mut self, side: &str, modifier: &HeaderModifier) {
        for name in &modifier.remove {
            self.changes.push(format!("removes the {side} header {name}"));
        }
        for (verb, headers) in [("sets", &modifier.set), ("adds", &modifier.add)] {
            for (name, value) in headers {
                let value = if is_credential(name.as_str()) {
                    "(not shown)".into()
                } else {
                    String::from_utf8_lossy(value.as_bytes())
                };
                self.changes.push(format!("{verb} the {side} header {name}: {value}"));
            }
        }
    }

    pub(super) fn is_for_streams(&self) -> bool {
        self.declared.rule.is_none()
    }

    /// The lines that follow the route's.
    pub(super) fn rule_lines(&self) -> Vec<(&'static str, String)> {
        let route = self.is_for_streams().then(|| ("Route", declared(&self.declared)));
        let conditions = self.declared.conditions.iter().map(|it| ("Conditions", it.clone()));
        let extensions = self.extensions.iter().map(|it| ("Extensions", format!("ConfigMap {it}")));
        route.into_iter().chain(conditions).chain(extensions).collect()
    }

    /// The lines that lead up to the backend's.
    pub(super) fn forwarding_lines(&self) -> Vec<(&'static str, String)> {
        let mut lines: Vec<_> = self.changes.iter().map(|it| ("Filters", it.clone())).collect();
        lines.extend(
            self.mirrors.iter().map(|it| ("Mirrors", format!("{}% to {}", it.percent, it.backend))),
        );
        for WeightFacts { backend, weight, percent, endpoints } in &self.split {
            let target = match backend {
                Some(name) if *endpoints == 0 => format!("{name}, which has no endpoints"),
                Some(name) => name.clone(),
                None => "a backend that cannot be used".to_owned(),
            };
            lines.push(("Split", format!("{percent}% (weight {weight}) to {target}")));
        }
        if self.is_sticky {
            lines.push(("Split", "the affinity cookie chooses for this request".to_owned()));
        }
        lines.extend(
            self.backend_tls.iter().map(|name| ("Backend TLS", format!("verified as {name}"))),
        );
        lines
    }
}

/// Whether a header's name, in lower case, suggests that its value is a secret.
fn is_credential(name: &str) -> bool {
    ["auth", "cookie", "key", "passw", "secret", "token"].iter().any(|it| name.contains(it))
}

/// Whether a backend stands for a Service, and not for a reference that leads nowhere.
pub(super) fn is_usable(backend: &Weighted) -> bool {
    !matches!(backend.if_empty, IfEmpty::Refuse(_, Reason::InvalidBackend))
}

fn verified_name(upstream: &Upstream) -> Option<String> {
    match upstream.tls.as_ref().filter(|tls| tls.trust.is_some())?.name.parts() {
        [Part::Text(name)] => Some(name.to_string()),
        _ => None,
    }
}

/// `HTTPRoute shop/web, rule 0`.
pub(super) fn declared(rule: &ResourceRule) -> String {
    let position = rule
        .rule
        .as_ref()
        .filter(|name| !name.is_empty())
        .map(|name| format!(", rule {name}"))
        .unwrap_or_default();
    format!("{} {}{position}", rule.kind, rule.name)
}

pub(super) fn losing(rule: &LosingRule) -> String {
    let conditions = Some(rule.declared.conditions.join(" and ")).filter(|it| !it.is_empty());
    let conditions = conditions.map(|it| format!(", if {it}")).unwrap_or_default();
    format!("{} of {}{conditions}; {}", rule.path, declared(&rule.declared), rule.reason)
}

pub(super) fn gateway(facts: &GatewayFacts) -> String {
    let listener = match (&facts.listener, &facts.listener_set) {
        (Some(name), Some(set)) => format!("listener {name} of ListenerSet {set}"),
        (Some(name), None) => format!("listener {name}"),
        (None, _) => "no listener has this host".to_owned(),
    };
    format!("{}, port {}, {listener}", facts.name, facts.port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_count_as_credentials() {
        let names = ["x-db-password", "x-passwd", "authorization", "x-cache-bypass"];
        assert_eq!(names.map(is_credential), [true, true, true, false]);
    }
}
