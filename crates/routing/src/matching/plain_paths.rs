//! Finding the best of some literal paths: an exact match, or else the longest prefix.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Up to this many paths are tried in turn. That is as fast as a tree, which takes a kilobyte for two paths.
const MAX_LISTED: usize = 6;

/// How a plain rule matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PathType {
    /// The path itself.
    Exact,
    /// The path and all below it, by whole segments.
    Prefix,
}

/// The position of each path. Of equal paths the first wins.
#[derive(Debug)]
pub(super) enum PlainIndex {
    /// In the order of precedence.
    List(Box<[(Box<str>, PathType, usize)]>),
    Tree(Box<matchit::Router<usize>>),
}

impl PlainIndex {
    pub(super) fn of(paths: &[(&str, PathType)]) -> Self {
        if paths.len() > MAX_LISTED {
            return Self::Tree(Box::new(tree(paths)));
        }
        let mut list: Box<[(Box<str>, _, _)]> =
            paths.iter().zip(0..).map(|(&(text, kind), at)| (text.into(), kind, at)).collect();
        list.sort_unstable_by_key(|(text, kind, at)| (*kind, Reverse(text.len()), *at));
        Self::List(list)
    }

    pub(super) fn find(&self, path: &[u8]) -> Option<usize> {
        match self {
            Self::List(list) => list.iter().find_map(|(text, kind, position)| {
                let Some(next) = path.strip_prefix(text.as_bytes())?.first() else {
                    return Some(*position);
                };
                let is_below = *next == b'/' || text.ends_with('/');
                (*kind == PathType::Prefix && is_below).then_some(*position)
            }),
            Self::Tree(tree) => tree.at(&key(path)).ok().map(|found| *found.value),
        }
    }
}

fn tree(paths: &[(&str, PathType)]) -> matchit::Router<usize> {
    // matchit rejects duplicate keys, so precedence is settled here: the first rule keeps a key.
    let mut keys = BTreeMap::new();
    let mut claim = |key: String, position| _ = keys.entry(key).or_insert(position);
    let of_type = |wanted| paths.iter().enumerate().filter(move |(_, path)| path.1 == wanted);
    for (position, (path, _)) in of_type(PathType::Exact) {
        claim(key(path.as_bytes()).into(), position);
    }
    for with_slash in [true, false] {
        for (position, (path, _)) in of_type(PathType::Prefix) {
            if path.ends_with('/') == with_slash {
                let path = key(path.as_bytes());
                let stem = path.strip_suffix('/').unwrap_or(&path);
                claim(format!("{stem}/"), position);
                claim(format!("{stem}/{{*rest}}"), position);
                claim(path.into(), position);
            }
        }
    }
    let mut tree = matchit::Router::new();
    for (key, position) in keys {
        let inserted = tree.insert(key, position);
        debug_assert!(inserted.is_ok(), "keys are distinct and free of parameters");
    }
    // matchit's nodes have capacity for four children and mostly hold one. Cloning shrinks them.
    tree.clone()
}

/// A path as matchit may see it, for rules and requests alike. matchit wants UTF-8 and gives braces
/// a meaning, so each brace and each byte outside ASCII becomes NUL and a character of its own.
fn key(path: &[u8]) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii() && !matches!(byte, 0 | b'{' | b'}');
    if path.iter().all(|&byte| is_plain(byte))
        && let Ok(text) = str::from_utf8(path)
    {
        return Cow::Borrowed(text);
    }
    let mut key = String::with_capacity(path.len() * 3);
    for &byte in path {
        if is_plain(byte) {
            key.push(byte.into());
        } else {
            key.extend(['\0', (b'a' + (byte >> 4)).into(), (b'a' + (byte & 15)).into()]);
        }
    }
    Cow::Owned(key)
}
