//! The backends and certificates of one case, and the objects that its short forms stand for.

use std::collections::BTreeMap;
use std::time::Duration;

use hawsepipe_harness::manifest::{self, Manifest};
use hawsepipe_harness::{
    Authority, Backend, Behaviour, Dns, Ingress, Network, Port, Protocol, Received, Response, Rule,
};
use serde_json::Value;

use crate::format::{self, BackendSpec, Change, IngressSpec, ProtocolName, RuleSpec, SecretSpec};
use crate::value::Ordered;

pub(crate) struct Scene {
    pub(crate) network: Network,
    pub(crate) namespace: String,
    pub(crate) host: String,
    /// The case has F5's command line, and so its annotations' prefix.
    pub(crate) is_f5: bool,
    pub(crate) backends: BTreeMap<String, Backend>,
    service_ports: BTreeMap<String, u16>,
    /// The current certificate of each Secret that has one, in DER.
    certificates: BTreeMap<String, Vec<u8>>,
    replaced_certificates: Vec<Vec<u8>>,
}

/// What a change asks of the store of objects.
#[derive(Default)]
pub(crate) struct Edit {
    pub(crate) deleted: Vec<Value>,
    pub(crate) applied: Vec<Value>,
}

impl Scene {
    /// Reserves addresses for all of `backends`, so that placeholders can name them from the start.
    pub(crate) fn new(network: Network, namespace: &str, backends: &[&str]) -> Self {
        let mut scene = Self {
            network,
            namespace: namespace.into(),
            host: format!("{namespace}.example.test"),
            is_f5: false,
            backends: BTreeMap::new(),
            service_ports: BTreeMap::new(),
            certificates: BTreeMap::new(),
            replaced_certificates: Vec::new(),
        };
        for &name in backends {
            let names = [&scene.dns_name(name), name, &scene.host];
            let certificate = Authority::shared().issue(name, &names);
            scene.backends.insert(name.into(), Backend::reserve(network, name, certificate));
        }
        scene
    }

    /// The name of the case's IngressClass.
    pub(crate) fn class(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn dns_name(&self, service: &str) -> String {
        format!("{service}.{}.svc.cluster.local", self.namespace)
    }

    /// Brings the backends in line with `change`, and gives its objects, apart from the settings.
    pub(crate) fn change(&mut self, change: &Change) -> Edit {
        let mut edit = Edit::default();
        for (name, spec) in change.secrets.iter() {
            self.replaced_certificates.extend(self.certificates.remove(name));
            match spec {
                Some(spec) => edit.applied.push(self.secret(name, spec)),
                None => edit.deleted.push(manifest::named("Secret", name)),
            }
        }
        for (name, spec) in change.backends.iter().flat_map(Ordered::iter) {
            self.set_backend(name, spec.as_ref());
            let list = if spec.is_some() { &mut edit.applied } else { &mut edit.deleted };
            list.extend(self.backends[name].objects());
        }
        for (name, spec) in change.ingresses.iter() {
            match spec {
                Some(spec) => edit.applied.extend(self.ingress(name, spec).objects()),
                None => edit.deleted.push(manifest::named("Ingress", name)),
            }
        }
        for (key, spec) in change.f5.iter().flat_map(Ordered::iter) {
            let list = if spec.is_some() { &mut edit.applied } else { &mut edit.deleted };
            list.push(self.f5_resource(key, spec.clone().unwrap_or_default()));
        }
        edit.applied.extend(change.objects.clone());
        Edit {
            deleted: manifest::in_namespace(&self.namespace, &edit.deleted),
            applied: manifest::in_namespace(&self.namespace, &edit.applied),
        }
    }

    /// The backend that gave `response` and what it had been asked; none if the proxy gave it.
    pub(crate) fn origin(&self, response: &Response) -> Option<(&str, Received)> {
        let mut backends = self.backends.iter();
        backends
            .find_map(|(name, backend)| Some((name.as_str(), backend.request_behind(response)?)))
    }

    /// How `expect.certificate` refers to a certificate.
    pub(crate) fn certificate_name(&self, der: Option<&Vec<u8>>) -> &str {
        let Some(der) = der else { return "none" };
        if let Some((secret, _)) = self.certificates.iter().find(|(_, current)| *current == der) {
            secret
        } else if self.replaced_certificates.contains(der) {
            "a replaced one"
        } else if self.backends.values().any(|backend| backend.certificate().der == *der) {
            "backend"
        } else {
            "none"
        }
    }

    fn set_backend(&mut self, name: &str, spec: Option<&BackendSpec>) {
        if let Some(behaviour) = spec.map(behaviour) {
            self.service_ports.insert(name.into(), behaviour.port);
            self.backends.get_mut(name).unwrap().configure(behaviour);
        }
        if self.network == Network::Cluster {
            let (dns_name, address) = (self.dns_name(name), self.backends[name].service_address());
            match spec {
                Some(_) => Dns::shared().set(&dns_name, address.ip()),
                None => Dns::shared().remove(&dns_name),
            }
        }
    }

    fn secret(&mut self, name: &str, spec: &SecretSpec) -> Value {
        let authority = Authority::shared();
        let mut entries = Vec::new();
        if let Some(names) = &spec.tls {
            let certificate = authority.issue(names.first().map_or(name, String::as_str), names);
            entries.extend([("tls.crt", certificate.pem), ("tls.key", certificate.key)]);
            self.certificates.insert(name.into(), certificate.der);
        }
        entries.extend(spec.ca.then(|| ("ca.crt", authority.pem())));
        entries.extend(spec.data.iter().map(|(key, value)| (key, value.to_string())));
        let mut secret =
            manifest::secret(name, entries.iter().map(|(key, value)| (*key, value.as_str())));
        let usual = spec.tls.as_ref().filter(|_| self.is_f5).map(|_| "kubernetes.io/tls");
        secret["type"] = spec.kind.as_deref().or(usual).unwrap_or("Opaque").into();
        secret
    }

    /// Where routes lack a host, they get the case's; where they lack upstreams, one for each backend.
    fn f5_resource(&self, key: &str, mut spec: Value) -> Value {
        let (kind, name) = key.split_once('/').expect("KIND/NAME");
        if let Some(fields) = spec.as_object_mut().filter(|_| kind.starts_with("VirtualServer")) {
            let upstream = |name| serde_json::json!({"name": name, "service": name, "port": 80});
            fields.entry("host").or_insert(self.host.as_str().into());
            fields.entry("upstreams").or_insert(self.backends.keys().map(upstream).collect());
        }
        manifest::f5(kind, name, &spec)
    }

    fn ingress(&self, name: &str, spec: &IngressSpec) -> Ingress {
        let annotated =
            spec.annotations.iter().any(|(key, _)| key == "kubernetes.io/ingress.class");
        let mut ingress = Ingress::new(name).class(match &spec.class {
            Some(given) => given.0.first().map(String::as_str),
            None => (!annotated).then(|| self.class()),
        });
        for (key, value) in spec.annotations.iter() {
            let prefix = if self.is_f5 && !key.contains('/') { "nginx.org/" } else { "" };
            ingress = ingress.annotation(&format!("{prefix}{key}"), value);
        }
        for (secret, hosts) in spec.tls.iter() {
            ingress = ingress.tls(secret, hosts);
        }
        match &spec.default {
            Some(service) => ingress = ingress.default_backend(service, &self.port_of(service)),
            None if spec.rules.is_empty() => {
                ingress = ingress.rule(self.rule(&RuleSpec::default()));
            }
            None => {}
        }
        spec.rules.iter().fold(ingress, |ingress, rule| ingress.rule(self.rule(rule)))
    }

    fn rule(&self, spec: &RuleSpec) -> Rule {
        let usual = Rule::default();
        let service = spec.backend.clone().unwrap_or(usual.service);
        Rule {
            host: spec.host.clone().unwrap_or_else(|| self.host.clone()),
            path: spec.path.clone().unwrap_or(usual.path),
            path_type: spec.path_type.clone().unwrap_or(usual.path_type),
            port: match &spec.port {
                Some(port) => {
                    port.parse().map_or_else(|_| Port::Name(port.to_string()), Port::Number)
                }
                None => self.port_of(&service),
            },
            service,
        }
    }

    fn port_of(&self, service: &str) -> Port {
        Port::Number(self.service_ports.get(service).copied().unwrap_or(80))
    }
}

fn behaviour(spec: &BackendSpec) -> Behaviour {
    let usual = Behaviour::default();
    Behaviour {
        protocol: match spec.protocol {
            ProtocolName::Http => Protocol::Http,
            ProtocolName::Https => Protocol::Https,
            ProtocolName::H2c => Protocol::H2c,
            ProtocolName::Grpc => Protocol::Grpc,
            ProtocolName::Grpcs => Protocol::Grpcs,
            ProtocolName::Websocket => Protocol::WebSocket,
        },
        port: spec.port.unwrap_or(usual.port),
        pods: spec.pods.unwrap_or(usual.pods),
        dead: spec.dead,
        status: spec.status.unwrap_or(usual.status),
        headers: spec
            .headers
            .iter()
            .map(|(name, values)| (name.into(), values.0.clone()))
            .collect(),
        body: format::body(spec.body.as_ref(), spec.body_size),
        delay: Duration::from_secs_f64(spec.delay),
    }
}
