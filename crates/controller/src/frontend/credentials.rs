//! What the JWT, OIDC and API key guards of any front end read from Secrets, and the check of an
//! identity provider's URL.

use std::sync::Arc;

use hawsepipe_routing::credentials::{ApiClients, Confidential, ProviderAccess, ProviderUrl};
use hawsepipe_routing::egress::{self, Author, Egress};
use hawsepipe_routing::template::Template;
use hawsepipe_routing::tls::{BackendTls, Trust};
use hawsepipe_routing::token::KeySet;

use super::nginx::ciphers;
use crate::finding::Cause;
use crate::objects::Secret;

/// A shorter secret could be guessed from one cookie, and then any session forged.
const MIN_SESSION_KEY: usize = 16;

/// The JWK set under the key `jwk`.
pub(crate) fn key_set(secret: &Secret) -> Result<Arc<KeySet>, Cause> {
    let parsed = secret.key_set().ok_or("has no key called jwk")?;
    parsed.map_err(|fault| format!("has a jwk that {fault}").into())
}

/// Each key of the Secret as a client, with its value as the API key.
pub(crate) fn api_clients(secret: &Secret) -> Result<Arc<ApiClients>, Cause> {
    let clients = Some(secret.api_clients()).filter(|clients| clients.count() > 0);
    clients.cloned().ok_or("has no API keys".into())
}

/// The value of `client-secret`, unless the client is a public one.
pub(crate) fn client_secret(secret: &Secret) -> Option<Confidential> {
    confidential(secret, "client-secret")
}

/// What sessions are encrypted with: `cookie-secret`, or else `client-secret`.
pub(crate) fn session_key(secret: &Secret) -> Result<Confidential, Cause> {
    let key = confidential(secret, "cookie-secret").or_else(|| client_secret(secret));
    key.filter(|key| key.0.len() >= MIN_SESSION_KEY)
        .ok_or_else(|| format!("needs a cookie-secret of at least {MIN_SESSION_KEY} bytes").into())
}

/// A value without the line end that `echo` or an editor adds.
fn confidential(secret: &Secret, key: &str) -> Option<Confidential> {
    let value = secret.get(key)?.trim_ascii();
    (!value.is_empty()).then(|| Confidential(value.into()))
}

/// How a provider is reached. Its certificate must be from `trust`, with at most `depth`
/// intermediate CAs; with `None`, any is accepted.
pub(crate) fn provider_access(
    author: Author,
    trust: Option<Arc<Trust>>,
    depth: usize,
) -> ProviderAccess {
    let (name, offer) = (Template::default(), ciphers::everything());
    let tls = BackendTls {
        trust,
        depth,
        name,
        sends_name: true,
        identity: None,
        offer,
        alternative_names: Box::default(),
    };
    ProviderAccess { author, tls: Arc::new(tls), server_name: None }
}

/// Refuses a URL whose host is an address that `author` may not reach. The proxy checks a name once
/// it is resolved. `own_ports` are the proxy's traffic ports.
pub(crate) fn check_target(
    url: &ProviderUrl,
    author: Author,
    egress: &Egress,
    own_ports: &[u16],
) -> Result<(), Cause> {
    let port = url.uri().port_u16().unwrap_or(if url.is_https() { 443 } else { 80 });
    match url.uri().host().and_then(egress::known_address) {
        Some(ip) if !egress.permits((ip, port).into(), author, own_ports) => {
            Err("leads to a loopback, link-local or metadata address".into())
        }
        _ => Ok(()),
    }
}
