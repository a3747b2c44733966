//! Finding the rule of a normalised path within one host.

use std::collections::BTreeMap;

use super::by_text::TextIndex;
use super::plain_paths::PlainIndex;
use super::{Matcher, PathType, Pattern, SearchBudget, TooCostly};

/// The rules of a host, indexed by path.
#[derive(Debug)]
pub struct Paths<T> {
    /// The rules in the order in which they were given, without the fallback.
    rules: Box<[T]>,
    index: Index,
    fallback: T,
}

#[derive(Debug)]
enum Index {
    Plain {
        /// The first candidate for each path, as a position in `rules`.
        first: PlainIndex,
        /// For each rule with conditions, the candidate that is tried if they do not hold.
        next: BTreeMap<usize, usize>,
        between: Option<Box<Between>>,
    },
    /// One pattern for each rule.
    Patterns(Box<[Pattern]>),
    Text(Box<TextIndex>),
}

/// Patterns that are tried after the exact paths and before the prefixes.
#[derive(Debug)]
struct Between {
    /// How many rules, from the first on, have exact paths.
    exact: usize,
    /// One for each of the last rules.
    patterns: Box<[Pattern]>,
}

impl<T> Paths<T> {
    /// Literal, case-sensitive paths: an exact match wins, then the longest prefix. Of equal paths
    /// the first wins. A rule that `has_conditions` may leave a request to the next in that order,
    /// and `fallback` serves what none takes.
    pub fn plain(
        rules: Vec<(&str, PathType, T)>,
        fallback: T,
        has_conditions: impl Fn(&T) -> bool,
    ) -> Self {
        let paths: Vec<_> = rules.iter().map(|(path, kind, _)| (*path, *kind)).collect();
        let first = PlainIndex::of(&paths);
        let index = Index::Plain { first, next: successors(&rules, has_conditions), between: None };
        Self { rules: rules.into_iter().map(|(.., rule)| rule).collect(), index, fallback }
    }

    /// As [`Self::plain`], with `patterns` that are tried in order after the exact paths, and before
    /// the prefixes.
    pub fn mixed(
        mut rules: Vec<(&str, PathType, T)>,
        patterns: Vec<(Pattern, T)>,
        fallback: T,
        has_conditions: impl Fn(&T) -> bool,
    ) -> Self {
        rules.sort_by_key(|(_, kind, _)| *kind);
        let exact = rules.partition_point(|(_, kind, _)| *kind == PathType::Exact);
        let mut paths = Self::plain(rules, fallback, has_conditions);
        if let Index::Plain { between, .. } = &mut paths.index
            && !patterns.is_empty()
        {
            let (patterns, rules): (Vec<_>, Vec<_>) = patterns.into_iter().unzip();
            *between = Some(Box::new(Between { exact, patterns: patterns.into() }));
            paths.rules = std::mem::take(&mut paths.rules).into_iter().chain(rules).collect();
        }
        paths
    }

    /// Whether the rule at this position in [`Self::rules`] is matched by a pattern.
    pub fn is_pattern(&self, position: usize) -> bool {
        match &self.index {
            Index::Plain { between, .. } => {
                between.as_ref().is_some_and(|it| position + it.patterns.len() >= self.rules.len())
            }
            Index::Patterns(_) => true,
            Index::Text(index) => index.is_pattern(position),
        }
    }

    /// Patterns, of which the first to match wins. `fallback` serves what none takes.
    pub fn patterns(rules: Vec<(Pattern, T)>, fallback: T) -> Self {
        let (patterns, rules): (Vec<_>, Vec<_>) = rules.into_iter().unzip();
        Self { rules: rules.into(), index: Index::Patterns(patterns.into()), fallback }
    }

    /// Paths that compete as nginx's locations do. Each has rules that are tried in order, and
    /// `fallback` serves what none of the winner's takes.
    pub fn by_text(paths: Vec<(Matcher, Vec<T>)>, fallback: T) -> Self {
        let (mut index, mut rules) = (TextIndex::default(), Vec::new());
        for (matcher, own) in paths {
            index.add(matcher, rules.len()..rules.len() + own.len());
            rules.extend(own);
        }
        Self { rules: rules.into(), index: Index::Text(Box::new(index)), fallback }
    }

    /// Whether the paths are regular expressions.
    pub fn are_patterns(&self) -> bool {
        matches!(self.index, Index::Patterns(_))
    }

    /// The patterns of the last of [`Self::rules`], in the same order; none after [`Self::by_text`].
    pub fn listed_patterns(&self) -> &[Pattern] {
        match &self.index {
            Index::Plain { between, .. } => between.as_ref().map_or(&[], |it| &it.patterns),
            Index::Patterns(patterns) => patterns,
            Index::Text(_) => &[],
        }
    }

    /// The rules that have a path.
    pub fn rules(&self) -> &[T] {
        &self.rules
    }

    /// The rule for what nothing else takes. It may be one of [`Self::rules`] too.
    pub fn fallback(&self) -> &T {
        &self.fallback
    }

    /// The rules that have a path, and then the fallback.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.rules.iter().chain([&self.fallback])
    }

    /// The first rule that matches a normalised path and whose conditions hold. A pattern that is
    /// too costly to evaluate counts as a miss, and its rule is added to `given_up`.
    pub fn find<'a>(
        &'a self,
        path: &[u8],
        budget: &SearchBudget,
        mut conditions_hold: impl FnMut(&T) -> Result<bool, TooCostly>,
        given_up: &mut Vec<&'a T>,
    ) -> Result<&'a T, TooCostly> {
        let (mut candidate, next, exact, patterns) = match &self.index {
            Index::Plain { first, next, between } => {
                let (exact, patterns) =
                    between.as_ref().map_or((usize::MAX, &[][..]), |it| (it.exact, &it.patterns));
                (first.find(path), Some(next), exact, patterns)
            }
            Index::Patterns(patterns) => (None, None, 0, &**patterns),
            Index::Text(index) => {
                let of = |positions| self.rules.get(positions).unwrap_or_default();
                for rule in of(index.find(path, budget, |costly| given_up.extend(of(costly)))) {
                    if conditions_hold(rule)? {
                        return Ok(rule);
                    }
                }
                return Ok(&self.fallback);
            }
        };
        let mut patterns =
            patterns.iter().zip(self.rules.iter().skip(self.rules.len() - patterns.len()));
        loop {
            if candidate.is_none_or(|at| at >= exact) {
                for (pattern, rule) in patterns.by_ref() {
                    match pattern.is_match(path, budget) {
                        Ok(true) if conditions_hold(rule)? => return Ok(rule),
                        Ok(_) => {}
                        Err(TooCostly) => given_up.push(rule),
                    }
                }
            }
            let Some((at, rule)) = candidate.and_then(|at| Some((at, self.rules.get(at)?))) else {
                return Ok(&self.fallback);
            };
            if conditions_hold(rule)? {
                return Ok(rule);
            }
            candidate = next.and_then(|next| next.get(&at)).copied();
        }
    }
}

/// For each rule with conditions: the next rule with the same path and type, or else the first of
/// the longest prefix that covers all of its paths. So a failed condition needs no second search.
fn successors<T>(
    rules: &[(&str, PathType, T)],
    has_conditions: impl Fn(&T) -> bool,
) -> BTreeMap<usize, usize> {
    let mut next = BTreeMap::new();
    if !rules.iter().any(|(.., rule)| has_conditions(rule)) {
        return next;
    }
    let mut first = BTreeMap::new();
    for (position, (path, kind, rule)) in rules.iter().enumerate().rev() {
        let later = first.insert((*path, *kind), position);
        next.extend(later.filter(|_| has_conditions(rule)).map(|later| (position, later)));
    }
    for (position, (path, kind, rule)) in rules.iter().enumerate() {
        if has_conditions(rule) && !next.contains_key(&position) {
            let slashes = path.rmatch_indices('/').flat_map(|(at, _)| [at + 1, at]);
            let ends = [path.len()].into_iter().chain(slashes);
            let mut wider = ends.filter(|&end| end < path.len() || *kind == PathType::Exact);
            let found = wider.find_map(|end| first.get(&(path.get(..end)?, PathType::Prefix)));
            next.extend(found.map(|found| (position, *found)));
        }
    }
    next
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A rule's position, and whether its conditions hold, if it has any.
    type Sample = (usize, Option<bool>);

    const FALLBACK: Sample = (usize::MAX, None);

    /// The order as the manual states it, without a tree.
    fn by_the_rules(rules: &[(&str, PathType, Sample)], path: &[u8]) -> Sample {
        let matches = |(text, kind, (_, holds)): &&(&str, PathType, Sample)| {
            let covers = |rest: &[u8]| {
                rest.is_empty()
                    || (*kind == PathType::Prefix && (text.ends_with('/') || rest[0] == b'/'))
            };
            *holds != Some(false) && path.strip_prefix(text.as_bytes()).is_some_and(covers)
        };
        let best =
            rules.iter().filter(matches).min_by_key(|it| (it.1, std::cmp::Reverse(it.0.len())));
        best.map_or(FALLBACK, |rule| rule.2)
    }

    fn find(rules: Vec<(&str, PathType, Sample)>, path: &[u8]) -> Sample {
        let paths = Paths::plain(rules, FALLBACK, |rule| rule.1.is_some());
        *paths
            .find(path, &SearchBudget::default(), |rule| Ok(rule.1 != Some(false)), &mut Vec::new())
            .unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4000))]

        #[test]
        fn the_index_agrees_with_the_rules(
            rules in prop::collection::vec(("/|(/(a|b)){1,2}/?|(/(a|b|ab|é|\\{a\\}|\\{|\\*)){1,3}/?", any::<bool>(), any::<Option<bool>>()), 0..16),
            path in prop::string::bytes_regex("/|(/(a|b)){1,3}/?|(/(a|b|ab|é|\\{a\\}|\\{|\\*|(?-u:\\xc3))){1,4}/?").unwrap(),
        ) {
            let kind = |exact| if exact { PathType::Exact } else { PathType::Prefix };
            let rules: Vec<_> = rules.iter().enumerate().map(|(n, (path, exact, holds))| (&**path, kind(*exact), (n, *holds))).collect();
            prop_assert_eq!(find(rules.clone(), &path), by_the_rules(&rules, &path));
        }
    }

    #[test]
    fn many_braces_are_only_text() {
        let path = "/{a}".repeat(100);
        let rules = vec![(&*path, PathType::Prefix, (1, None)); 20];
        assert_eq!(find(rules.clone(), path.as_bytes()), (1, None));
        assert_eq!(find(rules, "/x".repeat(100).as_bytes()), FALLBACK);
    }
}
