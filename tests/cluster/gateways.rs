//! Gateway API in a cluster: CRDs that come and go, statuses, and what the leader gives a Gateway.

mod slices;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use hawsepipe_harness::gateway::{
    CONTROLLER, KINDS, class, definition, gateway, http_route, listener, route, to,
    with_certificates,
};
use hawsepipe_harness::manifest::{self, SYSTEM_NAMESPACE};
use hawsepipe_harness::{
    Authority, Behaviour, Client, Cluster, HOST, Ingress, Process, Request, eventually,
};
use serde_json::{Value, json};

use crate::replicas::{
    ADDRESS, PUBLISH_ADDRESS, assert_nothing_was_refused, own, pod, replica, stop,
    wait_for_addresses,
};
use crate::{backend, cluster, wait_for_backend, wait_for_status};

const SHARED: [&str; 2] = ["--shared-gateway=default/main", PUBLISH_ADDRESS];

/// Installs CRDs, and waits until they are served.
pub(crate) fn install(cluster: &Cluster, kinds: &[&str], version: &str) {
    cluster.install(&kinds.iter().map(|kind| definition(kind, version)).collect::<Vec<_>>());
}

/// Lets the ServiceAccount do what hawsepipe's chart adds for Gateways.
fn permit(cluster: &Cluster) {
    let rule = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let group = "gateway.networking.k8s.io";
    let writes = ["get", "create", "patch", "delete"];
    let mut rights = manifest::named("ClusterRole", "gateways");
    rights["rules"] = json!([
        rule(group, &["*"], &["list", "watch"]),
        rule(group, &["*/status"], &["patch"]),
        rule("", &["services"], &writes),
        rule("discovery.k8s.io", &["endpointslices"], &writes),
        rule("", &["configmaps"], &["create", "update"]),
    ]);
    let mut binding = manifest::named("ClusterRoleBinding", "gateways");
    binding["roleRef"] =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "gateways"});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "name": "ingress-nginx", "namespace": SYSTEM_NAMESPACE}]);
    cluster.apply(&vec![rights, binding]);
}

fn prepared() -> Cluster {
    let cluster = cluster();
    install(&cluster, &KINDS, "v1");
    permit(&cluster);
    cluster.apply(&class());
    cluster
}

fn main_gateway() -> Value {
    gateway("main", &[listener("http", "HTTP", 80, "")])
}

fn condition<'a>(holder: &'a Value, kind: &str) -> &'a Value {
    let conditions = holder["conditions"].as_array().into_iter().flatten();
    conditions.into_iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

fn is_true(holder: &Value, kind: &str) -> bool {
    condition(holder, kind)["status"] == "True"
}

/// Waits for a status that `is_it`, and gives it.
#[track_caller]
fn status(cluster: &Cluster, object: &Value, is_it: impl Fn(&Value) -> bool) -> Value {
    let read = || cluster.get(object).unwrap()["status"].take();
    hawsepipe_harness::holds_within(hawsepipe_harness::WAIT_LIMIT, || is_it(&read()));
    let status = read();
    assert!(is_it(&status), "{}: {status:#}", object["metadata"]);
    status
}

fn writes_to(cluster: &Cluster, end: &str) -> usize {
    cluster
        .confined_calls()
        .iter()
        .filter(|call| call.verb == "patch" && call.path.ends_with(end))
        .count()
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn missing_and_late_crds_never_stop_ingresses() {
    let (cluster, app) = (cluster(), backend("app", Behaviour::default()));
    cluster.apply(&app);
    cluster.apply(&Ingress::new("web").route("/", "app"));
    permit(&cluster);
    let process = replica(&cluster, "one", &SHARED);
    let client = Client::of(&process);
    wait_for_status(&client, "/", 200);

    // TLSRoute is not among them, and HTTPRoute has only an older version.
    install(&cluster, &["GatewayClass", "Gateway"], "v1");
    install(&cluster, &["HTTPRoute"], "v1beta1");
    let mut late = route("HTTPRoute", "late", &["late.test"], &[to("app")]);
    late["apiVersion"] = "gateway.networking.k8s.io/v1beta1".into();
    cluster.apply(&vec![class(), main_gateway(), late.clone()]);
    wait_for_backend(&client, &Request::get("http://late.test/"), &app);
    status(&cluster, &late, |it| is_true(&it["parents"][0], "Accepted"));

    cluster.delete(&definition("HTTPRoute", "v1beta1"));
    wait_for_status(&client, "http://late.test/", 404);
    wait_for_status(&client, "/", 200);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn forbidden_kinds_never_stop_ingresses() {
    let (cluster, app) = (cluster(), backend("app", Behaviour::default()));
    install(&cluster, &KINDS, "v1");
    cluster.apply(&app);
    cluster.apply(&Ingress::new("web").route("/", "app"));
    let process = replica(&cluster, "one", &[]);
    wait_for_status(&Client::of(&process), "/", 200);
    process.stderr.wait_for("may not list httproutes");
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn statuses_are_stable_and_other_controllers_are_left_alone() {
    let (cluster, app) = (prepared(), backend("app", Behaviour::default()));
    let theirs = json!({"parentRef": {"name": "foreign"}, "controllerName": "example.test/other", "conditions": []});
    let mut both = http_route("both", &[to("app")]);
    both["spec"]["parentRefs"] = json!([{"name": "main", "sectionName": "http"}, {"name": "foreign"}, {"name": "main", "port": 81}]);
    let mut foreign_route = http_route("foreign", &[to("app")]);
    foreign_route["spec"]["parentRefs"] = json!([{"name": "foreign"}]);
    let mut foreign = gateway("foreign", &[listener("http", "HTTP", 80, "")]);
    foreign["spec"]["gatewayClassName"] = "other".into();
    let mut with_status = both.clone();
    with_status["status"] = json!({"parents": [theirs]});
    let ingress = Ingress::new("old").route("/", "app");
    cluster.apply(&app);
    cluster.apply(&ingress);
    cluster.apply(&vec![main_gateway(), foreign, foreign_route, with_status]);

    let process = replica(&cluster, "one", &SHARED);
    let waiting = status(&cluster, &both, |it| it["parents"].as_array().unwrap().len() == 3);
    assert_eq!(waiting["parents"][0], theirs);
    assert_eq!(
        condition(&waiting["parents"][1], "hawsepipe.io/Serving")["reason"],
        "HostServedByIngress"
    );
    assert_eq!(condition(&waiting["parents"][2], "Accepted")["reason"], "NoMatchingParent");
    let main = status(&cluster, &main_gateway(), |it| is_true(it, "Programmed"));
    assert_eq!(
        (&main["addresses"][0]["value"], &main["listeners"][0]["attachedRoutes"]),
        (&json!(ADDRESS), &json!(1))
    );
    status(&cluster, &class(), |it| {
        is_true(it, "Accepted") && it["supportedFeatures"][0]["name"].is_string()
    });
    eventually("a Warning is written", || !cluster.events("HTTPRoute", "both").is_empty());

    cluster.delete(&ingress);
    let serving = status(&cluster, &both, |it| {
        condition(&it["parents"][1], "hawsepipe.io/Serving").is_null()
    });
    assert_eq!(
        condition(&serving["parents"][1], "Accepted"),
        condition(&waiting["parents"][1], "Accepted")
    );

    // A new leader finds nothing to write.
    stop(process);
    let earlier = writes_to(&cluster, "/both/status");
    let _process = replica(&cluster, "two", &SHARED);
    let witness = http_route("witness", &[to("app")]);
    cluster.apply(&witness);
    status(&cluster, &witness, |it| it["parents"][0]["controllerName"] == CONTROLLER);
    assert_eq!(
        (writes_to(&cluster, "/both/status"), writes_to(&cluster, "/foreign/status")),
        (earlier, 0)
    );

    cluster.delete(&main_gateway());
    status(&cluster, &both, |it| it["parents"] == json!([theirs]));
    assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn under_churn_every_route_gets_the_status_of_its_last_version() {
    const ROUTES: usize = 300;
    let cluster = prepared();
    cluster.apply(&main_gateway());
    let _process = replica(&cluster, "one", &SHARED);
    let numbered = |number, service| {
        route("HTTPRoute", &format!("r{number}"), &[&format!("r{number}.test")], &[to(service)])
    };
    cluster.create_many((0..ROUTES).map(|number| numbered(number, "first")));
    (0..ROUTES).step_by(3).for_each(|number| cluster.apply(&numbered(number, "second")));

    status(&cluster, &main_gateway(), |it| it["listeners"][0]["attachedRoutes"] == ROUTES);
    for number in 0..ROUTES {
        let generation = if number % 3 == 0 { 2 } else { 1 };
        status(&cluster, &numbered(number, ""), |it| {
            condition(&it["parents"][0], "Accepted")["observedGeneration"] == generation
        });
    }
    let writes = writes_to(&cluster, "/gateways/main/status");
    assert!(writes < ROUTES / 3, "{writes} writes");
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn the_secrets_that_an_extension_names_are_fetched_and_followed() {
    let (cluster, app) = (prepared(), backend("app", Behaviour::default()));
    let mut rule = to("app");
    rule["filters"] = json!([{"type": "ExtensionRef", "extensionRef": {"group": "", "kind": "ConfigMap", "name": "guard"}}]);
    cluster.apply(&app);
    cluster.apply(&vec![main_gateway(), http_route("web", &[rule])]);
    let process = replica(&cluster, "one", &SHARED);
    let client = Client::of(&process);
    wait_for_status(&client, "/", 503);
    let users = manifest::secret("users", [("auth", "ada:{PLAIN}lovelace")]);
    cluster.apply(&vec![
        users.clone(),
        manifest::config_map("guard", [("auth-type", "basic"), ("auth-secret", "users")]),
    ]);
    wait_for_status(&client, "/", 401);
    cluster.delete(&users);
    wait_for_status(&client, "/", 503);
}

/// A replica whose Pod has an address.
fn addressed_replica(cluster: &Cluster, flags: &[&str]) -> Process {
    let process = replica(cluster, "one", flags);
    let mut pod = pod("one", Cluster::NODE);
    pod["status"]["podIPs"] = json!([{"ip": "10.244.9.9"}]);
    cluster.apply(&pod);
    process
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn http3_adds_a_udp_port_beside_each_https_port_of_a_gateways_service() {
    let (cluster, app) = (prepared(), backend("app", Behaviour::default()));
    let secure = |name, port| with_certificates(listener(name, "HTTPS", port, HOST), &["shop"]);
    let listeners = [
        listener("http", "HTTP", 80, ""),
        secure("https", 443),
        secure("second", 853),
        listener("udp", "UDP", 853, ""),
    ];
    cluster.apply(&app);
    cluster.apply(&vec![
        manifest::tls_secret("shop", &Authority::shared().issue(HOST, &[HOST])),
        gateway("main", &listeners),
        http_route("web", &[to("app")]),
    ]);
    let _process = addressed_replica(
        &cluster,
        &["--gateway-service-type=ClusterIP", "--gateway-port-range=21020-21029"],
    );
    let ports = || {
        let slice = cluster.get(&manifest::named("EndpointSlice", "main-hawsepipe-ipv4"));
        let ports = slice.and_then(|it| it["ports"].as_array().cloned()).unwrap_or_default();
        let entry = |it: &Value| (it["name"].as_str().unwrap().to_owned(), it["port"].as_u64());
        ports.iter().map(entry).collect::<BTreeMap<_, _>>()
    };
    let without = ["tcp-443", "tcp-80", "tcp-853", "udp-853"];
    eventually("the listeners have their ports", || ports().keys().eq(without));

    cluster.apply(&manifest::settings([("use-http3", "true")]));
    eventually("the UDP port is added", || ports().len() == without.len() + 1);
    let private = ports();
    assert_eq!(private["udp-443"], private["tcp-443"]);
    assert_ne!(private["udp-853"], private["tcp-853"]);
    let service = cluster.get(&manifest::named("Service", "main-hawsepipe")).unwrap();
    let added = json!({"name": "udp-443", "protocol": "UDP", "port": 443, "targetPort": private["udp-443"]});
    assert!(service["spec"]["ports"].as_array().unwrap().contains(&added), "{service}");
    let port = u16::try_from(private["udp-443"].unwrap()).unwrap();
    let request = Request::get(&format!("https://{HOST}/"));
    let client = Client::at(([127, 0, 0, 1], port).into()).connect_http3_for(&request).unwrap();
    assert_eq!(client.exchange(&request).headers.get("Alt-Svc"), Some("h3=\":443\"; ma=3600"));

    cluster.apply(&manifest::settings([("use-http3", "false")]));
    eventually("the UDP port is removed", || ports().keys().eq(without));
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn a_gateway_gets_a_service_of_its_own_and_never_anothers() {
    let (cluster, app) = (prepared(), backend("app", Behaviour::default()));
    let mut main = main_gateway();
    main["spec"]["infrastructure"] =
        json!({"annotations": {"note": "kept", "metallb.io/loadBalancerIPs": "192.0.2.1"}});
    let squatted = gateway("squatted", &[listener("http", "HTTP", 80, "")]);
    cluster.apply(&app);
    cluster.apply(&vec![
        main.clone(),
        squatted.clone(),
        manifest::service("squatted-hawsepipe", None, 81),
        http_route("web", &[to("app")]),
    ]);
    let _process = addressed_replica(
        &cluster,
        &["--gateway-service-type=ClusterIP", "--gateway-port-range=21000-21009"],
    );

    let programmed = status(&cluster, &main, |it| is_true(it, "Programmed"));
    let (name, slice) = (
        manifest::named("Service", "main-hawsepipe"),
        manifest::named("EndpointSlice", "main-hawsepipe-ipv4"),
    );
    let service = cluster.get(&name).unwrap();
    assert_eq!(programmed["addresses"][0]["value"], service["spec"]["clusterIP"]);
    assert_eq!(service["metadata"]["annotations"], json!({"note": "kept"}));
    eventually("our pod is listed", || {
        cluster.get(&slice).is_some_and(|it| it["endpoints"][0]["addresses"][0] == "10.244.9.9")
    });
    let private =
        u16::try_from(service["spec"]["ports"][0]["targetPort"].as_u64().unwrap()).unwrap();
    let response = Client::at(([127, 0, 0, 1], private).into()).send(&Request::get("/"));
    assert_eq!(app.request_behind(&response).unwrap().headers.get("X-Forwarded-Port"), Some("80"));

    status(&cluster, &squatted, |it| condition(it, "Programmed")["reason"] == "NoResources");
    assert_eq!(
        cluster.get(&manifest::named("Service", "squatted-hawsepipe")).unwrap()["spec"]["ports"][0]
            ["port"],
        81
    );

    cluster.delete(&name);
    eventually("the Service is made again", || cluster.get(&name).is_some());
    cluster.delete(&main);
    eventually("the Service and its slice go", || {
        cluster.get(&name).or_else(|| cluster.get(&slice)).is_none()
    });
    let record = own("ConfigMap", &format!("{}-gateways", Cluster::LEASE));
    let entry = || cluster.get(&record).unwrap()["data"][format!("port.{private}")].take();
    eventually("the port rests", || entry().as_str().unwrap().starts_with("released"));
    assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn an_address_of_the_pool_reaches_its_gateway_and_never_an_ingress() {
    let (cluster, app, old) =
        (prepared(), backend("app", Behaviour::default()), backend("old", Behaviour::default()));
    cluster.apply(&manifest::settings([("bind-address", "127.0.0.1, 127.98.0.1")]));
    cluster.apply(&app);
    cluster.apply(&old);
    cluster.apply(&Ingress::new("old").route("/", "old"));
    let process =
        replica(&cluster, "one", &["--http-port=21080", "--gateway-addresses=127.98.0.1=default"]);
    let at = |address: &str| Client::at(SocketAddr::new(address.parse().unwrap(), 21_080));
    assert!(at("127.98.0.1").try_send(&Request::get("/")).is_err());

    let on_port = |name| gateway(name, &[listener("http", "HTTP", 21_080, HOST)]);
    cluster.apply(&vec![on_port("main"), http_route("web", &[to("app")])]);
    status(&cluster, &on_port("main"), |it| {
        is_true(it, "Programmed") && it["addresses"][0]["value"] == "127.98.0.1"
    });
    wait_for_backend(&at("127.98.0.1"), &Request::get("/"), &app);
    wait_for_backend(&Client::of(&process), &Request::get("/"), &old);
    for name in ["second", "other/stranger"] {
        cluster.apply(&on_port(name));
        status(&cluster, &on_port(name), |it| {
            condition(it, "Programmed")["reason"] == "AddressNotAssigned"
        });
    }
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn neither_another_gateway_nor_lost_rights_take_a_gateways_service() {
    let (cluster, main) = (prepared(), main_gateway());
    let thief = gateway("shared", &[listener("http", "HTTP", 21_010, "")]);
    cluster.apply(&vec![main.clone(), thief.clone()]);
    let flags = [
        "--gateway-service-type=ClusterIP",
        "--gateway-port-range=21010-21010",
        "--shared-gateway=default/shared",
        PUBLISH_ADDRESS,
    ];
    let process = addressed_replica(&cluster, &flags);
    status(&cluster, &main, |it| is_true(it, "Programmed"));
    status(&cluster, &thief, |it| {
        condition(&it["listeners"][0], "Accepted")["reason"] == "PortUnavailable"
    });
    let service = || cluster.get(&manifest::named("Service", "main-hawsepipe"));
    let uid = service().unwrap()["metadata"]["uid"].take();
    stop(process);

    let mut rights = cluster.get(&manifest::named("ClusterRole", "gateways")).unwrap();
    rights["rules"][0]["resources"] = json!(["httproutes"]);
    rights["metadata"] = json!({"name": "gateways"});
    cluster.apply(&rights);
    eventually("the right is withdrawn", || {
        !cluster.account_may("list", "gateways.gateway.networking.k8s.io")
    });
    cluster.apply(&Ingress::new("web"));
    let process = addressed_replica(&cluster, &flags);
    process.stderr.wait_for("may not list gateways");
    // Only a leader writes this, and it starts on the Gateways at the same time.
    wait_for_addresses(&cluster, "web", &[ADDRESS]);
    assert_eq!(service().unwrap()["metadata"]["uid"], uid);
}
