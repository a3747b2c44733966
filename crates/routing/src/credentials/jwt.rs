//! The guard that asks for a JSON Web Token.

use std::sync::Arc;
use std::time::Duration;

use super::{Carrier, IdentityHeaders, ProviderAccess, ProviderUrl};
use crate::token::{KeySet, RequiredClaim, Validation};

/// Asks for a signed JWT. A missing or invalid one gets 401, and one that lacks a required claim 403.
#[derive(Debug)]
pub struct JwtGuard {
    /// Where the token is.
    pub carriers: Box<[Carrier]>,
    /// The keys that may have signed it.
    pub keys: KeySource,
    /// What makes it valid, beside its signature.
    pub validation: Validation,
    /// What else it must claim.
    pub required: Box<[RequiredClaim]>,
    /// The realm in `WWW-Authenticate`, unless this is empty.
    pub realm: Box<str>,
    /// Where a client is redirected in place of this guard's 401.
    pub login_url: Option<Box<str>>,
    /// What the backend is told, for example `$jwt_claim_sub`.
    pub headers: IdentityHeaders,
}

/// Where the keys that sign tokens come from.
#[derive(Debug)]
pub enum KeySource {
    /// They are in the table.
    Fixed(Arc<KeySet>),
    /// A URL serves them. While it never has, requests with a token get 500.
    Fetched {
        /// The URL of the JWK set.
        url: ProviderUrl,
        /// How it is reached.
        access: ProviderAccess,
        /// How long a set is used before it is fetched again.
        max_age: Duration,
    },
}
