//! A build that follows any sequence of changes gives the same as one from nothing.

use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;
use hawsepipe_routing::matching::{SearchBudget, TooCostly};
use hawsepipe_routing::table::Table;
use serde_json::{Value, json};

use super::listener::DEFAULT_CERTIFICATE;
use super::placement::Binding;
use crate::frontend::FrontEnds;
use crate::frontend::contribution::merge;
use crate::objects::{Changes, Event, Objects};
use crate::sources::manifest;
use crate::status::PortKey;
use crate::{GatewayOptions, Options, Severity};

const NAMES: [&str; 6] = ["", "*.test", "*.a.test", "a.test", "x.a.test", "y.a.test"];
/// They are too unlike for a "did you mean", which is renewed only when its route is built again.
const SERVICES: [&str; 2] = ["a", "backend"];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A listener on one of `ports`.
fn listener(random: &mut Rng, name: &str, ports: &[(&str, u16)]) -> Value {
    let (protocol, port) = pick(random, ports);
    let namespaces = json!({"from": pick(random, &["All", "Same", "Selector"]), "selector": {"matchLabels": {"team": "a"}}});
    let options = (protocol == "HTTPS").then(|| json!({DEFAULT_CERTIFICATE: "true"}));
    json!({"name": name, "protocol": protocol, "port": port, "hostname": pick(random, &NAMES), "tls": {"options": options}, "allowedRoutes": {"namespaces": namespaces}})
}

fn listeners(random: &mut Rng) -> Value {
    let ports = [("HTTP", 80), ("HTTP", 81), ("HTTP", 81), ("TCP", 81), ("TCP", 82)];
    ["one", "two"].map(|name| listener(random, name, &ports)).into()
}

/// Mostly the sets of one Gateway and their routes, so that sets change in place.
fn object_of_sets(random: &mut Rng) -> Value {
    const SETS: [&str; 4] = ["a", "b", "c", "d"];
    let ports = [("HTTP", 80), ("HTTP", 81), ("HTTPS", 443)];
    let (kind, name, spec) = match random.u8(..16) {
        0 => return object(random),
        1 => {
            let own = ports.map(|port| listener(random, &port.1.to_string(), &[port]));
            let all = json!({"namespaces": {"from": "All"}});
            let spec =
                json!({"gatewayClassName": "hawsepipe", "listeners": own, "allowedListeners": all});
            ("Gateway", "a", spec)
        }
        2..9 => {
            let own = ["one", "two"].map(|name| listener(random, name, &ports));
            (
                "ListenerSet",
                pick(random, &SETS),
                json!({"parentRef": {"name": "a"}, "listeners": own}),
            )
        }
        _ => {
            let kind = pick(random, &["HTTPRoute", "HTTPRoute", "HTTPRoute", "GRPCRoute"]);
            let mut spec = route(random, kind);
            spec["parentRefs"][0] = json!({"kind": "ListenerSet", "name": pick(random, &SETS)});
            (kind, pick(random, &SETS), spec)
        }
    };
    let created = format!("2026-01-0{}T00:00:00Z", random.u8(1..4));
    json!({"kind": kind, "metadata": {"namespace": "a", "name": name, "creationTimestamp": created}, "spec": spec})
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
    let batch = std::env::var("HAWSEPIPE_SEED").map_or(1, |it| it.parse::<u32>().unwrap());
    for seed in (20 * u64::from(batch)..).take(24) {
        let object = if seed % 2 == 0 { object } else { object_of_sets };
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

#[test]
fn a_set_that_comes_changes_or_goes_builds_no_host_of_another() {
    let (mut objects, mut front_ends) = (
        Objects::default(),
        FrontEnds::new(Arc::new(Options { standalone: true, ..Options::default() })).unwrap(),
    );
    let mut host_after = |kind: &str, name: &str, spec: Value| {
        let text = json!({"kind": kind, "metadata": {"name": name}, "spec": spec}).to_string();
        let (name, object) = manifest::parse(text.as_bytes()).unwrap().remove(0);
        let mut changes = Changes::default();
        objects.apply(Event::Apply(name, object), &mut changes);
        let table = merge(front_ends.advance(&objects, &changes).unwrap()).table.unwrap();
        let listener = table.listeners.iter().find(|it| it.port == 81).unwrap();
        Arc::clone(listener.router().unwrap().find("a.test").host)
    };
    let on =
        |hostname| json!([{"name": "web", "protocol": "HTTP", "port": 81, "hostname": hostname}]);
    let set = |parent, hostname| json!({"parentRef": {"name": parent}, "listeners": on(hostname)});
    let all = json!({"namespaces": {"from": "All"}});
    host_after(
        "Gateway",
        "main",
        json!({"gatewayClassName": "hawsepipe", "listeners": on(""), "allowedListeners": all}),
    );
    host_after("ListenerSet", "a", set("main", "a.test"));
    let first =
        host_after("HTTPRoute", "a", json!({"parentRefs": [{"kind": "ListenerSet", "name": "a"}]}));
    for (parent, hostname) in [("main", "b.test"), ("main", "*.b.test"), ("other", "b.test")] {
        assert!(Arc::ptr_eq(&first, &host_after("ListenerSet", "b", set(parent, hostname))));
    }
}

#[test]
fn a_set_cannot_take_the_port_of_the_ingresses_from_its_gateway() {
    let on = |port: u16| json!([{"name": "web", "protocol": "HTTP", "port": port}]);
    let all = json!({"namespaces": {"from": "All"}});
    let gateway =
        json!({"gatewayClassName": "hawsepipe", "listeners": on(8080), "allowedListeners": all});
    let set = json!({"parentRef": {"name": "main"}, "listeners": on(80)});
    let mut objects = Objects::default();
    for (kind, spec) in [("Gateway", gateway), ("ListenerSet", set)] {
        let metadata = json!({"namespace": "a", "name": "main"});
        let text = json!({"kind": kind, "metadata": metadata, "spec": spec}).to_string();
        let (name, object) = manifest::parse(text.as_bytes()).unwrap().remove(0);
        objects.apply(Event::Apply(name, object), &mut Changes::default());
    }
    let name = crate::objects::Name::new("a", "main");
    let options = Options {
        standalone: true,
        http_port: 8080,
        gateway: GatewayOptions { shared: Some(name.clone()), ..GatewayOptions::default() },
        ..Options::default()
    };
    let mut front_ends = FrontEnds::new(Arc::new(options)).unwrap();
    assert!(merge(front_ends.build(&objects)).table.is_some());
    let bindings = &front_ends.gateway.gateways[&name].bindings;
    let binding = |number| bindings.get(&PortKey { number, is_udp: false });
    assert!(matches!(binding(8080), Some(Binding::Shared(_))), "{bindings:?}");
    assert!(matches!(binding(80), Some(Binding::Refused(_))), "{bindings:?}");
}

#[test]
fn each_name_that_a_route_loses_to_a_delegation_gets_one_warning() {
    let on = |port: u16| json!({"name": format!("web-{port}"), "protocol": "HTTP", "port": port});
    let gateway = json!({"gatewayClassName": "hawsepipe", "listeners": [on(81), on(82)]});
    let parents = json!([{"name": "main"}, {"name": "main", "port": 81}]);
    let route = json!({"parentRefs": parents, "hostnames": ["own.test", "x.b.test", "y.b.test"]});
    let settings = json!({"hostname-delegations": "own.test=a, *.b.test=b"});
    let mut objects = Objects::default();
    for mut object in [
        json!({"kind": "ConfigMap", "data": settings}),
        json!({"kind": "Gateway", "spec": gateway}),
        json!({"kind": "HTTPRoute", "spec": route}),
    ] {
        object["metadata"] = json!({"namespace": "a", "name": "main"});
        let (name, object) = manifest::parse(object.to_string().as_bytes()).unwrap().remove(0);
        objects.apply(Event::Apply(name, object), &mut Changes::default());
    }
    let settings = Some(crate::objects::Name::new("a", "main"));
    let options = Options { standalone: true, settings, ..Options::default() };
    let mut front_ends = FrontEnds::new(Arc::new(options)).unwrap();
    assert!(merge(front_ends.build(&objects)).table.is_some());
    let findings = front_ends.ingress.findings();
    let of_names = findings.iter().filter(|it| it.field == "hostnames");
    let found: Vec<_> = of_names.map(|it| (it.value.as_str(), it.severity)).collect();
    assert_eq!(found, [("x.b.test", Severity::Warning), ("y.b.test", Severity::Warning)]);
}
