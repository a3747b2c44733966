//! Lowers the front end's hosts and [`Route`]s to the table's [`Rule`]s and filter lists.
//!
//! The order of nginx's phases is written here and nowhere else: [`request`] has that of a
//! request's filters, and [`response`] that of a response's.

mod request;
mod response;

use std::sync::Arc;

use hawsepipe_routing::backend::{Encryption, IfEmpty, Protocol, Split, Upstream, Weighted};
use hawsepipe_routing::filters::{Filter, RedirectTarget, Reply};
use hawsepipe_routing::matching::Paths;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{
    Action, Aspect, ErrorHandling, ErrorPages, Location, Matcher, Rule, VirtualHost,
};
use hawsepipe_routing::tls::{ClientAuth, Verification};
use http::StatusCode;

use super::config::Config;
use super::route::{Handler, Route};
use super::{listeners, sources};
use crate::declared::syntax::BackendScheme;
use crate::nginx::{Directives, Level};

pub(crate) use self::request::HostFeatures;
pub(crate) use self::response::of_bare_host;

/// The host-wide context for lowering the routes of one host.
#[derive(Clone, Copy)]
pub(crate) struct Lowering<'a> {
    pub(crate) config: &'a Config,
    /// The snippets that apply to the whole host.
    pub(crate) host_level: Option<&'a Level>,
    /// The mTLS check that applies to the whole host.
    pub(crate) host_client_auth: Option<&'a Arc<ClientAuth>>,
}

impl<'a> Lowering<'a> {
    fn host_directives(self) -> Option<&'a Directives> {
        self.host_level.map(|level| &level.directives)
    }

    /// The host that has these `paths`, and no locations yet.
    pub(crate) fn host(
        self,
        name: Arc<str>,
        features: HostFeatures,
        paths: Paths<Arc<Rule>>,
    ) -> VirtualHost {
        let error_redirects = self.host_directives().map(|it| it.error_redirects.as_slice());
        let mut sources = Arc::clone(&self.config.globals.sources);
        if let Some((count, size)) = self.host_level.and_then(|level| level.head_buffers) {
            let (name, value) = ("large_client_header_buffers", format!("{count} {size}"));
            sources::replace_by_directive(&mut sources, Aspect::HeadSize, name, &value);
        }
        VirtualHost {
            name,
            sources,
            filters: self.host_filters(features),
            after_internal_redirect: self.host_script().into_iter().collect(),
            paths,
            folded_paths: None,
            locations: Arc::default(),
            response: self.host_response(),
            client_auth: self.host_client_auth.cloned(),
            settings: Arc::clone(&self.config.settings),
            error_redirects: shared(error_redirects.unwrap_or_default()),
            head_limits: listeners::head_limits(&self.config.values, self.host_level),
            wider: None,
            scope: None,
        }
    }

    pub(crate) fn rule(self, route: &Route) -> Rule {
        let policy = &route.policy;
        let (filters, action) = self.filters_and_action(route);
        Rule {
            origin: route.origin.clone(),
            sources: Arc::clone(&policy.sources),
            conditions: Box::default(),
            filters: filters.into(),
            action,
            backends: Arc::new(Split { directory: route.directory.clone(), ..split(route) }),
            response: self.route_response(route),
            on_error: self.error_handling(route).map(Arc::new),
            body: policy.body,
            redirect_style: policy.redirects.style,
            access_log: policy.access_log,
            tracing: policy.tracing.clone(),
            pattern: route.pattern.clone(),
            locations: self.locations(&route.locations),
            client_auth: route.client_auth.clone().filter(|own| own.mode != Verification::Off),
            is_guarded: route.is_guarded(),
            is_acme_challenge: route.is_acme_challenge,
        }
    }

    pub(crate) fn locations(self, all: &[(Matcher, Route)]) -> Arc<[Location]> {
        let location = |(matcher, route): &(Matcher, Route)| Location {
            matcher: matcher.clone(),
            rule: Arc::new(self.rule(route)),
        };
        // `Arc::default` does not allocate, and most routes have no locations.
        if all.is_empty() {
            return Arc::default();
        }
        let written: Vec<_> = all.iter().map(location).collect();
        // nginx redirects `/a` to a `location /a/` that has a backend, unless `/a` has its own.
        let texts: foldhash::HashSet<_> =
            all.iter().filter_map(|(matcher, _)| matcher.text()).collect();
        let stem = |it: &Location| {
            let stem = it
                .matcher
                .text()?
                .strip_suffix('/')
                .filter(|stem| !stem.is_empty() && !texts.contains(stem))?;
            matches!(it.rule.action, Action::Forward(_)).then(|| Location {
                matcher: Matcher::Exact(stem.into()),
                rule: Arc::new(add_slash(&it.rule)),
            })
        };
        written.iter().cloned().chain(written.iter().filter_map(stem)).collect()
    }

    fn error_handling(self, route: &Route) -> Option<ErrorHandling> {
        let sign_in = route.policy.access.sign_in.clone().filter(|_| !route.skips_auth);
        let pages = route.error_pages.as_ref().map(|pages| ErrorPages {
            statuses: pages.statuses.clone(),
            spares_backend: pages.spares_backend,
            backends: pages.backends.iter().cloned().map(Upstream::from).collect(),
            forward: Arc::clone(&route.policy.forward),
            reserved_headers: request::reserved_headers(route),
        });
        // A closed route's 503 must not lead on to another route.
        let directives = route.directives.as_deref().filter(|_| !route.policy.closed);
        let redirects = shared(directives.map_or(&[], |it| &it.error_redirects));
        let intercepts = directives
            .and_then(|it| it.intercepts_errors)
            .filter(|_| !route.policy.scheme.is_http2());
        (sign_in.is_some() || pages.is_some() || !redirects.is_empty()).then(|| ErrorHandling {
            redirects,
            redirects_backend_errors: intercepts
                .unwrap_or(pages.as_ref().is_some_and(|it| !it.spares_backend)),
            sign_in,
            pages,
            response: Arc::new(self.replacement_response(route)),
        })
    }
}

/// The rule that redirects to the path of `rule`, which ends in a slash. nginx does that before any
/// of the location's checks.
pub(crate) fn add_slash(rule: &Rule) -> Rule {
    let status = StatusCode::MOVED_PERMANENTLY;
    let redirect = Reply::Redirect(status, RedirectTarget::AddSlash, Reason::MissingSlash);
    Rule {
        filters: Box::default(),
        action: Action::Reply(Arc::new(redirect)),
        tracing: None,
        is_acme_challenge: false,
        ..rule.clone()
    }
}

/// The host called `name` that redirects every request to `host`, as `from-to-www-redirect` asks.
pub(crate) fn twin(host: &VirtualHost, name: Arc<str>, config: &Config) -> VirtualHost {
    let target = RedirectTarget::Host(Arc::clone(&host.name));
    let redirect = Reply::Redirect(config.values.http_redirect_code, target, Reason::HostRedirect);
    let redirect = Filter::Reply(Box::default(), Arc::new(redirect));
    VirtualHost {
        name,
        filters: request::block_lists(config).chain([redirect]).collect(),
        after_internal_redirect: Box::default(),
        paths: only(Arc::clone(host.paths.fallback())),
        folded_paths: None,
        locations: Arc::default(),
        response: Arc::clone(&config.bare_response),
        client_auth: None,
        settings: Arc::clone(&config.settings),
        error_redirects: Arc::default(),
        head_limits: host.head_limits,
        sources: Arc::clone(&host.sources),
        wider: None,
        scope: None,
    }
}

/// The index in which every path leads to `fallback`.
pub(crate) fn only(fallback: Arc<Rule>) -> Paths<Arc<Rule>> {
    Paths::plain(Vec::new(), fallback, |_| false)
}

/// A copy of `list`. Most are empty, and then nothing is allocated.
fn shared<T: Clone>(list: &[T]) -> Arc<[T]> {
    if list.is_empty() { Arc::default() } else { list.into() }
}

fn split(route: &Route) -> Split {
    if matches!(route.handler, Handler::NotFound | Handler::StubStatus) {
        return Split::default();
    }
    let primary = route.primary.clone();
    if route.handler == Handler::DefaultBackend {
        // The default backend speaks plain HTTP whatever the annotations say.
        let if_empty = IfEmpty::Refuse(StatusCode::NOT_FOUND, Reason::NoRule);
        return Split {
            backends: [Weighted::new(1, primary, if_empty)].into(),
            ..Split::default()
        };
    }
    let if_empty = route.stand_in.clone().map_or(IfEmpty::UNAVAILABLE, |stand_in| {
        IfEmpty::StandIn(Box::new(with_protocol(route, stand_in.into())))
    });
    let primary = with_protocol(route, primary);
    match &route.canary {
        Some((rules, canary)) => {
            rules.split(primary, if_empty, with_protocol(route, canary.clone()))
        }
        None => {
            Split { backends: [Weighted::new(1, primary, if_empty)].into(), ..Split::default() }
        }
    }
}

/// `upstream` with the protocol and the TLS options of `route`.
fn with_protocol(route: &Route, upstream: Upstream) -> Upstream {
    let policy = &route.policy;
    let protocol = match &policy.fastcgi {
        Some(fastcgi) => Protocol::FastCgi(Arc::clone(fastcgi)),
        None if policy.scheme.is_http2() => Protocol::Http2,
        None => Protocol::Http1,
    };
    let encryption = match policy.scheme {
        BackendScheme::Http | BackendScheme::Grpc | BackendScheme::FastCgi => Encryption::Never,
        BackendScheme::Https | BackendScheme::Grpcs => Encryption::Always,
        BackendScheme::LikeClient => Encryption::LikeClient,
    };
    Upstream { protocol, encryption, tls: route.backend_tls.clone(), ..upstream }
}
