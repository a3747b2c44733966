//! Matching paths as nginx's locations do: a prefix is text, and not a number of whole segments.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use super::{Pattern, SearchBudget, TooCostly};

/// Which paths one of nginx's locations takes.
#[derive(Debug, Clone)]
pub enum Matcher {
    /// This very path, before all else.
    Exact(Box<str>),
    /// Paths that start with this text, if it is the longest such and no pattern matches.
    Prefix(Box<str>),
    /// Paths that start with this text, if it is the longest such, even if a pattern matches. This
    /// is nginx's `^~`.
    FirmPrefix(Box<str>),
    /// Paths that match, if no earlier pattern does.
    Pattern(Pattern),
    /// No path. An error page reaches it by this name, with its `@`.
    Named(Box<str>),
}

impl Matcher {
    /// Its path, unless it is a pattern or a name.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Exact(text) | Self::Prefix(text) | Self::FirmPrefix(text) => Some(text),
            Self::Pattern(_) | Self::Named(_) => None,
        }
    }
}

/// The positions of the rules of each path. Of two equal paths the first counts.
#[derive(Debug, Default)]
pub(super) struct TextIndex {
    exact: BTreeMap<Box<[u8]>, Range<usize>>,
    /// Each with whether it wins over the patterns.
    prefixes: BTreeMap<Box<[u8]>, (Range<usize>, bool)>,
    patterns: Vec<(Pattern, Range<usize>)>,
}

impl TextIndex {
    pub(super) fn add(&mut self, matcher: Matcher, rules: Range<usize>) {
        let is_firm = matches!(matcher, Matcher::FirmPrefix(_));
        match matcher {
            Matcher::Exact(text) => _ = self.exact.entry(text.into()).or_insert(rules),
            Matcher::Prefix(text) | Matcher::FirmPrefix(text) => {
                self.prefixes.entry(text.into()).or_insert((rules, is_firm));
            }
            Matcher::Pattern(pattern) => self.patterns.push((pattern, rules)),
            Matcher::Named(_) => {}
        }
    }

    pub(super) fn is_pattern(&self, position: usize) -> bool {
        let at = self.patterns.partition_point(|(_, rules)| rules.end <= position);
        self.patterns.get(at).is_some_and(|(_, rules)| rules.contains(&position))
    }

    /// The rules of `path`. `give_up` gets those of each pattern that is too costly to evaluate.
    pub(super) fn find(
        &self,
        path: &[u8],
        budget: &SearchBudget,
        mut give_up: impl FnMut(Range<usize>),
    ) -> Range<usize> {
        if let Some(rules) = self.exact.get(path) {
            return rules.clone();
        }
        let (by_prefix, is_firm) = self.longest_prefix(path).cloned().unwrap_or_default();
        for (pattern, rules) in self.patterns.iter().filter(|_| !is_firm) {
            match pattern.is_match(path, budget) {
                Ok(true) => return rules.clone(),
                Ok(false) => {}
                Err(TooCostly) => give_up(rules.clone()),
            }
        }
        by_prefix
    }

    fn longest_prefix(&self, mut path: &[u8]) -> Option<&(Range<usize>, bool)> {
        // If the last key up to `path` is no prefix of it, the longest is a prefix of both.
        loop {
            let up_to_path = (Bound::Unbounded, Bound::Included(path));
            let (key, found) = self.prefixes.range::<[u8], _>(up_to_path).next_back()?;
            if path.starts_with(key) {
                return Some(found);
            }
            path = path.get(..key.iter().zip(path).take_while(|(a, b)| a == b).count())?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_is_found_past_keys_that_only_start_alike() {
        let mut index = TextIndex::default();
        for (at, text) in ["/", "/tea", "/tea/a", "/tea/b/x", "/teapot"].into_iter().enumerate() {
            index.add(Matcher::Prefix(text.into()), at..at + 1);
        }
        for (path, at) in
            [("/tea/c", 1), ("/teaz", 1), ("/teapots", 4), ("/te", 0), ("/z", 0), ("/tea/ab", 2)]
        {
            assert_eq!(
                index.find(path.as_bytes(), &SearchBudget::default(), drop),
                at..at + 1,
                "{path}"
            );
        }
    }
}
