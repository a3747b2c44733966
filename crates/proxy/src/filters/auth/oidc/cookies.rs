//! The guard's cookies: reading, setting and encrypting them.

use std::rc::Rc;
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hawsepipe_routing::credentials::{OidcGuard, Provider};
use hawsepipe_routing::fields;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

use crate::exchange::Exchange;
use crate::system::random;

const SALT: usize = 16;
const HOST_PREFIX: &str = "__Host-";

/// The cookies of one guard on one host.
#[derive(Clone)]
pub(super) struct Jar {
    name: Rc<str>,
    /// It depends on the host, the provider and the client, so a cookie is worthless anywhere else.
    key: Rc<hmac::Key>,
    is_secure: bool,
}

impl Jar {
    pub(super) fn new(guard: &OidcGuard, host: &str, is_secure: bool) -> Self {
        let provider = match &guard.provider {
            Provider::Discovered { issuer, .. } => issuer.to_string(),
            Provider::Given(endpoints) => endpoints.token.uri().to_string(),
        };
        let root = hmac::Key::new(hmac::HMAC_SHA256, &guard.cookie.key.0);
        let scope = [host, &provider, &guard.client_id].join("\n");
        let key = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, scope.as_bytes()).as_ref());
        let prefix = if guard.cookie.is_prefixed && is_secure { HOST_PREFIX } else { "" };
        Self { name: format!("{prefix}{}", guard.cookie.name).into(), key: Rc::new(key), is_secure }
    }

    /// A value that only holders of the key can derive from `data`, and that differs by `purpose`.
    pub(super) fn derive(&self, purpose: &str, data: &[u8]) -> [u8; 32] {
        let tag = hmac::sign(&self.key, &[purpose.as_bytes(), b"\n", data].concat());
        tag.as_ref().try_into().unwrap_or_else(|_| random::bytes())
    }

    /// Encrypts and authenticates `plain`. Any client can have a login's cookie made, so each
    /// message has a key of its own, and no number of messages wears out a key's nonces.
    pub(super) fn seal(&self, purpose: &str, mut plain: Vec<u8>) -> Option<String> {
        let (salt, nonce) = (random::bytes::<SALT>(), Nonce::assume_unique_for_key([0; 12]));
        self.cipher(purpose, &salt)?
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut plain)
            .ok()?;
        Some(BASE64_URL_SAFE_NO_PAD.encode([&salt[..], &plain].concat()))
    }

    pub(super) fn open(&self, purpose: &str, text: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (salt, sealed) = bytes.split_at_mut_checked(SALT)?;
        let nonce = Nonce::assume_unique_for_key([0; 12]);
        Some(self.cipher(purpose, salt)?.open_in_place(nonce, Aad::empty(), sealed).ok()?.to_vec())
    }

    fn cipher(&self, purpose: &str, salt: &[u8]) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, &self.derive(purpose, salt)).ok().map(LessSafeKey::new)
    }

    /// The guard's cookies in a request, each as the suffix of its name and its value.
    pub(super) fn own<'a>(&self, headers: &'a HeaderMap) -> Vec<(&'a str, &'a [u8])> {
        let pairs = headers.get_all(COOKIE).iter().flat_map(|line| pairs(line.as_bytes()));
        pairs.filter_map(|pair| split(&self.name, pair)).collect()
    }

    /// Sets the cookie whose name has this suffix. With `Lax`, the redirect from the provider
    /// brings it back.
    pub(super) fn set(
        &self,
        exchange: &mut Exchange,
        suffix: &str,
        value: &str,
        max_age: Duration,
    ) {
        let (name, secure) = (&self.name, if self.is_secure { "; Secure" } else { "" });
        let seconds = max_age.as_millis().div_ceil(1000);
        let line = format!(
            "{name}{suffix}={value}; Max-Age={seconds}; Path=/{secure}; HttpOnly; SameSite=Lax"
        );
        exchange.decisions.for_client.extend(line.try_into().map(|line| (SET_COOKIE, line)));
    }

    /// Deletes the request's cookies whose suffixes are `unwanted`.
    pub(super) fn delete(&self, exchange: &mut Exchange, unwanted: impl Fn(&str) -> bool) {
        /// The response's head must not grow with the number of cookies that a client makes up.
        const MAX_DELETED: usize = 32;
        let suffixes = self.own(&exchange.head.headers).into_iter().map(|(suffix, _)| suffix);
        let suffixes: Vec<_> =
            suffixes.filter(|it| unwanted(it)).take(MAX_DELETED).map(str::to_owned).collect();
        for suffix in suffixes {
            self.set(exchange, &suffix, "", Duration::ZERO);
        }
    }
}

/// Takes the guard's cookies out of the request that the backend gets, whether they were set over
/// HTTP or HTTPS.
pub(in crate::filters::auth) fn hide_cookies(exchange: &mut Exchange, guard: &OidcGuard) {
    let edited = exchange.decisions.for_backend.iter().rfind(|(name, _)| name == COOKIE);
    let line = match edited {
        Some((_, line)) => line.as_bytes().into(),
        None => fields::joined(&exchange.head.headers, &COOKIE).unwrap_or_default(),
    };
    let is_own = |pair: &[u8]| {
        let bare = pair.strip_prefix(HOST_PREFIX.as_bytes()).filter(|_| guard.cookie.is_prefixed);
        split(&guard.cookie.name, bare.unwrap_or(pair)).is_some()
    };
    let others: Vec<_> = pairs(&line).filter(|pair| !is_own(pair)).collect();
    let others = others.join(&b"; "[..]).try_into().unwrap_or(HeaderValue::from_static(""));
    exchange.decisions.for_backend.push((COOKIE, others));
}

/// The suffix of a cookie's name and its value, if it belongs to the guard whose cookie is `own`.
fn split<'a>(own: &str, pair: &'a [u8]) -> Option<(&'a str, &'a [u8])> {
    let (name, value) = fields::split_once(pair, b'=')?;
    let suffix = str::from_utf8(name).ok()?.strip_prefix(own)?;
    let is_plain = suffix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
    (is_plain && (suffix.is_empty() || suffix.starts_with('.'))).then_some((suffix, value))
}

fn pairs(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b';').map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty())
}
