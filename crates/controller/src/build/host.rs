//! The third stage of a build: merging the Ingresses of one host into its routes.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::canary::Canary;
use hawsepipe_routing::paths::{PathType, Paths};
use hawsepipe_routing::{Host, Origin, Pattern, Policy, Route, Upstream};

use super::config::Config;
use super::names::Alias;
use super::policy;
use super::prepare::{Prepared, PreparedPath, path_pattern};
use super::uses::{Uses, fallback_owner};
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
    route: Arc<Route>,
}

pub(super) fn build(
    name: &Arc<str>,
    members: &[&Prepared],
    context: &mut Context<'_>,
) -> BuiltHost {
    let mut inputs = Vec::new();
    visit_inputs(name, members, context, |input| inputs.push(input));
    let mut merge = Merge { name, members, context, findings: Vec::new() };
    let paths = merge.paths();
    let findings = merge.findings;

    let config = context.config;
    let host_name = if name.is_empty() { Host::CATCH_ALL.into() } else { Arc::clone(name) };
    let choice = members.iter().find_map(|member| {
        member.tls.get(member.tls.binary_search_by(|(host, _)| host.cmp(name)).ok()?)
    });
    let aliased = members.iter().find(|member| !member.aliases.is_empty() && !name.is_empty());
    BuiltHost {
        name: Arc::clone(name),
        host: Arc::new(Host { name: host_name, paths, settings: Arc::clone(&config.settings) }),
        certificate: choice
            .map(|(_, chosen)| Arc::clone(chosen.as_ref().unwrap_or(&config.default_certificate))),
        aliases: aliased.map(|member| (member.ingress.name.clone(), member.aliases.clone())),
        findings,
        inputs: inputs.into(),
    }
}

struct Merge<'a, 'c> {
    name: &'a str,
    members: &'a [&'a Prepared],
    context: &'a mut Context<'c>,
    findings: Vec<Finding>,
}

impl<'a> Merge<'a, '_> {
    fn paths(&mut self) -> Paths<Arc<Route>> {
        let claims = self.claims();
        let root = claims
            .iter()
            .find(|claim| &*claim.path.text == "/" && claim.path.kind == PathType::Prefix);
        let fallback = root.map_or_else(|| self.fallback(), |root| Arc::clone(&root.route));
        let implicit_owner = fallback_owner(self.name, self.members).filter(|_| root.is_none());
        if claims.iter().map(|claim| claim.owner).chain(implicit_owner).any(|owner| owner.use_regex)
        {
            return Paths::patterns(self.patterns(claims), fallback);
        }
        let rules: Vec<_> = claims
            .iter()
            .map(|claim| (&*claim.path.text, claim.path.kind, Arc::clone(&claim.route)))
            .collect();
        Paths::plain(&rules, fallback)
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
                    let route = self.route(Some(owner), &path.text, Some(&path.backend));
                    claims.push(Claim { owner, path, route: Arc::new(route) });
                }
            }
        }
        claims
    }

    /// The route of the paths that nothing matches.
    fn fallback(&mut self) -> Arc<Route> {
        let owner = fallback_owner(self.name, self.members);
        let mut route =
            self.route(owner, &"/".into(), owner.and_then(|owner| owner.ingress.default_service()));
        if self.name.is_empty() {
            route.policy = Arc::new(policy::without_redirects(&route.policy));
        }
        Arc::new(route)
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
                    && !owner.use_regex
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
                patterns.extend(pattern.map(|pattern| (pattern, Arc::clone(route))));
            }
        }
        patterns
    }

    /// A route to `backend`, or else to the default backend.
    fn route(
        &mut self,
        owner: Option<&Prepared>,
        path: &Arc<str>,
        backend: Option<&ServicePortRef>,
    ) -> Route {
        let Context { config, uses, objects, .. } = *self.context;
        let mut policy = Arc::clone(owner.map_or(&config.unclaimed, |owner| &owner.policy));
        if !policy.closed && self.members.iter().any(|member| member.closes_hosts) {
            policy = Arc::new(Policy { closed: true, ..Policy::clone(&policy) });
        }
        let used = backend.and_then(|backend| uses.get(backend));
        let primary = match (owner, backend) {
            (Some(owner), Some(backend)) => {
                self.upstream(backend, owner, used.map_or(owner, |used| used.owner))
            }
            _ => Upstream { backend: self.context.backends.default_backend(objects) },
        };
        let canary = used.and_then(|used| used.canary).and_then(|(canary, backend)| {
            Some(Arc::new(Canary {
                rules: canary.canary.clone()?,
                upstream: self.upstream(backend, canary, canary),
            }))
        });
        let starts_path = |prefix: &String| path.starts_with(prefix.as_str());
        Route {
            origin: Origin {
                namespace: owner.map_or("", |owner| owner.ingress.name.namespace()).into(),
                name: owner.map_or("", |owner| owner.ingress.name.name()).into(),
                service: backend.map_or("", |backend| backend.service.name()).into(),
                port: backend.map(|backend| backend.port.to_string()).unwrap_or_default().into(),
                path: Arc::clone(path),
            },
            policy,
            primary,
            canary,
            unmatched: backend.is_none(),
            stays_plain: config.values.no_tls_redirect_locations.iter().any(starts_path),
        }
    }

    /// Where `user` says nothing about a backend, its `oldest` user decides.
    fn upstream(
        &mut self,
        backend: &ServicePortRef,
        user: &Prepared,
        oldest: &Prepared,
    ) -> Upstream {
        let settings = &self.context.config.values;
        let to_cluster_ip =
            user.service_upstream.or(oldest.service_upstream).unwrap_or(settings.service_upstream);
        let via = if to_cluster_ip { Via::ClusterIp } else { Via::Pods };
        Upstream { backend: self.context.backends.get(backend, via, self.context.objects) }
    }

    fn warn(&mut self, about: &Prepared, add: impl FnOnce(&mut Findings)) {
        let mut findings = Findings::about(&about.ingress.name);
        add(&mut findings);
        self.findings.extend(findings.into_list());
    }
}
