//! ReferenceGrants and BackendTLSPolicies.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{CA_KINDS, Reference, Text, data_among, kind_among};
use crate::objects::{Kind, Name, ObjectRef, Spec};

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct GrantSpec {
    from: Box<[GrantFrom]>,
    to: Box<[GrantTo]>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct GrantFrom {
    group: Text,
    kind: Text,
    namespace: Text,
}

#[derive(Debug, PartialEq, Deserialize)]
struct GrantTo {
    #[serde(default)]
    group: Text,
    kind: Text,
    name: Option<Text>,
}

impl GrantSpec {
    /// Whether it lets `from` refer to `to`, which is in the grant's namespace.
    pub(crate) fn permits(&self, from: &ObjectRef, to: &ObjectRef) -> bool {
        let is =
            |group: &str, name: &str, kind| kind_among(Some(group), Some(name), &[kind]).is_some();
        let is_source = |it: &GrantFrom| {
            is(&it.group, &it.kind, from.kind) && *it.namespace == *from.name.namespace()
        };
        let is_target = |it: &GrantTo| {
            is(&it.group, &it.kind, to.kind)
                && it.name.as_deref().is_none_or(|it| it == to.name.name())
        };
        self.from.iter().any(is_source) && self.to.iter().any(is_target)
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackendTlsSpec {
    pub(crate) target_refs: Box<[Reference]>,
    pub(crate) validation: BackendValidation,
    #[serde(default)]
    pub(crate) options: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackendValidation {
    #[serde(default)]
    pub(crate) ca_certificate_refs: Box<[Reference]>,
    #[serde(rename = "wellKnownCACertificates")]
    pub(crate) well_known: Option<Text>,
    pub(crate) hostname: Text,
    #[serde(default)]
    pub(crate) subject_alt_names: Box<[SubjectAltName]>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct SubjectAltName {
    pub(crate) r#type: Text,
    pub(crate) hostname: Option<Text>,
    pub(crate) uri: Option<Text>,
}

impl Spec for GrantSpec {}

impl Spec for BackendTlsSpec {
    fn mentions(&self, own: &Name) -> Vec<(Kind, Name)> {
        data_among(self.validation.ca_certificate_refs.iter(), CA_KINDS, own).collect()
    }
}
