//! Who has a host, and which routes minions, VirtualServerRoutes and ACME solvers add to it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::matching::Matcher;

use super::budget::Budget;
use super::{Assembly, Outcome, Served};
use crate::fault::panic_if_asked;
use crate::finding::Cause;
use crate::frontend::delegations::NOT_DELEGATED;
use crate::frontend::f5::copies::too_large;
use crate::frontend::f5::model::{Content, Delegate, Document, Host, Role, Route};
use crate::frontend::f5::read;
use crate::frontend::ingress::route::ACME_CHALLENGES;
use crate::objects::{Kind, ObjectRef};

/// A route of a host, and the object that declares it. One without choices answers 404: it holds
/// the path of an object that is not served.
pub(super) type Claim<'a> = (&'a ObjectRef, Route);

impl<'a> Assembly<'a, '_> {
    /// Gives the host called `name` to the oldest object that asks for it.
    pub(super) fn contest(&mut self, name: &Arc<str>) -> Served {
        panic_if_asked(name);
        let members = self.inputs.members;
        let role = |it: &Document| it.host(name).map(|(role, _)| role);
        let has_server = members.iter().any(|&it| {
            role(it) == Some(Role::VirtualServer) && !it.is_rejected && self.may_have(name, it)
        });
        let mut winner = None::<&Document>;
        for &member in members.iter().filter(|it| it.competes()) {
            let is_permitted = self.may_have(name, member);
            let (outcome, cause) = match (role(member), winner) {
                _ if member.object.kind == Kind::VirtualServerRoute => continue,
                (Some(Role::Solver), _) if has_server && is_permitted => continue,
                _ if !is_permitted => (Outcome::Lost, NOT_DELEGATED.to_owned()),
                (Some(Role::Minion), _) => continue,
                _ if self.inputs.ingresses.serves(name) => {
                    (Outcome::Lost, "is served by an Ingress of ingress-nginx's class".to_owned())
                }
                (_, Some(Document { object, .. })) => (
                    Outcome::Lost,
                    format!("is taken by the {} {}", object.kind.name(), object.name),
                ),
                (_, None) => {
                    winner = Some(member);
                    continue;
                }
            };
            self.leave_out(member, outcome, ("host", name), cause);
        }
        let served = match winner {
            Some(winner) => self.serve(name, winner),
            None if name.is_empty() && self.context.options.f5.is_replaced => self.default_server(),
            None => Served::Nothing,
        };
        for member in
            members.iter().filter(|it| !self.outcomes.contains_key(&it.object)).collect::<Vec<_>>()
        {
            let (outcome, cause) = match role(member) {
                Some(Role::Minion) => (Outcome::NoMaster, "has no master"),
                Some(_) => (Outcome::Lost, "is taken"),
                None => (Outcome::NoVirtualServer, "has no VirtualServer"),
            };
            self.leave_out(member, outcome, ("host", name), cause);
        }
        served
    }

    fn serve(&mut self, name: &Arc<str>, winner: &'a Document) -> Served {
        self.outcomes.insert(winner.object.clone(), Outcome::Served);
        self.owner = Some(winner.object.clone());
        let Some((role, host)) = winner.host(name) else { return self.passthrough(winner) };
        if winner.is_rejected {
            return self.placeholder(&winner.object, host);
        }
        let mut budget = Budget::new(self.inputs.documents, winner, (role, host));
        if !budget.admit_host(host) {
            self.used.extend(budget.used);
            self.leave_out(winner, Outcome::Lost, ("host", name), too_large());
            return self.placeholder(&winner.object, host);
        }
        let own = host.routes.iter().filter(|route| route.delegate.is_none());
        let mut claims: Vec<_> = own.map(|route| (&winner.object, route.clone())).collect();
        match role {
            Role::Master => self.add_minions(name, winner, &mut budget, &mut claims),
            Role::VirtualServer => {
                self.add_subroutes(&winner.object, host, &mut budget, &mut claims);
                self.add_solvers(name, &mut budget, &mut claims);
                // F5 writes the routes that have matches or splits first.
                claims.sort_by_key(|(_, route)| !route.branches());
            }
            _ => {}
        }
        self.used.extend(budget.used);
        self.web(&winner.object, host, &claims)
    }

    /// Gives each path to the oldest minion that has it.
    fn add_minions(
        &mut self,
        name: &Arc<str>,
        master: &Document,
        budget: &mut Budget<'_>,
        claims: &mut Vec<Claim<'a>>,
    ) {
        let (objects, mut owners) = (self.context.objects, HashMap::default());
        for &minion in self.inputs.members.iter().filter(|it| it.competes()) {
            let Some((Role::Minion, host)) = minion.host(name) else { continue };
            if !self.may_have(name, minion) {
                continue;
            }
            self.outcomes.insert(minion.object.clone(), Outcome::Served);
            let routes = objects
                .ingress(&minion.object.name)
                .zip(objects.ingress(&master.object.name))
                .filter(|_| !minion.is_rejected)
                .and_then(|(own, master)| read::minion_routes(own, master, self.context))
                .filter(|routes| budget.admit(routes.iter()));
            if routes.is_none() && !minion.is_rejected {
                self.leave_out(minion, Outcome::Lost, ("host", name), too_large());
            }
            let routes = routes.unwrap_or_else(|| host.routes.iter().map(held).collect());
            for route in routes {
                let first = *owners.entry(Arc::clone(&route.path)).or_insert(&minion.object);
                if *first == minion.object {
                    claims.push((first, route));
                } else {
                    let cause = Cause::PathTaken { host: Arc::clone(name), by: first.name.clone() };
                    self.report(&minion.object, |findings| {
                        findings.ignore("path", &route.path, cause);
                    });
                }
            }
        }
    }

    /// Whether `hostname-delegations` leaves the host `name` to `member`.
    pub(super) fn may_have(&self, name: &str, member: &Document) -> bool {
        self.context.config.delegations.permits(name, member.object.name.namespace())
    }

    /// A solver gets nothing but the paths of challenges, since any namespace can make one.
    fn add_solvers(&mut self, name: &str, budget: &mut Budget<'_>, claims: &mut Vec<Claim<'a>>) {
        for &solver in self.inputs.members.iter().filter(|it| !it.is_rejected) {
            let Some((Role::Solver, host)) = solver.host(name) else { continue };
            if !self.may_have(name, solver) {
                continue;
            }
            if !budget.admit(&host.routes) {
                self.leave_out(solver, Outcome::Lost, ("host", name), too_large());
                continue;
            }
            self.outcomes.insert(solver.object.clone(), Outcome::Served);
            for route in host.routes.iter().filter(|it| it.path.starts_with(ACME_CHALLENGES)) {
                let bare = Route::new(&route.path, Matcher::Exact((*route.path).into()));
                claims.push((&solver.object, Route { choices: route.choices.clone(), ..bare }));
            }
        }
    }

    fn add_subroutes(
        &mut self,
        server: &'a ObjectRef,
        host: &'a Host,
        budget: &mut Budget<'_>,
        claims: &mut Vec<Claim<'a>>,
    ) {
        let delegating: Vec<_> =
            host.routes.iter().filter(|route| route.delegate.is_some()).collect();
        let mut taken: HashSet<_> =
            host.routes.iter().filter(|it| it.delegate.is_none()).map(Route::key).collect();
        let (mut found, mut left_out, mut placed) = (HashSet::default(), Vec::new(), Vec::new());
        for &member in self.inputs.members {
            let Content::Subroutes(_, labels, subroutes) = &member.content else { continue };
            let is_permitted = self.may_have(&host.name, member);
            let names_it = |route: &&Route| match &route.delegate {
                Some(Delegate::Named(name)) => *name == member.object.name,
                Some(Delegate::Selected(selector)) => is_permitted && selector.selects(labels),
                None => false,
            };
            let parents: Vec<_> = delegating.iter().copied().filter(names_it).collect();
            found.extend(parents.iter().map(|it| it.key()));
            if parents.is_empty() {
                self.leave_out(
                    member,
                    Outcome::Ignored,
                    ("host", &host.name),
                    format!("belongs to {}, which does not delegate to it", server.name),
                );
                continue;
            }
            let fitting = subroutes
                .iter()
                .filter_map(|route| Some((*parents.iter().find(|it| fits(route, it))?, route)));
            let fault = if member.is_rejected {
                Some("is invalid".to_owned())
            } else {
                let inherited = fitting.clone().map(|(parent, route)| inherit(route, parent));
                misfit(subroutes, &parents, &taken)
                    .or_else(|| (!budget.admit(inherited)).then(too_large))
            };
            if let Some(fault) = fault {
                self.report(server, |findings| {
                    findings.ignore("route", member.object.name.as_str(), fault.clone());
                });
                self.leave_out(member, Outcome::Ignored, ("subroutes", ""), fault);
                let is_held = |route: &&Route| {
                    let mut guarded =
                        parents.iter().filter(|it| member.is_guarded || has_guards(it));
                    guarded.any(|parent| fits(route, parent) || is_below(route, parent))
                };
                left_out
                    .extend(subroutes.iter().filter(is_held).map(|route| (&member.object, route)));
                continue;
            }
            self.outcomes.insert(member.object.clone(), Outcome::Served);
            taken.extend(subroutes.iter().map(Route::key));
            let position = |parent| delegating.iter().position(|it| std::ptr::eq(*it, parent));
            placed.extend(fitting.map(|(parent, route)| {
                (position(parent), (&member.object, inherit(route, parent)))
            }));
        }
        placed.sort_by_key(|(position, _)| *position);
        claims.extend(placed.into_iter().map(|(_, claim)| claim));
        claims.extend(
            left_out
                .into_iter()
                .filter(|(_, route)| taken.insert(route.key()))
                .map(|(owner, route)| (owner, held(route))),
        );
        for route in delegating.into_iter().filter(|route| !found.contains(&route.key())) {
            if has_guards(route) && taken.insert(route.key()) {
                claims.push((server, held(route)));
            }
            let (field, value) = match &route.delegate {
                Some(Delegate::Named(name)) => ("route", name.as_str()),
                _ => ("routeSelector", &*route.path),
            };
            self.report(server, |findings| {
                findings.ignore(field, value, "finds no VirtualServerRoute for this host");
            });
        }
    }
}

fn has_guards(route: &Route) -> bool {
    !route.scope.policies.is_empty() || route.scope.is_closed || route.scope.snippet.is_some()
}

/// Whether the path of `route` lies within that of `parent`, however it is matched.
fn is_below(route: &Route, parent: &Route) -> bool {
    route.matcher.text().is_some_and(|it| it.starts_with(&*parent.path))
}

/// The route that only keeps the requests of `route` from any other.
fn held(route: &Route) -> Route {
    Route::new(&route.path, route.matcher.clone())
}

/// Whether `subroute` lies within the path that `parent` delegates.
fn fits(subroute: &Route, parent: &Route) -> bool {
    match (&subroute.matcher, &parent.matcher) {
        (Matcher::Prefix(own), Matcher::Prefix(start))
        | (Matcher::FirmPrefix(own), Matcher::FirmPrefix(start)) => own.starts_with(&**start),
        (Matcher::Exact(_) | Matcher::Pattern(_), _) => subroute.key() == parent.key(),
        _ => false,
    }
}

/// Why a VirtualServerRoute is left out, if it is.
fn misfit(subroutes: &[Route], parents: &[&Route], taken: &HashSet<(u8, &str)>) -> Option<String> {
    let is_prefix =
        |route: &Route| matches!(route.matcher, Matcher::Prefix(_) | Matcher::FirmPrefix(_));
    let outside = subroutes.iter().find(|route| !parents.iter().any(|parent| fits(route, parent)));
    let lacking = || {
        parents
            .iter()
            .find(|parent| !is_prefix(parent) && !subroutes.iter().any(|route| fits(route, parent)))
    };
    let repeated = || subroutes.iter().find(|route| taken.contains(&route.key()));
    (outside.map(|it| format!("has the path {:?}, which is not delegated to it", it.path)))
        .or_else(|| {
            lacking().map(|it| format!("lacks the path {:?}, which is delegated to it", it.path))
        })
        .or_else(|| {
            repeated().map(|it| format!("has the path {:?}, which another route has too", it.path))
        })
}

/// `subroute`, with each field that it lacks taken from the route that delegates to it.
fn inherit(subroute: &Route, parent: &Route) -> Route {
    let (mut route, outer) = (subroute.clone(), &parent.scope);
    if route.scope.policies.is_empty() {
        route.scope.policies.clone_from(&outer.policies);
    }
    if route.error_pages.is_empty() {
        route.error_pages.clone_from(&parent.error_pages);
    }
    route.scope.snippet = route.scope.snippet.or_else(|| outer.snippet.clone());
    route.scope.inheritance = route.scope.inheritance.or(outer.inheritance);
    route.scope.is_closed |= outer.is_closed;
    route
}
