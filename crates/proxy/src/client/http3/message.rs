//! The rules for messages that h3 leaves to its user (RFC 9114 sections 4.1.2 and 4.2). Without
//! them, a request could smuggle another to an HTTP/1 backend.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::header::{CONTENT_LENGTH, DATE, TE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use http_body::{Body, Frame, SizeHint};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;

use super::halves::Receiver;
use crate::body::BodyFault;
use crate::headers;

/// A request breaks those rules.
pub(super) struct Malformed;

fn is_connection_specific(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection" | "keep-alive" | "proxy-connection" | "transfer-encoding" | "upgrade"
    )
}

/// Checks a request's fields, and gives the length that they declare.
pub(super) fn check_request(head: &Parts) -> Result<Option<u64>, Malformed> {
    let fields = &head.headers;
    if (head.uri.scheme().is_none() && head.method != Method::CONNECT)
        || fields.keys().any(is_connection_specific)
        || fields.get_all(TE).iter().any(|value| value != "trailers")
    {
        return Err(Malformed);
    }
    let mut lengths = fields.get_all(CONTENT_LENGTH).iter();
    let Some(length) = lengths.next() else { return Ok(None) };
    if lengths.any(|other| other != length) || !length.as_bytes().iter().all(u8::is_ascii_digit) {
        return Err(Malformed);
    }
    length.to_str().ok().and_then(|digits| digits.parse().ok()).map(Some).ok_or(Malformed)
}

/// Removes the fields that would make a client reject a response's head or trailers.
pub(super) fn remove_forbidden(fields: &mut HeaderMap) {
    headers::remove_where(fields, |name| is_connection_specific(name) || name == TE);
}

/// Adds the fields that hyper adds for the other versions.
pub(super) fn complete_response(fields: &mut HeaderMap, body: &impl Body) {
    if let Some(length) = body.size_hint().exact().filter(|_| !body.is_end_stream()) {
        fields.entry(CONTENT_LENGTH).or_insert_with(|| length.into());
    }
    if !fields.contains_key(DATE)
        && let Ok(now) = DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now())
        && let Ok(now) = HeaderValue::try_from(now)
    {
        fields.insert(DATE, now);
    }
}

/// What follows a request's head. It fails unless it has the declared length.
pub(super) struct Incoming {
    stream: h3::server::RequestStream<Receiver, Bytes>,
    /// What has yet to come of the declared length.
    left: Option<u64>,
    stage: Stage,
    peeked: Option<Frame<Bytes>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Data,
    Trailers,
    Ended,
    Failed,
}

impl Incoming {
    pub(super) fn new(
        stream: h3::server::RequestStream<Receiver, Bytes>,
        length: Option<u64>,
    ) -> Self {
        Self { stream, left: length, stage: Stage::Data, peeked: None }
    }

    /// Reads ahead. HTTP/3 does not say in a head whether a body follows.
    pub(super) fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyFault>> {
        if self.peeked.is_none() {
            let next = ready!(self.poll_next(cx));
            self.peeked = next.inspect_err(|_| self.stage = Stage::Failed)?;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>, BodyFault>> {
        if self.stage == Stage::Data {
            let data = ready!(self.stream.poll_recv_data(cx)).or(Err(BodyFault::Broken))?;
            if let Some(data) = data.map(|mut data| data.copy_to_bytes(data.remaining())) {
                if let Some(left) = &mut self.left {
                    *left = left.checked_sub(data.len() as u64).ok_or(BodyFault::Broken)?;
                }
                return Poll::Ready(Ok(Some(Frame::data(data))));
            }
            self.stage = if self.left.unwrap_or(0) == 0 { Stage::Trailers } else { Stage::Failed };
        }
        Poll::Ready(match self.stage {
            Stage::Trailers => {
                let trailers = ready!(self.stream.poll_recv_trailers(cx));
                self.stage = Stage::Ended;
                trailers.map(|it| it.map(Frame::trailers)).or(Err(BodyFault::Broken))
            }
            Stage::Ended => Ok(None),
            Stage::Data | Stage::Failed => Err(BodyFault::Broken),
        })
    }
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = BodyFault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyFault>>> {
        ready!(self.poll_peek(cx))?;
        Poll::Ready(self.peeked.take().map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.stage == Stage::Ended && self.peeked.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let peeked = self.peeked.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.left.map_or_else(SizeHint::new, |left| SizeHint::with_exact(left + peeked as u64))
    }
}
