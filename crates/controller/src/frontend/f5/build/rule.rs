//! From a route to rules.
//!
//! A route is first stated as one of the Ingress front end, which applies snippets and puts the
//! filters in the order of nginx's phases. What F5 does differently is then changed in the rule.

use std::sync::Arc;

use hawsepipe_routing::backend::{Split, Weighted};
use hawsepipe_routing::filters::{
    Filter, Guard, HeaderEdit, HeaderEdits, MediaTypes, Reply, ResponseFilter, Step,
};
use hawsepipe_routing::matching::{Condition, Matcher, Test};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{self, ErrorRedirect, Location, Origin, ResourceOrigin, Rule};
use hawsepipe_routing::template::{Template, Variable};
use hawsepipe_routing::tls::ClientAuth;
use http::header::AUTHORIZATION;
use http::{HeaderName, StatusCode};

use super::frame::Frame;
use super::guards::{Guards, Place};
use super::host::script;
use super::{Assembly, limits};
use crate::Severity;
use crate::frontend::f5::defaults::{IF_EMPTY, refuse_other_methods};
use crate::frontend::f5::model::{Action, Route};
use crate::frontend::f5::read::CLOSED;
use crate::objects::{Kind, Name, ObjectRef};

/// The HTTP statuses for which F5 has its own gRPC codes: `DEADLINE_EXCEEDED`, `INTERNAL` and `UNAVAILABLE`.
const GRPC_CODES: [(u16, u16); 3] = [(408, 4), (500, 13), (504, 14)];

/// What the rules of one route share.
pub(super) struct RouteFrame<'a> {
    pub(super) owner: &'a ObjectRef,
    pub(super) route: &'a Route,
    pub(super) origin: Origin,
    /// Its own guards, and the host's of other kinds.
    pub(super) guards: Guards,
    pub(super) has_own_addresses: bool,
    pub(super) error_pages: Vec<ErrorRedirect>,
}

impl<'a> RouteFrame<'a> {
    /// The frame of a route that has nothing but its host's guards.
    pub(super) fn bare(frame: &Frame<'a>, route: &'a Route) -> Self {
        let name = &frame.owner.name;
        let origin = Origin {
            resource: resource(frame.owner, route),
            namespace: name.namespace().into(),
            name: name.name().into(),
            ..Origin::default()
        };
        let guards = Guards::default().within(&frame.guards);
        Self {
            owner: frame.owner,
            route,
            origin,
            guards,
            has_own_addresses: false,
            error_pages: Vec::new(),
        }
    }
}

fn resource(owner: &ObjectRef, route: &Route) -> Option<Arc<ResourceOrigin>> {
    let mut guards: Vec<_> = route.scope.policies.iter().map(Name::as_str).collect();
    guards.extend(
        (route.scope.snippet.is_some() || route.choices.is_empty()).then_some(&*route.path),
    );
    owner.kind.is_custom().then(|| {
        Arc::new(ResourceOrigin {
            kind: owner.kind.name(),
            // A route is known by its path.
            rule: Box::default(),
            extensions: guards.join(", ").into(),
        })
    })
}

pub(super) fn refusal(
    conditions: impl IntoIterator<Item = Condition>,
    status: StatusCode,
    reason: Reason,
) -> Filter {
    Filter::Reply(conditions.into_iter().collect(), Arc::new(Reply::Refuse(status, reason)))
}

/// Plain HTTP cannot present a certificate, so it gets 403 where one is needed.
pub(super) fn refuse_plain(auth: &ClientAuth, only_if: Option<Condition>) -> Option<Filter> {
    let conditions = [Condition::equals(Variable::Scheme, "http")].into_iter().chain(only_if);
    auth.needs_certificate()
        .then(|| refusal(conditions, StatusCode::FORBIDDEN, Reason::ClientCertificate))
}

/// Sets the headers of a response of the proxy's own, and not those of a guard's refusal.
pub(super) fn reply_headers(
    status: Option<StatusCode>,
    headers: impl Iterator<Item = (HeaderName, Template)>,
) -> ResponseFilter {
    let edit = |(name, value)| HeaderEdit {
        name,
        is_prefix: false,
        value,
        only_replaces: false,
        statuses: status.into_iter().collect(),
        types: MediaTypes::default(),
    };
    ResponseFilter::Edit(Arc::new(HeaderEdits {
        response: headers.map(edit).collect(),
        ..HeaderEdits::default()
    }))
}

impl Assembly<'_, '_> {
    /// The rules of a route, in the order in which they are tried.
    pub(super) fn rules(
        &mut self,
        frame: &Frame<'_>,
        owner: &ObjectRef,
        route: &Route,
    ) -> Vec<Arc<Rule>> {
        let mut own = self.guards(&route.scope, Place { owner, has_handshake: false });
        let is_set = |name: &String| {
            frame.host.scope.snippet.as_ref().is_some_and(|it| it.declared.contains(name))
        };
        if let Some((_, fault)) =
            route.scope.snippet.iter().flat_map(|it| &it.needed).find(|(name, _)| !is_set(name))
        {
            self.report(owner, |findings| {
                findings.add(
                    Severity::Closed,
                    "location-snippets",
                    &fault.directive,
                    fault,
                    CLOSED,
                );
            });
            own.is_closed = true;
        }
        let origin = Origin {
            namespace: owner.name.namespace().into(),
            name: owner.name.name().into(),
            path: Arc::clone(&route.path),
            is_exact: matches!(route.matcher, Matcher::Exact(_)),
            resource: resource(owner, route),
            ..Origin::default()
        };
        if route.choices.is_empty() {
            let refuse = Reply::Refuse(StatusCode::NOT_FOUND, Reason::RuleClosed);
            let action = table::Action::Reply(Arc::new(refuse));
            let bare = self.bare_rule(frame).clone();
            return vec![Arc::new(Rule { origin, action, is_guarded: true, ..bare })];
        }
        let error_pages = self.error_redirects(frame, &origin, route);
        let route_frame = RouteFrame {
            owner,
            route,
            origin,
            has_own_addresses: own.addresses.is_some(),
            guards: own.within(&frame.guards),
            error_pages,
        };
        let mut rules = Vec::new();
        for choice in &route.choices {
            let with =
                |more: Option<Condition>| choice.conditions.iter().cloned().chain(more).collect();
            if can_share_a_rule(&choice.shares) {
                rules.push(Rule {
                    conditions: with(None),
                    ..self.rule(frame, &route_frame, &choice.shares)
                });
                continue;
            }
            // Each action has a rule of its own, for its share of the requests' random ids.
            let mut end = 0;
            for share in choice.shares.iter().filter(|(weight, _)| *weight > 0) {
                end += share.0;
                let draw = (end < 100)
                    .then(|| Condition::new(Variable::GeneratedId, Test::BelowPercentile(end)));
                rules.push(Rule {
                    conditions: with(draw),
                    ..self.rule(frame, &route_frame, std::slice::from_ref(share))
                });
            }
        }
        rules.into_iter().map(Arc::new).collect()
    }

    /// The rule for `shares`, which differ only in their backends. Without any it answers 404.
    pub(super) fn rule(
        &mut self,
        frame: &Frame<'_>,
        route_frame: &RouteFrame<'_>,
        shares: &[(u8, Action)],
    ) -> Rule {
        let (guards, action) = (&route_frame.guards, shares.first().map(|(_, action)| action));
        let proxy = if let Some(Action::Proxy(upstream, changes)) = action {
            Some((&**upstream, changes.as_deref()))
        } else {
            None
        };
        let route = self.ingress_route(frame, route_frame, proxy);
        let mut rule = adapt(frame.lowering(self.context.config).rule(&route), frame);
        let mut weighted = |(weight, action): &(u8, Action)| {
            let Action::Proxy(upstream, _) = action else { return None };
            let upstream = self.upstream(upstream, route.backend_tls.as_ref(), route_frame.owner);
            Some(Weighted::new((*weight).into(), upstream, IF_EMPTY))
        };
        rule.backends = Arc::new(Split {
            backends: shares.iter().filter_map(&mut weighted).collect(),
            ..Split::default()
        });
        if route.policy.closed {
            return rule;
        }
        let [early_limits, late_limits] = limits::filters(guards);
        let cors = guards.cors.as_ref().filter(|_| proxy.is_some());
        let preflight = cors.map(|_| {
            let answer =
                Reply::Respond(StatusCode::NO_CONTENT, Template::default(), Reason::Preflight);
            Filter::Reply([Condition::equals(Variable::Method, "OPTIONS")].into(), Arc::new(answer))
        });
        let no_password = guards.password.as_ref().filter(|(_, is_usable)| !is_usable).map(|_| {
            refusal(
                [Condition::new(Variable::Header(AUTHORIZATION), Test::Exists)],
                StatusCode::FORBIDDEN,
                Reason::Password,
            )
        });
        let mut filters = rule.filters.into_vec();
        let is_access = |it: &Filter| {
            matches!(it, Filter::RateLimit(_) | Filter::ReserveHeaders(_) | Filter::Guard(_))
        };
        let access = filters.iter().position(is_access).unwrap_or(filters.len());
        filters
            .splice(access..access, preflight.into_iter().chain(early_limits).chain(no_password));
        filters.extend(late_limits);
        match proxy.and_then(|(_, changes)| changes?.rewrite.clone()) {
            // It comes first, so that a snippet's rewrite undoes it.
            Some(step @ Step::SetPrefix(_)) => filters.insert(0, script(step)),
            step => filters.extend(step.map(script)),
        }
        rule.filters = filters.into();
        let mut more =
            Vec::from_iter(cors.map(|it| ResponseFilter::ModifyHeaders(Arc::clone(&it.fixed))));
        more.extend(
            proxy
                .filter(|(it, _)| it.tuning.is_grpc)
                .map(|_| ResponseFilter::GrpcStatus(&GRPC_CODES)),
        );
        if let Some(Action::Reply(reply, headers)) = action {
            rule.action = table::Action::Reply(Arc::clone(reply));
            if let Reply::Respond(status, ..) = **reply {
                more.push(reply_headers(Some(status), headers.iter().cloned()));
            }
        }
        let response = Arc::make_mut(&mut rule.response);
        response.on_all = more.into_iter().chain(response.on_all.iter().cloned()).collect();
        let ignored = proxy.and_then(|(_, changes)| changes).filter(|it| !it.ignored.is_empty());
        let ignore = ignored.map(|it| ResponseFilter::Ignore(it.ignored.as_slice().into()));
        let gunzip = frame.host.gunzip.then_some(ResponseFilter::Gunzip);
        let usual = response.from_backend.iter().cloned();
        response.from_backend = ignore.into_iter().chain(usual).chain(gunzip).collect();
        rule
    }

    /// The rule that has only what the host gives every route. Its clones share all of that.
    pub(super) fn bare_rule<'f>(&mut self, frame: &'f Frame<'_>) -> &'f Rule {
        let route = Route::without_path();
        frame.bare_rule.get_or_init(|| self.rule(frame, &RouteFrame::bare(frame, &route), &[]))
    }

    /// The rule for the paths that no route has.
    pub(super) fn not_found(&mut self, frame: &Frame<'_>) -> Rule {
        let mut rule = self.bare_rule(frame).clone();
        // Only a host that no object owns, such as the default server, has this kind of owner.
        if frame.owner.kind == Kind::ConfigMap {
            rule.access_log &= !self.context.config.f5.values.default_server_access_log_off;
            return rule;
        }
        rule.filters = rule
            .filters
            .iter()
            .cloned()
            .chain((!rule.is_closed()).then(refuse_other_methods))
            .collect();
        rule
    }
}

fn can_share_a_rule(shares: &[(u8, Action)]) -> bool {
    shares.windows(2).all(|pair| {
        matches!(pair, [(_, Action::Proxy(a, None)), (_, Action::Proxy(b, None))] if a.tuning == b.tuning && a.is_closed == b.is_closed)
    })
}

/// Changes a rule of the Ingress front end, and those inside it, to F5's ways. A closed one answers
/// 500. The guards run before a backend is chosen, and tell it nothing about a client's certificate.
pub(super) fn adapt(mut rule: Rule, frame: &Frame<'_>) -> Rule {
    if rule.is_closed() {
        rule.action = table::Action::Reply(Arc::new(Reply::Refuse(
            StatusCode::INTERNAL_SERVER_ERROR,
            Reason::RuleClosed,
        )));
    }
    let change = |filter| match filter {
        Filter::ChooseBackend => None,
        Filter::ReserveHeaders(names) if names.is_empty() => None,
        Filter::Guard(Guard::ClientCertificate(auth, _)) => refuse_plain(&auth, None),
        other => Some(other),
    };
    rule.filters = rule.filters.into_iter().filter_map(change).collect();
    rule.response = Arc::new(frame.with_hsts(&rule.response));
    if !rule.locations.is_empty() {
        rule.locations = rule.locations.iter().map(|it| adapt_location(it, frame)).collect();
    }
    rule
}

pub(super) fn adapt_location(location: &Location, frame: &Frame<'_>) -> Location {
    Location {
        matcher: location.matcher.clone(),
        rule: Arc::new(adapt(Rule::clone(&location.rule), frame)),
    }
}
