//! External authentication: a subrequest asks an auth service about each request.

use std::hash::RandomState;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, Method, StatusCode};
use lru::LruCache;

use super::Script;
use crate::backend::Backend;
use crate::cache;
use crate::egress::SubrequestUrl;
use crate::template::Template;
use crate::tls::BackendTls;

/// The responses that one cache holds.
const MAX_CACHED: usize = 8192;

/// One rule's use of an auth service.
#[derive(Debug)]
pub struct ExternalGuard {
    /// The service, which rules share.
    pub service: Arc<ExternalAuth>,
    /// TLS settings for the subrequest. Without them, TLS encrypts but verifies nothing.
    pub tls: Option<Arc<BackendTls>>,
    /// The variables that are set from its response.
    pub variables: Vec<(Arc<str>, Template)>,
}

/// An auth service, and how it is asked.
#[derive(Debug)]
pub struct ExternalAuth {
    /// Where it is.
    pub url: SubrequestUrl,
    /// Its endpoints, if they are not the addresses of the URL's host.
    pub endpoints: Option<Arc<Backend>>,
    /// The subrequest's method, if it is set.
    pub method: Option<Method>,
    /// The value of `X-Auth-Request-Redirect`.
    pub redirect: Template,
    /// Further headers of the subrequest. A later one replaces an earlier one of the same name.
    pub headers: Vec<(HeaderName, Template)>,
    /// Runs before the subrequest. If it answers, that status counts as the service's.
    pub script: Option<Arc<Script>>,
    /// The headers of the service's response that the backend gets.
    pub copied: Arc<[HeaderName]>,
    /// The client gets the service's cookies with an error response too.
    pub always_sets_cookies: bool,
    /// The cache of its responses.
    pub cache: Option<AuthCache>,
}

/// The head of an auth service's response.
#[derive(Debug)]
pub struct AuthResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
}

/// Each cached response and the time at which it expires, by a digest of host, path and key.
type Cached = LruCache<[u8; 32], (Instant, Arc<AuthResponse>), RandomState>;

/// Cached responses of an auth service.
#[derive(Debug)]
pub struct AuthCache {
    /// The cache key.
    pub key: Template,
    /// How long a response of each status is kept.
    pub lives: Vec<(StatusCode, Duration)>,
    /// The responses.
    pub responses: Mutex<Cached>,
}

impl AuthCache {
    /// An empty cache.
    pub fn new(key: Template, lives: Vec<(StatusCode, Duration)>) -> Self {
        Self { key, lives, responses: Mutex::new(cache::lru(MAX_CACHED)) }
    }
}
