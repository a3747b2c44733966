//! What Ingresses decide for each other: who names a host, and who speaks for a backend.
//!
//! It is kept from one build to the next, so that a change finds the hosts that it touches without a
//! look at the others.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::paths::PathType;

use super::prepare::Prepared;
use crate::Finding;
use crate::finding::Findings;
use crate::objects::{Name, ServicePortRef};

/// Within one second the name that sorts last counts as older, as in ingress-nginx.
pub(super) fn age(prepared: &Prepared) -> (i64, Reverse<&Name>) {
    (prepared.ingress.created, Reverse(&prepared.ingress.name))
}

/// Some Ingresses, oldest first.
#[derive(Debug, Default)]
struct Group(Vec<Arc<Prepared>>);

impl Group {
    fn set(&mut self, prepared: &Arc<Prepared>, is_member: bool) {
        match (self.0.binary_search_by_key(&age(prepared), |it| age(it)), is_member) {
            (Ok(index), false) => _ = self.0.remove(index),
            (Err(index), true) => {
                // Most groups have one member for good.
                self.0.reserve_exact(usize::from(self.0.is_empty()));
                self.0.insert(index, Arc::clone(prepared));
            }
            _ => {}
        }
    }
}

#[derive(Debug, Default)]
struct Users {
    all: Group,
    /// Those that ask for cookie affinity.
    sticky: Group,
}

/// What is decided for a backend, across all routes that use it.
#[derive(Clone, Copy)]
pub(super) struct Use<'a> {
    /// The oldest Ingress that names it.
    pub(super) owner: &'a Prepared,
    /// The youngest Ingress that asks for cookie affinity to it.
    pub(super) sticky: Option<&'a Prepared>,
    /// The oldest canary that attaches to it, and that canary's own backend.
    pub(super) canary: Option<(&'a Prepared, &'a ServicePortRef)>,
}

/// The canary of each primary backend that has one, and that canary's own backend.
type Attached = HashMap<ServicePortRef, (Arc<Prepared>, ServicePortRef)>;

/// The backend of each route of a host, by its path and type.
type Routes<'a> = HashMap<(&'a str, PathType), &'a ServicePortRef>;

#[derive(Debug, Default)]
pub(super) struct Uses {
    /// The ordinary Ingresses that name each host. The empty name is the catch-all.
    members: HashMap<Arc<str>, Group>,
    users: HashMap<ServicePortRef, Users>,
    canaries: Group,
    attached: Attached,
    /// The hosts that may have to be built anew.
    stale: HashSet<Arc<str>>,
    /// The backends whose oldest user, sticky user or canary may have changed.
    stirred: HashSet<ServicePortRef>,
}

impl Uses {
    /// Puts an Ingress in service, or takes it out.
    pub(super) fn set(&mut self, prepared: &Arc<Prepared>, is_served: bool) {
        if prepared.canary.is_some() {
            return self.canaries.set(prepared, is_served);
        }
        for host in hosts_of(prepared) {
            let members = self.members.entry(Arc::clone(&host)).or_default();
            members.set(prepared, is_served);
            if members.0.is_empty() {
                self.members.remove(&host);
            }
            self.stale.insert(host);
        }
        let of_paths =
            prepared.paths.iter().map(|it| (&it.backend, prepared.wishes.cookie.is_some()));
        for (backend, is_sticky) in
            of_paths.chain(prepared.ingress.default_service().map(|it| (it, false)))
        {
            let users = self.users.entry(backend.clone()).or_default();
            let is_oldest = users.all.0.first().is_some_and(|first| age(prepared) <= age(first));
            users.all.set(prepared, is_served);
            if is_sticky {
                users.sticky.set(prepared, is_served);
            }
            let is_youngest = users.sticky.0.last().is_none_or(|last| age(prepared) >= age(last));
            if users.all.0.is_empty() {
                self.users.remove(backend);
            } else if is_oldest || (is_sticky && is_youngest) {
                self.stirred.insert(backend.clone());
            }
        }
    }

    /// Attaches the canaries anew. Gives the hosts that the changes since the last call may touch.
    pub(super) fn settle(&mut self, findings: &mut Vec<Finding>) -> HashSet<Arc<str>> {
        let (mut attached, mut routes) = (Attached::default(), HashMap::default());
        for canary in &self.canaries.0 {
            findings.extend(self.attach_all(canary, &mut attached, &mut routes).into_list());
        }
        for (one, other) in [(&attached, &self.attached), (&self.attached, &attached)] {
            let moved = one.iter().filter(|(primary, (canary, backend))| {
                other.get(primary).is_none_or(|it| (it.0.serial, &it.1) != (canary.serial, backend))
            });
            self.stirred.extend(moved.map(|(primary, _)| primary.clone()));
        }
        self.attached = attached;
        let stirred = std::mem::take(&mut self.stirred);
        let users = stirred.iter().filter_map(|backend| self.users.get(backend));
        let mut seen = HashSet::default();
        let users = users.flat_map(|users| &users.all.0).filter(|user| seen.insert(user.serial));
        self.stale.extend(users.flat_map(|user| hosts_of(user)));
        std::mem::take(&mut self.stale)
    }

    /// The members of a host, oldest first; the empty name is the catch-all.
    pub(super) fn of_host(&self, host: &str) -> Vec<&Prepared> {
        self.members.get(host).iter().flat_map(|members| &members.0).map(|it| &**it).collect()
    }

    pub(super) fn get(&self, backend: &ServicePortRef) -> Option<Use<'_>> {
        let users = self.users.get(backend)?;
        Some(Use {
            owner: users.all.0.first()?,
            sticky: users.sticky.0.last().map(|it| &**it),
            canary: self.attached.get(backend).map(|(canary, backend)| (&**canary, backend)),
        })
    }

    fn attach_all<'a>(
        &'a self,
        canary: &'a Arc<Prepared>,
        attached: &mut Attached,
        routes: &mut HashMap<&'a str, Routes<'a>>,
    ) -> Findings {
        let mut findings = Findings::about(&canary.ingress.name);
        for path in &canary.paths {
            let routes = routes
                .entry(&path.host)
                .or_insert_with(|| routes_of(&path.host, &self.of_host(&path.host)));
            let outcome = routes
                .get(&(&*path.text, path.kind))
                .ok_or_else(|| {
                    format!("has no primary route of the same type on host {:?}", path.host)
                })
                .and_then(|primary| attach(attached, canary, &path.backend, primary));
            if let Err(cause) = outcome {
                findings.ignore("path", &path.text, cause);
            }
        }
        if let Some(backend) = canary.ingress.default_service() {
            let catch_all = self.of_host("");
            let routes =
                catch_all.iter().flat_map(|member| member.paths_of("")).map(|path| &path.backend);
            let fallback =
                fallback_owner("", &catch_all).and_then(|owner| owner.ingress.default_service());
            let primaries = routes
                .chain(fallback)
                .filter(|primary| attach(attached, canary, backend, primary).is_ok());
            if primaries.count() == 0 {
                findings.ignore(
                    "spec.defaultBackend",
                    backend.service.name(),
                    "has no primary on the catch-all",
                );
            }
        }
        findings
    }
}

/// The hosts of its rules, or the catch-all if it has nothing but a default backend.
fn hosts_of(prepared: &Prepared) -> impl Iterator<Item = Arc<str>> {
    let ingress = &prepared.ingress;
    let is_bare = ingress.rules.is_empty() && ingress.default_service().is_some();
    ingress.rules.iter().map(|rule| Arc::clone(&rule.host)).chain(is_bare.then(Arc::default))
}

/// The Ingress whose annotations and default backend a host's unmatched paths get.
pub(super) fn fallback_owner<'a>(host: &str, members: &[&'a Prepared]) -> Option<&'a Prepared> {
    members.iter().find(|member| !host.is_empty() || member.ingress.rules.is_empty()).copied()
}

fn attach(
    attached: &mut Attached,
    canary: &Arc<Prepared>,
    backend: &ServicePortRef,
    primary: &ServicePortRef,
) -> Result<(), String> {
    if backend == primary {
        return Err("names the primary's own backend".to_owned());
    }
    let (first, theirs) =
        attached.entry(primary.clone()).or_insert_with(|| (Arc::clone(canary), backend.clone()));
    if first.serial != canary.serial || theirs != backend {
        let first = &first.ingress.name;
        return Err(format!("has a primary whose backend already has the canary {first}"));
    }
    Ok(())
}

fn routes_of<'a>(host: &str, members: &[&'a Prepared]) -> Routes<'a> {
    let paths = members.iter().flat_map(|member| member.paths_of(host));
    let paths = paths.map(|path| ((&*path.text, path.kind), &path.backend));
    let fallback = fallback_owner(host, members).and_then(|it| it.ingress.default_service());
    let mut routes = Routes::default();
    for (key, backend) in paths.chain(fallback.map(|it| (("/", PathType::Prefix), it))) {
        routes.entry(key).or_insert(backend);
    }
    routes
}
