//! Describing guards for a dry run, which sends no subrequest, hashes no password and counts
//! against no rate limit.

use hawsepipe_routing::credentials::{JwtGuard, KeySource, OidcGuard, Provider};
use hawsepipe_routing::filters::{Connections, Guard, Limits};
use hawsepipe_routing::tls::Verification;
use hawsepipe_routing::token::RequiredClaim;

use super::{Passage, client_certificate, external};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;

/// One check that a request meets.
#[derive(Debug)]
pub struct GuardCheck {
    /// What kind it is.
    pub name: &'static str,
    /// Whether the request passes; `None` if that depends on credentials or on earlier requests.
    pub passes: Option<bool>,
    /// What it asks for.
    pub detail: String,
}

pub(crate) fn rate_limit(exchange: &Exchange, limits: &Limits) -> GuardCheck {
    let [by_second, by_minute] = &limits.rates;
    let parts = [
        by_second.as_ref().map(|rate| in_words(rate.per_second)),
        by_minute.as_ref().map(|rate| format!("{:.0} requests a minute", rate.per_second * 60.0)),
        limits.is_shared().then(|| match exchange.settings().limit_store {
            Some(_) => "shared by all replicas".to_owned(),
            None => "in each replica, since there is no store".to_owned(),
        }),
        limits.in_progress.map(|count| format!("{count} requests at once")),
    ];
    GuardCheck {
        name: "rate limit",
        passes: limits.exempts(exchange.client.address).then_some(true),
        detail: parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
    }
}

/// A rate in the shortest unit that makes it a whole number.
fn in_words(per_second: f64) -> String {
    let units = [(1.0, "a second"), (60.0, "a minute"), (3600.0, "an hour"), (86_400.0, "a day")];
    let mut counts = units.into_iter().map(|(seconds, unit)| (per_second * seconds, unit));
    match counts.find(|(count, _)| (count - count.round()).abs() < count * 1e-12) {
        Some((count, unit)) => format!("{count:.0} requests {unit}"),
        None => format!("{:.2} requests an hour", per_second * 3600.0),
    }
}

/// Adds what `guard` asks for to `checks`. Credentials are assumed to be good.
pub(crate) fn guard(
    exchange: &Exchange,
    guard: &Guard,
    checks: &mut Vec<GuardCheck>,
) -> Result<Passage, Answer> {
    let mut note = |name, passes, detail| checks.push(GuardCheck { name, passes, detail });
    match guard {
        Guard::Addresses(lists) => {
            let outcome = super::by_address(exchange, lists);
            let is_silent = matches!(outcome, Ok(Passage::Unopposed));
            if !is_silent || !lists.rules.0.is_empty() || lists.blocked.is_some() {
                let detail = format!("the client is {}", exchange.client.address);
                note("address list", Some(outcome.is_ok()), detail);
            }
            return outcome;
        }
        Guard::BlockedHeader(list) => {
            let outcome = super::by_header(exchange, list);
            note("block list", Some(outcome.is_ok()), list.header.to_string());
            return outcome;
        }
        Guard::ClientCertificate(client_auth, on) => {
            let mut note = |passes, detail: &str| note("client certificate", passes, detail.into());
            client_certificate::check_plain(exchange, client_auth, *on)
                .inspect_err(|_| note(Some(false), "plain HTTP cannot bring one"))?;
            match client_auth.mode {
                _ if exchange.connection.tls().is_none() || *on == Connections::Plain => {}
                Verification::Off => {}
                Verification::Required => note(None, "one from the host's CA is required"),
                _ => note(None, "one is asked for, but not required"),
            }
        }
        Guard::Basic(password) => note("basic auth", None, format!("realm {:?}", password.realm)),
        Guard::Digest(password) => note("digest auth", None, format!("realm {:?}", password.realm)),
        Guard::External(guard) => {
            let service = &guard.service;
            let detail = "the client would choose the auth service's host";
            external::check_host(exchange, service)
                .inspect_err(|_| note("external auth", Some(false), detail.into()))?;
            let url = exchange.expand_url(&service.url.template).unwrap_or_default();
            note("external auth", None, format!("{} is asked", url.escape_ascii()));
        }
        Guard::ApiKey(guard) => {
            note("API key", None, format!("one of the Secret's {}", guard.clients.count()));
        }
        Guard::Jwt(guard) => note("JWT", None, jwt(guard)),
        Guard::Oidc(guard) => note("OIDC login", None, oidc(exchange, guard)),
        Guard::AnyOf(guards) => return any_of(exchange, guards, checks),
    }
    Ok(Passage::Unopposed)
}

fn jwt(guard: &JwtGuard) -> String {
    let mut parts = vec![match &guard.keys {
        KeySource::Fixed(_) => "signed with a key of the Secret".to_owned(),
        KeySource::Fetched { url, .. } => format!("signed with a key of {url}"),
    }];
    for (lead, any) in [("from", &guard.validation.issuers), ("for", &guard.validation.audiences)] {
        parts.extend((!any.is_empty()).then(|| format!("{lead} {}", any.join(" or "))));
    }
    parts.extend(claims(&guard.required));
    parts.join(", ")
}

fn oidc(exchange: &Exchange, guard: &OidcGuard) -> String {
    if super::oidc::answers_path(exchange, guard) {
        return "the guard answers this path itself, and no backend gets it".to_owned();
    }
    let provider = match &guard.provider {
        Provider::Discovered { issuer, .. } => issuer.to_string(),
        Provider::Given(endpoints) => endpoints.authorization.to_string(),
    };
    let login = format!("a session from {provider} for the client {}", guard.client_id);
    [login].into_iter().chain(claims(&guard.required)).collect::<Vec<_>>().join(", ")
}

fn claims(required: &[RequiredClaim]) -> impl Iterator<Item = String> {
    required.iter().map(|RequiredClaim { name, values }| {
        let equals = if values.is_empty() { "" } else { "=" };
        format!("with {name}{equals}{}", values.join("|"))
    })
}

fn any_of(
    exchange: &Exchange,
    guards: &[Guard],
    checks: &mut Vec<GuardCheck>,
) -> Result<Passage, Answer> {
    let first = checks.len();
    let outcomes: Vec<_> = guards.iter().map(|it| guard(exchange, it, checks)).collect();
    let is_granted = outcomes.iter().any(|outcome| matches!(outcome, Ok(Passage::Granted)));
    let mut can_pass = is_granted;
    for check in checks.iter_mut().skip(first).filter(|check| check.passes.is_none()) {
        can_pass = true;
        if is_granted {
            (check.passes, check.detail) = (Some(true), "the address is enough".into());
        } else {
            check.detail += "; any one guard is enough";
        }
    }
    let mut errors = outcomes.into_iter().filter_map(Result::err);
    let decisive = errors.find(|answer| !is_granted && (!can_pass || !answer.is_refusal()));
    decisive.map_or(Ok(Passage::Unopposed), Err)
}
