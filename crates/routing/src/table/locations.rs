//! nginx-style `location` blocks, and how they compete with a host's rules, in nginx's order.

use std::sync::Arc;

use super::Rule;
use crate::matching::{Pattern, SearchBudget, TooCostly};

pub use crate::matching::Matcher;

/// A rule that was declared as an nginx-style `location` block.
#[derive(Debug, Clone)]
pub struct Location {
    /// Which paths it takes.
    pub matcher: Matcher,
    /// How they are treated. It has no backend.
    pub rule: Arc<Rule>,
}

/// How a host's own rule matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    Exact,
    /// By a prefix of this length.
    Prefix(usize),
    Pattern,
}

/// The outcome of a search.
#[derive(Debug, Clone, Copy)]
pub(super) struct Winner<'a> {
    /// What serves the path.
    pub(super) rule: &'a Arc<Rule>,
    /// The location's pattern, whose groups become `$1` and so on.
    pub(super) pattern: Option<&'a Pattern>,
    /// No regex location of an enclosing level can override this match.
    is_final: bool,
}

/// Whether `rule` is one of `locations`, or lies inside one.
pub(crate) fn contain(locations: &[Location], rule: &Arc<Rule>) -> bool {
    locations.iter().any(|it| Arc::ptr_eq(&it.rule, rule) || contain(&it.rule.locations, rule))
}

/// The winner among `locations` and the host's `own` rule.
pub(super) fn search<'a>(
    locations: &'a [Location],
    own: Option<(&'a Arc<Rule>, Rank)>,
    path: &[u8],
    budget: &SearchBudget,
) -> Result<Option<Winner<'a>>, TooCostly> {
    let enter = |rule: &'a Arc<Rule>, pattern: Option<&'a Pattern>, is_final: bool| {
        let inner = search(&rule.locations, None, path, budget)?;
        let inner = inner.map(|inner| Winner {
            pattern: inner.pattern.or(pattern),
            is_final: is_final || inner.is_final,
            ..inner
        });
        Ok(Some(inner.unwrap_or(Winner { rule, pattern, is_final })))
    };
    let own_if = |rank| own.filter(|(_, own_rank)| *own_rank == rank).map(|(rule, _)| rule);
    let is_exact = |location: &&Location| matches!(&location.matcher, Matcher::Exact(text) if text.as_bytes() == path);
    if let Some(rule) =
        locations.iter().find(is_exact).map(|location| &location.rule).or(own_if(Rank::Exact))
    {
        return enter(rule, None, true);
    }
    let prefixes = locations.iter().filter_map(|location| match &location.matcher {
        Matcher::Prefix(text) | Matcher::FirmPrefix(text) if path.starts_with(text.as_bytes()) => {
            Some((text.len(), &location.rule, matches!(location.matcher, Matcher::FirmPrefix(_))))
        }
        _ => None,
    });
    let own_prefix = own.and_then(|(rule, rank)| {
        if let Rank::Prefix(length) = rank { Some((length, rule, false)) } else { None }
    });
    let longest = own_prefix.into_iter().chain(prefixes).max_by_key(|(length, ..)| *length);
    let by_prefix = longest.map(|(_, rule, _)| enter(rule, None, false)).transpose()?.flatten();
    if by_prefix.is_some_and(|winner| winner.is_final)
        || longest.is_some_and(|(.., is_firm)| is_firm)
    {
        return Ok(by_prefix);
    }
    for location in locations {
        if let Matcher::Pattern(pattern) = &location.matcher
            && pattern.is_match(path, budget)?
        {
            return enter(&location.rule, Some(pattern), true);
        }
    }
    own_if(Rank::Pattern).map_or(Ok(by_prefix), |rule| enter(rule, None, true))
}
