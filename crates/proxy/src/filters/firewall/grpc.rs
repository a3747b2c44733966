//! gRPC calls, whose bodies the firewall cannot wait for.
//!
//! The client chooses the `Content-Type`, and a backend may read the body as something else. So what
//! is passed on uninspected must really be a sequence of gRPC's length-prefixed messages.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hawsepipe_routing::backend::{Protocol, Upstream};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Version};
use http_body::{Body, Frame, SizeHint};

use crate::body::{BodyFault, ClientBody};
use crate::exchange::Exchange;

/// Whether the request is a call that may go on without end. Those of gRPC-Web never do.
pub(super) fn is_stream(exchange: &Exchange) -> bool {
    let head = &exchange.head;
    let mut kinds = head.headers.get_all(CONTENT_TYPE).iter().map(HeaderValue::as_bytes);
    // Of several types, a backend may take another than the first.
    let (Some(kind), None) = (kinds.next(), kinds.next()) else { return false };
    let upstreams =
        || exchange.rule.iter().flat_map(|rule| &rule.backends.backends).map(|it| &it.upstream);
    let is_http2 = |it: &Upstream| matches!(it.protocol, Protocol::Http2);
    matches!(kind.strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
        && !kind.contains(&b',')
        && head.version >= Version::HTTP_2
        && !head.headers.contains_key(CONTENT_LENGTH)
        && upstreams().any(is_http2)
        && upstreams().all(|it| is_http2(it) || !it.backend.lists_endpoints())
}

/// `body`, which fails where it stops being a sequence of messages.
pub(super) fn only_messages(body: ClientBody) -> ClientBody {
    Box::pin(Messages { body, framing: Framing::default() })
}

struct Messages {
    body: ClientBody,
    framing: Framing,
}

/// A message's prefix is a flag for compression, and four bytes of length.
#[derive(Default)]
struct Framing {
    /// How many bytes of a prefix have come, unless it is complete.
    in_prefix: u8,
    /// The length so far while a prefix is coming, and then the bytes that are left of its message.
    length: usize,
}

impl Framing {
    /// Whether `data` can come next, and with `is_last`, whether the body can end after it.
    fn admits(&mut self, mut data: &[u8], is_last: bool) -> bool {
        while let [first, rest @ ..] = data {
            data = match self.in_prefix {
                0 if self.length > 0 => {
                    let (content, rest) = data.split_at(self.length.min(data.len()));
                    self.length -= content.len();
                    rest
                }
                0 if *first > 1 => return false,
                count => {
                    self.length =
                        if count == 0 { 0 } else { self.length << 8 | usize::from(*first) };
                    self.in_prefix = (count + 1) % 5;
                    rest
                }
            };
        }
        !is_last || (self.in_prefix == 0 && self.length == 0)
    }
}

impl Body for Messages {
    type Data = Bytes;
    type Error = BodyFault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyFault>>> {
        let frame = ready!(self.body.as_mut().poll_frame(cx)?);
        let data = frame.as_ref().and_then(Frame::data_ref);
        let is_last = data.is_none() || self.body.is_end_stream();
        let is_framed = self.framing.admits(data.map_or(&[], |data| data), is_last);
        Poll::Ready(if is_framed { frame.map(Ok) } else { Some(Err(BodyFault::NotGrpc)) })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.framing.in_prefix == 0 && self.framing.length == 0
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_messages_are_admitted_however_they_are_split() {
        let long = [&b"\x01\0\0\x01\x00"[..], &[b'x'; 256]].concat();
        for (body, is_framed) in [
            (&b"\0\0\0\0\x02ab\0\0\0\0\0"[..], true),
            (&long, true),
            (b"{\"a\": 1}", false),
            (b"\0\0\0\0\0a=attack", false),
            (b"\0{\0\"\0a\0\"", false),
            (b"\0\0", false),
        ] {
            for size in [1, 3, 1000] {
                let mut framing = Framing::default();
                let passes = body.chunks(size).all(|piece| framing.admits(piece, false));
                assert_eq!(passes && framing.admits(&[], true), is_framed, "{body:?}");
            }
        }
    }
}
