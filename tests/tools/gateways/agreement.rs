//! Property: `explain` names the route, the rule, the backend and the target that a real request to a
//! Gateway gets, or the proxy's own answer. `HAWSEPIPE_SEED` gives other inputs.

use fastrand::Rng;
use hawsepipe_harness::gateway::{gateway, listener, route};
use hawsepipe_harness::{Backend, Client, FreePort, Request, manifest, pick, seeded};
use serde_json::{Value, json};

use super::{attached_to, launcher, weighted};
use crate::tools::page::ask;

const ROUNDS: usize = 6;
const REQUESTS: usize = 40;
const GATEWAYS: [&str; 2] = ["first", "second"];
const SERVICES: [&str; 4] = ["one", "two", "one", "missing"];
const HOSTS: [&[&str]; 4] = [&[], &["a.test"], &["*.a.test"], &["a.test", "b.a.test"]];
const NAMES: [&str; 4] = ["a.test", "b.a.test", "c.b.a.test", "other.test"];
const PATHS: [(&str, &str); 6] = [
    ("PathPrefix", "/"),
    ("PathPrefix", "/"),
    ("PathPrefix", "/a"),
    ("PathPrefix", "/a/b"),
    ("Exact", "/a"),
    ("RegularExpression", "/[ab]+"),
];

fn rule(random: &mut Rng) -> Value {
    let (kind, path) = pick(random, &PATHS);
    let mut matching = json!({"path": {"type": kind, "value": path}});
    match random.u8(..6) {
        0 => matching["method"] = "PUT".into(),
        1 => matching["headers"] = json!([{"name": "X-Beta", "value": "on"}]),
        2 => matching["queryParams"] = json!([{"name": "q", "value": "1"}]),
        _ => {}
    }
    let mut rule = weighted(&[("two", 0), (pick(random, &SERVICES), 1)]);
    rule["matches"] = json!([matching]);
    let new_path = json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": "/new"});
    match random.u8(..6) {
        0 => rule["filters"] = json!([{"type": "URLRewrite", "urlRewrite": {"path": new_path}}]),
        1 => {
            rule["filters"] =
                json!([{"type": "RequestRedirect", "requestRedirect": {"hostname": "to.test"}}]);
        }
        _ => {}
    }
    rule
}

#[test]
fn explanations_agree_with_real_requests() {
    let (mut random, ports) = (seeded(), GATEWAYS.map(|_| FreePort::reserve()));
    let backends = vec![Backend::echo("one"), Backend::echo("two")];
    let gateways = GATEWAYS.iter().zip(&ports).map(|(name, port)| {
        let port = port.number();
        gateway(
            name,
            &[listener("any", "HTTP", port, ""), listener("wide", "HTTP", port, "*.a.test")],
        )
    });
    let told = "$hawsepipe_route_kind $namespace/$ingress_name $hawsepipe_route_rule";
    let mut proxy = launcher()
        .setting("proxy-set-headers", "default/told")
        .with(&manifest::config_map("told", [("X-Route", told)]))
        .with(&backends)
        .with(&gateways.collect::<Vec<_>>())
        .start();

    let mut forwarded = 0;
    for _ in 0..ROUNDS {
        let routes = (0..8).map(|number| {
            let rules = [rule(&mut random), rule(&mut random)];
            let route =
                route("HTTPRoute", &format!("route-{number}"), pick(&mut random, &HOSTS), &rules);
            attached_to(pick(&mut random, &GATEWAYS), route)
        });
        proxy.apply(&routes.collect::<Vec<_>>());
        for _ in 0..REQUESTS {
            let which = random.usize(..ports.len());
            let target =
                pick(&mut random, &["/", "/a", "/a/", "/a/b/c", "/ab", "/a?q=1", "/x/../a"]);
            let url =
                format!("http://{}:{}{target}", pick(&mut random, &NAMES), ports[which].number());
            let (method, beta) =
                (pick(&mut random, &["GET", "PUT"]), pick(&mut random, &["on", "off"]));
            let question =
                [("url", &*url), ("method", method), ("header", &format!("X-Beta: {beta}"))];
            let explanation = &ask(&proxy, "explain", &question)["explanation"];
            let request = Request::new(method, &url).header("X-Beta", beta);
            let response = Client::at(ports[which].address()).send(&request);

            assert_eq!(explanation["gateway"]["name"], format!("default/{}", GATEWAYS[which]));
            let mut served = backends.iter().zip(SERVICES);
            if let Some((service, request)) =
                served.find_map(|(it, name)| Some((name, it.request_behind(&response)?)))
            {
                forwarded += 1;
                let rule = ["kind", "name", "rule"]
                    .map(|key| explanation["resource"][key].as_str().unwrap());
                assert_eq!(
                    json!([
                        explanation["outcome"]["kind"],
                        explanation["backend"]["name"],
                        explanation["target"],
                        rule.join(" ")
                    ]),
                    json!([
                        "forwarded",
                        format!("default-{service}-80"),
                        request.target,
                        request.headers.get("X-Route")
                    ]),
                    "{explanation:#}"
                );
            } else {
                assert_eq!(
                    json!([explanation["outcome"]["status"], explanation["outcome"]["location"]]),
                    json!([response.status, response.headers.get("Location")]),
                    "{explanation:#}"
                );
            }
        }
    }
    assert!(forwarded > ROUNDS * REQUESTS / 5, "only {forwarded} requests reached a backend");
}
