//! What is not honoured is reported, and a guard that is not honoured closes its route.

use hawsepipe_harness::{Ingress, manifest};

use crate::wire::echo_site;

/// Its firewall has a rule that cannot be run.
fn behind_a_firewall(rule_engine: &str) -> Ingress {
    Ingress::new("admin")
        .route("/admin", "app")
        .annotation("enable-modsecurity", "true")
        .annotation(
            "modsecurity-snippet",
            &format!("SecRuleEngine {rule_engine}\nSecRuleScript a.lua"),
        )
}

#[track_caller]
fn assert_mentions(finding: &str, words: &[&str]) {
    for word in words {
        assert!(finding.contains(word), "no {word:?} in: {finding}");
    }
}

#[test]
fn firewall_that_would_block_closes_its_route_until_it_is_removed() {
    let (mut proxy, app) =
        echo_site(&[("allow-snippet-annotations", "true"), ("annotations-risk-level", "Critical")]);
    proxy.apply(&behind_a_firewall("On"));
    for path in ["/admin", "//admin/users", "/open/../%61dmin"] {
        assert_eq!(proxy.get(path).status, 503, "{path}");
    }
    assert_eq!(app.connections(), 0);
    assert_eq!(proxy.get("/open").status, 200);
    let findings = proxy.process.stderr.matching("default/admin").join("\n");
    assert_mentions(&findings, &["modsecurity", "503"]);

    proxy.apply(&Ingress::new("admin").route("/admin", "app"));
    assert_eq!(proxy.get("/admin").status, 200);
}

#[test]
fn firewall_that_would_block_closes_its_route_where_snippets_are_not_allowed() {
    let (mut proxy, _app) = echo_site(&[("annotations-risk-level", "Critical")]);
    proxy.apply(&behind_a_firewall("On"));
    assert_eq!(proxy.get("/admin").status, 503);
}

#[test]
fn invalid_value_is_reported_with_object_field_value_and_consequence() {
    let (mut proxy, _app) = echo_site(&[]);
    proxy.apply(&Ingress::new("web").annotation("proxy-body-size", "10MB"));
    let finding = proxy.process.stderr.wait_for("proxy-body-size");
    assert_mentions(&finding, &["default/web", "10MB", "1m"]);
    assert_eq!(proxy.get("/").status, 200);
}

#[test]
fn finding_is_not_repeated_when_something_else_changes() {
    let (mut proxy, _app) = echo_site(&[]);
    proxy.apply(&Ingress::new("web").annotation("proxy-read-timeout", "60s"));
    proxy.apply(&Ingress::new("other").route("/other", "app"));
    assert_eq!(proxy.process.stderr.matching("proxy-read-timeout").len(), 1);
}

#[test]
fn invalid_setting_is_reported() {
    let (proxy, _app) = echo_site(&[("keep-alive", "forever")]);
    assert_mentions(
        &proxy.process.stderr.wait_for("forever"),
        &["ingress-system/settings", "keep-alive"],
    );
}

#[test]
fn unusable_secret_is_reported_without_its_content() {
    let (mut proxy, _app) = echo_site(&[]);
    proxy.apply(&manifest::secret("site", [("tls.crt", "hunter2"), ("tls.key", "hunter2")]));
    proxy.apply(&Ingress::new("web").tls("site", &[hawsepipe_harness::HOST]));
    proxy.process.stderr.wait_for("site");
    assert_eq!(proxy.process.stderr.matching("hunter2"), [""; 0]);
}
