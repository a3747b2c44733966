//! Finding out, once in a phase, which operators may match each of its inputs.

use std::ops::Range;

use foldhash::HashMap;

use super::{Scope, State};
use crate::budget::Failure;
use crate::bytes::{ByteSet, set_bits};
use crate::load::prefilter::Candidates;
use crate::load::shortcuts::{MAX_INPUTS, Screen, Tables};
use crate::transform::Pipeline;
use crate::values::{Field, Id};

/// An input of more bytes than this has atoms of most operators, so it is not searched.
const MAX_SEARCHED: usize = 16 * 1024;
/// For a shorter value, searching again is faster than looking up the earlier result.
const MIN_REMEMBERED: usize = 8;

/// What is known so far of the inputs in a phase's tables.
pub(super) struct Screening<'a> {
    tables: &'a Tables,
    /// A bit for each input that has been read.
    read: u64,
    /// A bit for each of those that has a value.
    present: u64,
    /// For each input that has been searched, its position in `searched`.
    positions: [u8; MAX_INPUTS],
    searched: Vec<Searched>,
    /// The values of those inputs.
    values: Vec<Id>,
    /// Several inputs have the same values, and several pipelines make the same of them.
    by_value: HashMap<Id, Candidates>,
    /// The inputs and the pipeline of the latest screen, and their candidates. Neighbouring rules
    /// mostly have the same.
    latest: (u64, u8, Candidates),
    /// A reused buffer for the fields of one input.
    fields: Vec<Field>,
}

struct Searched {
    /// Where its values are. It has none there if it is too long to be searched.
    values: Range<usize>,
    /// The bytes of those values.
    bytes: ByteSet,
    /// The operators that may match the values before any transformation.
    candidates: Candidates,
}

impl<'a> Screening<'a> {
    pub(super) fn new(tables: &'a Tables) -> Self {
        Self {
            tables,
            read: 0,
            present: 0,
            positions: [u8::MAX; _],
            searched: Vec::new(),
            values: Vec::new(),
            by_value: HashMap::default(),
            latest: Default::default(),
            fields: Vec::new(),
        }
    }

    /// Whether the link that has this `screen` may match.
    #[inline]
    pub(super) fn lets_pass(
        &mut self,
        screen: Screen,
        state: &mut State,
        scope: Scope<'_>,
    ) -> Result<bool, Failure> {
        for input in set_bits(screen.inputs & !self.read) {
            self.read(input, state, scope)?;
        }
        let inputs = screen.inputs & self.present;
        let Some((bit, pipeline)) = screen.atoms.filter(|_| inputs != 0) else {
            return Ok(inputs != 0);
        };
        if (self.latest.0, self.latest.1) != (inputs, pipeline) {
            self.latest = (inputs, pipeline, self.candidates(inputs, pipeline, state, scope)?);
        }
        Ok(self.latest.2.has(bit))
    }

    #[inline(never)]
    fn read(&mut self, input: usize, state: &mut State, scope: Scope<'_>) -> Result<(), Failure> {
        if let Some(target) = self.tables.inputs.get(input) {
            state.select(target, scope, &mut self.fields)?;
        }
        self.read |= 1 << input;
        self.present |= u64::from(!self.fields.is_empty()) << input;
        Ok(())
    }

    /// The operators that may match a value of `inputs`, before or after the pipeline at this position.
    #[inline(never)]
    fn candidates(
        &mut self,
        inputs: u64,
        pipeline: u8,
        state: &mut State,
        scope: Scope<'_>,
    ) -> Result<Candidates, Failure> {
        let Some(pipeline) = self.tables.pipelines.get(usize::from(pipeline)) else {
            return Ok(Candidates::ALL);
        };
        let mut all = Candidates::default();
        for input in set_bits(inputs) {
            let position = match self.positions.get(input) {
                Some(&position) if position != u8::MAX => position.into(),
                _ => self.search_input(input, state, scope)?,
            };
            let Some(searched) = self.searched.get(position) else { return Ok(Candidates::ALL) };
            all.extend(&searched.candidates);
            if pipeline.0.may_change_more_than_case(searched.bytes) {
                for at in searched.values.clone() {
                    let value = self.values.get(at).copied().unwrap_or_default();
                    state.budget.spend(10)?;
                    if pipeline.0.may_change_more_than_case(state.values.with_bytes(value).1) {
                        self.search_transformed(value, pipeline, &mut all, state, scope)?;
                    }
                }
            }
        }
        Ok(all)
    }

    /// Searches an input's values as they are, and returns its position in `searched`.
    #[inline(never)]
    fn search_input(
        &mut self,
        input: usize,
        state: &mut State,
        scope: Scope<'_>,
    ) -> Result<usize, Failure> {
        self.read(input, state, scope)?;
        if self.searched.is_empty() {
            self.searched.reserve(16);
            self.values.reserve(64);
            self.by_value.reserve(14);
        }
        let (start, mut bytes, mut candidates) =
            (self.values.len(), ByteSet::default(), Candidates::default());
        let lengths = self.fields.iter().map(|field| state.values.get(field.value).len() + 1);
        if lengths.sum::<usize>() > MAX_SEARCHED {
            candidates = Candidates::ALL;
        } else {
            self.values.extend(self.fields.iter().map(|field| field.value));
        }
        let (position, values) = (self.searched.len(), start..self.values.len());
        for at in values.clone() {
            let value = self.values.get(at).copied().unwrap_or_default();
            candidates.extend(&self.search(value, state, scope)?);
            bytes = bytes | state.values.with_bytes(value).1;
        }
        self.searched.push(Searched { values, bytes, candidates });
        if let Some(slot) = self.positions.get_mut(input) {
            *slot = u8::try_from(position).unwrap_or(u8::MAX);
        }
        Ok(position)
    }

    /// Adds the candidates of what a pipeline makes of `original`, unless that is the value itself.
    fn search_transformed(
        &mut self,
        original: Id,
        (pipeline, tests_each_step): &(Pipeline, bool),
        found: &mut Candidates,
        state: &mut State,
        scope: Scope<'_>,
    ) -> Result<(), Failure> {
        let mut value = original;
        for (done, &step) in (1..).zip(pipeline.steps()) {
            value = state.values.step(value, step, &mut state.budget)?;
            if value != original && (*tests_each_step || done == pipeline.steps().len()) {
                found.extend(&self.search(value, state, scope)?);
            }
        }
        state.values.release(value);
        Ok(())
    }

    fn search(
        &mut self,
        value: Id,
        State { values, budget, .. }: &mut State,
        scope: Scope<'_>,
    ) -> Result<Candidates, Failure> {
        let text = values.with_bytes(value);
        let is_remembered = text.0.len() >= MIN_REMEMBERED && !values.is_temporary(value);
        if is_remembered && let Some(known) = self.by_value.get(&value) {
            return Ok(*known);
        }
        let found = scope.firewall.prefilter.search(text, budget)?;
        if is_remembered {
            self.by_value.insert(value, found);
        }
        Ok(found)
    }
}
