//! The verdicts of `check`.

use hawsepipe_harness::gateway::{
    gateway, grant, http_route, listener, resource, to, with_certificates,
};
use hawsepipe_harness::{Authority, Backend, Manifest, manifest};
use serde_json::{Value, json};

use super::{attached_to, broken, main_gateway, with};
use crate::tools::{run_on, site};

/// The exit status, and for each resource its kind, name and verdict and its findings' severities and fields.
fn check(objects: &[&dyn Manifest], flags: &[&str]) -> (i32, Vec<String>) {
    let ran = run_on(objects, &[&["check", "-o=json"], flags].concat());
    let text = |value: &Value, key: &str| value[key].as_str().unwrap().to_owned();
    let line = |it: &Value| {
        let findings = it["findings"].as_array().unwrap().iter();
        let findings = findings.map(|it| format!("{}:{}", text(it, "severity"), text(it, "field")));
        let words = ["kind", "name", "verdict"].map(|key| text(it, key)).into_iter();
        words.chain(findings).collect::<Vec<_>>().join(" ")
    };
    (ran.code, ran.json()["resources"].as_array().unwrap().iter().map(line).collect())
}

#[track_caller]
fn assert_check(objects: &[&dyn Manifest], flags: &[&str], code: i32, lines: &[&str]) {
    let (actual_code, actual) = check(objects, flags);
    assert_eq!(actual, lines);
    assert_eq!(actual_code, code);
}

#[test]
fn each_resource_gets_a_verdict_and_a_bad_one_fails_the_check() {
    let mut theirs = gateway("theirs", &[listener("http", "HTTP", 81, "")]);
    theirs["spec"]["gatewayClassName"] = "other".into();
    let mut astray = http_route("astray", &[to("app")]);
    astray["spec"]["parentRefs"][0]["sectionName"] = "htpp".into();
    let own = json!([listener("extra", "HTTP", 82, "")]);
    let objects = vec![
        main_gateway(80),
        theirs,
        resource("GatewayClass", "other", json!({"controllerName": "example.test/other"})),
        resource("ListenerSet", "set", json!({"parentRef": {"name": "main"}, "listeners": own})),
        astray,
        http_route("broken", &[broken(to("app"))]),
        attached_to("theirs", http_route("foreign", &[broken(to("app"))])),
        http_route("good", &[to("app")]),
        http_route("port", &[json!({"backendRefs": [{"name": "app", "port": 81}]})]),
    ];
    let verdicts = [
        "Gateway main ok",
        "Gateway theirs other-class",
        "ListenerSet set rejected rejected:parentRef",
        "HTTPRoute astray rejected rejected:parentRefs",
        "HTTPRoute broken closed closed:filters",
        "HTTPRoute foreign other-class",
        "HTTPRoute good ok",
        "HTTPRoute port warnings warning:backendRefs",
    ];
    let app = Backend::echo("app");
    assert_check(&[&app, &objects], &[], 1, &verdicts);
    assert_check(&[&app, &objects], &["--all-classes"], 1, &verdicts);

    let text = run_on(&[&app, &objects], &["check"]).stdout;
    assert!(text.contains("HTTPRoute default/astray: rejected\n"), "{text}");
    assert!(text.contains("instead: Compare the route's sectionName"), "{text}");
    assert!(!text.contains("ingress-nginx"), "{text}");
    let summary =
        "8 custom resources: 2 ok, 1 with warnings, 1 closed, 2 rejected, 2 of other classes.\n";
    assert!(text.ends_with(summary), "{text}");
}

#[test]
fn only_the_tls_options_that_have_no_effect_are_reported() {
    let secure = |port, key: &str| {
        let options = json!({"hawsepipe.io/default-certificate": "true", key: "true"});
        with(listener("https", "HTTPS", port, ""), "tls", json!({"options": options}))
    };
    let mut main = gateway("main", &[secure(8443, "hawsepipe.io/default-certificate")]);
    main["spec"]["allowedListeners"] = json!({"namespaces": {"from": "All"}});
    let spec = json!({"parentRef": {"name": "main"}, "listeners": [secure(9443, "other")]});
    let (_, lines) = check(&[&vec![main, resource("ListenerSet", "set", spec)]], &[]);
    assert_eq!(lines, ["Gateway main ok", "ListenerSet set warnings warning:other"]);
}

#[test]
fn an_ingress_and_a_route_of_one_name_keep_their_own_findings() {
    let route = http_route("web", &[broken(to("app"))]);
    let ingress = site("web", &[("proxy-body-size", "10MB")]);
    let objects: [&dyn Manifest; 4] = [&Backend::echo("app"), &main_gateway(80), &route, &ingress];
    assert_check(&objects, &[], 1, &["Gateway main ok", "HTTPRoute web closed closed:filters"]);
    let report = run_on(&objects, &["check", "-o=json"]).json();
    assert_eq!(report["ingresses"][0]["findings"].as_array().unwrap().len(), 1);
    assert_eq!([&report["summary"]["warnings"], &report["summary"]["closed"]], [1, 0]);
    assert_eq!(report["resource_summary"]["closed"], 1);
}

#[test]
fn the_rules_of_a_route_are_checked_without_its_gateway() {
    let app = Backend::echo("app");
    let good = http_route("web", &[to("app")]);
    assert_check(&[&app, &good], &[], 0, &["HTTPRoute web ok unverified:parentRefs"]);
    let bad = http_route("web", &[broken(to("app"))]);
    assert_check(
        &[&app, &bad],
        &[],
        1,
        &["HTTPRoute web closed closed:filters unverified:parentRefs"],
    );
}

#[test]
fn what_the_files_lack_changes_no_verdict() {
    let mut https = with_certificates(listener("https", "HTTPS", 443, ""), &["unread"]);
    https["allowedRoutes"]["namespaces"] =
        json!({"from": "Selector", "selector": {"matchLabels": {"edge": "yes"}}});
    let far = json!({"backendRefs": [{"name": "app", "namespace": "far", "port": 80}]});
    let objects = vec![gateway("main", &[https]), http_route("web", &[far])];
    let verdicts = [
        "Gateway main ok unverified:certificateRefs",
        "HTTPRoute web ok unverified:backendRefs unverified:parentRefs",
    ];
    assert_check(&[&objects], &[], 0, &verdicts);

    // These are read, and neither admits the route.
    let read = vec![manifest::named("Namespace", "default"), grant("far", "GRPCRoute", "Service")];
    let verdicts = [verdicts[0], "HTTPRoute web rejected rejected:parentRefs warning:backendRefs"];
    assert_check(&[&objects, &read], &[], 1, &verdicts);
}

#[test]
fn a_policy_is_judged_if_a_route_of_ours_uses_its_service() {
    let policy = |name: &str, ca: &str| {
        let validation = json!({"hostname": "app.test", "caCertificateRefs": [{"kind": "ConfigMap", "name": ca}]});
        let spec =
            json!({"targetRefs": [{"kind": "Service", "name": name}], "validation": validation});
        resource("BackendTLSPolicy", name, spec)
    };
    let objects = vec![
        main_gateway(80),
        http_route("web", &[to("app")]),
        policy("app", "ca"),
        policy("idle", "ca"),
    ];
    let app = Backend::echo("app");
    let (code, lines) = check(&[&app, &objects], &[]);
    assert_eq!(code, 0);
    let expected = [
        "HTTPRoute web ok unverified:backendRefs",
        "BackendTLSPolicy app ok unverified:caCertificateRefs",
        "BackendTLSPolicy idle other-class",
    ];
    assert_eq!(lines[1..], expected);
    let (code, lines) =
        check(&[&app, &objects, &manifest::config_map("ca", [("ca.crt", "none")])], &[]);
    assert!(code == 1 && lines[2].starts_with("BackendTLSPolicy app rejected"), "{lines:?}");
}

#[test]
fn certificates_are_checked_as_for_ingresses() {
    let https = |name, host| with_certificates(listener(name, "HTTPS", 443, host), &[name]);
    let authority = Authority::shared();
    let objects = vec![
        gateway("main", &[https("old", "old.test"), https("wrong", "shop.test")]),
        manifest::tls_secret("old", &authority.issue_expired("old", &["old.test"])),
        manifest::tls_secret("wrong", &authority.issue("wrong", &["blog.test"])),
    ];
    let report = run_on(&[&objects], &["check", "-o=json"]).json();
    let findings = report["resources"][0]["findings"].as_array().unwrap();
    let causes: Vec<_> =
        findings.iter().map(|it| (it["value"].clone(), it["cause"].clone())).collect();
    assert_eq!(
        json!(causes),
        json!([
            ["default/old", "certificate-expired"],
            ["default/wrong", "certificate-wrong-host"]
        ])
    );
}

#[test]
fn the_flags_for_a_cluster_place_gateways_as_its_leader_would() {
    let second = gateway("second", &[listener("http", "HTTP", 80, "")]);
    let objects = vec![main_gateway(80), second];
    let clash = "Gateway second rejected rejected:listeners warning:port";
    assert_check(&[&objects], &[], 1, &["Gateway main ok", clash]);
    let placed = ["Gateway main ok", "Gateway second ok"];
    assert_check(&[&objects], &["--gateway-service-type=ClusterIP"], 0, &placed);
    assert_check(&[&objects], &["--gateway-addresses=192.0.2.7,192.0.2.8"], 0, &placed);
    let one_address = ["Gateway main ok", "Gateway second rejected rejected:addresses"];
    assert_check(&[&objects], &["--gateway-addresses=192.0.2.7"], 1, &one_address);
    let shared = ["--gateway-addresses=192.0.2.7", "--shared-gateway=default/main"];
    assert_check(&[&objects], &shared, 0, &placed);
}

#[test]
fn an_extension_gets_the_advice_of_its_annotation() {
    let filter = json!([{"type": "ExtensionRef", "extensionRef": {"group": "", "kind": "ConfigMap", "name": "limits"}}]);
    let objects = vec![
        main_gateway(80),
        manifest::config_map("limits", [("proxy-body-size", "10MB")]),
        http_route("web", &[with(to("app"), "filters", filter)]),
    ];
    let report = run_on(&[&Backend::echo("app"), &objects], &["check", "-o=json"]).json();
    assert_eq!(report["resources"][1]["findings"][0]["instead"], "Write 10m.");
}
