//! The settings of the guards that take a token or a key: JWT, OIDC and API keys.

mod api_keys;
mod jwt;
mod oidc;

use std::fmt;
use std::sync::Arc;

use http::{HeaderName, Uri};

use crate::egress::Author;
use crate::template::Template;
use crate::tls::BackendTls;

pub use self::api_keys::*;
pub use self::jwt::*;
pub use self::oidc::*;

/// Where a request may carry a token or a key. Of several, the first that is not empty counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Carrier {
    /// `Authorization: Bearer`.
    Bearer,
    /// What this expands to: a header, a cookie, a query parameter, or several of them joined.
    Text(Template),
}

/// The headers that tell a backend who the client is. The client's own of these names are removed,
/// also where the value is empty.
pub type IdentityHeaders = Box<[(HeaderName, Template)]>;

/// How the proxy reaches an identity provider.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ProviderAccess {
    /// Who wrote its URLs, which limits the addresses that they may lead to.
    pub author: Author,
    /// Verification and SNI for `https` URLs. Its `name` is not read.
    pub tls: Arc<BackendTls>,
    /// The name to verify and to send, if that is not each URL's host.
    pub server_name: Option<Box<str>>,
}

/// An absolute `http` or `https` URL without credentials or a fragment.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ProviderUrl(Uri);

impl ProviderUrl {
    const MAX_LENGTH: usize = 2048;

    /// `None` if `text` is no such URL.
    pub fn parse(text: &str) -> Option<Self> {
        let url: Uri = text.parse().ok()?;
        let authority = url.authority()?;
        let has_bad_port = authority.as_str() != authority.host() && url.port_u16().is_none();
        let is_valid = matches!(url.scheme_str()?, "http" | "https")
            && text.len() <= Self::MAX_LENGTH
            && !text.contains('#')
            && !authority.host().is_empty()
            && !authority.as_str().contains('@')
            && !has_bad_port;
        // `Uri` writes an empty path as `/`, which a request needs.
        is_valid.then(|| url.to_string().parse().ok().map(Self))?
    }

    /// The URL.
    pub fn uri(&self) -> &Uri {
        &self.0
    }

    /// Whether it is reached over TLS.
    pub fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }
}

/// Leaves out the query, which may hold a secret.
impl fmt::Display for ProviderUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.to_string().split('?').next().unwrap_or_default())
    }
}

/// Bytes that are never printed.
#[derive(Clone)]
pub struct Confidential(pub Box<[u8]>);

impl fmt::Debug for Confidential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Confidential").finish_non_exhaustive()
    }
}
