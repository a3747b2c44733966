//! Checking client certificates (mTLS), for a host and for a rule.
//!
//! The handshake checks only that the client holds its key. The chain is checked here, against the
//! current CAs, so a change of CAs also applies to resumed sessions and open connections.

use std::sync::Arc;

use hawsepipe_routing::filters::Connections;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::template::Variable;
use hawsepipe_routing::tls::{ClientAuth, Verification};
use http::{HeaderName, HeaderValue, StatusCode};

use super::Passage;
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::exchange::page::Detail;
use crate::filters::require_https;

pub(super) fn check(
    exchange: &mut Exchange,
    client_auth: &Arc<ClientAuth>,
    on: Connections,
) -> Result<Passage, Answer> {
    check_plain(exchange, client_auth, on)?;
    if on == Connections::Plain {
        Ok(Passage::Unopposed)
    } else {
        check_tls(exchange, client_auth, on)
    }
}

/// Refuses a plain HTTP request if a certificate is needed, unless it is an ACME challenge.
pub(super) fn check_plain(
    exchange: &Exchange,
    client_auth: &ClientAuth,
    on: Connections,
) -> Result<(), Answer> {
    // A host's check runs before its script and before a rule is chosen, so look the rule up here.
    let is_challenge = || {
        let found = || {
            exchange
                .host
                .find(exchange.path(), &exchange.searches, |condition| exchange.holds(condition))
        };
        exchange.rule.is_none() && found().is_ok_and(|found| found.rule.is_acme_challenge)
    };
    if matches!(on, Connections::Tls | Connections::TlsOfPort)
        || exchange.connection.tls().is_some()
        || !client_auth.needs_certificate()
        || is_challenge()
    {
        Ok(())
    } else if client_auth.subject.is_some() {
        Err(wrong_subject())
    } else {
        // If a load balancer in front has terminated TLS, a redirect would only lead back here.
        let redirect = require_https::redirect(exchange, Reason::ClientCertificate);
        Err(redirect.unwrap_or(Answer::new(StatusCode::FORBIDDEN, Reason::ClientCertificate)))
    }
}

fn check_tls(
    exchange: &mut Exchange,
    client_auth: &Arc<ClientAuth>,
    on: Connections,
) -> Result<Passage, Answer> {
    let Some(session) = exchange.connection.tls() else { return Ok(Passage::Unopposed) };
    let client = session.client.as_ref().filter(|_| client_auth.mode != Verification::Off);
    if client_auth.mode != Verification::Off {
        if on != Connections::TlsOfPort
            && session.server_name.as_deref().is_some_and(|name| *name != *exchange.host_name())
        {
            return Err(Answer::new(StatusCode::MISDIRECTED_REQUEST, Reason::ClientCertificate));
        }
        let passes = match (exchange.client_verdict(client_auth), client_auth.mode) {
            (None, mode) => mode != Verification::Required,
            (Some(Ok(())), _) | (_, Verification::Advisory) => true,
            (Some(Err(fault)), mode) => {
                mode == Verification::AnyIssuer && fault.is_unknown_issuer()
            }
        };
        if !passes {
            return refuse(exchange, client_auth);
        }
    }
    let subject = client.map_or("", |client| &client.subject);
    match &client_auth.subject {
        Some(pattern) if !pattern.is_match(subject.as_bytes(), &exchange.searches)? => {
            Err(wrong_subject())
        }
        _ => Ok(Passage::Unopposed),
    }
}

fn wrong_subject() -> Answer {
    Answer::text(
        StatusCode::FORBIDDEN,
        "client certificate unauthorized",
        Reason::ClientCertificate,
    )
}

fn refuse(exchange: &mut Exchange, client_auth: &ClientAuth) -> Result<Passage, Answer> {
    match &client_auth.error_page {
        Some(page)
            if exchange.target.is_internal_redirect && exchange.path() == page.as_bytes() =>
        {
            Ok(Passage::Unopposed)
        }
        Some(path) if path.starts_with('/') => {
            exchange.redirect_internally(path.clone().into(), Vec::new());
            Ok(Passage::Redirected)
        }
        Some(url) => {
            Err(Answer::redirect(StatusCode::FOUND, url.clone().into(), Reason::ClientCertificate))
        }
        None => {
            let was_sent = exchange.connection.tls().is_some_and(|tls| tls.client.is_some());
            let detail = if was_sent { Detail::BadCertificate } else { Detail::NoCertificate };
            Err(Answer::detailed(detail, Reason::ClientCertificate))
        }
    }
}

/// The `ssl-client-*` headers for a backend. An empty value removes the client's own header.
pub(crate) fn headers(exchange: &Exchange) -> Vec<(HeaderName, HeaderValue)> {
    let Some(client_auth) = exchange.client_auth() else { return Vec::new() };
    let described = [
        ("ssl-client-verify", Some(Variable::ClientVerdict)),
        ("ssl-client-subject-dn", Some(Variable::ClientSubject)),
        ("ssl-client-issuer-dn", Some(Variable::ClientIssuer)),
        ("ssl-client-cert", client_auth.passes_certificate.then_some(Variable::ClientCertificate)),
    ];
    let header = |(name, variable): (_, Option<Variable>)| {
        let value = variable.and_then(|variable| exchange.value(&variable).try_into().ok());
        (HeaderName::from_static(name), value.unwrap_or(HeaderValue::from_static("")))
    };
    described.map(header).into()
}
