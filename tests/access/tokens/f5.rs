//! F5's `oidc` Policy.

use hawsepipe_harness::{Authority, Backend, HOST, manifest};
use serde_json::json;

use super::provider::{CLIENT_SECRET, Provider, parameters};
use super::visitor::{Visitor, location};
use crate::access::hawsepipe;

#[test]
fn a_policy_signs_in_at_f5s_paths_on_any_replica_with_a_secret_or_with_pkce_alone() {
    for has_secret in [true, false] {
        let (provider, app) = (Provider::start(), Backend::echo("app"));
        provider.state().is_public = !has_secret;
        provider.state().claims = json!({"sid": "s-1"});
        let url = |path| format!("{}/{path}", provider.issuer());
        let oidc = json!({
            "clientID": "shop", "clientSecret": if has_secret { "oidc" } else { "" }, "pkceEnable": !has_secret,
            "authEndpoint": url("auth"), "tokenEndpoint": url("token"), "jwksURI": url("keys"),
        });
        let server = json!({
            "host": HOST, "tls": {"secret": "cert"}, "upstreams": [{"name": "app", "service": "app", "port": 80}],
            "routes": [{"path": "/x", "policies": [{"name": "login"}], "action": {"pass": "app"}}],
        });
        let mut objects = vec![
            manifest::secret("oidc", [("client-secret", CLIENT_SECRET)]),
            manifest::tls_secret("cert", &Authority::shared().issue(HOST, &[HOST])),
            manifest::f5("Policy", "login", &json!({"oidc": oidc})),
            manifest::f5("VirtualServer", "cafe", &server),
        ];
        objects[0]["type"] = "nginx.org/oidc".into();
        let [one, two] = [(); 2].map(|()| {
            hawsepipe(&[])
                .flags(&manifest::f5_flags())
                .flag("-enable-oidc")
                .with(&app)
                .with(&objects)
                .start()
        });

        let (mut visitor, page) = (Visitor(Vec::new()), format!("https://{HOST}/x"));
        let redirect = visitor.get(&one, &page);
        assert_eq!(
            parameters(location(&redirect))["redirect_uri"],
            format!("https://{HOST}:443/_codexch")
        );
        let callback = visitor.get(&two, &provider.authorize(location(&redirect)));
        assert!(location(&callback).ends_with("/x"), "{callback:?}");
        assert_eq!((visitor.cookie_names(), app.connections()), (vec!["auth_token"], 0));
        assert_eq!(visitor.get(&one, &page).status, 200);
        assert_eq!(app.last_request().headers.get("username"), Some("ada"));

        // The provider ends that session, and gives the next login the same `sid`.
        let ended =
            format!("https://{HOST}/front_channel_logout?sid=s-1&iss={}", provider.issuer());
        assert_eq!(Visitor::default().get(&one, &ended).status, 200);
        let callback = visitor.sign_in(&one, &provider, &page);
        assert_eq!([&callback, &page].map(|url| visitor.get(&one, url).status), [302, 200]);

        assert!(
            location(&visitor.get(&one, &format!("https://{HOST}/logout"))).ends_with("/_logout")
        );
        assert_eq!(visitor.get(&one, &page).status, 302);
    }
}
