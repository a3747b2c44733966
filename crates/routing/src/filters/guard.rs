//! Guards: the checks of who may use a host or a rule.

use std::sync::Arc;

use http::{HeaderMap, HeaderName};

use super::{AddressGuard, ExternalGuard, Password};
use crate::credentials::{ApiKeyGuard, JwtGuard, OidcGuard};
use crate::fields;
use crate::matching::{SearchBudget, ValueSet};
use crate::tls::ClientAuth;

/// One check of who the client is.
#[derive(Debug, Clone)]
pub enum Guard {
    /// Allow and deny lists of client addresses.
    Addresses(Arc<AddressGuard>),
    /// A block list for one request header.
    BlockedHeader(Arc<Blocked>),
    /// A client certificate (mTLS), on the connections that [`Connections`] names.
    ClientCertificate(Arc<ClientAuth>, Connections),
    /// Basic authentication.
    Basic(Arc<Password>),
    /// Digest authentication.
    Digest(Arc<Password>),
    /// An auth service.
    External(Arc<ExternalGuard>),
    /// An API key.
    ApiKey(Arc<ApiKeyGuard>),
    /// A JSON Web Token.
    Jwt(Arc<JwtGuard>),
    /// A session from an OIDC login. It redirects a client that has none, so in [`Self::AnyOf`] it
    /// must come last.
    Oidc(Arc<OidcGuard>),
    /// One of these is enough. They are tried in order.
    AnyOf(Arc<[Guard]>),
}

impl Guard {
    /// The guard itself, or the alternatives that it consists of.
    pub fn members(&self) -> &[Self] {
        if let Self::AnyOf(guards) = self { guards } else { std::slice::from_ref(self) }
    }
}

/// The connections on which a client certificate is checked. Plain HTTP cannot present one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connections {
    /// All.
    All,
    /// Those without TLS.
    Plain,
    /// Those with TLS.
    Tls,
    /// Those with TLS, on a port where every name has this check. A connection may then carry
    /// requests for other names than its own.
    TlsOfPort,
}

/// Values of a request header that are refused.
#[derive(Debug)]
pub struct Blocked {
    /// The header.
    pub header: HeaderName,
    /// What is refused.
    pub values: ValueSet,
}

impl Blocked {
    /// Whether a request is refused.
    pub fn refuses(&self, headers: &HeaderMap, budget: &SearchBudget) -> bool {
        self.values.contains(&fields::joined(headers, &self.header).unwrap_or_default(), budget)
    }
}
