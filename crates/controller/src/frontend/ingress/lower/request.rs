//! The order in which ingress-nginx treats a request, first by its host and then by its route.

use std::sync::Arc;

use hawsepipe_routing::filters::{
    AddressGuard, AddressSet, Connections, ExternalGuard, Filter, Guard, Limits, Reply, Step,
};
use hawsepipe_routing::matching::{Condition, Pattern, Test};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::Action;
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::tls::ClientAuth;
use http::{HeaderName, StatusCode};

use super::Lowering;
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::policy::ToHttps;
use crate::frontend::ingress::route::{Handler, Route};
use crate::nginx::Directives;

/// What a host's filters depend on, besides its snippet and its mTLS check.
#[derive(Default)]
pub(crate) struct HostFeatures {
    pub(crate) is_catch_all: bool,
    /// The host asks for mTLS, but the CA cannot be loaded.
    pub(crate) lacks_client_ca: bool,
    /// The host's `server-snippet` cannot be honoured, so every request gets 503.
    pub(crate) is_closed: bool,
    pub(crate) app_root: Option<Arc<Reply>>,
    /// Its names that are regular expressions, whose groups become variables.
    pub(crate) name_patterns: Vec<Pattern>,
    /// Each holds for names that it takes in, but that are delegated to others.
    pub(crate) foreign_names: Vec<Condition>,
}

impl Lowering<'_> {
    pub(super) fn host_filters(self, host: HostFeatures) -> Box<[Filter]> {
        let refuse_all =
            |status, reason| Filter::Reply(Box::default(), Arc::new(Reply::Refuse(status, reason)));
        let mut filters = Vec::new();
        if host.is_catch_all {
            filters.extend(probes(self.config));
        }
        let not_found = || Arc::new(Reply::Refuse(StatusCode::NOT_FOUND, Reason::NoRule));
        filters.extend(
            host.foreign_names.into_iter().map(|it| Filter::Reply([it].into(), not_found())),
        );
        filters.extend(self.host_client_auth.map(|auth| certificate(auth, Connections::All)));
        if host.lacks_client_ca {
            filters.push(refuse_all(StatusCode::FORBIDDEN, Reason::MissingClientCa));
        }
        filters.extend(block_lists(self.config));
        if host.is_closed {
            filters.push(refuse_all(StatusCode::SERVICE_UNAVAILABLE, Reason::HostClosed));
        }
        let has_names = |pattern: &Pattern| !pattern.group_names().is_empty();
        if host.name_patterns.iter().any(|it| has_names(it) || self.host_level.is_some()) {
            filters.push(Filter::CaptureHost(host.name_patterns.into()));
        }
        filters.extend(self.host_script());
        let is_root = || [Condition::equals(Variable::Uri, "/")].into();
        filters.extend(host.app_root.map(|redirect| Filter::Reply(is_root(), redirect)));
        filters.into()
    }

    pub(super) fn host_script(self) -> Option<Filter> {
        Some(Filter::Script(Arc::new(self.host_directives()?.script()?)))
    }

    pub(super) fn filters_and_action(self, route: &Route) -> (Vec<Filter>, Action) {
        let (policy, directives) = (&*route.policy, route.directives.as_deref());
        let refuse = |status, reason| Action::Reply(Arc::new(Reply::Refuse(status, reason)));
        let mut filters = Vec::new();

        // What nginx does as soon as it has found the location.
        filters.extend(
            (route.pattern.is_some() && directives.is_some()).then_some(Filter::CapturePath),
        );
        filters.extend(self.certificate_checks(route));
        filters.extend(directives.filter(|it| it.is_internal).map(|_| Filter::InternalOnly));
        filters.extend(policy.body.limit.map(Filter::BodyLimit));
        if policy.closed {
            return (filters, refuse(StatusCode::SERVICE_UNAVAILABLE, Reason::RuleClosed));
        }

        // nginx's rewrite phase.
        let firewall = policy.firewall.as_ref().map(|it| &it.policy);
        filters.extend(firewall.cloned().map(Filter::Firewall));
        filters.extend(policy.cors.clone().map(Filter::Cors));
        let (redirect, rewrite) =
            (policy.redirects.fixed.clone(), policy.rewrite.clone().filter(|_| route.rewrites));
        let script = directives.and_then(Directives::script);
        let may_reroute = script.is_some();
        if let Some(mut script) = script {
            // In nginx, the annotations' redirect and rewrite follow the snippet in one list of
            // directives, so a `break` in the snippet skips them.
            script.steps.extend(redirect.map(Step::Reply).or(rewrite.map(Step::RuleRewrite)));
            filters.push(Filter::Script(Arc::new(script)));
        } else if let Some(redirect) = redirect {
            return (filters, Action::Reply(redirect));
        } else {
            filters.extend(rewrite.map(Filter::Rewrite));
        }
        if policy.redirects.to_https != ToHttps::Never && !route.stays_plain {
            let only_with_certificate = policy.redirects.to_https == ToHttps::WithCertificate;
            filters.push(Filter::RequireHttps { only_with_certificate });
        }
        // A Service without endpoints answers 503 before the guards run. The default backend's 404
        // comes only after them.
        let has_service = route.handler == Handler::Backend;
        filters.extend(has_service.then_some(Filter::ChooseBackend));
        let edits = directives.filter(|it| may_reroute || !it.edits.request.is_empty());
        filters.extend(edits.map(|it| Filter::Headers(Arc::clone(&it.edits))));
        filters.extend(may_reroute.then_some(Filter::Reroute));

        // nginx's access phase.
        filters.extend(firewall.cloned().map(Filter::FirewallBody));
        filters.extend(self.limits(route).map(Filter::RateLimit));
        let reserved = reserved_headers(route);
        if !reserved.is_empty() || route.client_auth.is_some() || self.host_client_auth.is_some() {
            filters.push(Filter::ReserveHeaders(reserved));
        }
        filters.extend(guards(route).into_iter().map(Filter::Guard));

        // nginx's content phase.
        match route.handler {
            Handler::NotFound => return (filters, refuse(StatusCode::NOT_FOUND, Reason::NoRule)),
            Handler::StubStatus => {
                return (filters, Action::Reply(Arc::new(Reply::StubStatus(None))));
            }
            Handler::DefaultBackend => filters.push(Filter::ChooseBackend),
            Handler::Backend => {}
        }
        filters.extend(policy.mirror.clone().map(Filter::Mirror));
        (filters, Action::Forward(Arc::clone(&policy.forward)))
    }

    fn limits(self, route: &Route) -> impl Iterator<Item = Arc<Limits>> {
        let values = &self.config.values;
        let statuses = (values.limit_req_status_code, values.limit_conn_status_code);
        let scripted = route.directives.iter().flat_map(move |it| {
            it.rate_limits.resolve(statuses.0).chain(it.concurrency_limits.resolve(statuses.1))
        });
        let access = &route.policy.access;
        let local = access.limits.clone().into_iter().chain(scripted.map(Arc::new));
        local.chain(access.global_limit.clone())
    }

    /// The route's own mTLS check, and the host's check repeated for plain HTTP. The repeat is
    /// needed because an ACME challenge is exempt from the host's check over plain HTTP, and its
    /// snippet could rewrite the request to any other route.
    fn certificate_checks(self, route: &Route) -> impl Iterator<Item = Filter> {
        let on = if route.is_acme_challenge { Connections::Tls } else { Connections::All };
        let of_host = self.host_client_auth.filter(|_| !route.is_acme_challenge);
        let own = route.client_auth.as_ref().map(|auth| certificate(auth, on));
        own.into_iter().chain(of_host.map(|auth| certificate(auth, Connections::Plain)))
    }
}

fn certificate(auth: &Arc<ClientAuth>, on: Connections) -> Filter {
    Filter::Guard(Guard::ClientCertificate(Arc::clone(auth), on))
}

/// The catch-all's health check path and `/nginx_status`. Cloud load balancers and monitors request
/// these on the traffic ports without naming a host.
fn probes(config: &Config) -> [Filter; 2] {
    let values = &config.values;
    let readers = [&values.nginx_status_ipv4_whitelist[..], &values.nginx_status_ipv6_whitelist];
    [
        (&*config.health_path, Reply::Respond(StatusCode::OK, Template::default(), Reason::Probe)),
        ("/nginx_status", Reply::StubStatus(Some(AddressSet::new(&readers.concat())))),
    ]
    .map(|(start, reply)| {
        let condition = Condition::new(Variable::Uri, Test::StartsWith(start.into()));
        Filter::Reply([condition].into(), Arc::new(reply))
    })
}

pub(super) fn block_lists(config: &Config) -> impl Iterator<Item = Filter> {
    config.globals.blocked_headers.iter().cloned().map(Guard::BlockedHeader).map(Filter::Guard)
}

/// The request headers that a client cannot send to the backend. Those that say who it is are
/// reserved even on a route that skips auth, since the same backend trusts them.
pub(super) fn reserved_headers(route: &Route) -> Arc<[HeaderName]> {
    let access = &route.policy.access;
    if route.skips_auth {
        Arc::clone(&access.identity_headers)
    } else {
        Arc::clone(&access.reserved_headers)
    }
}

/// The route's guards in the order of nginx's modules: digest auth, address, basic auth, external
/// auth. Then come API key, JWT and OIDC.
fn guards(route: &Route) -> Vec<Guard> {
    let (access, directives) = (&route.policy.access, route.directives.as_deref());
    let addresses = AddressGuard {
        rules: access.addresses.clone(),
        other_methods: directives.and_then(|it| it.other_methods.clone()),
        blocked: access.blocked.clone(),
    };
    let has_addresses = !addresses.rules.0.is_empty()
        || addresses.other_methods.is_some()
        || addresses.blocked.is_some();
    let mut guards = Vec::from_iter(has_addresses.then(|| Guard::Addresses(Arc::new(addresses))));
    if route.skips_auth {
        return guards;
    }
    match access.password.clone() {
        Some(digest @ Guard::Digest(_)) => guards.insert(0, digest),
        basic => guards.extend(basic),
    }
    guards.extend(access.external.clone().map(|service| {
        let variables = directives.map(|it| it.auth_sets.clone()).unwrap_or_default();
        Guard::External(Arc::new(ExternalGuard { service, tls: route.auth_tls.clone(), variables }))
    }));
    guards.extend_from_slice(&access.tokens);
    if access.satisfy_any && access.asks_credentials() {
        vec![Guard::AnyOf(guards.into())]
    } else {
        guards
    }
}
