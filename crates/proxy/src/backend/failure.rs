//! Why an attempt failed, and the one place where that becomes a status.

use std::error::Error;
use std::io;

use http::StatusCode;

use crate::body::BodyFault;

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Nothing was sent: the backend holds its share of connections or descriptors.
    #[error("it has too many requests in flight")]
    Overloaded,
    /// Nothing was sent.
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    /// Nothing was sent.
    #[error("connecting timed out")]
    ConnectTimeout,
    /// An HTTP/2 backend says that it did nothing with the request.
    #[error("the stream was refused")]
    Declined,
    /// The backend may have acted on the request. That also holds for all later variants.
    #[error("a pooled connection was closed as it was used: {0}")]
    Stale(Cause),
    #[error("the connection broke: {0}")]
    Broken(Cause),
    #[error("sending timed out")]
    SendTimeout,
    #[error("reading timed out")]
    ReadTimeout,
    #[error("the route's timeout has passed")]
    Deadline {
        /// The backend had the whole request, so the client is not to blame.
        was_sent: bool,
    },
    #[error("the response is not valid: {0}")]
    InvalidHead(Cause),
    #[error(transparent)]
    Client(BodyFault),
}

impl Failure {
    /// What an error of hyper's before the response's head means.
    pub(crate) fn of(error: hyper::Error, was_reused: bool) -> Self {
        let http2 = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
        // RFC 9113 section 8.7. h2 reports a GOAWAY only to streams that the peer did not process.
        let is_declined = |error: &h2::Error| {
            error.is_remote()
                && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
        };
        match http2 {
            Some(error) if is_declined(error) => Self::Declined,
            Some(error) if !error.is_io() => Self::Broken(error.to_string().into()),
            _ if error.is_parse() => Self::InvalidHead(error.into()),
            _ if was_reused => Self::Stale(error.into()),
            _ => Self::Broken(error.into()),
        }
    }

    /// Whether the endpoint, or the network in its place, has refused the connection.
    pub(crate) fn is_refusal(&self) -> bool {
        use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
        matches!(self, Self::Connect(error)
            if matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable))
    }

    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Client(fault) => fault.status(),
            Self::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            Self::ConnectTimeout
            | Self::SendTimeout
            | Self::ReadTimeout
            | Self::Deadline { .. } => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::BAD_GATEWAY,
        }
    }
}
