//! A client's chain is judged by the CAs and revocation lists of the moment.

use hawsepipe_harness::{Backend, Proxy, manifest};
use rcgen::IsCa;
use rustls::ALL_VERSIONS;
use rustls::version::TLS13;
use serde_json::Value;

use crate::access::pki::{AUTHORITY, FUTURE, Holder, PAST};
use crate::access::tls_client::TlsClient;
use crate::access::{Pairs, hawsepipe, secure_site};

pub(super) const DEMAND: Pairs<'static> = &[("auth-tls-secret", "default/clients")];

pub(super) fn trusting(authorities: &[&Holder], lists: &[String]) -> Value {
    let pem: String = authorities.iter().map(|authority| authority.pem()).collect();
    let lists = lists.concat();
    let entries = [("ca.crt", &*pem), ("ca.crl", &*lists)];
    manifest::secret("clients", entries.into_iter().filter(|(_, text)| !text.is_empty()))
}

pub(super) fn site(clients: &Value, settings: Pairs<'_>) -> (Proxy, Backend) {
    let app = Backend::echo("app");
    (hawsepipe(settings).with(&app).with(clients).with(&secure_site(DEMAND)).start(), app)
}

pub(super) fn status(proxy: &Proxy, client: &Holder) -> u16 {
    TlsClient::new(&TLS13, Some(client)).visit(proxy).0
}

#[test]
fn revoked_certificate_is_refused_even_on_an_open_connection() {
    let root = Holder::root("root");
    let (ada, bob) = (root.client("ada"), root.client("bob"));
    let (mut proxy, _app) = site(&trusting(&[&root], &[root.revoke(&[&bob], FUTURE)]), &[]);
    let mut open = TlsClient::new(&TLS13, Some(&ada)).connect(&proxy).unwrap();
    assert_eq!([open.status(), status(&proxy, &bob)], [200, 400]);

    proxy.apply(&trusting(&[&root], &[root.revoke(&[&ada], FUTURE)]));
    assert_eq!([open.status(), status(&proxy, &bob)], [400, 200]);
}

#[test]
fn list_that_is_stale_foreign_or_unreadable_admits_nobody() {
    let root = Holder::root("root");
    let ada = root.client("ada");
    let (mut proxy, _app) = site(&trusting(&[&root], &[]), &[]);
    for (list, expected) in [
        (root.revoke(&[], PAST), 400),
        (Holder::root("other").revoke(&[], FUTURE), 400),
        (Holder::root("root").revoke(&[], FUTURE), 400),
        ("no list".into(), 403),
        (root.revoke(&[], FUTURE), 200),
    ] {
        proxy.apply(&trusting(&[&root], std::slice::from_ref(&list)));
        assert_eq!(status(&proxy, &ada), expected, "{list}");
    }
}

#[test]
fn revoked_intermediate_is_refused_though_it_is_in_the_bundle() {
    let root = Holder::root("root");
    let branch = root.intermediate("branch");
    let ada = branch.client("ada");
    let lists = [root.revoke(&[&branch], FUTURE), branch.revoke(&[], FUTURE)];
    let (mut proxy, _app) = site(&trusting(&[&root], &lists), &[]);
    assert_eq!(status(&proxy, &ada), 400);

    proxy.apply(&trusting(&[&root, &branch], &lists));
    assert_eq!(status(&proxy, &ada), 400, "with the intermediate in ca.crt");
}

#[test]
fn expired_ca_vouches_for_nobody() {
    let (old, new) = (Holder::new("old", AUTHORITY, PAST, None), Holder::root("new"));
    let (proxy, _app) = site(&trusting(&[&old, &new], &[]), &[]);
    assert_eq!([&new, &old].map(|root| status(&proxy, &root.client("ada"))), [200, 400]);
}

#[test]
fn pinned_client_cannot_issue_itself_another_name() {
    let ada = Holder::new("ada", IsCa::ExplicitNoCa, FUTURE, None);
    let (proxy, _app) = site(&trusting(&[&ada], &[]), &[]);
    assert_eq!([status(&proxy, &ada), status(&proxy, &ada.client("admin"))], [200, 400]);
}

#[test]
fn depth_bounds_the_intermediates() {
    let root = Holder::root("root");
    let branch = root.intermediate("branch");
    let (near, far) = (branch.client("near"), branch.intermediate("twig").client("far"));
    let (mut proxy, _app) = site(&trusting(&[&root], &[]), &[]);
    assert_eq!([status(&proxy, &near), status(&proxy, &far)], [200, 400]);

    proxy.apply(&secure_site(DEMAND).annotation("auth-tls-verify-depth", "2"));
    assert_eq!(status(&proxy, &far), 200);
}

#[test]
fn optional_no_ca_passes_a_stranger_as_failed_but_not_an_expired_client() {
    let root = Holder::root("root");
    let (mut proxy, app) = site(&trusting(&[&root], &[]), &[]);
    proxy.apply(&secure_site(DEMAND).annotation("auth-tls-verify-client", "optional_no_ca"));
    assert_eq!(status(&proxy, &Holder::root("other").client("eve")), 200);
    assert!(app.last_request().headers.get("ssl-client-verify").unwrap().starts_with("FAILED:"));
    assert_eq!(status(&proxy, &Holder::new("ada", IsCa::ExplicitNoCa, PAST, Some(&root))), 400);
}

#[test]
fn changed_ca_ends_open_connections_and_resumed_sessions() {
    for version in ALL_VERSIONS {
        for tickets in ["false", "true"] {
            let root = Holder::root("root");
            let client = TlsClient::new(version, Some(&root.client("ada")));
            let (mut proxy, app) =
                site(&trusting(&[&root], &[]), &[("ssl-session-tickets", tickets)]);
            let mut open = client.connect(&proxy).unwrap();
            assert_eq!(open.status(), 200);
            assert_eq!(client.visit(&proxy), (200, true), "{version:?}, tickets {tickets}");
            assert_eq!(app.last_request().headers.get("ssl-client-subject-dn"), Some("CN=ada"));

            proxy.apply(&trusting(&[&Holder::root("successor")], &[]));
            assert_eq!(open.status(), 400);
            assert_eq!(client.visit(&proxy), (400, true), "{version:?}, tickets {tickets}");
        }
    }
}

#[test]
fn session_from_before_the_demand_is_not_resumed() {
    for version in ALL_VERSIONS {
        let root = Holder::root("root");
        let client = TlsClient::new(version, Some(&root.client("ada")));
        let (mut proxy, _app) = site(&trusting(&[&root], &[]), &[]);
        proxy.apply(&secure_site(&[]));
        let mut open = client.connect(&proxy).unwrap();
        assert_eq!(open.status(), 200);

        proxy.apply(&secure_site(DEMAND));
        assert_eq!(open.status(), 400);
        assert_eq!(client.visit(&proxy), (200, false), "{version:?}");
    }
}

#[test]
fn f5s_policy_refuses_a_revoked_certificate() {
    use hawsepipe_harness::{Authority, Backend, HOST, Ingress, manifest};
    let root = Holder::root("root");
    let (ada, bob, app) = (root.client("ada"), root.client("bob"), Backend::echo("app"));
    let mut ca = manifest::secret(
        "ca",
        [("ca.crt", &*root.pem()), ("ca.crl", &root.revoke(&[&bob], FUTURE))],
    );
    ca["type"] = "nginx.org/ca".into();
    let policy = manifest::f5(
        "Policy",
        "mtls",
        &serde_json::json!({"ingressMTLS": {"clientCertSecret": "ca"}}),
    );
    let certificate = manifest::tls_secret("cert", &Authority::shared().issue(HOST, &[HOST]));
    let web = Ingress::new("web").tls("cert", &[HOST]).annotation("nginx.org/policies", "mtls");
    let folder = tempfile::TempDir::new().unwrap();
    let launcher = super::hawsepipe(&[]).flags(&manifest::f5_flags()).with(&app).with(&web);
    let launcher = launcher.flag(&format!("-crl-directory={}", folder.path().display()));
    let mut proxy = launcher.with(&vec![ca, certificate]).with(&policy).start();
    assert_eq!([status(&proxy, &ada), status(&proxy, &bob)], [200, 400]);

    // A file takes the place of the Secret's list. One that cannot be used closes the host.
    std::fs::write(folder.path().join("ada.crl"), root.revoke(&[&ada], FUTURE)).unwrap();
    std::fs::write(folder.path().join("empty.crl"), "").unwrap();
    for (file, statuses) in
        [("ada.crl", [400, 200]), ("empty.crl", [500; 2]), ("../ada.crl", [500; 2])]
    {
        let mut policy = policy.clone();
        policy["spec"]["ingressMTLS"]["crlFileName"] = file.into();
        proxy.apply(&policy);
        assert_eq!([status(&proxy, &ada), status(&proxy, &bob)], statuses, "{file}");
    }
}
