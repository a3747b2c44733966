//! The variables that rules write: `TX`, and the persistent collections.

use std::time::{Duration, Instant};

use hashbrown::HashTable;

use super::values::{Id, Values};
use super::variables::Field;
use super::{Scope, State};
use crate::budget::Failure;
use crate::bytes::{cut, number};
use crate::rule::action::{Assignment, Change};
use crate::rule::target::Key;
use crate::rule::text::Text;
use crate::rule::variable::List;
use crate::store::{self, Record};

/// The collection `TX`.
pub(super) struct Tx {
    /// In the order of their first assignment. A deleted one has no value.
    entries: Vec<(Id, Option<Id>)>,
    /// The hash of each name, the name in lower case, and its position.
    index: HashTable<(u64, Id, usize)>,
}

impl Default for Tx {
    /// Has room for the CRS's variables.
    fn default() -> Self {
        Self { entries: Vec::with_capacity(112), index: HashTable::with_capacity(112) }
    }
}

impl Tx {
    #[inline]
    fn position(&self, key: &Key, values: &Values) -> Option<usize> {
        let is_it = |(hash, lower, _): &(u64, Id, usize)| {
            *hash == key.hash && *values.get(*lower) == *key.lower
        };
        self.index.find(key.hash, is_it).map(|(.., position)| *position)
    }

    #[inline]
    pub(super) fn get(&self, key: &Key, values: &Values) -> Option<Field> {
        let (name, value) = *self.entries.get(self.position(key, values)?)?;
        Some(Field { name, value: value? })
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = Field> {
        self.entries.iter().filter_map(|&(name, value)| Some(Field { name, value: value? }))
    }

    pub(super) fn set(&mut self, key: &Key, value: Option<Id>, values: &mut Values) {
        if let Some((_, slot)) = self.position(key, values).and_then(|at| self.entries.get_mut(at))
        {
            *slot = value;
            return;
        }
        let lower = values.add_with_bytes(&key.lower, key.bytes);
        let name =
            key.written.as_ref().map_or(lower, |name| values.add_with_bytes(name, key.bytes));
        self.index
            .insert_unique(key.hash, (key.hash, lower, self.entries.len()), |(hash, ..)| *hash);
        self.entries.push((name, value));
    }
}

impl State {
    pub(super) fn assign(
        &mut self,
        assignment: &Assignment,
        scope: Scope<'_>,
    ) -> Result<(), Failure> {
        let (value, sign) = match &assignment.change {
            Change::Set(text) => (Some(self.expand(text, scope, usize::MAX)?), None),
            Change::Add(text, sign) => (Some(self.expand(text, scope, usize::MAX)?), Some(*sign)),
            Change::Delete => (None, None),
            Change::Open => {
                let key = self.expand(&assignment.name, scope, 4096)?;
                self.opened.retain(|(opened, _)| Some(*opened) != assignment.collection);
                self.opened.extend(assignment.collection.zip(Some(key)));
                return Ok(());
            }
        };
        let expanded;
        let key = if let Some(key) = &assignment.key {
            key
        } else {
            let name = self.expand(&assignment.name, scope, usize::MAX)?;
            expanded = Key::new(self.values.get(name));
            &expanded
        };
        self.budget.spend(30 + 2 * key.lower.len())?;
        let addend = sign.zip(value).map(|(sign, value)| sign * number(self.values.get(value)));
        let Some(list) = assignment.collection else {
            let sum = addend.map(|addend| {
                let old = self.tx.get(key, &self.values).unwrap_or_default().value;
                self.values.add_number(number(self.values.get(old)).saturating_add(addend))
            });
            self.tx.set(key, sum.or(value), &mut self.values);
            return Ok(());
        };
        self.budget.spend(1000)?;
        scope.store.update(self.record_id(list), |record| {
            let old = record.get(&key.lower).map_or(0, |it| number(&it.value));
            let sum = addend.map(|addend| old.saturating_add(addend).to_string());
            let value = sum.as_ref().map(String::as_bytes).or(value.map(|id| self.values.get(id)));
            record.set(key.written.as_ref().unwrap_or(&key.lower), value)
        })
    }

    pub(super) fn expire(
        &mut self,
        list: List,
        name: &Text,
        seconds: &Text,
        scope: Scope<'_>,
    ) -> Result<(), Failure> {
        let (name, seconds) = (self.expand(name, scope, 256)?, self.expand(seconds, scope, 32)?);
        let seconds = u32::try_from(number(self.values.get(seconds)).max(0)).unwrap_or(u32::MAX);
        scope.store.update(self.record_id(list), |record: &mut Record| {
            if let Some(variable) = record.get(self.values.get(name)) {
                variable.expires = Instant::now() + Duration::from_secs(seconds.into());
            }
            Ok(())
        })
    }

    pub(super) fn record_id(&self, list: List) -> store::RecordId {
        let key = self.opened.iter().rfind(|(opened, _)| *opened == list);
        store::record_id(list, key.map_or(&[], |(_, key)| cut(self.values.get(*key), 4096)))
    }
}
