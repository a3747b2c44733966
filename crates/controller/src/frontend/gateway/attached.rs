//! The routes that are attached to one listener, by host name.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::conflicts::{self, Losses, Scope};
use super::rules::Compiled;
use crate::frontend::hostnames::{covering, is_wide};
use crate::objects::{Age, Kind, ObjectRef};

/// A route's host names, as it spells them; the empty one if it has none.
pub(super) type Hostnames = Arc<[Arc<str>]>;

#[derive(Debug)]
pub(super) struct Attached {
    routes: HashMap<Age, (Arc<Compiled>, Hostnames)>,
    /// The routes of each name, oldest first.
    by_name: HashMap<Arc<str>, Vec<Age>>,
    dirty: HashSet<Arc<str>>,
    grpc_routes: HashSet<Age>,
    /// The routes that are here only so that their invalid rules answer 500.
    unaccepted: HashSet<Age>,
    scope: Scope,
    losses: Losses,
}

impl Attached {
    pub(super) fn new(scope: Scope) -> Self {
        Self {
            routes: HashMap::default(),
            by_name: HashMap::default(),
            dirty: HashSet::default(),
            grpc_routes: HashSet::default(),
            unaccepted: HashSet::default(),
            scope,
            losses: Losses::default(),
        }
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
        self.grpc_routes.extend((route.kind == Kind::GRPCRoute).then(|| route.clone()));
        self.routes.insert(route.clone(), (Arc::clone(compiled), names));
    }

    pub(super) fn remove(&mut self, route: &Age) {
        let Some((_, names)) = self.routes.remove(route) else { return };
        self.unaccepted.remove(route);
        self.grpc_routes.remove(route);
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
    /// to. Adds the routes that may have begun or ceased to conflict with others to `affected`.
    pub(super) fn take_dirty(&mut self, affected: &mut Vec<ObjectRef>) -> Vec<Arc<str>> {
        let mut dirty = std::mem::take(&mut self.dirty);
        let contenders = self.contenders().into_iter();
        let contenders =
            contenders.map(|it| (it, self.names_of(it), !self.unaccepted.contains(it)));
        let losses = conflicts::resolve(contenders, &self.scope);
        let earlier = std::mem::replace(&mut self.losses, losses);
        for route in earlier.keys().chain(self.losses.keys()) {
            if earlier.get(route) != self.losses.get(route) {
                dirty.extend(self.names_of(route).iter().cloned());
                affected.push(route.object());
            }
        }
        for (route, compiled, _) in dirty.iter().flat_map(|name| self.of_name(name)) {
            affected.extend(compiled.host_snippets().next().map(|_| route.object()));
        }
        if dirty.iter().any(|name| is_wide(name)) {
            let is_below = |name: &&Arc<str>| covering(name).any(|wider| dirty.contains(&*wider));
            let narrower: Vec<_> = self.names().filter(is_below).cloned().collect();
            dirty.extend(narrower);
        }
        let mut names = Vec::from_iter(dirty);
        names.sort_unstable_by_key(|name| (!is_wide(name), name.len()));
        names
    }

    /// The GRPCRoutes, and the HTTPRoutes that have some host in common with one of them.
    fn contenders(&self) -> HashSet<&Age> {
        if self.grpc_routes.len() == self.routes.len() {
            return HashSet::default();
        }
        let own: HashSet<&str> =
            self.grpc_routes.iter().flat_map(|it| self.names_of(it)).map(|it| &**it).collect();
        let mut names: HashSet<_> = own.iter().flat_map(|name| covering(name)).collect();
        if own.iter().any(|name| is_wide(name)) {
            let is_below = |name: &&Arc<str>| covering(name).any(|wider| own.contains(&*wider));
            names.extend(self.names().filter(is_below).map(|name| (&**name).into()));
        }
        names.iter().filter_map(|name| self.by_name.get(&**name)).flatten().collect()
    }

    /// Each name that `route` has lost, with the route of the other kind that has it.
    pub(super) fn lost_names(&self, route: &Age) -> &[(Arc<str>, Age)] {
        self.losses.get(route).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has_lost_all(&self, route: &Age) -> bool {
        let lost = self.lost_names(route).len();
        lost > 0 && (matches!(self.scope, Scope::Route) || lost == self.names_of(route).len())
    }

    /// The routes of exactly this name, oldest first, each with whether it has lost the name.
    pub(super) fn of_name<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a Age, &'a Compiled, bool)> {
        let routes = self.by_name.get(name).into_iter().flatten();
        let has_lost = move |route| {
            self.has_lost_all(route) || self.lost_names(route).iter().any(|it| *it.0 == *name)
        };
        routes.filter_map(move |it| Some((it, &*self.routes.get(it)?.0, has_lost(it))))
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &Age> {
        self.routes.keys()
    }

    /// The names of all routes.
    pub(super) fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_name.keys()
    }

    pub(super) fn names_of(&self, route: &Age) -> &[Arc<str>] {
        self.routes.get(route).map_or(&[], |(_, names)| names)
    }

    /// How many routes are accepted.
    pub(super) fn count(&self) -> usize {
        let losers = self.losses.keys().filter(|it| !self.unaccepted.contains(it));
        self.routes.len()
            - self.unaccepted.len()
            - losers.filter(|it| self.has_lost_all(it)).count()
    }
}
