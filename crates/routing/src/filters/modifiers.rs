//! Changes to headers and paths by fixed text, which has no variables.

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::fields;
use crate::matching::normal_path;

/// Changes to the headers of a request or a response.
#[derive(Debug, Default)]
pub struct HeaderModifier {
    /// These are removed, before any is set.
    pub remove: Box<[HeaderName]>,
    /// These replace the headers of their names.
    pub set: Box<[(HeaderName, HeaderValue)]>,
    /// These are appended to the headers of their names.
    pub add: Box<[(HeaderName, HeaderValue)]>,
}

impl HeaderModifier {
    /// Makes the changes.
    pub fn apply(&self, headers: &mut HeaderMap) {
        for name in &self.remove {
            headers.remove(name);
        }
        for (name, value) in &self.set {
            if fields::has_room(headers) {
                headers.insert(name, value.clone());
            }
        }
        for (name, value) in &self.add {
            // Many applications read only one line of a header. Only Set-Cookie cannot be a list.
            let separator: &[u8] = if name == COOKIE { b"; " } else { b"," };
            let earlier = fields::joined(headers, name).filter(|_| name != SET_COOKIE);
            let list = earlier.map(|earlier| [&earlier, separator, value.as_bytes()].concat());
            match list.and_then(|list| HeaderValue::try_from(list).ok()) {
                _ if !fields::has_room(headers) => {}
                Some(list) => _ = headers.insert(name, list),
                None => _ = headers.append(name, value.clone()),
            }
        }
    }

    /// The names of the headers that it sets or adds.
    pub fn names(&self) -> impl Iterator<Item = &HeaderName> {
        self.set.iter().chain(&self.add).map(|(name, _)| name)
    }
}

/// A change to a path. The new text is percent-encoded already.
#[derive(Debug, Clone)]
pub enum PathModifier {
    /// The whole path becomes this.
    Full(Box<str>),
    /// A prefix of whole segments is replaced. Neither text ends in a slash, so `/` is empty.
    Prefix {
        /// The prefix, as it is in a normalised path.
        old: Box<str>,
        /// What it becomes.
        new: Box<str>,
    },
}

impl PathModifier {
    /// The new path of a request whose `normal` path was `sent`. What follows a prefix keeps its
    /// spelling, such as `%2F`, unless the prefix itself was sent in another spelling.
    pub fn apply(&self, sent: Option<&[u8]>, normal: &[u8]) -> Vec<u8> {
        let (old, new) = match self {
            Self::Full(path) => return path.as_bytes().to_vec(),
            Self::Prefix { old, new } => (old.as_bytes(), new.as_bytes()),
        };
        let mut path = new.to_vec();
        if let Some(rest @ ([] | [b'/', ..])) = sent.and_then(|sent| sent.strip_prefix(old)) {
            path.extend_from_slice(rest);
        } else {
            normal_path::escape(normal.strip_prefix(old).unwrap_or(normal), &mut path);
        }
        if path.is_empty() {
            path.push(b'/');
        }
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_prefix_neither_doubles_nor_loses_a_slash() {
        for (old, new, sent, expected) in [
            ("/foo", "/xyz", "/foo/bar", "/xyz/bar"),
            ("/foo", "/xyz", "/foo", "/xyz"),
            ("/foo", "/xyz", "/foo/", "/xyz/"),
            ("/foo", "", "/foo/bar", "/bar"),
            ("/foo", "", "/foo", "/"),
            ("", "/foo", "/test", "/foo/test"),
            ("/foo", "/xyz", "/foo/a%2Fb", "/xyz/a%2Fb"),
            ("/foo", "/xyz", "//%66oo/a%20b", "/xyz/a%20b"),
        ] {
            let modifier = PathModifier::Prefix { old: old.into(), new: new.into() };
            let normal = normal_path::normalise(sent.as_bytes()).unwrap();
            let path = modifier.apply(Some(sent.as_bytes()), &normal);
            assert_eq!(String::from_utf8(path).unwrap(), expected, "{sent}");
        }
    }
}
