//! Merging the paths of a host's Ingresses into routes.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::locations::Location;
use hawsepipe_routing::paths::PathType;
use hawsepipe_routing::tls::BackendTls;
use hawsepipe_routing::{Backend, Pattern, Policy, Route};

use super::host::Context;
use super::prepare::{Prepared, PreparedPath, path_pattern};
use super::uses::fallback_owner;
use super::{policy, route, scripted};
use crate::Finding;
use crate::backends::Via;
use crate::finding::Findings;
use crate::objects::ServicePortRef;
use crate::snippets::Level;

/// A path that won its place on the host.
pub(super) struct Claim<'a> {
    pub(super) owner: &'a Prepared,
    pub(super) path: &'a PreparedPath,
    pub(super) route: Route,
}

pub(super) struct Merge<'a, 'c> {
    pub(super) name: &'a str,
    pub(super) members: &'a [&'a Prepared],
    pub(super) context: &'a mut Context<'c>,
    pub(super) backend_tls: Option<&'a Arc<BackendTls>>,
    /// The Ingress whose `server-snippet` is in force, and the host's level with that.
    pub(super) snippet_owner: Option<&'a Prepared>,
    pub(super) level: Option<&'a Level>,
    pub(super) findings: Vec<Finding>,
}

impl<'a> Merge<'a, '_> {
    pub(super) fn locations(&mut self) -> Vec<Location> {
        let rivals = self.members.iter().filter(|member| member.snippets.host.is_some());
        for (rival, owner) in rivals.skip(1).zip(self.snippet_owner.into_iter().cycle()) {
            let cause = format!("on host {:?} yields to that of {}", self.name, owner.ingress.name);
            self.warn(rival, |findings| findings.ignore("server-snippet", "", cause));
        }
        let Some(level) = self.level.filter(|level| !level.locations.is_empty()) else {
            return Vec::new();
        };
        let bare = route::build(self.context, None, &"".into(), None, false);
        scripted::locations(level, &scripted::outside_ingresses(bare))
    }

    pub(super) fn passthrough(&mut self, root: Option<&ServicePortRef>) -> Option<Arc<Backend>> {
        let asker = self.members.iter().find(|member| member.host_wishes.passthrough)?;
        if root.is_none() {
            let cause = format!("needs a Service for the path / of host {:?}", self.name);
            self.warn(asker, |findings| findings.ignore("ssl-passthrough", "true", cause));
        }
        Some(self.context.backends.get(root?, Via::ClusterIp, self.context.objects))
    }

    /// Each path and type goes to the oldest Ingress that has it, and within that to the first.
    pub(super) fn claims(&mut self) -> Vec<Claim<'a>> {
        let mut owners = HashMap::default();
        let mut claims = Vec::new();
        for &owner in self.members {
            for path in owner.paths_of(self.name) {
                if let Some(first) = owners.get(&(&path.text, path.kind)) {
                    let cause = format!("of host {:?} is already served by {first}", self.name);
                    self.warn(owner, |findings| findings.ignore("path", &path.text, cause));
                } else {
                    owners.insert((&path.text, path.kind), &owner.ingress.name);
                    let mut route = self.route(Some(owner), &path.text, Some(&path.backend), true);
                    route.is_exact = path.kind == PathType::Exact;
                    route.rewrites = owner.rewrites(&path.text, path.kind);
                    if route.rewrites || owner.use_regex {
                        route.pattern = path.pattern().clone().ok();
                    }
                    claims.push(Claim { owner, path, route });
                }
            }
        }
        claims
    }

    /// The route of the paths that nothing matches.
    pub(super) fn fallback(&mut self) -> Route {
        let owner = fallback_owner(self.name, self.members);
        let mut route = self.route(
            owner,
            &"/".into(),
            owner.and_then(|owner| owner.ingress.default_service()),
            false,
        );
        route.rewrites = owner.is_some_and(|owner| owner.rewrites("/", PathType::Prefix));
        if self.name.is_empty() {
            route.policy = Arc::new(policy::without_redirects(&route.policy));
        }
        route
    }

    /// The paths of a regex host, in the order in which ingress-nginx tries them.
    pub(super) fn patterns(&mut self, mut claims: Vec<Claim<'a>>) -> Vec<(Pattern, Arc<Route>)> {
        claims.sort_by_key(|claim| Reverse((claim.path.text.len(), &*claim.path.text)));
        let mut patterns = Vec::new();
        for same_text in claims.chunk_by(|a, b| a.path.text == b.path.text) {
            for Claim { owner, path, route } in same_text {
                // Beside an Exact twin, a Prefix that did not ask for regexes keeps only what is
                // below it.
                let yields = same_text.len() > 1
                    && path.kind == PathType::Prefix
                    && !owner.wants_regex(&path.text)
                    && !path.text.ends_with('/');
                let slash = if yields { "/" } else { "" };
                let pattern = if yields {
                    path_pattern(&format!("{}/", path.text))
                } else {
                    path.pattern().clone()
                };
                // Only a neighbour made it a regex. Dropping it would give its requests to a wider
                // route, which may be less guarded.
                let pattern = pattern.or_else(|fault| {
                    let message = format!("is on a regex host but no regular expression ({fault}); it is matched as text");
                    self.warn(owner, |findings| findings.warn("path", &path.text, message));
                    path_pattern(&format!("{}{slash}", Pattern::quote(&path.text)))
                });
                patterns.extend(pattern.map(|pattern| (pattern, Arc::new(route.clone()))));
            }
        }
        patterns
    }

    fn route(
        &mut self,
        owner: Option<&Prepared>,
        path: &Arc<str>,
        backend: Option<&ServicePortRef>,
        is_written: bool,
    ) -> Route {
        let mut route = route::build(self.context, owner, path, backend, is_written);
        route.backend_tls = route.backend_tls.or_else(|| self.backend_tls.cloned());
        let is_set = |name: &String| {
            self.snippet_owner.is_some_and(|owner| owner.snippets.declared.contains(name))
        };
        if let Some(owner) = owner
            && let Some((_, fault)) = owner.snippets.needed.iter().find(|(name, _)| !is_set(name))
        {
            self.warn(owner, |findings| {
                findings.close("configuration-snippet", &fault.directive, fault);
            });
            route.policy = Arc::new(Policy { closed: true, ..Policy::clone(&route.policy) });
        }
        let own = owner.and_then(|owner| owner.snippets.route.as_deref());
        scripted::apply(&mut route, own, self.level, self.context.config);
        route
    }

    fn warn(&mut self, about: &Prepared, add: impl FnOnce(&mut Findings)) {
        let mut findings = Findings::about(&about.ingress.name);
        add(&mut findings);
        self.findings.extend(findings.into_list());
    }
}
