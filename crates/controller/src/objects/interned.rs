//! Values that many objects repeat, of which each distinct one is kept once.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;

/// Unused values are not looked for while there are fewer than this many.
const MIN_SWEPT: usize = 64;

/// The values of one type. Those that nobody uses are dropped whenever their number has doubled.
pub(crate) struct Interner<T: ?Sized>(Mutex<Option<Values<T>>>);

struct Values<T: ?Sized> {
    all: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized + Hash + Eq> Interner<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// The copy of `value` that all its users share.
    pub(crate) fn get(&self, value: Arc<T>) -> Arc<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Values { all, sweep_at } =
            values.get_or_insert_with(|| Values { all: HashSet::default(), sweep_at: MIN_SWEPT });
        if let Some(known) = all.get(&value) {
            return Arc::clone(known);
        }
        if all.len() >= *sweep_at {
            all.retain(|it| Arc::strong_count(it) > 1);
            *sweep_at = MIN_SWEPT.max(2 * all.len());
        }
        all.insert(Arc::clone(&value));
        value
    }
}

/// The shared copy of a short text, such as a namespace or a path.
pub(crate) fn text(text: &str) -> Arc<str> {
    static TEXTS: Interner<str> = Interner::new();
    TEXTS.get(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_unused_ones_are_dropped() {
        let numbers = Interner::new();
        let (kept, dropped) = (numbers.get(Arc::new(0)), Arc::downgrade(&numbers.get(Arc::new(1))));
        for number in 2..=MIN_SWEPT {
            numbers.get(Arc::new(number));
        }
        assert!(Arc::ptr_eq(&kept, &numbers.get(Arc::new(0))));
        assert!(dropped.upgrade().is_none());
    }
}
