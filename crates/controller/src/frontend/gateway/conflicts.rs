//! Conflicts between the HTTPRoutes and the GRPCRoutes of one listener. Routes of the two kinds do
//! not share a host, and the older one gets it.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use crate::frontend::hostnames::{covering, intersection};
use crate::objects::{Age, Kind};

/// What is at stake in a conflict.
#[derive(Debug)]
pub(super) enum Scope {
    /// As the specification says: a route loses as a whole if any of its hosts is another's.
    Route,
    /// With `hostname-delegations`, a route loses only the names that another has too. Otherwise a
    /// tenant could take down a delegated host with a wildcard, or by claiming another name of its
    /// route. This holds the listener's host name.
    Name(Arc<str>),
}

/// The names that each route has lost, each with the route that has it.
pub(super) type Losses = HashMap<Age, Vec<(Arc<str>, Age)>>;

/// The hosts that the routes of one kind have got.
#[derive(Default)]
struct Holdings<'a> {
    /// The oldest route of each name.
    names: HashMap<&'a str, &'a Age>,
    /// The oldest route that has some host within each name.
    within: HashMap<Cow<'a, str>, &'a Age>,
}

impl<'a> Holdings<'a> {
    fn add(&mut self, name: &'a str, route: &'a Age, scope: &'a Scope) {
        if let Scope::Name(hostname) = scope {
            self.names.entry(intersection(name, hostname).unwrap_or(name)).or_insert(route);
            return;
        }
        self.names.entry(name).or_insert(route);
        for wider in covering(name) {
            self.within.entry(wider).or_insert(route);
        }
    }

    fn holder(&self, name: &str, scope: &Scope) -> Option<&'a Age> {
        match scope {
            Scope::Name(hostname) => self.names.get(intersection(name, hostname)?).copied(),
            Scope::Route => {
                let wider = covering(name).filter_map(|wider| self.names.get(&*wider));
                wider.chain(self.within.get(name)).min().copied()
            }
        }
    }
}

/// Each of `routes` comes with its names, and with whether it is accepted but for conflicts. One
/// that is refused takes nothing from the younger ones.
pub(super) fn resolve<'a>(
    routes: impl Iterator<Item = (&'a Age, &'a [Arc<str>], bool)>,
    scope: &'a Scope,
) -> Losses {
    let mut routes: Vec<_> = routes.collect();
    routes.sort_unstable_by_key(|&(route, _, is_accepted)| (!is_accepted, route));
    let (mut http, mut grpc, mut losses) =
        (Holdings::default(), Holdings::default(), Losses::default());
    for (route, names, is_accepted) in routes {
        let (own, other) =
            if route.kind == Kind::GRPCRoute { (&mut grpc, &http) } else { (&mut http, &grpc) };
        let with_holder =
            |name: &Arc<str>| Some((Arc::clone(name), other.holder(name, scope)?.clone()));
        let lost: Vec<_> = names.iter().filter_map(with_holder).collect();
        if is_accepted && (lost.is_empty() || matches!(scope, Scope::Name(_))) {
            for name in names.iter().filter(|name| lost.iter().all(|it| it.0 != **name)) {
                own.add(name, route, scope);
            }
        }
        losses.extend((!lost.is_empty()).then(|| (route.clone(), lost)));
    }
    losses
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::Name;

    /// The positions of the routes that lose a name. They are given oldest first.
    fn losers(routes: &[(Kind, &[&str])], scope: &Scope) -> Vec<i64> {
        let routes: Vec<(_, Vec<Arc<str>>)> = (0..)
            .zip(routes)
            .map(|(created, &(kind, names))| {
                let age = Age { created, name: Name::default(), kind };
                (age, names.iter().map(|&it| it.into()).collect())
            })
            .collect();
        let losses = resolve(routes.iter().map(|(age, names)| (age, &names[..], true)), scope);
        routes.iter().filter(|it| losses.contains_key(&it.0)).map(|it| it.0.created).collect()
    }

    const HTTP: Kind = Kind::HTTPRoute;
    const GRPC: Kind = Kind::GRPCRoute;

    #[test]
    fn any_common_host_is_a_conflict_and_a_loser_takes_nothing() {
        let losers = |routes| losers(routes, &Scope::Route);
        assert_eq!(losers(&[(HTTP, &["*.test"]), (GRPC, &["a.b.test"]), (GRPC, &["test"])]), [1]);
        assert_eq!(losers(&[(GRPC, &["a.test"]), (HTTP, &[""]), (HTTP, &["b.test"])]), [1]);
        assert_eq!(losers(&[(HTTP, &["a"]), (GRPC, &["a", "b"]), (HTTP, &["b"])]), [1]);
    }

    #[test]
    fn under_delegations_only_the_same_name_on_the_listener_is_a_conflict() {
        let routes = [(GRPC, &["*.test"][..]), (HTTP, &["a.test"])];
        assert!(losers(&routes, &Scope::Name("".into())).is_empty());
        assert_eq!(losers(&routes, &Scope::Name("a.test".into())), [1]);
    }
}
