//! `hawsepipe check` and `explain` against a cluster.

use hawsepipe_harness::gateway::{class, gateway, http_route, listener, to, with_certificates};
use hawsepipe_harness::{Authority, Behaviour, Cluster, HOST, Ingress, Process, Rule, manifest};
use serde_json::{Value, json};

use crate::gateways::install as install_definitions;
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

#[test]
#[ignore = "needs tests/cluster/run"]
fn check_and_explain_read_gateways_without_a_leader() {
    let (cluster, app) = (cluster(), backend("app", Behaviour::default()));
    install_definitions(&cluster, &["GatewayClass", "Gateway"], "v1");
    install_definitions(&cluster, &["HTTPRoute"], "v1beta1");
    let mut https = with_certificates(listener("https", "HTTPS", 443, ""), &["shop"]);
    let by_label = json!({"from": "Selector", "selector": {"matchLabels": {"edge": "yes"}}});
    https["allowedRoutes"]["namespaces"] = by_label;
    let mut labelled = manifest::named("Namespace", "shop");
    labelled["metadata"]["labels"] = json!({"edge": "yes"});
    let mut routes = [
        http_route("orphan", &[to("app")]),
        http_route("unlabelled", &[to("app")]),
        http_route("shop/web", &[to("idle")]),
    ];
    routes[0]["spec"]["parentRefs"] = json!([{"name": "mian"}]);
    for route in &mut routes {
        route["apiVersion"] = "gateway.networking.k8s.io/v1beta1".into();
    }
    cluster.apply(&app);
    cluster.apply(&vec![class(), gateway("main", &[https])]);
    cluster.apply(&manifest::tls_secret("shop", &Authority::shared().issue(HOST, &[HOST])));
    cluster.apply(&manifest::in_namespace("shop", &manifest::service("idle", None, 80)));
    cluster.apply(&routes.to_vec());
    // Applying an object of a namespace removes its labels, so they come last.
    cluster.apply(&labelled);

    let as_admin = |arguments: &[&str]| run(&cluster.admin_kubeconfig(), arguments);
    let (code, report) = as_admin(&["check", "--gateway-service-type=ClusterIP"]);
    let resources = report["resources"].as_array().unwrap().iter();
    let verdicts: Value = resources
        .map(|it| json!([it["name"], it["verdict"], it["findings"][0]["field"]]))
        .collect();
    let expected = json!([
        ["main", "ok", null],
        ["orphan", "other-class", "parentRefs"],
        ["unlabelled", "rejected", "parentRefs"],
        ["web", "warnings", "backendRefs"],
    ]);
    assert_eq!((code, verdicts), (Some(1), expected));
    assert_eq!(as_admin(&["check"]).1["resources"][0]["verdict"], "rejected");
    let (_, explanation) =
        as_admin(&["explain", "--gateway-service-type=ClusterIP", &format!("https://{HOST}/")]);
    assert_eq!(
        [&explanation["resource"]["name"], &explanation["certificate"]["secret"]],
        ["shop/web", "default/shop"]
    );

    let (code, confined) = run(&cluster.confined_kubeconfig(), &["check"]);
    assert_eq!((code, &confined["resources"]), (Some(0), &json!([])));
    assert!(confined["notes"].to_string().contains("httproutes"), "{confined}");
}
