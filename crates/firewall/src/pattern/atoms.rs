//! Atoms: short strings of which every match of a pattern contains one. One search for the atoms of
//! all rules tells which few of them are worth running on a value.
//!
//! Atoms, and the values that are searched for them, are [folded](fold).

use std::sync::LazyLock;

use regex_syntax::hir::{Class, Hir, HirKind};

const LONGEST: u8 = 6;
/// A class with more members than this, once folded, says too little about a value.
const MAX_CLASS: usize = 24;
/// The atoms that a part of a pattern starts with are shortened until they are this few.
const MAX_STARTS: usize = 96;

/// Maps bytes that patterns seldom tell apart, such as all digits or both cases of a letter, to one.
pub(crate) fn fold(byte: u8) -> u8 {
    match byte {
        b'0'..=b'9' => b'0',
        b'\t' | 0x0b | 0x0c => b' ',
        b'\r' => b'\n',
        0x80.. => 0x80,
        _ => byte.to_ascii_lowercase(),
    }
}

/// Its bytes from the highest down, then zeros, and its length in the lowest byte. So an atom sorts
/// right before those that start with it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Atom(u64);

impl Atom {
    #[inline]
    pub(crate) fn len(self) -> u8 {
        self.0.to_le_bytes()[0]
    }

    /// `byte`, which is folded, and then as much of this atom as fits.
    pub(crate) fn after(self, byte: u8) -> Self {
        let bytes = u64::from(byte) << 56 | (self.0 >> 8) & !(u64::MAX >> (8 * LONGEST));
        Self(bytes | u64::from((self.len() + 1).min(LONGEST)))
    }

    /// Its start of at most `length` bytes.
    fn cut(self, length: u8) -> Self {
        Self::starting(self.0, self.len().min(length))
    }

    /// The `length` highest bytes of `window`.
    #[inline]
    pub(crate) fn starting(window: u64, length: u8) -> Self {
        Self(window & !(u64::MAX >> (8 * length)) | u64::from(length))
    }

    /// A number whose highest bytes are its own.
    pub(crate) fn window(self) -> u64 {
        self.0
    }

    pub(super) fn bytes(self) -> impl Iterator<Item = u8> {
        self.0.to_be_bytes().into_iter().take(self.len().into())
    }

    /// About the chance that it stands at some place of ordinary text. It is never near zero, so that
    /// few atoms are preferred to many.
    fn chance(self) -> f32 {
        static CHANCES: LazyLock<Vec<f32>> = LazyLock::new(|| (0..=u8::MAX).map(chance).collect());
        let chances = &**CHANCES;
        self.bytes().filter_map(|byte| chances.get(usize::from(byte))).product::<f32>() + 1e-7
    }
}

fn chance(byte: u8) -> f32 {
    match byte {
        b' ' | b'0' | b'a' | b'e' | b'i' | b'n' | b'o' | b'r' | b's' | b't' => 0.1,
        b'j' | b'k' | b'q' | b'v' | b'w' | b'x' | b'z' | b',' | b':' | b'_' => 0.015,
        b'a'..=b'z' | b'-' | b'.' | b'/' => 0.04,
        b'\'' | b'(' | b')' | b';' | b'=' | b'&' | b'%' | b'+' | 0x80 => 0.002,
        _ => 0.0002,
    }
}

/// Atoms of which a value needs one. None of them starts with another.
#[derive(Debug, Clone)]
pub(crate) struct Atoms(Vec<Atom>);

impl Atoms {
    /// The empty atom, which every value has.
    pub(crate) fn unknown() -> Self {
        Self(vec![Atom::default()])
    }

    pub(super) fn of_pattern(hir: &Hir) -> Self {
        walk(hir, &Self::unknown()).rarest
    }

    /// The atoms of finding any of `phrases`, in any letter case.
    pub(crate) fn of_phrases(phrases: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let rarest = |phrase: &[u8]| {
            let atoms = phrase.iter().rev().scan(Atom::default(), |atom, byte| {
                *atom = atom.after(fold(*byte));
                Some((atom.chance(), *atom))
            });
            atoms.min_by(|one, other| one.0.total_cmp(&other.0)).unwrap_or_default().1
        };
        Self::new(phrases.into_iter().map(|phrase| rarest(phrase.as_ref())).collect())
    }

    /// `None` if they rule out no value.
    pub(crate) fn list(&self) -> Option<&[Atom]> {
        (self.0 != [Atom::default()]).then_some(&self.0)
    }

    fn new(mut all: Vec<Atom>) -> Self {
        all.sort_unstable();
        all.dedup_by(|later, kept| later.cut(kept.len()) == *kept);
        Self(all)
    }

    fn or(&self, other: &Self) -> Self {
        Self::new([&self.0[..], &other.0].concat())
    }

    /// Each of `bytes`, which are folded, followed by each of the atoms.
    fn after(&self, bytes: &[u8]) -> Self {
        let tails = self.clone().shortened_to(MAX_STARTS / bytes.len().max(1));
        let with = |byte: u8| tails.0.iter().map(move |it| it.after(byte));
        Self::new(bytes.iter().copied().flat_map(with).collect())
    }

    fn shortened_to(mut self, count: usize) -> Self {
        for length in (0..LONGEST).rev() {
            if self.0.len() > count {
                self = Self::new(self.0.iter().map(|it| it.cut(length)).collect());
            }
        }
        self
    }

    fn rarer(self, other: Self) -> Self {
        let chance = |atoms: &Self| match atoms.list() {
            Some(all) => all.iter().map(|atom| atom.chance()).sum(),
            None => f32::INFINITY,
        };
        if chance(&self) <= chance(&other) { self } else { other }
    }
}

/// What is known of the text from where a part of a pattern matches to the end of the whole match.
struct Known {
    /// It starts with one of these.
    starts: Atoms,
    /// It contains one of these.
    rarest: Atoms,
}

impl Known {
    fn starting(starts: Atoms) -> Self {
        Self { rarest: starts.clone(), starts }
    }

    /// Extends it backwards over the part of the pattern that `earlier` describes.
    fn preceded_by(self, earlier: Self) -> Self {
        Self { starts: earlier.starts, rarest: self.rarest.rarer(earlier.rarest) }
    }
}

/// What comes after `hir` starts with one of `next`.
fn walk(hir: &Hir, next: &Atoms) -> Known {
    let end = || Known::starting(next.clone());
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => end(),
        HirKind::Literal(literal) => literal.0.iter().rfold(end(), |known, byte| {
            let starts = known.starts.after(&[fold(*byte)]);
            known.preceded_by(Known::starting(starts))
        }),
        HirKind::Class(class) => {
            Known::starting(members(class).map_or_else(Atoms::unknown, |bytes| next.after(&bytes)))
        }
        HirKind::Capture(capture) => walk(&capture.sub, next),
        HirKind::Concat(parts) => parts.iter().rfold(end(), |known, part| {
            let earlier = walk(part, &known.starts);
            known.preceded_by(earlier)
        }),
        HirKind::Alternation(branches) => {
            let (mut starts, mut rarest) = (Vec::new(), Vec::new());
            for known in branches.iter().map(|branch| walk(branch, next)) {
                starts.extend(known.starts.0);
                rarest.extend(known.rarest.0);
            }
            Known {
                starts: Atoms::new(starts).shortened_to(MAX_STARTS),
                rarest: Atoms::new(rarest),
            }
        }
        HirKind::Repetition(repetition) => {
            let after_one = match repetition.sub.kind() {
                _ if repetition.max == Some(1) => next.clone(),
                HirKind::Class(_) | HirKind::Literal(_) => {
                    next.or(&walk(&repetition.sub, &Atoms::unknown()).starts)
                }
                // Walking it twice would take time that is exponential in the depth of nesting.
                _ => Atoms::unknown(),
            };
            let once = walk(&repetition.sub, &after_one);
            if repetition.min > 0 { once } else { Known::starting(once.starts.or(next)) }
        }
    }
}

/// The folded bytes of a class, if they are few.
fn members(class: &Class) -> Option<Vec<u8>> {
    let class = match class {
        Class::Bytes(class) => class.clone(),
        Class::Unicode(class) => class.to_byte_class()?,
    };
    let mut all: Vec<_> = class.iter().flat_map(|it| it.start()..=it.end()).map(fold).collect();
    all.sort_unstable();
    all.dedup();
    (all.len() <= MAX_CLASS).then_some(all)
}

#[cfg(test)]
mod tests {
    use crate::pattern::{Pattern, Trust};

    #[test]
    fn a_pattern_needs_its_rarest_strings() {
        for (pattern, expected) in [
            (r"(?i)\bSLEEP\s*\(", Some("sleep\n|sleep |sleep(|")),
            (r"[a-z]+(?:<\?|\{\d+)", Some("<?|{0|")),
            (r"a'?b\t", Some("a'b |ab |")),
            (r"ab|\w", None),
            (r"x?", None),
            (r"<(?!xml)", Some("<|")),
        ] {
            let pattern = Pattern::new(pattern.as_bytes(), Trust::Trusted).unwrap();
            let text = |atom: &super::Atom| {
                format!("{}|", atom.bytes().map(char::from).collect::<String>())
            };
            let found = pattern.atoms.list().map(|all| all.iter().map(text).collect::<String>());
            assert_eq!(found.as_deref(), expected, "{pattern:?}");
        }
    }
}
