//! GatewayClasses, Gateways and ListenerSets.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::{CA_KINDS, Reference, Text, data_among};
use crate::objects::{Kind, Name, Spec};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClassSpec {
    pub(crate) controller_name: Text,
    pub(crate) parameters_ref: Option<Reference>,
    #[serde(rename = "description")]
    _description: Option<Text>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GatewaySpec {
    pub(crate) gateway_class_name: Text,
    pub(crate) listeners: Box<[ListenerSpec]>,
    #[serde(default)]
    pub(crate) addresses: Box<[AddressSpec]>,
    #[serde(default)]
    pub(crate) infrastructure: Infrastructure,
    #[serde(default)]
    pub(crate) allowed_listeners: AllowedListeners,
    #[serde(default)]
    pub(crate) tls: GatewayTls,
    pub(crate) default_scope: Option<Text>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListenerSetSpec {
    pub(crate) parent_ref: Reference,
    pub(crate) listeners: Box<[ListenerSpec]>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListenerSpec {
    pub(crate) name: Text,
    pub(crate) hostname: Option<Text>,
    pub(crate) port: u16,
    pub(crate) protocol: Text,
    #[serde(default)]
    pub(crate) tls: ListenerTls,
    #[serde(default)]
    pub(crate) allowed_routes: AllowedRoutes,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListenerTls {
    pub(crate) mode: Option<Text>,
    pub(crate) certificate_refs: Box<[Reference]>,
    pub(crate) options: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedRoutes {
    pub(crate) namespaces: AllowedNamespaces,
    pub(crate) kinds: Box<[GroupKind]>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedListeners {
    pub(crate) namespaces: AllowedNamespaces,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub(crate) struct AllowedNamespaces {
    pub(crate) from: Option<Text>,
    pub(crate) selector: Option<LabelSelector>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct GroupKind {
    pub(crate) group: Option<Text>,
    pub(crate) kind: Text,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct AddressSpec {
    pub(crate) r#type: Option<Text>,
    #[serde(default)]
    pub(crate) value: Text,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Infrastructure {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) parameters_ref: Option<Reference>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct GatewayTls {
    pub(crate) backend: BackendIdentity,
    pub(crate) frontend: FrontendTls,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackendIdentity {
    pub(crate) client_certificate_ref: Option<Reference>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FrontendTls {
    default: PortTls,
    per_port: Box<[PerPortTls]>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
struct PortTls {
    validation: Option<ClientValidation>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct PerPortTls {
    port: u16,
    tls: PortTls,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClientValidation {
    pub(crate) ca_certificate_refs: Box<[Reference]>,
    pub(crate) mode: Option<Text>,
}

impl FrontendTls {
    /// How client certificates are checked on `port`, if they are.
    pub(crate) fn validation(&self, port: u16) -> Option<&ClientValidation> {
        let own = self.per_port.iter().find(|it| it.port == port);
        own.map_or(&self.default, |it| &it.tls).validation.as_ref()
    }

    pub(crate) fn validations(&self) -> impl Iterator<Item = &ClientValidation> {
        let all = self.per_port.iter().map(|it| &it.tls).chain([&self.default]);
        all.filter_map(|tls| tls.validation.as_ref())
    }
}

impl Spec for ClassSpec {}

impl Spec for GatewaySpec {
    fn mentions(&self, own: &Name) -> Vec<(Kind, Name)> {
        let keys = certificates(&self.listeners).chain(&self.tls.backend.client_certificate_ref);
        let authorities = self.tls.frontend.validations().flat_map(|it| &it.ca_certificate_refs);
        data_among(keys, &[Kind::Secret], own)
            .chain(data_among(authorities, CA_KINDS, own))
            .collect()
    }
}

impl Spec for ListenerSetSpec {
    fn mentions(&self, own: &Name) -> Vec<(Kind, Name)> {
        data_among(certificates(&self.listeners), &[Kind::Secret], own).collect()
    }
}

fn certificates(listeners: &[ListenerSpec]) -> impl Iterator<Item = &Reference> {
    listeners.iter().flat_map(|listener| &listener.tls.certificate_refs)
}
