//! `convert`: the objects that it writes, and its verdicts.

mod agreement;
mod f5;
mod host_level;
mod verify;

use hawsepipe_harness::{Ingress, Manifest, Port, Rule, manifest};
use serde_json::{Value, json};

use crate::tools::{run, run_on, site};

const ALLOW_SNIPPETS: [&str; 2] =
    ["--set=allow-snippet-annotations=true", "--set=annotations-risk-level=Critical"];

/// The report on `objects`, with snippets allowed.
fn convert(objects: &[&dyn Manifest], arguments: &[&str]) -> Value {
    run_on(objects, &[&["convert", "-o=json"], &ALLOW_SNIPPETS[..], arguments].concat()).json()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
fn host<'a>(report: &'a Value, name: &str) -> &'a Value {
    items(&report["hosts"]).iter().find(|it| it["host"] == name).unwrap()
}

fn of_kind<'a>(report: &'a Value, kind: &str) -> Vec<&'a Value> {
    items(&report["objects"]).iter().filter(|it| it["kind"] == kind).collect()
}

#[track_caller]
fn difference<'a>(host: &'a Value, aspect: &str) -> &'a Value {
    let found = items(&host["differences"]).iter().find(|it| it["aspect"] == aspect);
    found.unwrap_or_else(|| panic!("no difference in {aspect}: {host:#}"))
}

/// An Ingress with one path on `shop.test`.
fn at(name: &str, path: &str, annotations: &[(&str, &str)]) -> Ingress {
    let rule = Rule {
        host: "shop.test".into(),
        path: path.into(),
        path_type: "ImplementationSpecific".into(),
        service: name.into(),
        ..Rule::default()
    };
    annotations
        .iter()
        .fold(Ingress::new(name).rule(rule), |it, (key, value)| it.annotation(key, value))
}

#[test]
fn objects_go_to_stdout_and_the_verdicts_to_stderr() {
    let ran =
        run_on(&[&site("shop", &[("limit-rps", "5")]).tls("shop", &["shop.test"])], &["convert"]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert!(
        ran.stderr.contains("shop.test: same (")
            && ran.stderr.contains("1 host: 1 same, 0 different, 0 refused.")
    );
    assert!(ran.stderr.contains("assumed to exist and fit: default/shop."), "{}", ran.stderr);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&ran.stdout).unwrap();
    let kinds: Vec<_> = objects.iter().map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["GatewayClass", "Gateway", "ListenerSet", "ConfigMap", "HTTPRoute"]);
    assert_eq!(
        objects[2]["spec"]["listeners"][1]["tls"],
        json!({"certificateRefs": [{"name": "shop"}]})
    );
    assert_eq!(
        objects[3]["data"],
        json!({"ingress-defaults": "true", "limit-rps": "5", "ssl-redirect": "true"})
    );
    assert!(ran.stdout.contains(r#"hostname-delegations: "shop.test=default""#));
}

#[test]
fn guards_groups_canaries_and_snippets_all_convert_to_the_same() {
    let all: &[&[(&str, &str)]] = &[
        &[
            ("auth-type", "basic"),
            ("auth-secret", "users"),
            ("satisfy", "any"),
            ("allowlist-source-range", "10.0.0.0/8"),
        ],
        &[
            ("auth-url", "https://auth.test/$host"),
            ("auth-signin", "https://auth.test/in"),
            ("auth-response-headers", "X-User"),
        ],
        &[
            ("limit-rps", "3"),
            ("limit-connections", "2"),
            ("denylist-source-range", "192.0.2.0/24"),
        ],
        &[
            ("enable-cors", "true"),
            ("cors-allow-origin", "https://*.a.test"),
            ("custom-http-errors", "404"),
        ],
        &[
            ("affinity", "cookie"),
            ("proxy-body-size", "8m"),
            ("proxy-read-timeout", "600"),
            ("proxy-buffering", "on"),
        ],
        &[
            ("backend-protocol", "GRPCS"),
            ("proxy-ssl-secret", "default/ca"),
            ("proxy-ssl-verify", "on"),
        ],
        &[
            ("rewrite-target", "/$2"),
            ("x-forwarded-prefix", "/api"),
            ("upstream-vhost", "inner.test"),
        ],
        &[("app-root", "/home"), ("server-alias", "other.test"), ("force-ssl-redirect", "true")],
        &[("mirror-target", "https://copy.test$request_uri")],
        &[("server-snippet", "location ^~ /a { deny all; } rewrite ^/old(.*) /new$1 redirect;")],
        &[
            ("configuration-snippet", "more_set_headers 'X-Id: $req_id $msec';"),
            ("permanent-redirect", "https://a.test"),
        ],
    ];
    let canary = [
        ("canary", "true"),
        ("canary-weight", "10"),
        ("canary-by-header", "X-Next"),
        ("canary-by-cookie", "next"),
    ];
    for annotations in all {
        let is_regex = annotations.iter().any(|(key, _)| *key == "rewrite-target");
        let path = if is_regex { "/api(/|$)(.*)" } else { "/api/" };
        let report = convert(
            &[&at("api", path, annotations), &at("next", path, &canary), &at("web", "/shop", &[])],
            &[],
        );
        let shop = host(&report, "shop.test");
        assert_eq!(
            (&shop["verdict"], &shop["notes"]),
            (&json!("same"), &json!([])),
            "{annotations:?}: {shop:#}"
        );
    }
}

#[test]
fn a_difference_comes_with_a_request_that_shows_it() {
    let wildcard =
        Ingress::new("wide").rule(Rule { host: "*.shop.test".into(), ..Rule::default() });
    let ran = run_on(&[&wildcard], &["convert"]);
    assert_eq!(ran.code, 1);
    let shown = "  GET https://two.labels.shop.test/\n    outcome: 404 Not Found -> forwarded\n";
    assert!(
        ran.stderr.contains("*.shop.test: different") && ran.stderr.contains(shown),
        "{}",
        ran.stderr
    );
    assert!(ran.stdout.contains("name: wildcard--shop.test"));
}

#[test]
fn a_host_that_cannot_be_converted_is_refused_and_has_no_objects() {
    let named =
        Rule { host: "named.test".into(), port: Port::Name("http".into()), ..Rule::default() };
    let report = convert(
        &[
            &site("mtls", &[("auth-tls-secret", "default/ca")]),
            &site("closed", &[("allowlist-source-range", "10.0.0")]),
            &site("alias", &[("server-alias", "www.*")]),
            &Ingress::new("named").rule(named),
        ],
        &[],
    );
    for (name, cause) in [
        ("mtls", "client certificates"),
        ("closed", "closed"),
        ("alias", "www.*"),
        ("named", "port http"),
    ] {
        let host = host(&report, &format!("{name}.test"));
        assert_eq!(
            (&host["verdict"], &host["served"]),
            (&json!("refused"), &json!(name != "closed"))
        );
        assert!(host["reason"].as_str().unwrap().contains(cause), "{host}");
    }
    assert_eq!(report["objects"], json!([]));
}

#[test]
fn portable_objects_have_only_standard_fields_and_no_guarded_host() {
    let stripping = at("api", "/api(/|$)(.*)", &[("rewrite-target", "/$2")]);
    let guarded = [
        site("password", &[("auth-type", "basic"), ("auth-secret", "users")]),
        site("limit", &[("limit-rpm", "9")]),
        site("script", &[("configuration-snippet", "if ($http_x) { return 403; }")]),
        site("tls", &[("backend-protocol", "HTTPS")]),
    ];
    let report =
        convert(&[&stripping.tls("shop", &["shop.test"]), &guarded.to_vec()], &["--portable"]);
    assert_eq!(report["summary"], json!({"same": 0, "different": 1, "refused": 4}));
    let written = report["objects"].to_string();
    assert!(!written.contains("ExtensionRef") && !written.contains("hawsepipe.io/default"));
    let [plain, secure] = of_kind(&report, "HTTPRoute")[..] else { panic!("{written}") };
    assert_eq!(
        plain["spec"]["rules"][0]["filters"][0]["requestRedirect"],
        json!({"scheme": "https", "statusCode": 308})
    );
    let rule = &secure["spec"]["rules"][0];
    assert_eq!(rule["matches"], json!([{"path": {"type": "PathPrefix", "value": "/api"}}]));
    assert_eq!(
        rule["filters"][1]["urlRewrite"]["path"],
        json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"})
    );
    let shop = host(&report, "shop.test");
    assert_eq!(difference(shop, "body limit")["after"], "none");
    let is_by_case = |it: &Value| {
        it["request"]["url"] == "https://shop.test/API" && it["after"] == "404 Not Found"
    };
    assert!(items(&shop["differences"]).iter().any(is_by_case), "{shop:#}");

    let global =
        convert(&[&site("shop", &[])], &["--portable", "--set=global-auth-url=https://auth.test/"]);
    assert_eq!(host(&global, "shop.test")["verdict"], "refused");
}

#[test]
fn a_large_host_is_split_and_one_of_two_namespaces_gets_its_grant() {
    let rule =
        |number| Rule { host: "shop.test".into(), path: format!("/p{number}"), ..Rule::default() };
    let many = (0..20).map(rule).fold(Ingress::new("many"), Ingress::rule);
    let primary = at("api", "/api", &[("hawsepipe.io/canary-namespaces", "green")]);
    let canary = at(
        "next",
        "/api",
        &[("canary", "true"), ("canary-weight", "1"), ("canary-weight-total", "1000")],
    );
    let report = convert(
        &[
            &many,
            &manifest::in_namespace("blue", &primary),
            &manifest::in_namespace("green", &canary),
        ],
        &[],
    );
    assert_eq!(host(&report, "shop.test")["verdict"], "same", "{:#}", report["hosts"]);
    let sizes: Vec<_> =
        of_kind(&report, "HTTPRoute").iter().map(|it| items(&it["spec"]["rules"]).len()).collect();
    assert_eq!((sizes.len(), sizes.iter().max(), sizes.iter().sum()), (3, Some(&16), 22));
    assert_eq!(report["hostname_delegations"], "shop.test=blue+default+green");
}

#[test]
fn one_host_can_be_converted_and_what_that_does_to_another_is_told() {
    let wildcard = Ingress::new("wide")
        .rule(Rule { host: "*.test".into(), ..Rule::default() })
        .tls("wide", &["*.test"]);
    let objects: [&dyn Manifest; 2] = [&wildcard, &site("shop", &[])];
    let alone = convert(&objects, &["--host", "Shop.test"]);
    assert_eq!(
        (items(&alone["hosts"]).len(), &alone["summary"]["same"], &alone["side_effects"]),
        (1, &json!(1), &json!([])),
        "{alone:#}"
    );

    let lender = convert(&objects, &["--host", "*.test"]);
    assert_eq!(lender["side_effects"][0]["host"], "shop.test");
    let certificate = difference(&lender["side_effects"][0], "certificate");
    assert_eq!([&certificate["before"], &certificate["after"]], ["default/wide", "self-signed"]);
}

#[test]
fn a_certificate_of_another_namespace_is_granted() {
    let wildcard = Ingress::new("wide")
        .rule(Rule { host: "*.test".into(), ..Rule::default() })
        .tls("wide", &["*.test"]);
    let report = convert(
        &[&manifest::in_namespace("edge", &wildcard), &site("shop", &[])],
        &["--host=shop.test"],
    );
    assert_eq!(host(&report, "shop.test")["verdict"], "same");
    let [grant] = of_kind(&report, "ReferenceGrant")[..] else { panic!("{report:#}") };
    assert_eq!(
        (&grant["metadata"]["namespace"], &grant["spec"]["to"][0]["name"]),
        (&json!("edge"), &json!("wide"))
    );
}

#[test]
fn the_settings_and_an_ingresss_exceptions_to_them_carry_over() {
    let settings = [
        "--set=force-ssl-redirect=true",
        "--set=proxy-body-size=9m",
        "--set=global-auth-url=https://auth.test/",
    ];
    let exempt =
        site("exempt", &[("force-ssl-redirect", "false"), ("enable-global-auth", "false")]);
    let report = convert(&[&site("shop", &[]), &exempt], &settings);
    assert_eq!(report["summary"]["same"], 2, "{:#}", report["hosts"]);
}

#[test]
fn what_cert_manager_needs_is_noted() {
    let report = convert(&[&site("shop", &[("cert-manager.io/cluster-issuer", "acme")])], &[]);
    assert!(host(&report, "shop.test")["notes"][0].as_str().unwrap().contains("Certificate"));
}

#[test]
fn bad_input_is_an_error() {
    let shop = site("shop", &[]);
    for (arguments, cause) in [
        (&["--host=nobody.test"][..], "has the host \"nobody.test\""),
        (&["--access-log=/nonexistent"], "cannot read /nonexistent"),
        (&["--set=hostname-delegations=="], "settings are rejected"),
        (&["--ingress-class=other"], "found no Ingress"),
    ] {
        let ran = run_on(&[&shop], &[&["convert"], arguments].concat());
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{arguments:?}: {}", ran.stderr);
    }
    assert_eq!(run(&["convert", "--manifests=-"], "").code, 2);
}
