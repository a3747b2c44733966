//! The custom resources of F5's NGINX Ingress Controller v5.5.
//!
//! An absent text is empty, as it is for F5. Every value is kept as it is written, so that the
//! front end can reject an object with a message and never fails to decode one.

mod policy;
mod transport;
mod virtual_server;

pub(crate) use self::policy::*;
pub(crate) use self::transport::*;
pub(crate) use self::virtual_server::*;
use super::resource::{Definition, decode};
use super::{Kind, Name};

pub(crate) const GROUP: &str = "k8s.nginx.org";

/// The `spec.controller` of an IngressClass whose Ingresses are in F5's dialect.
pub(crate) const CONTROLLER: &str = "nginx.org/ingress-controller";

pub(crate) const KINDS: [Kind; 5] = [
    Kind::VirtualServer,
    Kind::VirtualServerRoute,
    Kind::Policy,
    Kind::TransportServer,
    Kind::GlobalConfiguration,
];

macro_rules! definitions {
    ($($kind:ident $plural:literal $spec:ty;)*) => {
        pub(super) static DEFINITIONS: &[Definition] = &[$(Definition {
            kind: Kind::$kind,
            name: stringify!($kind),
            group: GROUP,
            plural: $plural,
            versions: &["v1"],
            is_namespaced: true,
            decode: decode::<$spec>,
        }),*];
    };
}

definitions! {
    VirtualServer "virtualservers" VirtualServerSpec;
    VirtualServerRoute "virtualserverroutes" VirtualServerRouteSpec;
    Policy "policies" PolicySpec;
    TransportServer "transportservers" TransportServerSpec;
    GlobalConfiguration "globalconfigurations" GlobalConfigurationSpec;
}

/// Declares parts of a spec, in which every field may be absent.
macro_rules! parts {
    ($($case:literal $name:ident { $($(#[$meta:meta])* $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default, rename_all = $case)]
        pub(crate) struct $name {
            $($(#[$meta])* pub(crate) $field: $kind,)*
        }
    )*};
}
use parts;

/// The Secret that `text` names in the object called `own`. It is always in that object's
/// namespace, which `text` may repeat.
pub(crate) fn secret_name(own: &Name, text: &str) -> Name {
    let bare = text.strip_prefix(own.namespace()).and_then(|rest| rest.strip_prefix('/'));
    own.sibling(bare.unwrap_or(text))
}

fn secrets<'a>(own: &Name, texts: impl IntoIterator<Item = &'a String>) -> Vec<(Kind, Name)> {
    let given = texts.into_iter().filter(|text| !text.is_empty());
    given.map(|text| (Kind::Secret, secret_name(own, text))).collect()
}
