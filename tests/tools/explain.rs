//! What `hawsepipe explain` says. That it is true is a property, in `agreement`.

use hawsepipe_harness::{Authority, Backend, HOST, Ingress, Manifest, Rule, manifest};
use serde_json::{Value, json};

use crate::tools::{SNIPPETS, run_on, site};

fn explain(objects: &[&dyn Manifest], arguments: &[&str]) -> Value {
    run_on(objects, &[&["explain", "--output=json"], arguments].concat()).json()
}

#[test]
fn text_follows_the_request_from_host_to_endpoints_and_nothing_is_sent() {
    let (app, next, auth) = (Backend::echo("app"), Backend::echo("next"), Backend::echo("auth"));
    let secret = manifest::tls_secret("cert", &Authority::shared().issue("shop", &[HOST]));
    let auth_url = format!("http://{}/", auth.pods()[0]);
    let api = Ingress::new("api")
        .route("/api/(.*)", "app")
        .tls("cert", &[HOST])
        .annotation("rewrite-target", "/v2/$1");
    let api =
        api.annotation("allowlist-source-range", "10.0.0.0/8").annotation("auth-url", &auth_url);
    let canary = Ingress::new("canary")
        .route("/api/(.*)", "next")
        .annotation("canary", "true")
        .annotation("canary-by-header", "X-Next");
    let url = format!("https://{HOST}/api/cart?id=7");
    let arguments = ["explain", "-X", "POST", "-H", "X-Next: always", "--client", "10.1.2.3", &url];

    let ran = run_on(
        &[&app, &next, &secret, &api, &canary, &Ingress::new("web").route("/", "site")],
        &arguments,
    );
    let expected = format!(
        "\
Request      POST {url} from 10.1.2.3
Host         {HOST}
Certificate  default/cert, for {HOST}, until 4096-01-01
Route        /api/(.*) (regex) of Ingress default/api, to Service app:80
Also matches {HOST}/ of default/web; on a regex host, the longer path is tried first
Guards       address list passes: the client is 10.1.2.3
             external auth: {auth_url} is asked
Canary       default-next-80 gets it: by the header x-next
Target       /v2/cart?id=7
Backend      default-next-80, by round robin
Endpoints    {}
Limits       proxy-body-size: 1m (default)
             client-body-timeout: 60 (default)
             proxy-connect-timeout: 5 (default)
             proxy-send-timeout: 60 (default)
             proxy-read-timeout: 60 (default)
             proxy-next-upstream-tries: 3 (default)
Outcome      forwarded, if the guards let it
",
        next.pods()[0]
    );
    assert_eq!((ran.code, ran.stdout), (0, expected));
    assert_eq!([&app, &next, &auth].map(Backend::connections), [0; 3]);
}

#[test]
fn each_loser_has_its_reason() {
    let rule = |name, host: &str, path: &str| {
        Ingress::new(name).rule(Rule { host: host.into(), path: path.into(), ..Rule::default() })
    };
    let all = vec![
        rule("a-copy", "a.shop.test", "/cart"),
        rule("b-short", "a.shop.test", "/"),
        rule("c-wild", "*.shop.test", "/cart/items"),
        rule("d-foreign", "a.shop.test", "/cart").class(Some("other")),
        rule("e-bad", "a.shop.test", "/cart").annotation("server-snippet", "return 200;"),
        rule("f-elsewhere", "a.shop.test", "/car"),
        rule("winner", "a.shop.test", "/cart"),
    ];
    let explanation = explain(&[&all], &["a.shop.test/cart/items"]);
    assert_eq!(explanation["route"]["ingress"], "default/winner");
    let reasons: Value =
        explanation["rivals"].as_array().unwrap().iter().map(|it| it["reason"].clone()).collect();
    assert_eq!(
        reasons,
        json!([
            "an older Ingress has the same path",
            "a longer path comes first",
            "a more specific host matches, and no other is asked",
            "its Ingress is of another class",
            "its Ingress is rejected",
        ])
    );
}

#[test]
fn the_proxys_own_answers_have_their_reasons() {
    let app = Backend::echo("app");
    for (annotation, status, reason) in [
        (("force-ssl-redirect", "true"), 308, "the route redirects to HTTPS"),
        (("permanent-redirect", "https://new.test/"), 301, "the route redirects every request"),
        (("app-root", "/start"), 302, "the host redirects to its twin or its app-root"),
        (("allowlist-source-range", "10.0.0.0/8"), 403, "a guard refuses"),
        (("allowlist-source-range", "nonsense"), 503, "the route is closed"),
        (("enable-cors", "true"), 204, "it is a CORS preflight"),
    ] {
        let outcome =
            &explain(&[&app, &site("web", &[annotation])], &["-XOPTIONS", "web.test"])["outcome"];
        assert_eq!((&outcome["status"], &outcome["reason"]), (&json!(status), &json!(reason)));
    }
    assert_eq!(explain(&[&app], &["web.test"])["outcome"]["status"], 404);
}

#[test]
fn a_shared_limit_is_told_in_its_own_unit_and_says_that_it_lacks_a_store() {
    let limit = [("global-rate-limit", "100"), ("global-rate-limit-window", "1h")];
    let detail = "100 requests an hour, in each replica, since there is no store";
    assert_eq!(
        explain(&[&site("web", &limit)], &["web.test/"])["guards"],
        json!([{"name": "rate limit", "passes": null, "detail": detail}])
    );
}

#[test]
fn without_endpoints_the_target_and_the_guards_are_still_told() {
    let explanation = explain(
        &[&site("web", &[("rewrite-target", "/new"), ("limit-rps", "5")])],
        &["web.test/old"],
    );
    assert_eq!(explanation["outcome"]["reason"], "the backend has no endpoints");
    assert_eq!(
        (&explanation["target"], &explanation["backend"]["name"]),
        (&json!("/new"), &json!("default-app-80"))
    );
    assert_eq!(
        explanation["guards"],
        json!([{"name": "rate limit", "passes": null, "detail": "5 requests a second"}])
    );
}

#[test]
fn a_canary_by_weight_is_left_to_chance() {
    let canary = Ingress::new("canary")
        .route("/", "next")
        .annotation("canary", "true")
        .annotation("canary-weight", "25");
    let explanation = explain(
        &[&Backend::echo("app"), &Backend::echo("next"), &Ingress::new("web"), &canary],
        &[HOST],
    );
    assert_eq!(
        explanation["canary"],
        json!({"backend": "default-next-80", "chosen": null, "reason": "by weight, 25 of 100", "shares": [
            {"backend": "default-app-80", "percent": 75.0}, {"backend": "default-next-80", "percent": 25.0},
        ]})
    );
    assert_eq!(explanation["backend"]["name"], "default-app-80");
}

#[test]
fn each_limit_has_the_value_in_effect_and_its_source() {
    let annotations = [
        ("proxy-body-size", "8m"),
        ("proxy-send-timeout", "30s"),
        ("proxy-read-timeout", "90"),
        ("configuration-snippet", "proxy_read_timeout 2m;"),
        ("limit-rps", "5"),
    ];
    let settings =
        [("proxy-body-size", "2m"), ("proxy-send-timeout", "20"), ("client-body-timeout", "x")];
    let set = settings.iter().chain(&SNIPPETS).map(|(key, value)| format!("--set={key}={value}"));
    let set: Vec<_> = set.collect();
    let arguments: Vec<_> = set.iter().map(String::as_str).chain(["web.test"]).collect();
    let explanation = explain(&[&site("web", &annotations)], &arguments);
    let line =
        |it: &Value| ["name", "value", "source"].map(|key| it[key].as_str().unwrap()).join(" ");
    assert_eq!(
        explanation["limits"].as_array().unwrap().iter().map(line).collect::<Vec<_>>(),
        [
            "proxy-body-size 8m annotation",
            "client-body-timeout 60 default",
            "proxy-connect-timeout 5 default",
            "proxy-send-timeout 20 setting",
            "proxy_read_timeout 120s snippet",
            "proxy-next-upstream-tries 3 default",
            "limit-rps 5 annotation",
        ]
    );
}

#[test]
fn a_content_length_over_the_limit_is_foreseen() {
    let objects: [&dyn Manifest; 2] =
        [&Backend::echo("app"), &site("web", &[("proxy-body-size", "1k")])];
    let with = |length| {
        explain(&objects, &["-XPOST", "-H", &format!("Content-Length: {length}"), "web.test"])
    };
    assert_eq!(with(1024)["outcome"]["kind"], "forwarded");
    assert_eq!(with(1025)["outcome"]["status"], 413);
    assert_eq!(
        with(1025)["decided_by"],
        json!([{"name": "proxy-body-size", "value": "1k", "source": "annotation"}])
    );
}

#[test]
fn passthrough_skips_the_paths() {
    let objects: [&dyn Manifest; 2] =
        [&Backend::echo("app"), &site("web", &[("ssl-passthrough", "true")])];
    let explanation = explain(&objects, &["--enable-ssl-passthrough", "https://web.test/"]);
    assert_eq!(
        (&explanation["outcome"]["kind"], &explanation["route"]),
        (&json!("passed-through"), &Value::Null)
    );
}

#[test]
fn a_bad_question_exits_with_2() {
    for arguments in [
        &["ftp://web.test/"][..],
        &["http://web .test/"],
        &["-H", "no colon", "web.test"],
        &["--client=me", "web.test"],
    ] {
        assert_eq!(run_on(&[], &[&["explain"], arguments].concat()).code, 2, "{arguments:?}");
    }
}

#[test]
fn token_guards_and_health_checks_are_described_and_nothing_is_sent() {
    let (app, provider) = (Backend::echo("app"), Backend::echo("provider"));
    let issuer = format!("http://{}", provider.pods()[0]);
    let keys_url = format!("{issuer}/keys?secret");
    let secret = manifest::secret("keys", [("client-secret", "0123456789abcdef")]);
    let own = [
        ("api-key-secret", "keys"),
        ("jwt-keys-url", &keys_url),
        ("jwt-audience", "shop, till"),
        ("jwt-required-claims", "role=a|b"),
        ("oidc-issuer", &issuer),
        ("oidc-client-id", "shop"),
        ("oidc-secret", "keys"),
        ("balance", "least_conn"),
        ("health-check-path", "/hc"),
        ("health-check-mandatory", "true"),
        ("slow-start", "30s"),
    ];
    let web = own.iter().fold(site("web", &[]), |web, (name, value)| {
        web.annotation(&format!("hawsepipe.io/{name}"), value)
    });
    let text = run_on(&[&app, &secret, &web], &["explain", "http://web.test/"]).stdout;
    for part in [
        "API key",
        &format!("signed with a key of {issuer}/keys, for shop or till, with role=a|b"),
        &format!("a session from {issuer} for the client shop"),
        "by least connections",
        "GET /hc every 5s; out after 2 failed, back after 2 passed",
        "a slow start takes 30s",
        "forwarded, if the guards let it",
    ] {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
    assert_eq!((app.connections(), provider.connections()), (0, 0));
}
