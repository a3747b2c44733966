//! The third stage of a build: merging the Ingresses of one host into its routes.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::paths::{PathType, Paths};
use hawsepipe_routing::tls::BackendTls;
use hawsepipe_routing::{Backend, Host, Pattern, Policy, Route};

use super::config::Config;
use super::names::Alias;
use super::prepare::{Prepared, PreparedPath, path_pattern};
use super::uses::{Uses, fallback_owner};
use super::{policy, route};
use crate::Finding;
use crate::backends::{Backends, Via};
use crate::certificate::Certificate;
use crate::finding::Findings;
use crate::objects::{Name, Objects, ServicePortRef};

pub(super) struct Context<'a> {
    pub(super) objects: &'a Objects,
    pub(super) config: &'a Config,
    pub(super) uses: &'a Uses<'a>,
    pub(super) backends: &'a mut Backends,
}

/// A host, and what the table's indexes need to know of it.
#[derive(Debug)]
pub(super) struct BuiltHost {
    /// As rules spell it; empty for the catch-all.
    pub(super) name: Arc<str>,
    pub(super) host: Arc<Host>,
    /// Its certificate entry.
    pub(super) certificate: Option<Arc<Certificate>>,
    /// Its further names, and the Ingress that gave them.
    pub(super) aliases: Option<(Name, Box<[Alias]>)>,
    /// Its twin, with or without `www.`, is redirected to it.
    pub(super) claims_twin: bool,
    pub(super) findings: Vec<Finding>,
    inputs: Box<[Input]>,
}

/// One thing that a host was made of.
#[derive(Debug, PartialEq)]
enum Input {
    Serial(u64),
    CanaryBackend(ServicePortRef),
}

impl BuiltHost {
    /// Whether building the host again would give the same.
    pub(super) fn is_current(
        &self,
        name: &str,
        members: &[&Prepared],
        context: &Context<'_>,
    ) -> bool {
        let mut known = self.inputs.iter();
        let mut same = true;
        visit_inputs(name, members, context, |input| same &= known.next() == Some(&input));
        same && known.next().is_none()
    }
}

fn visit_inputs(
    name: &str,
    members: &[&Prepared],
    context: &Context<'_>,
    mut visit: impl FnMut(Input),
) {
    visit(Input::Serial(context.config.serial));
    for member in members {
        visit(Input::Serial(member.serial));
        let backends = member
            .paths_of(name)
            .iter()
            .map(|path| &path.backend)
            .chain(member.ingress.default_service());
        for used in backends.filter_map(|backend| context.uses.get(backend)) {
            visit(Input::Serial(used.owner.serial));
            visit(Input::Serial(used.sticky.map_or(0, |sticky| sticky.serial)));
            if let Some((canary, backend)) = used.canary {
                visit(Input::Serial(canary.serial));
                visit(Input::CanaryBackend(backend.clone()));
            }
        }
    }
}

/// A path that won its place on the host.
struct Claim<'a> {
    owner: &'a Prepared,
    path: &'a PreparedPath,
    route: Route,
}

pub(super) fn build(
    name: &Arc<str>,
    members: &[&Prepared],
    context: &mut Context<'_>,
) -> BuiltHost {
    let mut inputs = Vec::new();
    visit_inputs(name, members, context, |input| inputs.push(input));
    let wishes = || members.iter().map(|member| &member.host_wishes);
    let backend_tls = wishes().find_map(|wishes| wishes.backend_tls.clone());
    let backend_tls = backend_tls.filter(|_| !context.config.values.proxy_ssl_location_only);
    let demands = || wishes().filter_map(|wishes| wishes.client_auth.as_ref());
    let mut merge =
        Merge { name, members, context, backend_tls: backend_tls.as_ref(), findings: Vec::new() };
    let claims = merge.claims();
    let root =
        claims.iter().find(|claim| &*claim.path.text == "/" && claim.path.kind == PathType::Prefix);
    let implicit_owner = fallback_owner(name, members).filter(|_| root.is_none());
    let owners = || {
        let explicit = claims.iter().map(|claim| (&*claim.path.text, claim.owner));
        // The catch-all's fallback neither redirects nor rewrites.
        explicit.chain(implicit_owner.filter(|_| !name.is_empty()).map(|owner| ("/", owner)))
    };
    let app_root = owners()
        .filter_map(|(path, owner)| Some((path.len(), owner.host_wishes.app_root.as_ref()?)));
    let app_root =
        app_root.min_by_key(|(length, _)| Reverse(*length)).map(|(_, root)| root.clone());
    let claims_twin = owners().any(|(_, owner)| owner.host_wishes.twin);
    let is_regex = owners().any(|(path, owner)| owner.wants_regex(path))
        || implicit_owner.is_some_and(|owner| owner.use_regex);
    let root_backend =
        root.map(|root| &root.path.backend).or_else(|| implicit_owner?.ingress.default_service());
    let passthrough = merge.passthrough(root_backend);
    let fallback = Arc::new(root.map_or_else(|| merge.fallback(), |root| root.route.clone()));
    let paths = if is_regex {
        Paths::patterns(merge.patterns(claims), fallback)
    } else {
        let rules = claims
            .into_iter()
            .map(|claim| (&*claim.path.text, claim.path.kind, Arc::new(claim.route)));
        Paths::plain(&rules.collect::<Vec<_>>(), fallback)
    };
    let findings = merge.findings;

    let config = context.config;
    let host_name = if name.is_empty() { Host::CATCH_ALL.into() } else { Arc::clone(name) };
    let choice = members.iter().find_map(|member| {
        member.tls.get(member.tls.binary_search_by(|(host, _)| host.cmp(name)).ok()?)
    });
    let aliased = members.iter().find(|member| !member.aliases.is_empty() && !name.is_empty());
    BuiltHost {
        name: Arc::clone(name),
        host: Arc::new(Host {
            name: host_name,
            paths,
            moved_to: None,
            app_root,
            passthrough,
            offer: wishes().find_map(|wishes| wishes.offer.clone()),
            client_auth: demands().find_map(|demand| demand.clone().ok()),
            is_forbidden: demands().next().is_some_and(Result::is_err),
            backend_tls,
            settings: Arc::clone(&config.settings),
        }),
        certificate: choice
            .map(|(_, chosen)| Arc::clone(chosen.as_ref().unwrap_or(&config.default_certificate))),
        aliases: aliased.map(|member| (member.ingress.name.clone(), member.aliases.clone())),
        claims_twin,
        findings,
        inputs: inputs.into(),
    }
}

struct Merge<'a, 'c> {
    name: &'a str,
    members: &'a [&'a Prepared],
    context: &'a mut Context<'c>,
    backend_tls: Option<&'a Arc<BackendTls>>,
    findings: Vec<Finding>,
}

impl<'a> Merge<'a, '_> {
    fn passthrough(&mut self, root: Option<&ServicePortRef>) -> Option<Arc<Backend>> {
        let asker = self.members.iter().find(|member| member.host_wishes.passthrough)?;
        if root.is_none() {
            let cause = format!("needs a Service for the path / of host {:?}", self.name);
            self.warn(asker, |findings| findings.ignore("ssl-passthrough", "true", cause));
        }
        Some(self.context.backends.get(root?, Via::ClusterIp, self.context.objects))
    }

    /// Each path and type goes to the oldest Ingress that has it, and within that to the first.
    fn claims(&mut self) -> Vec<Claim<'a>> {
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
    fn fallback(&mut self) -> Route {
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
    fn patterns(&mut self, mut claims: Vec<Claim<'a>>) -> Vec<(Pattern, Arc<Route>)> {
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
        if !route.policy.closed && self.members.iter().any(|member| member.closes_hosts) {
            route.policy = Arc::new(Policy { closed: true, ..Policy::clone(&route.policy) });
        }
        route
    }

    fn warn(&mut self, about: &Prepared, add: impl FnOnce(&mut Findings)) {
        let mut findings = Findings::about(&about.ingress.name);
        add(&mut findings);
        self.findings.extend(findings.into_list());
    }
}
