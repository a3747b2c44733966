//! From the `proxy-ssl-*` annotations to TLS towards a backend.

use std::sync::{Arc, LazyLock};

use hawsepipe_routing::template::Template;
use hawsepipe_routing::tls::{BackendTls, Trust};
use rustls::sign::CertifiedKey;

use super::subrequest_url::Scope;
use super::tls;
use crate::declared::syntax::BackendScheme;
use crate::declared::{Annotations, ConfigSettings};
use crate::finding::Findings;
use crate::frontend::nginx::ciphers;
use crate::frontend::reading::Reading;
use crate::objects::{Ingress, Name};
use crate::{SafeDefault, Severity};

const VERIFY: &str = "proxy-ssl-verify";
/// The name that nginx gives every backend of ingress-nginx.
const DEFAULT_NAME: &str = "upstream_balancer";

/// The system's CAs, read once from `$SSL_CERT_FILE`, `$SSL_CERT_DIR` or the usual places.
pub(crate) static SYSTEM_ROOTS: LazyLock<Option<Arc<Trust>>> = LazyLock::new(|| {
    Trust::from_roots(rustls_native_certs::load_native_certs().certs).map(Arc::new)
});

/// The TLS options for an Ingress's backends. `None` if it asks for neither verification nor a
/// client certificate, or if an error in them closes its routes.
pub(crate) fn of_ingress(
    ingress: &Ingress,
    annotations: &Annotations,
    scope: &Scope<'_>,
    reading: &mut Reading<'_>,
) -> Option<Arc<BackendTls>> {
    let written = scope.options.annotation(ingress, VERIFY).unwrap_or_default().trim();
    let protocol = annotations.backend_protocol;
    let uses_tls =
        matches!(protocol, BackendScheme::Https | BackendScheme::Grpcs | BackendScheme::LikeClient);
    let named_by_snippet =
        scope.snippets.route.as_ref().is_some_and(|level| level.tls_name.is_some());
    let has_name =
        annotations.proxy_ssl_name.is_some() || (named_by_snippet && !protocol.is_http2());
    let depth = annotations.proxy_ssl_verify_depth.map(tls::depth);
    let (trust, identity, depth) = match &annotations.proxy_ssl_secret {
        Some(name) => {
            let (trust, identity) = from_secret(name, annotations, &scope.config.values, reading)?;
            (trust, identity, depth.unwrap_or(1))
        }
        None if !annotations.proxy_ssl_verify => return None,
        None if !uses_tls => {
            reading.findings.ignore(VERIFY, written, "needs backend-protocol: HTTPS or GRPCS");
            return None;
        }
        None => (
            system_roots(has_name, written, &mut reading.findings)?,
            None,
            depth.unwrap_or(usize::MAX),
        ),
    };
    let is_verified_by_nginx =
        annotations.proxy_ssl_secret.is_some() && written == "on" && !protocol.is_http2();
    if annotations.proxy_ssl_verify && uses_tls && !is_verified_by_nginx {
        announce(annotations, has_name, written, &mut reading.findings);
    }
    let mut offer = ciphers::everything();
    if let Some(words) = &annotations.proxy_ssl_protocols {
        ciphers::limit_versions(&mut offer, "proxy-ssl-protocols", words, &mut reading.findings);
    }
    if let Some(list) = &annotations.proxy_ssl_ciphers {
        ciphers::limit_suites(&mut offer, "proxy-ssl-ciphers", list, &mut reading.findings);
    }
    Some(Arc::new(BackendTls {
        trust: annotations.proxy_ssl_verify.then_some(trust),
        depth,
        name: Template::parse(annotations.proxy_ssl_name.as_deref().unwrap_or(DEFAULT_NAME)),
        alternative_names: Box::default(),
        sends_name: annotations.proxy_ssl_server_name,
        identity,
        offer,
    }))
}

/// The Secret's CAs, and its key pair if it has one.
fn from_secret(
    name: &Name,
    annotations: &Annotations,
    settings: &ConfigSettings,
    reading: &mut Reading<'_>,
) -> Option<(Arc<Trust>, Option<Arc<CertifiedKey>>)> {
    const FIELD: &str = "proxy-ssl-secret";
    let close =
        |reading: &mut Reading<'_>, cause| reading.findings.close(FIELD, name.as_str(), cause);
    let secret = tls::secret(name.as_str(), settings, reading)
        .map_err(|cause| close(reading, cause))
        .ok()?;
    let identity = secret.get("tls.crt").map(|_| secret.certificate()).transpose();
    let identity = identity.map_err(|fault| close(reading, fault.into())).ok()?;
    if secret.get("ca.crt").is_none() && identity.is_some() && !annotations.proxy_ssl_verify {
        reading.findings.ignore(
            FIELD,
            name.as_str(),
            "has no ca.crt, without which its key pair is not used",
        );
        return None;
    }
    let trust = tls::trust(secret).map_err(|cause| close(reading, cause)).ok()?;
    Some((trust, identity.map(|certificate| Arc::clone(&certificate.key))))
}

fn system_roots(has_name: bool, written: &str, findings: &mut Findings) -> Option<Arc<Trust>> {
    let roots = if has_name {
        SYSTEM_ROOTS.clone().ok_or("has no proxy-ssl-secret, and the system has no CAs")
    } else {
        Err("has neither a proxy-ssl-secret nor a proxy-ssl-name to verify the backend by")
    };
    let close = |cause| {
        findings.by_rule(SafeDefault::BackendVerification, |findings| {
            findings.close(VERIFY, written, cause);
        });
    };
    roots.map_err(close).ok()
}

/// Reports that a backend's certificate is verified where ingress-nginx would not verify it.
fn announce(annotations: &Annotations, has_name: bool, written: &str, findings: &mut Findings) {
    let issuers = annotations
        .proxy_ssl_secret
        .as_ref()
        .map_or("the system's CAs", |_| "the CAs of proxy-ssl-secret");
    let (severity, name) = if has_name {
        (Severity::Note, "proxy-ssl-name")
    } else {
        (Severity::Warning, "the name upstream_balancer")
    };
    let cause = format!("verifies the backend by {name} and {issuers}");
    findings.by_rule(SafeDefault::BackendVerification, |findings| {
        findings.add(severity, VERIFY, written, cause, "one that fails gives 502");
    });
}

/// The options of a backend that has none: any certificate is accepted.
pub(crate) fn unverified() -> BackendTls {
    let name = Template::parse(DEFAULT_NAME);
    BackendTls {
        trust: None,
        depth: 1,
        name,
        alternative_names: Box::default(),
        sends_name: false,
        identity: None,
        offer: ciphers::everything(),
    }
}
