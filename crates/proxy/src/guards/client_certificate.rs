//! A host's demand for client certificates.
//!
//! The handshake checks only that the client holds its key. The chain is checked here, against the
//! CAs of the moment, so neither a resumed session nor an open connection outlives a change of them.

use hawsepipe_routing::tls::{ClientAuth, Verification};
use hawsepipe_routing::trust::Untrusted;
use hawsepipe_routing::variable::Variable;
use http::{HeaderName, HeaderValue, StatusCode};

use crate::request::{Answer, Exchange};

pub(super) fn check(exchange: &mut Exchange) -> Result<(), Answer> {
    let Some(demand) = exchange.host.client_auth.clone() else { return Ok(()) };
    if let Some(session) = exchange.connection.tls().filter(|_| demand.mode != Verification::Off) {
        if session.server_name.as_deref().is_some_and(|name| *name != *exchange.host_name()) {
            return Err(StatusCode::MISDIRECTED_REQUEST.into());
        }
        let passes =
            match (session.client.as_ref().map(|client| client.verdict(&demand)), demand.mode) {
                (None, mode) => mode != Verification::Required,
                (Some(Ok(())), _)
                | (Some(Err(Untrusted::UnknownIssuer)), Verification::AnyIssuer) => true,
                (Some(Err(_)), _) => false,
            };
        if !passes {
            return refuse(exchange, &demand);
        }
    }
    match &demand.subject {
        Some(pattern) if !pattern.is_match(&exchange.value(&Variable::ClientSubject))? => {
            Err(Answer::text(StatusCode::FORBIDDEN, "client certificate unauthorized"))
        }
        _ => Ok(()),
    }
}

fn refuse(exchange: &mut Exchange, demand: &ClientAuth) -> Result<(), Answer> {
    match &demand.error_page {
        Some(path) if path.starts_with('/') => {
            exchange.hand_over(path.clone().into(), Vec::new());
            Ok(())
        }
        Some(url) => Err(Answer::redirect(StatusCode::FOUND, url.clone().into())),
        None => Err(StatusCode::BAD_REQUEST.into()),
    }
}

/// What tells a backend who the client is. An empty value takes away what the client itself sent.
pub(super) fn headers(exchange: &Exchange) -> Vec<(HeaderName, HeaderValue)> {
    let Some(demand) = &exchange.host.client_auth else { return Vec::new() };
    let described = [
        ("ssl-client-verify", Some(Variable::ClientVerdict)),
        ("ssl-client-subject-dn", Some(Variable::ClientSubject)),
        ("ssl-client-issuer-dn", Some(Variable::ClientIssuer)),
        ("ssl-client-cert", demand.passes_certificate.then_some(Variable::ClientCertificate)),
    ];
    let header = |(name, variable): (_, Option<Variable>)| {
        let value = variable.and_then(|variable| exchange.value(&variable).try_into().ok());
        (HeaderName::from_static(name), value.unwrap_or(HeaderValue::from_static("")))
    };
    described.map(header).into()
}
