//! `hawsepipe check` and `explain` against a cluster.

use hawsepipe_harness::{Behaviour, Cluster, Ingress, Process, Rule, manifest};
use serde_json::{Value, json};

use crate::{BINARY, backend, cluster};

pub(crate) fn run(kubeconfig: &std::path::Path, arguments: &[&str]) -> (Option<i32>, Value) {
    let mut command = Process::command(BINARY);
    let output = command
        .env("KUBECONFIG", kubeconfig)
        .args(arguments)
        .arg("--output=json")
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

fn verdicts((code, report): &(Option<i32>, Value)) -> (i32, Vec<&str>) {
    (
        code.unwrap(),
        report["ingresses"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["verdict"].as_str().unwrap())
            .collect(),
    )
}

/// ingress-nginx as its chart installs it, for the class `edge` and with snippets allowed.
fn install(cluster: &Cluster) {
    let container = json!({
        "name": "controller", "image": "ingress-nginx/controller",
        "args": ["/nginx-ingress-controller", "--controller-class=example.test/edge", "--configmap=$(POD_NAMESPACE)/edge"],
        "volumeMounts": [{"name": "template", "mountPath": "/etc/nginx/template"}],
        "env": [{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
    });
    let labels = json!({"app": "edge"});
    cluster.kubectl_apply(&json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "edge", "namespace": manifest::SYSTEM_NAMESPACE},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container], "volumes": [{"name": "template", "emptyDir": {}}]}}},
    }));
    let settings = manifest::config_map(
        "edge",
        [("allow-snippet-annotations", "true"), ("annotations-risk-level", "Critical")],
    );
    cluster.apply(&manifest::in_namespace(manifest::SYSTEM_NAMESPACE, &settings));
    cluster.apply(&manifest::ingress_class("edge", "example.test/edge"));
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn audit_takes_the_running_controllers_flags_and_only_reads() {
    let (cluster, app) = (cluster(), backend("app", Behaviour::default()));
    install(&cluster);
    let site = |name: &str| {
        Ingress::new(name)
            .class(Some("edge"))
            .rule(Rule { host: format!("{name}.test"), ..Rule::default() })
    };
    let guarded =
        |name| site(name).annotation("auth-type", "basic").annotation("auth-secret", name);
    cluster.apply(&app);
    cluster.apply(&manifest::secret("b", [("auth", "ann:{PLAIN}secret")]));
    cluster.apply(&vec![
        site("a").annotation("configuration-snippet", "rewrite ^ /new break;"),
        guarded("b"),
        guarded("c"),
        site("d").class(Some("nginx")),
    ]);

    let admin = cluster.admin_kubeconfig();
    let found = run(&admin, &["check"]);
    assert_eq!(verdicts(&found), (1, vec!["ok", "ok", "closed", "other-class"]));
    assert_eq!(found.1["notes"], json!(["Using the flags of DaemonSet ingress-system/edge."]));
    assert_eq!(found.1["flags"][0]["rule"], "nginx-extension");
    let overridden = run(&admin, &["check", "--configmap=", "--all-classes"]);
    assert_eq!(verdicts(&overridden), (1, vec!["rejected", "ok", "closed", "ok"]));
    let (_, explanation) = run(&admin, &["explain", "a.test/old"]);
    assert_eq!(
        (&explanation["target"], &explanation["backend"]["endpoints"]),
        (&json!("/new"), &json!(app.pods()))
    );

    // This account may get neither DaemonSets nor the Secrets of other namespaces.
    let flags =
        ["check", "--controller-class=example.test/edge", "--configmap=ingress-system/edge"];
    let confined = run(&cluster.confined_kubeconfig(), &flags);
    assert_eq!(verdicts(&confined), (0, vec!["ok", "ok", "ok", "other-class"]));
    assert_eq!(confined.1["ingresses"][2]["findings"][0]["severity"], "unverified");
    let asked = [&["explain", "b.test"], &flags[1..]].concat();
    let (_, explanation) = run(&cluster.confined_kubeconfig(), &asked);
    assert_eq!(explanation["findings"][0]["severity"], "unverified");
    let calls = cluster.confined_calls();
    assert!(
        !calls.is_empty() && calls.iter().all(|call| ["get", "list"].contains(&&*call.verb)),
        "{calls:?}"
    );
}
