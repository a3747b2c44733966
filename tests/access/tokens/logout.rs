//! The end of an OIDC session.

use hawsepipe_harness::{Backend, HOST, Request, eventually};
use serde_json::json;

use super::provider::{Provider, parameters};
use super::visitor::{Visitor, location};

const OFTEN: (&str, &str) = ("oidc-refresh-interval", "100ms");

#[test]
fn a_logout_ends_the_session_here_and_at_the_provider() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let proxy = provider.replica(&app, &[("oidc-after-logout-url", "/bye")]);
    let mut visitor = Visitor::signed_in(&proxy, &provider);
    let mut copy = visitor.clone();

    let response = visitor.get(&proxy, "/oauth2/sign_out");
    assert!(location(&response).starts_with(&format!("{}/end?tenant=7&", provider.issuer())));
    let query = parameters(location(&response));
    assert_eq!(query["post_logout_redirect_uri"], format!("http://{HOST}/bye"));
    assert_eq!(query["id_token_hint"].split('.').count(), 3);
    assert_eq!((visitor.0.len(), provider.state().refresh_tokens.len()), (0, 0));
    assert_eq!((copy.get(&proxy, "/").status, app.connections()), (302, 0));

    provider.state().discovery = json!({"end_session_endpoint": null});
    let proxy = provider.replica(&app, &[]);
    assert_eq!(
        Visitor::signed_in(&proxy, &provider).get(&proxy, "/oauth2/sign_out").text(),
        "Logged out\n"
    );
}

#[test]
fn another_replica_refuses_a_copy_of_the_cookie_after_the_refresh_interval() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let [one, two] = [(); 2].map(|()| provider.replica(&app, &[OFTEN]));
    let mut visitor = Visitor::signed_in(&one, &provider);
    let mut copy = visitor.clone();
    assert_eq!(visitor.get(&one, "/oauth2/sign_out").status, 302);
    eventually("the copy is refused", || copy.get(&two, "/").status == 302);
}

#[test]
fn the_refresh_interval_ends_no_session_that_cannot_be_refreshed() {
    let (mut provider, app) = (Provider::start(), Backend::echo("app"));
    let proxy = provider.replica(&app, &[OFTEN]);
    let mut during_outage = Visitor::signed_in(&proxy, &provider);
    provider.state().response = json!({"refresh_token": null});
    let mut without_refresh_token = Visitor::signed_in(&proxy, &provider);
    provider.state().response = json!({});
    let mut youngest = Visitor::signed_in(&proxy, &provider);
    eventually("the interval has passed", || {
        assert_eq!(youngest.get(&proxy, "/").status, 200);
        provider.state().forms.len() > 3
    });
    assert_eq!(without_refresh_token.get(&proxy, "/").status, 200);
    provider.server.stop();
    assert_eq!(during_outage.get(&proxy, "/").status, 200);
}

#[test]
fn a_logout_that_another_site_asks_for_must_be_confirmed() {
    let (provider, app) = (Provider::start(), Backend::echo("app"));
    let proxy = provider.replica(&app, &[]);
    let mut visitor = Visitor::signed_in(&proxy, &provider);
    let link = Request::get("/oauth2/sign_out").header("Sec-Fetch-Site", "cross-site");
    assert!(visitor.send(&proxy, link).text().contains(r#"<form method="post">"#));
    assert_eq!(visitor.get(&proxy, "/").status, 200);
    let form = Request::post("/oauth2/sign_out", "").header("Sec-Fetch-Site", "same-origin");
    assert_eq!((visitor.send(&proxy, form).status, visitor.0.len()), (302, 0));
}
