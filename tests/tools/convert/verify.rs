//! The comparison, on objects that were edited after `convert` wrote them.

use hawsepipe_harness::{Manifest, manifest};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{at, convert, difference, host, items};

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// The report on `ingresses` and their objects after `edit`.
fn verify(ingresses: &[&dyn Manifest], arguments: &[&str], edit: impl Fn(&mut Value)) -> Value {
    let mut objects = items(&convert(ingresses, &[])["objects"]).to_vec();
    objects.iter_mut().for_each(edit);
    let file = file(&json!({"kind": "List", "items": objects}).to_string());
    convert(ingresses, &[&["--verify", file.path().to_str().unwrap()], arguments].concat())
}

/// The edit that sets an entry in each ConfigMap that has it.
fn set(key: &str, text: &str) -> impl Fn(&mut Value) {
    move |object| {
        if let Some(data) = object.get_mut("data").and_then(Value::as_object_mut)
            && data.remove(key).is_some()
            && !text.is_empty()
        {
            data.insert(key.into(), text.into());
        }
    }
}

#[test]
fn a_dropped_or_changed_guard_is_caught() {
    let annotations = [
        ("allowlist-source-range", "10.1.0.0/16"),
        ("auth-type", "basic"),
        ("auth-secret", "users"),
        ("auth-url", "https://auth.test/"),
        ("auth-response-headers", "X-User"),
        ("limit-rps", "5"),
        ("backend-protocol", "HTTPS"),
        ("configuration-snippet", "if ($http_user_agent ~ bot) { return 403; }"),
        ("server-snippet", "location /admin/keys { deny all; }"),
    ];
    // It has the Secret other-users read, so that both files exist.
    let other = at("other", "/other", &[("auth-type", "basic"), ("auth-secret", "other-users")]);
    let objects: [&dyn Manifest; 2] = [&at("admin", "/admin", &annotations), &other];
    assert_eq!(host(&verify(&objects, &[], |_| {}), "shop.test")["verdict"], "same");
    for (key, text, aspect) in [
        ("allowlist-source-range", "", "address list"),
        ("allowlist-source-range", "10.0.0.0/8", "address list"),
        ("auth-type", "", "password"),
        ("auth-secret", "other-users", "password"),
        ("auth-url", "", "external auth"),
        ("auth-response-headers", "", "removal of auth headers"),
        ("limit-rps", "", "rate limit"),
        ("limit-rps", "50", "rate limit"),
        ("backend-protocol", "", "TLS to the backend"),
        ("configuration-snippet", "", "snippet"),
        ("server-snippet", "", "snippet's location"),
    ] {
        let report = verify(&objects, &[], set(key, text));
        let shop = host(&report, "shop.test");
        assert_eq!(shop["verdict"], "refused", "{key}: {shop:#}");
        assert_eq!(difference(shop, aspect)["drops_guard"], true, "{key}");
    }
}

#[test]
fn other_keys_and_other_firewall_rules_are_caught() {
    let rule = |word| format!("SecRuleEngine On\nSecRule ARGS {word} id:1,phase:1,deny");
    let annotations = [("enable-modsecurity", "true"), ("modsecurity-snippet", &rule("union"))];
    let keyed = at("api", "/", &annotations).annotation("hawsepipe.io/api-key-secret", "keys");
    let secrets =
        ["keys", "other-keys"].map(|name| manifest::secret(name, [("ann", name)])).to_vec();
    let objects: [&dyn Manifest; 2] = [&keyed, &secrets];
    assert_eq!(host(&verify(&objects, &[], |_| {}), "shop.test")["verdict"], "same");
    for (key, text, aspect) in [
        ("api-key-secret", "other-keys", "token or key"),
        ("modsecurity-snippet", &rule("select"), "firewall"),
    ] {
        let report = verify(&objects, &[], set(key, text));
        assert_eq!(difference(host(&report, "shop.test"), aspect)["drops_guard"], true, "{key}");
    }
}

#[test]
fn what_lies_behind_a_guard_that_refuses_every_sample_is_compared() {
    let annotations = [
        ("configuration-snippet", "if ($http_x_token != secret) { return 403; }"),
        ("limit-rps", "5"),
        ("proxy-read-timeout", "600"),
    ];
    let admin = at("admin", "/", &annotations);
    assert_eq!(host(&verify(&[&admin], &[], |_| {}), "shop.test")["verdict"], "same");
    for (key, verdict) in [("limit-rps", "refused"), ("proxy-read-timeout", "different")] {
        assert_eq!(host(&verify(&[&admin], &[], set(key, "")), "shop.test")["verdict"], verdict);
    }
}

#[test]
fn a_guard_on_a_path_that_no_sample_reaches_must_stay() {
    let admin = at("admin", "/(?!public)[a-z]+/keys", &[("use-regex", "true"), ("limit-rps", "5")]);
    assert_eq!(host(&verify(&[&admin], &[], |_| {}), "shop.test")["verdict"], "same");
    let report = verify(&[&admin], &[], set("limit-rps", ""));
    assert_eq!(host(&report, "shop.test")["verdict"], "refused");
}

#[test]
fn a_rule_for_one_method_and_query_that_gets_round_a_guard_is_caught() {
    let admin = at("admin", "/admin", &[("allowlist-source-range", "10.0.0.0/8")]);
    let report = verify(&[&admin], &[], |object| {
        if let Some(Value::Array(rules)) = object.pointer_mut("/spec/rules") {
            let matched = json!({"path": {"value": "/admin"}, "method": "PUT", "queryParams": [{"name": "a", "value": "b c"}]});
            rules.push(
                json!({"matches": [matched], "backendRefs": [{"name": "admin", "port": 80}]}),
            );
        }
    });
    let request = &difference(host(&report, "shop.test"), "address list")["request"];
    assert_eq!(request["method"], "PUT");
    assert_eq!(request["url"], "https://shop.test/admin?a=b%20c");
}

#[test]
fn the_order_of_patterns_does_not_depend_on_the_age_of_routes() {
    let guarded = at("admin", "/x.*", &[("use-regex", "true"), ("limit-rps", "5")]);
    let both = [
        manifest::in_namespace("a", &guarded),
        manifest::in_namespace("b", &at("web", "/.*y", &[])),
    ];
    let report = verify(&[&both.concat()], &[], |object| {
        let day = if object["metadata"]["namespace"] == "b" { 1 } else { 2 };
        object["metadata"]["creationTimestamp"] = format!("2026-01-0{day}T00:00:00Z").into();
    });
    assert_eq!(host(&report, "shop.test")["verdict"], "same", "{report:#}");
    let written = convert(&[&both.concat()], &[])["objects"].to_string();
    assert!(written.contains("(?i)/x.*(?s:.*)$") && written.contains("(?i)/.*y(?s:.*)\""));
}

#[test]
fn a_guard_that_other_letter_case_would_get_round_is_caught() {
    let guarded =
        at("admin", "/admin", &[("use-regex", "true"), ("allowlist-source-range", "10.0.0.0/8")]);
    let report = verify(&[&guarded, &at("web", "/", &[])], &[], |object| {
        if let Some(path) = object.pointer_mut("/spec/rules/0/matches/0/path") {
            path["value"] = "/admin.*".into();
        }
    });
    let opened = difference(host(&report, "shop.test"), "address list");
    assert_eq!(
        (&opened["request"]["url"], &opened["drops_guard"]),
        (&json!("https://shop.test/ADMIN"), &json!(true))
    );
}

#[test]
fn each_other_change_makes_a_host_different() {
    let annotations = [
        ("rewrite-target", "/v1/$1"),
        ("upstream-vhost", "inner.test"),
        ("enable-cors", "true"),
        ("proxy-body-size", "8m"),
        ("proxy-read-timeout", "600"),
        ("affinity", "cookie"),
        ("session-cookie-max-age", "60"),
        ("app-root", "/api/home"),
        ("custom-http-errors", "500"),
        ("allowlist-source-range", "10.0.0.0/8"),
    ];
    let api = at("api", "/api/(.*)", &annotations).tls("shop", &["shop.test"]);
    let canary = at("next", "/api/(.*)", &[("canary", "true"), ("canary-weight", "10")]);
    let assert_differs = |edit: &dyn Fn(&mut Value), aspect| {
        let report = verify(&[&api, &canary], &[], edit);
        let shop = host(&report, "shop.test");
        assert_eq!(shop["verdict"], "different", "{aspect}: {shop:#}");
        let found = difference(shop, aspect);
        assert_ne!(found["before"], found["after"]);
    };
    for (key, text, aspect) in [
        ("rewrite-target", "/v2/$1", "target"),
        ("upstream-vhost", "", "request header host"),
        ("enable-cors", "", "response header access-control-allow-origin"),
        ("ingress-defaults", "", "response header strict-transport-security"),
        ("ssl-redirect", "", "outcome"),
        ("app-root", "/api/other", "response header location"),
        ("proxy-body-size", "9m", "body limit"),
        ("proxy-read-timeout", "", "timeouts"),
        ("affinity", "", "balancing"),
        ("session-cookie-max-age", "", "sticky cookie's attributes"),
        ("custom-http-errors", "", "sign-in or error pages"),
    ] {
        assert_differs(&set(key, text), aspect);
    }
    for (pointer, value, aspect) in [
        ("/spec/rules/0/backendRefs/1/weight", json!(11), "backends"),
        (
            "/spec/listeners/1/tls",
            json!({"options": {"hawsepipe.io/default-certificate": "true"}}),
            "certificate",
        ),
    ] {
        assert_differs(
            &|object| _ = object.pointer_mut(pointer).map(|it| *it = value.clone()),
            aspect,
        );
    }
}

#[test]
fn an_access_log_shows_what_the_rules_do_not_suggest() {
    let web = at("web", "/", &[]);
    // No request is derived from an expression with look-around.
    let divert = |object: &mut Value| {
        if let Some(Value::Array(rules)) = object.pointer_mut("/spec/rules") {
            rules.push(json!({"matches": [{"method": "PUT", "queryParams": [{"name": "a", "type": "RegularExpression", "value": "(?=b)."}]}]}));
        }
    };
    assert_eq!(host(&verify(&[&web], &[], divert), "shop.test")["verdict"], "same");
    for line in [
        r#"10.0.0.7 - - [01/Jan/2026:00:00:00 +0000] "PUT /cart?a=b HTTP/2.0" 200 5 "-" "curl" 80 0.002 [default-web-80] [] 10.1.0.1:80 5 0.002 200 1f"#,
        r#"shop.test:443 10.0.0.7 "PUT /cart?a=b HTTP/1.1" 200"#,
        r#"{"vhost": "Shop.test", "remote_addr": "10.0.0.7", "method": "PUT", "request_uri": "/cart?a=b"}"#,
    ] {
        let log =
            file(&format!("\u{feff}{line}\r\nI0101 starting\r\nelse.test \"GET / HTTP/1.1\"\r\n"));
        let report = verify(&[&web], &["--access-log", log.path().to_str().unwrap()], divert);
        let request = json!({"method": "PUT", "url": "http://shop.test/cart?a=b", "headers": [], "client": "10.0.0.7"});
        assert_eq!(difference(host(&report, "shop.test"), "outcome")["request"], request, "{line}");
        assert!(report["notes"].to_string().contains("1 of the access log's 3 lines"), "{line}");
    }
}
