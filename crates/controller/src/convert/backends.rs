//! A rule's backends, with a canary as weights and as matches of headers.

use hawsepipe_routing::matching::Pattern;
use serde_json::{Value, json};

use super::Converter;
use super::manifests::{granted, sparse};
use super::paths::Entry;
use crate::frontend::endpoints::{Via, find_port};
use crate::frontend::ingress::features::canary::CanaryRules;
use crate::objects::{Kind, PortRef, ServicePortRef};

/// The highest weight that the CRDs admit.
const MAX_WEIGHT: u64 = 1_000_000;

/// The backends of some of a rule's requests.
pub(super) struct Branch {
    /// The match of a header, unless it takes the rest.
    pub(super) header: Option<Value>,
    pub(super) backends: Vec<Value>,
}

/// The branches of `entry` on `host`, in order of precedence. With `keeps_unused`, a branch lists
/// backends without weight too, since they stand in for each other and keep their sticky sessions.
pub(super) fn branches(
    converter: &Converter,
    host: &str,
    entry: &Entry<'_>,
    keeps_unused: bool,
    grants: &mut Vec<Value>,
) -> Result<Vec<Branch>, String> {
    let Some((owner, backend)) = entry.owner.zip(entry.backend) else {
        return Ok(vec![Branch { header: None, backends: Vec::new() }]);
    };
    let from = owner.ingress.name.namespace();
    let canary = converter.front_ends.ingress.uses.canary(backend, host, owner);
    let canary = canary.filter(|_| !entry.rule.adds_slash());
    let Some((rules, canary)) = canary.and_then(|(it, port)| Some((it.canary.as_deref()?, port)))
    else {
        let backends = vec![reference(converter, backend, from, None, grants)?];
        return Ok(vec![Branch { header: None, backends }]);
    };
    let by_header = overrides(rules)
        .into_iter()
        .map(|(header, is_canary)| (Some(header), [!is_canary, is_canary].map(u64::from)));
    let mut branches = Vec::new();
    for (header, weights) in by_header.chain([(None, weights(rules))]) {
        let all = [backend, canary]
            .into_iter()
            .zip(weights)
            .filter(|(_, weight)| keeps_unused || *weight > 0);
        let backends = all.map(|(it, weight)| reference(converter, it, from, Some(weight), grants));
        branches.push(Branch { header, backends: backends.collect::<Result<_, _>>()? });
    }
    Ok(branches)
}

/// A `backendRef` in an HTTPRoute of the namespace `from`.
pub(super) fn reference(
    converter: &Converter,
    target: &ServicePortRef,
    from: &str,
    weight: Option<u64>,
    grants: &mut Vec<Value>,
) -> Result<Value, String> {
    let ServicePortRef { service, port } = target;
    let found = converter.objects.service(service).and_then(|it| find_port(it, port, Via::Pods));
    let number = match (found, port) {
        (Some(found), _) => found.number,
        (None, PortRef::Number(number @ 1..)) => *number,
        (None, _) => {
            return Err(format!(
                "a route needs the number of the port {port} of the Service {service}, which is not in the input"
            ));
        }
    };
    let namespace = granted((Kind::HTTPRoute, from), (Kind::Service, service), grants);
    Ok(sparse(
        json!({"name": service.name(), "namespace": namespace, "port": number, "weight": weight}),
    ))
}

/// The weights of the primary and of the canary.
fn weights(rules: &CanaryRules) -> [u64; 2] {
    let canary = rules.weight.min(rules.total);
    [rules.total - canary, canary].map(|it| it.div_ceil(rules.total.div_ceil(MAX_WEIGHT)))
}

/// The headers that decide, each with whether it chooses the canary.
fn overrides(rules: &CanaryRules) -> Vec<(Value, bool)> {
    let words = [("always", true), ("never", false)];
    let test =
        |name: &str, kind: &str, value: &str| json!({"name": name, "type": kind, "value": value});
    let mut all = Vec::new();
    if let Some(name) = rules.header.as_ref().map(http::HeaderName::as_str) {
        match (&rules.header_value, &rules.header_pattern) {
            (Some(value), _) => all.push((test(name, "Exact", value), true)),
            (None, Some(pattern)) => {
                all.push((test(name, "RegularExpression", &format!(".*(?:{pattern}).*")), true));
            }
            (None, None) => {
                all.extend(words.map(|(word, is_canary)| (test(name, "Exact", word), is_canary)));
            }
        }
    }
    if let Some(cookie) = rules.cookie.as_deref().map(Pattern::quote) {
        all.extend(words.map(|(word, is_canary)| {
            let pattern = format!("(?:.*; *)?(?i:{cookie})={word}(?:;.*)?");
            (test("cookie", "RegularExpression", &pattern), is_canary)
        }));
    }
    all
}
