//! What a value must contain for a pattern to match it. Most values fail these tests, which cost
//! far less than a search.

use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::bytes::ByteSet;

const SETS: usize = 4;

/// A length, and sets of bytes of which a value needs one each.
#[derive(Debug, Clone)]
pub(crate) struct Needs {
    length: usize,
    sets: [ByteSet; SETS],
}

impl Needs {
    pub(super) fn of_pattern(hir: &Hir) -> Self {
        Self::new(hir.properties().minimum_len().unwrap_or(0), sets(hir))
    }

    /// The needs of finding any of `phrases`, in any letter case.
    pub(crate) fn of_phrases(phrases: &[Vec<u8>]) -> Self {
        let cases =
            |byte: &u8| ByteSet::of(&[byte.to_ascii_lowercase(), byte.to_ascii_uppercase()]);
        let each = phrases.iter().map(|phrase| rarest(phrase.iter().map(cases).collect()));
        Self::new(phrases.iter().map(Vec::len).min().unwrap_or(0), either(each))
    }

    fn new(length: usize, sets: Vec<ByteSet>) -> Self {
        let mut sets = sets.into_iter();
        Self { length, sets: std::array::from_fn(|_| sets.next().unwrap_or(ByteSet::ALL)) }
    }

    #[inline]
    pub(crate) fn are_met(&self, length: usize, bytes: ByteSet) -> bool {
        self.length == 0
            || (length >= self.length && self.sets.iter().all(|set| set.intersects(bytes)))
    }
}

fn sets(hir: &Hir) -> Vec<ByteSet> {
    match hir.kind() {
        HirKind::Literal(literal) => {
            rarest(literal.0.iter().map(|it| ByteSet::of(&[*it])).collect())
        }
        HirKind::Class(Class::Bytes(class)) => {
            let ranges = class.iter().map(|range| ByteSet::range(range.start()..=range.end()));
            vec![ranges.fold(ByteSet::default(), ByteSet::union)]
        }
        // The parser makes one of these of an alternation of single characters.
        HirKind::Class(Class::Unicode(class)) => {
            let class = class.to_byte_class().map(|class| Hir::class(Class::Bytes(class)));
            class.as_ref().map(sets).unwrap_or_default()
        }
        HirKind::Repetition(repetition) if repetition.min > 0 => sets(&repetition.sub),
        HirKind::Capture(capture) => sets(&capture.sub),
        HirKind::Concat(parts) => rarest(parts.iter().flat_map(sets).collect()),
        HirKind::Alternation(branches) => either(branches.iter().map(sets)),
        HirKind::Empty | HirKind::Look(_) | HirKind::Repetition(_) => Vec::new(),
    }
}

/// Sets that are needed whichever branch matches: unions of one set of each.
fn either(branches: impl Iterator<Item = Vec<ByteSet>>) -> Vec<ByteSet> {
    let unions = |ours: Vec<ByteSet>, theirs: Vec<ByteSet>| {
        rarest(ours.iter().flat_map(|one| theirs.iter().map(|other| *one | *other)).collect())
    };
    branches.reduce(unions).unwrap_or_default()
}

/// The sets that ordinary text is least likely to meet, without those that another implies.
fn rarest(mut all: Vec<ByteSet>) -> Vec<ByteSet> {
    const FREQUENCIES: [(ByteSet, u32); 5] = [
        (ByteSet::ALL, 1),
        (ByteSet::of(b"jqxzkvw,:0123456789"), 8),
        (ByteSet::of(b"bcdfghmpuy-/_"), 20),
        (ByteSet::of(b"aeilnorst ."), 40),
        (ByteSet::range(b'A'..=b'Z'), 1),
    ];
    all.sort_by_cached_key(|set| {
        FREQUENCIES.iter().map(|(bytes, weight)| set.count_in(*bytes) * weight).sum::<u32>()
    });
    let mut kept: Vec<ByteSet> = Vec::new();
    for set in all {
        if kept.len() < SETS && !kept.iter().any(|rarer| rarer.is_subset(set)) {
            kept.push(set);
        }
    }
    kept
}

/// A fast search for literals of which every match contains one, if the pattern has such.
pub(super) fn literals(hir: &Hir) -> Option<Prefilter> {
    let parts = match hir.kind() {
        HirKind::Capture(capture) => return literals(&capture.sub),
        HirKind::Concat(parts) => parts.as_slice(),
        _ => std::slice::from_ref(hir),
    };
    (0..parts.len().min(8)).find_map(|start| {
        let mut prefixes = Extractor::new().extract(&Hir::concat(parts.get(start..)?.to_vec()));
        prefixes.make_inexact();
        prefixes.optimize_for_prefix_by_preference();
        Prefilter::new(MatchKind::LeftmostFirst, prefixes.literals()?).filter(Prefilter::is_fast)
    })
}
