//! Mirroring: sending a copy of each request elsewhere.

use crate::backend::Upstream;
use crate::egress::SubrequestUrl;
use crate::template::Template;

/// Where copies of requests go.
#[derive(Debug, Clone)]
pub struct Mirror {
    /// Where they go.
    pub url: SubrequestUrl,
    /// The copy's Host, if that is not the URL's.
    pub host: Option<Template>,
    /// The copy has the body.
    pub with_body: bool,
}

/// A backend that gets copies of some requests, as the rule's own backend gets them.
#[derive(Debug)]
pub struct BackendMirror {
    /// Where the copies go.
    pub upstream: Upstream,
    /// The share of requests that is copied, from 0 to 1.
    pub share: f64,
}
