//! The shared Gateway, and the ListenerSet that gives a host its ports and certificates.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::host::Host;
use super::manifests::{GROUP, granted, resource, sparse};
use super::{Dialect, OWN_NAME};
use crate::frontend::gateway::listener::DEFAULT_CERTIFICATE;
use crate::objects::{Kind, Name};

/// The object that a host's routes attach to.
pub(super) struct Parent {
    kind: Kind,
    name: Name,
    /// The names of its listeners.
    sections: Vec<String>,
}

impl Parent {
    /// The `parentRefs` of a route in `namespace`: to the listeners of one scheme, or else to all.
    pub(super) fn references(&self, namespace: &str, scheme: Option<&str>) -> Vec<Value> {
        let namespace = Some(self.name.namespace()).filter(|own| *own != namespace);
        let reference = |section: Option<&String>| {
            sparse(
                json!({"group": GROUP, "kind": self.kind.name(), "namespace": namespace, "name": self.name.name(), "sectionName": section}),
            )
        };
        let Some(scheme) = scheme else { return vec![reference(None)] };
        self.sections
            .iter()
            .filter(|it| it.split('-').next() == Some(scheme))
            .map(Some)
            .map(reference)
            .collect()
    }
}

/// The shared Gateway. Its own listeners are for the catch-all.
pub(super) fn gateway(name: &Name, dialect: Dialect) -> Value {
    let all = json!({"namespaces": {"from": "All"}});
    let mut listeners =
        vec![json!({"name": "http", "port": 80, "protocol": "HTTP", "allowedRoutes": all})];
    if dialect == Dialect::Extended {
        let tls = json!({"options": {DEFAULT_CERTIFICATE: "true"}});
        listeners.push(json!({"name": "https", "port": 443, "protocol": "HTTPS", "tls": tls, "allowedRoutes": all}));
    }
    resource(
        Kind::Gateway,
        name,
        &json!({"gatewayClassName": OWN_NAME, "allowedListeners": all, "listeners": listeners}),
    )
}

/// The parent for the `names` of `host`. A ListenerSet is added to `objects`, with its grants.
pub(super) fn parent(host: &Host<'_>, names: &[String], objects: &mut Vec<Value>) -> Parent {
    let gateway = &host.converter.gateway;
    if host.name.is_empty() {
        return Parent {
            kind: Kind::Gateway,
            name: gateway.clone(),
            sections: vec!["http".into(), "https".into()],
        };
    }
    let name = host.object_name(host.name);
    let namespaces: BTreeSet<_> =
        host.members.iter().map(|it| it.ingress.name.namespace()).collect();
    let mut listeners = Vec::new();
    for (position, hostname) in names.iter().enumerate() {
        let secure = if position == 0 && host.built.passthrough.is_some() {
            Some(Protocol::Passthrough)
        } else {
            tls(host, hostname, name.namespace(), objects).map(Protocol::Https)
        };
        listeners.push((&**hostname, [Protocol::Http].into_iter().chain(secure).collect()));
    }
    listener_set(gateway, name, &namespaces, listeners, objects)
}

/// What a listener speaks.
pub(super) enum Protocol {
    Http,
    /// With this `tls`.
    Https(Value),
    Passthrough,
}

/// Adds to `objects` the ListenerSet called `name`, with the protocols of each host name. It admits
/// the routes of `namespaces`.
pub(super) fn listener_set(
    gateway: &Name,
    name: Name,
    namespaces: &BTreeSet<&str>,
    hostnames: Vec<(&str, Vec<Protocol>)>,
    objects: &mut Vec<Value>,
) -> Parent {
    let allowed = (namespaces.len() > 1).then(|| {
        let test =
            json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
        json!({"namespaces": {"from": "Selector", "selector": {"matchExpressions": [test]}}})
    });
    let (mut listeners, mut sections) = (Vec::new(), Vec::new());
    for (position, (hostname, protocols)) in hostnames.into_iter().enumerate() {
        for protocol in protocols {
            let (protocol, port, tls) = match protocol {
                Protocol::Http => ("HTTP", 80, None),
                Protocol::Https(tls) => ("HTTPS", 443, Some(tls)),
                Protocol::Passthrough => ("TLS", 443, Some(json!({"mode": "Passthrough"}))),
            };
            let suffix = if position == 0 { String::new() } else { format!("-{}", position + 1) };
            let section = protocol.to_ascii_lowercase() + &suffix;
            listeners.push(sparse(json!({"name": section, "hostname": hostname, "port": port, "protocol": protocol, "tls": tls, "allowedRoutes": allowed})));
            sections.push(section);
        }
    }
    let parent = json!({"namespace": gateway.namespace(), "name": gateway.name()});
    objects.push(resource(
        Kind::ListenerSet,
        &name,
        &json!({"parentRef": parent, "listeners": listeners}),
    ));
    Parent { kind: Kind::ListenerSet, name, sections }
}

/// The `certificateRefs` of a ListenerSet in `namespace`.
pub(super) fn certificate(secret: &Name, namespace: &str, grants: &mut Vec<Value>) -> Value {
    let other = granted((Kind::ListenerSet, namespace), (Kind::Secret, secret), grants);
    json!([sparse(json!({"namespace": other, "name": secret.name()}))])
}

/// How a listener in `namespace` shows the certificate that `hostname` has now; `None` if it cannot.
fn tls(host: &Host<'_>, hostname: &str, namespace: &str, grants: &mut Vec<Value>) -> Option<Value> {
    let (converter, default) = (host.converter, &host.converter.config.default_certificate);
    let key = host.certificate(hostname).filter(|key| !Arc::ptr_eq(key, &default.key));
    let own = key.and_then(|key| converter.before.secrets.get(&Arc::as_ptr(key)));
    // A Secret that is yet to be issued takes over when it comes, as it would on the Ingress.
    let items = host
        .members
        .iter()
        .flat_map(|it| &it.ingress.tls)
        .filter(|it| it.hosts.iter().any(|listed| listed == hostname));
    let awaited =
        items.filter_map(|it| it.secret.as_ref()).find(|it| converter.objects.secret(it).is_none());
    let is_portable = host.dialect == Dialect::Portable;
    let secret = own.or(awaited).or(default.secret.as_ref().filter(|_| is_portable));
    let references = secret.map(|secret| certificate(secret, namespace, grants));
    let options = (own.is_none() && !is_portable).then(|| json!({DEFAULT_CERTIFICATE: "true"}));
    (references.is_some() || options.is_some())
        .then(|| sparse(json!({"certificateRefs": references, "options": options})))
}
