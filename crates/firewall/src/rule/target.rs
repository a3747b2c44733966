//! Targets, which select values from a variable.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use super::Context;
use super::variable::{List, Source, XML_ATTRIBUTES, XML_TEXT, variable};
use crate::bytes::ByteSet;
use crate::pattern::Pattern;

/// A name in a collection, prepared for lookups that ignore letter case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) hash: u64,
    pub(crate) lower: Arc<[u8]>,
    /// As it was written, if that is not in lower case.
    pub(crate) written: Option<Arc<[u8]>>,
    pub(crate) bytes: ByteSet,
}

impl Key {
    pub(crate) fn new(name: &[u8]) -> Self {
        static HASHER: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);
        let lower: Arc<[u8]> = name.to_ascii_lowercase().into();
        let written = (*lower != *name).then(|| name.into());
        Self { hash: HASHER.hash_one(&lower), lower, written, bytes: ByteSet::of(name) }
    }
}

/// Which of a collection's names a target means.
#[derive(Debug, Clone)]
pub(crate) enum Selector {
    All,
    Named(Key),
    Matching(Arc<Pattern>),
}

/// A variable or a part of one, such as `ARGS:id`, `&FILES` or `!REQUEST_COOKIES:/^_ga/`.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) name: &'static str,
    pub(crate) source: Source,
    pub(crate) selector: Selector,
    /// It stands for the number of values.
    pub(crate) is_count: bool,
    pub(crate) is_exclusion: bool,
}

impl Target {
    /// The variable `name`, or its member `key`.
    pub(crate) fn plain(name: &str, key: Option<&str>) -> Result<Self, String> {
        let (name, source) = variable(name)?;
        if key.is_some() && matches!(source, Source::Scalar(_) | Source::Computed(_)) {
            return Err(format!("the variable {name} has no members"));
        }
        if source == Source::Values(List::Xml)
            && key.is_some_and(|path| path != XML_TEXT && path != XML_ATTRIBUTES)
        {
            return Err(format!("of XPath, only {XML_TEXT} and {XML_ATTRIBUTES} are supported"));
        }
        let selector = key.map_or(Selector::All, |key| Selector::Named(Key::new(key.as_bytes())));
        Ok(Self { name, source, selector, is_count: false, is_exclusion: false })
    }

    /// Parses targets that are joined by `|` or commas.
    pub(crate) fn list(mut text: &str, context: &mut Context<'_>) -> Result<Vec<Self>, String> {
        let mut all = Vec::new();
        while !text.is_empty() {
            let (target, rest) = Self::first(text, context)?;
            all.push(target);
            text = rest.trim_start_matches(['|', ',', ' ', '\t']);
        }
        if all.is_empty() { Err("no variable is named".to_owned()) } else { Ok(all) }
    }

    fn first<'a>(text: &'a str, context: &mut Context<'_>) -> Result<(Self, &'a str), String> {
        let text = text.trim_start();
        let (is_exclusion, is_count) = (text.starts_with('!'), text.starts_with('&'));
        let text = text.strip_prefix(['!', '&']).unwrap_or(text);
        let (name, rest) = text.split_at(text.find([':', '.', '|', ',']).unwrap_or(text.len()));
        let (key, rest) = match rest.strip_prefix([':', '.']) {
            None => (None, rest),
            Some(start) => {
                let (key, rest) = split_key(start, name.eq_ignore_ascii_case("XML"))?;
                (Some(key), rest)
            }
        };
        let mut target = Self { is_count, is_exclusion, ..Self::plain(name.trim(), key)? };
        if let Some(pattern) = key.and_then(|key| key.strip_prefix('/')?.strip_suffix('/')) {
            target.selector =
                Selector::Matching(Arc::new(context.pattern(&format!("(?i){pattern}"))?));
        }
        Ok((target, rest))
    }

    /// Whether both name the same variable, or the same member of it.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.source == other.source
            && match (&self.selector, &other.selector) {
                (Selector::All, Selector::All) => true,
                (Selector::Named(ours), Selector::Named(theirs)) => ours.lower == theirs.lower,
                _ => false,
            }
    }
}

/// The key that `text` starts with, and the rest. One in quotes or slashes may contain separators.
fn split_key(text: &str, is_xpath: bool) -> Result<(&str, &str), String> {
    if let Some(quoted) = text.strip_prefix('\'') {
        return quoted.split_once('\'').ok_or_else(|| "a variable has no closing quote".to_owned());
    }
    let mut ends = text.match_indices(['|', ',']).map(|(at, _)| at).chain([text.len()]);
    let is_pattern = text.starts_with('/') && !is_xpath;
    let is_closed = |key: &str| key.len() > 1 && key.ends_with('/') && !key.ends_with("\\/");
    let end = ends.find(|end| !is_pattern || is_closed(text.split_at(*end).0.trim_end()));
    match end.map(|end| text.split_at(end)) {
        Some(("", _)) => Err("a variable has an empty name after its colon".to_owned()),
        Some((key, rest)) if !key.trim_end().contains(' ') || is_pattern => {
            Ok((key.trim_end(), rest))
        }
        Some((key, _)) => Err(format!("the name {key:?} has a space, and needs single quotes")),
        None => Err("a variable's pattern has no closing slash".to_owned()),
    }
}
