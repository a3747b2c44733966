//! The routes that are attached to one listener, by host name.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::rules::Compiled;
use crate::frontend::hostnames::{covering, is_wide};
use crate::objects::{Age, ObjectRef};

/// A route's host names, as it spells them; the empty one if it has none.
pub(super) type Hostnames = Arc<[Arc<str>]>;

#[derive(Debug, Default)]
pub(super) struct Attached {
    routes: HashMap<Age, (Arc<Compiled>, Hostnames)>,
    /// The routes of each name, oldest first.
    by_name: HashMap<Arc<str>, Vec<Age>>,
    /// The names that have both HTTPRoutes and GRPCRoutes.
    mixed: HashSet<Arc<str>>,
    dirty: HashSet<Arc<str>>,
    /// The routes that are here only so that their invalid rules answer 500.
    unaccepted: HashSet<Age>,
}

impl Attached {
    pub(super) fn add(&mut self, route: &Age, compiled: &Arc<Compiled>, names: Hostnames) {
        self.remove(route);
        for name in names.iter() {
            let routes = self.by_name.entry(Arc::clone(name)).or_default();
            if let Err(place) = routes.binary_search(route) {
                routes.reserve_exact(1);
                routes.insert(place, route.clone());
            }
            self.touch(name);
        }
        self.unaccepted.extend(compiled.refusal().map(|_| route.clone()));
        self.routes.insert(route.clone(), (Arc::clone(compiled), names));
    }

    pub(super) fn remove(&mut self, route: &Age) {
        let Some((_, names)) = self.routes.remove(route) else { return };
        self.unaccepted.remove(route);
        for name in names.iter() {
            if let Some(routes) = self.by_name.get_mut(name) {
                routes.retain(|other| other != route);
                if routes.is_empty() {
                    self.by_name.remove(name);
                }
            }
            self.touch(name);
        }
    }

    pub(super) fn touch(&mut self, name: &Arc<str>) {
        self.dirty.insert(Arc::clone(name));
    }

    /// The names whose hosts must be built again, each after the wider ones that it falls through
    /// to. Adds the routes that may have begun or ceased to have a rival to `affected`.
    pub(super) fn take_dirty(&mut self, affected: &mut Vec<ObjectRef>) -> Vec<Arc<str>> {
        let mut dirty = std::mem::take(&mut self.dirty);
        for name in dirty.clone() {
            let routes = self.by_name.get(&name).map_or(&[][..], Vec::as_slice);
            let is_mixed =
                routes.iter().any(|route| routes.first().is_some_and(|first| first.2 != route.2));
            let was_mixed =
                if is_mixed { !self.mixed.insert(name) } else { self.mixed.remove(&name) };
            for route in routes.iter().filter(|_| is_mixed || was_mixed) {
                dirty.extend(
                    self.routes.get(route).into_iter().flat_map(|(_, names)| names.iter().cloned()),
                );
                affected.push(ObjectRef::new(route.2, &route.1));
            }
        }
        if dirty.iter().any(|name| is_wide(name)) {
            let is_below = |name: &&Arc<str>| covering(name).any(|wider| dirty.contains(&*wider));
            let narrower: Vec<_> = self.by_name.keys().filter(is_below).cloned().collect();
            dirty.extend(narrower);
        }
        let mut names = Vec::from_iter(dirty);
        names.sort_unstable_by_key(|name| (!is_wide(name), name.len()));
        names
    }

    /// The older route of the other kind that has one of the names of `route`. Of an HTTPRoute and a
    /// GRPCRoute that share a name, only the older is accepted.
    pub(super) fn rival(&self, route: &Age) -> Option<&Age> {
        let (_, names) = self.routes.get(route).filter(|_| !self.mixed.is_empty())?;
        names
            .iter()
            .filter_map(|name| self.by_name.get(name)?.first())
            .find(|first| first.2 != route.2)
    }

    /// The routes of exactly this name, oldest first.
    pub(super) fn of_name(&self, name: &str) -> impl Iterator<Item = (&Age, &Compiled)> {
        let routes =
            self.by_name.get(name).into_iter().flatten().filter(|it| self.rival(it).is_none());
        routes.filter_map(|route| Some((route, &*self.routes.get(route)?.0)))
    }

    pub(super) fn names_of(&self, route: &Age) -> &[Arc<str>] {
        self.routes.get(route).map_or(&[], |(_, names)| names)
    }

    /// How many routes are accepted.
    pub(super) fn count(&self) -> usize {
        let contested = self.mixed.iter().filter_map(|name| self.by_name.get(name)).flatten();
        let refused: HashSet<_> =
            contested.filter(|it| self.rival(it).is_some()).chain(&self.unaccepted).collect();
        self.routes.len() - refused.len()
    }
}
