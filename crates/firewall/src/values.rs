//! All the byte strings of one transaction, and the transformations that have been made of them.

use foldhash::{HashMap, HashMapExt};

use crate::budget::{Budget, Failure};
use crate::bytes::{ByteSet, number};
use crate::transform::{Pipeline, Transform, UnicodeMap};

/// A longer value has an allocation of its own.
pub(crate) const SMALL: usize = 1024;
/// About how many bytes of long values are kept for later phases.
const MAX_KEPT: usize = 1 << 20;
/// What a value takes besides its bytes.
const OVERHEAD: usize = 64;
/// A transaction may take this much memory, and more for each byte of input, up to [`MOST`].
const BASE: usize = 16 << 20;
const PER_BYTE: usize = 8;
const MOST: usize = 256 << 20;
/// Transformed values are kept for other rules until they add up to this.
const MAX_CACHED: usize = 4 << 20;

/// Names a value. The default is the empty one, and the ten after it are the digits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(u32);

impl Id {
    pub(crate) fn of_digit(digit: u8) -> Self {
        Self(1 + u32::from(digit))
    }
}

/// A member of a collection.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Field {
    pub(crate) name: Id,
    pub(crate) value: Id,
}

#[derive(Clone)]
struct Value {
    /// A superset of the bytes that occur in it.
    bytes: ByteSet,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Shared(u32, u32),
    Own(Box<[u8]>),
}

pub(crate) struct Values {
    all: Vec<Value>,
    shared: Vec<u8>,
    used: usize,
    limit: usize,
    transformed: HashMap<(Id, Transform), Id>,
    cached: usize,
    /// The latest value, if it is a transformation that nothing else refers to.
    temporary: Option<Id>,
    scratch: Vec<u8>,
    map: UnicodeMap,
}

impl Values {
    pub(crate) fn new(map: UnicodeMap) -> Self {
        let shared = b"0123456789";
        let digits = (0..).zip(shared).map(|(at, digit)| Value {
            bytes: ByteSet::of(&[*digit]),
            place: Place::Shared(at, at + 1),
        });
        let empty = Value { bytes: ByteSet::default(), place: Place::Shared(0, 0) };
        Self::with([empty].into_iter().chain(digits).collect(), shared.into(), map)
    }

    /// The same values under the same ids, with room for those of an ordinary request.
    pub(crate) fn fork(&self) -> Self {
        let mut all = Vec::with_capacity(self.all.len() + 128);
        let mut shared = Vec::with_capacity(self.shared.len() + 4096);
        all.extend_from_slice(&self.all);
        shared.extend_from_slice(&self.shared);
        Self::with(all, shared, self.map)
    }

    fn with(all: Vec<Value>, shared: Vec<u8>, map: UnicodeMap) -> Self {
        Self {
            all,
            shared,
            used: 0,
            limit: BASE,
            transformed: HashMap::with_capacity(56),
            cached: 0,
            temporary: None,
            scratch: Vec::with_capacity(256),
            map,
        }
    }

    /// Allows for `bytes` more of input.
    pub(crate) fn grant(&mut self, bytes: usize) {
        self.limit = self.limit.saturating_add(bytes.saturating_mul(PER_BYTE)).min(MOST);
    }

    /// Whether there is room for `more` bytes.
    #[inline]
    pub(crate) fn check(&self, more: usize) -> Result<(), Failure> {
        if self.used + more > self.limit { Err(Failure::TooLarge) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> &[u8] {
        self.with_bytes(id).0
    }

    #[inline]
    pub(crate) fn with_bytes(&self, id: Id) -> (&[u8], ByteSet) {
        match self.all.get(id.0 as usize) {
            Some(Value { bytes, place: Place::Shared(start, end) }) => {
                (self.shared.get(*start as usize..*end as usize).unwrap_or_default(), *bytes)
            }
            Some(Value { bytes, place: Place::Own(own) }) => (own, *bytes),
            None => Default::default(),
        }
    }

    /// The number that a value starts with.
    #[inline]
    pub(crate) fn number(&self, id: Id, budget: &mut Budget) -> Result<i64, Failure> {
        if id <= Id::of_digit(9) {
            return Ok(id.0.saturating_sub(1).into());
        }
        let text = self.get(id);
        budget.spend(text.len())?;
        Ok(number(text))
    }

    /// The id of the latest value.
    pub(crate) fn last(&self) -> Id {
        Id(u32::try_from(self.all.len() - 1).unwrap_or(0))
    }

    pub(crate) fn add(&mut self, text: &[u8]) -> Id {
        self.add_with_bytes(text, ByteSet::of_value(text))
    }

    /// Adds a value. `bytes` must include every byte of `text`.
    pub(crate) fn add_with_bytes(&mut self, text: &[u8], bytes: ByteSet) -> Id {
        match text {
            [] => return Id::default(),
            [digit @ b'0'..=b'9'] => return Id::of_digit(digit - b'0'),
            _ => {}
        }
        let start = self.shared.len();
        let place = match (u32::try_from(start), u32::try_from(start + text.len())) {
            (Ok(start), Ok(end)) if text.len() <= SMALL => {
                self.shared.extend_from_slice(text);
                Place::Shared(start, end)
            }
            _ => Place::Own(text.into()),
        };
        self.push(text.len(), Value { bytes, place })
    }

    pub(crate) fn add_owned(&mut self, text: Vec<u8>) -> Id {
        self.push(
            text.len(),
            Value { bytes: ByteSet::of_value(&text), place: Place::Own(text.into()) },
        )
    }

    pub(crate) fn add_number(&mut self, number: impl itoa::Integer) -> Id {
        const DIGITS: ByteSet = ByteSet::of(b"-0123456789");
        self.add_with_bytes(itoa::Buffer::new().format(number).as_bytes(), DIGITS)
    }

    fn push(&mut self, length: usize, value: Value) -> Id {
        self.used += length + OVERHEAD;
        self.all.push(value);
        self.last()
    }

    #[inline]
    pub(crate) fn transform(
        &mut self,
        id: Id,
        pipeline: &Pipeline,
        budget: &mut Budget,
    ) -> Result<Id, Failure> {
        if !pipeline.may_change(self.with_bytes(id).1) {
            return Ok(id);
        }
        pipeline.steps().iter().try_fold(id, |id, step| self.step(id, *step, budget))
    }

    /// Applies one transformation. If `id` is a temporary result, it is gone afterwards, unless it is
    /// also the outcome.
    #[inline]
    pub(crate) fn step(
        &mut self,
        id: Id,
        step: Transform,
        budget: &mut Budget,
    ) -> Result<Id, Failure> {
        budget.spend(4)?;
        if !step.may_change(self.with_bytes(id).1) {
            return Ok(id);
        }
        match self.transformed.get(&(id, step)) {
            Some(known) => Ok(*known),
            None => self.compute(id, step, budget),
        }
    }

    fn compute(&mut self, id: Id, step: Transform, budget: &mut Budget) -> Result<Id, Failure> {
        let mut out = std::mem::take(&mut self.scratch);
        let input = self.get(id);
        budget.spend(40 + 6 * input.len())?;
        self.check(input.len())?;
        step.apply(input, self.map, &mut out);
        budget.spend(10 * out.len().saturating_sub(input.len()))?;
        let is_same = out == input;
        let cost = OVERHEAD + if is_same { 0 } else { out.len() };
        let is_cached = self.temporary != Some(id) && self.cached + cost <= MAX_CACHED;
        let outcome = if is_same {
            id
        } else {
            self.release(id);
            self.check(out.len())?;
            let added =
                if is_cached { self.add(&out) } else { self.add_owned(std::mem::take(&mut out)) };
            self.temporary = (!is_cached).then_some(added);
            added
        };
        if is_cached {
            self.cached += cost;
            self.transformed.insert((id, step), outcome);
        }
        self.scratch = out;
        Ok(outcome)
    }

    /// Frees the result of a transformation, if it was too large to be kept for other rules.
    #[inline]
    pub(crate) fn release(&mut self, id: Id) {
        if self.temporary == Some(id) && id.0 as usize + 1 == self.all.len() {
            self.used -= self.get(id).len() + OVERHEAD;
            self.all.pop();
            self.temporary = None;
        }
    }

    /// Whether `id` may come to name another value.
    pub(crate) fn is_temporary(&self, id: Id) -> bool {
        self.temporary == Some(id)
    }

    /// Keeps the latest result, since a variable now refers to it.
    pub(crate) fn keep(&mut self) {
        self.temporary = None;
    }

    /// Cuts every value to `most` bytes, or fewer if many are long.
    pub(crate) fn shorten(&mut self, most: usize) {
        if self.used <= most {
            return;
        }
        // Many long values, such as the names in a JSON array, must not outlast their phase.
        let long = self
            .all
            .iter()
            .filter(|it| matches!(&it.place, Place::Own(own) if own.len() > SMALL))
            .count();
        let most = most.min((MAX_KEPT / long.max(1)).max(SMALL));
        for value in &mut self.all {
            if let Place::Own(own) = &mut value.place
                && let Some((start, rest)) = own.split_at_checked(most)
            {
                self.used -= rest.len();
                *own = start.into();
            }
        }
        (self.transformed, self.cached, self.scratch) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_long_values_keep_a_mebibyte_after_their_phase() {
        let mut values = Values::new(UnicodeMap::None);
        let ids: Vec<_> = (0..200).map(|_| values.add(&vec![b'a'; 50_000])).collect();
        values.shorten(64 * 1024);
        let kept: usize = ids.iter().map(|id| values.get(*id).len()).sum();
        assert!((MAX_KEPT / 2..=MAX_KEPT).contains(&kept), "{kept}");
    }
}
