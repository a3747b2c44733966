//! HTTPRoutes and VirtualServers, on the same ports and Services as the Ingresses.

use std::time::Duration;

use hawsepipe_harness::{Cluster, Request, eventually, gateway, manifest};
use serde_json::{Value, json};

use crate::Soak;
use crate::traffic::PAUSE;

pub(crate) const FLAGS: [&str; 2] = ["--shared-gateway=default/main", "--enable-custom-resources"];
const CHANGE_PAUSE: Duration = Duration::from_millis(700);

/// Makes the object that sends a host to a Service, with a version in a header of the requests.
type FrontEnd = fn(name: &str, service: &str, version: usize) -> Value;

const FRONT_ENDS: [(&str, FrontEnd); 2] = [("gateway", http_route), ("f5", virtual_server)];

fn host(name: &str) -> String {
    format!("{name}.resources.test")
}

fn get(name: &str) -> Request {
    Request::get(&format!("http://{}/", host(name)))
}

fn http_route(name: &str, service: &str, version: usize) -> Value {
    let set = json!({"set": [{"name": "X-Version", "value": version.to_string()}]});
    let mut rule = gateway::to(service);
    rule["filters"] = json!([{"type": "RequestHeaderModifier", "requestHeaderModifier": set}]);
    gateway::route("HTTPRoute", name, &[&host(name)], &[rule])
}

fn virtual_server(name: &str, service: &str, version: usize) -> Value {
    let set = json!({"set": [{"name": "X-Version", "value": version.to_string()}]});
    let spec = json!({
        "host": host(name),
        "upstreams": [{"name": "app", "service": service, "port": 80}],
        "routes": [{"path": "/", "action": {"proxy": {"upstream": "app", "requestHeaders": set}}}],
    });
    manifest::f5("VirtualServer", name, &spec)
}

/// Installs the CRDs, the Gateway, and a lasting host of each front end for `service`.
pub(crate) fn create(cluster: &Cluster, service: &str) {
    cluster.install(&gateway::KINDS.map(|kind| gateway::definition(kind, "v1")));
    let kinds = ["VirtualServer", "VirtualServerRoute", "Policy", "TransportServer"];
    cluster.install(&kinds.map(|kind| manifest::definition("k8s.nginx.org", kind, "v1")));
    cluster.apply(&gateway::class());
    cluster.apply(&gateway::gateway("main", &[gateway::listener("http", "HTTP", 80, "")]));
    cluster.apply(&FRONT_ENDS.map(|(name, make)| make(name, service, 0)).to_vec());
}

/// Asks the lasting hosts in turn, on one connection.
pub(crate) fn browse(soak: &Soak) -> String {
    let (site, mut connection) = (&soak.sites.web[0], soak.client.connect());
    let count = soak.repeat(PAUSE, |round| {
        let (name, _) = FRONT_ENDS[round % FRONT_ENDS.len()];
        let response = connection.exchange(&get(name));
        site.claim(&response);
        assert!(response.body == site.body, "{name}: a corrupt body");
    });
    format!("{count} requests for an HTTPRoute and a VirtualServer")
}

/// Edits the lasting hosts, and replaces another host by one with a name that was never used.
pub(crate) fn change(soak: &Soak) -> String {
    let [lasting, passing] = &soak.sites.web;
    let count = soak.repeat(CHANGE_PAUSE, |round| {
        let ((name, make), turn) = (FRONT_ENDS[round % FRONT_ENDS.len()], round / FRONT_ENDS.len());
        soak.cluster.apply(&make(name, lasting.name, turn));
        eventually("the new version is served", || {
            let received = lasting.claim(&soak.client.send(&get(name)));
            received.headers.get("x-version") == Some(&turn.to_string())
        });
        let [old, new] = [turn, turn + 1].map(|turn| format!("{name}-{turn}"));
        soak.cluster.delete(&make(&old, passing.name, 0));
        soak.cluster.apply(&make(&new, passing.name, 0));
        eventually("the new host is served", || soak.client.send(&get(&new)).status != 404);
        passing.claim(&soak.client.send(&get(&new)));
        assert_eq!(soak.client.send(&get(&old)).status, 404, "a deleted host is served");
    });
    format!("{count} changes of HTTPRoutes and VirtualServers")
}
