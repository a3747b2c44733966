//! A builder for Ingresses.

use serde_json::{Map, Value, json};

use crate::HOST;
use crate::manifest::{self, Manifest};

const ANNOTATION_PREFIX: &str = "nginx.ingress.kubernetes.io/";

/// An Ingress of the class `nginx`. Given no rule and no default backend, it has the default rule.
#[derive(Clone, Debug)]
#[must_use]
pub struct Ingress {
    name: String,
    class: Option<String>,
    annotations: Map<String, Value>,
    tls: Vec<Value>,
    default_backend: Option<Value>,
    rules: Vec<Rule>,
}

/// One path of an Ingress. The default sends the prefix `/` of [`HOST`] to port 80 of `app`.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The host; empty for a rule without one.
    pub host: String,
    /// The path.
    pub path: String,
    /// The `pathType`.
    pub path_type: String,
    /// The name of the Service.
    pub service: String,
    /// The port of the Service.
    pub port: Port,
}

/// How an Ingress names a Service's port.
#[derive(Clone, Debug)]
pub enum Port {
    /// By its number.
    Number(u16),
    /// By its name.
    Name(String),
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            host: HOST.into(),
            path: "/".into(),
            path_type: "Prefix".into(),
            service: "app".into(),
            port: Port::Number(80),
        }
    }
}

impl Ingress {
    /// An Ingress called `name`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            class: Some("nginx".into()),
            annotations: Map::new(),
            tls: Vec::new(),
            default_backend: None,
            rules: Vec::new(),
        }
    }

    /// Sets or removes `spec.ingressClassName`.
    pub fn class(mut self, class: Option<&str>) -> Self {
        self.class = class.map(Into::into);
        self
    }

    /// Adds an annotation. A key without a `/` gets the prefix `nginx.ingress.kubernetes.io/`.
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        let prefix = if key.contains('/') { "" } else { ANNOTATION_PREFIX };
        self.annotations.insert(format!("{prefix}{key}"), value.into());
        self
    }

    /// Adds an item to `spec.tls`.
    pub fn tls(mut self, secret: &str, hosts: &[impl AsRef<str>]) -> Self {
        let hosts: Vec<_> = hosts.iter().map(AsRef::as_ref).collect();
        self.tls.push(json!({"secretName": secret, "hosts": hosts}));
        self
    }

    /// Sets `spec.defaultBackend`.
    pub fn default_backend(mut self, service: &str, port: &Port) -> Self {
        self.default_backend = Some(backend(service, port));
        self
    }

    /// Adds a rule.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Adds a rule that sends the prefix `path` of [`HOST`] to port 80 of `service`.
    pub fn route(self, path: &str, service: &str) -> Self {
        self.rule(Rule { path: path.into(), service: service.into(), ..Rule::default() })
    }
}

impl Manifest for Ingress {
    fn objects(&self) -> Vec<Value> {
        let mut ingress = manifest::named("Ingress", &self.name);
        ingress["metadata"]["annotations"] = self.annotations.clone().into();
        let spec = &mut ingress["spec"];
        if let Some(class) = &self.class {
            spec["ingressClassName"] = class.as_str().into();
        }
        if !self.tls.is_empty() {
            spec["tls"] = self.tls.clone().into();
        }
        if let Some(backend) = &self.default_backend {
            spec["defaultBackend"] = backend.clone();
        }
        if !self.rules.is_empty() {
            spec["rules"] = rules_by_host(&self.rules);
        } else if self.default_backend.is_none() {
            spec["rules"] = rules_by_host(&[Rule::default()]);
        }
        vec![ingress]
    }
}

fn rules_by_host(rules: &[Rule]) -> Value {
    let path = |rule: &Rule| {
        let backend = backend(&rule.service, &rule.port);
        json!({"path": rule.path, "pathType": rule.path_type, "backend": backend})
    };
    let host = |rules: &[Rule]| {
        let mut item = json!({"http": {"paths": rules.iter().map(path).collect::<Value>()}});
        if !rules[0].host.is_empty() {
            item["host"] = rules[0].host.as_str().into();
        }
        item
    };
    rules.chunk_by(|one, next| one.host == next.host).map(host).collect()
}

fn backend(service: &str, port: &Port) -> Value {
    let port = match port {
        Port::Number(number) => json!({"number": number}),
        Port::Name(name) => json!({"name": name}),
    };
    json!({"service": {"name": service, "port": port}})
}
