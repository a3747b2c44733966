//! What `explain` says of Gateways and their routes.

use hawsepipe_harness::gateway::{gateway, listener, prefix, route, to, with_certificates};
use hawsepipe_harness::{Authority, Backend, Manifest, manifest};
use serde_json::{Value, json};

use super::{attached_to, broken, main_gateway, passthrough, weighted, with};
use crate::tools::{Ran, run_on, site};

fn explain(objects: &impl Manifest, arguments: &[&str]) -> Ran {
    let backends = vec![Backend::echo("app"), Backend::echo("next")];
    run_on(&[&backends, objects], &[&["explain"], arguments].concat())
}

fn facts(objects: &impl Manifest, arguments: &[&str]) -> Value {
    explain(objects, &[arguments, &["-o=json"]].concat()).json()
}

#[track_caller]
fn assert_has_lines(ran: &Ran, lines: &[&str]) {
    let text = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in lines {
        assert!(text.contains(line), "no {line:?} in\n{}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn a_rule_is_shown_with_its_conditions_filters_weights_and_timeouts() {
    let mut rule = with(weighted(&[("app", 3), ("next", 1)]), "name", "beta".into());
    rule["matches"] = json!([{"path": {"value": "/api"}, "method": "PUT", "headers": [{"name": "X-Beta", "value": "on"}]}]);
    rule["timeouts"] = json!({"request": "10s"});
    rule["retry"] = json!({"attempts": 2, "codes": [503]});
    let set = json!([{"name": "X-Env", "value": "beta"}, {"name": "Authorization", "value": "Bearer hush"}]);
    rule["filters"] = json!([
        {"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": set}},
        {"type": "ResponseHeaderModifier", "responseHeaderModifier": {"remove": ["Server"]}},
        {"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/v2"}}},
        {"type": "RequestMirror", "requestMirror": {"backendRef": {"name": "next", "port": 80}, "percent": 5}},
    ]);
    let objects =
        vec![main_gateway(8080), route("HTTPRoute", "web", &["web.test"], &[rule, to("next")])];

    let ran = explain(&objects, &["-XPUT", "-H", "X-Beta: on", "web.test:8080/api/cart"]);
    assert_has_lines(
        &ran,
        &[
            "Gateway default/main, port 8080, listener http Host web.test",
            "Route /api (Prefix) of HTTPRoute default/web, rule beta",
            r#"Conditions the method is "PUT" the header x-beta is "on""#,
            "sets the request header x-env: beta",
            "replaces the prefix /api with /v2",
            "removes the response header server",
            "Mirrors 5% to default-next-80",
            "Split 75% (weight 3) to default-app-80 25% (weight 1) to default-next-80",
            "Target /v2/cart",
            "timeouts.request: 10s (rule) retry.attempts: 2 (rule) retry.codes: 503 (rule)",
            "Outcome forwarded",
        ],
    );
    for absent in ["hush", "proxy-read-timeout", "proxy-next-upstream-tries", "Canary"] {
        assert!(!ran.stdout.contains(absent), "{}", ran.stdout);
    }
    assert_has_lines(
        &explain(&objects, &["web.test:8080/api/cart"]),
        &[
            "Route / (Prefix) of HTTPRoute default/web, rule 1, to Service next:80",
            r#"rule beta, if the method is "PUT" and the header x-beta is "on"; its conditions do not hold"#,
        ],
    );
    let elsewhere = ["Also at Gateway default/main, port 8080", "Outcome 404"];
    assert_has_lines(&explain(&objects, &["web.test/"]), &elsewhere);
}

#[test]
fn the_gateway_is_the_one_with_the_host_unless_another_is_named() {
    let on_80 =
        |name| gateway(name, &[listener("http", "HTTP", 80, ""), listener("db", "TCP", 5432, "")]);
    let mut objects = vec![
        on_80("inner"),
        on_80("outer"),
        attached_to("inner", route("HTTPRoute", "wide", &["*.test"], &[to("app")])),
        attached_to("outer", route("HTTPRoute", "shop", &["shop.test"], &[to("next")])),
    ];
    objects.extend(site("old", &[]).objects());
    let pool = "--gateway-addresses=192.0.2.7,192.0.2.8";
    let served_by = |arguments: &[&str]| {
        let facts = facts(&objects, &[&[pool], arguments].concat());
        json!([facts["gateway"]["name"], facts["resource"]["name"], facts["route"]["ingress"]])
    };
    let inner = json!(["default/inner", "default/wide", null]);
    assert_eq!(served_by(&["shop.test"]), json!(["default/outer", "default/shop", null]));
    assert_eq!(served_by(&["blog.test"]), inner);
    assert_eq!(served_by(&["old.test"]), json!([null, null, "default/old"]));
    for name in ["default/inner", "inner", "192.0.2.7"] {
        assert_eq!(served_by(&["shop.test", "--gateway", name]), inner);
    }
    assert_eq!(served_by(&["192.0.2.7/", "-H", "Host: shop.test"]), inner);
    assert_eq!(served_by(&["shop.test", "--gateway=none"]), json!([null, null, null]));
    assert_eq!(facts(&objects, &[pool, "shop.test"])["other_gateways"][0]["name"], "default/inner");
    let behind_service = facts(&objects, &["--gateway-service-type=NodePort", "shop.test"]);
    assert_eq!(
        json!([behind_service["gateway"]["port"], behind_service["outcome"]["kind"]]),
        json!([80, "forwarded"])
    );

    for (arguments, error) in [
        (&["shop.test", "--gateway=iner"][..], "serves default/inner, default/outer"),
        (&["https://shop.test", "--gateway=inner"], "default/inner serves no https"),
        (&["shop.test:5432"], "serves tcp, not http"),
    ] {
        let ran = explain(&objects, &[&[pool], arguments].concat());
        assert!(ran.code == 2 && ran.stderr.contains(error), "{}", ran.stderr);
    }
}

#[test]
fn an_ingress_and_a_route_of_one_name_are_told_apart() {
    let route = route(
        "HTTPRoute",
        "web",
        &["web.test", "new.test"],
        &[to("next"), broken(prefix("/x", "next"))],
    );
    let mut objects = vec![main_gateway(80), route];
    objects.extend(site("web", &[("proxy-body-size", "10MB")]).objects());
    let fields = |facts: &Value| -> Vec<Value> {
        facts["findings"].as_array().unwrap().iter().map(|it| it["field"].clone()).collect()
    };
    let old = facts(&objects, &["web.test"]);
    assert_eq!((&old["gateway"], &old["route"]["ingress"]), (&Value::Null, &json!("default/web")));
    assert_eq!(fields(&old), ["proxy-body-size"]);
    assert_eq!(old["losing_rules"][0]["reason"], "Ingresses still serve the host");
    let new = facts(&objects, &["new.test"]);
    assert_eq!((&new["route"]["ingress"], &new["rivals"]), (&Value::Null, &json!([])));
    assert_eq!(fields(&new), ["filters", "hostnames"]);
}

#[test]
fn a_404_names_the_rejected_route_that_has_the_host() {
    let mut astray = route("HTTPRoute", "astray", &["web.test"], &[to("app")]);
    astray["spec"]["parentRefs"][0]["sectionName"] = "htpp".into();
    let objects = vec![main_gateway(80), astray];
    assert_has_lines(
        &explain(&objects, &["web.test"]),
        &["Findings HTTPRoute default/astray: parentRefs", "404"],
    );
    assert_eq!(facts(&objects, &["other.test"])["findings"], json!([]));
}

#[test]
fn a_handshake_shows_its_listeners_certificate_or_its_tls_route() {
    let tls = |name, protocol, secrets: &[&str]| {
        with_certificates(listener(name, protocol, 8443, &format!("{name}.test")), secrets)
    };
    let secret = |name: &str| {
        manifest::tls_secret(name, &Authority::shared().issue(name, &[format!("{name}.test")]))
    };
    let listeners = [
        tls("web", "HTTPS", &["ended", "web"]),
        tls("ended", "TLS", &["ended"]),
        tls("lost", "HTTPS", &["lost"]),
        passthrough("through", 8443, "*.through.test"),
    ];
    let objects = vec![
        gateway("main", &listeners),
        secret("web"),
        secret("ended"),
        route("HTTPRoute", "web", &[], &[to("app")]),
        route("TLSRoute", "raw", &["ended.test", "a.through.test"], &[to("next")]),
    ];
    let seen = |host: &str| {
        let it = facts(&objects, &[&format!("https://{host}:8443/")]);
        json!([
            it["outcome"]["kind"],
            it["gateway"]["listener"],
            it["certificate"]["secret"],
            it["resource"]["kind"]
        ])
    };
    assert_eq!(seen("web.test"), json!(["forwarded", "web", "default/web", "HTTPRoute"]));
    assert_eq!(seen("ended.test"), json!(["terminated", "ended", "default/ended", "TLSRoute"]));
    assert_eq!(seen("a.through.test"), json!(["passed-through", "through", null, "TLSRoute"]));
    assert_eq!(seen("b.through.test"), json!(["connection-closed", "through", null, null]));
    assert_eq!(seen("lost.test"), json!(["handshake-refused", "lost", null, null]));
    let misdirected = facts(&objects, &["https://web.test:8443/", "-H", "Host: ended.test"]);
    assert_eq!(misdirected["outcome"]["status"], 421);
}
