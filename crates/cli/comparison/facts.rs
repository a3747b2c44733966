//! What one form does with one request, as a list of facts to compare with another form's.

use std::net::IpAddr;
use std::sync::Arc;

use hawsepipe_proxy::Observation;
use hawsepipe_routing::backend::{ChosenBy, Weighted};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, Listener, ListenerKind, Rule, StreamRule, TlsServer};
use hawsepipe_routing::tls::{ServerTls, names_cover};
use http::header::{CONTENT_LENGTH, LOCATION};
use http::request::Parts;
use http::uri::Scheme;
use http::{HeaderMap, StatusCode};

use super::probes::Probe;
use super::{Side, policies};

/// The first fact of every request: who answers, and with which status.
pub(super) const OUTCOME: &str = "outcome";

#[derive(Debug)]
pub(super) struct Fact {
    pub(super) aspect: String,
    /// What people are shown, unless two facts differ only in `exact`.
    pub(super) shown: String,
    /// What is compared.
    pub(super) exact: String,
}

#[derive(Debug, Default)]
pub(super) struct Facts {
    pub(super) all: Vec<Fact>,
    /// The checks on its way, with those that lie beyond where it was answered.
    pub(super) guards: Vec<Fact>,
    /// For each of its rate limits, the memory address of the counters, which identifies them.
    pub(super) counters: Vec<usize>,
    pub(super) rules: Vec<Arc<Rule>>,
    pub(super) is_forwarded: bool,
    /// It is not forwarded only because its backend has no endpoints, which may change.
    pub(super) lacks_endpoints: bool,
    /// The proxy refuses it, and not for the lack of a rule or of a backend, nor for its size.
    pub(super) is_refused: bool,
}

impl Fact {
    pub(super) fn new(aspect: &str, shown: impl Into<String>, exact: String) -> Self {
        Self { aspect: aspect.to_owned(), shown: shown.into(), exact }
    }
}

impl Facts {
    /// Whether its rule refuses it but would forward other requests, such as those with a password.
    /// No sample may be one of those, so the rule's settings are compared instead.
    pub(super) fn is_stopped_short(&self) -> bool {
        self.is_refused && forwarding(&self.rules).is_some()
    }

    pub(super) fn get(&self, aspect: &str) -> Option<&Fact> {
        self.all.iter().find(|it| it.aspect == aspect)
    }

    pub(super) fn add(&mut self, aspect: &str, text: impl Into<String>) {
        let text = text.into();
        self.all.push(Fact::new(aspect, &text, text.clone()));
    }

    fn add_headers(&mut self, side: &str, headers: &HeaderMap) {
        for name in headers.keys().filter(|name| *name != CONTENT_LENGTH) {
            let values =
                headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
            let text = values.collect::<Vec<_>>().join(", ");
            let exact = if name == LOCATION { canonical(&text) } else { text.clone() };
            self.all.push(Fact::new(&format!("{side} header {name}"), text, exact));
        }
    }
}

/// To a client, `https://example.com`, `https://example.com/` and `https://example.com:443/` are one URL.
fn canonical(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let host =
        authority.strip_suffix(if scheme == "https" { ":443" } else { ":80" }).unwrap_or(authority);
    format!("{scheme}://{host}{}{target}", if target.starts_with('/') { "" } else { "/" })
}

pub(super) fn of(side: &Side<'_>, head: Parts, probe: &Probe) -> anyhow::Result<Facts> {
    let client = probe.client;
    let name = head.uri.host().unwrap_or_default().to_ascii_lowercase();
    let listener = side.form.table.first_listener(ListenerKind::Https);
    let servers =
        listener.and_then(Listener::tls).filter(|_| head.uri.scheme() == Some(&Scheme::HTTPS));
    let mut facts = Facts::default();
    match servers.map(|it| (it, it.servers.find(&name).host)) {
        Some((_, TlsServer::Passthrough(rule) | TlsServer::Terminate(_, rule))) => {
            add_stream(&mut facts, side, rule, client);
        }
        Some((_, TlsServer::Https(tls))) if tls.is_refused => {
            facts.add(OUTCOME, "the handshake is refused");
        }
        Some((servers, TlsServer::Https(tls))) => {
            add_request(&mut facts, side, side.observer.observe(head, client)?, probe);
            let own = tls.certificates.iter().min_by_key(|it| !names_cover(&it.names, &name));
            let key = own.map_or_else(|| servers.certificates.find(&name), |it| &it.key);
            facts.add("certificate", side.form.certificate_label(key));
            add_handshake(&mut facts, tls);
        }
        None => add_request(&mut facts, side, side.observer.observe(head, client)?, probe),
    }
    Ok(facts)
}

fn add_handshake(facts: &mut Facts, tls: &ServerTls) {
    facts.all.push(Fact::new("TLS versions and ciphers", "", policies::offer(&tls.offer)));
    facts.add(
        "request for a client certificate",
        if tls.certificate_request.is_some() { "sent" } else { "none" },
    );
}

fn add_stream(facts: &mut Facts, side: &Side<'_>, rule: &StreamRule, client: IpAddr) {
    let backends = &rule.backends.backends;
    facts.is_refused = !rule.admits(client);
    facts.is_forwarded = !facts.is_refused && !backends.is_empty();
    facts.add(
        OUTCOME,
        if facts.is_forwarded { "passed through" } else { "the connection is closed" },
    );
    facts.add("backends", shares(side, &backends.iter().collect::<Vec<_>>()));
    if let [Weighted { upstream, .. }] = &**backends {
        facts.add("balancing", policies::balance(&upstream.balance));
        facts.add(
            "health check, slow start and backup",
            policies::health(side.form, &upstream.backend),
        );
        facts.add("limits on endpoints", policies::endpoint_limits(&upstream.backend));
    }
    facts.add("connect timeout", format!("{:?}", rule.connect_timeout));
    facts.add("idle timeout", format!("{:?}", rule.idle_timeout));
    facts.add("PROXY header", rule.sends_proxy_header.to_string());
    facts.guards.extend(
        rule.guards.iter().map(|it| Fact::new("address list", "present", format!("{it:?}"))),
    );
}

fn add_request(facts: &mut Facts, side: &Side<'_>, seen: Observation, probe: &Probe) {
    let status = seen.response.as_ref().map(http::Response::status);
    match &seen.forwarded {
        Ok((_, request)) => {
            facts.is_forwarded = true;
            facts.add(OUTCOME, "forwarded");
            let backends = candidates(&seen);
            facts.add("backends", shares(side, &backends));
            facts.add(
                "target",
                format!("{} {} {:?}", request.method(), request.uri(), request.version()),
            );
            facts.add_headers("request", request.headers());
            if let Some(rule) = seen.rules.last() {
                policies::of_forwarding(facts, side.form, rule, &backends);
            }
        }
        Err(reason) => {
            let is_lack = matches!(
                reason,
                Reason::NoRule
                    | Reason::NoEndpoints
                    | Reason::InvalidBackend
                    | Reason::BodyTooLarge
            );
            facts.lacks_endpoints = matches!(reason, Reason::NoEndpoints | Reason::InvalidBackend);
            facts.is_refused = !is_lack && status.is_none_or(|it| it >= StatusCode::BAD_REQUEST);
            facts.add(
                OUTCOME,
                status.map_or_else(|| "the connection is closed".to_owned(), |it| it.to_string()),
            );
            let body = seen.response.as_ref().and_then(|it| it.body().as_ref());
            facts.all.extend(
                body.map(|it| Fact::new("body", "", String::from_utf8_lossy(it).into_owned())),
            );
            // Had it been let through, a request without headers would go to a backend by weight.
            let rule = forwarding(&seen.rules);
            if let Some(rule) = rule.filter(|_| facts.is_refused && probe.headers.is_empty()) {
                let backends = with_weight(rule);
                facts.add("backends", shares(side, &backends));
                policies::of_forwarding(facts, side.form, rule, &backends);
            }
        }
    }
    if let Some(response) = &seen.response {
        facts.add_headers("response", response.headers());
    }
    policies::of_filters(facts, side.form, &seen);
    facts.rules = seen.rules;
}

/// The backends that may get the request.
fn candidates(seen: &Observation) -> Vec<&Weighted> {
    let Some((rule, choice)) = seen.rules.last().zip(seen.choice) else { return Vec::new() };
    match choice.by {
        ChosenBy::Weight => with_weight(rule),
        _ => rule.backends.backends.get(choice.position).into_iter().collect(),
    }
}

/// The last of `rules`, if it forwards the requests that pass its filters.
fn forwarding(rules: &[Arc<Rule>]) -> Option<&Arc<Rule>> {
    rules.last().filter(|it| matches!(it.action, Action::Forward(_)))
}

fn with_weight(rule: &Rule) -> Vec<&Weighted> {
    rule.backends.backends.iter().filter(|it| it.weight > 0).collect()
}

fn shares(side: &Side<'_>, backends: &[&Weighted]) -> String {
    let total: u128 = backends.iter().map(|it| u128::from(it.weight)).sum();
    let share = |it: &&Weighted| {
        let label = side.form.label(&it.upstream.backend);
        let millionths = u128::from(it.weight) * 1_000_000 / total.max(1);
        let percent = f64::from(u32::try_from(millionths).unwrap_or_default()) / 10_000.0;
        if backends.len() == 1 { label.to_owned() } else { format!("{label} ({percent}%)") }
    };
    let mut all: Vec<_> = backends.iter().map(share).collect();
    all.sort();
    all.join(", ")
}
