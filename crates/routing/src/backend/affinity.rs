//! Sticky sessions: keeping a client on one endpoint by a cookie.
//!
//! The cookie's value is ingress-nginx's `KEY|TAG`, so sessions survive a migration from it.
//! Nothing is stored: the key leads to the endpoint, and the tag tells a canary's cookie from its
//! primary's.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use md5::{Digest, Md5};

use crate::fields;

/// The sticky session settings of one rule for one backend.
#[derive(Debug)]
pub struct StickySession {
    /// What the cookie looks like.
    pub cookie: Arc<Cookie>,
    /// The cookie's Path; `None` if the rule honours cookies but sets none.
    pub path: Option<Arc<str>>,
    /// The `TAG` in the cookie's value, which identifies the backend.
    pub tag: String,
}

/// An affinity cookie.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is an option of its own")]
pub struct Cookie {
    /// Its name.
    pub name: Box<str>,
    /// The key names one endpoint, so the session stays there when endpoints are added. Otherwise
    /// the key is looked up on the consistent hash ring.
    pub persistent: bool,
    /// A retry picks another endpoint.
    pub change_on_failure: bool,
    /// Its Path, if that is not the rule's path.
    pub path: Option<Arc<str>>,
    /// Its Domain.
    pub domain: Option<String>,
    /// Its Max-Age.
    pub max_age: Option<Duration>,
    /// Its Expires, counted from now.
    pub expires: Option<Duration>,
    /// It is Secure on plain connections too.
    pub secure: bool,
    /// Its SameSite.
    pub same_site: Option<&'static str>,
    /// `SameSite=None` is left out for old browsers that mishandle it.
    pub spares_old_browsers: bool,
    /// With this, the cookie is that of nginx's `sticky`: its value is the endpoint's
    /// [`address_key`], and it has only `expires` and these attributes, each after a `; `.
    pub own_attributes: Option<Box<str>>,
}

impl Cookie {
    /// The cookie of nginx's `sticky`, so that sessions survive a migration from F5's controller.
    pub fn of_address(name: &str, expires: Option<Duration>, attributes: &str) -> Self {
        Self {
            name: name.into(),
            persistent: true,
            change_on_failure: true,
            path: None,
            domain: None,
            max_age: None,
            expires,
            secure: false,
            same_site: None,
            spares_old_browsers: false,
            own_attributes: Some(attributes.into()),
        }
    }

    /// Whether a session stays with its endpoint even while that is ejected.
    pub fn is_pinned(&self) -> bool {
        self.persistent && !self.change_on_failure
    }
}

impl StickySession {
    /// The affinity to the backend called `backend`.
    pub fn new(cookie: Arc<Cookie>, path: Option<Arc<str>>, backend: &str) -> Self {
        Self { cookie, path, tag: md5_hex(&(md5_hex(backend) + backend)) }
    }

    /// The key in a request's cookie.
    pub fn key<'a>(&self, headers: &'a HeaderMap) -> Option<&'a [u8]> {
        self.parts(headers)?.next().filter(|key| !key.is_empty())
    }

    /// Whether a request's cookie was set for this backend.
    pub fn claims(&self, headers: &HeaderMap) -> bool {
        self.parts(headers).and_then(|mut parts| parts.nth(1)) == Some(self.tag.as_bytes())
    }

    fn parts<'a>(
        &self,
        headers: &'a HeaderMap,
    ) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
        Some(fields::cookie(headers, &self.cookie.name)?.split(|&byte| byte == b'|'))
    }
}

/// The key that names an endpoint in a persistent cookie.
pub fn persistent_key(backend: &str, address: SocketAddr) -> String {
    md5_hex(&format!("{backend}{address}"))
}

/// The key that names an endpoint in the cookie of nginx's `sticky`.
pub fn address_key(address: SocketAddr) -> String {
    md5_hex(&address.to_string())
}

/// The MD5 of `text`, in lower-case hex.
pub fn md5_hex(text: &str) -> String {
    const_hex::encode(Md5::digest(text))
}
