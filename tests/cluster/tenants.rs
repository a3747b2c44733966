//! What one tenant stores harms no other, and what nothing names is not read.

use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, Cluster, HOST, Ingress, Manifest, Request, Rule,
    WebhookFiles, eventually, manifest,
};
use serde_json::{Value, json};

use crate::events::warnings;
use crate::outages::{replace, route, site, status, wait_until_replaced};
use crate::replicas::{
    ADDRESS, PUBLISH_ADDRESS, assert_nothing_was_refused, replica, wait_for_addresses,
};
use crate::webhook::configuration;
use crate::{backend, secure_request, wait_for_status};

/// An Ingress whose `managedFields` the API server accepts and the JSON parser would not.
fn unparsable(name: &str) -> Value {
    let nested = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let mut ingress = route(name).objects().remove(0);
    ingress["metadata"]["managedFields"] = json!([{
        "manager": "tenant",
        "operation": "Update",
        "apiVersion": "networking.k8s.io/v1",
        "time": "9999-12-31T23:59:59Z",
        "fieldsType": "FieldsV1",
        "fieldsV1": nested,
    }]);
    ingress
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn bad_objects_harm_only_their_own_routes_also_after_a_restart_and_events_say_why() {
    let (cluster, _app) = site();
    let mut process = replica(&cluster, "one", &[PUBLISH_ADDRESS]);
    let rule = |host: &str, path: &str| Rule {
        host: format!("{host}.example.test"),
        path: path.into(),
        path_type: "ImplementationSpecific".into(),
        ..Rule::default()
    };
    let bad = |name| Ingress::new(name).rule(rule(name, "/"));
    let mut mixed = Authority::shared().issue("pair", &["pair.example.test"]);
    mixed.key = Authority::shared().issue("other", &[HOST]).key;
    cluster.apply(&manifest::tls_secret("mixed", &mixed));
    cluster.apply(&vec![
        bad("regex").rule(rule("regex", "/(")).annotation("use-regex", "true"),
        bad("annotation").annotation("allowlist-source-range", "10.0.0.0/99"),
        bad("pair").tls("mixed", &["pair.example.test"]).annotation("ssl-redirect", "false"),
    ]);
    let vast = (0..10_000).fold(bad("vast"), |all, n| all.rule(rule("vast", &format!("/{n}"))));
    cluster.create_many([vast.objects().remove(0), unparsable("odd")].into_iter());
    assert!(cluster.text_of(&manifest::named("Ingress", "odd")).contains("9999-12-31"));
    let (code, report) = crate::tools::audit::run(&cluster.admin_kubeconfig(), &["check"]);
    assert!(code == Some(1) && report.to_string().contains("odd"), "{code:?}");

    for (old, new) in [("first", "second"), ("second", "third")] {
        replace(&cluster, old, new);
        wait_until_replaced(&process, old, new);
        let client = Client::of(&process);
        assert_eq!(status(&client, "/odd"), 200);
        for (name, wanted, cause) in [
            ("regex", 404, "is not a regular expression"),
            ("annotation", 503, "10.0.0.0/99"),
            ("pair", 200, "does not fit its certificate"),
            ("vast", 404, "more than 10000"),
        ] {
            assert_eq!(status(&client, &format!("http://{name}.example.test/")), wanted, "{name}");
            warnings(&cluster, "Ingress", name, cause);
        }
        drop(process);
        process = replica(&cluster, "one", &[PUBLISH_ADDRESS]);
    }
    wait_for_addresses(&cluster, "third", &[ADDRESS]);
    eventually("the odd Ingress has its address", || {
        cluster.text_of(&manifest::named("Ingress", "odd")).contains(ADDRESS)
    });
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn secrets_and_config_maps_are_read_when_something_names_them_and_not_before() {
    let (cluster, app) = site();
    let host = |number| format!("site-{number}.example.test");
    let certificates: Vec<_> =
        (0..70).map(|n| Authority::shared().issue("site", &[host(n)])).collect();
    cluster.create_many(certificates.iter().enumerate().flat_map(|(number, certificate)| {
        let (name, rule) =
            (format!("site-{number}"), Rule { host: host(number), ..Rule::default() });
        let mut secret = manifest::tls_secret(&name, certificate);
        secret["type"] = if number == 0 { "Opaque" } else { "kubernetes.io/tls" }.into();
        [secret, Ingress::new(&name).rule(rule).tls(&name, &[host(number)]).objects().remove(0)]
    }));
    let certificate = Authority::shared().issue(HOST, &[HOST]);
    cluster.apply(&manifest::tls_secret("site", &certificate));
    cluster.apply(&manifest::secret("users", [("auth", "ada:{PLAIN}secret")]));
    cluster.apply(&manifest::config_map("headers", [("X-Added", "yes")]));
    let files = WebhookFiles::create();
    let [address, certificate_file, key_file] = &files.flags();
    let process = replica(&cluster, "one", &[address, certificate_file, key_file]);
    let client = Client::of(&process);
    for (number, certificate) in certificates.iter().enumerate() {
        let response = client.send(&Request::get(&format!("https://{}/", host(number))));
        assert_eq!(response.certificate.unwrap(), certificate.der, "{number}");
    }
    let fetches = || {
        let calls = cluster.confined_calls();
        calls
            .iter()
            .filter(|call| call.path.starts_with("/api/v1/namespaces/default/secrets"))
            .count()
    };
    eventually("only the one of another type was read by itself", || fetches() == 1);

    cluster.apply(&configuration(&format!("https://{}/", process.listener("webhook"))));
    let guarded = |secret| {
        let ingress = route("guarded").tls("site", &[HOST]).annotation("ssl-redirect", "false");
        ingress.annotation("auth-type", "basic").annotation("auth-secret", secret)
    };
    let warned = |secret| {
        cluster.try_kubectl_apply(&guarded(secret), &["--dry-run=server"]).1.matching("Warning")
    };
    eventually("the webhook warns of the missing Secret alone", || warned("absent").len() == 1);
    assert_eq!((warned("users"), fetches()), (Vec::new(), 1));

    // The route comes with its Secrets: it is never closed, and never has the default certificate.
    cluster.apply(&guarded("users"));
    eventually("the route is guarded", || {
        let status = status(&client, "/guarded");
        assert!(matches!(status, 404 | 401), "{status}");
        status == 401
    });
    assert_eq!(client.send(&secure_request()).certificate.unwrap(), certificate.der);
    assert_eq!(process.stderr.matching("does not exist"), [""; 0]);

    cluster.apply(&manifest::settings([
        ("proxy-set-headers", "default/headers"),
        ("ssl-redirect", "false"),
    ]));
    eventually("the settings' ConfigMap is in effect", || {
        status(&client, "/kept") == 200 && app.last_request().headers.get("X-Added") == Some("yes")
    });
    cluster.delete(&manifest::named("Secret", "users"));
    wait_for_status(&client, "/guarded", 503);
    assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn settings_outside_the_watched_namespace_apply() {
    let (cluster, _app) = site();
    let settings = manifest::config_map("distant", [("whitelist-source-range", "192.0.2.1/32")]);
    cluster.apply(&manifest::in_namespace("kube-public", &settings));
    let process = cluster
        .launch(crate::BINARY, &["--watch-namespace=default", "--configmap=kube-public/distant"]);
    assert_eq!(status(&Client::of(&process), "/kept"), 403);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn urls_of_a_tenant_never_get_the_controllers_token() {
    let (cluster, app) = site();
    let [auth, mirror] = ["auth", "mirror"].map(|name| backend(name, Behaviour::default()));
    let url = |service: &Backend| format!("http://{}/", service.pods()[0]);
    let guarded = route("guarded").annotation("auth-url", &url(&auth));
    cluster.apply(&guarded.annotation("mirror-target", &url(&mirror)));
    let process = replica(&cluster, "one", &[]);
    assert_eq!(status(&Client::of(&process), "/guarded"), 200);
    eventually("the mirror has its copy", || !mirror.requests().is_empty());

    for service in [&auth, &mirror, &app] {
        let got = service.last_request();
        assert_eq!(got.headers.get("Authorization"), None);
        let all = format!("{} {:?}", got.target, got.headers.iter().collect::<Vec<_>>());
        assert!(!all.contains(Cluster::ACCOUNT_TOKEN), "{all}");
    }
}
