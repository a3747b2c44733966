//! An OIDC session: where it holds, and its refresh.

use std::thread;

use hawsepipe_harness::{Backend, Metrics, Proxy, Rule, despite_stalls, eventually, manifest};
use serde_json::json;

use super::provider::{CLIENT_SECRET, Provider};
use super::signing::{encode, now};
use super::visitor::Visitor;

/// A visitor whose tokens have expired, and who has not been back since.
fn lapsed(proxy: &Proxy, provider: &Provider) -> Visitor {
    provider.state().response = json!({"expires_in": 3});
    let visitor = Visitor::signed_in(proxy, provider);
    provider.state().response = json!({});
    let end = now() + 3;
    eventually("the tokens have expired", || now() >= end);
    visitor
}

#[test]
fn a_session_outlives_its_replica_but_holds_for_no_other_host_client_or_key() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let visitor = Visitor::signed_in(&provider.replica(&app, &[]), &provider);
    let mut proxy = provider.replica(&app, &[]);
    let status = |proxy: &Proxy, url| visitor.clone().get(proxy, url).status;

    let other_host = Rule { host: "blog.test".into(), ..Rule::default() };
    proxy.apply(&provider.ingress(&[]).rule(Rule::default()).rule(other_host));
    assert_eq!([status(&proxy, "/"), status(&proxy, "http://blog.test/")], [200, 302]);
    let mut altered = visitor.clone();
    let flipped = if &altered.0[0].1[40..41] == "A" { "B" } else { "A" };
    altered.0[0].1.replace_range(40..41, flipped);
    assert_eq!(altered.get(&proxy, "/").status, 302);

    proxy.apply(&provider.ingress(&[("oidc-client-id", "blog")]));
    assert_eq!(status(&proxy, "/"), 302);
    proxy.apply(&provider.ingress(&[]));
    proxy.apply(&manifest::secret(
        "oidc",
        [("client-secret", CLIENT_SECRET), ("cookie-secret", "0123456789abcdef")],
    ));
    assert_eq!(status(&proxy, "/"), 302);
    assert_eq!(app.requests().len(), 1);
}

#[test]
fn required_claims_and_the_lifetime_hold_for_sessions_that_exist() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    provider.state().claims = json!({"groups": ["staff"]});
    let mut proxy = provider.replica(&app, &[("oidc-required-claims", "groups=staff")]);
    let mut visitor = Visitor::signed_in(&proxy, &provider);
    assert_eq!(visitor.get(&proxy, "/").status, 200);
    proxy.apply(&provider.ingress(&[("oidc-required-claims", "groups=admin")]));
    assert_eq!(visitor.get(&proxy, "/").status, 403);
    proxy.apply(&provider.ingress(&[("oidc-session-lifetime", "1s")]));
    eventually("the session is over", || visitor.get(&proxy, "/").status == 302);
}

#[test]
fn requests_that_come_together_share_one_refresh() {
    despite_stalls(|| {
        let (provider, app) = (Provider::start(), Backend::echo("app"));
        let [one, two] = [(); 2].map(|()| provider.replica(&app, &[("oidc-pass-token", "access")]));
        let mut visitor = lapsed(&one, &provider);
        provider.state().claims = json!({"email": "ada@new.test"});
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(visitor.clone().get(&two, "/").status, 200));
            }
        });
        assert_eq!(visitor.get(&two, "/").headers.get("Cache-Control"), Some("no-store"));
        assert_eq!(visitor.get(&one, "/").headers.get("Set-Cookie"), None);
        assert_eq!(provider.state().forms.len(), 2);
        for request in app.requests() {
            let values =
                ["Authorization", "X-Forwarded-Email"].map(|name| request.headers.get(name));
            assert_eq!(values, [Some("Bearer access-2"), Some("ada@new.test")]);
        }
        Metrics::once(&two.process, "hawsepipe_oidc_refreshes_total", &[], 1);
    });
}

#[test]
fn expired_tokens_admit_nobody_unless_the_provider_refreshes_them() {
    despite_stalls(|| {
        let (mut provider, app) = (Provider::start(), Backend::echo("app"));
        let proxy = provider.replica(&app, &[]);
        provider.state().response = json!({"expires_in": 3, "refresh_token": null});
        let mut without_refresh_token = Visitor::signed_in(&proxy, &provider);
        provider.state().response = json!({"expires_in": 3});
        let [mut revoked, mut swapped, mut terse] =
            [(); 3].map(|()| Visitor::signed_in(&proxy, &provider));
        let mut during_outage = lapsed(&proxy, &provider);

        assert_eq!(without_refresh_token.get(&proxy, "/").status, 302);
        provider.state().refresh_tokens.retain(|token| token != "refresh-2");
        assert_eq!(revoked.get(&proxy, "/").status, 302);
        provider.state().claims = json!({"sub": "eve"});
        assert_eq!(swapped.get(&proxy, "/").status, 302);
        assert_eq!(app.connections(), 0);

        provider.state().response = json!({"id_token": null, "refresh_token": null});
        assert_eq!(terse.get(&proxy, "/").status, 200);
        provider.server.stop();
        assert_eq!(
            [&mut during_outage, &mut terse].map(|it| it.get(&proxy, "/").status),
            [502, 200]
        );
        assert_eq!(app.requests().len(), 2);
    });
}

#[test]
fn a_large_session_is_split_and_one_that_the_proxy_could_not_read_back_is_refused() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let proxy = provider.replica(&app, &[]);
    let noise =
        |bytes| json!({"noise": encode((0..bytes).map(|_| fastrand::u8(..)).collect::<Vec<_>>())});
    provider.state().claims = noise(3000);
    let mut visitor = Visitor::signed_in(&proxy, &provider);
    assert_eq!(visitor.cookie_names(), ["hawsepipe_session", "hawsepipe_session.1"]);
    assert_eq!(visitor.get(&proxy, "/").status, 200);
    assert_eq!(app.last_request().headers.get("Cookie"), None);

    provider.state().claims = noise(8000);
    let mut visitor = Visitor::default();
    let callback = visitor.sign_in(&proxy, &provider, "/");
    assert_eq!((visitor.get(&proxy, &callback).status, visitor.0.len()), (502, 0));
    proxy.process.stderr.wait_for("large-client-header-buffers");
}
