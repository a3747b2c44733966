//! The table, its hosts and their routes.

use std::sync::Arc;

use http::StatusCode;

use crate::backend::Backend;
use crate::balance::Balance;
use crate::canary::Canary;
use crate::certificates::Certificates;
use crate::hosts::Hosts;
use crate::locations::{self, Location, Rank};
use crate::paths::{Found, Paths};
use crate::policy::Policy;
use crate::script::Script;
use crate::settings::Settings;
use crate::streams::StreamService;
use crate::tls::{BackendTls, ClientAuth, Offer};
use crate::{Pattern, Template, TooCostly};

/// Everything the proxy needs to serve.
#[derive(Debug)]
pub struct Table {
    /// Finds the host of a request.
    pub hosts: Hosts<Arc<Host>>,
    /// Finds the certificate of a handshake.
    pub certificates: Certificates,
    /// The ports that are passed on as they are.
    pub streams: Vec<StreamService>,
    /// What holds for all hosts.
    pub settings: Arc<Settings>,
}

/// The routes that share a name. A request holds its host, never the whole table.
#[derive(Debug)]
pub struct Host {
    /// The name as its rules spell it, or [`Host::CATCH_ALL`].
    pub name: Arc<str>,
    /// Finds the route of a request.
    pub paths: Paths<Arc<Route>>,
    /// Every request is redirected to the host of this name.
    pub moved_to: Option<Arc<str>>,
    /// `/` is redirected to this path.
    pub app_root: Option<Template>,
    /// TLS connections for this very name go here undecrypted.
    pub passthrough: Option<Arc<Backend>>,
    /// What its handshakes offer, if that is not the settings'.
    pub offer: Option<Offer>,
    /// Its demand for client certificates.
    pub client_auth: Option<Arc<ClientAuth>>,
    /// That demand cannot be met, so every request gets 403.
    pub is_forbidden: bool,
    /// TLS towards its auth services.
    pub backend_tls: Option<Arc<BackendTls>>,
    /// What snippets say for the whole host.
    pub script: Option<Arc<Script>>,
    /// Their locations.
    pub locations: Vec<Location>,
    /// Its snippet cannot be honoured, so every request gets 503.
    pub is_closed: bool,
    /// The settings that this host was built under.
    pub settings: Arc<Settings>,
}

impl Host {
    /// The name of the host that serves all unknown names.
    pub const CATCH_ALL: &str = "_";

    /// The route of a normalised path, and the pattern of the location that it is, if any.
    pub fn route(
        &self,
        path: &[u8],
    ) -> Result<(Found<'_, Arc<Route>>, Option<&Pattern>), TooCostly> {
        let found = self.paths.find(path)?;
        let (Found::Route(own) | Found::LacksSlash(own)) = found;
        if self.locations.is_empty() && own.locations.is_empty() {
            return Ok((found, None));
        }
        let stem = own.origin.path.trim_end_matches('/');
        let rank = if self.paths.are_patterns() {
            Rank::Pattern
        } else if own.is_exact || stem.as_bytes() == path {
            Rank::Exact
        } else {
            Rank::Prefix(stem.len() + 1)
        };
        Ok(match locations::search(&self.locations, Some((own, rank)), path)? {
            Some(winner) if !Arc::ptr_eq(winner.route, own) => {
                (Found::Route(winner.route), winner.pattern)
            }
            _ => (found, None),
        })
    }

    /// Whether choosing `route` took a pattern of the host's paths, whose groups replace any others.
    pub fn finds_by_pattern(&self, route: &Arc<Route>) -> bool {
        self.paths.are_patterns() && !locations::contain(&self.locations, route)
    }

    /// How one of its routes is matched, in a word.
    pub fn match_kind(&self, route: &Route) -> &'static str {
        let place = self.paths.all().iter().position(|own| std::ptr::eq(&raw const **own, route));
        match place {
            None => "location",
            Some(place) if place + 1 == self.paths.all().len() => "fallback",
            Some(_) if self.paths.are_patterns() => "regex",
            Some(_) if route.is_exact => "Exact",
            Some(_) => "Prefix",
        }
    }

    /// The routes that some Ingress asked for.
    pub fn written(&self) -> impl Iterator<Item = &Route> {
        let (fallback, rules) = self.paths.all().split_last().unzip();
        let rules = rules.unwrap_or_default();
        let has_root = rules.iter().any(|route| &*route.origin.path == "/" && !route.is_exact);
        let fallback = fallback.filter(|route| !route.unmatched && !has_root);
        rules.iter().chain(fallback).map(|route| &**route)
    }

    /// Whether every request for `route` is refused.
    pub fn closes(&self, route: &Route) -> bool {
        route.policy.closed || self.is_closed || self.is_forbidden
    }

    /// A host called `name` that redirects every request to this one.
    #[must_use]
    pub fn twin(&self, name: Arc<str>) -> Self {
        Self {
            name,
            paths: Paths::plain(&[], Arc::clone(self.paths.fallback())),
            moved_to: Some(Arc::clone(&self.name)),
            app_root: None,
            passthrough: None,
            offer: None,
            client_auth: None,
            is_forbidden: false,
            script: None,
            locations: Vec::new(),
            is_closed: false,
            backend_tls: None,
            settings: Arc::clone(&self.settings),
        }
    }

    /// Whether this host serves all unknown names.
    pub fn is_catch_all(&self) -> bool {
        &*self.name == Self::CATCH_ALL
    }
}

/// One path of one host.
#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Route {
    /// Where the route was declared.
    pub origin: Origin,
    /// How its requests are treated.
    pub policy: Arc<Policy>,
    /// Its path as a pattern, if groups of it may be asked for.
    pub pattern: Option<Pattern>,
    /// The policy's rewrite applies.
    pub rewrites: bool,
    /// Where its requests go.
    pub primary: Upstream,
    /// Where some of them go instead.
    pub canary: Option<Arc<Canary>>,
    /// Takes the primary's place while that has no endpoints.
    pub stand_in: Option<Arc<Backend>>,
    /// Answers in place of some statuses.
    pub error_pages: Option<Arc<ErrorPages>>,
    /// TLS towards its backend, where that is more than encryption.
    pub backend_tls: Option<Arc<BackendTls>>,
    /// No password and no auth service is asked, whatever the policy says.
    pub skips_auth: bool,
    /// What snippets say for it.
    pub script: Option<Arc<Script>>,
    /// The locations inside it.
    pub locations: Vec<Location>,
    /// It takes its very path alone.
    pub is_exact: bool,
    /// The route stands for "nothing matched": without endpoints it answers 404, not 503.
    pub unmatched: bool,
    /// The route is never redirected to HTTPS, whatever its policy says.
    pub stays_plain: bool,
}

/// The declaration behind a route, for variables and logs. Unknown parts are empty.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// The namespace of the declaring object.
    pub namespace: Arc<str>,
    /// The name of the declaring object.
    pub name: Arc<str>,
    /// The service that it names.
    pub service: Arc<str>,
    /// The service's port, as it is spelled there.
    pub port: Arc<str>,
    /// The path, as it is spelled there.
    pub path: Arc<str>,
}

/// A backend, and how one route picks among its endpoints.
#[derive(Debug, Clone)]
pub struct Upstream {
    /// The endpoints.
    pub backend: Arc<Backend>,
    /// The way of picking.
    pub balance: Balance,
}

impl From<Arc<Backend>> for Upstream {
    fn from(backend: Arc<Backend>) -> Self {
        Self { backend, balance: Balance::RoundRobin }
    }
}

/// The backends that answer in place of some statuses.
#[derive(Debug, Clone)]
pub struct ErrorPages {
    /// The statuses that are replaced.
    pub statuses: Vec<StatusCode>,
    /// Only the proxy's own answers are.
    pub spares_backend: bool,
    /// The first that has endpoints is asked.
    pub backends: Vec<Arc<Backend>>,
}
