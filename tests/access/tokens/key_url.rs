//! JWTs that are checked against the keys that a URL serves.

use std::thread;

use hawsepipe_harness::{
    Authority, Backend, Behaviour, Ingress, Proxy, Rule, eventually, manifest,
};
use serde_json::json;

use super::signing::{Signer, key_set, now};
use super::{bearing, guarded};
use crate::access::{Pairs, hawsepipe};

fn serving(body: impl Into<Vec<u8>>) -> Behaviour {
    Behaviour { body: Some(body.into()), ..Behaviour::default() }
}

fn ingress(keys: &Backend, annotations: Pairs<'_>) -> Ingress {
    let url = format!("http://{}/keys?tenant=7", keys.pods()[0]);
    guarded(&[&[("jwt-keys-url", &*url), ("jwt-audience", "shop")], annotations].concat())
}

fn site(keys: &Backend, annotations: Pairs<'_>) -> (Proxy, Backend) {
    let (app, launcher) = (Backend::echo("app"), hawsepipe(&[("worker-processes", "2")]));
    (launcher.with(&app).with(&ingress(keys, annotations)).start(), app)
}

fn status(proxy: &Proxy, signer: &Signer) -> u16 {
    bearing(proxy, &signer.token(&json!({"aud": "shop", "exp": now() + 600}))).status
}

#[test]
fn keys_are_fetched_once_for_all_workers_and_tables_and_without_the_clients_headers() {
    let signer = Signer::new("ES256", "one");
    let keys = Backend::start("keys", serving(key_set([&signer])));
    let (mut proxy, _app) = site(&keys, &[]);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(status(&proxy, &signer), 200));
        }
    });
    proxy.apply(&ingress(&keys, &[("jwt-realm", "edited")]));
    assert_eq!(status(&proxy, &signer), 200);
    let [fetch] = &keys.requests()[..] else { panic!("{:#?}", keys.requests()) };
    assert_eq!((&*fetch.target, fetch.headers.get("Authorization")), ("/keys?tenant=7", None));
    assert_eq!(fetch.headers.get("Host"), Some(&*keys.pods()[0].to_string()));
}

#[test]
fn an_unknown_key_has_the_set_fetched_again_but_not_for_every_token() {
    let [old, new, forged] = ["one", "two", "three"].map(|id| Signer::new("ES256", id));
    let mut keys = Backend::start("keys", serving(key_set([&old])));
    let (proxy, _app) = site(&keys, &[]);
    assert_eq!(status(&proxy, &old), 200);
    keys.configure(serving(key_set([&new])));
    assert_eq!([&new, &old, &forged, &forged].map(|it| status(&proxy, it)), [200, 401, 401, 401]);
    assert_eq!(keys.requests().len(), 2);
}

#[test]
fn without_keys_nothing_passes_and_the_last_good_ones_outlast_an_outage() {
    let signer = Signer::new("ES256", "one");
    let mut keys = Backend::start("keys", Behaviour { dead: 1, ..Behaviour::default() });
    let (proxy, app) = site(&keys, &[("jwt-keys-max-age", "1s")]);
    assert_eq!((status(&proxy, &signer), app.connections()), (500, 0));
    proxy.process.stderr.wait_for("reason=\"provider-failed\"");

    keys.configure(serving(key_set([&signer])));
    eventually("the keys are fetched", || status(&proxy, &signer) == 200);
    keys.configure(Behaviour { status: 503, ..serving("{}") });
    eventually("two more fetches have failed", || {
        assert_eq!(status(&proxy, &signer), 200);
        keys.requests().len() >= 3
    });
    assert_eq!(proxy.process.stderr.matching("tenant=7"), [""; 0]);
}

#[test]
fn an_empty_set_withdraws_the_last_key() {
    let signer = Signer::new("ES256", "one");
    let mut keys = Backend::start("keys", serving(key_set([&signer])));
    let (proxy, _app) = site(&keys, &[("jwt-keys-max-age", "1s")]);
    assert_eq!(status(&proxy, &signer), 200);
    keys.configure(serving(key_set([])));
    eventually("the token is refused", || status(&proxy, &signer) == 401);
}

#[test]
fn a_published_hmac_key_and_an_oversized_set_verify_nothing() {
    let (shared, public) = (Signer::new("HS256", "one"), Signer::new("ES256", "two"));
    for (body, expected) in
        [(key_set([&shared, &public]), 401), (key_set([&public]) + &" ".repeat(300_000), 500)]
    {
        let keys = Backend::start("keys", serving(body));
        assert_eq!(status(&site(&keys, &[]).0, &shared), expected);
    }
}

#[test]
fn an_https_server_must_have_a_certificate_from_the_right_ca_for_the_right_name() {
    let signer = Signer::new("ES256", "one");
    let (keys, app) = (Backend::start("app", serving(key_set([&signer]))), Backend::echo("app"));
    for (name, issuer, expected) in [
        ("127.0.0.1", Authority::shared(), 200),
        ("keys.test", Authority::shared(), 500),
        ("127.0.0.1", &Authority::new("another"), 500),
    ] {
        let server = hawsepipe(&[])
            .flag("--default-ssl-certificate=default/own")
            .with(&manifest::tls_secret("own", &issuer.issue(name, &[name])))
            .with(&Ingress::new("keys").rule(Rule { host: String::new(), ..Rule::default() }))
            .with(&keys)
            .start();
        let url = format!("https://{}", server.client().https);
        let ingress = guarded(&[("jwt-keys-url", &url), ("jwt-ca-secret", "ca")]);
        let ca = manifest::secret("ca", [("ca.crt", &*Authority::shared().pem())]);
        let proxy = hawsepipe(&[]).with(&app).with(&ca).with(&ingress).start();
        assert_eq!(status(&proxy, &signer), expected, "{name}");
    }
}
