//! The resources of Gateway API, as JSON.

use serde_json::{Value, json};

use crate::HOST;

/// The `controllerName` of hawsepipe's classes.
pub const CONTROLLER: &str = "hawsepipe.io/gateway";
/// The class of every [`gateway`].
pub const CLASS: &str = "hawsepipe";
/// All kinds.
pub const KINDS: [&str; 10] = [
    "BackendTLSPolicy",
    "GatewayClass",
    "Gateway",
    "GRPCRoute",
    "HTTPRoute",
    "ListenerSet",
    "ReferenceGrant",
    "TCPRoute",
    "TLSRoute",
    "UDPRoute",
];
const GROUP: &str = "gateway.networking.k8s.io";

/// A resource called `name`, or `NAMESPACE/NAME`.
pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    };
    let mut resource =
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata});
    resource["spec"] = spec;
    resource
}

/// The GatewayClass [`CLASS`].
pub fn class() -> Value {
    resource("GatewayClass", CLASS, json!({"controllerName": CONTROLLER}))
}

/// A Gateway with these listeners.
pub fn gateway(name: &str, listeners: &[Value]) -> Value {
    resource("Gateway", name, json!({"gatewayClassName": CLASS, "listeners": listeners}))
}

/// A listener for routes of any namespace. An empty `hostname` is left out.
pub fn listener(name: &str, protocol: &str, port: u16, hostname: &str) -> Value {
    let mut listener = json!({"name": name, "protocol": protocol, "port": port, "allowedRoutes": {"namespaces": {"from": "All"}}});
    if !hostname.is_empty() {
        listener["hostname"] = hostname.into();
    }
    listener
}

/// `listener` with the certificates in these Secrets.
pub fn with_certificates(mut listener: Value, secrets: &[&str]) -> Value {
    listener["tls"] = json!({"certificateRefs": secrets.iter().map(|name| json!({"name": name})).collect::<Value>()});
    listener
}

/// A route of the Gateway `default/main` for these host names.
pub fn route(kind: &str, name: &str, hostnames: &[&str], rules: &[Value]) -> Value {
    let mut spec =
        json!({"parentRefs": [{"name": "main", "namespace": "default"}], "rules": rules});
    if !hostnames.is_empty() {
        spec["hostnames"] = hostnames.into();
    }
    resource(kind, name, spec)
}

/// An HTTPRoute for [`HOST`].
pub fn http_route(name: &str, rules: &[Value]) -> Value {
    route("HTTPRoute", name, &[HOST], rules)
}

/// A rule that sends everything to port 80 of `service`.
pub fn to(service: &str) -> Value {
    json!({"backendRefs": [{"name": service, "port": 80}]})
}

/// A rule that sends the paths below `prefix` to port 80 of `service`.
pub fn prefix(prefix: &str, service: &str) -> Value {
    let mut rule = to(service);
    rule["matches"] = json!([{"path": {"value": prefix}}]);
    rule
}

/// A ReferenceGrant in `namespace`, from a kind of the namespace `default` to a core kind.
pub fn grant(namespace: &str, from: &str, to: &str) -> Value {
    let from = json!({"group": GROUP, "kind": from, "namespace": "default"});
    resource(
        "ReferenceGrant",
        &format!("{namespace}/grant"),
        json!({"from": [from], "to": [{"group": "", "kind": to}]}),
    )
}

/// A CRD for `kind` in one version. Unlike the real one, it neither validates nor has defaults.
pub fn definition(kind: &str, version: &str) -> Value {
    let mut definition = crate::manifest::definition(GROUP, kind, version);
    definition["metadata"]["annotations"] = json!({"api-approved.kubernetes.io": "unapproved"});
    if kind == "GatewayClass" {
        definition["spec"]["scope"] = "Cluster".into();
    }
    definition
}
