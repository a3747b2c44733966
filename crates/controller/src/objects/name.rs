//! The full name of an object, and references to objects.

use std::fmt;
use std::sync::Arc;

use hawsepipe_routing::table::StreamOrigin;

use super::Kind;

/// `namespace/name`. Names sort as that text does, which is how ties in age are broken.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(Arc<str>);

impl Name {
    /// The object called `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    /// The object called `name` in the same namespace.
    #[must_use]
    pub fn sibling(&self, name: &str) -> Self {
        // An Ingress and its Service often have the same name, which is then stored once.
        if name == self.name() { self.clone() } else { Self::new(self.namespace(), name) }
    }

    /// The part before the slash.
    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    /// The part after the slash.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }

    /// Whether `text` is a DNS subdomain, as the name of most objects must be.
    pub(crate) fn is_valid(text: &str) -> bool {
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        text.len() <= 253 && text.split('.').all(is_label)
    }

    /// The whole text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_debug().fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An object of some kind.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectRef {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace and name.
    pub name: Name,
}

impl ObjectRef {
    /// The object of this kind that is called `name`.
    pub fn new(kind: Kind, name: &Name) -> Self {
        Self { kind, name: name.clone() }
    }
}

impl From<&ObjectRef> for StreamOrigin {
    fn from(ObjectRef { kind, name }: &ObjectRef) -> Self {
        Self { kind: kind.name(), namespace: name.namespace().into(), name: name.name().into() }
    }
}
