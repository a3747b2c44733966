//! The collection `TX`.
//!
//! A firewall has one with a slot for each name that its shortcuts use, and every transaction starts
//! from a copy of that.

use hashbrown::HashTable;

use crate::rule::target::Key;
use crate::values::{Field, Id, Values};

/// Where a variable is, whether or not it is set.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slot(u32);

#[derive(Clone, Copy, Default)]
struct Entry {
    /// As its first assignment spelt it.
    name: Option<Id>,
    value: Option<Id>,
}

#[derive(Clone, Default)]
pub(crate) struct Tx {
    entries: Vec<Entry>,
    /// The names and slots, in the order of their first assignment.
    order: Vec<(Id, Slot)>,
    /// The hash of each name, the name in lower case, and its slot.
    index: HashTable<(u64, Id, Slot)>,
}

impl Tx {
    /// A copy, with room for the variables that the CRS adds for an ordinary request.
    pub(crate) fn fork(&self) -> Self {
        let mut entries = Vec::with_capacity(self.entries.len() + 32);
        entries.extend_from_slice(&self.entries);
        Self { order: Vec::with_capacity(entries.capacity()), entries, index: self.index.clone() }
    }

    #[inline]
    fn find(&self, key: &Key, values: &Values) -> Option<(Id, Slot)> {
        let is_it = |(hash, lower, _): &(u64, Id, Slot)| {
            *hash == key.hash && *values.get(*lower) == *key.lower
        };
        self.index.find(key.hash, is_it).map(|&(_, lower, slot)| (lower, slot))
    }

    /// The name in lower case and the slot of `key`, which gets one if it has none.
    pub(crate) fn slot(&mut self, key: &Key, values: &mut Values) -> (Id, Slot) {
        self.find(key, values).unwrap_or_else(|| {
            let lower = values.add(&key.lower);
            let slot = Slot(u32::try_from(self.entries.len()).unwrap_or(u32::MAX));
            self.entries.push(Entry::default());
            self.index.insert_unique(key.hash, (key.hash, lower, slot), |(hash, ..)| *hash);
            (lower, slot)
        })
    }

    #[inline]
    pub(crate) fn at(&self, slot: Slot) -> Option<Field> {
        let entry = self.entries.get(slot.0 as usize)?;
        Some(Field { name: entry.name?, value: entry.value? })
    }

    #[inline]
    pub(crate) fn get(&self, key: &Key, values: &Values) -> Option<Field> {
        self.at(self.find(key, values)?.1)
    }

    /// The name and slot of each variable that has been assigned, even if it was then deleted.
    pub(crate) fn assigned(&self) -> &[(Id, Slot)] {
        &self.order
    }

    /// A `value` of `None` deletes the variable, which keeps its place in the order.
    #[inline]
    pub(crate) fn put(&mut self, slot: Slot, name: impl FnOnce() -> Id, value: Option<Id>) {
        let Some(entry) = self.entries.get_mut(slot.0 as usize) else { return };
        entry.value = value;
        if entry.name.is_none() {
            self.order.push((*entry.name.insert(name()), slot));
        }
    }

    pub(crate) fn set(&mut self, key: &Key, value: Option<Id>, values: &mut Values) {
        let (lower, slot) = self.slot(key, values);
        self.put(slot, || key.written.as_ref().map_or(lower, |name| values.add(name)), value);
    }
}
