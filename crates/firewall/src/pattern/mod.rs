//! Regular expressions as libmodsecurity has them: PCRE's dialect, on bytes, with the flags `s`
//! and `m`.
//!
//! A lazy DFA decides whether there is a match. It is stepped here, so that a search is charged for
//! each state that it builds and stops when the budget is spent. A pattern that needs backtracking
//! is tried only on values that its [relaxed form](dialect::Translated) matches.

pub(crate) mod atoms;
mod backtrack;
mod dialect;
pub(crate) mod needs;

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, NFA};
use regex_automata::util::pool::Pool;
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Hir, Look};

use self::atoms::Atoms;
use self::backtrack::Backtracker;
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
/// so close to the match's end that the product stays below this, or below a quarter of it for an
/// untrusted pattern.
const MAX_CAPTURE_WORK: usize = 1 << 24;
/// The most that one state of an NFA costs for one byte.
const PER_STATE: usize = 32;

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
    /// An untrusted pattern has [`Atoms::unknown`], so the prefilter never rules it out.
    pub(crate) atoms: Atoms,
    trust: Trust,
    /// Every match starts at the start of a line.
    starts_line: bool,
    dfa: DFA,
    caches: Pool<Option<Caches>>,
    backtracker: Option<Box<Backtracker>>,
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
        let compile = |hir: &Hir| {
            let config = thompson::Config::new().utf8(false).nfa_size_limit(Some(max_compiled));
            NFA::compiler().configure(config).build_from_hir(hir).map_err(|error| error.to_string())
        };
        let hir = parse(&forms.relaxed)?;
        if hir.properties().explicit_captures_len() > max_groups {
            return Err(format!("it has more than {max_groups} capturing groups"));
        }
        let nfa = compile(&hir)?;
        let capacity = (nfa.memory_usage() * 32).clamp(MIN_CACHE, MAX_COMPILED);
        let dfa = DFA::builder()
            .configure(DFA::config().cache_capacity(capacity).skip_cache_capacity_check(true))
            .build_from_nfa(nfa)
            .map_err(|error| error.to_string())?;
        let backtracker = (forms.exact != forms.relaxed).then(|| {
            let exact = parse(&forms.exact)?;
            Backtracker::new(compile(&exact)?, &exact, &forms.groups).map(Box::new)
        });
        let prefix = hir.properties().look_set_prefix();
        Ok(Self {
            needs: Needs::of_pattern(&hir),
            atoms: if is_trusted { Atoms::of_pattern(&hir) } else { Atoms::unknown() },
            trust,
            starts_line: prefix.contains(Look::StartLF) || prefix.contains(Look::Start),
            dfa,
            caches: Pool::new(|| None),
            backtracker: backtracker.transpose()?,
            relaxed: forms.relaxed.into(),
            literals: OnceLock::new(),
        })
    }

    /// About the most memory that it takes on one thread.
    pub(crate) fn size(&self) -> usize {
        self.dfa.get_nfa().memory_usage()
            + self.dfa.get_config().get_cache_capacity()
            + self.backtracker.as_ref().map_or(0, |it| it.size())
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
        self.backtracker.as_ref().map_or(Ok(true), |it| Ok(it.find(subject, budget)?.is_some()))
    }

    /// The groups of the first match in a `subject` that [matches](Self::is_match).
    pub(crate) fn groups(&self, subject: &[u8], budget: &mut Budget) -> Result<Groups, Failure> {
        if let Some(backtracker) = &self.backtracker {
            return Ok(backtracker.find(subject, budget)?.unwrap_or_default());
        }
        let nfa = self.dfa.get_nfa();
        let is_bare = nfa.group_info().all_group_len() == 1;
        if is_bare && self.starts_line && memchr::memchr(b'\n', subject).is_none() {
            let end = self.match_end::<false>(subject, Anchored::Yes, budget)?;
            return Ok(vec![end.map(|end| 0..end)]);
        }
        let end = self.match_end::<false>(subject, Anchored::No, budget)?.unwrap_or(0);
        let work = MAX_CAPTURE_WORK / if self.trust == Trust::Trusted { 1 } else { 4 };
        let window = end.saturating_sub(work / nfa.states().len())..end;
        budget.spend(200 + window.len() * (20 + nfa.states().len() / 8))?;
        let mut caches = self.caches.get();
        let Caches { groups, .. } = caches.get_or_insert_with(|| self.new_caches());
        if groups.is_none() {
            let machine = PikeVM::new_from_nfa(nfa.clone()).ok();
            *groups = machine.map(|machine| (machine.clone(), machine.create_cache()));
        }
        let (machine, cache) = groups.as_mut().ok_or(Failure::TooCostly)?;
        let mut found = machine.create_captures();
        let input = Input::new(subject).range(window.clone());
        self.metered(window.len() + 1, budget, || machine.search(cache, &input, &mut found))?;
        if !found.is_match() {
            // The match starts before the window. Without groups, the window can stand in for it.
            return if is_bare { Ok(vec![Some(window)]) } else { Err(Failure::TooCostly) };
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
                    let next = self.metered(1, budget, || dfa.next_state(cache, state, byte))?;
                    if known.is_some() || cache.memory_usage() != size {
                        budget.spend(100 + dfa.get_nfa().states().len() / 4)?;
                    }
                    next.or(Err(Failure::TooCostly))?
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
        let last = self.metered(1, budget, || dfa.next_eoi_state(cache, state))?;
        Ok(if last.or(Err(Failure::TooCostly))?.is_match() { Some(subject.len()) } else { end })
    }

    /// Runs `work`, which takes the NFA over so many `bytes`. The usual charge assumes that few of its
    /// states are active at a time, which an untrusted pattern need not keep to.
    #[inline]
    fn metered<T>(
        &self,
        bytes: usize,
        budget: &mut Budget,
        work: impl FnOnce() -> T,
    ) -> Result<T, Failure> {
        match self.trust {
            Trust::Trusted => Ok(work()),
            Trust::Untrusted => {
                budget.time(bytes * self.dfa.get_nfa().states().len() * PER_STATE, work)
            }
        }
    }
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
            (r"^\w*", b"ab c", Some(b"ab")),
            (r"^b+", b"a\nbb", Some(b"bb")),
            (r"(?i)(?=.)(ab)\1+", b"abABaBa", Some(b"abABaB")),
            (r"(ab)\1", b"abAB", None),
            (r"(?:(a)|b)\1", b"bb", None),
            (r"(?P<x>a)(?:b|bc)++(.)\2", b"abcc", Some(b"abcc")),
            (r"(?>a|ab)c", b"abc", None),
            (r"^(?:a*)*(?!b)c", b"aac", Some(b"aac")),
            (r"(?<=a|bc)d\Ke\Z", b"bcde\n", Some(b"e")),
            (r"^(?:(?!x).){2}(?!(?<=b)c)", b"abc\nacc", Some(b"ac")),
        ];
        for (pattern, subject, expected) in cases {
            assert_eq!(find(pattern, subject).as_deref(), *expected, "{pattern}");
        }
    }

    fn random_pattern(random: &mut fastrand::Rng, depth: usize) -> String {
        let item = |random: &mut fastrand::Rng| {
            let quantifier = ["", "", "", "*", "+", "?", "*?", "++", "{2}"][random.usize(..9)];
            if depth == 0 || random.bool() {
                let items = ["a", "b", "ab", ".", "[ab]", "[^a]", r"\s", r"\d", "(?i:a)"];
                return format!("{}{quantifier}", items[random.usize(..items.len())]);
            }
            let [one, other] = [(); 2].map(|()| random_pattern(random, depth - 1));
            match random.usize(..7) {
                0 => format!("(?={one})"),
                1 => format!("(?!{one})"),
                2 => format!("(?>{one}|{other})"),
                3 => ["(?<=a)", "(?<!ab)", "^", r"\b"][random.usize(..4)].to_owned(),
                // Engines differ on repeating what has matched the empty text.
                _ => format!("(?:a{one}|{other}b){quantifier}"),
            }
        };
        (0..random.usize(1..4)).map(|_| item(random)).collect()
    }

    #[test]
    fn random_patterns_match_as_in_another_engine_and_never_without_an_atom() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let text = random_pattern(random, 2);
            let ours = Pattern::new(text.as_bytes(), Trust::Trusted).unwrap();
            let theirs = fancy_regex::RegexBuilder::new(&format!("(?sm){text}"))
                .bytes_mode(fancy_regex::BytesMode::Ascii)
                .build()
                .unwrap();
            for _ in 0..30 {
                let subject: Vec<_> =
                    (0..random.usize(..12)).map(|_| b"aaabbbA7\t"[random.usize(..9)]).collect();
                let is_match =
                    ours.is_match(&subject, ByteSet::of(&subject), &mut Budget::default()).unwrap();
                let case = format!("{text} on {}", subject.escape_ascii());
                assert_eq!(is_match, theirs.is_match(&subject[..]).unwrap(), "{case}");
                let folded: Vec<_> = subject.iter().copied().map(atoms::fold).collect();
                let has = |atom: &atoms::Atom| {
                    memchr::memmem::find(&folded, &atom.bytes().collect::<Vec<_>>()).is_some()
                };
                assert!(
                    !is_match || ours.atoms.list().is_none_or(|it| it.iter().any(has)),
                    "{case}"
                );
            }
        }
    }

    #[test]
    fn backtracking_is_charged_for_its_steps_forward() {
        let subject = [b'a'; 16 * 1024];
        for text in ["(?>(?:(?=a*$)a)*)(?=b)", "(?=a*$)(?!a*$)", r"(a+)\1*+(?=b)", "(?<!b.*)(?=b)"]
        {
            let pattern = Pattern::new(text.as_bytes(), Trust::Untrusted).unwrap();
            let found = pattern.is_match(&subject, ByteSet::ALL, &mut Budget::of(2_000_000));
            assert_eq!(found, Err(Failure::TooCostly), "{text}");
        }
        assert_eq!(find(r"^(?=.*a)(?:(?!x).)*$", &subject).unwrap(), subject);
    }

    #[test]
    fn what_a_lookaround_hides_counts_against_the_size_limit() {
        assert!(Pattern::new(b"(?=(?:(?:(?=a)a?){999}){999})", Trust::Untrusted).is_err());
        assert!(Pattern::new(br"(a)\2", Trust::Untrusted).is_err());
        assert!(Pattern::new(br"(ab)(?<=\1)", Trust::Untrusted).is_err());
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
        let mut budget = Budget::of(1_000_000);
        assert_eq!(pattern.is_match(&subject, ByteSet::ALL, &mut budget), Err(Failure::TooCostly));
    }
}
