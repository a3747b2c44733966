//! Stating a route as one of the Ingress front end, so that snippets apply to both in one way.

use std::sync::Arc;

use hawsepipe_routing::filters::{AddressRules, Pacing};
use hawsepipe_routing::matching::Matcher;
use hawsepipe_routing::table::{ClientHeaders, ErrorRedirect, ErrorStatus, Forward};
use hawsepipe_routing::template::Variable;
use http::header::UPGRADE;
use http::{HeaderValue, StatusCode, Version};

use super::Assembly;
use super::frame::{Frame, added_by, own_level};
use super::guards::{Guards, SubrequestAuth};
use super::rule::RouteFrame;
use crate::declared::syntax::BackendScheme;
use crate::frontend::f5::model::{Changes, Upstream};
use crate::frontend::ingress::policy::{Access, Policy, ToHttps};
use crate::frontend::ingress::route::{ACME_CHALLENGES, Handler, Route};
use crate::frontend::ingress::snippets::scripted;
use crate::frontend::nginx::Level;

/// The upstream of a proxying action, and what that action changes.
pub(super) type Proxying<'a> = (&'a Upstream, Option<&'a Changes>);

impl Assembly<'_, '_> {
    /// The route, with its snippets and its host's applied.
    pub(super) fn ingress_route(
        &self,
        frame: &Frame<'_>,
        route_frame: &RouteFrame<'_>,
        proxy: Option<Proxying<'_>>,
    ) -> Route {
        let mut route = self.unscripted_route(frame, route_frame, proxy);
        let level = self.level(route_frame, proxy);
        let added = [
            added_by(level.as_ref()),
            &route_frame.route.scope.added,
            proxy.and_then(|it| it.1).map_or(&[], |it| &it.added),
        ]
        .concat();
        let inheritance = route_frame.route.scope.inheritance.unwrap_or(frame.inheritance);
        let added = inheritance.apply(added, added_by(frame.level.as_ref()));
        if level.is_none() && frame.level.is_none() && added.is_empty() {
            return route;
        }
        let level = level.unwrap_or_default();
        let policy = Arc::make_mut(&mut route.policy);
        if level.directives.sent.iter().any(|(name, _)| name == UPGRADE) {
            Arc::make_mut(&mut policy.forward).connection = None;
        }
        // The host's level has the host's address rules, beside those of its snippet.
        if frame.level.is_some() && !route_frame.has_own_addresses {
            policy.access.addresses = AddressRules::default();
        }
        scripted::apply_level(&mut route, level, frame.level.as_ref());
        if let Some(directives) = &mut route.directives {
            Arc::make_mut(&mut Arc::make_mut(directives).edits).added = added;
        }
        route
    }

    pub(super) fn unscripted_route(
        &self,
        frame: &Frame<'_>,
        route_frame: &RouteFrame<'_>,
        proxy: Option<Proxying<'_>>,
    ) -> Route {
        let (guards, mut origin) = (&route_frame.guards, route_frame.origin.clone());
        let mut policy = Policy::clone(&self.plain.policy);
        policy.closed |= guards.is_closed || proxy.is_some_and(|(it, _)| it.is_closed);
        (policy.redirects.to_https, policy.redirects.style) = (ToHttps::Never, frame.style);
        policy.access = access(guards, &policy.access);
        policy.body.limit =
            Some(self.context.config.f5.defaults.client_max_body_size).filter(|&limit| limit > 0);
        policy.sources = Arc::default();
        let changes = proxy.and_then(|(_, changes)| changes);
        let drops_headers = changes.is_some_and(|it| it.drops_client_headers);
        policy.forward = Arc::new(Forward {
            http_version: Version::HTTP_11,
            host: Some(Variable::Host.into()),
            client_headers: if drops_headers {
                ClientHeaders::Dropped
            } else {
                ClientHeaders::Passed
            },
            headers: frame.request_headers(changes),
            ..Forward::clone(&policy.forward)
        });
        if let Some((upstream, changes)) = proxy {
            tune(&mut policy, upstream);
            policy.substitutions = changes.and_then(|it| it.substitutions.clone());
            policy.cors = guards.cors.as_ref().and_then(|it| it.echoed.clone());
            let target = &upstream.endpoints.target;
            (origin.service, origin.port) =
                (target.service.name().into(), target.port.to_string().into());
        }
        Route {
            policy: Arc::new(policy),
            pattern: if let Matcher::Pattern(pattern) = &route_frame.route.matcher {
                Some(pattern.clone())
            } else {
                None
            },
            handler: if proxy.is_some() { Handler::Backend } else { Handler::NotFound },
            backend_tls: guards.backend_tls.clone(),
            auth_tls: if let Some(SubrequestAuth::Service { tls, .. }) = &guards.subrequest {
                tls.clone()
            } else {
                None
            },
            is_acme_challenge: route_frame
                .route
                .matcher
                .text()
                .is_some_and(|path| path.starts_with(ACME_CHALLENGES)),
            origin,
            ..self.plain.clone()
        }
    }

    /// The route's snippet, with the directives that F5 would write beside it.
    fn level(&self, route_frame: &RouteFrame<'_>, proxy: Option<Proxying<'_>>) -> Option<Level> {
        let of_settings = self.context.config.snippets.route.as_ref();
        let is_route =
            !route_frame.route.choices.is_empty() || !self.context.options.f5.is_replaced;
        let mut level =
            own_level(&route_frame.route.scope, of_settings.filter(|_| is_route), self.context);
        if let Some(changes) =
            proxy.and_then(|it| it.1).filter(|it| !it.hidden.is_empty() || !it.passed.is_empty())
        {
            let directives = &mut level.get_or_insert_default().directives;
            directives.hidden.extend_from_slice(&changes.hidden);
            directives.grpc_hidden.extend_from_slice(&changes.hidden);
            directives.passed.extend_from_slice(&changes.passed);
        }
        let sign_in = match &route_frame.guards.subrequest {
            Some(SubrequestAuth::Service { sign_in: Some(target), .. }) => Some(ErrorRedirect {
                statuses: vec![StatusCode::UNAUTHORIZED],
                target: target.clone(),
                status: ErrorStatus::OfTarget,
            }),
            _ => None,
        };
        let pages: Vec<_> =
            sign_in.into_iter().chain(route_frame.error_pages.iter().cloned()).collect();
        if proxy.is_some() && !pages.is_empty() {
            let directives = &mut level.get_or_insert_default().directives;
            directives.error_redirects.extend(pages);
            directives.intercepts_errors = Some(true);
        }
        level
    }
}

/// `guards`, in place of those of the same kinds that the settings give every route.
fn access(guards: &Guards, usual: &Access) -> Access {
    let mut access = usual.clone();
    access.addresses = guards.addresses.clone().unwrap_or_default();
    access.password = guards.password.clone().map(|(guard, _)| guard);
    match &guards.subrequest {
        Some(SubrequestAuth::ApiKey(guard)) => access.tokens.push(guard.clone()),
        Some(SubrequestAuth::Service { service, .. }) => {
            (access.external, access.sign_in) = (Some(Arc::clone(service)), None);
        }
        None => {}
    }
    access.tokens.extend(guards.token.clone());
    access
}

fn tune(policy: &mut Policy, upstream: &Upstream) {
    let tuning = &upstream.tuning;
    policy.scheme = match (tuning.is_grpc, upstream.is_tls) {
        (false, false) => BackendScheme::Http,
        (false, true) => BackendScheme::Https,
        (true, false) => BackendScheme::Grpc,
        (true, true) => BackendScheme::Grpcs,
    };
    (policy.body.limit, policy.body.in_memory, policy.body.buffered) =
        (tuning.body_limit, tuning.body_in_memory, !tuning.is_grpc);
    let max_ahead = tuning.read_ahead.unwrap_or(policy.pacing.max_ahead);
    policy.pacing = Pacing {
        buffered: tuning.read_ahead.is_some() && !tuning.is_grpc,
        max_ahead,
        ..policy.pacing
    };
    policy.sources = Arc::clone(&tuning.sources);
    let forward = Arc::make_mut(&mut policy.forward);
    (forward.timeouts, forward.retry) = (tuning.timeouts, tuning.retry.clone());
    // A fixed Connection header keeps the client's Upgrade from the backend.
    forward.connection =
        (!tuning.allows_upgrades).then_some(HeaderValue::from_static("keep-alive"));
}
