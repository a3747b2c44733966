//! Routes. One type has the fields of all five kinds.
//!
//! Most routes have the same parents and matches as many others, so equal ones are shared.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Reference, Text, data_among};
use crate::objects::interned::Interner;
use crate::objects::{Kind, Name, Spec};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RouteSpec {
    #[serde(deserialize_with = "parents")]
    pub(crate) parent_refs: Arc<[Reference]>,
    pub(crate) hostnames: Box<[Text]>,
    pub(crate) rules: Box<[RuleSpec]>,
    pub(crate) use_default_gateways: Option<Text>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RuleSpec {
    pub(crate) name: Option<Text>,
    #[serde(deserialize_with = "matches")]
    pub(crate) matches: Arc<[MatchSpec]>,
    pub(crate) filters: Box<[FilterSpec]>,
    pub(crate) backend_refs: Box<[BackendSpec]>,
    pub(crate) timeouts: Option<Box<TimeoutsSpec>>,
    pub(crate) retry: Option<Box<RetrySpec>>,
    pub(crate) session_persistence: Option<Box<Value>>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MatchSpec {
    pub(crate) path: PathSpec,
    pub(crate) headers: Box<[ValueMatch]>,
    pub(crate) query_params: Box<[ValueMatch]>,
    pub(crate) method: Option<Box<MethodSpec>>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct PathSpec {
    pub(crate) r#type: Option<Text>,
    pub(crate) value: Option<Text>,
}

/// A match of a header or a query parameter.
#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct ValueMatch {
    pub(crate) r#type: Option<Text>,
    pub(crate) name: Text,
    pub(crate) value: Text,
}

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(untagged, expecting = "an HTTP method, or a gRPC service and method")]
pub(crate) enum MethodSpec {
    Http(Text),
    Grpc(GrpcMethod),
}

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GrpcMethod {
    pub(crate) r#type: Option<Text>,
    pub(crate) service: Option<Text>,
    pub(crate) method: Option<Text>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct BackendSpec {
    group: Option<Text>,
    kind: Option<Text>,
    namespace: Option<Text>,
    name: Text,
    port: Option<u16>,
    pub(crate) weight: Option<u32>,
    #[serde(default)]
    pub(crate) filters: Box<[FilterSpec]>,
}

impl BackendSpec {
    pub(crate) fn reference(&self) -> Reference {
        Reference {
            group: self.group.clone(),
            kind: self.kind.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            section_name: None,
            port: self.port,
        }
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FilterSpec {
    pub(crate) r#type: Text,
    pub(crate) request_header_modifier: Option<Box<HeadersSpec>>,
    pub(crate) response_header_modifier: Option<Box<HeadersSpec>>,
    pub(crate) request_mirror: Option<Box<MirrorSpec>>,
    pub(crate) request_redirect: Option<Box<RedirectSpec>>,
    pub(crate) url_rewrite: Option<Box<RewriteSpec>>,
    pub(crate) cors: Option<Box<CorsSpec>>,
    pub(crate) extension_ref: Option<Box<Reference>>,
    pub(crate) external_auth: Option<Box<Value>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct HeadersSpec {
    pub(crate) set: Box<[HeaderSpec]>,
    pub(crate) add: Box<[HeaderSpec]>,
    pub(crate) remove: Box<[Text]>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct HeaderSpec {
    pub(crate) name: Text,
    pub(crate) value: Text,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MirrorSpec {
    pub(crate) backend_ref: Reference,
    pub(crate) percent: Option<u32>,
    pub(crate) fraction: Option<Fraction>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct Fraction {
    pub(crate) numerator: u32,
    pub(crate) denominator: Option<u32>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RedirectSpec {
    pub(crate) scheme: Option<Text>,
    pub(crate) hostname: Option<Text>,
    pub(crate) path: Option<NewPath>,
    pub(crate) port: Option<u16>,
    pub(crate) status_code: Option<u16>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct RewriteSpec {
    pub(crate) hostname: Option<Text>,
    pub(crate) path: Option<NewPath>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewPath {
    pub(crate) r#type: Text,
    pub(crate) replace_full_path: Option<Text>,
    pub(crate) replace_prefix_match: Option<Text>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CorsSpec {
    pub(crate) allow_origins: Box<[Text]>,
    pub(crate) allow_credentials: bool,
    pub(crate) allow_methods: Box<[Text]>,
    pub(crate) allow_headers: Box<[Text]>,
    pub(crate) expose_headers: Box<[Text]>,
    pub(crate) max_age: Option<u32>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TimeoutsSpec {
    pub(crate) request: Option<Text>,
    pub(crate) backend_request: Option<Text>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct RetrySpec {
    #[serde(default)]
    pub(crate) codes: Box<[u16]>,
    pub(crate) attempts: Option<u32>,
    pub(crate) backoff: Option<Text>,
}

fn parents<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<[Reference]>, D::Error> {
    static ALL: Interner<[Reference]> = Interner::new();
    Ok(ALL.get(Vec::deserialize(from)?.into()))
}

fn matches<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<[MatchSpec]>, D::Error> {
    static ALL: Interner<[MatchSpec]> = Interner::new();
    Ok(ALL.get(Vec::deserialize(from)?.into()))
}

impl Spec for RouteSpec {
    fn mentions(&self, own: &Name) -> Vec<(Kind, Name)> {
        let filters = self.rules.iter().flat_map(|rule| &rule.filters);
        let extensions = filters.filter_map(|filter| filter.extension_ref.as_deref());
        data_among(extensions, &[Kind::ConfigMap], own).collect()
    }
}
