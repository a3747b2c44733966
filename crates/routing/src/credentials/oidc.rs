//! The guard that signs users in by OIDC's authorization code flow.

use std::time::Duration;

use super::{Confidential, IdentityHeaders, ProviderAccess, ProviderUrl};
use crate::token::RequiredClaim;

/// Asks for a session, and sends a client that has none to the provider. The guard itself answers
/// the [`OidcPaths`], so each of them must lead to a rule that has it.
#[derive(Debug)]
pub struct OidcGuard {
    /// The provider's endpoints.
    pub provider: Provider,
    /// How they are reached.
    pub access: ProviderAccess,
    /// How long the provider's keys and its discovery document are used before they are fetched again.
    pub max_age: Duration,
    /// The proxy's name at the provider.
    pub client_id: Box<str>,
    /// Its secret; absent for a public client. PKCE is used either way.
    pub client_secret: Option<Confidential>,
    /// The secret goes in the form. Otherwise it goes in `Authorization`, unless discovery says
    /// that the provider takes only the form.
    pub posts_secret: bool,
    /// The scopes, separated by blanks.
    pub scope: Box<str>,
    /// More of the authorization request's query, encoded: `a=1&b=2`.
    pub extra_query: Box<str>,
    /// How the site's URL is written in redirects.
    pub origin: SiteOrigin,
    /// The paths that the guard answers.
    pub paths: OidcPaths,
    /// Where the provider sends the user after a logout: a path of the site, or a URL.
    pub after_logout: Option<Box<str>>,
    /// The cookie that holds a session.
    pub cookie: SessionCookie,
    /// A browser's request that is no navigation gets 401 in place of the redirect to the provider,
    /// which a script or an image could not follow.
    pub redirects_only_navigations: bool,
    /// What the ID token must claim. Other users get 403.
    pub required: Box<[RequiredClaim]>,
    /// What the backend is told, for example `$jwt_claim_sub`.
    pub headers: IdentityHeaders,
    /// The token that the backend gets as `Authorization: Bearer`.
    pub passed_token: Option<PassedToken>,
}

/// Where a provider's endpoints are learnt.
#[derive(Debug)]
pub enum Provider {
    /// From its discovery document.
    Discovered {
        /// The issuer, as the document and ID tokens must spell it.
        issuer: Box<str>,
        /// The document's URL.
        url: ProviderUrl,
    },
    /// They are given, and an ID token may name any issuer.
    Given(Box<ProviderEndpoints>),
}

impl Provider {
    /// The provider that `issuer` names; `None` if that is no URL, or has a query.
    pub fn discovered(issuer: &str) -> Option<Self> {
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let url = ProviderUrl::parse(&url).filter(|_| !issuer.contains('?'))?;
        Some(Self::Discovered { issuer: issuer.into(), url })
    }
}

/// The URLs of a provider.
#[derive(Debug, Clone)]
pub struct ProviderEndpoints {
    /// Where users sign in.
    pub authorization: ProviderUrl,
    /// Where codes and refresh tokens are exchanged.
    pub token: ProviderUrl,
    /// Its JWK set.
    pub keys: ProviderUrl,
    /// Where users sign out.
    pub end_session: Option<ProviderUrl>,
    /// Where a refresh token is revoked at a logout (RFC 7009).
    pub revocation: Option<ProviderUrl>,
}

/// How the scheme, host and port of the site are written. Providers compare the redirect URI with
/// the registered one letter for letter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SiteOrigin {
    /// As the client asked for them.
    AsRequested,
    /// Always with a port, and from any client's `X-Forwarded-Proto` and `X-Forwarded-Port`.
    WithPort,
}

/// The paths that an [`OidcGuard`] answers. They are compared with the path as the client sent it.
#[derive(Debug)]
pub struct OidcPaths {
    /// Where the provider sends the code.
    pub callback: Box<str>,
    /// Ends the session, here and at the provider.
    pub logout: Box<str>,
    /// Says that the user is signed out, and needs no session.
    pub logged_out: Option<Box<str>>,
    /// Where the provider ends the session that `?sid=&iss=` name.
    pub front_channel_logout: Option<Box<str>>,
}

impl OidcPaths {
    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        let optional = self.logged_out.iter().chain(&self.front_channel_logout);
        [&self.callback, &self.logout].into_iter().chain(optional).map(|path| &**path)
    }
}

/// The cookie that holds a session, encrypted. Replicas that have the same key share sessions.
#[derive(Debug)]
pub struct SessionCookie {
    /// Its name. The guard's other cookies have this name, a dot and a suffix.
    pub name: Box<str>,
    /// On an HTTPS site the name gets the prefix `__Host-`, so that browsers let no other host of the
    /// domain set the cookie.
    pub is_prefixed: bool,
    /// What the encryption key is derived from. Whoever knows it can forge a session.
    pub key: Confidential,
    /// A session ends this long after its login, however often it is refreshed.
    pub life: Duration,
    /// A session that has a refresh token is refreshed this often, even if its tokens live longer.
    /// That is how a replica learns of a logout elsewhere.
    pub refresh_interval: Duration,
}

/// One of a session's tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PassedToken {
    /// The access token.
    Access,
    /// The ID token.
    Id,
}
