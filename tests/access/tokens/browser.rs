//! A login, a refresh and a logout in Chromium, against npm's `oidc-provider`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use hawsepipe_harness::{
    Backend, Browser, Ingress, Manifest, Metrics, Process, Proxy, Rule, WAIT_LIMIT, manifest,
};
use serde_json::Value;

use super::guarded;
use super::provider::CLIENT_SECRET;
use crate::access::hawsepipe;

/// A rule for any host, since the browser asks for an address.
fn rule(path: &str, service: &str) -> Rule {
    Rule { host: String::new(), path: path.into(), service: service.into(), ..Rule::default() }
}

fn real_provider(site: SocketAddr) -> (Process, String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/access/tokens/real_provider");
    assert!(folder.join("node_modules").exists(), "run `npm ci` in {}", folder.display());
    let mut command = Command::new("node");
    command.arg(folder.join("provider.js")).arg(format!("http://{site}")).arg(CLIENT_SECRET);
    let process = Process::spawn(&mut command);
    let issuer = process.stdout.wait_for("issuer ").replace("issuer ", "");
    (process, issuer)
}

fn service(name: &str, replica: &Proxy) -> Vec<Value> {
    vec![
        manifest::service(name, None, 80),
        manifest::endpoint_slice(name, &[replica.client().http]),
    ]
}

#[test]
#[ignore = "needs chromium, node, and `npm ci` in real_provider"]
fn a_user_logs_in_is_refreshed_and_logs_out_across_two_replicas() {
    let (mut balancer, app) = (hawsepipe(&[]).start(), Backend::echo("app"));
    let site = balancer.client().http;
    let (provider, issuer) = real_provider(site);
    let replica = || {
        let annotations = [
            ("oidc-issuer", &*issuer),
            ("oidc-client-id", "shop"),
            ("oidc-secret", "oidc"),
            ("oidc-after-logout-url", "/two/bye"),
            // Short-lived tokens would do too, but could expire before a slow replica has checked them.
            ("oidc-refresh-interval", "1s"),
        ];
        let secret = manifest::secret("oidc", [("client-secret", CLIENT_SECRET)]);
        hawsepipe(&[])
            .flag("--enable-metrics")
            .with(&app)
            .with(&secret)
            .with(&guarded(&annotations).rule(rule("/", "app")))
            .start()
    };
    let (one, two) = (replica(), replica());
    let by_path = Ingress::new("by-path").rule(rule("/one", "one")).rule(rule("/two", "two"));
    let by_path = by_path.rule(rule("/oauth2", "two")).objects();
    balancer.apply(&vec![by_path, service("one", &one), service("two", &two)]);

    // The login begins on the first replica, and the second gets its callback.
    let browser = Browser::open(site, "/one/cart?id=7");
    browser.type_into("[name=login]", "ada");
    browser.type_into("[name=password]", "any");
    browser.press("button[type=submit]");
    browser.wait_until("document.querySelector('[name=prompt]')?.value == 'consent'");
    assert_eq!(app.connections(), 0);
    browser.press("button[type=submit]");
    browser.wait_for("body", r#""target":"/one/cart?id=7""#);
    let got = app.last_request().headers;
    assert_eq!(
        ["X-Forwarded-User", "X-Forwarded-Email"].map(|it| got.get(it)),
        [Some("ada"), Some("ada@example.test")]
    );

    // Each replica refreshes the tokens that the other got. The provider rotates refresh tokens, and
    // ends the session if one is used twice.
    let status = |path: &str| browser.evaluate(&format!("fetch('{path}').then(it => it.status)"));
    let refreshes =
        |replica: &Proxy| Metrics::of(&replica.process).sum("hawsepipe_oidc_refreshes_total", &[]);
    for (path, replica) in [("/one/", &one), ("/two/", &two)] {
        let before = refreshes(replica);
        browser.wait(WAIT_LIMIT, "the tokens are refreshed", || {
            assert_eq!(status(path), 200);
            refreshes(replica) > before
        });
    }
    provider.stdout.wait_for_nth("granted refresh_token", 1);

    drop(one);
    let restarted = replica();
    balancer.apply(&service("one", &restarted));
    assert_eq!(status("/one/"), 200);
    assert_eq!(provider.stdout.matching("granted authorization_code").len(), 1);

    let served = app.requests().len();
    browser.evaluate("location.href = '/oauth2/sign_out', true");
    browser.wait_until("document.querySelector('button[name=logout]') != null");
    browser.press("button[name=logout]");
    // The page after the logout is guarded too, and the provider no longer knows the user.
    browser.wait_until("document.querySelector('[name=password]') != null");
    assert!(browser.urls().contains(&format!("http://{site}/two/bye")), "{:#?}", browser.urls());
    assert_eq!(app.requests().len(), served);
}
