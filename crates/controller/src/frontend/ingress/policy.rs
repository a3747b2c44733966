//! What an Ingress's annotations say about its routes, typed. It has no order: [`super::lower`]
//! turns it into the table's lists.

use std::sync::Arc;

use hawsepipe_routing::backend::FastCgi;
use hawsepipe_routing::filters::{
    AddressGuard, AddressRules, AddressSet, Blocked, Compression, Cors, ExternalAuth, Guard,
    Limits, Mirror, Pacing, RedirectStyle, Reply, Rewrite, Substitutions,
};
use hawsepipe_routing::table::{BodyPolicy, Forward, Sources, TracePolicy};
use hawsepipe_routing::template::Template;
use http::{HeaderName, HeaderValue};

use super::features::modsecurity::{self, RouteFirewall};
use super::features::{access, fastcgi, forwarding, headers, redirects, responses, telemetry};
use crate::declared::syntax::BackendScheme;
use crate::declared::{Annotations, ConfigSettings};
use crate::frontend::reading::Reading;
use crate::{Options, Severity};

/// The treatment of a route's requests. The routes of one Ingress share it.
#[derive(Debug, Clone)]
pub(crate) struct Policy {
    /// A guard could not be applied, so every request gets 503.
    pub(crate) closed: bool,
    pub(crate) redirects: Redirects,
    /// The settings' HSTS header is sent.
    pub(crate) has_hsts: bool,
    pub(crate) rewrite: Option<Arc<Rewrite>>,
    pub(crate) access: Access,
    pub(crate) firewall: Option<RouteFirewall>,
    pub(crate) cors: Option<Arc<Cors>>,
    /// The response headers of `custom-headers`.
    pub(crate) headers: Arc<[(HeaderName, HeaderValue)]>,
    pub(crate) body: BodyPolicy,
    pub(crate) mirror: Option<Arc<Mirror>>,
    pub(crate) scheme: BackendScheme,
    /// Present if `scheme` is FastCGI.
    pub(crate) fastcgi: Option<Arc<FastCgi>>,
    pub(crate) forward: Arc<Forward>,
    pub(crate) pacing: Pacing,
    pub(crate) substitutions: Option<Arc<Substitutions>>,
    pub(crate) access_log: bool,
    pub(crate) tracing: Option<Arc<TracePolicy>>,
    pub(crate) sources: Sources,
}

/// The redirects that the proxy makes itself.
#[derive(Debug, Clone)]
pub(crate) struct Redirects {
    pub(crate) to_https: ToHttps,
    pub(crate) style: RedirectStyle,
    /// The redirect of `permanent-redirect` or `temporal-redirect`, which every request gets.
    pub(crate) fixed: Option<Arc<Reply>>,
}

/// When plain requests are redirected to HTTPS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToHttps {
    Never,
    /// If the request's host has a certificate.
    WithCertificate,
    Always,
}

/// The guards of a route.
#[derive(Debug, Clone, Default)]
pub(crate) struct Access {
    pub(crate) limits: Option<Arc<Limits>>,
    /// `global-rate-limit` or `limit-req`, which no snippet replaces.
    pub(crate) global_limit: Option<Arc<Limits>>,
    pub(crate) addresses: AddressRules,
    /// Addresses that get 403 unless one of `addresses` matches them.
    pub(crate) blocked: Option<AddressSet>,
    /// [`Guard::Basic`] or [`Guard::Digest`].
    pub(crate) password: Option<Guard>,
    pub(crate) external: Option<Arc<ExternalAuth>>,
    /// [`Guard::ApiKey`], [`Guard::Jwt`] and [`Guard::Oidc`], in that order.
    pub(crate) tokens: Vec<Guard>,
    /// Where a client is redirected in place of a 401.
    pub(crate) sign_in: Option<Arc<Template>>,
    /// The request headers that the guards remove or set, so that a client cannot
    /// send them to the backend.
    pub(crate) reserved_headers: Arc<[HeaderName]>,
    /// Those of them that tell the backend who the client is.
    pub(crate) identity_headers: Arc<[HeaderName]>,
    /// `satisfy: any`: passing the address check or one that asks for credentials is enough.
    pub(crate) satisfy_any: bool,
}

impl Access {
    /// Its address lists, for connections whose requests are not seen.
    pub(crate) fn of_connections(&self) -> Option<Arc<AddressGuard>> {
        let guard = || AddressGuard {
            rules: self.addresses.clone(),
            other_methods: None,
            blocked: self.blocked.clone(),
        };
        (!self.addresses.0.is_empty() || self.blocked.is_some()).then(|| Arc::new(guard()))
    }

    pub(crate) fn asks_credentials(&self) -> bool {
        self.password.is_some() || self.external.is_some() || !self.tokens.is_empty()
    }
}

/// What the settings add to every host and route.
#[derive(Debug)]
pub(crate) struct Globals {
    pub(crate) blocked_headers: Vec<Arc<Blocked>>,
    /// The style of a route that has no annotations for it.
    pub(crate) redirect_style: RedirectStyle,
    /// `proxy-set-headers`.
    pub(crate) request_headers: Arc<[(HeaderName, Template)]>,
    /// `add-headers`.
    pub(crate) response_headers: Arc<[(HeaderName, Template)]>,
    /// `hide-headers`.
    pub(crate) hidden_headers: Arc<[HeaderName]>,
    /// `add-headers` or the access log format has a variable that reads a response header.
    pub(crate) reads_responses: bool,
    pub(crate) hsts: Option<HeaderValue>,
    pub(crate) compression: Arc<[Compression]>,
    /// The settings behind the limits and checks of a route that has no annotations.
    pub(crate) sources: Sources,
}

impl Policy {
    /// The policy of an Ingress's routes.
    pub(crate) fn of(
        annotations: &Annotations,
        settings: &ConfigSettings,
        globals: &Globals,
        access: Access,
        mirror: Option<Mirror>,
        reading: &mut Reading<'_>,
    ) -> Self {
        Self {
            closed: false,
            has_hsts: true,
            redirects: redirects::of_route(annotations, settings, globals, &mut reading.findings),
            rewrite: redirects::rewrite(annotations).map(Arc::new),
            access,
            firewall: None,
            cors: headers::cors(annotations, &mut reading.findings).map(Arc::new),
            headers: headers::custom(annotations, settings, reading).into(),
            body: forwarding::body(annotations, settings, mirror.as_ref()),
            mirror: mirror.map(Arc::new),
            scheme: annotations.backend_protocol,
            fastcgi: fastcgi::of_route(annotations, settings, reading),
            forward: Arc::new(forwarding::of_route(annotations, settings, globals)),
            pacing: responses::pacing(annotations),
            substitutions: responses::substitutions(annotations, &mut reading.findings)
                .map(Arc::new),
            access_log: annotations.enable_access_log,
            tracing: telemetry::traced(annotations, settings).map(Arc::new),
            sources: Arc::clone(&globals.sources),
        }
    }

    /// The policy of requests that no Ingress claims.
    pub(crate) fn unclaimed(
        defaults: &Annotations,
        settings: &ConfigSettings,
        globals: &Globals,
        options: &Options,
        reading: &mut Reading<'_>,
    ) -> Self {
        let firewall = modsecurity::unclaimed(settings, options, &mut reading.findings);
        let closed = firewall.is_some() && reading.findings.has(Severity::Closed);
        let policy =
            Self::of(defaults, settings, globals, access::unclaimed(settings), None, reading);
        Self {
            closed,
            firewall,
            access_log: settings.enable_access_log_for_default_backend,
            ..policy.without_redirects(globals)
        }
    }

    /// This policy without redirects and rewrite, as the catch-all's fallback needs it.
    pub(crate) fn without_redirects(&self, globals: &Globals) -> Self {
        let redirects =
            Redirects { to_https: ToHttps::Never, style: globals.redirect_style, fixed: None };
        Self { redirects, rewrite: None, ..self.clone() }
    }

    pub(crate) fn firewall_would_block(&self) -> bool {
        self.firewall.as_ref().is_some_and(|firewall| firewall.policy.rules.would_block())
    }

    /// Whether its Ingress asks for a firewall that blocks, which other routes may lack.
    pub(crate) fn has_firewall_of_its_own(&self) -> bool {
        self.firewall.as_ref().is_some_and(|firewall| firewall.is_guard)
    }

    pub(crate) fn closed(&self) -> Arc<Self> {
        Arc::new(Self { closed: true, ..self.clone() })
    }
}
