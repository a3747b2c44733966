//! One path of an Ingress on one host: its owner's policy, and what other Ingresses decide about
//! its backend.

use std::sync::Arc;

use hawsepipe_routing::backend::{
    Backend, BackendDirectory, BackendOptions, Balance, StickySession, Upstream,
};
use hawsepipe_routing::matching::Pattern;
use hawsepipe_routing::table::{Matcher, Origin};
use hawsepipe_routing::tls::{BackendTls, ClientAuth};
use http::StatusCode;

use super::features::canary::CanaryRules;
use super::host::Context;
use super::policy::Policy;
use super::prepare::Prepared;
use crate::frontend::endpoints::Via;
use crate::nginx::Directives;
use crate::objects::{ServicePortRef, interned};

/// The path of ACME HTTP-01 challenges (RFC 8555 section 8.3).
pub(crate) const ACME_CHALLENGES: &str = "/.well-known/acme-challenge";

/// One path of one host, like a `location` in ingress-nginx's nginx.conf. It is lowered to the
/// table's `Rule` by [`super::lower`].
#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct Route {
    pub(crate) origin: Origin,
    pub(crate) policy: Arc<Policy>,
    /// The path as a regular expression, if a rewrite or a variable may use its capture groups.
    pub(crate) pattern: Option<Pattern>,
    /// The policy's rewrite applies.
    pub(crate) rewrites: bool,
    pub(crate) handler: Handler,
    /// Its Service, or else the default backend.
    pub(crate) primary: Upstream,
    /// The backends that its snippet may name in place of the primary.
    pub(crate) directory: Option<Arc<BackendDirectory>>,
    pub(crate) canary: Option<(Arc<CanaryRules>, Upstream)>,
    /// The `default-backend` annotation's backend, used while the primary has no endpoints.
    pub(crate) stand_in: Option<Arc<Backend>>,
    pub(crate) error_pages: Option<ErrorBackends>,
    /// The `proxy-ssl-*` options for the backend. Without them, TLS is not verified.
    pub(crate) backend_tls: Option<Arc<BackendTls>>,
    /// The `proxy-ssl-*` options for the auth subrequest. Without them, TLS is not verified.
    pub(crate) auth_tls: Option<Arc<BackendTls>>,
    /// The route's own mTLS check, if it differs from the host's. Both apply.
    pub(crate) client_auth: Option<Arc<ClientAuth>>,
    /// The snippet directives that apply to the route.
    pub(crate) directives: Option<Arc<Directives>>,
    /// The snippets' `location` blocks inside it.
    pub(crate) locations: Vec<(Matcher, Route)>,
    pub(crate) is_acme_challenge: bool,
    /// `no-auth-locations` exempts it from passwords and auth services.
    pub(crate) skips_auth: bool,
    /// `no-tls-redirect-locations` exempts it from the redirect to HTTPS.
    pub(crate) stays_plain: bool,
}

/// What answers the requests that pass a route's guards.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handler {
    Backend,
    DefaultBackend,
    /// A snippet's `location` without a `proxy_pass`.
    NotFound,
    StubStatus,
}

/// What `custom-http-errors` asks for.
#[derive(Debug, Clone)]
pub(crate) struct ErrorBackends {
    pub(crate) statuses: Vec<StatusCode>,
    /// They are the annotation's, and not the setting's.
    pub(crate) is_own: bool,
    /// Only the proxy's own responses are replaced.
    pub(crate) spares_backend: bool,
    /// The backends that serve error pages. The first that has endpoints is used.
    pub(crate) backends: Vec<Arc<Backend>>,
}

impl Route {
    /// Whether the route has access control (address, password, external auth, mTLS, firewall), or is closed.
    pub(crate) fn is_guarded(&self) -> bool {
        self.needs_requests()
            || self.policy.firewall_would_block()
            || !self.policy.access.addresses.0.is_empty()
            || self.directives.as_ref().is_some_and(|it| it.is_internal)
    }

    /// Whether the route is closed or has a guard that TLS passthrough would bypass.
    pub(crate) fn needs_requests(&self) -> bool {
        let asks_credentials = self.policy.access.asks_credentials();
        self.policy.closed
            || self.client_auth.is_some()
            || (asks_credentials && !self.skips_auth)
            || self.policy.has_firewall_of_its_own()
    }
}

/// A route of `host` to `backend`, or else to the default backend. `sets_cookie` is false for a
/// fallback.
pub(crate) fn build(
    context: &mut Context<'_>,
    host: &str,
    owner: Option<&Prepared>,
    path: &Arc<str>,
    backend: Option<&ServicePortRef>,
    sets_cookie: bool,
) -> Route {
    let Context { config, uses, objects, .. } = *context;
    let used = backend.and_then(|backend| uses.get(backend));
    let own_cookie =
        owner.and_then(|owner| owner.overrides.cookie.as_ref()).filter(|_| sets_cookie);
    let cookie = own_cookie.or_else(|| used?.sticky?.overrides.cookie.as_ref());
    let cookie_path = own_cookie.map(|cookie| Arc::clone(cookie.path.as_ref().unwrap_or(path)));
    let stick = |mut upstream: Upstream| {
        if let Some(cookie) = cookie {
            let sticky = StickySession::new(
                Arc::clone(cookie),
                cookie_path.clone(),
                upstream.backend.name(),
            );
            upstream.balance = Balance::Sticky(Arc::new(sticky));
        }
        upstream
    };
    let primary = match (owner, backend) {
        (Some(owner), Some(backend)) => {
            stick(upstream(context, backend, owner, used.map_or(owner, |used| used.owner), owner))
        }
        _ => context.backends.default_backend(objects).into(),
    };
    let attached =
        owner.zip(backend).and_then(|(owner, backend)| uses.canary(backend, host, owner));
    let canary = attached.and_then(|(canary, backend)| {
        let upstream = upstream(context, backend, canary, canary, owner?);
        let upstream = if canary.overrides.sticky_canary { stick(upstream) } else { upstream };
        Some((canary.canary.clone()?, upstream))
    });
    let stand_in = owner.and_then(|owner| owner.errors.service.as_ref());
    let stand_in = stand_in.map(|service| context.backends.get(service, Via::Pods, objects));
    let starts_path = |prefix: &String| path.starts_with(prefix.as_str());

    Route {
        origin: Origin {
            namespace: interned::text(owner.map_or("", |owner| owner.ingress.name.namespace())),
            name: interned::text(owner.map_or("", |owner| owner.ingress.name.name())),
            service: interned::text(backend.map_or("", |backend| backend.service.name())),
            port: interned::text(
                &backend.map(|backend| backend.port.to_string()).unwrap_or_default(),
            ),
            path: Arc::clone(path),
            is_exact: false,
            resource: None,
        },
        policy: Arc::clone(owner.map_or(&config.unclaimed, |owner| &owner.policy)),
        pattern: None,
        rewrites: false,
        handler: backend.map_or(Handler::DefaultBackend, |_| Handler::Backend),
        primary,
        directory: None,
        canary,
        error_pages: error_pages(context, owner, stand_in.as_ref()),
        stand_in: stand_in.filter(|_| backend.is_some()),
        backend_tls: owner.and_then(|owner| owner.backend_tls.clone()),
        auth_tls: None,
        client_auth: None,

        is_acme_challenge: path.starts_with(ACME_CHALLENGES),
        skips_auth: config.values.no_auth_locations.iter().any(starts_path),
        directives: None,
        locations: Vec::new(),
        stays_plain: config.values.no_tls_redirect_locations.iter().any(starts_path),
    }
}

/// The upstream for `backend`. A load balancing option that `user` does not set comes from
/// `oldest`, the oldest Ingress that uses the backend, or else from the settings. `primary`
/// decides the protocol.
fn upstream(
    context: &mut Context<'_>,
    backend: &ServicePortRef,
    user: &Prepared,
    oldest: &Prepared,
    primary: &Prepared,
) -> Upstream {
    let (settings, own, oldest) = (&context.config.values, &user.overrides, &oldest.overrides);
    let to_cluster_ip =
        own.service_upstream.or(oldest.service_upstream).unwrap_or(settings.service_upstream);
    let via = if to_cluster_ip { Via::ClusterIp } else { Via::Pods };
    let (scheme, tls) = (primary.policy.scheme, primary.backend_tls.as_ref());
    let options = BackendOptions {
        exclusive: None,
        check: own.health_check.as_ref().map(|it| Arc::new(it.for_backend(scheme, tls))),
        slow_start: own.slow_start,
        backup: own.backup.as_ref().map(|it| context.backends.get(it, via, context.objects)),
    };
    Upstream {
        balance: own
            .balance
            .as_ref()
            .or(oldest.balance.as_ref())
            .unwrap_or(&settings.load_balance)
            .clone(),
        ..context.backends.get_with(backend, via, options, context.objects).into()
    }
}

fn error_pages(
    context: &mut Context<'_>,
    owner: Option<&Prepared>,
    stand_in: Option<&Arc<Backend>>,
) -> Option<ErrorBackends> {
    let settings = &context.config.values;
    let own = owner.map(|owner| &owner.errors.statuses).filter(|statuses| !statuses.is_empty());
    let statuses =
        own.or(Some(&settings.custom_http_errors).filter(|statuses| !statuses.is_empty()))?;
    let spares_backend = owner
        .is_some_and(|owner| owner.errors.spares_backend || owner.policy.scheme.is_http2())
        || (own.is_none() && settings.disable_proxy_intercept_errors);
    let preferred = stand_in.filter(|_| own.is_some()).cloned();
    Some(ErrorBackends {
        statuses: statuses.clone(),
        is_own: own.is_some(),
        spares_backend,
        backends: preferred
            .into_iter()
            .chain([context.backends.default_backend(context.objects)])
            .collect(),
    })
}
