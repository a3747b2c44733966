//! The routes that hold a host's rules.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::listeners::Parent;
use super::manifests::{name_of_host, resource, sparse};
use crate::objects::{Kind, Name};

/// The most rules, and the most host names, that the CRDs admit in a route.
pub(super) const MAX_ITEMS: usize = 16;

/// The rules of each namespace's route, in groups that stay together.
pub(super) type Rules<'a> = BTreeMap<&'a str, Vec<Vec<Value>>>;

/// The HTTPRoutes that have `rules`. Their names sort in their order, which decides ties.
pub(super) fn routes(
    parent: &Parent,
    hostnames: &[String],
    scheme: Option<&str>,
    rules: Rules<'_>,
) -> Vec<Value> {
    let stem = name_of_host(hostnames.first().map_or("", String::as_str))
        + if scheme == Some("http") { "-http" } else { "" };
    let hostnames: Vec<_> = hostnames.iter().filter(|it| !it.is_empty()).collect();
    let mut routes = Vec::new();
    for (namespace, groups) in rules {
        let mut parts = Vec::<Vec<Value>>::new();
        for group in groups {
            match parts.last_mut().filter(|last| last.len() + group.len() <= MAX_ITEMS) {
                Some(last) => last.extend(group),
                None => parts.push(group),
            }
        }
        let parents = parent.references(namespace, scheme);
        for (position, rules) in parts.iter().enumerate().filter(|_| !parents.is_empty()) {
            let name =
                if position == 0 { stem.clone() } else { format!("{stem}-{:03}", position + 1) };
            let spec =
                sparse(json!({"parentRefs": parents, "hostnames": hostnames, "rules": rules}));
            routes.push(resource(Kind::HTTPRoute, &Name::new(namespace, &name), &spec));
        }
    }
    routes
}

/// The TLSRoute called `name`, which passes the connections for `hostname` to `backend`.
pub(super) fn passthrough(parent: &Parent, name: &Name, hostname: &str, backend: &Value) -> Value {
    let parents = parent.references(name.namespace(), Some("tls"));
    let rules = [json!({"backendRefs": [backend]})];
    resource(
        Kind::TLSRoute,
        name,
        &json!({"parentRefs": parents, "hostnames": [hostname], "rules": rules}),
    )
}
