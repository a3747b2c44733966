//! From annotations and settings to the TLS configuration for clients, including mTLS.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hawsepipe_routing::matching::{Case, Pattern};
use hawsepipe_routing::tls::{ClientAuth, TicketKey, TlsOffer, TlsSessions, Trust};

use crate::Severity;
use crate::declared::syntax::{Checks, Reference, Syntax};
use crate::declared::{Annotations, ConfigSettings};
use crate::finding::{Cause, Findings};
use crate::frontend::nginx::ciphers;
use crate::frontend::reading::Reading;
use crate::objects::Secret;

/// An Ingress asks for mTLS, but its CA cannot be loaded. If it is the host's oldest Ingress with
/// mTLS, the whole host answers 403.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Unmet;

/// The TLS versions, cipher suites and groups of the settings, which an Ingress may override.
pub(crate) fn usual_offer(values: &ConfigSettings, findings: &mut Findings) -> TlsOffer {
    let mut offer = ciphers::everything();
    ciphers::limit_versions(&mut offer, "ssl-protocols", &values.ssl_protocols, findings);
    ciphers::limit_groups(&mut offer, "ssl-ecdh-curve", &values.ssl_ecdh_curve, findings);
    if let Some(list) = values.ssl_ciphers.as_ref().filter(|list| !list.is_empty()) {
        ciphers::limit_suites(&mut offer, "ssl-ciphers", list, findings);
    }
    offer
}

pub(crate) fn sessions(values: &ConfigSettings, findings: &mut Findings) -> TlsSessions {
    let ticket_key =
        values.ssl_session_ticket_key.as_ref().filter(|text| !text.is_empty()).and_then(|text| {
            let key = BASE64_STANDARD
                .decode(text.replace(char::is_whitespace, ""))
                .ok()
                .filter(|key| matches!(key.len(), 48 | 80));
            if key.is_none() {
                findings.ignore("ssl-session-ticket-key", "", "is not 48 or 80 bytes in base64");
            }
            Some(TicketKey(key?.into()))
        });
    TlsSessions {
        session_cache: values.ssl_session_cache,
        tickets: values.ssl_session_tickets,
        ticket_key,
        session_life: values.ssl_session_timeout,
    }
}

/// The TLS offer for an Ingress's hosts; `None` if it has no cipher annotations.
pub(crate) fn offer(
    annotations: &Annotations,
    usual: &TlsOffer,
    findings: &mut Findings,
) -> Option<TlsOffer> {
    let own_order = annotations.ssl_prefer_server_ciphers;
    if annotations.ssl_ciphers.is_none() && own_order.is_none() {
        return None;
    }
    let mut offer = TlsOffer { own_order: own_order.unwrap_or(usual.own_order), ..usual.clone() };
    if let Some(list) = &annotations.ssl_ciphers {
        ciphers::limit_suites(&mut offer, "ssl-ciphers", list, findings);
    }
    Some(offer)
}

pub(crate) fn client_auth(
    annotations: &Annotations,
    settings: &ConfigSettings,
    reading: &mut Reading<'_>,
) -> Option<Result<Arc<ClientAuth>, Unmet>> {
    let text = annotations.auth_tls_secret.as_ref()?;
    let subject = annotations.auth_tls_match_cn.as_ref().and_then(|pattern| {
        let compiled =
            Pattern::new(pattern, Case::Matters).ok().filter(|_| pattern.starts_with("CN="));
        if compiled.is_none() {
            reading.findings.reject(
                "auth-tls-match-cn",
                pattern,
                "is not CN= and a regular expression",
            );
        }
        compiled
    });
    let error_page = annotations.auth_tls_error_page.clone();
    if let Some(page) = error_page
        .as_ref()
        .filter(|page| !["/", "http://", "https://"].iter().any(|start| page.starts_with(start)))
    {
        reading.findings.reject(
            "auth-tls-error-page",
            page,
            "is neither an http or https URL nor a path",
        );
    }
    let auth = secret(text, settings, reading).and_then(trust).map(|trust| ClientAuth {
        trust,
        mode: annotations.auth_tls_verify_client,
        depth: depth(annotations.auth_tls_verify_depth),
        error_page,
        passes_certificate: annotations.auth_tls_pass_certificate_to_upstream,
        subject,
    });
    Some(auth.map(Arc::new).map_err(|cause| {
        reading.findings.add(
            Severity::Closed,
            "auth-tls-secret",
            text,
            cause,
            "its routes are closed, and if it is the oldest such Ingress the whole host answers 403",
        );
        Unmet
    }))
}

pub(crate) fn secret<'a>(
    text: &str,
    settings: &ConfigSettings,
    reading: &mut Reading<'a>,
) -> Result<&'a Arc<Secret>, Cause> {
    Reference::parse(text, Checks::On)?;
    let name = reading.own(text, settings)?;
    reading.secret(&name)
}

pub(crate) fn trust(secret: &Arc<Secret>) -> Result<Arc<Trust>, Cause> {
    secret.trust().map_err(|fault| fault.to_string().into())
}

pub(crate) fn depth(number: u64) -> usize {
    usize::try_from(number.max(1)).unwrap_or(usize::MAX)
}
