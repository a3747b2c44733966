//! The API server asks the webhook, and kubectl shows its answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use hawsepipe_harness::{Authority, Client, Ingress, WebhookFiles, eventually, manifest};
use serde_json::{Value, json};

use crate::replicas::{PUBLISH_ADDRESS, assert_nothing_was_refused, replica};
use crate::{cluster, wait_for_status};

/// That of the Helm chart, with a URL in place of its Service.
pub(crate) fn configuration(url: &str) -> Value {
    let mut configuration = manifest::named("ValidatingWebhookConfiguration", "admission");
    configuration["webhooks"] = json!([{
        "name": "validate.nginx.ingress.kubernetes.io",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(Authority::shared().pem())},
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "rules": [{
            "apiGroups": ["networking.k8s.io"],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["ingresses"],
        }],
    }]);
    configuration
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn kubectl_is_refused_a_bad_ingress_and_warned_of_a_doubtful_one() {
    let cluster = cluster();
    let files = WebhookFiles::create();
    let [address, certificate, key] = &files.flags();
    let process = replica(&cluster, "one", &[PUBLISH_ADDRESS, address, certificate, key]);
    let url = format!("https://{}/networking/v1/ingresses", process.listener("webhook"));
    cluster.apply(&configuration(&url));
    let bad = Ingress::new("bad").annotation("configuration-snippet", "return 403;");
    eventually("the API server asks the webhook", || {
        !cluster.try_kubectl_apply(&bad, &["--dry-run=server"]).0.success()
    });

    let (status, stderr) = cluster.try_kubectl_apply(&bad, &[]);
    assert!(!status.success());
    assert!(stderr.wait_for("denied the request").contains("configuration-snippet"), "{stderr}");
    assert_eq!(cluster.get(&manifest::named("Ingress", "bad")), None);

    let doubtful = Ingress::new("web").annotation("proxy-body-size", "10MB");
    let (status, stderr) = cluster.try_kubectl_apply(&doubtful, &[]);
    assert!(status.success(), "{stderr}");
    assert!(stderr.wait_for("10MB").starts_with("Warning: "), "{stderr}");
    wait_for_status(&Client::of(&process), "/", 503);

    let (_, stderr) = cluster.try_kubectl_apply(&Ingress::new("twin"), &[]);
    assert!(
        stderr.wait_for("denied").contains("already defined in ingress default/web"),
        "{stderr}"
    );
    cluster.kubectl_apply(&Ingress::new("web"));
    cluster.kubectl_apply(&bad.class(Some("other")));
    assert_nothing_was_refused(&cluster);
}
