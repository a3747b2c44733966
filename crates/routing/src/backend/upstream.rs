//! How requests reach a backend: the protocol, TLS, timeouts and retries.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::{Backend, Balance};
use crate::template::Template;
use crate::tls::BackendTls;

/// A backend, and how one rule talks to it.
#[derive(Debug, Clone)]
pub struct Upstream {
    /// The endpoints.
    pub backend: Arc<Backend>,
    /// How an endpoint is picked.
    pub balance: Balance,
    /// What is spoken to it.
    pub protocol: Protocol,
    /// When TLS is used.
    pub encryption: Encryption,
    /// Verification, SNI and the proxy's own certificate. Without this, TLS only encrypts.
    pub tls: Option<Arc<BackendTls>>,
}

impl From<Arc<Backend>> for Upstream {
    /// Plain HTTP/1, round robin.
    fn from(backend: Arc<Backend>) -> Self {
        Self {
            backend,
            balance: Balance::RoundRobin,
            protocol: Protocol::Http1,
            encryption: Encryption::Never,
            tls: None,
        }
    }
}

/// What is spoken to a backend.
#[derive(Debug, Clone)]
pub enum Protocol {
    /// HTTP/1.
    Http1,
    /// HTTP/2, with prior knowledge if there is no TLS.
    Http2,
    /// FastCGI, in the role of a responder.
    FastCgi(Arc<FastCgi>),
}

/// When connections to a backend use TLS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encryption {
    /// Never.
    Never,
    /// Always.
    Always,
    /// If the client's connection does.
    LikeClient,
}

/// What a FastCGI backend is told beside the standard parameters.
#[derive(Debug)]
pub struct FastCgi {
    /// Appended to a script name that ends in `/`.
    pub index: String,
    /// Further parameters.
    pub parameters: Vec<(String, Template)>,
}

/// How long a backend may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeouts {
    /// To accept a connection and finish its TLS handshake.
    pub connect: Duration,
    /// Between two writes to it.
    pub send: Duration,
    /// Between two reads from it.
    pub read: Duration,
    /// For a whole attempt, with the response's body.
    pub total: Option<Duration>,
}

impl Timeouts {
    /// These timeouts, for an attempt that has only `left` to go.
    #[must_use]
    pub fn within(self, left: Duration) -> Self {
        let total = self.total.map_or(left, |total| total.min(left));
        Self { connect: self.connect.min(total), total: Some(total), ..self }
    }
}

/// When another attempt is made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Retry {
    /// The outcomes that are retried.
    pub on: RetryOn,
    /// Attempts including the first; zero derives the limit from the number of endpoints.
    pub tries: u32,
    /// No attempt starts later than this after the first.
    pub within: Option<Duration>,
    /// The pause before each further attempt.
    pub backoff: Duration,
}

/// The outcomes that are retried.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "a set of independent conditions")]
pub struct RetryOn {
    /// A refused, reset or closed connection.
    pub error: bool,
    /// A timeout before the response's head.
    pub timeout: bool,
    /// A response that is not HTTP.
    pub invalid_head: bool,
    /// Responses with these statuses.
    pub statuses: Vec<StatusCode>,
    /// POST, PATCH and LOCK are retried even after they were sent.
    pub non_idempotent: bool,
}
