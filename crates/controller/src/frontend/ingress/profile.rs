//! Annotations without an Ingress, for the rules of other front ends.
//!
//! They are parsed and lowered exactly as an Ingress's are, so every guard, limit and setting means
//! the same everywhere. Only the defaults that are peculiar to ingress-nginx are left out: the limit
//! on bodies, their buffering, HSTS and the redirect to HTTPS. `ingress-defaults` keeps the first three.

use std::sync::Arc;

use hawsepipe_routing::filters::{AddressGuard, Reply};
use hawsepipe_routing::matching::{Case, PathType, Pattern};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, Aspect, ClientHeaders, Origin, Rule, VirtualHost};
use hawsepipe_routing::template::Variable;
use http::StatusCode;

use super::claims::HostBuilder;
use super::config::Config;
use super::lower::{self, HostFeatures, Lowering};
use super::policy::Policy;
use super::prepare::{self, Prepared};
use super::route::{Handler, Route};
use super::snippets::scripted;
use super::uses::Uses;
use super::{host, parse};
use crate::declared::syntax::BackendScheme;
use crate::finding::Findings;
use crate::frontend::Context;
use crate::frontend::f5::defaults;
use crate::frontend::reading::Reading;
use crate::objects::{Ingress, ServicePortRef};
use crate::{Finding, Options, Severity};

/// The annotations that are about a host's names or TLS, or about another Ingress, and whether each
/// is a guard.
pub(crate) const NOT_FOR_RULES: [(&str, bool); 10] = [
    ("auth-tls-match-cn", true),
    ("auth-tls-secret", true),
    ("auth-tls-verify-client", true),
    ("canary", false),
    ("from-to-www-redirect", false),
    ("server-alias", false),
    ("ssl-ciphers", false),
    ("ssl-passthrough", false),
    ("ssl-prefer-server-ciphers", false),
    ("use-regex", false),
];

/// A set of annotations, parsed.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is an annotation of its own")]
pub(crate) struct Profile {
    prepared: Prepared,
    pub(crate) has_ingress_defaults: bool,
    adds_slash: bool,
    has_f5_defaults: bool,
    is_not_found: bool,
    /// The text of its `server-snippet`.
    pub(crate) host_snippet: Option<Arc<str>>,
}

impl Profile {
    /// Parses `annotations`, which have their whole keys, as those of the object that `reading` is
    /// about. Any fault that would reject an Ingress closes the rules. The counters of limits carry
    /// over from `earlier`.
    pub(crate) fn of(
        mut annotations: Vec<(String, String)>,
        is_grpc: bool,
        earlier: Option<&Self>,
        (config, options): (&Config, &Options),
        reading: &mut Reading<'_>,
    ) -> Self {
        annotations.retain(|(key, text)| is_for_rules(key, text, &mut reading.findings));
        let ingress =
            Arc::new(Ingress::bare(reading.findings.object().clone(), annotations.into()));
        let mut values = parse::read(&ingress, config, options, &mut reading.findings);
        let is_given =
            |name| options.annotation(&ingress, name).is_some_and(|it| !it.trim().is_empty());
        let (has_ingress_defaults, adds_slash) = (values.ingress_defaults, values.add_slash);
        let (has_f5_defaults, is_not_found) = (values.f5_defaults, values.not_found);

        let host_snippet = values.server_snippet.as_deref().map(Arc::from);
        let is_chosen = |name| is_given(name) || config.data.contains_key(name);
        values.proxy_request_buffering &=
            has_ingress_defaults || is_chosen("proxy-request-buffering");
        values.force_ssl_redirect = (values.force_ssl_redirect && is_chosen("force-ssl-redirect"))
            || (values.ssl_redirect && is_given("ssl-redirect"));
        values.ssl_redirect = false;
        let has_body_limit = has_ingress_defaults || is_chosen("proxy-body-size");
        if !has_body_limit {
            values.proxy_body_size = 0;
        }
        if is_grpc {
            values.backend_protocol = match values.backend_protocol {
                BackendScheme::Https | BackendScheme::Grpcs => BackendScheme::Grpcs,
                _ => BackendScheme::Grpc,
            };
        }
        let earlier = earlier.map(|earlier| &earlier.prepared);
        let mut prepared =
            prepare::assemble(&ingress, values, earlier, config, options, reading, config.serial);
        let mut forward = Arc::clone(&prepared.policy.forward);
        if has_f5_defaults {
            let forward = Arc::make_mut(&mut forward);
            forward.host = forward.host.take().or(Some(Variable::Host.into()));
            (forward.client_headers, forward.headers) =
                (ClientHeaders::Passed, defaults::forwarded_headers(None));
        }
        let sources = prepared.policy.sources.iter();
        prepared.policy = Arc::new(Policy {
            closed: prepared.policy.closed
                || matches!(prepared.snippets.host, Some(None))
                || reading.findings.has(Severity::Rejected),
            has_hsts: has_ingress_defaults,
            forward,
            sources: sources
                .filter(|it| has_body_limit || it.decides != Aspect::BodySize)
                .cloned()
                .collect(),
            ..Policy::clone(&prepared.policy)
        });
        Self {
            prepared,
            has_ingress_defaults,
            adds_slash,
            has_f5_defaults,
            is_not_found,
            host_snippet,
        }
    }

    /// The rule for `path`, which is matched as `kind` or else by `pattern`, with `backend` as its
    /// only one. Faults that show only now are added to `findings`.
    pub(crate) fn rule(
        &self,
        (path, kind, pattern): (&Arc<str>, PathType, Option<&Pattern>),
        backend: Option<&ServicePortRef>,
        context: &mut Context<'_>,
        findings: &mut Vec<Finding>,
    ) -> Rule {
        self.with_builder(context, |builder| {
            let mut route = builder.route(Some(&self.prepared), path, backend, true);
            if self.is_not_found {
                route.handler = Handler::NotFound;
            } else if !self.has_ingress_defaults {
                route.handler = Handler::Backend;
            }
            route.origin.is_exact = kind == PathType::Exact && pattern.is_none();
            route.rewrites = self.prepared.rewrites(path, kind);
            route.pattern = match pattern {
                Some(pattern) if route.rewrites || route.directives.is_some() => {
                    Some(pattern.clone())
                }
                None if route.rewrites => Pattern::new(&Pattern::quote(path), Case::Ignored).ok(),
                _ => None,
            };
            findings.append(&mut builder.findings);
            let mut rule = builder.lowering.rule(&route);
            if self.is_not_found && !rule.is_closed() {
                rule.filters =
                    rule.filters.into_iter().chain([defaults::refuse_other_methods()]).collect();
            }
            if let Some(split) = Arc::get_mut(&mut rule.backends).filter(|_| self.has_f5_defaults) {
                split.backends.iter_mut().for_each(|it| it.if_empty = defaults::IF_EMPTY);
            }
            if self.adds_slash { lower::add_slash(&rule) } else { rule }
        })
    }

    /// Its [empty host](Self::empty_host), if `server-snippet` or `app-root` make that its own.
    pub(crate) fn own_host(&self, context: &mut Context<'_>) -> Option<VirtualHost> {
        (self.host_snippet.is_some() || self.prepared.host_overrides.app_root.is_some())
            .then(|| self.empty_host(false, context))
    }

    /// A host with the settings' guards and snippets, that answers 404. With `has_probes`, it also
    /// answers the health checks of load balancers, as the Ingresses' catch-all does.
    pub(crate) fn empty_host(&self, has_probes: bool, context: &mut Context<'_>) -> VirtualHost {
        let root = (&"/".into(), PathType::Prefix, None);
        let not_found = Rule {
            origin: Origin::default(),
            filters: Box::default(),
            action: Action::Reply(Arc::new(Reply::Refuse(StatusCode::NOT_FOUND, Reason::NoRule))),
            backends: Arc::default(),
            locations: Arc::default(),
            is_guarded: false,
            ..self.rule(root, None, context, &mut Vec::new())
        };
        self.with_builder(context, |builder| {
            let features = HostFeatures {
                is_catch_all: has_probes,
                is_closed: matches!(self.prepared.snippets.host, Some(None)),
                app_root: self.prepared.host_overrides.app_root.clone(),
                ..HostFeatures::default()
            };
            let paths = lower::only(Arc::new(not_found));
            let host = builder.lowering.host(VirtualHost::CATCH_ALL.into(), features, paths);
            VirtualHost { locations: builder.locations(), ..host }
        })
    }

    /// The Service port that stands in for a backend without endpoints.
    pub(crate) fn backup(&self) -> Option<&ServicePortRef> {
        self.prepared.overrides.backup.as_ref()
    }

    /// A route with its policy, but without a declaration, a backend or snippets.
    pub(crate) fn bare_route(&self, context: &mut Context<'_>) -> Route {
        let route = self.with_builder(context, |builder| {
            scripted::outside_ingresses(builder.context, None, false)
        });
        Route {
            policy: Arc::clone(&self.prepared.policy),
            skips_auth: false,
            error_pages: None,
            ..route
        }
    }

    /// Its address lists, for connections whose requests are not seen.
    pub(crate) fn stream_guards(&self) -> Box<[Arc<AddressGuard>]> {
        self.prepared.policy.access.of_connections().into_iter().collect()
    }

    fn with_builder<T>(
        &self,
        context: &mut Context<'_>,
        make: impl FnOnce(&mut HostBuilder<'_, '_>) -> T,
    ) -> T {
        let Context { objects, config, .. } = *context;
        let own = self.prepared.snippets.host.as_ref();
        let level = scripted::host_level(own.and_then(Option::as_deref), config);
        let uses = Uses::default();
        make(&mut HostBuilder {
            name: "*",
            members: &[&self.prepared],
            context: &mut host::Context {
                objects,
                config,
                uses: &uses,
                backends: context.backends,
            },
            aliases: Vec::new(),
            has_certificate: false,
            snippet_owner: own.map(|_| &self.prepared),
            lowering: Lowering { config, host_level: level.as_ref(), host_client_auth: None },
            findings: Vec::new(),
            reported: foldhash::HashSet::default(),
        })
    }
}

fn is_for_rules(key: &str, text: &str, findings: &mut Findings) -> bool {
    const CAUSE: &str = "is for Ingresses only";
    let name = key.rsplit('/').next().unwrap_or(key);
    match NOT_FOR_RULES.iter().find(|(known, _)| *known == name) {
        None => return true,
        Some((_, true)) => findings.close(name, text, CAUSE),
        Some(_) => findings.ignore(name, text, CAUSE),
    }
    false
}
