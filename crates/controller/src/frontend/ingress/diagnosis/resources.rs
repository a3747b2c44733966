//! The certificates that custom resources show to clients.

use std::sync::Arc;

use hawsepipe_routing::tls::names_cover;

use super::{Diagnosis, Examination};
use crate::finding::{Cause, Scope, listed};
use crate::frontend::hostnames::is_wide;
use crate::objects::ObjectRef;
use crate::objects::certificate::Certificate;

/// The certificates among which a handshake for some host names chooses.
#[derive(Debug)]
pub(crate) struct Shown {
    /// The field that names their Secrets.
    pub(crate) field: &'static str,
    /// A name, a wildcard, or empty for all names.
    pub(crate) host: Arc<str>,
    pub(crate) certificates: Vec<Arc<Certificate>>,
}

impl PartialEq for Shown {
    fn eq(&self, other: &Self) -> bool {
        let (own, theirs) = (self.certificates.iter(), other.certificates.iter());
        self.host == other.host && own.map(Arc::as_ptr).eq(theirs.map(Arc::as_ptr))
    }
}

impl Diagnosis {
    /// Replaces the certificates of a custom resource.
    pub(crate) fn set_certificates(&mut self, object: &ObjectRef, mut shown: Vec<Shown>) {
        shown.retain(|it| !it.certificates.is_empty());
        if self.shown.get(object).map_or(&[][..], Vec::as_slice) != shown {
            self.shown.remove(object);
            self.shown.extend((!shown.is_empty()).then(|| (object.clone(), shown)));
            self.mark(Scope::Resource(object.clone()));
        }
    }
}

impl Examination<'_> {
    pub(super) fn certificates(&mut self, all: &[Shown]) {
        let mut seen = foldhash::HashSet::default();
        for Shown { field, host, certificates } in all {
            let is_covered =
                is_wide(host) || certificates.iter().any(|it| names_cover(&it.names, host));
            for certificate in certificates {
                let Some(secret) = &certificate.secret else { continue };
                if seen.insert(secret) {
                    self.expiry(field, secret.as_str(), certificate);
                }
                if !is_covered {
                    let (host, names) = (Arc::clone(host), listed(&certificate.names));
                    let cause = Cause::WrongCertificate { host, names };
                    self.findings.warn(field, secret.as_str(), cause, "clients refuse it");
                }
            }
        }
    }
}
