//! Objects that are applied to the cluster become traffic.

use hawsepipe_harness::{
    Authority, Behaviour, Client, Dns, HOST, Ingress, Manifest, Request, eventually, manifest,
};
use serde_json::json;

use crate::{
    BINARY, CONTROLLER, backend, cluster, secure_request, wait_for_backend, wait_for_status,
};

#[test]
#[ignore = "needs tests/cluster/run"]
fn kubectl_apply_serves_http_and_https_and_a_canary_takes_its_share() {
    let cluster = cluster();
    let process = cluster.launch(BINARY, &[]);
    let client = Client::of(&process);
    let app = backend("app", Behaviour { pods: 3, ..Behaviour::default() });
    let certificate = Authority::shared().issue(HOST, &[HOST]);
    let ingress = Ingress::new("web").tls("site", &[HOST]).annotation("ssl-redirect", "false");

    let secret = manifest::tls_secret("site", &certificate);
    cluster.kubectl_apply(&[ingress.objects(), app.objects(), secret.objects()].concat());
    wait_for_backend(&client, &Request::get("/"), &app);
    eventually("the certificate is served", || {
        client.send(&secure_request()).certificate.unwrap() == certificate.der
    });
    let mut connection = client.connect_for(&secure_request()).unwrap();
    let mut pod =
        || app.request_behind(&connection.exchange(&secure_request())).unwrap().pod.unwrap();
    let mut pods = [pod(), pod(), pod()];
    pods.sort();
    assert_eq!(pods[..], app.pods());

    let next = backend("next", Behaviour::default());
    let canary =
        Ingress::new("canary").annotation("canary", "true").annotation("canary-weight", "30");
    cluster.kubectl_apply(&[canary.route("/", "next").objects(), next.objects()].concat());
    wait_for_backend(&client, &Request::get("/"), &next);
    let earlier = next.requests().len();
    for _ in 0..400 {
        assert_eq!(connection.exchange(&secure_request()).status, 200);
    }
    // A fair draw falls outside these bounds less than once in a million runs.
    let share = next.requests().len() - earlier;
    assert!((72..=168).contains(&share), "the canary got {share} of 400 requests");
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn ingress_follows_a_class_that_appears_late_and_goes_again() {
    let cluster = cluster();
    let app = backend("app", Behaviour::default());
    cluster.apply(&app);
    cluster.apply(&Ingress::new("web").class(Some("late")));
    let process = cluster.launch(BINARY, &[]);
    let client = Client::of(&process);
    assert_eq!(client.send(&Request::get("/")).status, 404);

    let class = manifest::ingress_class("late", CONTROLLER);
    cluster.apply(&class);
    wait_for_status(&client, "/", 200);
    cluster.delete(&class);
    wait_for_status(&client, "/", 404);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn external_name_follows_its_dns_record() {
    const NAME: &str = "origin.example.test";
    let dns = Dns::shared();
    let cluster = cluster();
    let mut service = manifest::named("Service", "app");
    service["spec"] = json!({"type": "ExternalName", "externalName": NAME});
    cluster.apply(&service);
    cluster.apply(&Ingress::new("web"));
    let process = cluster.launch(BINARY, &[]);
    let client = Client::of(&process);
    assert_eq!(client.send(&Request::get("/")).status, 503);

    let origins = ["old", "new"].map(|name| backend(name, Behaviour::default()));
    for origin in &origins {
        dns.set(NAME, origin.service_address().ip());
        wait_for_backend(&client, &Request::get("/"), origin);
    }
}
