//! An OIDC login, from the first redirect to the session's cookie.

use hawsepipe_harness::{Backend, FreePort, HOST, Manifest, Request, Rule, manifest};
use serde_json::json;

use super::provider::{CLIENT_SECRET, Provider, parameters};
use super::signing::{Signer, now, unsigned};
use super::visitor::{Visitor, location};
use crate::access::hawsepipe;

#[test]
fn a_login_may_begin_on_one_replica_and_end_on_another() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let annotations = [
        ("oidc-scopes", "email, groups"),
        ("oidc-extra-query", "prompt=login"),
        ("oidc-pass-token", "access"),
    ];
    let [one, two] = [(); 2].map(|()| provider.replica(&app, &annotations));
    let (mut visitor, page) =
        (Visitor(vec![("theme".into(), "dark".into())]), format!("https://{HOST}/cart?id=7"));

    let redirect = visitor.get(&one, &page);
    let query = parameters(location(&redirect));
    let sent = ["response_type", "scope", "prompt", "code_challenge_method", "redirect_uri"];
    let redirect_uri = format!("https://{HOST}/oauth2/callback");
    assert_eq!(
        sent.map(|name| &*query[name]),
        ["code", "openid email groups", "login", "S256", &redirect_uri]
    );

    let callback = visitor.get(&two, &provider.authorize(location(&redirect)));
    assert_eq!(
        (location(&callback), callback.headers.get("Cache-Control")),
        (&*page, Some("no-store"))
    );
    let attributes = "; Path=/; Secure; HttpOnly; SameSite=Lax";
    assert!(callback.headers.all("Set-Cookie").iter().all(|line| line.ends_with(attributes)));
    assert_eq!(
        (visitor.cookie_names(), app.connections()),
        (vec!["theme", "__Host-hawsepipe_session"], 0)
    );

    // Another host of the domain can set a cookie only without the prefix.
    let planted = ("hawsepipe_session".to_owned(), visitor.0[1].1.clone());
    assert_eq!(Visitor(vec![planted.clone()]).get(&one, &page).status, 302);
    visitor.0.push(planted);
    assert_eq!(visitor.get(&one, &page).status, 200);
    let got = app.last_request().headers;
    let values = ["X-Forwarded-User", "X-Forwarded-Email", "Authorization", "Cookie"]
        .map(|name| got.get(name));
    assert_eq!(values, ["ada", "ada@example.test", "Bearer access-1", "theme=dark"].map(Some));
}

#[test]
fn a_client_may_be_public_and_its_secret_may_be_wanted_in_the_form() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    provider.state().discovery =
        json!({"token_endpoint_auth_methods_supported": ["client_secret_post"]});
    let mut proxy = provider.replica(&app, &[]);
    assert_eq!(Visitor::signed_in(&proxy, &provider).get(&proxy, "/").status, 200);
    assert_eq!(provider.state().forms[0]["client_secret"], CLIENT_SECRET);

    provider.state().is_public = true;
    proxy.apply(&manifest::secret("oidc", [("cookie-secret", "0123456789abcdef")]));
    assert_eq!(Visitor::signed_in(&proxy, &provider).get(&proxy, "/").status, 200);
}

#[test]
fn a_replayed_or_foreign_state_makes_no_session() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let [one, two] = [(); 2].map(|()| provider.replica(&app, &[]));
    let (mut visitor, mut other) = (Visitor::default(), Visitor::default());
    let callback = visitor.sign_in(&one, &provider, "/");
    let (mut copy, mut second_copy) = (visitor.clone(), visitor.clone());

    let others_callback = other.sign_in(&one, &provider, "/");
    assert_eq!(other.get(&one, &callback).status, 400);
    assert_eq!(Visitor::default().get(&one, &callback).status, 400);
    // The visitor's code with the other's state: PKCE binds a code to its own login.
    let stolen = provider.authorize(location(&visitor.get(&one, "/")));
    let (code, state) = (&parameters(&stolen)["code"], &parameters(&others_callback)["state"]);
    assert_eq!(other.get(&one, &format!("/oauth2/callback?code={code}&state={state}")).status, 502);

    assert_eq!(visitor.get(&one, &callback).status, 302);
    assert_eq!(visitor.get(&one, &callback).status, 400);
    assert_eq!(copy.get(&one, &callback).status, 400);
    // This replica has not seen the state, but the provider has seen the code.
    assert_eq!(second_copy.get(&two, &callback).status, 502);
    for mut thief in [other, copy, second_copy] {
        assert_eq!(thief.get(&one, "/").status, 302);
    }
    assert_eq!(app.connections(), 0);
}

#[test]
fn a_bad_id_token_makes_no_session() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let proxy = provider.replica(&app, &[]);
    let refused = |kind: &str| {
        let mut visitor = Visitor::default();
        let callback = visitor.sign_in(&proxy, &provider, "/");
        assert_eq!((visitor.get(&proxy, &callback).status, visitor.0.len()), (500, 0), "{kind}");
    };
    for changes in [
        json!({"exp": now() - 1}),
        json!({"exp": null}),
        json!({"nbf": now() + 600}),
        json!({"iss": "https://other.test"}),
        json!({"aud": "blog"}),
        json!({"aud": ["shop", "blog"], "azp": "blog"}),
        json!({"nonce": "another"}),
        json!({"nonce": null}),
        json!({"sub": null}),
    ] {
        provider.state().claims = changes.clone();
        refused(&changes.to_string());
    }
    provider.state().claims = json!({});
    provider.state().mint = Box::new(|_, claims| unsigned(claims));
    refused("unsigned");
    provider.state().mint = Box::new(|_, claims| Signer::new("ES256", "one").token(claims));
    refused("wrongly signed");
    provider.state().response = json!({"id_token": null});
    refused("missing");
    provider.state().mint = Box::new(Signer::token);
    provider.state().response = json!({"access_token": "a".repeat(70_000)});
    refused("too long");
    assert_eq!(app.connections(), 0);
}

#[test]
fn a_refusal_or_another_issuer_in_the_callback_sends_no_code() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let (proxy, mut visitor) = (provider.replica(&app, &[]), Visitor::default());
    for (more, status) in [("error=%3Cb%3E", 403), ("iss=https://other.test", 400)] {
        let callback = visitor.sign_in(&proxy, &provider, "/");
        let response = visitor.get(&proxy, &format!("{callback}&{more}"));
        assert!(response.status == status && !response.text().contains("<b>"), "{response:?}");
    }
    assert_eq!(provider.state().forms.len(), 0);
}

#[test]
fn a_provider_that_is_down_or_is_another_lets_nobody_in() {
    let (mut provider, app) = (Provider::start(), Backend::echo("app"));
    let (proxy, mut visitor) = (provider.replica(&app, &[]), Visitor::default());
    let callback = visitor.sign_in(&proxy, &provider, "/");

    provider.state().discovery = json!({"issuer": "https://other.test"});
    let misled = provider.replica(&app, &[]);
    assert_eq!(misled.get("/").status, 502);
    misled.process.stderr.wait_for("it names another issuer");

    provider.server.stop();
    assert_eq!(visitor.get(&proxy, &callback).status, 502);
    assert_eq!(visitor.get(&proxy, "/").status, 302);
    assert_eq!(provider.replica(&app, &[]).get("/").status, 502);
    assert_eq!(app.connections(), 0);
}

#[test]
fn neither_an_issuer_nor_its_discovery_document_can_lead_to_the_proxys_admin_port() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let admin_port = FreePort::reserve();
    let admin = format!("http://{}", admin_port.address());
    provider.state().discovery = json!({"token_endpoint": format!("{admin}/healthz")});
    let mut proxy = hawsepipe(&[])
        .flag(&format!("--healthz-host={}", admin_port.address().ip()))
        .flag(&format!("--healthz-port={}", admin_port.number()))
        .with(&manifest::secret("oidc", [("client-secret", CLIENT_SECRET)]))
        .with(&app)
        .with(&provider.ingress(&[]))
        .start();
    let mut visitor = Visitor::default();
    let callback = visitor.sign_in(&proxy, &provider, "/");
    assert_eq!(visitor.get(&proxy, &callback).status, 502);
    proxy.process.stderr.wait_for("it leads to a loopback");

    proxy.apply(&provider.ingress(&[("oidc-issuer", &admin)]));
    assert_eq!(proxy.get("/").status, 503);
}

#[test]
fn a_login_returns_only_to_its_own_site() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let (proxy, long) = (provider.replica(&app, &[]), format!("/{}", "a".repeat(5000)));
    for (target, back) in [("//other.test/x", "//other.test/x"), (&long, "/")] {
        let (mut visitor, url) = (Visitor::default(), format!("http://{HOST}{target}"));
        let callback = visitor.sign_in(&proxy, &provider, &url);
        assert_eq!(location(&visitor.get(&proxy, &callback)), format!("http://{HOST}{back}"));
    }
}

#[test]
fn several_tabs_can_sign_in_and_unfinished_logins_do_not_pile_up() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let (proxy, mut visitor) = (provider.replica(&app, &[]), Visitor::default());
    let callbacks: Vec<_> =
        (0..50).map(|tab| visitor.sign_in(&proxy, &provider, &format!("/{tab}"))).collect();
    assert!(visitor.0.len() < 10, "{:?}", visitor.cookie_names());
    for tab in [48, 49] {
        assert_eq!(location(&visitor.get(&proxy, &callbacks[tab])), format!("http://{HOST}/{tab}"));
    }
    let by_script = proxy.send(&Request::get("/api").header("Sec-Fetch-Mode", "cors"));
    assert_eq!((by_script.status, by_script.headers.get("Set-Cookie")), (401, None));
}

#[test]
fn a_route_gets_its_access_token_although_another_answers_the_callback() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    provider.state().response = json!({"refresh_token": null});
    let mut proxy = provider.replica(&app, &[]);
    let mut api = provider.ingress(&[("oidc-pass-token", "access")]).route("/api", "app").objects();
    api[0]["metadata"]["name"] = "api".into();
    proxy.apply(&api);
    let mut visitor = Visitor::default();
    let callback = visitor.sign_in(&proxy, &provider, "/api");
    assert_eq!([&*callback, "/api"].map(|url| visitor.get(&proxy, url).status), [302, 200]);
    assert_eq!(app.last_request().headers.get("Authorization"), Some("Bearer access-1"));

    let narrow = Rule { host: "blog.test".into(), path: "/blog".into(), ..Rule::default() };
    proxy.apply(&provider.ingress(&[]).rule(Rule::default()).rule(narrow));
    proxy.process.stderr.wait_for("is below none of this Ingress's paths on blog.test");
}
