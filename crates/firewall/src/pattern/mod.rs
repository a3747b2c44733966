//! Regular expressions as libmodsecurity has them: PCRE's dialect, on bytes, with the flags `s`
//! and `m`.
//!
//! A lazy DFA decides whether there is a match. It is stepped here, so that a search is charged for
//! each state that it builds and stops when the budget is spent. A pattern that needs backtracking
//! is tried only on values that its [relaxed form](dialect::Translated) matches.

mod dialect;
pub(crate) mod needs;

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Instant;

use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, NFA};
use regex_automata::util::pool::Pool;
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Hir, Look};

use self::needs::Needs;
use crate::budget::{Budget, Failure};
use crate::bytes::ByteSet;

/// The limits of an untrusted pattern. A trusted one may have 16 times as much.
const MAX_TEXT: usize = 16 * 1024;
const MAX_COMPILED: usize = 1024 * 1024;
const MAX_GROUPS: usize = 32;
/// The states of one pattern's DFA take between this much and [`MAX_COMPILED`] on each thread.
const MIN_CACHE: usize = 32 * 1024;
/// From this length on, a search for the pattern's literals is faster than the DFA.
const LONG: usize = 256;
/// Groups are found by a search that costs the pattern's states times the bytes searched. It starts
/// so close to the match's end that the product stays below this.
const MAX_CAPTURE_WORK: usize = 1 << 24;
/// One step of backtracking can read a whole value, so an untrusted pattern gets no longer one.
const MAX_UNTRUSTED_SUBJECT: usize = 16 * 1024;

/// Whether a pattern comes from the operator, or from a tenant or a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    Trusted,
    Untrusted,
}

/// Where each group of a match is, if it took part.
pub(crate) type Groups = Vec<Option<Range<usize>>>;

pub(crate) struct Pattern {
    needs: Needs,
    /// Every match starts at the start of a line.
    starts_line: bool,
    dfa: DFA,
    caches: Pool<Option<Caches>>,
    backtracking: Option<(Box<fancy_regex::Regex>, Trust)>,
    relaxed: Box<str>,
    literals: OnceLock<Option<Prefilter>>,
}

struct Caches {
    dfa: dfa::Cache,
    groups: Option<(PikeVM, pikevm::Cache)>,
}

impl fmt::Debug for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.relaxed)
    }
}

fn parse(text: &str) -> Result<Hir, String> {
    syntax::parse_with(text, &syntax::Config::new().unicode(false).utf8(false)).map_err(|error| {
        match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        }
    })
}

impl Pattern {
    pub(crate) fn new(text: &[u8], trust: Trust) -> Result<Self, String> {
        let is_trusted = trust == Trust::Trusted;
        let [max_text, max_compiled, max_groups] =
            [MAX_TEXT, MAX_COMPILED, MAX_GROUPS].map(|it| if is_trusted { 16 * it } else { it });
        if text.len() > max_text {
            return Err(format!("it is longer than {max_text} bytes"));
        }
        let forms = dialect::translate(&[b"(?sm)", text].concat())?;
        let hir = parse(&forms.relaxed)?;
        if hir.properties().explicit_captures_len() > max_groups {
            return Err(format!("it has more than {max_groups} capturing groups"));
        }
        let nfa = NFA::compiler()
            .configure(thompson::Config::new().utf8(false).nfa_size_limit(Some(max_compiled)))
            .build_from_hir(&hir)
            .map_err(|error| error.to_string())?;
        let capacity = (nfa.memory_usage() * 32).clamp(MIN_CACHE, MAX_COMPILED);
        let dfa = DFA::builder()
            .configure(DFA::config().cache_capacity(capacity).skip_cache_capacity_check(true))
            .build_from_nfa(nfa)
            .map_err(|error| error.to_string())?;
        let backtracking = (forms.exact != forms.relaxed).then(|| {
            if !is_trusted && text.len() > 1024 {
                return Err("it needs backtracking, and is longer than 1024 bytes".to_owned());
            }
            if !is_trusted && repeats_a_scan(&forms.exact) {
                return Err("it repeats a lookaround that itself has a repetition".to_owned());
            }
            fancy_regex::RegexBuilder::new(&forms.exact)
                .bytes_mode(fancy_regex::BytesMode::Ascii)
                .backtrack_limit(if is_trusted { 5_000_000 } else { 100_000 })
                .delegate_size_limit(if is_trusted { max_compiled } else { MIN_CACHE })
                .delegate_dfa_size_limit(MIN_CACHE)
                .max_prog_size(max_text)
                .build()
                .map(|regex| (Box::new(regex), trust))
                .map_err(|error| error.to_string())
        });
        let prefix = hir.properties().look_set_prefix();
        Ok(Self {
            needs: Needs::of_pattern(&hir),
            starts_line: prefix.contains(Look::StartLF) || prefix.contains(Look::Start),
            dfa,
            caches: Pool::new(|| None),
            backtracking: backtracking.transpose()?,
            relaxed: forms.relaxed.into(),
            literals: OnceLock::new(),
        })
    }

    /// About the most memory that it takes on one thread.
    pub(crate) fn size(&self) -> usize {
        let backtracking = if self.backtracking.is_some() { MAX_COMPILED } else { 0 };
        self.dfa.get_nfa().memory_usage()
            + self.dfa.get_config().get_cache_capacity()
            + backtracking
    }

    /// `bytes` has at least the bytes of `subject`.
    #[inline]
    pub(crate) fn is_match(
        &self,
        subject: &[u8],
        bytes: ByteSet,
        budget: &mut Budget,
    ) -> Result<bool, Failure> {
        if !self.needs.are_met(subject.len(), bytes) {
            return Ok(false);
        }
        self.search(subject, bytes, budget)
    }

    fn search(&self, subject: &[u8], bytes: ByteSet, budget: &mut Budget) -> Result<bool, Failure> {
        budget.spend(30 + 2 * subject.len())?;
        if subject.len() >= LONG
            && let Some(literals) =
                self.literals.get_or_init(|| needs::literals(&parse(&self.relaxed).ok()?))
            && literals.find(subject, (0..subject.len()).into()).is_none()
        {
            return Ok(false);
        }
        let is_anchored = self.starts_line && !bytes.intersects(const { ByteSet::of(b"\n") });
        let anchored = if is_anchored { Anchored::Yes } else { Anchored::No };
        if self.match_end::<true>(subject, anchored, budget)?.is_none() {
            return Ok(false);
        }
        Ok(self.backtrack(subject, budget, |it| it.is_match(subject).ok())?.unwrap_or(true))
    }

    /// The groups of the first match in a `subject` that [matches](Self::is_match).
    pub(crate) fn groups(&self, subject: &[u8], budget: &mut Budget) -> Result<Groups, Failure> {
        let exact = self.backtrack(subject, budget, |regex| {
            let found = regex.captures(subject).ok()??;
            Some(found.iter().map(|group| group.map(|it| it.range())).collect())
        })?;
        if let Some(groups) = exact {
            return Ok(groups);
        }
        let nfa = self.dfa.get_nfa();
        let end = self.match_end::<false>(subject, Anchored::No, budget)?.unwrap_or(0);
        let window = end.saturating_sub(MAX_CAPTURE_WORK / nfa.states().len())..end;
        budget.spend(200 + window.len() * (20 + nfa.states().len() / 8))?;
        let mut caches = self.caches.get();
        let Caches { groups, .. } = caches.get_or_insert_with(|| self.new_caches());
        if groups.is_none() {
            let machine = PikeVM::new_from_nfa(nfa.clone()).ok();
            *groups = machine.map(|machine| (machine.clone(), machine.create_cache()));
        }
        let (machine, cache) = groups.as_mut().ok_or(Failure::TooCostly)?;
        let mut found = machine.create_captures();
        machine.search(cache, &Input::new(subject).range(window.clone()), &mut found);
        if !found.is_match() {
            // The match is longer than the window, whose end must do for it.
            return if nfa.group_info().all_group_len() == 1 {
                Ok(vec![Some(window)])
            } else {
                Err(Failure::TooCostly)
            };
        }
        Ok(found.iter().map(|group| group.map(|span| span.range())).collect())
    }

    fn new_caches(&self) -> Caches {
        Caches { dfa: self.dfa.create_cache(), groups: None }
    }

    /// Where the first match of the relaxed form ends; with `ANY`, where any match does.
    fn match_end<const ANY: bool>(
        &self,
        subject: &[u8],
        anchored: Anchored,
        budget: &mut Budget,
    ) -> Result<Option<usize>, Failure> {
        let mut caches = self.caches.get();
        let (dfa, cache) = (&self.dfa, &mut caches.get_or_insert_with(|| self.new_caches()).dfa);
        let start = dfa.start_state(cache, &start::Config::new().anchored(anchored));
        let (mut state, mut end) = (start.or(Err(Failure::TooCostly))?, None);
        for (at, &byte) in subject.iter().enumerate() {
            let known = (!state.is_tagged()).then(|| dfa.next_state_untagged(cache, state, byte));
            state = match known {
                Some(next) if !next.is_tagged() => {
                    state = next;
                    continue;
                }
                Some(next) if !next.is_unknown() => next,
                _ => {
                    let size = cache.memory_usage();
                    let next = dfa.next_state(cache, state, byte).or(Err(Failure::TooCostly))?;
                    if known.is_some() || cache.memory_usage() != size {
                        budget.spend(100 + dfa.get_nfa().states().len() / 4)?;
                    }
                    next
                }
            };
            // The DFA reports a match one byte late.
            if state.is_match() {
                end = Some(at);
            }
            if state.is_dead() || (ANY && end.is_some()) {
                return Ok(end);
            }
        }
        let last = dfa.next_eoi_state(cache, state).or(Err(Failure::TooCostly))?;
        Ok(if last.is_match() { Some(subject.len()) } else { end })
    }

    /// Runs `search` if the pattern needs backtracking. Its steps cannot be counted, so it is timed.
    fn backtrack<T>(
        &self,
        subject: &[u8],
        budget: &mut Budget,
        search: impl FnOnce(&fancy_regex::Regex) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let Some((regex, trust)) = &self.backtracking else { return Ok(None) };
        // Each lookaround may read the rest of the value from every position.
        let scans = || ["(?=", "(?!", "(?<"].map(|it| regex.as_str().matches(it).count());
        let work =
            || subject.len().saturating_pow(2).saturating_mul(scans().iter().sum::<usize>().max(1));
        if *trust == Trust::Untrusted && work() > MAX_UNTRUSTED_SUBJECT.pow(2) {
            return Err(Failure::TooCostly);
        }
        let began = Instant::now();
        let found = search(regex).ok_or(Failure::TooCostly)?;
        // A long time for a short value may mean that the thread was not running. Backtracking
        // reads a value at most about once for each of its bytes.
        let most = subject.len().saturating_pow(2).saturating_add(5_000_000);
        budget.spend(usize::try_from(began.elapsed().as_nanos()).unwrap_or(most).min(most))?;
        Ok(Some(found))
    }
}

/// Whether a search could take cubic time. The limit on backtracking does not count forward steps.
fn repeats_a_scan(pattern: &str) -> bool {
    use fancy_regex::Expr;
    let repeats = |it: &Expr| matches!(it, Expr::Repeat { hi: 2.., .. });
    let scans = |it: &Expr| matches!(it, Expr::LookAround(..)) && it.has_descendant(repeats);
    let is_costly = |it: &Expr| repeats(it) && it.has_descendant(scans);
    Expr::parse_tree(pattern).map_or(true, |tree| tree.expr.has_descendant_or_self(is_costly))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(pattern: &str, subject: &[u8]) -> Option<Vec<u8>> {
        let pattern = Pattern::new(pattern.as_bytes(), Trust::Untrusted).unwrap();
        let budget = &mut Budget::default();
        pattern
            .is_match(subject, ByteSet::of(subject), budget)
            .unwrap()
            .then(|| subject[pattern.groups(subject, budget).unwrap()[0].clone().unwrap()].to_vec())
    }

    #[test]
    fn patterns_mean_what_they_do_in_pcre() {
        type Case = (&'static str, &'static [u8], Option<&'static [u8]>);
        let cases: &[Case] = &[
            (r"^b.c$", b"a\nb\nc\nd", Some(b"b\nc")),
            (r"\x{bc}é[\xe0-\xff]", b"\xbc\xc3\xa9\xf0", Some(b"\xbc\xc3\xa9\xf0")),
            (r"[][&&~~]+", b"a[]&~", Some(b"[]&~")),
            (r"[\w-]+\<{a}", b"a-b<{a}", Some(b"a-b<{a}")),
            (r"(?i)[^a]\v", b"A\nb\r", Some(b"b\r")),
            (r"\Qa.b\E[[:digit:]]{2}", b"axb12 a.b12", Some(b"a.b12")),
            (r"a*+a", b"aaa", None),
            (r"a+?", b"aaa", Some(b"a")),
            (r"<\?(?!xml)", b"<?xml", None),
            (r"(?<!&amp);.", b"&amp;a;b", Some(b";b")),
            (r"(\w)=\1", b"a=b c=c", Some(b"c=c")),
            (r"\bor\b|^$", b"", Some(b"")),
        ];
        for (pattern, subject, expected) in cases {
            assert_eq!(find(pattern, subject).as_deref(), *expected, "{pattern}");
        }
    }

    #[test]
    fn a_tenant_cannot_repeat_a_lookaround_that_scans() {
        assert!(Pattern::new(b"(?>(?:(?=a*$)a)*)(?=b)", Trust::Untrusted).is_err());
        assert!(Pattern::new(br"^(?=.*\d)(?:(?!x).)*$", Trust::Untrusted).is_ok());
    }

    #[test]
    fn a_long_value_is_searched_to_its_end() {
        let subject = ("x".repeat(100_000) + " UNION  select").into_bytes();
        assert_eq!(find(r"(?i)\bunion\s+select", &subject).unwrap(), b"UNION  select");
        assert_eq!(find(r"(?i)\bunion\s+insert", &subject), None);
    }

    #[test]
    fn a_search_that_builds_states_without_end_is_stopped() {
        let pattern = Pattern::new(b"a[ab]{3000}c", Trust::Untrusted).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let subject: Vec<_> =
            (0..100_000).map(|_| if random.bool() { b'a' } else { b'b' }).collect();
        let mut budget = Budget::default();
        budget.spend(99_000_000).unwrap();
        assert_eq!(pattern.is_match(&subject, ByteSet::ALL, &mut budget), Err(Failure::TooCostly));
    }
}
