//! The facts that one dry run cannot show, read from the rules that it went through: what guards ask
//! for, limits, and what happens when something fails.
//!
//! Most are compared by their `Debug` text, so that a new field counts without a change here. That text
//! leaves out secrets and firewall rules. Those are compared by address, since both forms share them.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use hawsepipe_controller::convert::Form;
use hawsepipe_proxy::Observation;
use hawsepipe_routing::backend::{
    Backend, Balance, Cookie, Encryption, EndpointLimits, IfEmpty, Weighted,
};
use hawsepipe_routing::credentials::KeySource;
use hawsepipe_routing::filters::{Filter, Guard, Limits, ResponseFilter, ResponseFilters};
use hawsepipe_routing::table::{Action, ErrorHandling, Rule};
use hawsepipe_routing::tls::{BackendTls, TlsOffer};

use super::facts::{Fact, Facts};

pub(super) fn of_filters(facts: &mut Facts, form: &Form, seen: &Observation) {
    let mut mirrors = Vec::new();
    for filter in seen.host.filters.iter().chain(seen.rules.iter().flat_map(|rule| &rule.filters)) {
        match filter {
            Filter::Guard(it) => facts.guards.extend(it.members().iter().filter_map(key_server)),
            Filter::RateLimit(it) => facts.counters.push(Arc::as_ptr(&it.counters).addr()),
            Filter::Mirror(it) => mirrors.push(format!("{it:?}")),
            Filter::MirrorToBackend(it) => {
                mirrors.push(format!("{} {}", form.label(&it.upstream.backend), it.share));
            }
            _ => {}
        }
        facts.guards.extend(as_guard(filter));
    }
    let locations =
        seen.host.locations.iter().chain(seen.rules.iter().flat_map(|rule| &*rule.locations));
    facts.guards.extend(
        locations.map(|it| Fact::new("snippet's location", "present", format!("{:?}", it.matcher))),
    );
    // A URL may hold variables, such as the name of the rule's object.
    let asked = seen.guards.iter().filter(|it| it.name == "external auth" && facts.is_forwarded);
    let asked = asked.map(|it| &*it.detail).collect::<Vec<_>>().join(", ");
    if !asked.is_empty() {
        facts.add("auth service", asked);
    }
    if facts.is_forwarded && !mirrors.is_empty() {
        facts.all.push(Fact::new("mirror", "present", mirrors.join(", ")));
    }
    facts.add("limits on the head", format!("{:?}", seen.host.head_limits));
    // A request that is answered before it has a rule is logged unless its host is unknown.
    let is_logged = seen.rules.last().map_or(!seen.host.is_catch_all(), |rule| rule.access_log);
    facts.add("access log", if is_logged { "on" } else { "off" });
    let Some(rule) = seen.rules.last() else { return };
    facts.all.extend(
        rule.on_error
            .as_deref()
            .map(|it| Fact::new("sign-in or error pages", "present", on_error(form, it))),
    );
    facts.all.extend(rule.tracing.as_ref().map(|it| Fact::new("tracing", "on", format!("{it:?}"))));
}

/// What `filter` checks, if it may refuse requests.
pub(super) fn as_guard(filter: &Filter) -> Option<Fact> {
    let present = |aspect| Some(Fact::new(aspect, "present", format!("{filter:?}")));
    match filter {
        Filter::Guard(it) => Some(guard(it)),
        Filter::RateLimit(it) => Some(limit(it)),
        Filter::Script(script) if script.only_rewrites() => None,
        // A script may refuse requests that no sample is like.
        Filter::Script(_) | Filter::InternalOnly => present("snippet"),
        Filter::Firewall(it) => {
            Some(Fact::new("firewall", "present", format!("{it:?} {:p}", it.rules)))
        }
        Filter::ReserveHeaders(names) if !names.is_empty() => present("removal of auth headers"),
        _ => None,
    }
}

/// The facts of a request that `rule` forwards to one of `backends`.
pub(super) fn of_forwarding(facts: &mut Facts, form: &Form, rule: &Rule, backends: &[&Weighted]) {
    let body = &rule.body;
    facts.add(
        "body limit",
        body.limit.map_or_else(|| "none".to_owned(), |it| format!("{it} bytes")),
    );
    let buffering = if body.buffered { "on" } else { "off" };
    facts.all.push(Fact::new(
        "request buffering",
        buffering,
        format!("{buffering} {} {:?}", body.in_memory, body.timeout),
    ));
    if let Action::Forward(forward) = &rule.action {
        facts.add("timeouts", format!("{:?}, deadline {:?}", forward.timeouts, forward.deadline));
        facts.all.push(Fact::new("retries", "", format!("{:?}", forward.retry)));
    }
    facts.all.push(Fact::new("treatment of responses", "", response(&rule.response)));
    let mut of_each = |aspect, describe: &dyn Fn(&Weighted) -> String| {
        let labelled = |it: &&Weighted| match backends {
            [_] => describe(it),
            _ => format!("{}: {}", form.label(&it.upstream.backend), describe(it)),
        };
        let all: BTreeSet<_> = backends.iter().map(labelled).collect();
        facts.add(aspect, Vec::from_iter(all).join(", "));
    };
    of_each("balancing", &|it| balance(&it.upstream.balance));
    of_each("health check, slow start and backup", &|it| health(form, &it.upstream.backend));
    of_each("limits on endpoints", &|it| endpoint_limits(&it.upstream.backend));
    of_each("protocol", &|it| format!("{:?}", it.upstream.protocol));
    of_each("without endpoints", &|it| match &it.if_empty {
        IfEmpty::Refuse(status, _) => status.to_string(),
        IfEmpty::StandIn(other) => form.label(&other.backend).to_owned(),
        IfEmpty::Sibling(at) => {
            let sibling = rule.backends.backends.get(*at);
            sibling.map_or("", |it| form.label(&it.upstream.backend)).to_owned()
        }
    });
    let cookies = backends.iter().filter_map(|it| match &it.upstream.balance {
        Balance::Sticky(sticky) => {
            // The session has the path that applies, whether an annotation or the rule gave it.
            let (name, domain) = (sticky.cookie.name.clone(), sticky.cookie.domain.clone());
            Some(format!(
                "{:?} {:?}",
                sticky.path,
                Cookie { name, domain, path: None, own_attributes: None, ..*sticky.cookie }
            ))
        }
        _ => None,
    });
    let cookies = Vec::from_iter(cookies.collect::<BTreeSet<_>>()).join(", ");
    facts.all.extend(
        (!cookies.is_empty()).then(|| Fact::new("sticky cookie's attributes", "present", cookies)),
    );
    let encrypted =
        backends.iter().map(|it| &it.upstream).filter(|it| it.encryption != Encryption::Never);
    facts.guards.extend(encrypted.map(|it| {
        let exact =
            format!("{} {:?} {}", form.label(&it.backend), it.encryption, tls(it.tls.as_deref()));
        Fact::new("TLS to the backend", "on", exact)
    }));
}

pub(super) fn health(form: &Form, backend: &Backend) -> String {
    let options = backend
        .options()
        .filter(|it| it.check.is_some() || !it.slow_start.is_zero() || it.backup.is_some());
    options.map_or_else(
        || "none".to_owned(),
        |options| {
            let backup = options.backup.as_ref().map(|backup| form.label(backup));
            format!("{:?} {:?} {backup:?}", options.check, options.slow_start)
        },
    )
}

/// F5's default limits count as equal to the usual passive health check.
pub(super) fn endpoint_limits(backend: &Backend) -> String {
    let limits =
        backend.exclusive().map(|it| it.limits).filter(|it| *it != EndpointLimits::default());
    limits.map_or_else(|| "usual".to_owned(), |it| format!("{it:?}"))
}

pub(super) fn balance(balance: &Balance) -> String {
    match balance {
        Balance::RoundRobin => "round robin".to_owned(),
        Balance::Hash(hash) => {
            format!("hash of {}, groups of {}", hash.text, hash.group_size.unwrap_or(1))
        }
        // A cookie with another tag is not recognised, and so its session moves.
        Balance::Sticky(it) => format!("sticky cookie {} with the tag {}", it.cookie.name, it.tag),
        other => format!("{other:?}"),
    }
}

fn guard(it: &Guard) -> Fact {
    let (aspect, exact) = match it {
        Guard::Addresses(_) => ("address list", format!("{it:?}")),
        Guard::BlockedHeader(_) => ("block list", format!("{it:?}")),
        Guard::ClientCertificate(..) => ("client certificate", format!("{it:?}")),
        Guard::Basic(password) | Guard::Digest(password) => {
            ("password", format!("{it:?} {:p}", password.users))
        }
        Guard::External(auth) => (
            "external auth",
            format!("{:?} {:?} {}", auth.service, auth.variables, tls(auth.tls.as_deref())),
        ),
        Guard::AnyOf(all) => (
            "any of several guards",
            format!("{:?}", all.iter().map(|it| guard(it).exact).collect::<Vec<_>>()),
        ),
        Guard::ApiKey(keys) => ("token or key", format!("{it:?} {:p}", keys.clients)),
        Guard::Jwt(jwt) => match &jwt.keys {
            KeySource::Fixed(keys) => ("token or key", format!("{it:?} {:p}", *keys)),
            // How its keys are fetched is a fact of its own.
            KeySource::Fetched { access, .. } => {
                ("token or key", format!("{it:?}").replace(&format!("{access:?}"), ""))
            }
        },
        Guard::Oidc(oidc) => {
            // Each form has its own copy of the secret. Its hash may be printed, so it is keyed.
            static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
            let secret = oidc.client_secret.as_ref().map(|it| &it.0);
            ("token or key", format!("{it:?} {:x}", KEY.hash_one(secret)))
        }
    };
    Fact::new(aspect, "present", exact)
}

/// The check of the server that a JWT guard fetches its keys from, if there is one.
fn key_server(guard: &Guard) -> Option<Fact> {
    let Guard::Jwt(jwt) = guard else { return None };
    let KeySource::Fetched { url, access, .. } = &jwt.keys else { return None };
    let exact = format!("{:?} {}", access.server_name, tls(Some(&access.tls)));
    (url.is_https() && access.tls.trust.is_some())
        .then(|| Fact::new("verification of the key server", "present", exact))
}

fn limit(limits: &Limits) -> Fact {
    let Limits {
        key,
        falls_back_to_address,
        exempt,
        rates,
        in_progress,
        rate_status,
        in_progress_status,
        is_dry_run,
        counters: _,
        shared_as,
        log_level: _,
    } = limits;
    // The name holds the kind of the object, which a conversion changes.
    let is_shared = shared_as.is_some();
    let exact = format!(
        "{rates:?} {in_progress:?} {key:?} {exempt:?} {rate_status} {in_progress_status} {is_dry_run} \
         {falls_back_to_address} {is_shared}"
    );
    Fact::new("rate limit", "present", exact)
}

pub(super) fn offer(offer: &TlsOffer) -> String {
    format!("{:?} {:?} {}", offer.versions, offer.provider.cipher_suites, offer.own_order)
}

fn tls(tls: Option<&BackendTls>) -> String {
    let Some(BackendTls {
        trust,
        depth,
        name,
        alternative_names,
        sends_name,
        identity,
        offer: offered,
    }) = tls
    else {
        return "unverified".to_owned();
    };
    let (trust, identity) = (trust.as_ref().map(Arc::as_ptr), identity.as_ref().map(Arc::as_ptr));
    format!(
        "CAs {trust:?} {depth} {name:?} {alternative_names:?} {sends_name} {identity:?} {}",
        offer(offered)
    )
}

/// The response filters whose effect depends on what a backend answers. The others show in the
/// headers of the dry run's response, and are compared there.
fn response(filters: &ResponseFilters) -> String {
    use ResponseFilter::{Cors, CorsPolicy, Hsts, ModifyHeaders};
    let all = filters.from_backend.iter().chain(&filters.on_all);
    let hidden =
        all.filter(|it| !matches!(it, Hsts(_) | ModifyHeaders(_) | Cors(_) | CorsPolicy(_)));
    format!("{:?} {:?}", hidden.collect::<Vec<_>>(), filters.passed_headers)
}

fn on_error(form: &Form, handling: &ErrorHandling) -> String {
    let ErrorHandling { sign_in, pages, response, redirects, redirects_backend_errors } = handling;
    let pages = pages.as_ref().map(|it| {
        let backends = it.backends.iter().map(|it| form.label(&it.backend)).collect::<Vec<_>>();
        (&it.statuses, it.spares_backend, backends, &it.forward, &it.reserved_headers)
    });
    format!("{sign_in:?} {pages:?} {redirects:?} {redirects_backend_errors} {response:?}")
}
