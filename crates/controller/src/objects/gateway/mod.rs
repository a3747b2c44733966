//! The resources of Gateway API v1.6.
//!
//! The values of enums stay text, so that an unknown one can be reported in a condition. Defaults
//! are applied where a field is read, since files have not been through an API server.

mod listeners;
mod policies;
mod routes;

use serde::Deserialize;

pub(crate) use self::listeners::*;
pub(crate) use self::policies::*;
pub(crate) use self::routes::*;
use super::resource::{Definition, decode};
use super::{Kind, Name};

pub(crate) const GROUP: &str = "gateway.networking.k8s.io";

/// A string that never changes.
pub(crate) type Text = Box<str>;

macro_rules! definitions {
    ($($kind:ident $plural:literal $spec:ty, [$($version:literal)*];)*) => {
        pub(super) static DEFINITIONS: &[Definition] = &[$(Definition {
            kind: Kind::$kind,
            name: stringify!($kind),
            group: GROUP,
            plural: $plural,
            versions: &["v1" $(, $version)*],
            is_namespaced: !matches!(Kind::$kind, Kind::GatewayClass),
            decode: decode::<$spec>,
        }),*];
    };
}

definitions! {
    GatewayClass "gatewayclasses" ClassSpec, ["v1beta1"];
    Gateway "gateways" GatewaySpec, ["v1beta1"];
    ListenerSet "listenersets" ListenerSetSpec, [];
    HTTPRoute "httproutes" RouteSpec, ["v1beta1"];
    GRPCRoute "grpcroutes" RouteSpec, ["v1alpha2"];
    TLSRoute "tlsroutes" RouteSpec, ["v1alpha3" "v1alpha2"];
    TCPRoute "tcproutes" RouteSpec, ["v1alpha2"];
    UDPRoute "udproutes" RouteSpec, ["v1alpha2"];
    ReferenceGrant "referencegrants" GrantSpec, ["v1beta1"];
    BackendTLSPolicy "backendtlspolicies" BackendTlsSpec, ["v1alpha3"];
}

/// The kinds of routes.
pub(crate) const ROUTE_KINDS: [Kind; 5] =
    [Kind::HTTPRoute, Kind::GRPCRoute, Kind::TLSRoute, Kind::TCPRoute, Kind::UDPRoute];

/// A reference to another object. Each field of the API allows only some of these parts.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reference {
    pub(crate) group: Option<Text>,
    pub(crate) kind: Option<Text>,
    pub(crate) namespace: Option<Text>,
    pub(crate) name: Text,
    pub(crate) section_name: Option<Text>,
    pub(crate) port: Option<u16>,
}

impl Reference {
    /// The object that it names when it is written in the object called `own`.
    pub(crate) fn target(&self, own: &Name) -> Name {
        Name::new(self.namespace.as_deref().unwrap_or(own.namespace()), &self.name)
    }

    /// Which of `kinds` it names. Without a kind of its own, it names the first.
    pub(crate) fn kind_among(&self, kinds: &[Kind]) -> Option<Kind> {
        kind_among(self.group.as_deref(), self.kind.as_deref(), kinds)
    }
}

/// Which of `kinds` has this group and name. Without a name, it is the first.
pub(crate) fn kind_among(group: Option<&str>, name: Option<&str>, kinds: &[Kind]) -> Option<Kind> {
    let mut all = kinds.iter().copied();
    let kind = all.find(|kind| name.is_none_or(|name| name.eq_ignore_ascii_case(kind.name())))?;
    let own = Definition::of(kind).map_or("", |definition| definition.group);
    group.is_none_or(|group| group == own || (group, own) == ("core", "")).then_some(kind)
}

/// The objects that `references` name, as far as they are of `kinds`. A reference without a kind
/// names the first of `kinds`.
fn data_among<'a>(
    references: impl Iterator<Item = &'a Reference>,
    kinds: &[Kind],
    own: &Name,
) -> impl Iterator<Item = (Kind, Name)> {
    references.filter_map(|it| Some((it.kind_among(kinds)?, it.target(own))))
}

/// What can hold CA certificates.
pub(crate) const CA_KINDS: &[Kind] = &[Kind::ConfigMap, Kind::Secret];

/// Which of `choices` the value of an enum is, in any letter case. Without a value, it is the first.
pub(crate) fn choose<T: Copy>(value: Option<&str>, choices: &[(&str, T)]) -> Option<T> {
    let is_it = |name: &str| value.is_none_or(|value| value.eq_ignore_ascii_case(name));
    choices.iter().find(|(name, _)| is_it(name)).map(|(_, choice)| *choice)
}
