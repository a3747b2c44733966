//! Routes share what they can, and an object whose routes would copy too much is not served.

use std::sync::Arc;

use hawsepipe_routing::filters::{Filter, Guard, ResponseFilter};
use hawsepipe_routing::table::Action;
use serde_json::{Value, json};

use crate::frontend::FrontEnds;
use crate::objects::f5::CONTROLLER;
use crate::objects::{Changes, Event, Objects};
use crate::sources::manifest;
use crate::{F5Options, Options, Severity};

const HOST: &str = "a.test";

fn resource(kind: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({"namespace": "a", "name": name});
    json!({"apiVersion": "k8s.nginx.org/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

/// Routes below `/NAME/` that answer by themselves.
fn routes(name: &str, count: usize, policies: &Value) -> Vec<Value> {
    let action = json!({"return": {"body": "hello"}});
    (0..count)
        .map(|at| json!({"path": format!("/{name}/{at}"), "action": action, "policies": policies}))
        .collect()
}

fn ingress(name: &str, paths: usize, annotations: &Value) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let path = |at: usize| json!({"path": format!("/{name}/{at}"), "pathType": "Prefix", "backend": backend});
    let paths: Vec<_> = (0..paths).map(path).collect();
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"namespace": "a", "name": name, "annotations": annotations},
        "spec": {"ingressClassName": "f5", "rules": [{"host": HOST, "http": {"paths": paths}}]},
    })
}

/// The front ends after a build, and each object that is not served, with the cause.
fn build(manifests: &[Value]) -> (FrontEnds, Vec<String>) {
    let class = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": {"name": "f5"},
        "spec": {"controller": CONTROLLER},
    });
    let mut objects = Objects::default();
    for text in manifests.iter().chain([&class]).map(Value::to_string) {
        let (name, object) = manifest::parse(text.as_bytes()).unwrap().remove(0);
        objects.apply(Event::Apply(name, object), &mut Changes::default());
    }
    let f5 = F5Options { custom_resources: true, snippets: true, ..F5Options::default() };
    let mut front_ends = FrontEnds::new(Arc::new(Options { f5, ..Options::default() })).unwrap();
    let findings = front_ends.build(&objects).findings;
    let rejected = findings.iter().filter(|it| it.severity == Severity::Rejected);
    (front_ends, rejected.map(|it| format!("{} {}", it.object.name.name(), it.cause)).collect())
}

/// Asserts that the object called `name` is too large, and that all others are served.
fn assert_too_large(name: &str, manifests: &[Value]) {
    assert_eq!(build(manifests).1, [format!("{name} {}", super::copies::too_large())]);
}

/// A VirtualServer that delegates 100 routes to `large` and one to `small`. It gives `field` to all.
fn delegating(field: &str, value: &Value) -> [Value; 3] {
    let parent = |name: &str| {
        let mut route = json!({"path": format!("/{name}"), "route": name});
        route[field] = value.clone();
        route
    };
    let child = |name: &str, count: usize| {
        let spec = json!({"host": HOST, "subroutes": routes(name, count, &json!([]))});
        resource("VirtualServerRoute", name, &spec)
    };
    let spec = json!({"host": HOST, "routes": [parent("large"), parent("small")]});
    [resource("VirtualServer", "server", &spec), child("large", 100), child("small", 1)]
}

fn error_pages(ending: &str) -> Value {
    let (codes, body) = ((500..520).collect::<Vec<_>>(), "x".repeat(100_000) + ending);
    json!([{"codes": codes, "return": {"body": body}}])
}

/// Asserts that `addresses` are `count` pointers to the same value.
fn assert_shared<T>(count: usize, addresses: impl Iterator<Item = *const T>) {
    let mut all: Vec<_> = addresses.collect();
    assert_eq!(all.len(), count);
    all.dedup();
    assert_eq!(all.len(), 1);
}

#[test]
fn the_statuses_and_subroutes_of_an_error_page_share_its_body() {
    let (front_ends, rejected) = build(&delegating("errorPages", &error_pages("")));
    assert!(rejected.is_empty(), "{rejected:?}");
    let host = front_ends.f5.sites().next().unwrap().host;
    let pages = host.locations.iter().filter(|it| &*it.rule.origin.name == "large");
    let replies = pages.filter_map(|it| match &it.rule.action {
        Action::Reply(reply) => Some(Arc::as_ptr(reply)),
        Action::Forward(_) => None,
    });
    assert_shared(2000, replies);
}

#[test]
fn subroutes_that_inherit_too_much_are_left_out_and_their_host_is_served() {
    assert_too_large("large", &delegating("errorPages", &error_pages("${upstream_status}")));
    let locations: Vec<_> =
        (0..2000).map(|at| format!("location /{at} {{ return 204; }}")).collect();
    assert_too_large("large", &delegating("location-snippets", &json!(locations.join("\n"))));
}

fn guarded(count: usize, policy: &Value) -> [Value; 2] {
    let spec = json!({"host": HOST, "routes": routes("a", count, &json!([{"name": "guard"}]))});
    [resource("VirtualServer", "server", &spec), resource("Policy", "guard", policy)]
}

#[test]
fn routes_share_an_address_list() {
    let (front_ends, _) = build(&guarded(3, &json!({"accessControl": {"deny": ["10.0.0.1"]}})));
    let filters = front_ends.f5.rules().flat_map(|(_, rule)| &rule.filters);
    let sets = filters.filter_map(|filter| match filter {
        Filter::Guard(Guard::Addresses(guard)) => guard.rules.0[0].1.as_ref(),
        _ => None,
    });
    assert_shared(3, sets.map(|it| it.ranges().as_ptr()));
}

#[test]
fn a_virtual_server_whose_routes_copy_too_much_of_a_policy_is_not_served() {
    let policy =
        json!({"rateLimit": {"key": "x".repeat(200_000), "rate": "1r/s", "zoneSize": "1m"}});
    assert_too_large("server", &guarded(1000, &policy));
}

#[test]
fn annotations_count_for_each_path_of_their_ingress_and_of_its_minions() {
    const ROLE: &str = "nginx.org/mergeable-ingress-type";
    let mut annotations = json!({"nginx.org/proxy-set-headers": "a,".repeat(10_000)});
    assert_too_large("large", &[ingress("large", 200, &annotations)]);
    annotations[ROLE] = json!("master");
    let minion = |name: &str, paths: usize| ingress(name, paths, &json!({ROLE: "minion"}));
    let master = ingress("master", 0, &annotations);
    assert_too_large("large", &[master, minion("large", 200), minion("small", 1)]);
}

#[test]
fn paths_share_the_pattern_of_proxy_redirect_from() {
    let annotations = json!({"nginx.org/proxy-redirect-from": "~^http://(.*)", "nginx.org/proxy-redirect-to": "/"});
    let (front_ends, _) = build(&[ingress("web", 3, &annotations)]);
    let filters = front_ends.f5.rules().flat_map(|(_, rule)| &rule.response.from_backend);
    let substitutions = filters.filter_map(|filter| match filter {
        ResponseFilter::Substitute(it) => Some(Arc::as_ptr(it)),
        _ => None,
    });
    assert_shared(3, substitutions);
}
