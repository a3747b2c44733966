//! A map from each key to a set of values.

use std::borrow::Borrow;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

/// A key is present only while it has values.
#[derive(Debug)]
pub(crate) struct MultiMap<K, V>(HashMap<K, Values<V>>);

/// Most keys have one value, which then needs no allocation.
#[derive(Debug)]
enum Values<V> {
    One(V),
    Many(Box<HashSet<V>>),
}

impl<K: Hash + Eq, V: Hash + Eq + Clone> MultiMap<K, V> {
    /// Adds `value` to those of `key`, or removes it.
    pub(crate) fn set(&mut self, key: K, value: &V, is_member: bool) {
        let mut entry = match self.0.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) if is_member => {
                entry.insert(Values::One(value.clone()));
                return;
            }
            Entry::Vacant(_) => return,
        };
        match (entry.get_mut(), is_member) {
            (Values::One(own), true) if own != value => {
                let both = HashSet::from_iter([own.clone(), value.clone()]);
                entry.insert(Values::Many(Box::new(both)));
            }
            (Values::One(own), false) if own == value => _ = entry.remove(),
            (Values::One(_), _) => {}
            (Values::Many(all), true) => _ = all.insert(value.clone()),
            (Values::Many(all), false) => {
                if all.remove(value) && all.is_empty() {
                    entry.remove();
                }
            }
        }
    }

    pub(crate) fn get<'a, Q: Hash + Eq + ?Sized>(
        &'a self,
        key: &Q,
    ) -> impl Iterator<Item = &'a V> + use<'a, K, V, Q>
    where
        K: Borrow<Q>,
    {
        let (one, many) = match self.0.get(key) {
            Some(Values::One(value)) => (Some(value), None),
            Some(Values::Many(all)) => (None, Some(&**all)),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}
