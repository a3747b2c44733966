//! The variables that rules write: `TX`, and the persistent collections.

use std::time::{Duration, Instant};

use super::{Scope, State};
use crate::budget::Failure;
use crate::bytes::{cut, number};
use crate::rule::action::{Assignment, Change};
use crate::rule::target::Key;
use crate::rule::text::Text;
use crate::rule::variable::List;
use crate::store::{self, Record};
use crate::values::Id;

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
        let addend = match sign.zip(value) {
            Some((sign, value)) => Some(sign * self.values.number(value, &mut self.budget)?),
            None => None,
        };
        let Some(list) = assignment.collection else {
            let old = self.tx.get(key, &self.values).unwrap_or_default().value;
            let sum = addend.map(|addend| self.sum(old, addend)).transpose()?;
            self.tx.set(key, sum.or(value), &mut self.values);
            return Ok(());
        };
        scope.store.update(self.record_id(list)?, |record| {
            let old = record.get(&key.lower).map_or(0, |it| number(&it.value));
            let sum = addend.map(|addend| old.saturating_add(addend).to_string());
            let value = sum.as_ref().map(String::as_bytes).or(value.map(|id| self.values.get(id)));
            record.set(key.written.as_ref().unwrap_or(&key.lower), value)
        })
    }

    pub(super) fn sum(&mut self, old: Id, addend: i64) -> Result<Id, Failure> {
        let old = self.values.number(old, &mut self.budget)?;
        Ok(self.values.add_number(old.saturating_add(addend)))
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
        scope.store.update(self.record_id(list)?, |record: &mut Record| {
            if let Some(variable) = record.get(self.values.get(name)) {
                variable.expires = Instant::now() + Duration::from_secs(seconds.into());
            }
            Ok(())
        })
    }

    /// The id of the record that is open for `list`. This charges the budget for one use of the store.
    pub(super) fn record_id(&mut self, list: List) -> Result<store::RecordId, Failure> {
        let key = self.opened.iter().rfind(|(opened, _)| *opened == list);
        let key = key.map_or(&[][..], |(_, key)| cut(self.values.get(*key), 4096));
        self.budget.spend(1000 + 4 * key.len())?;
        Ok(store::record_id(list, key))
    }
}
