//! JWTs that are checked against the keys of a Secret.

use hawsepipe_harness::{Backend, Launcher, Proxy, Request, eventually, manifest};
use serde_json::{Value, json};

use super::signing::{Signer, changed, encode, key_set, now, unsigned};
use super::{bearing, guarded};
use crate::access::{Pairs, hawsepipe};

fn with_keys(launcher: Launcher, keys: &str, annotations: Pairs<'_>) -> (Proxy, Backend) {
    let (app, secret) = (Backend::echo("app"), manifest::secret("keys", [("jwk", keys)]));
    let ingress = guarded(&[&[("jwt-secret", "keys")], annotations].concat());
    (launcher.with(&app).with(&secret).with(&ingress).start(), app)
}

fn site(signer: &Signer, annotations: Pairs<'_>) -> (Proxy, Backend) {
    with_keys(hawsepipe(&[]), &key_set([signer]), annotations)
}

fn claims(changes: &Value) -> Value {
    changed(
        json!({"iss": "https://id.test", "aud": "shop", "sub": "ada", "exp": now() + 600}),
        changes,
    )
}

#[test]
fn every_algorithm_verifies_its_own_signatures_and_no_others() {
    let algorithms =
        "HS256 HS384 HS512 RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA";
    let signers: Vec<_> = algorithms.split(' ').map(|name| Signer::new(name, name)).collect();
    let (proxy, _app) = with_keys(hawsepipe(&[]), &key_set(&signers), &[]);
    for signer in &signers {
        let token = signer.token(&claims(&json!({})));
        assert_eq!(bearing(&proxy, &token).status, 200, "{}", signer.jwk);
        let without_id = signer.token_with(&json!({"kid": null}), &claims(&json!({})));
        assert_eq!(bearing(&proxy, &without_id).status, 200, "{}", signer.jwk);

        let parts: Vec<_> = token.split('.').collect();
        let other = encode(claims(&json!({"sub": "eve"})).to_string());
        assert_eq!(bearing(&proxy, &[parts[0], &other, parts[2]].join(".")).status, 401);
    }
}

#[test]
fn bad_tokens_never_reach_the_backend() {
    let (signer, stranger) = (Signer::new("RS256", "one"), Signer::new("RS256", "one"));
    let annotations = [
        ("jwt-issuer", "https://id.test"),
        ("jwt-audience", "till, shop"),
        ("jwt-realm", "a \"b\""),
    ];
    let (proxy, app) = site(&signer, &annotations);
    let good = claims(&json!({}));
    let edited = |changes| signer.token(&claims(&changes));
    for (kind, token) in [
        ("expired", edited(json!({"exp": now()}))),
        ("without an expiry", edited(json!({"exp": null}))),
        ("with an expiry that is no number", edited(json!({"exp": "never"}))),
        ("early", edited(json!({"nbf": now() + 600}))),
        ("of another issuer", edited(json!({"iss": "https://id.test/"}))),
        ("of no issuer", edited(json!({"iss": null}))),
        ("for another audience", edited(json!({"aud": ["blog", "shop2"]}))),
        ("for no audience", edited(json!({"aud": null}))),
        ("unsigned", unsigned(&good)),
        ("called unsigned", signer.token_with(&json!({"alg": "none"}), &good)),
        ("without its signature", signer.token(&good).rsplit_once('.').unwrap().0.to_owned() + "."),
        ("wrongly signed", stranger.token(&good)),
        ("with a key of its own", stranger.token_with(&json!({"jwk": stranger.jwk}), &good)),
        ("signed with the public key", Signer::confused_with(&signer).token(&good)),
        ("with a critical extension", signer.token_with(&json!({"crit": ["x"]}), &good)),
        ("with claims that are no object", signer.token(&json!([good]))),
        ("encrypted", "a.b.c.d.e".to_owned()),
        ("deeply nested", format!("{}.e30.AA", encode("[".repeat(4000)))),
    ] {
        let response = bearing(&proxy, &token);
        let challenge = Some(r#"Bearer realm="a \"b\"", error="invalid_token""#);
        assert_eq!(
            (response.status, response.headers.get("WWW-Authenticate")),
            (401, challenge),
            "{kind}"
        );
    }
    assert_eq!(proxy.get("/").headers.get("WWW-Authenticate"), Some(r#"Bearer realm="a \"b\"""#));
    let two = [signer.token(&good), unsigned(&good)].map(|token| format!("Bearer {token}"));
    assert_ne!(proxy.send(&Request::get("/").headers("Authorization", &two)).status, 200);
    assert_eq!(app.connections(), 0);
    assert_eq!(bearing(&proxy, &edited(json!({"aud": ["blog", "shop"]}))).status, 200);
}

#[test]
fn leeway_and_a_missing_expiry_are_allowed_on_request() {
    let signer = Signer::new("HS256", "one");
    let (proxy, _app) = site(&signer, &[("jwt-leeway", "5m"), ("jwt-require-expiry", "false")]);
    let status = |changes| bearing(&proxy, &signer.token(&claims(&changes))).status;
    let (near, far) = (json!({"exp": now() - 60, "nbf": now() + 60}), json!({"exp": now() - 600}));
    assert_eq!([json!({"exp": null}), near, far].map(status), [200, 200, 401]);
    proxy.process.stderr.wait_for("has an HMAC key of less than 32 bytes");
}

#[test]
fn a_token_that_lacks_a_required_claim_gets_403() {
    let signer = Signer::new("ES256", "one");
    let required = "realm.roles = admin|staff, scope=write\r\nverified";
    let (proxy, _app) = site(&signer, &[("jwt-required-claims", required)]);
    let good = claims(
        &json!({"realm": {"roles": ["guest", "staff"]}, "scope": "read write", "verified": true}),
    );
    for (changes, status) in [
        (json!({}), 200),
        (json!({"realm": {"roles": "admin"}}), 200),
        (json!({"realm": {"roles": ["staffer", "guest staff"]}}), 403),
        (json!({"realm": null}), 403),
        (json!({"scope": "read rewrite"}), 403),
        (json!({"verified": false}), 403),
        (json!({"verified": null}), 403),
        (json!({"verified": {}}), 403),
    ] {
        assert_eq!(
            bearing(&proxy, &signer.token(&changed(good.clone(), &changes))).status,
            status,
            "{changes}"
        );
    }
}

#[test]
fn claims_reach_the_backend_as_text_and_replace_the_clients_headers() {
    let signer = Signer::new("EdDSA", "one");
    let headers =
        "X-User=sub, X-Groups=groups, X-Team=https://id.test/app.team, X-Note=note, X-Admin=admin";
    let (proxy, app) = site(&signer, &[("jwt-claim-headers", headers)]);
    let more = json!({"groups": ["a", 7], "https://id.test/app": {"team": "red"}, "note": "a\r\nX-Admin: 1"});
    let request = Request::get("/")
        .header("Authorization", &format!("bearer {}", signer.token(&claims(&more))));
    assert_eq!(proxy.send(&request.header("X-User", "eve").header("X-Admin", "true")).status, 200);
    let got = app.last_request().headers;
    let values =
        ["X-User", "X-Groups", "X-Team", "X-Note", "X-Admin"].map(|name| got.all(name).join("|"));
    assert_eq!(values, ["ada", "a,7", "red", "a%0D%0AX-Admin: 1", ""]);
    bearing(&proxy, &signer.token(&claims(&json!({"sub": "\tthe admin "}))));
    assert_eq!(app.last_request().headers.get("X-User"), Some("%09the admin%20"));
}

#[test]
fn a_mirror_gets_the_claims_in_place_of_the_clients_headers() {
    let (signer, shadow) = (Signer::new("ES256", "one"), Backend::echo("shadow"));
    let (mut proxy, _app) = site(&signer, &[]);
    let ingress =
        guarded(&[("jwt-secret", "keys"), ("jwt-claim-headers", "X-User=sub, X-Admin=admin")]);
    let target = format!("http://{}", shadow.pods()[0]);
    proxy.apply(&ingress.annotation("nginx.ingress.kubernetes.io/mirror-target", &target));
    let request = Request::get("/")
        .header("Authorization", &format!("Bearer {}", signer.token(&claims(&json!({})))));
    proxy.send(&request.header("X-User", "eve").header("X-Admin", "true"));
    eventually("the copy has come", || !shadow.requests().is_empty());
    let got = shadow.last_request().headers;
    assert_eq!(["X-User", "X-Admin"].map(|name| got.get(name)), [Some("ada"), None]);
}

#[test]
fn claims_are_variables_in_snippets_and_the_access_log() {
    let signer = Signer::new("ES256", "one");
    let launcher = hawsepipe(&[
        ("log-format-upstream", "user=$jwt_claim_sub key=$jwt_header_kid"),
        ("location-snippet", "proxy_set_header X-Tier $jwt_claim_userTier;"),
    ]);
    let (proxy, app) = with_keys(launcher, &key_set([&signer]), &[]);
    bearing(&proxy, &unsigned(&claims(&json!({"sub": "eve"}))));
    proxy.process.stdout.wait_for("user=- key=-");
    bearing(&proxy, &signer.token(&claims(&json!({"userTier": "gold"}))));
    proxy.process.stdout.wait_for("user=ada key=one");
    assert_eq!(app.last_request().headers.get("X-Tier"), Some("gold"));
    assert_eq!(proxy.process.stderr.matching("known variable"), [""; 0]);
}

#[test]
fn a_token_may_come_in_a_cookie_or_the_query_and_its_absence_may_redirect() {
    let signer = Signer::new("ES256", "one");
    let (proxy, _app) =
        site(&signer, &[("jwt-from", "cookie id, query token"), ("jwt-login-url", "/login")]);
    let token = signer.token(&claims(&json!({})));
    assert_eq!(
        proxy.send(&Request::get("/").header("Cookie", &format!("a=b; id={token}"))).status,
        200
    );
    assert_eq!(proxy.get(&format!("/?token={token}")).status, 200);
    let elsewhere = bearing(&proxy, &token);
    assert_eq!((elsewhere.status, elsewhere.headers.get("Location")), (302, Some("/login")));
}

#[test]
fn an_edit_of_the_secret_applies_at_once_and_a_broken_one_closes_the_route() {
    let (old, new) = (Signer::new("ES256", "one"), Signer::new("ES256", "two"));
    let (mut proxy, _app) = site(&old, &[]);
    let statuses = |proxy: &Proxy| {
        [&old, &new].map(|it| bearing(proxy, &it.token(&claims(&json!({})))).status)
    };
    assert_eq!(statuses(&proxy), [200, 401]);
    let for_encryption = changed(new.jwk.clone(), &json!({"use": "enc"}));
    let for_another_algorithm = changed(new.jwk.clone(), &json!({"alg": "ES384"}));
    for (jwk, expected) in [
        (format!("\u{feff}{}\r\n", new.jwk), [401, 200]),
        (for_encryption.to_string(), [503, 503]),
        (changed(new.jwk.clone(), &json!({"key_ops": ["deriveKey"]})).to_string(), [503, 503]),
        (for_another_algorithm.to_string(), [503, 503]),
        ("-----BEGIN PUBLIC KEY-----".to_owned(), [503, 503]),
    ] {
        proxy.apply(&manifest::secret("keys", [("jwk", &*jwk)]));
        assert_eq!(statuses(&proxy), expected, "{jwk}");
    }
    proxy.process.stderr.wait_for("has a jwk that is not a JSON Web Key set");
}
