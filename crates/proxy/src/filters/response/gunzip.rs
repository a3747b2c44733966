//! Inflating a gzip response as it streams, for a client that does not accept gzip.
//!
//! A small input can inflate to a thousand times its size. So the work is done in short steps, which
//! take [turns](Turns) with the worker's other requests, and only as fast as the client reads.

use std::io::{self, Write};
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use http::response::Parts;
use http::{Method, StatusCode};
use http_body::Frame;
use http_body_util::BodyExt;

use super::compression::{accepts, note_new_coding};
use crate::backend::{Content, Failure, FrameSource};
use crate::exchange::Exchange;
use crate::worker::turns::Turns;

/// This much input gives at most about 256 KiB.
const PIECE: usize = 256;
/// A step ends when it has read or written this much.
const STEP: usize = 16 * 1024;

pub(super) fn apply(exchange: &mut Exchange, head: &mut Parts, content: Content) -> Content {
    let mut codings = head.headers.get_all(CONTENT_ENCODING).iter();
    let is_gzip = codings.next().is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"))
        && codings.next().is_none();
    // A range of a gzip stream cannot be inflated by itself.
    if !is_gzip
        || head.status == StatusCode::PARTIAL_CONTENT
        || accepts(&exchange.head.headers, "gzip")
    {
        return content;
    }
    head.headers.remove(CONTENT_ENCODING);
    note_new_coding(head);
    if exchange.head.method == Method::HEAD || matches!(head.status.as_u16(), 101 | 204 | 304) {
        return content;
    }
    Content::from_frames(Inflated {
        source: Some(content.counted(&mut exchange.record.unchanged_length)),
        input: Bytes::new(),
        decoder: None,
        trailers: None,
        turns: Rc::clone(&exchange.connection.worker.turns),
        host: Arc::clone(&exchange.host.name),
    })
}

type Decoder = MultiGzDecoder<Vec<u8>>;

struct Inflated {
    /// `None` once it has ended.
    source: Option<Content>,
    /// What has been read from the source and not yet inflated.
    input: Bytes,
    /// The first byte makes it, so that an empty body is no error.
    decoder: Option<Decoder>,
    trailers: Option<Frame<Bytes>>,
    turns: Rc<Turns>,
    host: Arc<str>,
}

impl FrameSource for Inflated {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, Failure> {
        while let Some(source) = &mut self.source {
            let output = if self.input.is_empty() {
                match source.frame().await.transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) => {
                        self.input = data;
                        continue;
                    }
                    end => (self.source, self.trailers) = (None, end.and_then(Result::err)),
                }
                self.decoder.take().map_or(Ok(Vec::new()), Decoder::finish)
            } else {
                let decoder = self.decoder.get_or_insert_with(|| Decoder::new(Vec::new()));
                let input = &mut self.input;
                self.turns.run(&self.host, || step(decoder, input)).await
            };
            let output = output.map_err(|error| Failure::Broken(error.into()))?;
            if !output.is_empty() {
                return Ok(Some(Frame::data(output.into())));
            }
        }
        Ok(self.trailers.take())
    }
}

/// Inflates the start of `input`, and takes that off.
fn step(decoder: &mut Decoder, input: &mut Bytes) -> io::Result<Vec<u8>> {
    for _ in 0..STEP / PIECE {
        if input.is_empty() || decoder.get_ref().len() >= STEP {
            break;
        }
        decoder.write_all(&input.split_to(input.len().min(PIECE)))?;
    }
    decoder.flush()?;
    Ok(mem::take(decoder.get_mut()))
}
