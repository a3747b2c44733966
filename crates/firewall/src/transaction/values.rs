//! All the byte strings of one transaction, and the transformations that have been made of them.

use foldhash::HashMap;

use crate::budget::{Budget, Failure};
use crate::bytes::ByteSet;
use crate::transform::{Pipeline, Transform, UnicodeMap};

/// A longer value has an allocation of its own.
const SMALL: usize = 1024;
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

/// Names a value. The default is the empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Id(u32);

struct Value {
    /// At least the bytes that it has.
    bytes: ByteSet,
    place: Place,
}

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
    pub(super) fn new(map: UnicodeMap) -> Self {
        let mut all = Vec::with_capacity(320);
        all.push(Value { bytes: ByteSet::default(), place: Place::Shared(0, 0) });
        Self {
            all,
            shared: Vec::with_capacity(6 * 1024),
            used: 0,
            limit: BASE,
            transformed: HashMap::default(),
            cached: 0,
            temporary: None,
            scratch: Vec::new(),
            map,
        }
    }

    /// Allows for `bytes` more of input.
    pub(super) fn grant(&mut self, bytes: usize) {
        self.limit = self.limit.saturating_add(bytes.saturating_mul(PER_BYTE)).min(MOST);
    }

    /// Whether there is room for `more` bytes.
    #[inline]
    pub(super) fn check(&self, more: usize) -> Result<(), Failure> {
        if self.used + more > self.limit { Err(Failure::TooLarge) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> &[u8] {
        self.with_bytes(id).0
    }

    #[inline]
    pub(super) fn with_bytes(&self, id: Id) -> (&[u8], ByteSet) {
        match self.all.get(id.0 as usize) {
            Some(Value { bytes, place: Place::Shared(start, end) }) => {
                (self.shared.get(*start as usize..*end as usize).unwrap_or_default(), *bytes)
            }
            Some(Value { bytes, place: Place::Own(own) }) => (own, *bytes),
            None => Default::default(),
        }
    }

    pub(super) fn add(&mut self, text: &[u8]) -> Id {
        self.add_with_bytes(text, ByteSet::of(text))
    }

    /// Adds a value that has no other than these `bytes`.
    pub(super) fn add_with_bytes(&mut self, text: &[u8], bytes: ByteSet) -> Id {
        if text.is_empty() {
            return Id::default();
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

    pub(super) fn add_owned(&mut self, text: Vec<u8>) -> Id {
        self.push(text.len(), Value { bytes: ByteSet::of(&text), place: Place::Own(text.into()) })
    }

    pub(super) fn add_number(&mut self, number: impl itoa::Integer) -> Id {
        const DIGITS: ByteSet = ByteSet::of(b"-0123456789");
        self.add_with_bytes(itoa::Buffer::new().format(number).as_bytes(), DIGITS)
    }

    fn push(&mut self, length: usize, value: Value) -> Id {
        self.used += length + OVERHEAD;
        self.all.push(value);
        Id(u32::try_from(self.all.len() - 1).unwrap_or(0))
    }

    #[inline]
    pub(super) fn transform(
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
    pub(super) fn step(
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
    pub(super) fn release(&mut self, id: Id) {
        if self.temporary == Some(id) && id.0 as usize + 1 == self.all.len() {
            self.used -= self.get(id).len() + OVERHEAD;
            self.all.pop();
            self.temporary = None;
        }
    }

    /// Keeps the latest result, since a variable now refers to it.
    pub(super) fn keep(&mut self) {
        self.temporary = None;
    }

    /// Cuts every value to `most` bytes, or fewer if many are long.
    pub(super) fn shorten(&mut self, most: usize) {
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
