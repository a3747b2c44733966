//! Applies snippets to routes, with nginx's inheritance from the `http` and `server` levels.

use std::sync::Arc;

use hawsepipe_routing::backend::Backend;
use hawsepipe_routing::filters::{AddressRules, Limits};
use hawsepipe_routing::table::{Aspect, Matcher, Origin};
use hawsepipe_routing::tls::BackendTls;

use crate::declared::syntax::BackendScheme;
use crate::frontend::ingress::config::Config;
use crate::frontend::ingress::features::backend_tls;
use crate::frontend::ingress::host::Context;
use crate::frontend::ingress::policy::Policy;
use crate::frontend::ingress::route::{self, Handler, Route};
use crate::frontend::ingress::sources;
use crate::frontend::nginx::{Content, Directives, Level};

/// Merges a host's `server-snippet`, `own`, with the settings' `server-snippet` and `http-snippet`.
/// `None` if there is none of the three.
pub(crate) fn host_level(own: Option<&Level>, config: &Config) -> Option<Level> {
    let level = joined(own, config.snippets.host.as_ref());
    match &config.snippets.all_hosts {
        Some(all_hosts) => Some(level.unwrap_or_default().within(all_hosts)),
        None => level,
    }
}

/// Applies to a route its Ingress's snippet, the settings' and its host's, if there is any.
pub(crate) fn apply(route: &mut Route, own: Option<&Level>, host: Option<&Level>, config: &Config) {
    let level = joined(own, config.snippets.route.as_ref());
    if let Some(level) = level.or_else(|| host.map(|_| Level::default())) {
        apply_level(route, level, host);
    }
}

/// Applies to a route its own `level`, inside that of its host.
pub(crate) fn apply_level(route: &mut Route, mut level: Level, host: Option<&Level>) {
    note_guards(route, &level, host);
    let access = &route.policy.access;
    // As in nginx.conf, the annotations' address rules come before the snippet's, on the same
    // level.
    level.addresses = AddressRules([&access.addresses.0[..], &level.addresses.0].concat());
    level.satisfy_any = level.satisfy_any.or(access.satisfy_any.then_some(true));
    if let Some(limits) = &access.limits {
        let Directives { rate_limits, concurrency_limits, .. } = &mut level.directives;
        let rates = Limits { in_progress: None, ..Limits::clone(limits) };
        rate_limits.all.splice(..0, limits.rates.iter().any(Option::is_some).then_some(rates));
        let concurrency = Limits { rates: [None; 2], ..Limits::clone(limits) };
        concurrency_limits.all.splice(..0, limits.in_progress.map(|_| concurrency));
    }
    // These annotations write an `error_page` on the route's level, which hides the outer ones.
    let hides_error_pages = level.directives.error_redirects.is_empty()
        && ((access.sign_in.is_some() && !route.skips_auth)
            || route.error_pages.as_ref().is_some_and(|it| it.is_own));
    let hides_added =
        access.external.is_some() && !route.skips_auth && level.directives.edits.added.is_empty();
    if let Some(host) = host {
        level = level.within(host);
    }
    if hides_added && !level.directives.edits.added.is_empty() {
        Arc::make_mut(&mut level.directives.edits).added.clear();
    }
    if hides_error_pages {
        level.directives.error_redirects.clear();
    }
    install(route, level);
}

fn joined(first: Option<&Level>, second: Option<&Level>) -> Option<Level> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.followed_by(second)),
        (only, other) => only.or(other).cloned(),
    }
}

/// The routes of `blocks`, which are `location`s of `level`. They inherit from `parent`, but use its
/// backend only if they have a `proxy_pass`.
pub(crate) fn locations(
    blocks: &[(Matcher, Option<Level>)],
    level: &Level,
    parent: &Route,
) -> Vec<(Matcher, Route)> {
    let location = |(matcher, own): &(Matcher, Option<Level>)| {
        (matcher.clone(), location(own.as_ref(), level, parent))
    };
    blocks.iter().map(location).collect()
}

/// The route of the requests that no `location` of a `server` block matches.
pub(crate) fn unmatched(level: &Level, parent: &Route) -> Route {
    location(Some(&Level::default()), level, parent)
}

fn location(own: Option<&Level>, outer: &Level, parent: &Route) -> Route {
    let mut policy = Policy {
        closed: parent.policy.closed || own.is_none(),
        rewrite: None,
        cors: None,
        ..Policy::clone(&parent.policy)
    };
    policy.redirects.fixed = None;
    let mut level = own.cloned().unwrap_or_default().within(outer);
    let handler = match level.content {
        None => Handler::NotFound,
        Some(Content::StubStatus) => Handler::StubStatus,
        Some(Content::Backend { is_tls, .. }) => {
            if is_tls && policy.scheme == BackendScheme::Http {
                policy.scheme = BackendScheme::Https;
            }
            // Unlike in nginx, the outer guards on methods and headers stay in force.
            let (directives, above) = (&mut level.directives, &outer.directives);
            directives.other_methods =
                directives.other_methods.take().or_else(|| above.other_methods.clone());
            let sent =
                if policy.scheme.is_http2() { &mut level.grpc_sent } else { &mut directives.sent };
            let inherited =
                above.sent.iter().filter(|(name, _)| sent.iter().all(|it| it.0 != name));
            sent.splice(..0, inherited.cloned().collect::<Vec<_>>());
            Handler::Backend
        }
    };
    let mut route = Route { policy: Arc::new(policy), handler, pattern: None, ..parent.clone() };
    own.inspect(|own| note_guards(&mut route, own, None));
    install(&mut route, level);
    route
}

/// Notes the address rules and limits of a route's snippet, and those that it inherits from `host`.
fn note_guards(route: &mut Route, own: &Level, host: Option<&Level>) {
    let access = &route.policy.access;
    let has = |test: fn(&Level) -> bool, is_inherited: bool| {
        test(own) || (is_inherited && host.is_some_and(test))
    };
    let has_addresses = has(|it| !it.addresses.0.is_empty(), access.addresses.0.is_empty());
    let has_rates = has(|it| !it.directives.rate_limits.all.is_empty(), access.limits.is_none());
    let has_concurrency =
        has(|it| !it.directives.concurrency_limits.all.is_empty(), access.limits.is_none());
    for (is_written, aspect, name) in [
        (has_addresses, sources::ADDRESSES, "allow and deny"),
        (has_rates, sources::RATE, "limit_req"),
        (has_concurrency, sources::RATE, "limit_conn"),
    ] {
        if is_written {
            sources::add_directive(&mut Arc::make_mut(&mut route.policy).sources, aspect, name);
        }
    }
}

/// The parent route of the `location` blocks in a `server-snippet` or a `server`, which inherit no
/// annotations and no backend. If they name one, it must be in `namespace`; `None` admits all.
pub(crate) fn outside_ingresses(
    context: &mut Context<'_>,
    namespace: Option<&str>,
    names_backend: bool,
) -> Route {
    let bare = route::build(context, "", None, &"".into(), None, false);
    let policy = Policy { access_log: true, ..Policy::clone(&bare.policy) };
    Route {
        origin: Origin::default(),
        policy: Arc::new(policy),
        primary: Arc::new(Backend::new("-")).into(),
        handler: Handler::Backend,
        directory: names_backend.then(|| context.backends.directory(namespace)),
        skips_auth: true,
        ..bare
    }
}

fn install(route: &mut Route, mut level: Level) {
    let mut policy = Policy::clone(&route.policy);
    policy.access.addresses = level.addresses.clone();
    policy.access.satisfy_any = level.satisfy_any.unwrap_or_default();
    // `apply_level` has moved the annotations' limits to the level.
    policy.access.limits = None;
    policy.access_log &= level.access_log.unwrap_or(true);
    if policy.scheme.is_http2() {
        level.directives.sent = std::mem::take(&mut level.grpc_sent);
    } else if let Some((intercepts, pages)) =
        level.directives.intercepts_errors.zip(route.error_pages.as_mut())
    {
        pages.spares_backend = !intercepts;
    }
    if !level.directives.sent.is_empty() || !policy.forward.overriding_headers.is_empty() {
        Arc::make_mut(&mut policy.forward).overriding_headers.clone_from(&level.directives.sent);
    }
    tune(&mut policy, &level);
    route.policy = Arc::new(policy);
    if (level.tls_name.is_some() || level.sends_tls_name.is_some())
        && !route.policy.scheme.is_http2()
    {
        let usual = route.backend_tls.as_deref().cloned().unwrap_or_else(backend_tls::unverified);
        let name = level.tls_name.clone().unwrap_or(usual.name);
        let sends_name = level.sends_tls_name.unwrap_or(usual.sends_name);
        route.backend_tls = Some(Arc::new(BackendTls { name, sends_name, ..usual }));
    }
    // Each location starts as a copy of `route`, and must not inherit its parent's locations.
    route.locations = Vec::new();
    route.locations = locations(&level.locations, &level, route);
    route.directives = Some(Arc::new(level.directives));
}

/// Puts the level's timeouts, sizes and substitutions in place of the annotations'.
fn tune(policy: &mut Policy, level: &Level) {
    let (tuning, is_grpc) = (level.tuning, policy.scheme.is_http2());
    let (module, timeouts) = match policy.scheme {
        BackendScheme::FastCgi => ("fastcgi", level.fastcgi_timeouts),
        _ if is_grpc => ("grpc", level.grpc_timeouts),
        _ => ("proxy", tuning.timeouts),
    };
    let [connect, send, read] = timeouts;
    for (aspect, module, phase, time) in [
        (Aspect::BodyTimeout, "client", "body", level.directives.body_timeout),
        (Aspect::ConnectTimeout, module, "connect", connect),
        (Aspect::SendTimeout, module, "send", send),
        (Aspect::ReadTimeout, module, "read", read),
    ] {
        if let Some(time) = time {
            let (name, value) = (format!("{module}_{phase}_timeout"), format!("{time:?}"));
            sources::replace_by_directive(&mut policy.sources, aspect, &name, &value);
        }
    }
    if let Some(bytes) = tuning.body_limit {
        let (name, value) = ("client_max_body_size", bytes.to_string());
        sources::replace_by_directive(&mut policy.sources, Aspect::BodySize, name, &value);
    }
    if timeouts.iter().any(Option::is_some) || tuning.http_version.is_some() {
        let forward = Arc::make_mut(&mut policy.forward);
        forward.timeouts.connect = connect.unwrap_or(forward.timeouts.connect);
        forward.timeouts.send = send.unwrap_or(forward.timeouts.send);
        forward.timeouts.read = read.unwrap_or(forward.timeouts.read);
        forward.http_version = tuning.http_version.unwrap_or(forward.http_version);
    }
    policy.body.timeout = level.directives.body_timeout.unwrap_or(policy.body.timeout);
    policy.body.limit = tuning.body_limit.or(policy.body.limit).filter(|&limit| limit > 0);
    let [rate, rate_after] = level.rate;
    if policy.pacing.rate == 0 {
        policy.pacing.rate = rate.unwrap_or_default();
        policy.pacing.rate_after = rate_after.unwrap_or(policy.pacing.rate_after);
    }
    if is_grpc {
        return;
    }
    let needs_whole_body =
        policy.fastcgi.is_some() || policy.mirror.as_ref().is_some_and(|it| it.with_body);
    policy.body.buffered =
        tuning.buffers_requests.unwrap_or(policy.body.buffered) || needs_whole_body;
    policy.pacing.buffered = tuning.buffers_responses.unwrap_or(policy.pacing.buffered);
    if !level.substitutions.is_empty() {
        Arc::make_mut(policy.substitutions.get_or_insert_default()).extend(&level.substitutions);
    }
}
