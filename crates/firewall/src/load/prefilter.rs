//! One search for the [atoms](crate::pattern::atoms) of many operators.
//!
//! At each byte of a value, three small tables tell which lengths of atoms may start there, and only
//! those are looked up. For the CRS's atoms, an Aho-Corasick NFA takes twice the instructions.

use std::sync::Arc;

use foldhash::HashMap;

use crate::budget::{Budget, Failure};
use crate::bytes::{ByteSet, set_bits};
use crate::pattern::atoms::{Atom, fold};
use crate::rule::Rule;
use crate::rule::operator::Operator;

/// Enough for the CRS. Further operators share a bit, which only makes them run more often.
const BITS: u16 = 512;

/// An operator's place among [`Candidates`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bit(u16);

/// The operators that may match.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Candidates([u64; BITS as usize / 64]);

impl Candidates {
    pub(crate) const ALL: Self = Self([u64::MAX; _]);

    #[inline]
    pub(crate) fn has(&self, Bit(bit): Bit) -> bool {
        self.0.get(usize::from(bit / 64)).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    #[inline]
    pub(crate) fn extend(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            *ours |= theirs;
        }
    }

    fn add(&mut self, Bit(bit): Bit) {
        if let Some(word) = self.0.get_mut(usize::from(bit / 64)) {
            *word |= 1 << (bit % 64);
        }
    }
}

/// For the hash of `LENGTH` bytes, a bit for the length of each atom that starts with them.
struct Starts<const LENGTH: u8, const SIZE: usize>(Box<[u8; SIZE]>);

impl<const LENGTH: u8, const SIZE: usize> Starts<LENGTH, SIZE> {
    fn new() -> Self {
        Self(Box::new([0; _]))
    }

    #[inline]
    fn index(window: u64) -> usize {
        let start = window >> (64 - 8 * LENGTH);
        let hash = start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SIZE.ilog2());
        usize::try_from(hash).unwrap_or(0)
    }

    #[inline]
    fn get(&self, window: u64) -> u8 {
        self.0.get(Self::index(window)).copied().unwrap_or(u8::MAX)
    }

    fn add(&mut self, atom: Atom) {
        if let Some(lengths) = self.0.get_mut(Self::index(atom.window())) {
            *lengths |= 1 << atom.len();
        }
    }
}

pub(crate) struct Prefilter {
    /// The folded form of each byte.
    folded: [u8; 256],
    /// For each member of a [`ByteSet`], the position in `sets` of the operators with that one byte as an atom.
    singles: [u32; 128],
    pairs: Starts<2, 8192>,
    triples: Starts<3, 16384>,
    longer: Starts<4, 65536>,
    /// For each atom, the position of its operators in `sets`.
    users: HashMap<Atom, u32>,
    sets: Vec<Candidates>,
    /// By the operator's address. It is held here, so that no other gets that address.
    bits: HashMap<usize, (Bit, Arc<Operator>)>,
}

impl Prefilter {
    /// It covers the first link of each rule.
    pub(super) fn new<'a>(rules: impl Iterator<Item = &'a Rule>) -> Self {
        let (mut users, mut bits) = (HashMap::<_, Candidates>::default(), HashMap::default());
        let mut next = 0;
        for operator in rules.filter_map(|rule| rule.links.first()?.operator.as_ref()) {
            if let Some(atoms) = operator.atoms().list() {
                for atom in atoms {
                    users.entry(*atom).or_default().add(Bit(next));
                }
                bits.insert(Arc::as_ptr(operator).addr(), (Bit(next), Arc::clone(operator)));
                next = (next + 1) % BITS;
            }
        }
        let (mut pairs, mut triples, mut longer) = (Starts::new(), Starts::new(), Starts::new());
        for &atom in users.keys() {
            match atom.len() {
                0 | 1 => {}
                2 => pairs.add(atom),
                3 => triples.add(atom),
                _ => longer.add(atom),
            }
        }
        let (mut sets, mut positions) = (Vec::new(), HashMap::default());
        let mut position = |set: Candidates| {
            *positions.entry(set).or_insert_with(|| {
                sets.push(set);
                u32::try_from(sets.len() - 1).unwrap_or(0)
            })
        };
        let mut of_bytes = [Candidates::default(); 128];
        for byte in 0..=u8::MAX {
            let set = users.get(&Atom::default().after(fold(byte)));
            if let Some((member, set)) = of_bytes.get_mut(usize::from(byte.min(127))).zip(set) {
                member.extend(set);
            }
        }
        let singles = of_bytes.map(&mut position);
        let users = users.into_iter().map(|(atom, set)| (atom, position(set))).collect();
        let folded = std::array::from_fn(|byte| fold(byte.to_le_bytes()[0]));
        Self { folded, singles, pairs, triples, longer, users, sets, bits }
    }

    pub(super) fn bit(&self, operator: &Arc<Operator>) -> Option<Bit> {
        self.bits.get(&Arc::as_ptr(operator).addr()).map(|(bit, _)| *bit)
    }

    /// The operators of which `text` has an atom. `bytes` has at least its bytes.
    pub(crate) fn search(
        &self,
        (text, bytes): (&[u8], ByteSet),
        budget: &mut Budget,
    ) -> Result<Candidates, Failure> {
        budget.spend(100 + 20 * text.len())?;
        let mut found = Candidates::default();
        let mut add = |position: Option<&u32>| {
            if let Some(set) = position.and_then(|it| self.sets.get(*it as usize)) {
                found.extend(set);
            }
        };
        for member in bytes.members() {
            add(self.singles.get(member));
        }
        // The next eight bytes, folded, from the highest down.
        let mut window = 0;
        for byte in text.iter().rev() {
            let folded = self.folded.get(usize::from(*byte)).copied().unwrap_or_default();
            window = (u64::from(folded) << 56) | (window >> 8);
            let lengths =
                self.pairs.get(window) | self.triples.get(window) | self.longer.get(window);
            for length in set_bits(lengths.into()) {
                add(self.users.get(&Atom::starting(window, length.to_le_bytes()[0])));
            }
        }
        Ok(found)
    }
}
