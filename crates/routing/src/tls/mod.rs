//! TLS settings, towards clients and towards backends.

mod certificates;
mod distinguished_name;
mod legacy_chain;
mod name_constraints;
mod revocation;
mod signed;
mod trust;

pub use self::certificates::*;
pub use self::distinguished_name::rfc_2253;
pub use self::trust::*;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::sign::CertifiedKey;
use rustls::{CipherSuite, SupportedCipherSuite, SupportedProtocolVersion};

use crate::matching::Pattern;
use crate::template::Template;

/// The supported cipher suites, under OpenSSL's names and in ingress-nginx's order.
pub const SUITES: [(CipherSuite, &str); 9] = [
    (CipherSuite::TLS13_AES_256_GCM_SHA384, "TLS_AES_256_GCM_SHA384"),
    (CipherSuite::TLS13_CHACHA20_POLY1305_SHA256, "TLS_CHACHA20_POLY1305_SHA256"),
    (CipherSuite::TLS13_AES_128_GCM_SHA256, "TLS_AES_128_GCM_SHA256"),
    (CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-AES128-GCM-SHA256"),
    (CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256"),
    (CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, "ECDHE-ECDSA-AES256-GCM-SHA384"),
    (CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384"),
    (CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305"),
    (CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305"),
];

/// The implementation of the suite with this name.
pub fn suite(name: &str) -> Option<SupportedCipherSuite> {
    let (id, _) = SUITES.iter().find(|(_, known)| *known == name)?;
    aws_lc_rs::ALL_CIPHER_SUITES.iter().copied().find(|suite| suite.suite() == *id)
}

/// What one side of a handshake offers.
#[derive(Debug, Clone)]
pub struct TlsOffer {
    /// The suites and groups, in order of preference.
    pub provider: Arc<CryptoProvider>,
    /// The protocol versions.
    pub versions: Vec<&'static SupportedProtocolVersion>,
    /// As a server, this order wins over the client's.
    pub own_order: bool,
}

/// How the proxy terminates TLS for one name.
#[derive(Debug)]
pub struct ServerTls {
    /// The versions and cipher suites.
    pub offer: TlsOffer,
    /// Present if the client is asked for a certificate.
    pub certificate_request: Option<CertificateRequest>,
    /// The handshake fails, without showing a certificate.
    pub is_refused: bool,
    /// The certificates to choose from. If there are none, the listener's [`Certificates`] decide.
    pub certificates: Box<[NamedKey]>,
}

/// A certificate with its key, and the names that it is valid for.
#[derive(Debug, Clone)]
pub struct NamedKey {
    /// Its DNS names, in lower case.
    pub names: Box<[String]>,
    /// The chain and the key.
    pub key: Arc<CertifiedKey>,
}

/// The resumption of clients' TLS sessions.
#[derive(Debug)]
pub struct TlsSessions {
    /// Sessions are kept for resumption.
    pub session_cache: bool,
    /// Clients are given their sessions as tickets.
    pub tickets: bool,
    /// The ticket key that replicas share, so that they accept each other's tickets.
    pub ticket_key: Option<TicketKey>,
    /// How long a session can be resumed.
    pub session_life: Duration,
}

/// Key material, which is never printed.
#[derive(Clone)]
pub struct TicketKey(pub Arc<[u8]>);

impl fmt::Debug for TicketKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TicketKey").finish_non_exhaustive()
    }
}

/// What a handshake tells a client whose certificate it asks for.
#[derive(Debug, Clone)]
pub struct CertificateRequest {
    /// The CAs from which the client picks its certificate; none if any issuer will do.
    pub authorities: Vec<rustls::DistinguishedName>,
    /// The handshake fails unless these CAs have issued the client's certificate. Without this, only
    /// requests are refused.
    pub required: Option<Arc<Trust>>,
}

/// A check of client certificates (mTLS).
#[derive(Debug)]
pub struct ClientAuth {
    /// The CAs that issue them.
    pub trust: Arc<Trust>,
    /// How strictly they are checked.
    pub mode: Verification,
    /// The most intermediate CAs in a chain.
    pub depth: usize,
    /// Where refused clients are sent: a URL, or a path of the host.
    pub error_page: Option<String>,
    /// The backend gets the whole certificate.
    pub passes_certificate: bool,
    /// What the subject must match.
    pub subject: Option<Pattern>,
}

impl ClientAuth {
    /// Whether a client without a certificate is refused.
    pub fn needs_certificate(&self) -> bool {
        self.mode == Verification::Required || self.subject.is_some()
    }

    /// What a handshake asks for, where this is the only check.
    pub fn request(&self) -> CertificateRequest {
        // A client may withhold a certificate whose issuer is not in the list.
        let authorities =
            self.trust.subjects().into_iter().filter(|_| self.mode != Verification::AnyIssuer);
        CertificateRequest { authorities: authorities.collect(), required: None }
    }

    /// Whether both admit the same clients and tell the backend the same.
    pub fn is_same(&self, other: &Self) -> bool {
        let options = |it: &Self| (it.mode, it.depth, it.passes_certificate);
        options(self) == options(other)
            && Arc::ptr_eq(&self.trust, &other.trust)
            && self.subject.as_ref().map(Pattern::as_str)
                == other.subject.as_ref().map(Pattern::as_str)
    }
}

/// How strictly client certificates are checked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verification {
    /// A trusted certificate is required.
    #[default]
    Required,
    /// A certificate is optional, but must be trusted if it is presented.
    Optional,
    /// A certificate is optional, and may be from any issuer.
    AnyIssuer,
    /// Any client passes, with any certificate or none. Only the backend is told the verdict.
    Advisory,
    /// No certificate is requested.
    Off,
}

/// TLS towards a rule's backend beyond mere encryption: verification, SNI and mTLS.
#[derive(Debug, Clone)]
pub struct BackendTls {
    /// Who must have issued the backend's certificate; `None` accepts any.
    pub trust: Option<Arc<Trust>>,
    /// The most intermediate CAs in a chain.
    pub depth: usize,
    /// The name that the certificate must have.
    pub name: Template,
    /// If there are any, the certificate must have one of these in place of `name`.
    pub alternative_names: Box<[AlternativeName]>,
    /// `name` is sent by SNI.
    pub sends_name: bool,
    /// The proxy's own certificate.
    pub identity: Option<Arc<CertifiedKey>>,
    /// What is offered.
    pub offer: TlsOffer,
}

/// A subject alternative name of a certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AlternativeName {
    /// A host name, in lower case.
    Dns(Box<str>),
    /// A URI, such as a SPIFFE id.
    Uri(Box<str>),
}

/// Two settings are equal if they may share pooled connections, given the same server name. CAs and
/// keys are loaded once for each version of a Secret, so they are compared by pointer.
impl PartialEq for BackendTls {
    fn eq(&self, other: &Self) -> bool {
        let key = |tls: &Self| {
            (
                tls.trust.as_ref().map(Arc::as_ptr),
                tls.identity.as_ref().map(Arc::as_ptr),
                tls.depth,
                tls.sends_name,
            )
        };
        key(self) == key(other)
            && self.alternative_names == other.alternative_names
            && self.offer.versions == other.offer.versions
            && self.offer.provider.cipher_suites == other.offer.provider.cipher_suites
    }
}

impl Eq for BackendTls {}

impl std::hash::Hash for BackendTls {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.trust.as_ref().map(Arc::as_ptr).hash(state);
    }
}
