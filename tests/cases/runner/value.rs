//! The scalar shapes of the case format.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use fancy_regex::Regex;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A string, which may be written as a whole number.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Text(String);

impl TryFrom<Value> for Text {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            other => Err(format!("expected a string, got {other}; quote it")),
        }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The values of a header to send: one, a list, or null for none.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Values(pub(crate) Vec<String>);

impl TryFrom<Value> for Values {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let items = match value {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            one => vec![one],
        };
        let text = |item| Text::try_from(item).map(|text| text.0);
        items.into_iter().map(text).collect::<Result<_, _>>().map(Self)
    }
}

/// What a value must be like.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Pattern {
    Absent,
    Equal(Text),
    /// Kept as text, because it need not compile until its placeholders are filled.
    Regex(String),
    /// For a header, its values one by one; for anything else, the values allowed.
    List(Vec<Pattern>),
}

impl Pattern {
    pub(crate) fn matches(&self, value: Option<&str>) -> bool {
        match (self, value) {
            (Self::List(patterns), _) => patterns.iter().any(|pattern| pattern.matches(value)),
            (Self::Absent, _) | (_, None) => matches!((self, value), (Self::Absent, None)),
            (Self::Equal(text), Some(value)) => **text == *value,
            (Self::Regex(regex), Some(value)) => {
                Regex::new(regex).unwrap().is_match(value).unwrap()
            }
        }
    }
}

impl TryFrom<Value> for Pattern {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Null => Ok(Self::Absent),
            Value::Array(items) => {
                items.into_iter().map(Self::try_from).collect::<Result<_, _>>().map(Self::List)
            }
            Value::Object(map) => match map.get("regex") {
                Some(Value::String(regex)) if map.len() == 1 => Ok(Self::Regex(regex.clone())),
                _ => Err("expected {regex: ...}".into()),
            },
            scalar => Text::try_from(scalar).map(Self::Equal),
        }
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => write!(formatter, "nothing"),
            Self::Equal(text) => write!(formatter, "{:?}", &**text),
            Self::Regex(regex) => write!(formatter, "/{regex}/"),
            Self::List(patterns) => patterns.fmt(formatter),
        }
    }
}

/// Reads an optional key for which null is a value, and not the same as leaving the key out.
pub(crate) fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

/// A mapping in the order in which it is written, which decides the age of Ingresses.
pub(crate) struct Ordered<T>(pub(crate) Vec<(String, T)>);

impl<T> Ordered<T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Entries(PhantomData))
    }
}

struct Entries<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
    type Value = Ordered<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Ordered<T>, A::Error> {
        let mut entries = Vec::new();
        while let Some((Text(key), value)) = map.next_entry()? {
            entries.push((key, value));
        }
        Ok(Ordered(entries))
    }
}
