//! The certificate that a client presented (mTLS).

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hawsepipe_routing::tls::{CertificateRequest, ClientAuth, Peer, Untrusted, rfc_2253};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DistinguishedName, Error, OtherError};
use x509_parser::prelude::{FromDer, X509Certificate};

/// How long a verdict holds under the same CAs, and so how late an expiry may be noticed.
const VERDICT_LIFE: Duration = Duration::from_mins(1);
/// The most bytes of CA names in a handshake. TLS has 64 KiB for them and the other extensions of a
/// certificate request (RFC 8446 section 4.3.2).
const MAX_AUTHORITY_BYTES: usize = 60 * 1024;
const ESCAPED_IN_PEM: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Asks for a certificate. Unless one is required, it accepts any whose key the client holds, or none.
#[derive(Debug)]
pub(super) struct CertificateRequester {
    pub(super) request: CertificateRequest,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for CertificateRequester {
    fn client_auth_mandatory(&self) -> bool {
        self.request.required.is_some()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        let names = self.request.authorities.as_slice();
        // Each name is sent after two bytes of length.
        let size: usize = names.iter().map(|name| name.as_ref().len() + 2).sum();
        // A client may withhold a certificate whose issuer is not in the list, so a list that does
        // not fit is left out rather than cut short.
        if size > MAX_AUTHORITY_BYTES { &[] } else { names }
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if let Some(trust) = &self.request.required {
            let verdict = trust.verify(leaf, others, Peer::Client, usize::MAX, now);
            verdict.map_err(|fault| CertificateError::Other(OtherError(Arc::new(fault))))?;
        }
        Ok(ClientCertVerified::assertion())
    }

    super::verifies_signatures!();
}

/// A chain that has not been checked by the handshake.
pub(crate) struct ClientCertificate {
    leaf: CertificateDer<'static>,
    others: Vec<CertificateDer<'static>>,
    pub(crate) subject: String,
    pub(crate) issuer: String,
    pub(crate) serial: String,
    /// Cached verdicts. A request may meet two checks, its host's and its rule's.
    verdicts: RefCell<Vec<Checked>>,
}

struct Checked {
    under: Weak<ClientAuth>,
    at: Instant,
    verdict: Result<(), Untrusted>,
}

impl ClientCertificate {
    pub(super) fn of(chain: &[CertificateDer<'static>]) -> Option<Self> {
        let (leaf, others) = chain.split_first()?;
        let (_, parsed) = X509Certificate::from_der(leaf).ok()?;
        Some(Self {
            subject: rfc_2253(parsed.subject()),
            issuer: rfc_2253(parsed.issuer()),
            serial: const_hex::encode(parsed.serial.to_bytes_be()).to_ascii_uppercase(),
            leaf: leaf.clone(),
            others: others.to_vec(),
            verdicts: RefCell::default(),
        })
    }

    /// `report` is called for a fault that has just been found, and not for a cached one.
    pub(crate) fn verdict(
        &self,
        client_auth: &Arc<ClientAuth>,
        report: impl FnOnce(Untrusted),
    ) -> Result<(), Untrusted> {
        let mut verdicts = self.verdicts.borrow_mut();
        verdicts.retain(|checked| {
            checked.under.strong_count() > 0 && checked.at.elapsed() <= VERDICT_LIFE
        });
        if let Some(checked) =
            verdicts.iter().find(|it| it.under.as_ptr() == Arc::as_ptr(client_auth))
        {
            return checked.verdict;
        }
        let verdict = client_auth.trust.verify(
            &self.leaf,
            &self.others,
            Peer::Client,
            client_auth.depth,
            UnixTime::now(),
        );
        if let Err(fault) = verdict {
            report(fault);
        }
        verdicts.push(Checked { under: Arc::downgrade(client_auth), at: Instant::now(), verdict });
        verdict
    }

    pub(crate) fn fingerprint(&self) -> String {
        const_hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &self.leaf).as_ref())
    }

    pub(crate) fn escaped_pem(&self) -> String {
        let encoded = BASE64_STANDARD.encode(&self.leaf);
        let lines = encoded.as_bytes().chunks(64).collect::<Vec<_>>().join(&b'\n');
        let pem = [b"-----BEGIN CERTIFICATE-----\n", &lines[..], b"\n-----END CERTIFICATE-----\n"]
            .concat();
        percent_encode(&pem, ESCAPED_IN_PEM).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ca_is_named_if_the_names_do_not_fit_a_handshake() {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        for (count, named) in [(60, 60), (61, 0)] {
            let authorities = vec![DistinguishedName::from(vec![0_u8; 1022]); count];
            let requester = CertificateRequester {
                request: CertificateRequest { authorities, required: None },
                algorithms: provider.signature_verification_algorithms,
            };
            assert_eq!(requester.root_hint_subjects().len(), named);
        }
    }
}
