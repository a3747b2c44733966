//! Reading an object's JSON without its `managedFields`.
//!
//! They are most of its bytes, and the API server stores there what a tenant likes: nesting too
//! deep for the parser, or a time that it cannot hold. Either would fail the whole list that the
//! object is in, so they are skipped unparsed.

use std::fmt;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

/// The fields of an object, or of its `metadata`.
pub(crate) struct Lean(Map<String, Value>);

impl Lean {
    /// A string field of the object's `metadata`; empty if it is missing.
    pub(crate) fn metadata(&self, field: &str) -> &str {
        self.0.get("metadata").and_then(|it| it.get(field)?.as_str()).unwrap_or_default()
    }

    /// A string field of the object itself; empty if it is missing.
    pub(crate) fn text(&self, field: &str) -> &str {
        self.0.get(field).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn into_value(self) -> Value {
        self.0.into()
    }

    /// Decodes the object. The error may quote the content of a Secret, so it must not be logged.
    pub(crate) fn decode<K: DeserializeOwned>(self) -> serde_json::Result<K> {
        K::deserialize(self.0)
    }
}

impl<'de> Deserialize<'de> for Lean {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Map::new()))
    }
}

impl<'de> Visitor<'de> for Lean {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "managedFields" => _ = fields.next_value::<IgnoredAny>()?,
                "metadata" => _ = self.0.insert(key, fields.next_value::<Self>()?.0.into()),
                _ => _ = self.0.insert(key, fields.next_value()?),
            }
        }
        Ok(self)
    }
}
