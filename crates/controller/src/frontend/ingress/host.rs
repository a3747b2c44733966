//! The third stage of a build: one host, from all Ingresses that name it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use hawsepipe_routing::filters::Reply;
use hawsepipe_routing::matching::{Condition, PathType, Paths};
use hawsepipe_routing::table::{Rule, StreamRule, VirtualHost};
use hawsepipe_routing::tls::ServerTls;

use super::claims::{Claim, HostBuilder};
use super::config::Config;
use super::features::canary::CanaryRules;
use super::lower::{HostFeatures, Lowering};
use super::names::{self, Alias};
use super::prepare::{Prepared, VersionState};
use super::route::Route;
use super::snippets::scripted;
use super::uses::{Uses, fallback_owner};
use super::{paths, shared_guards};
use crate::Finding;
use crate::frontend::backends::{Backends, Held};
use crate::frontend::hostnames::is_wide;
use crate::objects::certificate::Certificate;
use crate::objects::{Name, Objects, ServicePortRef};

pub(crate) struct Context<'a> {
    pub(crate) objects: &'a Objects,
    pub(crate) config: &'a Config,
    pub(crate) uses: &'a Uses,
    pub(crate) backends: &'a mut Backends,
}

/// A host, and what the table's indexes need to know of it.
#[derive(Debug)]
pub(crate) struct BuiltHost {
    /// The host name as Ingress rules spell it; empty for the catch-all.
    pub(crate) name: Arc<str>,
    pub(crate) host: Arc<VirtualHost>,
    /// The TLS configuration for the host and its aliases.
    pub(crate) tls: Arc<ServerTls>,
    /// With TLS passthrough, where connections go undecrypted. It does not apply to aliases.
    pub(crate) passthrough: Option<Arc<StreamRule>>,
    /// Its rules that have a canary, each with that canary's annotations.
    pub(crate) canaries: Box<[(Arc<Rule>, Arc<CanaryRules>)]>,
    /// The host's certificate, if one of its Ingresses has `spec.tls`.
    pub(crate) certificate: Option<Arc<Certificate>>,
    /// The host's `server-alias` names, by the Ingress that gave them.
    pub(crate) aliases: Box<[(Name, Box<[Alias]>)]>,
    /// `from-to-www-redirect`: the same name with or without `www.`, its twin, redirects here.
    pub(crate) claims_twin: bool,
    /// The Services of its backends.
    pub(crate) services: Held,
    inputs: Box<[Input]>,
}

/// One input of a host's build, which is kept to tell whether the host must be rebuilt.
#[derive(Debug, PartialEq)]
enum Input {
    Serial(u64),
    CanaryBackend(ServicePortRef),
}

impl BuiltHost {
    /// Whether building the host again would give the same.
    pub(crate) fn is_current(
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
        for (backend, used) in
            backends.filter_map(|backend| Some((backend, context.uses.get(backend)?)))
        {
            for serial in used.deciders() {
                visit(Input::Serial(serial));
            }
            if let Some((canary, backend)) = context.uses.canary(backend, name, member) {
                visit(Input::Serial(canary.serial));
                visit(Input::CanaryBackend(backend.clone()));
            }
        }
    }
}

/// The Ingresses whose aliases count: the oldest accepted one that has any, and every placeholder.
fn alias_owners<'a>(name: &str, members: &[&'a Prepared]) -> Vec<&'a Prepared> {
    let aliased = members.iter().filter(|member| !member.aliases.is_empty() && !name.is_empty());
    let (placeholders, accepted): (Vec<&Prepared>, Vec<_>) =
        aliased.partition(|it| it.state == VersionState::Placeholder);
    accepted.into_iter().take(1).chain(placeholders).collect()
}

/// The certificate that the oldest Ingress with `spec.tls` gives the host. Rejected Ingresses count
/// only if the host has no accepted one.
fn certificate(name: &str, members: &[&Prepared], config: &Config) -> Option<Arc<Certificate>> {
    let is_accepted = |member: &&Prepared| member.state != VersionState::Placeholder;
    let has_accepted = members.iter().any(is_accepted);
    let (_, chosen) =
        members.iter().filter(|it| is_accepted(it) || !has_accepted).find_map(|member| {
            member.tls.get(member.tls.binary_search_by(|(host, _)| (**host).cmp(name)).ok()?)
        })?;
    Some(Arc::clone(chosen.as_ref().unwrap_or(&config.default_certificate)))
}

/// The TLS configuration of a host. With mTLS, hosts that have the same Ingresses share it, since
/// listing a large CA bundle once for each host would take too much time and memory.
fn server_tls(name: &str, members: &[&Prepared], config: &Config) -> Arc<ServerTls> {
    if name.is_empty() || shared_guards::demands(members).next().is_none() {
        return make_server_tls(name, members, config);
    }
    let serials = members.iter().map(|member| member.serial).collect();
    config.sharing.server_tls(serials, || make_server_tls(name, members, config))
}

/// The oldest Ingress with cipher annotations decides the offer.
fn make_server_tls(name: &str, members: &[&Prepared], config: &Config) -> Arc<ServerTls> {
    let offer = members.iter().find_map(|member| member.host_overrides.offer.as_ref());
    let certificate_request = shared_guards::certificate_request(members);
    let is_refused = name.is_empty() && config.values.ssl_reject_handshake;
    if offer.is_none() && certificate_request.is_none() && !is_refused {
        return Arc::clone(&config.server_tls);
    }
    let offer = offer.unwrap_or(&config.server_tls.offer).clone();
    Arc::new(ServerTls { offer, certificate_request, is_refused, certificates: Box::default() })
}

/// What the Ingresses that own a host's paths ask of the whole host.
struct FromOwners {
    app_root: Option<Arc<Reply>>,
    claims_twin: bool,
    is_regex: bool,
}

impl FromOwners {
    /// `implicit` is the owner of the fallback, if no path claims `/`.
    fn of(name: &str, claims: &[Claim<'_>], implicit: Option<&Prepared>) -> Self {
        let owners = || {
            let explicit = claims.iter().map(|claim| (&*claim.path.text, claim.owner));
            // The catch-all's fallback neither redirects nor rewrites.
            explicit.chain(implicit.filter(|_| !name.is_empty()).map(|owner| ("/", owner)))
        };
        let app_roots = owners().filter_map(|(path, owner)| {
            Some((path.len(), owner.host_overrides.app_root.as_ref()?))
        });
        Self {
            app_root: app_roots
                .min_by_key(|(length, _)| Reverse(*length))
                .map(|(_, it)| Arc::clone(it)),
            claims_twin: owners().any(|(_, owner)| owner.host_overrides.twin),
            is_regex: owners().any(|(path, owner)| owner.wants_regex(path))
                || implicit.is_some_and(|owner| owner.use_regex),
        }
    }
}

pub(crate) fn build(
    name: &Arc<str>,
    members: &[&Prepared],
    context: &mut Context<'_>,
) -> (BuiltHost, Vec<Finding>) {
    let mut inputs = Vec::new();
    visit_inputs(name, members, context, |input| inputs.push(input));
    let config = context.config;
    let (aliased, certificate) = (alias_owners(name, members), certificate(name, members, config));
    let snippet_owner = members.iter().copied().find(|member| member.snippets.host.is_some());
    let own_level = snippet_owner.and_then(|owner| owner.snippets.host.as_ref()?.as_deref());
    let level = scripted::host_level(own_level, config);
    let client_auth = shared_guards::client_auth(members);
    let lowering =
        Lowering { config, host_level: level.as_ref(), host_client_auth: client_auth.as_ref() };
    let mut builder = HostBuilder {
        name,
        members,
        context,
        snippet_owner,
        lowering,
        aliases: aliased.iter().flat_map(|member| &member.aliases).collect(),
        has_certificate: certificate.is_some(),
        reported: foldhash::HashSet::default(),
        findings: Vec::new(),
    };
    builder.report_overruled_aliases(aliased.first().copied());

    let claims = builder.claims();
    let root =
        claims.iter().find(|claim| &*claim.path.text == "/" && claim.path.kind == PathType::Prefix);
    let implicit_owner = fallback_owner(name, members).filter(|_| root.is_none());
    let FromOwners { app_root, claims_twin, is_regex } =
        FromOwners::of(name, &claims, implicit_owner);
    let root_backend =
        root.map(|root| &root.path.backend).or_else(|| implicit_owner?.ingress.default_service());
    let fallback_route = root.map_or_else(|| builder.fallback(), |root| root.route.clone());
    let fallback = root
        .map_or_else(|| Arc::new(lowering.rule(&fallback_route)), |root| Arc::clone(&root.rule));

    let all = claims.iter().map(|claim| (&claim.route, &claim.rule));
    let all: Vec<_> = all.chain(root.is_none().then_some((&fallback_route, &fallback))).collect();
    let canary =
        |(route, rule): &(&Route, &Arc<Rule>)| Some((Arc::clone(rule), route.canary.clone()?.0));
    let canaries = all.iter().filter_map(canary).collect();
    let routes: Vec<_> = all.iter().map(|(route, _)| *route).collect();
    let passthrough = builder.passthrough(root_backend, &routes);
    let is_confusable = builder.has_confusable_paths(&claims, &fallback_route);
    let (paths, folded_paths) = if is_regex {
        // Patterns ignore letter case as they are, so the same ones serve for folded paths.
        let patterns = builder.patterns(claims);
        let folded =
            is_confusable.then(|| Paths::patterns(patterns.clone(), Arc::clone(&fallback)));
        (Paths::patterns(patterns, fallback), folded)
    } else {
        (paths::plain(&claims, &fallback), is_confusable.then(|| paths::folded(&claims, &fallback)))
    };

    let oldest_client_auth = shared_guards::demands(members).next();
    let features = HostFeatures {
        is_catch_all: name.is_empty(),
        lacks_client_ca: oldest_client_auth.is_some_and(|(_, demand)| demand.is_err()),
        is_closed: snippet_owner.is_some() && own_level.is_none(),
        app_root,
        name_patterns: builder
            .aliases
            .iter()
            .filter_map(|alias| alias.pattern())
            .cloned()
            .collect(),
        foreign_names: foreign_names(name, &builder, config),
    };
    let own_name = if name.is_empty() { VirtualHost::CATCH_ALL.into() } else { Arc::clone(name) };
    let host = VirtualHost {
        folded_paths: folded_paths.map(Box::new),
        locations: builder.locations(),
        ..lowering.host(own_name, features, paths)
    };
    let built = BuiltHost {
        name: Arc::clone(name),
        host: Arc::new(host),
        tls: server_tls(name, members, config),
        passthrough,
        canaries,
        certificate,
        aliases: aliased.iter().map(|it| (it.ingress.name.clone(), it.aliases.clone())).collect(),
        claims_twin: claims_twin
            && members.iter().any(|it| {
                config
                    .delegations
                    .permits(&names::with_or_without_www(name), it.ingress.name.namespace())
            }),
        services: builder.context.backends.hold(),
        inputs: inputs.into(),
    };
    (built, builder.findings)
}

/// A wildcard, an alias or the catch-all may take in delegated names. Any Ingress of a host can shape
/// all its responses, so the host serves such a name only if each of them may.
fn foreign_names(name: &str, builder: &HostBuilder<'_, '_>, config: &Config) -> Vec<Condition> {
    if config.delegations.is_empty() {
        return Vec::new();
    }
    let aliases = builder.aliases.iter().map(|alias| alias.reach());
    let wide: BTreeSet<_> = aliases.chain([name.to_owned()]).filter(|it| is_wide(it)).collect();
    let namespaces = builder.members.iter().map(|it| it.ingress.name.namespace());
    let namespaces: Vec<_> = namespaces.collect::<BTreeSet<_>>().into_iter().collect();
    wide.iter()
        .filter_map(|name| config.sharing.is_foreign(&config.delegations, name, &namespaces))
        .collect()
}
