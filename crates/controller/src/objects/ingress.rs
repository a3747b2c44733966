//! Ingresses and their classes.

use std::sync::Arc;

use hawsepipe_routing::matching::PathType;
use k8s_openapi::api::networking::v1 as api;

use super::{Kind, Name, Object, PortRef, Reduce, Status, Version};

/// A copy of the whole object, which kubectl keeps in an annotation.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const SOLVER: &str = "acme.cert-manager.io/http01-solver";

/// An Ingress.
#[derive(Debug, PartialEq)]
pub struct Ingress {
    /// Its name.
    pub name: Name,
    /// `metadata.uid`, which distinguishes it from a deleted object of the same name.
    pub uid: Option<String>,
    /// Its `resourceVersion`, which comparisons ignore.
    pub version: Version,
    /// Its `status.loadBalancer`.
    pub status: Status,
    /// When it was created, in Unix seconds. Without a `creationTimestamp` it counts as the
    /// youngest.
    pub created: i64,
    /// `spec.ingressClassName`.
    pub class: Option<String>,
    /// It has the label of cert-manager's Ingresses for HTTP-01 challenges.
    pub is_acme_solver: bool,
    /// Its annotations, by key.
    pub annotations: Box<[(String, String)]>,
    /// Whether it has a `spec.defaultBackend`, and which port that names, if any.
    pub default_backend: Option<Option<ServicePortRef>>,
    /// `spec.rules`.
    pub rules: Box<[IngressRule]>,
    /// `spec.tls`.
    pub tls: Box<[TlsItem]>,
}

/// The paths of one host.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct IngressRule {
    /// The host name, in lower case; empty for the catch-all.
    pub host: Arc<str>,
    /// Its paths, in order.
    pub paths: Box<[Path]>,
}

/// One path of a rule.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Path {
    /// The path as written, or `/` if it is empty.
    pub text: Arc<str>,
    /// ImplementationSpecific counts as Prefix. The error is a type that does not exist.
    pub kind: Result<PathType, Box<str>>,
    /// The `pathType` if it is `Exact` or `Prefix`, which `strict-validate-path-type` checks.
    pub strict_type: Option<&'static str>,
    /// `None` for a `resource` backend.
    pub backend: Option<ServicePortRef>,
}

/// A port of a Service, as an Ingress spells it: `80` and `http` are two backends.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ServicePortRef {
    /// The Service.
    pub service: Name,
    /// Its port.
    pub port: PortRef,
}

/// One item of `spec.tls`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TlsItem {
    /// The host names, in lower case.
    pub hosts: Box<[String]>,
    /// The Secret, if one is named.
    pub secret: Option<Name>,
}

/// An IngressClass.
#[derive(Debug, PartialEq)]
pub struct IngressClass {
    /// `spec.controller`.
    pub controller: String,
}

impl Ingress {
    /// An Ingress that has only a name and annotations.
    pub(crate) fn bare(name: Name, annotations: Box<[(String, String)]>) -> Self {
        Self {
            name,
            uid: None,
            version: Version(None),
            status: Status::default(),
            created: i64::MAX,
            class: None,
            is_acme_solver: false,
            annotations,
            default_backend: None,
            rules: Box::default(),
            tls: Box::default(),
        }
    }

    /// The value of the annotation with this whole key.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(name, _)| name == key).map(|(_, value)| &**value)
    }

    /// The class in the legacy annotation `kubernetes.io/ingress.class`.
    pub fn annotated_class(&self) -> Option<&str> {
        self.annotation("kubernetes.io/ingress.class")
    }

    /// The class in `spec.ingressClassName`, or else in the legacy annotation.
    pub fn class_name(&self) -> Option<&str> {
        self.class.as_deref().or_else(|| self.annotated_class())
    }

    /// The Service port of `spec.defaultBackend`.
    pub fn default_service(&self) -> Option<&ServicePortRef> {
        self.default_backend.as_ref()?.as_ref()
    }
}

impl Reduce for api::Ingress {
    const KIND: Kind = Kind::Ingress;

    fn reduce(self, name: &Name) -> Object {
        let status = Status::of(&self);
        let spec = self.spec.unwrap_or_default();
        let annotations = self.metadata.annotations.into_iter().flatten();
        let tls_item = |item: api::IngressTLS| TlsItem {
            hosts: item.hosts.into_iter().flatten().map(|host| host.to_ascii_lowercase()).collect(),
            secret: item
                .secret_name
                .filter(|secret| !secret.is_empty())
                .map(|secret| name.sibling(&secret)),
        };
        Object::Ingress(Arc::new(Ingress {
            name: name.clone(),
            uid: self.metadata.uid,
            version: Version(self.metadata.resource_version),
            status,
            created: self.metadata.creation_timestamp.map_or(i64::MAX, |time| time.0.as_second()),
            class: spec.ingress_class_name,
            is_acme_solver: self
                .metadata
                .labels
                .is_some_and(|it| it.get(SOLVER).is_some_and(|it| it == "true")),
            annotations: annotations.filter(|(key, _)| key != LAST_APPLIED).collect(),
            default_backend: spec.default_backend.map(|backend| service_port(name, backend)),
            rules: spec.rules.into_iter().flatten().map(|item| rule(name, item)).collect(),
            tls: spec.tls.into_iter().flatten().map(tls_item).collect(),
        }))
    }
}

fn rule(ingress: &Name, rule: api::IngressRule) -> IngressRule {
    let path = |path: api::HTTPIngressPath| Path {
        text: path.path.as_deref().filter(|text| !text.is_empty()).unwrap_or("/").into(),
        strict_type: ["Exact", "Prefix"].into_iter().find(|kind| *kind == path.path_type),
        kind: match path.path_type.to_ascii_lowercase().as_str() {
            "exact" => Ok(PathType::Exact),
            "prefix" | "implementationspecific" | "" => Ok(PathType::Prefix),
            _ => Err(path.path_type.into()),
        },
        backend: service_port(ingress, path.backend),
    };
    IngressRule {
        host: rule.host.unwrap_or_default().to_ascii_lowercase().into(),
        paths: rule.http.into_iter().flat_map(|http| http.paths).map(path).collect(),
    }
}

fn service_port(ingress: &Name, backend: api::IngressBackend) -> Option<ServicePortRef> {
    let service = backend.service?;
    let port = service.port.unwrap_or_default();
    let port = match port.name.filter(|name| !name.is_empty()) {
        Some(name) => PortRef::Name(name.into()),
        None => PortRef::number(port.number.unwrap_or_default()),
    };
    Some(ServicePortRef { service: ingress.sibling(&service.name), port })
}

impl Reduce for api::IngressClass {
    const KIND: Kind = Kind::IngressClass;

    fn reduce(self, _: &Name) -> Object {
        let controller = self.spec.and_then(|spec| spec.controller).unwrap_or_default();
        Object::IngressClass(Arc::new(IngressClass { controller }))
    }
}
