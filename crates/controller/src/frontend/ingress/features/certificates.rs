//! Which certificate a rule's host gets.

use std::sync::Arc;

use foldhash::HashSet;

use crate::finding::{Cause, Findings, listed};
use crate::frontend::reading::Reading;
use crate::objects::certificate::Certificate;
use crate::objects::{Ingress, spelling};

const DEFAULT_IS_SERVED: &str = "the default certificate is served";

/// The certificate that an Ingress with `spec.tls` gives one of its hosts; `None` is the default.
pub(crate) type TlsChoice = (Arc<str>, Option<Arc<Certificate>>);

/// A choice for each host of the rules, sorted by host; none at all without `spec.tls`.
pub(crate) fn choices(ingress: &Ingress, reading: &mut Reading<'_>) -> Box<[TlsChoice]> {
    if ingress.tls.is_empty() {
        return Box::default();
    }
    let mut load = |secret| {
        let loaded = reading.certificate(secret);
        loaded
            .map_err(|fault| {
                reading.findings.warn("secretName", secret.name(), fault, DEFAULT_IS_SERVED);
            })
            .ok()
    };
    let items: Vec<_> =
        ingress.tls.iter().map(|item| (item, item.secret.as_ref().and_then(&mut load))).collect();
    let mut hosts: Vec<_> =
        ingress.rules.iter().map(|rule| &rule.host).filter(|host| !host.is_empty()).collect();
    hosts.sort();
    hosts.dedup();
    // Many items may name one Secret, whose certificate is still tried only once for each host.
    let mut seen = HashSet::default();
    let loaded = items.iter().filter_map(|(_, certificate)| certificate.as_ref());
    let loaded: Vec<_> = loaded.filter(|it| seen.insert(it.secret.clone())).collect();
    let choose = |host: &Arc<str>| {
        let listing =
            items.iter().find(|(item, _)| item.hosts.iter().any(|listed| **listed == **host));
        let chosen = match listing {
            Some((_, Some(certificate))) if !certificate.covers(host) => {
                does_not_cover(certificate, host, &mut reading.findings);
                None
            }
            Some((_, certificate)) => certificate.clone(),
            None => loaded.iter().copied().find(|certificate| certificate.covers(host)).cloned(),
        };
        (Arc::clone(host), chosen)
    };
    let choices: Box<[TlsChoice]> = hosts.iter().copied().map(choose).collect();

    // An item that applies to no rule was probably meant for a host that has got no certificate.
    let bare = choices.iter().filter(|(_, chosen)| chosen.is_none()).map(|(host, _)| host);
    let bare: Vec<_> = bare.take(spelling::NEIGHBOURS).collect();
    seen.clear();
    for (item, certificate) in items.iter().take(spelling::NEIGHBOURS) {
        if let ([], Some(certificate), [host, ..]) = (&*item.hosts, certificate, &*bare)
            && seen.insert(certificate.secret.clone())
            && !hosts.iter().any(|host| certificate.covers(host))
        {
            does_not_cover(certificate, host, &mut reading.findings);
        }
    }
    let is_unused = |listed: &&String| hosts.binary_search_by(|it| (***it).cmp(listed)).is_err();
    let unused = ingress.tls.iter().flat_map(|item| &item.hosts).filter(is_unused);
    let is_unlisted = |host: &&&Arc<str>| {
        !ingress.tls.iter().flat_map(|item| &item.hosts).any(|listed| **listed == ****host)
    };
    let unlisted: Vec<&str> = bare.iter().filter(is_unlisted).map(|host| &***host).collect();
    for listed in unused.take(spelling::NEIGHBOURS) {
        if let Some(nearest) = spelling::nearest(listed, unlisted.iter().copied()) {
            let cause = Cause::MisspeltTlsHost { nearest };
            reading.findings.warn("tls.hosts", listed, cause, DEFAULT_IS_SERVED);
        }
    }
    choices
}

fn does_not_cover(certificate: &Certificate, host: &Arc<str>, findings: &mut Findings) {
    let secret = certificate.secret.as_ref().map_or("", |secret| secret.name());
    let names = listed(&certificate.names);
    let cause = Cause::WrongCertificate { host: Arc::clone(host), names };
    findings.warn("secretName", secret, cause, DEFAULT_IS_SERVED);
}
