//! A map whose size is bounded however many keys clients bring.

use std::hash::Hash;
use std::mem;

use foldhash::HashMap;

/// Keeps at least the `CAPACITY` keys that were used last, and at most twice as many.
#[derive(Debug)]
pub struct Recent<K, V, const CAPACITY: usize> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V, const CAPACITY: usize> Default for Recent<K, V, CAPACITY> {
    fn default() -> Self {
        Self { young: HashMap::default(), old: HashMap::default() }
    }
}

impl<K: Hash + Eq + Copy, V, const CAPACITY: usize> Recent<K, V, CAPACITY> {
    /// The value of `key`, which counts as used.
    pub fn get(&mut self, key: K) -> Option<&mut V> {
        if let Some(value) = self.old.remove(&key) {
            self.insert(key, value);
        }
        self.young.get_mut(&key)
    }

    /// Sets the value of `key`.
    pub fn insert(&mut self, key: K, value: V) {
        self.old.remove(&key);
        if self.young.len() >= CAPACITY && !self.young.contains_key(&key) {
            self.old = mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_outlasts_any_number_of_others() {
        let mut recent = Recent::<u32, u32, 8>::default();
        recent.insert(0, 7);
        for key in 1..1000 {
            recent.insert(key, key);
            assert_eq!(recent.get(0), Some(&mut 7));
            assert!(recent.young.len() + recent.old.len() <= 16);
        }
        assert_eq!(recent.get(1), None);
    }
}
