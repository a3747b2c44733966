//! Regular expressions in PCRE's dialect, on bytes, with bounded work.
//!
//! `regex` runs whatever it accepts, in linear time. Lookaround, backreferences and a literal `{`
//! go to `fancy-regex`, whose backtracking is capped. Those, and patterns that compile to a large
//! program, also run under a [`RegexBudget`]. Every search is charged to its request's
//! [`SearchBudget`].

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::SearchBudget;
use super::regex_budget::RegexBudget;
use crate::fields::strip_prefix_ignoring_case;

/// The longest pattern, in bytes.
const MAX_TEXT: usize = 8 * 1024;
/// The most memory for a compiled pattern, and for each thread's cache of it.
const MAX_COMPILED: usize = 1024 * 1024;
/// A compiled pattern up to this size needs no budget: it takes a few milliseconds at worst over
/// the longest path.
const SMALL: usize = 16 * 1024;
/// The most backtracking steps in one search. A scan of the longest path takes 8,192.
const MAX_BACKTRACKS: usize = 100_000;

/// A compiled pattern. Clones share it.
#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    text: Box<str>,
    case: Case,
    engine: Engine,
    /// How many bytes after the `^` of `text` every match starts with, in some letter case.
    required_start: usize,
    budget: Option<RegexBudget>,
    group_names: Box<[(usize, Arc<str>)]>,
}

enum Engine {
    /// `^` and plain text, case ignored, as most paths of a regex host are.
    Beginning,
    Linear(regex::bytes::Regex),
    Backtracking(Box<fancy_regex::Regex>),
}

/// Whether letter case matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Case {
    /// It does.
    Matters,
    /// It does not, for ASCII letters.
    Ignored,
}

/// A pattern that does not compile.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct BadPattern(String);

/// A search was aborted as too costly. Counting it as a miss could send the request to a rule with
/// fewer guards.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a regular expression needed too much work")]
pub struct TooCostly;

/// The groups of a match, from group 0 on.
#[derive(Debug, Clone, Default)]
pub struct Captures {
    subject: Vec<u8>,
    groups: Vec<Option<Range<usize>>>,
}

impl Captures {
    /// The text of a group; empty if it took no part.
    pub fn get(&self, group: usize) -> &[u8] {
        let range = self.groups.get(group).cloned().flatten();
        range.and_then(|range| self.subject.get(range)).unwrap_or_default()
    }
}

impl Pattern {
    /// Compiles `text`, which matches anywhere unless it is anchored.
    pub fn new(text: &str, case: Case) -> Result<Self, BadPattern> {
        if text.len() > MAX_TEXT {
            return Err(BadPattern(format!("it is longer than {MAX_TEXT} bytes")));
        }
        let ignore_case = case == Case::Ignored;
        let linear = |size| {
            regex::bytes::RegexBuilder::new(text)
                .unicode(false)
                .case_insensitive(ignore_case)
                .size_limit(size)
                .dfa_size_limit(MAX_COMPILED)
                .build()
        };
        let mut budget = None;
        let engine = if ignore_case && text.strip_prefix('^').is_some_and(Self::is_plain) {
            Engine::Beginning
        } else if let Ok(regex) = linear(SMALL).or_else(|_| {
            budget = Some(RegexBudget::default());
            linear(MAX_COMPILED)
        }) {
            Engine::Linear(regex)
        } else {
            let regex = fancy_regex::RegexBuilder::new(text)
                .bytes_mode(fancy_regex::BytesMode::Ascii)
                .case_insensitive(ignore_case)
                .backtrack_limit(MAX_BACKTRACKS)
                .delegate_size_limit(MAX_COMPILED)
                .delegate_dfa_size_limit(MAX_COMPILED)
                .build();
            Engine::Backtracking(Box::new(regex.map_err(|error| BadPattern(error.to_string()))?))
        };
        let named =
            |(group, name): (usize, Option<&str>)| Some((group, name?.to_ascii_lowercase().into()));
        let group_names = match &engine {
            Engine::Beginning => Box::default(),
            Engine::Linear(regex) => regex.capture_names().enumerate().filter_map(named).collect(),
            Engine::Backtracking(regex) => {
                regex.capture_names().enumerate().filter_map(named).collect()
            }
        };
        let (text, required_start) = (text.into(), required_start(text));
        Ok(Self(Arc::new(Compiled { text, case, engine, required_start, budget, group_names })))
    }

    /// Compiles nginx's `~PATTERN`, or `~*PATTERN` for any case. `None` if `text` is neither.
    pub fn with_tilde(text: &str, case: Case) -> Option<Result<Self, BadPattern>> {
        let pattern = text.strip_prefix('~')?;
        Some(
            pattern
                .strip_prefix('*')
                .map_or_else(|| Self::new(pattern, case), |rest| Self::new(rest, Case::Ignored)),
        )
    }

    /// Whether `text`, as the start of a path, needs no compiling.
    pub fn is_plain(text: &str) -> bool {
        text.bytes().all(is_plain_byte)
    }

    /// The start of the pattern `text` that stands for itself, such as `/api/` of `/api/(.*)`.
    pub fn literal_start(text: &str) -> &str {
        let special = ['\\', '^', '$', '*', '+', '?', '(', ')', '[', ']', '{', '}', '|'];
        let (start, rest) = text.split_at(text.find(special).unwrap_or(text.len()));
        let mut characters = start.chars();
        if rest.starts_with(['*', '?', '{']) || (rest.starts_with('+') && start.ends_with('.')) {
            characters.next_back();
        }
        characters.as_str()
    }

    /// The pattern that matches `text` itself.
    pub fn quote(text: &str) -> String {
        regex::escape(text)
    }

    /// The groups that have names, which are in lower case.
    pub fn group_names(&self) -> &[(usize, Arc<str>)] {
        &self.0.group_names
    }

    /// The text that was compiled.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// Whether letter case matters to it.
    pub fn case(&self) -> Case {
        self.0.case
    }

    /// Whether the pattern matches `subject`.
    pub fn is_match(&self, subject: &[u8], budget: &SearchBudget) -> Result<bool, TooCostly> {
        if !self.may_match(subject) {
            return Ok(false);
        }
        let found = self.within_budget(subject, budget, || match &self.0.engine {
            Engine::Beginning => {
                Ok(strip_prefix_ignoring_case(subject, self.beginning()).is_some())
            }
            Engine::Linear(regex) => Ok(regex.is_match(subject)),
            Engine::Backtracking(regex) => regex.is_match(subject).or(Err(TooCostly)),
        })?;
        match self.without_final_newline(subject) {
            Some(line) if !found => self.is_match(line, budget),
            _ => Ok(found),
        }
    }

    /// The groups of the first match in `subject`.
    pub fn captures(
        &self,
        subject: &[u8],
        budget: &SearchBudget,
    ) -> Result<Option<Captures>, TooCostly> {
        if !self.may_match(subject) {
            return Ok(None);
        }
        let groups: Option<Vec<_>> = self.within_budget(subject, budget, || {
            Ok(match &self.0.engine {
                Engine::Beginning => {
                    self.is_match(subject, budget)?.then(|| vec![Some(0..self.beginning().len())])
                }
                Engine::Linear(regex) => regex
                    .captures(subject)
                    .map(|found| found.iter().map(|group| group.map(|m| m.range())).collect()),
                Engine::Backtracking(regex) => regex
                    .captures(subject)
                    .map_err(|_| TooCostly)?
                    .map(|found| found.iter().map(|group| group.map(|m| m.range())).collect()),
            })
        })?;
        match (groups, self.without_final_newline(subject)) {
            (Some(groups), _) => Ok(Some(Captures { subject: subject.to_vec(), groups })),
            (None, Some(line)) => self.captures(line, budget),
            (None, None) => Ok(None),
        }
    }

    fn within_budget<T>(
        &self,
        subject: &[u8],
        budget: &SearchBudget,
        search: impl FnOnce() -> Result<T, TooCostly>,
    ) -> Result<T, TooCostly> {
        let length = subject.len();
        match (&self.0.engine, &self.0.budget) {
            (Engine::Beginning, _) => search(),
            (_, Some(own)) => budget.run(length, true, || own.run(length, search)),
            (_, None) => budget.run(length, false, search),
        }
    }

    /// Most patterns of a host with many are ruled out here, without a search that is charged.
    fn may_match(&self, subject: &[u8]) -> bool {
        let start = self.beginning().get(..self.0.required_start).unwrap_or_default();
        strip_prefix_ignoring_case(subject, start).is_some()
    }

    fn beginning(&self) -> &[u8] {
        self.0.text.as_bytes().get(1..).unwrap_or_default()
    }

    /// PCRE's `$` also matches before one final newline, and so do many backends' routers:
    /// `/admin%0A` must not get past a guard on `/admin$`.
    fn without_final_newline<'a>(&self, subject: &'a [u8]) -> Option<&'a [u8]> {
        subject
            .strip_suffix(b"\n")
            .filter(|line| !line.ends_with(b"\n") && self.0.text.contains('$'))
    }
}

/// The length of the plain text that follows the `^` of a pattern, if every match starts with it.
fn required_start(text: &str) -> usize {
    let Some(rest) = text.strip_prefix('^') else { return 0 };
    // An alternative outside all groups need not have that start. Parentheses cannot be counted
    // past an escape, a class or a comment, so no alternative is trusted after one.
    let (mut depth, mut is_counted) = (0_usize, true);
    for byte in rest.bytes() {
        match byte {
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            b'\\' | b'[' | b'#' => is_counted = false,
            b'|' if depth == 0 || !is_counted => return 0,
            _ => {}
        }
    }
    let plain = rest.bytes().take_while(|&byte| is_plain_byte(byte)).count();
    // A quantifier may follow the last character.
    plain.saturating_sub(1)
}

fn is_plain_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"/-_".contains(&byte)
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        (&self.0.text, self.0.case) == (&other.0.text, other.0.case)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").field(&self.0.text).field(&self.0.case).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_match(pattern: &str, subject: &[u8]) -> Result<bool, TooCostly> {
        Pattern::new(pattern, Case::Ignored).unwrap().is_match(subject, &SearchBudget::default())
    }

    #[test]
    fn the_dialect_is_pcre_on_bytes() {
        for (pattern, subject, expected) in [
            ("^/foo", &b"/FOObar"[..], true),
            ("^/foo", b"/fo", false),
            ("^/(?!admin)(.*)", b"/Admin", false),
            ("^/(?!admin)(.*)", b"/\xff", true),
            ("^/{id}", b"/{id}", true),
            ("^/\\d{2}$", b"/12", true),
            ("^/.$", "/é".as_bytes(), false),
            ("^/é", "/é".as_bytes(), true),
            ("^/admin$", b"/admin\n", true),
            ("^/admin$", b"/admin\n\n", false),
        ] {
            assert_eq!(is_match(pattern, subject), Ok(expected), "{pattern}");
        }
    }

    #[test]
    fn runaway_backtracking_is_an_error_and_not_a_miss() {
        let subject = format!("/{}!", "a".repeat(60));
        assert_eq!(is_match(r"^/((?!b)a|a\2?)+(x)?$", subject.as_bytes()), Err(TooCostly));
    }

    #[test]
    fn a_group_that_took_no_part_is_empty() {
        let pattern = Pattern::new("^/app(/x)?(.*)", Case::Ignored).unwrap();
        let found = pattern.captures(b"/APP/y", &SearchBudget::default()).unwrap().unwrap();
        assert_eq!([found.get(1), found.get(2), found.get(9)], [&b""[..], b"/y", b""]);
    }

    #[test]
    fn a_start_that_is_optional_rules_nothing_out() {
        for pattern in [
            "^/ab?c",
            "^/abc|/ac",
            "^/abc(x)|/ac",
            r"^/abc\(|/ac",
            "^/abc[(]|/ac",
            "^/abc(?#()|/ac",
        ] {
            assert_eq!(is_match(pattern, b"/ac"), Ok(true), "{pattern}");
        }
    }

    #[test]
    fn a_spent_budget_fails_only_what_needs_a_search() {
        let outcomes = ["^/app", "^/other(/|$)(.*)", "^/app(/|$)(.*)"].map(|text| {
            Pattern::new(text, Case::Ignored).unwrap().is_match(b"/app/x", &SearchBudget::spent())
        });
        assert_eq!(outcomes, [Ok(true), Ok(false), Err(TooCostly)]);
    }

    #[test]
    fn a_vast_pattern_is_refused() {
        assert!(Pattern::new("((a{1000}){1000}){1000}", Case::Matters).is_err());
    }
}
