//! Custom resources, whose definitions (CRDs) a cluster may or may not have.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::observed::Observed;
use super::{Kind, Name, Object, ObjectRef};

/// A custom resource.
#[derive(Debug, PartialEq)]
pub(crate) struct Resource<S> {
    pub(crate) meta: Meta,
    pub(crate) spec: S,
}

/// What every custom resource has.
#[derive(Debug, PartialEq)]
pub struct Meta {
    /// Its kind and name.
    pub object: ObjectRef,
    /// The version of its kind that it was read in, such as `v1`.
    pub(crate) api_version: &'static str,
    pub(crate) uid: Option<Box<str>>,
    /// When it was created, in Unix seconds. Without a `creationTimestamp` it counts as the youngest.
    pub(crate) created: i64,
    pub(crate) generation: i64,
    /// A hash of its spec, which is the same on every replica.
    pub(crate) digest: u64,
    /// Its labels, if it is of a kind that routes select by them.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) observed: Observed,
}

impl Meta {
    pub(crate) fn age(&self) -> Age {
        Age { created: self.created, name: self.object.name.clone(), kind: self.object.kind }
    }
}

/// A resource, as a key by which the older comes first, and then the alphabetically first.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Age {
    pub(crate) created: i64,
    pub(crate) name: Name,
    pub(crate) kind: Kind,
}

impl Age {
    pub(crate) fn object(&self) -> ObjectRef {
        ObjectRef::new(self.kind, &self.name)
    }
}

/// The `spec` of a custom resource, reduced to what routing reads.
pub(crate) trait Spec:
    DeserializeOwned + fmt::Debug + PartialEq + Send + Sync + 'static
{
    /// The Secrets and ConfigMaps that the resource called `own` names.
    fn mentions(&self, _own: &Name) -> Vec<(Kind, Name)> {
        Vec::new()
    }
}

/// A custom resource of any kind.
pub trait AnyResource: Any + fmt::Debug + Send + Sync {
    /// Its metadata.
    fn meta(&self) -> &Meta;
    /// The Secrets and ConfigMaps that it names.
    fn mentions(&self) -> Vec<(Kind, Name)>;
    /// Whether `other` is the same, but for its status.
    fn equals(&self, other: &dyn AnyResource) -> bool;
}

impl<S: Spec> AnyResource for Resource<S> {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn mentions(&self) -> Vec<(Kind, Name)> {
        self.spec.mentions(&self.meta.object.name)
    }

    fn equals(&self, other: &dyn AnyResource) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}

impl PartialEq for dyn AnyResource {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

/// A kind of custom resource.
#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) kind: Kind,
    /// The kind, as objects spell it.
    pub(crate) name: &'static str,
    pub(crate) group: &'static str,
    pub(crate) plural: &'static str,
    /// The versions that are read, the preferred one first.
    pub(crate) versions: &'static [&'static str],
    pub(crate) is_namespaced: bool,
    /// [`decode`] for its spec.
    pub(crate) decode: Decode,
}

type Decode = fn(Kind, Value, &mut dyn FnMut(String)) -> Result<(Name, Object), Undecodable>;

/// A value that does not fit its field, and the path of that field.
pub(crate) type Undecodable = serde_path_to_error::Error<serde_json::Error>;

impl Definition {
    /// Every kind of custom resource that is read.
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        super::gateway::DEFINITIONS.iter().chain(super::f5::DEFINITIONS)
    }

    pub(crate) fn of(kind: Kind) -> Option<&'static Self> {
        Self::all().find(|definition| definition.kind == kind)
    }

    /// The definition of an object with this `kind` and `apiVersion`, in any letter case and of any
    /// version. A namesake in another API group, such as Istio's Gateway, has none.
    pub(crate) fn find(kind: &str, api_version: Option<&str>) -> Option<&'static Self> {
        let group = api_version.and_then(|it| it.split_once('/')).map(|(group, _)| group);
        Self::all().find(|it| {
            it.name.eq_ignore_ascii_case(kind)
                && group.is_none_or(|group| it.group.eq_ignore_ascii_case(group))
        })
    }

    /// The preferred `apiVersion`.
    pub(crate) fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.versions.first().unwrap_or(&"v1"))
    }

    /// The URL path of its objects in one namespace, or in all.
    pub(crate) fn path(&self, version: &str, namespace: Option<&str>) -> String {
        let scope = namespace.filter(|_| self.is_namespaced).map(|it| format!("namespaces/{it}/"));
        format!("/apis/{}/{version}/{}{}", self.group, scope.unwrap_or_default(), self.plural)
    }

    /// Reduces a whole object. `note_unknown` gets the path of each field that is not known.
    pub(crate) fn reduce(
        &self,
        document: Value,
        note_unknown: &mut dyn FnMut(String),
    ) -> Result<(Name, Object), Undecodable> {
        (self.decode)(self.kind, document, note_unknown)
    }
}

/// Reduces a whole object whose spec is `S`.
pub(super) fn decode<S: Spec>(
    kind: Kind,
    mut document: Value,
    note_unknown: &mut dyn FnMut(String),
) -> Result<(Name, Object), Undecodable> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Whole<S> {
        api_version: Option<String>,
        #[serde(rename = "kind")]
        _kind: Option<String>,
        metadata: ObjectMeta,
        spec: S,
        status: Option<Value>,
    }
    drop_nulls(&mut document);
    let digest = foldhash::quality::FixedState::default().hash_one(document.get("spec"));
    let mut note = |path: serde_ignored::Path<'_>| note_unknown(path.to_string());
    let Whole::<S> { api_version, metadata, spec, status, .. } =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(document, &mut note))?;
    let namespace = match metadata.namespace.as_deref() {
        _ if Definition::of(kind).is_some_and(|it| !it.is_namespaced) => "",
        None | Some("") => "default",
        Some(namespace) => namespace,
    };
    let name = Name::new(namespace, metadata.name.as_deref().unwrap_or_default());
    let version = metadata.resource_version.unwrap_or_default();
    let versions = Definition::of(kind).map_or(&[][..], |definition| definition.versions);
    let is_written = |it: &&&str| {
        api_version.as_ref().is_some_and(|written| written.rsplit('/').next() == Some(**it))
    };
    let meta = Meta {
        api_version: versions.iter().find(is_written).or(versions.first()).unwrap_or(&""),
        object: ObjectRef::new(kind, &name),
        uid: metadata.uid.map(Box::from),
        created: metadata.creation_timestamp.map_or(i64::MAX, |time| time.0.as_second()),
        labels: metadata.labels.filter(|_| kind == Kind::VirtualServerRoute).unwrap_or_default(),
        generation: metadata.generation.unwrap_or_default(),
        digest,
        observed: Observed::new(&version, status.as_ref()),
    };
    Ok((name, Object::Resource(Arc::new(Resource { meta, spec }))))
}

/// Removes the fields without a value, as the API server does before it applies defaults.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
