//! Kubernetes objects, reduced to what routing reads, and the store that holds them.
//!
//! An update that changes nothing in the reduced form keeps the stored `Arc`, so that a pointer
//! comparison tells the builder what it can reuse.

pub(crate) mod certificate;
mod data;
pub(crate) mod f5;
pub(crate) mod gateway;
mod ingress;
pub(crate) mod interned;
mod lean;
pub(crate) mod mentions;
mod name;
mod observed;
pub(crate) mod pod;
mod resource;
mod service;
pub(crate) mod spelling;
mod status;
mod store;
pub(crate) mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use data::{ConfigMap, Secret};
pub use ingress::{Ingress, IngressClass, IngressRule, Path, ServicePortRef, TlsItem};
pub(crate) use lean::Lean;
pub use name::{Name, ObjectRef};
pub use pod::Pod;
pub(crate) use resource::{Age, Definition, Resource, Spec};
pub use resource::{AnyResource, Meta};
pub use service::{AppProtocol, EndpointSlice, PortRef, Service, ServicePort, SliceEndpoint};
pub use status::{Status, StatusEntry, Version};
pub use store::{Changes, Event, Objects};

/// The kinds that are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names are Kubernetes's")]
pub enum Kind {
    Ingress,
    IngressClass,
    Service,
    EndpointSlice,
    Secret,
    ConfigMap,
    Pod,
    /// A Namespace that `--watch-namespace-selector` selects.
    Namespace,
    /// The labels of any Namespace.
    NamespaceLabels,
    GatewayClass,
    Gateway,
    ListenerSet,
    HTTPRoute,
    GRPCRoute,
    TLSRoute,
    TCPRoute,
    UDPRoute,
    ReferenceGrant,
    BackendTLSPolicy,
    VirtualServer,
    VirtualServerRoute,
    Policy,
    TransportServer,
    GlobalConfiguration,
}

impl Kind {
    /// Its name in Kubernetes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ingress => "Ingress",
            Self::IngressClass => "IngressClass",
            Self::Service => "Service",
            Self::EndpointSlice => "EndpointSlice",
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
            Self::Pod => "Pod",
            Self::Namespace | Self::NamespaceLabels => "Namespace",
            custom => Definition::of(custom).map_or("", |definition| definition.name),
        }
    }

    /// Whether it is a kind of custom resource.
    pub fn is_custom(self) -> bool {
        self > Self::NamespaceLabels
    }
}

/// An object of any kind that is read.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "the names are Kubernetes's")]
pub enum Object {
    Ingress(Arc<Ingress>),
    IngressClass(Arc<IngressClass>),
    Service(Arc<Service>),
    EndpointSlice(Arc<EndpointSlice>),
    Secret(Arc<Secret>),
    ConfigMap(Arc<ConfigMap>),
    Pod(Arc<Pod>),
    Namespace,
    NamespaceLabels(Arc<BTreeMap<String, String>>),
    Resource(Arc<dyn AnyResource>),
}

impl Object {
    /// Its kind.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Ingress(_) => Kind::Ingress,
            Self::IngressClass(_) => Kind::IngressClass,
            Self::Service(_) => Kind::Service,
            Self::EndpointSlice(_) => Kind::EndpointSlice,
            Self::Secret(_) => Kind::Secret,
            Self::ConfigMap(_) => Kind::ConfigMap,
            Self::Pod(_) => Kind::Pod,
            Self::Namespace => Kind::Namespace,
            Self::NamespaceLabels(_) => Kind::NamespaceLabels,
            Self::Resource(resource) => resource.meta().object.kind,
        }
    }

    /// Whether it cannot be served without knowing [`Pod`]s.
    pub(crate) fn needs_pods(&self) -> bool {
        match self {
            Self::Ingress(ingress) => ingress.annotation("nginx.com/health-checks").is_some(),
            Self::Resource(resource) => resource.mentions().iter().any(|it| it.0 == Kind::Pod),
            _ => false,
        }
    }

    /// The labels of a Namespace, from its JSON.
    pub(crate) fn labels_of(namespace: &serde_json::Value) -> Self {
        let labels = namespace.pointer("/metadata/labels").and_then(|labels| labels.as_object());
        let pairs = labels.into_iter().flatten();
        let pairs =
            pairs.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        Self::NamespaceLabels(Arc::new(pairs.collect()))
    }
}

/// A Kubernetes API type that can be reduced to an [`Object`].
pub(crate) trait Reduce:
    kube::Resource<DynamicType = ()> + serde::de::DeserializeOwned
{
    const KIND: Kind;

    fn reduce(self, name: &Name) -> Object;

    /// The object's name. Cluster-scoped objects have an empty namespace.
    fn full_name(meta: &kube::api::ObjectMeta) -> Name {
        let namespace = match Self::KIND {
            Kind::IngressClass | Kind::Namespace => "",
            _ => meta
                .namespace
                .as_deref()
                .filter(|namespace| !namespace.is_empty())
                .unwrap_or("default"),
        };
        Name::new(namespace, meta.name.as_deref().unwrap_or_default())
    }

    fn into_entry(self) -> (Name, Object) {
        let name = Self::full_name(self.meta());
        let object = self.reduce(&name);
        (name, object)
    }
}

impl Reduce for k8s_openapi::api::core::v1::Namespace {
    const KIND: Kind = Kind::Namespace;

    fn reduce(self, _: &Name) -> Object {
        Object::Namespace
    }
}
