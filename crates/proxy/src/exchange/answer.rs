//! The responses that the proxy makes itself.

use bytes::Bytes;
use hawsepipe_routing::matching::TooCostly;
use hawsepipe_routing::reason::Reason;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use hyper::ext::ReasonPhrase;

use super::page::{self, Detail};
use crate::backend::{Content, Failure};
use crate::body::BodyFault;
use crate::headers::has_no_content;
use crate::repair::HeadFault;

/// nginx's status for closing the connection without an answer.
const HANG_UP: u16 = 444;

/// A response of the proxy's own, which ends a request before a backend answers it.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) reason: Reason,
    headers: Vec<(HeaderName, HeaderValue)>,
    /// `None` stands for a short page that names the status.
    body: Option<Bytes>,
    /// The cause that the page names besides.
    pub(crate) detail: Option<Detail>,
    pub(crate) closes: bool,
    /// What the error log adds to the reason.
    pub(super) cause: Option<Box<Cause>>,
}

/// What went wrong, where a [`Reason`] stands for several things.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Backend(Failure),
    #[error(transparent)]
    Head(HeadFault),
    #[error(transparent)]
    Body(BodyFault),
    #[error("{0}")]
    Other(String),
}

impl Answer {
    /// A short page that names the status.
    pub(crate) fn new(status: StatusCode, reason: Reason) -> Self {
        let headers = Vec::new();
        Self { status, reason, headers, body: None, detail: None, closes: false, cause: None }
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause: Some(Box::new(cause)), ..self }
    }

    pub(crate) fn text(status: StatusCode, text: impl Into<Bytes>, reason: Reason) -> Self {
        Self { body: Some(text.into()), ..Self::new(status, reason) }
    }

    /// A location with a byte that no header may hold gives 400.
    pub(crate) fn redirect(status: StatusCode, location: Vec<u8>, reason: Reason) -> Self {
        match HeaderValue::try_from(location) {
            Ok(location) => Self::new(status, reason).with(LOCATION, location),
            Err(_) => Self::bad_request(),
        }
    }

    pub(crate) fn bad_request() -> Self {
        Self::new(StatusCode::BAD_REQUEST, Reason::BadRequest)
    }

    /// A 400 whose page names its cause.
    pub(crate) fn detailed(detail: Detail, reason: Reason) -> Self {
        Self { detail: Some(detail), ..Self::new(StatusCode::BAD_REQUEST, reason) }
    }

    pub(crate) fn with(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// An HTTP/1 connection ends after this answer.
    pub(crate) fn closing(self) -> Self {
        Self { closes: true, ..self }
    }

    /// Whether this asks for credentials.
    pub(crate) fn is_challenge(&self) -> bool {
        self.error() == Some(StatusCode::UNAUTHORIZED)
    }

    pub(crate) fn challenges(&self) -> impl Iterator<Item = &HeaderValue> {
        self.headers.iter().filter(|(name, _)| name == WWW_AUTHENTICATE).map(|(_, value)| value)
    }

    /// Whether this denies access (401 or 403), as opposed to reporting a failure.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    pub(crate) fn location(&self) -> Option<String> {
        let (_, value) = self.headers.iter().find(|(name, _)| name == LOCATION)?;
        Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
    }

    /// The status, unless the answer has a text of its own.
    pub(crate) fn error(&self) -> Option<StatusCode> {
        self.body.is_none().then_some(self.status)
    }

    /// Whether the client is to get no response at all.
    pub(crate) fn hangs_up(&self) -> bool {
        self.error().is_some_and(|status| status.as_u16() == HANG_UP)
    }

    /// `default_type` is the Content-Type of a text that has none.
    pub(crate) fn into_response(self, default_type: &HeaderValue) -> Response<Content> {
        let kind = if self.body.is_some() {
            default_type.clone()
        } else {
            HeaderValue::from_static("text/html")
        };
        let body = self.body.unwrap_or_else(|| page::html(self.status, self.detail));
        let length = body.len();
        let mut response = Response::new(Content::Whole(body));
        *response.status_mut() = self.status;
        if let Some(phrase) = page::reason_phrase(self.status) {
            response.extensions_mut().insert(ReasonPhrase::from_static(phrase.as_bytes()));
        }
        let headers = response.headers_mut();
        for (name, value) in self.headers {
            headers.append(name, value);
        }
        if !has_no_content(self.status) {
            headers.entry(CONTENT_TYPE).or_insert(kind);
            headers.insert(CONTENT_LENGTH, length.into());
        }
        if self.closes {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

impl From<TooCostly> for Answer {
    fn from(_: TooCostly) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Reason::TooCostly)
    }
}

impl From<HeadFault> for Answer {
    fn from(fault: HeadFault) -> Self {
        let reason = Reason::BadRequest;
        let answer = match fault {
            HeadFault::Malformed => Self::bad_request(),
            HeadFault::LongStartLine => Self::new(StatusCode::URI_TOO_LONG, reason),
            HeadFault::TooLarge => Self::detailed(Detail::HeadTooLarge, reason),
            HeadFault::Version => Self::new(StatusCode::HTTP_VERSION_NOT_SUPPORTED, reason),
        };
        answer.because(Cause::Head(fault))
    }
}

impl From<BodyFault> for Answer {
    fn from(fault: BodyFault) -> Self {
        let reason = match fault {
            BodyFault::TooLarge => Reason::BodyTooLarge,
            BodyFault::NotGrpc => Reason::Firewall,
            _ => Reason::BadBody,
        };
        Self::new(fault.status(), reason).because(Cause::Body(fault)).closing()
    }
}

impl From<Failure> for Answer {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Client(fault) => fault.into(),
            // The client's connection may be what is scarce.
            Failure::Overloaded => Self::new(failure.status(), Reason::BackendOverloaded).closing(),
            failure => {
                Self::new(failure.status(), Reason::BackendFailed).because(Cause::Backend(failure))
            }
        }
    }
}
