//! A build that follows any sequence of changes gives the same as one from nothing.

use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;
use hawsepipe_routing::matching::{SearchBudget, TooCostly};
use hawsepipe_routing::table::Table;
use serde_json::{Value, json};

use crate::frontend::FrontEnds;
use crate::frontend::contribution::merge;
use crate::objects::{Changes, Event, Objects};
use crate::sources::manifest;
use crate::{GatewayOptions, Options};

const NAMES: [&str; 6] = ["", "*.test", "*.a.test", "a.test", "x.a.test", "y.a.test"];
/// They are too unlike for a "did you mean", which is renewed only when its route is built again.
const SERVICES: [&str; 2] = ["a", "backend"];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn listeners(random: &mut Rng) -> Value {
    let listener = |name| {
        let (protocol, port) =
            pick(random, &[("HTTP", 80), ("HTTP", 81), ("HTTP", 81), ("TCP", 81), ("TCP", 82)]);
        let namespaces = json!({"from": pick(random, &["All", "Same", "Selector"]), "selector": {"matchLabels": {"team": "a"}}});
        json!({"name": name, "protocol": protocol, "port": port, "hostname": pick(random, &NAMES), "allowedRoutes": {"namespaces": namespaces}})
    };
    ["one", "two"].map(listener).into()
}

fn route(random: &mut Rng, kind: &str) -> Value {
    let mut parent = || {
        let (kind, name) = pick(
            random,
            &[("Gateway", "a"), ("Gateway", "a"), ("Gateway", "b"), ("ListenerSet", "a")],
        );
        json!({"kind": kind, "namespace": "a", "name": name, "sectionName": pick(random, &[None, None, Some("one")])})
    };
    let parents = [parent(), parent()];
    let backend = json!({"name": pick(random, &SERVICES), "namespace": pick(random, &["a", "b"]), "port": 80});
    let mut spec = json!({"parentRefs": parents, "rules": [{"backendRefs": [backend]}]});
    if kind != "TCPRoute" {
        spec["hostnames"] = NAMES[1..].iter().filter(|_| random.u8(..4) == 0).copied().collect();
    }
    if kind == "HTTPRoute" {
        spec["rules"][0]["matches"] =
            json!([{"path": {"value": pick(random, &["/", "/a", "/b"])}}]);
        let extension =
            json!({"type": "ExtensionRef", "extensionRef": {"kind": "ConfigMap", "name": "a"}});
        spec["rules"][0]["filters"] = random.bool().then_some(extension).into_iter().collect();
    }
    spec
}

fn object(random: &mut Rng) -> Value {
    let kinds = [
        "Gateway",
        "ListenerSet",
        "HTTPRoute",
        "HTTPRoute",
        "HTTPRoute",
        "GRPCRoute",
        "TCPRoute",
        "ReferenceGrant",
        "BackendTLSPolicy",
        "Service",
        "ConfigMap",
        "Namespace",
        "Ingress",
        "GatewayClass",
    ];
    let (kind, name) = (pick(random, &kinds), pick(random, &["a", "b"]));
    let name = if kind == "Service" { pick(random, &SERVICES) } else { name };
    let namespace =
        if matches!(kind, "Gateway" | "ListenerSet") { "a" } else { pick(random, &["a", "b"]) };
    let created = format!("2026-01-0{}T00:00:00Z", random.u8(1..4));
    let labels = json!({"team": pick(random, &["a", "b"])});
    let metadata = json!({"name": name, "namespace": namespace, "creationTimestamp": created, "labels": labels});
    let spec = match kind {
        "GatewayClass" => {
            json!({"controllerName": pick(random, &["hawsepipe.io/gateway", "other"])})
        }
        "Gateway" => json!({
            "gatewayClassName": pick(random, &["hawsepipe", "hawsepipe", "a"]),
            "listeners": listeners(random),
            "allowedListeners": {"namespaces": {"from": pick(random, &["Same", "None"])}},
        }),
        "ListenerSet" => {
            json!({"parentRef": {"name": pick(random, &["a", "b"])}, "listeners": listeners(random)})
        }
        "ReferenceGrant" => json!({
            "from": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": pick(random, &["a", "b"])}],
            "to": [{"kind": "Service"}],
        }),
        "BackendTLSPolicy" => {
            json!({"targetRefs": [{"name": pick(random, &SERVICES)}], "validation": {"hostname": "a.test"}})
        }
        "Service" => json!({"ports": [{"port": pick(random, &[80, 80, 81])}]}),
        "Ingress" => {
            let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "a", "port": {"number": 80}}}});
            json!({"ingressClassName": "nginx", "rules": [{"host": pick(random, &NAMES[1..]), "http": {"paths": [path]}}]})
        }
        "ConfigMap" | "Namespace" => {
            return json!({"kind": kind, "metadata": metadata, "data": {"limit-rps": pick(random, &["1", "x"])}});
        }
        _ => route(random, kind),
    };
    json!({"kind": kind, "metadata": metadata, "spec": spec})
}

/// Where some requests go.
fn routing(table: &Table) -> String {
    let (mut text, mut listeners) = (String::new(), Vec::from_iter(&table.listeners));
    listeners.sort_by_key(|listener| listener.port);
    for listener in listeners {
        let backend = listener.stream().and_then(|rule| rule.backends.primary());
        writeln!(text, "{:?} {:?}", listener.id(), backend.map(|it| it.backend.name())).unwrap();
        let Some(router) = listener.router() else { continue };
        for name in ["other", "b.test", "a.test", "x.a.test", "y.a.test", "z.a.test"] {
            for path in ["/", "/a", "/b"] {
                let host = router.find(name).host;
                let rule = host
                    .find(path.as_bytes(), &SearchBudget::default(), |_| Ok::<_, TooCostly>(true))
                    .unwrap()
                    .rule;
                let backend = rule.backends.primary().map(|it| it.backend.name());
                writeln!(
                    text,
                    "{name}{path} {:?} {:?} {backend:?} {}",
                    host.scope,
                    rule.origin,
                    rule.filters.len()
                )
                .unwrap();
            }
        }
    }
    text
}

/// The statuses as the cluster would have them after all writes, and the findings about resources.
#[derive(Debug, Default, PartialEq)]
struct Published(std::collections::BTreeMap<crate::objects::ObjectRef, String>, Vec<String>);

impl Published {
    fn follow(&mut self, front_ends: &mut FrontEnds, objects: &Objects, options: &Options) {
        for (object, report) in front_ends.gateway.take_reports(objects, options).statuses {
            match report {
                Some(report) => self.0.insert(object, format!("{:?}", report.status)),
                None => self.0.remove(&object),
            };
        }
        let findings =
            front_ends.ingress.findings().into_iter().filter(|it| it.object.kind.is_custom());
        self.1 = findings.map(ToString::to_string).collect();
    }
}

#[test]
fn any_sequence_of_changes_gives_the_table_and_the_statuses_of_a_fresh_build() {
    let shared = Some(crate::objects::Name::new("a", "a"));
    let options = Arc::new(Options {
        gateway: GatewayOptions { shared, ..GatewayOptions::default() },
        ..Options::default()
    });
    let mut served = 0;
    for seed in 0..20 {
        let (mut random, mut objects) = (Rng::with_seed(seed), Objects::default());
        let (mut following, mut published, mut table) =
            (FrontEnds::new(Arc::clone(&options)).unwrap(), Published::default(), None);
        for step in 0..60 {
            let mut changes = Changes::default();
            for _ in 0..random.u8(1..4) {
                let (name, object) =
                    manifest::parse(object(&mut random).to_string().as_bytes()).unwrap().remove(0);
                let event = if random.u8(..6) == 0 {
                    Event::Delete(object.kind(), name)
                } else {
                    Event::Apply(name, object)
                };
                objects.apply(event, &mut changes);
            }
            table = following.advance(&objects, &changes).and_then(|it| merge(it).table).or(table);
            published.follow(&mut following, &objects, &options);

            let (mut fresh, mut expected) =
                (FrontEnds::new(Arc::clone(&options)).unwrap(), Published::default());
            let wanted = routing(&merge(fresh.build(&objects)).table.unwrap());
            expected.follow(&mut fresh, &objects, &options);
            for (got, wanted) in routing(table.as_ref().unwrap()).lines().zip(wanted.lines()) {
                assert_eq!(got, wanted, "seed {seed}, step {step}");
            }
            for (object, status) in &expected.0 {
                assert_eq!(
                    published.0.get(object),
                    Some(status),
                    "seed {seed}, step {step}: {object:?}"
                );
            }
            assert_eq!(published, expected, "seed {seed}, step {step}");
            served += wanted.matches("kind: \"HTTPRoute\"").count();
        }
    }
    assert!(served > 1000, "only {served} requests went to a route");
}
