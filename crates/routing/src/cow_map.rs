//! A copy-on-write hash map, whose clones share all that has not changed.
//!
//! It is a trie of two fixed levels with 16,384 buckets. A lookup follows as many pointers as in an
//! ordinary hash table, which a trie of variable depth does not. The first write after a clone
//! copies two nodes and a bucket, whatever the size of the map.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::quality::RandomState;

const WIDTH: usize = 128;

type Node<T> = Option<Arc<[T; WIDTH]>>;
type Bucket<K, V> = Option<Arc<[(u64, K, V)]>>;

/// A map that is cheap to clone, and to change after a clone.
#[derive(Clone)]
pub(crate) struct CowMap<K, V> {
    root: Node<Node<Bucket<K, V>>>,
    hasher: RandomState,
}

impl<K: Hash + Eq + Clone, V: Clone> CowMap<K, V> {
    #[inline]
    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let root = self.root.as_ref()?;
        let hash = self.hasher.hash_one(key);
        let (outer, inner) = positions(hash);
        let bucket = root.get(outer)?.as_ref()?.get(inner)?.as_ref()?;
        bucket.iter().find(|it| it.0 == hash && it.1.borrow() == key).map(|it| &it.2)
    }

    /// Gives `key` this value, or removes it.
    pub(crate) fn set(&mut self, key: K, value: Option<V>) {
        if value.is_none() && self.get(&key).is_none() {
            return;
        }
        let hash = self.hasher.hash_one(&key);
        let (outer, inner) = positions(hash);
        let Some(node) = own(&mut self.root).get_mut(outer) else { return };
        let buckets = own(node);
        let Some(bucket) = buckets.get_mut(inner) else { return };
        let others = bucket.iter().flat_map(|all| all.iter()).filter(|it| it.1 != key);
        let mut entries: Vec<_> = others.cloned().collect();
        entries.extend(value.map(|value| (hash, key, value)));
        *bucket = (!entries.is_empty()).then(|| entries.into());
        // Otherwise names that come and go would leave a node behind in every place.
        if buckets.iter().all(Option::is_none) {
            *node = None;
        }
    }
}

#[expect(clippy::cast_possible_truncation, reason = "only the low bits are used")]
fn positions(hash: u64) -> (usize, usize) {
    (hash as usize % WIDTH, hash as usize / WIDTH % WIDTH)
}

/// The node for writing. It is made if there is none, and copied if a clone shares it.
fn own<T: Clone>(node: &mut Node<Option<T>>) -> &mut [Option<T>; WIDTH] {
    Arc::make_mut(node.get_or_insert_with(|| Arc::new([const { None }; WIDTH])))
}

impl<K, V> Default for CowMap<K, V> {
    fn default() -> Self {
        Self { root: None, hasher: RandomState::default() }
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for CowMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.root.iter().flat_map(|root| root.iter().flatten());
        let buckets = nodes.flat_map(|node| node.iter().flatten());
        f.debug_map().entries(buckets.flat_map(|it| it.iter()).map(|it| (&it.1, &it.2))).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_keeps_its_content_and_a_change_copies_few_values() {
        let values: Vec<_> = (0..50_000).map(Arc::new).collect();
        let mut map = CowMap::default();
        for value in &values {
            map.set(**value, Some(Arc::clone(value)));
        }
        let earlier = map.clone();
        map.set(1, Some(Arc::new(-1)));
        map.set(2, None);
        for key in 0..=50_000 {
            let before = (key < 50_000).then_some(key);
            let after = if key == 1 { Some(-1) } else { before.filter(|_| key != 2) };
            assert_eq!([&earlier, &map].map(|it| it.get(&key).map(|it| **it)), [before, after]);
        }
        let copied = values.iter().filter(|value| Arc::strong_count(value) > 2).count();
        assert!(copied < 64, "{copied}");
    }

    #[test]
    fn removed_keys_leave_no_nodes() {
        let mut map = CowMap::default();
        for key in 1..=1000 {
            map.set(key, Some(()));
            map.set(key - 1, None);
        }
        assert_eq!(map.get(&1000), Some(&()));
        assert_eq!(map.root.unwrap().iter().flatten().count(), 1);
    }
}
