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
    /// A route that loses one name to a route of the other kind keeps the rest.
    contests_by_name: bool,
}

impl Attached {
    /// The specification refuses the whole of a route that loses one name. With delegations, that
    /// would let a tenant take down a delegated host by claiming another name of its route.
    pub(super) fn new(has_delegations: bool) -> Self {
        Self { contests_by_name: has_delegations, ..Self::default() }
    }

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
        for name in &dirty.clone() {
            let routes = self.by_name.get(name).map_or(&[][..], Vec::as_slice);
            let is_mixed =
                routes.iter().any(|route| routes.first().is_some_and(|first| first.2 != route.2));
            let was_mixed = if is_mixed {
                !self.mixed.insert(Arc::clone(name))
            } else {
                self.mixed.remove(name)
            };
            for route in routes.iter().filter(|_| is_mixed || was_mixed) {
                dirty.extend(self.names_of(route).iter().cloned());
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

    /// The older route that takes `name` from `route`. HTTPRoutes and GRPCRoutes do not share a name.
    fn rival(&self, route: &Age, name: &str) -> Option<&Age> {
        let mut routes = self.by_name.get(name).filter(|_| self.mixed.contains(name))?.iter();
        routes.find(|it| !self.unaccepted.contains(it)).filter(|first| first.2 != route.2)
    }

    /// Each name that `route` has lost, with the route that has it.
    pub(super) fn lost_names<'a>(
        &'a self,
        route: &'a Age,
    ) -> impl Iterator<Item = (&'a str, &'a Age)> {
        self.names_of(route).iter().filter_map(|name| Some((&**name, self.rival(route, name)?)))
    }

    pub(super) fn has_lost_all(&self, route: &Age) -> bool {
        let lost = if self.mixed.is_empty() { 0 } else { self.lost_names(route).count() };
        lost > 0 && (!self.contests_by_name || lost == self.names_of(route).len())
    }

    /// The routes of exactly this name, oldest first, each with whether it has lost the name.
    pub(super) fn of_name<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a Age, &'a Compiled, bool)> {
        let routes = self.by_name.get(name).into_iter().flatten();
        let has_lost = |route| self.rival(route, name).is_some() || self.has_lost_all(route);
        routes.filter_map(move |it| Some((it, &*self.routes.get(it)?.0, has_lost(it))))
    }

    pub(super) fn names_of(&self, route: &Age) -> &[Arc<str>] {
        self.routes.get(route).map_or(&[], |(_, names)| names)
    }

    /// How many routes are accepted.
    pub(super) fn count(&self) -> usize {
        let contested = self.mixed.iter().filter_map(|name| self.by_name.get(name)).flatten();
        let refused: HashSet<_> =
            contested.filter(|it| self.has_lost_all(it)).chain(&self.unaccepted).collect();
        self.routes.len() - refused.len()
    }
}
