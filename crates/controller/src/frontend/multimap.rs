//! A map from each key to a set of values.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

/// A key is present only while it has values.
#[derive(Debug)]
pub(crate) struct MultiMap<K, V>(HashMap<K, HashSet<V>>);

impl<K: Hash + Eq, V: Hash + Eq + Clone> MultiMap<K, V> {
    /// Adds `value` to those of `key`, or removes it.
    pub(crate) fn set(&mut self, key: K, value: &V, is_member: bool) {
        if is_member {
            self.0.entry(key).or_default().insert(value.clone());
        } else if let Some(values) = self.0.get_mut(&key) {
            values.remove(value);
            if values.is_empty() {
                self.0.remove(&key);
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
        self.0.get(key).into_iter().flatten()
    }
}

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}
