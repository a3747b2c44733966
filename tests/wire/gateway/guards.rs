//! Annotations through an `ExtensionRef`, and that no fault opens a guarded path.

use hawsepipe_harness::gateway::{http_route, prefix, resource, route, to};
use hawsepipe_harness::{Backend, Behaviour, Manifest, Protocol, Request, eventually, manifest};
use serde_json::{Value, json};

use super::{Site, filter, filtered, with};

const ADA: &str = "Basic YWRhOmxvdmVsYWNl";

fn extension(name: &str) -> Value {
    filter("ExtensionRef", json!({"group": "", "kind": "ConfigMap", "name": name}))
}

fn guarded(rule: Value) -> Value {
    with(rule, "filters", json!([extension("guard")]))
}

fn password() -> Vec<Value> {
    let guard = manifest::config_map("guard", [("auth-type", "basic"), ("auth-secret", "users")]);
    vec![guard, manifest::secret("users", [("auth", "ada:{PLAIN}lovelace")])]
}

/// An open route for everything, and one with `rule` for the same backend.
fn beside_open(rule: Value) -> Vec<Value> {
    vec![http_route("open", &[to("a")]), http_route("admin", &[rule])]
}

#[test]
fn a_password_guards_its_rule_under_every_spelling_of_the_path() {
    let site = Site::serving(&[beside_open(guarded(prefix("/admin", "a"))), password()].concat());
    site.assert_routes(&[
        ("/", "a"),
        ("/admin", "401"),
        ("/ADMIN", "401"),
        ("/admin;x", "401"),
        ("//%61dmin/", "401"),
    ]);
    assert_eq!(site.outcome(&Request::get("/admin").header("Authorization", ADA)), "a");
}

#[test]
fn hawsepipes_own_guards_apply_and_close_their_rule_if_they_are_misspelt() {
    let guard = |key| manifest::config_map("guard", [(key, "keys")]);
    let objects = vec![guard("api-key-secret"), manifest::secret("keys", [("till", "k-1")])];
    let mut site = Site::serving(&[beside_open(guarded(prefix("/admin", "a"))), objects].concat());
    site.assert_routes(&[("/", "a"), ("/admin", "401")]);
    assert_eq!(site.outcome(&Request::get("/admin").header("X-API-Key", "k-1")), "a");
    for key in ["api-keys-secret", "hawsepipe.io.jwt-secrets"] {
        site.proxy.apply(&guard(key));
        site.assert_routes(&[("/admin", "503")]);
    }
}

#[test]
fn an_oidc_path_that_no_guarded_rule_matches_is_reported() {
    let provider = Backend::echo("provider");
    let issuer = format!("http://{}", provider.pods()[0]);
    let login = [
        ("oidc-issuer", &*issuer),
        ("oidc-client-id", "shop"),
        ("oidc-secret", "oidc"),
        ("oidc-callback-path", "/app/callback"),
        ("oidc-logout-path", "/apple"),
    ];
    let site = Site::serving(&vec![
        manifest::config_map("guard", login),
        manifest::secret("oidc", [("client-secret", "0123456789abcdef")]),
        http_route("web", &[guarded(prefix("/app", "a")), to("a")]),
    ]);
    let line = site.proxy.process.stderr.wait_for("is matched by no rule of this route");
    assert!(line.contains(r#"oidc-logout-path "/apple""#), "{line}");
    site.assert_routes(&[("/app/callback", "400"), ("/apple", "a")]);
    assert_eq!(site.proxy.process.stderr.matching("oidc-callback-path"), [""; 0]);
}

#[test]
fn a_health_check_speaks_the_services_app_protocol() {
    let app = Backend::start("h2", Behaviour { protocol: Protocol::H2c, ..Behaviour::default() });
    let mut objects = app.objects();
    objects[0]["spec"]["ports"][0]["appProtocol"] = "kubernetes.io/h2c".into();
    let check = [("health-check-path", "/hc"), ("health-check-mandatory", "true")];
    objects.extend([manifest::config_map("guard", check), http_route("web", &[guarded(to("h2"))])]);
    let site = Site::serving(&objects);
    eventually("the pod has passed", || site.get("/").status == 200);
    assert_eq!(app.requests()[0].target, "/hc");
}

#[test]
fn a_shared_rate_limit_holds_for_its_rule() {
    let limit = [("global-rate-limit", "1"), ("global-rate-limit-window", "1h")];
    let guard = vec![manifest::config_map("guard", limit)];
    let site = Site::serving(&[beside_open(guarded(prefix("/admin", "a"))), guard].concat());
    site.assert_routes(&[("/admin", "a"), ("/admin", "429"), ("/", "a")]);
}

#[test]
fn whatever_keeps_a_guard_from_applying_closes_its_rule() {
    let admin = || prefix("/admin", "a");
    let mut site = Site::serving(&[beside_open(guarded(admin())), password()].concat());
    let guard = |entries: &[(&str, &str)]| manifest::config_map("guard", entries.iter().copied());
    let bad_pattern = json!([{"path": {"type": "RegularExpression", "value": "/admin/(x"}}]);
    let rule = |rule| http_route("admin", &[rule]);
    for (changed, status) in [
        (guard(&[("auth-type", "basic"), ("auth-secret", "missing")]), "503"),
        (guard(&[("auth-tpye", "basic"), ("auth-secret", "users")]), "503"),
        (guard(&[("allowlist-source-range", "10.0.0.0/99")]), "503"),
        (guard(&[("auth-tls-secret", "default/users")]), "503"),
        (guard(&[("canary", "true"), ("allowlist-source-range", "10.0.0.0/8")]), "403"),
        (guard(&[("configuration-snippet", "deny all;")]), "503"),
        (rule(with(admin(), "filters", json!([extension("missing")]))), "503"),
        (
            rule(filtered(
                admin(),
                "ExtensionRef",
                json!({"group": "example.test", "kind": "Auth", "name": "x"}),
            )),
            "503",
        ),
        (rule(filtered(admin(), "ExternalAuth", json!({"protocol": "HTTP"}))), "500"),
        (rule(with(guarded(to("a")), "matches", bad_pattern)), "500"),
    ] {
        site.proxy.apply(&changed);
        assert_eq!(site.outcome(&Request::get("/admin/x")), status, "{changed}");
        site.assert_routes(&[("/", "a")]);
    }
}

#[test]
fn annotations_count_as_the_config_maps_own_too() {
    let mut guard = manifest::named("ConfigMap", "guard");
    guard["metadata"]["annotations"] =
        json!({"nginx.ingress.kubernetes.io/denylist-source-range": "0.0.0.0/0"});
    Site::serving(&vec![http_route("web", &[guarded(to("a"))]), guard])
        .assert_routes(&[("/", "403")]);
}

#[test]
fn a_limit_keeps_its_count_while_the_route_and_the_config_map_change() {
    let limit = |size| {
        manifest::config_map(
            "guard",
            [("limit-rpm", "1"), ("limit-burst-multiplier", "1"), ("proxy-body-size", size)],
        )
    };
    let mut site = Site::serving(&vec![http_route("web", &[guarded(to("a"))]), limit("1m")]);
    site.assert_routes(&[("/", "a"), ("/", "a"), ("/", "503")]);
    site.proxy.apply(&http_route("web", &[guarded(to("b"))]));
    site.proxy.apply(&limit("1k"));
    site.assert_routes(&[("/", "503")]);
    assert_eq!(site.outcome(&Request::post("/", vec![0; 2000])), "413");
}

#[test]
fn a_rewrite_target_gets_the_groups_of_the_match() {
    let pattern = json!([{"path": {"type": "RegularExpression", "value": "/users/([0-9]+)/(.*)"}}]);
    let rewrite = manifest::config_map("guard", [("rewrite-target", "/$2/$1")]);
    let site = Site::serving(&vec![
        http_route("web", &[with(guarded(to("a")), "matches", pattern)]),
        rewrite,
    ]);
    assert_eq!(
        site.backends[0].request_behind(&site.get("/users/7/cart")).unwrap().target,
        "/cart/7"
    );
}

#[test]
fn a_preflight_is_answered_before_the_password_is_asked_for() {
    let filters = json!([extension("guard"), filter("CORS", json!({"allowOrigins": ["*"]}))]);
    let site = Site::serving(
        &[vec![http_route("web", &[with(to("a"), "filters", filters)])], password()].concat(),
    );
    let options = Request::new("OPTIONS", "/").header("Origin", "https://app.test");
    assert_eq!(site.outcome(&options), "401");
    assert_eq!(site.outcome(&options.header("Access-Control-Request-Method", "PUT")), "204");
}

#[test]
fn the_settings_address_lists_apply_to_routes() {
    let site = Site::with_settings(&[("block-cidrs", "127.0.0.7")], &http_route("web", &[to("a")]));
    assert_eq!(site.client().source([127, 0, 0, 7]).send(&Request::get("/")).status, 403);
    site.assert_routes(&[("/", "a")]);
}

#[test]
fn a_delegated_name_is_out_of_reach_of_other_namespaces() {
    let redirect = filtered(json!({}), "RequestRedirect", json!({"hostname": "evil.test"}));
    let routes = vec![
        http_route("web", &[prefix("/shop", "a")]),
        http_route("other/exact", std::slice::from_ref(&redirect)),
        route("HTTPRoute", "other/wide", &["*.test"], &[redirect]),
    ];
    let site = Site::with_settings(&[("hostname-delegations", "*.example.test=default")], &routes);
    site.assert_routes(&[
        ("/shop", "a"),
        ("/", "404"),
        ("http://new.example.test/", "404"),
        ("http://free.test/", "302"),
    ]);
}

#[test]
fn a_panic_over_one_route_harms_no_other() {
    let routes = vec![
        http_route("web", &[prefix("/web", "a")]),
        route("HTTPRoute", "fatal", &["other.test"], &[to("b")]),
    ];
    let launcher =
        crate::wire::configured(&[]).env("HAWSEPIPE_PANIC_AT", "default/fatal").with(&routes);
    let site = Site::start(launcher, |port| {
        vec![super::gateway("main", &[super::listener("http", "HTTP", port, "")])]
    });
    site.assert_routes(&[("/web", "a"), ("http://other.test/", "404")]);
}

fn pattern(text: &str, rule: Value) -> Value {
    with(rule, "matches", json!([{"path": {"type": "RegularExpression", "value": text}}]))
}

#[test]
fn neither_a_broken_match_nor_an_open_pattern_nor_a_spelling_gets_past_a_guard() {
    let mut site = Site::serving(&password());
    let external = || filtered(prefix("/admin", "a"), "ExternalAuth", json!({}));
    let on_backend = json!([{"name": "a", "port": 80, "filters": [extension("guard")]}]);
    let bad_header =
        json!([{"headers": [{"type": "RegularExpression", "name": "a", "value": "("}]}]);
    for (rules, path, status) in [
        ([to("a"), pattern("/admin(/.*", guarded(to("a")))], "/admin", "500"),
        ([to("a"), with(guarded(to("a")), "matches", bad_header)], "/", "500"),
        ([to("a"), pattern("/admin(", external())], "/admin", "500"),
        ([to("a"), external()], "/ADMIN;x", "500"),
        ([to("a"), with(prefix("/admin", "a"), "backendRefs", on_backend)], "/ADMIN", "500"),
        ([to("a"), pattern("/Admin/.*", guarded(to("a")))], "/Admin;/x", "401"),
        ([pattern("/(.*|anything)", to("a")), guarded(prefix("/admin", "a"))], "/admin", "401"),
        (
            [pattern("/admin/open/.*", to("a")), guarded(prefix("/admin", "a"))],
            "/admin/open/x",
            "a",
        ),
    ] {
        let route = http_route("web", &rules);
        site.proxy.apply(&route);
        assert_eq!(site.outcome(&Request::get(path)), status, "{route}");
    }
}

#[test]
fn a_config_map_that_guards_nothing_as_written_closes_its_rule() {
    let mut site = Site::serving(&http_route("web", &[guarded(to("a"))]));
    for entry in
        [("annotations", "allowlist-source-range: 10.0.0.0/8"), ("auth-tls-match-cn", "CN=ada")]
    {
        site.proxy.apply(&manifest::config_map("guard", [entry]));
        site.assert_routes(&[("/", "503")]);
    }
}

#[test]
fn a_route_of_the_other_kind_takes_no_delegated_name_and_opens_no_guard() {
    let aged = |mut route: Value, day: u8| {
        route["metadata"]["creationTimestamp"] = format!("2026-01-0{day}T00:00:00Z").into();
        route
    };
    let calls = json!({"matches": [{"method": {"service": "Promo"}}]});
    let routes = vec![
        aged(route("GRPCRoute", "other/calls", &["promo.test"], &[calls]), 1),
        aged(
            route(
                "HTTPRoute",
                "admin",
                &["shop.test", "promo.test"],
                &[guarded(prefix("/admin", "a"))],
            ),
            2,
        ),
        aged(route("HTTPRoute", "rest", &["*.test"], &[to("a")]), 3),
    ];
    let objects = [routes, password()].concat();
    Site::serving(&objects).assert_routes(&[("http://shop.test/admin", "500")]);
    Site::with_settings(&[("hostname-delegations", "shop.test=default")], &objects)
        .assert_routes(&[("http://shop.test/admin", "401"), ("http://promo.test/admin", "500")]);
}

#[test]
fn what_the_operator_has_set_applies_to_routes() {
    let mut site =
        Site::with_settings(&[("proxy-body-size", "1k")], &http_route("web", &[to("a")]));
    assert_eq!(site.outcome(&Request::post("/", vec![0; 2000])), "413");
    site = Site::with_settings(&[("force-ssl-redirect", "true")], &http_route("web", &[to("a")]));
    site.assert_routes(&[("/", "308")]);
}

#[test]
fn the_narrowest_delegation_decides_for_a_route_without_names() {
    let settings = [("hostname-delegations", "*.x.test=infra, shop.x.test=default")];
    Site::with_settings(&settings, &route("HTTPRoute", "all", &[], &[to("a")]))
        .assert_routes(&[("http://shop.x.test/", "a"), ("http://blog.x.test/", "404")]);
}

#[test]
fn a_backup_that_asks_for_tls_is_never_reached_in_plain_text() {
    let backup = manifest::config_map("guard", [("backup-service", "b:80")]);
    let mut site = Site::serving(&vec![http_route("web", &[guarded(to("a"))]), backup]);
    site.assert_routes(&[("/", "a")]);
    let validation = json!({"hostname": "b.test", "wellKnownCACertificates": "System"});
    let spec = json!({"targetRefs": [{"name": "b"}], "validation": validation});
    site.proxy.apply(&resource("BackendTLSPolicy", "b", spec));
    site.assert_routes(&[("/", "503")]);
}

#[test]
fn a_firewall_inspects_the_requests_of_its_rule_and_no_other() {
    let rules = "SecRuleEngine On\nSecRule REQUEST_BODY attack id:1,phase:2,deny";
    let guard = manifest::config_map(
        "guard",
        [("enable-modsecurity", "true"), ("modsecurity-snippet", rules)],
    );
    let settings = [("allow-snippet-annotations", "true"), ("annotations-risk-level", "Critical")];
    let site = Site::with_settings(
        &settings,
        &[beside_open(guarded(prefix("/admin", "a"))), vec![guard]].concat(),
    );
    let post = |path, body| site.outcome(&Request::post(path, body));
    assert_eq!(
        [post("/admin", "fine"), post("/admin", "attack"), post("/", "attack")],
        ["a", "403", "a"]
    );
}
