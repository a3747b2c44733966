//! The backends that a script may choose by name.

use std::fmt;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;

use super::Backend;
use crate::cow_map::CowMap;

/// Backends by name. Its content is swapped in place, as endpoints are, so that a rule need not be
/// built again when a backend comes or goes.
#[derive(Default)]
pub struct BackendDirectory(ArcSwap<ByName>);

type ByName = CowMap<Arc<[u8]>, Vec<Weak<Backend>>>;

impl BackendDirectory {
    /// Adds a backend. The directory keeps no backend alive.
    pub fn add(&self, backend: &Arc<Backend>) {
        self.renew(backend.name(), Some(Arc::downgrade(backend)));
    }

    /// Forgets the backends called `name` that are no longer in use.
    pub fn prune(&self, name: &str) {
        self.renew(name, None);
    }

    fn renew(&self, name: &str, added: Option<Weak<Backend>>) {
        let mut all = CowMap::clone(&self.0.load());
        let known = all.get(name.as_bytes()).into_iter().flatten();
        let kept: Vec<_> = known.filter(|it| it.strong_count() > 0).cloned().chain(added).collect();
        all.set(name.as_bytes().into(), (!kept.is_empty()).then_some(kept));
        self.0.store(Arc::new(all));
    }

    /// The backend called `name`; of several, the latest that is still in use.
    pub fn get(&self, name: &[u8]) -> Option<Arc<Backend>> {
        let all = self.0.load();
        // One that belongs to a single upstream may have another tenant's limits and labels.
        all.get(name)?
            .iter()
            .rev()
            .filter_map(Weak::upgrade)
            .min_by_key(|it| it.exclusive().is_some())
    }
}

impl fmt::Debug for BackendDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackendDirectory").finish_non_exhaustive()
    }
}
