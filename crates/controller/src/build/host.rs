//! The third stage of a build: one host, from all Ingresses that name it.

use std::cmp::Reverse;
use std::sync::Arc;

use hawsepipe_routing::Host;
use hawsepipe_routing::paths::{PathType, Paths};

use super::config::Config;
use super::merge::Merge;
use super::names::Alias;
use super::prepare::Prepared;
use super::scripted;
use super::uses::{Uses, fallback_owner};
use crate::Finding;
use crate::backends::Backends;
use crate::certificate::Certificate;
use crate::objects::{Name, Objects, ServicePortRef};

pub(super) struct Context<'a> {
    pub(super) objects: &'a Objects,
    pub(super) config: &'a Config,
    pub(super) uses: &'a Uses,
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
    let snippet_owner = members.iter().copied().find(|member| member.snippets.host.is_some());
    let own_level = snippet_owner.and_then(|owner| owner.snippets.host.as_ref()?.as_deref());
    let level = scripted::host_level(own_level, context.config);
    let mut merge = Merge {
        name,
        members,
        context,
        snippet_owner,
        level: level.as_ref(),
        backend_tls: backend_tls.as_ref(),
        findings: Vec::new(),
    };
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
    let locations = merge.locations();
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
            is_closed: snippet_owner.is_some() && own_level.is_none(),
            script: level.map(|level| Arc::new(level.script)),
            locations,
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
