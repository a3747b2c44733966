//! What all written objects have in common.

use serde_json::{Value, json};

use super::{ConvertError, OWN_NAME};
use crate::objects::{Kind, Name};

pub(super) const GROUP: &str = "gateway.networking.k8s.io";
/// The longest start of a name, which leaves room for a suffix.
const MAX_STEM: usize = 200;

pub(super) fn metadata(name: &Name) -> Value {
    json!({"namespace": name.namespace(), "name": name.name()})
}

/// An object of Gateway API.
pub(super) fn resource(kind: Kind, name: &Name, spec: &Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind.name(), "metadata": metadata(name), "spec": spec})
}

pub(super) fn class(controller: &str) -> Value {
    let spec = json!({"controllerName": controller});
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": "GatewayClass", "metadata": {"name": OWN_NAME}, "spec": spec})
}

/// `fields`, without those that are null or empty lists.
pub(super) fn sparse(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, it| !it.is_null() && it.as_array().is_none_or(|list| !list.is_empty()));
    }
    fields
}

/// The name of a host's objects.
pub(super) fn name_of_host(host: &str) -> String {
    match host.replace("*.", "wildcard--") {
        name if name.is_empty() => "catch-all".to_owned(),
        name if name.len() > MAX_STEM => with_digest(&name, &name),
        name => name,
    }
}

/// `stem` with a digest of `content`. An object that is named so never replaces one that says
/// something else, such as that of a host that was converted earlier.
pub(super) fn with_digest(stem: &str, content: &str) -> String {
    let mut digest = flate2::Crc::new();
    digest.update(content.as_bytes());
    let stem: String = stem.chars().take(MAX_STEM).collect();
    format!("{}-{:08x}", stem.trim_end_matches('.'), digest.sum())
}

/// The namespace that a reference from `from` to `target` names, if any. Its grant is added to `grants`.
pub(super) fn granted<'a>(
    (kind, from): (Kind, &str),
    (target_kind, target): (Kind, &'a Name),
    grants: &mut Vec<Value>,
) -> Option<&'a str> {
    (target.namespace() != from).then(|| {
        let spec = json!({
            "from": [{"group": GROUP, "kind": kind.name(), "namespace": from}],
            "to": [{"group": "", "kind": target_kind.name(), "name": target.name()}],
        });
        let name = target.sibling(&with_digest(target.name(), &spec.to_string()));
        grants.push(resource(Kind::ReferenceGrant, &name, &spec));
        target.namespace()
    })
}

/// `objects` without repeats, since hosts can share ConfigMaps and grants.
pub fn distinct<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut seen = foldhash::HashSet::default();
    objects.into_iter().filter(|it| seen.insert(*it)).collect()
}

/// `objects` as a stream of YAML documents.
pub fn to_yaml(objects: &[&Value]) -> Result<String, ConvertError> {
    let document = |object| serde_saphyr::to_string(object).map(|text| format!("---\n{text}"));
    objects
        .iter()
        .map(document)
        .collect::<Result<_, _>>()
        .map_err(|it| ConvertError::Objects(it.to_string()))
}
