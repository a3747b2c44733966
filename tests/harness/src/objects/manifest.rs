//! Kubernetes objects as JSON. They name no namespace unless they say so, which means `default`.

use std::net::{IpAddr, SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::Certificate;

/// The namespace of the settings ConfigMap and of the controller's Pod.
pub const SYSTEM_NAMESPACE: &str = "ingress-system";
const SETTINGS_NAME: &str = "settings";

/// Something that Kubernetes objects describe.
pub trait Manifest {
    /// The objects, in the order in which they are to be created.
    fn objects(&self) -> Vec<Value>;
}

impl Manifest for Value {
    fn objects(&self) -> Vec<Value> {
        vec![self.clone()]
    }
}

impl<T: Manifest> Manifest for Vec<T> {
    fn objects(&self) -> Vec<Value> {
        self.iter().flat_map(Manifest::objects).collect()
    }
}

/// An object with nothing but its kind and name, which is enough to delete it.
pub fn named(kind: &str, name: &str) -> Value {
    let version = match kind {
        "Ingress" | "IngressClass" => "networking.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => {
            "rbac.authorization.k8s.io/v1"
        }
        "ValidatingWebhookConfiguration" => "admissionregistration.k8s.io/v1",
        _ => "v1",
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}})
}

/// The objects of `manifest`, with `namespace` given to those that need one and have none.
pub fn in_namespace(namespace: &str, manifest: &impl Manifest) -> Vec<Value> {
    let mut objects = manifest.objects();
    for object in &mut objects {
        if is_namespaced(object) && object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = namespace.into();
        }
    }
    objects
}

pub(crate) fn is_namespaced(object: &Value) -> bool {
    const CLUSTER_WIDE: [&str; 10] = [
        "CustomResourceDefinition",
        "GatewayClass",
        "ClusterRole",
        "ClusterRoleBinding",
        "FlowSchema",
        "IngressClass",
        "Namespace",
        "Node",
        "PriorityLevelConfiguration",
        "ValidatingWebhookConfiguration",
    ];
    !CLUSTER_WIDE.iter().any(|&kind| object["kind"] == kind)
}

/// The name of a kind in URLs.
pub(crate) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix("policy") {
        Some(start) => format!("{start}policies"),
        None if kind.ends_with('s') => kind + "es",
        None => kind + "s",
    }
}

/// An IngressClass that belongs to `controller`.
pub fn ingress_class(name: &str, controller: &str) -> Value {
    let mut class = named("IngressClass", name);
    class["spec"] = json!({"controller": controller});
    class
}

/// The settings ConfigMap. It keeps the listeners on 127.0.0.1 unless it has a `bind-address`.
pub fn settings<T: Into<String>>(entries: impl IntoIterator<Item = (T, T)>) -> Value {
    let mut config_map = named("ConfigMap", SETTINGS_NAME);
    config_map["metadata"]["namespace"] = SYSTEM_NAMESPACE.into();
    config_map["data"] = json!({"bind-address": "127.0.0.1"});
    for (key, value) in entries {
        config_map["data"][key.into()] = Value::String(value.into());
    }
    config_map
}

/// The flag that names the settings ConfigMap.
pub fn settings_flag() -> String {
    format!("--configmap={SYSTEM_NAMESPACE}/{SETTINGS_NAME}")
}

/// The controller of an IngressClass whose Ingresses are in F5's dialect.
pub const F5_CONTROLLER: &str = "nginx.org/ingress-controller";

/// The flags that make a command line F5's, with the same settings ConfigMap and no fixed port.
pub fn f5_flags() -> [String; 2] {
    [format!("-nginx-configmaps={SYSTEM_NAMESPACE}/{SETTINGS_NAME}"), "-nginx-status-port=0".into()]
}

/// One of F5's custom resources.
pub fn f5(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "k8s.nginx.org/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A ConfigMap with these entries.
pub fn config_map(
    name: &str,
    entries: impl IntoIterator<Item = (impl ToString, impl ToString)>,
) -> Value {
    let entries =
        entries.into_iter().map(|(key, value)| (key.to_string(), value.to_string().into()));
    let mut config_map = named("ConfigMap", name);
    config_map["data"] = entries.collect::<Map<_, _>>().into();
    config_map
}

/// A Secret with these plain values.
pub fn secret<'a>(name: &str, entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    let encode = |(key, value): (&str, &str)| (key.into(), BASE64_STANDARD.encode(value).into());
    let mut secret = named("Secret", name);
    secret["data"] = entries.into_iter().map(encode).collect::<Map<_, _>>().into();
    secret
}

/// A Secret with `certificate` and its key.
pub fn tls_secret(name: &str, certificate: &Certificate) -> Value {
    let mut secret = secret(name, [("tls.crt", &*certificate.pem), ("tls.key", &certificate.key)]);
    secret["type"] = "kubernetes.io/tls".into();
    secret
}

/// A Service whose one port is named `http` and has the `targetPort` 8080.
pub fn service(name: &str, cluster_ip: Option<IpAddr>, port: u16) -> Value {
    let mut service = named("Service", name);
    service["spec"] = json!({"ports": [{"name": "http", "port": port, "targetPort": 8080}]});
    if let Some(address) = cluster_ip {
        service["spec"]["clusterIP"] = address.to_string().into();
    }
    service
}

/// The EndpointSlice of the Service `name`. The pods are all ready, and share a port.
pub fn endpoint_slice(name: &str, pods: &[SocketAddr]) -> Value {
    let endpoint =
        |pod: &SocketAddr| json!({"addresses": [pod.ip()], "conditions": {"ready": true}});
    let port = pods.first().map(|pod| json!({"name": "http", "port": pod.port()}));
    let mut slice = named("EndpointSlice", name);
    slice["metadata"]["labels"] = json!({"kubernetes.io/service-name": name});
    slice["addressType"] =
        if pods.iter().any(SocketAddr::is_ipv6) { "IPv6" } else { "IPv4" }.into();
    slice["ports"] = port.into_iter().collect();
    slice["endpoints"] = pods.iter().map(endpoint).collect();
    slice
}

/// A CRD for a namespaced `kind` in one version, which keeps any spec and status.
pub fn definition(group: &str, kind: &str, version: &str) -> Value {
    let plural = plural(kind);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    })
}
