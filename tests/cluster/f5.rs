//! F5's command line in a cluster, with the permissions of F5's chart and no others.

use hawsepipe_harness::manifest::{self, F5_CONTROLLER, SYSTEM_NAMESPACE};
use hawsepipe_harness::{
    Authority, Behaviour, Client, Cluster, HOST, Ingress, Process, eventually,
};
use serde_json::{Value, json};

use crate::{BINARY, backend, secure_request, wait_for_backend, wait_for_status};

const LEASE: &str = "nginx-ingress-leader-election";
const ADDRESS: &str = "192.0.2.80";

fn start(flags: &[&str]) -> (Cluster, Process) {
    let cluster = Cluster::start();
    let kinds = [
        ("k8s.nginx.org", "VirtualServer"),
        ("k8s.nginx.org", "VirtualServerRoute"),
        ("k8s.nginx.org", "Policy"),
        ("k8s.nginx.org", "TransportServer"),
        ("cert-manager.io", "Certificate"),
        ("externaldns.nginx.org", "DNSEndpoint"),
    ];
    cluster.install(&kinds.map(|(group, kind)| manifest::definition(group, kind, "v1")));
    let grant = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let read = ["get", "list", "watch"];
    let mut role = manifest::named("ClusterRole", "f5");
    role["rules"] = json!([
        grant("", &["services", "secrets", "configmaps", "pods", "namespaces"], &read),
        grant("", &["events"], &["create", "patch", "list"]),
        grant("discovery.k8s.io", &["endpointslices"], &read),
        grant("networking.k8s.io", &["ingresses"], &read),
        grant("networking.k8s.io", &["ingressclasses"], &["get", "list"]),
        grant("networking.k8s.io", &["ingresses/status"], &["update"]),
        grant("k8s.nginx.org", &["*"], &read),
        grant("k8s.nginx.org", &["*/status"], &["update"]),
        grant("cert-manager.io", &["certificates"], &["get", "create", "update"]),
        grant("externaldns.nginx.org", &["dnsendpoints"], &["get", "create", "update"]),
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [LEASE], "verbs": ["get", "update"]},
    ]);
    let mut binding = manifest::named("ClusterRoleBinding", "f5");
    binding["roleRef"] =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "f5"});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "name": "ingress-nginx", "namespace": SYSTEM_NAMESPACE}]);
    let mut service = manifest::service("edge", None, 80);
    service["spec"]["externalIPs"] = json!([ADDRESS]);
    let own = vec![
        role,
        binding,
        service,
        manifest::named("Lease", LEASE),
        manifest::ingress_class("nginx", F5_CONTROLLER),
    ];
    cluster.apply(&manifest::in_namespace(SYSTEM_NAMESPACE, &own));
    eventually("the role is in force", || cluster.account_may("list", "services"));
    let usual = manifest::f5_flags();
    let usual = usual
        .iter()
        .map(String::as_str)
        .chain(["-external-service=edge", "-report-ingress-status"]);
    let process = cluster.launch_as_account(
        BINARY,
        "one",
        &usual.chain(flags.iter().copied()).collect::<Vec<_>>(),
    );
    (cluster, process)
}

/// Waits until the status of `object` has `state` and `reason`, and gives it.
#[track_caller]
fn status(cluster: &Cluster, object: &Value, state: &str, reason: &str) -> Value {
    let mut status = Value::Null;
    eventually(&format!("{} is {state} with {reason}", object["kind"]), || {
        status = cluster.get(object).unwrap()["status"].take();
        status["state"] == state && status["reason"] == reason
    });
    status
}

#[track_caller]
fn await_event(cluster: &Cluster, kind: &str, name: &str, (class, reason): (&str, &str)) {
    let is_it = |event: &Value| event["type"] == class && event["reason"] == reason;
    eventually(&format!("{kind} {name} has the Event {reason}"), || {
        cluster.events(kind, name).iter().any(is_it)
    });
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn resources_are_served_and_get_f5s_states() {
    let (cluster, process) = start(&["-enable-cert-manager", "-enable-external-dns"]);
    let (client, app) = (Client::of(&process), backend("app", Behaviour::default()));
    let upstreams = json!([{"name": "app", "service": "app", "port": 80}]);
    let mut server = manifest::f5(
        "VirtualServer",
        "cafe",
        &json!({
            "host": HOST, "upstreams": upstreams, "externalDNS": {"enable": true},
            "tls": {"secret": "cert", "cert-manager": {"cluster-issuer": "acme"}},
            "routes": [{"path": "/", "action": {"pass": "app"}}, {"path": "/shop", "route": "shop"}],
        }),
    );
    let subroute =
        json!({"path": "/shop/cart", "policies": [{"name": "users"}], "action": {"pass": "app"}});
    let mut route = manifest::f5(
        "VirtualServerRoute",
        "shop",
        &json!({"host": HOST, "upstreams": upstreams, "subroutes": [subroute]}),
    );
    let policy = manifest::f5("Policy", "users", &json!({"basicAuth": {"secret": "users"}}));
    let mut users = manifest::secret("users", [("htpasswd", "a:{PLAIN}b")]);
    users["type"] = "nginx.org/htpasswd".into();
    cluster.apply(&app);
    cluster.apply(&route);
    status(&cluster, &route, "Warning", "NoVirtualServerFound");

    cluster.apply(&vec![
        manifest::tls_secret("cert", &Authority::shared().issue(HOST, &[HOST])),
        server.clone(),
    ]);
    // Until the Secret has arrived, handshakes fail and the state is Warning.
    let of_server = status(&cluster, &server, "Valid", "AddedOrUpdated");
    wait_for_status(&client, "/", 200);
    wait_for_backend(&client, &secure_request(), &app);
    assert_eq!(of_server["message"], "Configuration for default/cafe was added or updated");
    assert_eq!(of_server["externalEndpoints"], json!([{"ip": ADDRESS, "ports": "[80]"}]));
    await_event(&cluster, "VirtualServer", "cafe", ("Normal", "AddedOrUpdated"));
    assert_eq!(
        status(&cluster, &route, "Warning", "AddedOrUpdatedWithWarning")["referencedBy"],
        "default/cafe"
    );
    let spec_of = |version, kind, name| {
        let key = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
        eventually(&format!("the {kind} exists"), || cluster.get(&key).is_some());
        cluster.get(&key).unwrap()["spec"].take()
    };
    assert_eq!(
        spec_of("cert-manager.io/v1", "Certificate", "cert")["issuerRef"],
        json!({"name": "acme", "kind": "ClusterIssuer"})
    );
    let record = json!([{"dnsName": HOST, "recordType": "A", "targets": [ADDRESS]}]);
    assert_eq!(spec_of("externaldns.nginx.org/v1", "DNSEndpoint", "cafe")["endpoints"], record);

    cluster.apply(&vec![users, policy.clone()]);
    wait_for_status(&client, "/shop/cart", 401);
    status(&cluster, &route, "Valid", "AddedOrUpdated");
    status(&cluster, &policy, "Valid", "AddedOrUpdated");

    route["spec"]["subroutes"][0]["path"] = "/admin".into();
    cluster.apply(&route);
    status(&cluster, &route, "Warning", "Ignored");
    status(&cluster, &server, "Warning", "AddedOrUpdatedWithWarning");

    server["spec"]["routes"][0]["action"]["pass"] = "nothing".into();
    let stream = json!({"listener": {"name": "gone", "protocol": "TCP"}, "upstreams": upstreams, "action": {"pass": "app"}});
    let stream = manifest::f5("TransportServer", "db", &stream);
    cluster.apply(&vec![server.clone(), stream.clone()]);
    status(&cluster, &server, "Invalid", "Rejected");
    status(&cluster, &stream, "Warning", "Rejected");
    crate::replicas::assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn ingresses_get_f5s_events_and_have_an_address_only_while_they_are_served() {
    let (cluster, _process) = start(&[]);
    let addresses = |name| {
        cluster.get(&manifest::named("Ingress", name)).unwrap()["status"]["loadBalancer"]["ingress"]
            .take()
    };
    let mut web = hawsepipe_harness::Manifest::objects(&Ingress::new("web"));
    cluster.apply(&web);
    eventually("it has the address", || addresses("web") == json!([{"ip": ADDRESS}]));
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let created = now();
    eventually("the next second begins", || now() > created);

    cluster.apply(&Ingress::new("younger"));
    cluster.apply(&Ingress::new("orphan").annotation("nginx.org/mergeable-ingress-type", "minion"));
    await_event(&cluster, "Ingress", "younger", ("Warning", "Rejected"));
    await_event(&cluster, "Ingress", "orphan", ("Warning", "NoIngressMasterFound"));

    web[0]["metadata"]["annotations"] = json!({"nginx.org/proxy-read-timeout": "soon"});
    cluster.apply(&web);
    await_event(&cluster, "Ingress", "web", ("Warning", "Rejected"));
    eventually("the address moves", || {
        addresses("web").is_null() && !addresses("younger").is_null()
    });
    cluster.apply(&manifest::settings([("external-status-address", "edge.example.test")]));
    eventually("the setting wins", || {
        addresses("younger") == json!([{"hostname": "edge.example.test"}])
    });

    let lease = manifest::in_namespace(SYSTEM_NAMESPACE, &manifest::named("Lease", LEASE));
    assert_eq!(cluster.get(&lease[0]).unwrap()["spec"]["holderIdentity"], "one");
    crate::replicas::assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn pods_are_watched_once_an_upstream_selects_some() {
    let (cluster, process) = start(&[]);
    let (client, app) = (Client::of(&process), backend("app", Behaviour::default()));
    let upstream =
        json!({"name": "app", "service": "app", "port": 80, "subselector": {"version": "2"}});
    let spec = json!({"host": HOST, "upstreams": [upstream], "routes": [{"path": "/", "action": {"pass": "app"}}]});
    cluster.apply(&app);
    cluster.apply(&manifest::f5("VirtualServer", "cafe", &spec));
    wait_for_status(&client, "/", 502);

    let mut pod = manifest::named("Pod", "app");
    pod["metadata"]["labels"] = json!({"version": "2"});
    pod["spec"] = json!({"containers": [{"name": "app", "image": "app"}]});
    pod["status"] = json!({"podIP": app.pods()[0].ip(), "podIPs": [{"ip": app.pods()[0].ip()}]});
    cluster.apply(&pod);
    wait_for_status(&client, "/", 200);

    pod["metadata"]["labels"]["version"] = "3".into();
    cluster.apply(&pod);
    wait_for_status(&client, "/", 502);
    crate::replicas::assert_nothing_was_refused(&cluster);
}
