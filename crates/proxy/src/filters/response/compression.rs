//! Compressing a response as it streams. Whenever the backend pauses, what has come is sent.
//!
//! The work is done in short steps, which take [turns](Turns) with the worker's other requests.
//! From level 5 on, brotli encodes a whole block in one call, which can take most of a second, so
//! its steps run on another thread.

use std::future::poll_fn;
use std::io::{self, Write};
use std::mem;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use flate2::write::GzEncoder;
use hawsepipe_routing::fields;
use hawsepipe_routing::filters::{Coding, Compression};
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, ETAG, USER_AGENT, VARY,
};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Version};
use http_body::{Body, Frame};

use crate::backend::{Content, Failure, FrameSource};
use crate::exchange::Exchange;
use crate::pressure::{self, Level};
use crate::worker::turns::Turns;

/// A window of 512 KiB, as in nginx's module.
const BROTLI_WINDOW_BITS: u32 = 19;
/// Roughly what an encoder holds: gzip's takes less, and brotli's more at its high levels.
const ENCODER_SIZE: usize = 1 << 20;

pub(crate) fn apply(
    exchange: &mut Exchange,
    ways: &[Compression],
    head: &mut Parts,
    content: Content,
) -> Content {
    let Some(effort) = negotiate(exchange, ways, head) else { return content };
    pressure::note_growth(ENCODER_SIZE);
    note_new_coding(head);
    Content::from_frames(Compressed {
        source: Some(content.counted(&mut exchange.record.unchanged_length)),
        input: Bytes::new(),
        effort,
        encoder: None,
        is_flushed: true,
        trailers: None,
        turns: Rc::clone(&exchange.connection.worker.turns),
        host: Arc::clone(&exchange.host.name),
    })
}

/// Changes the headers that describe the bytes of a body, and not its meaning.
pub(super) fn note_new_coding(head: &mut Parts) {
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(ACCEPT_RANGES);
    if let Some(tag) = head.headers.remove(ETAG) {
        let weak = if tag.as_bytes().starts_with(b"W/") {
            Ok(tag)
        } else {
            [b"W/", tag.as_bytes()].concat().try_into()
        };
        head.headers.extend(weak.ok().map(|tag| (ETAG, tag)));
    }
}

fn negotiate(exchange: &Exchange, ways: &[Compression], head: &mut Parts) -> Option<Effort> {
    let request = &exchange.head;
    if !matches!(head.status.as_u16(), 200 | 403 | 404)
        || request.method == Method::HEAD
        || head.headers.get(CONTENT_ENCODING).is_some_and(|coding| !coding.is_empty())
    {
        return None;
    }
    let length = head
        .headers
        .get(CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    let fits = |way: &&Compression| {
        way.types.cover(&head.headers)
            && length.is_none_or(|length| length >= way.min_length.max(1))
    };
    ways.iter().find(fits)?;
    let agent = request.headers.get(USER_AGENT).map_or(&[][..], HeaderValue::as_bytes);
    let chosen = ways.iter().filter(fits).find(|way| {
        request.version != Version::HTTP_10
            && !Level::Shed.is_reached()
            && accepts(&request.headers, name(way.coding))
            && way
                .except_agents
                .as_ref()
                .is_none_or(|agents| agents.is_match(agent, &exchange.searches) == Ok(false))
    });
    let varies = fields::joined(&head.headers, &VARY).unwrap_or_default();
    if !fields::items(&varies).any(|name| name.eq_ignore_ascii_case(b"accept-encoding")) {
        head.headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
    let Compression { coding, level, .. } = *chosen?;
    head.headers.insert(CONTENT_ENCODING, HeaderValue::from_static(name(coding)));
    Some(Effort { coding, level })
}

fn name(coding: Coding) -> &'static str {
    match coding {
        Coding::Brotli => "br",
        Coding::Gzip => "gzip",
    }
}

pub(super) fn accepts(headers: &HeaderMap, coding: &str) -> bool {
    let is_zero = |weight: &[u8]| weight.trim_ascii().iter().all(|byte| b"0.".contains(byte));
    fields::items(&fields::joined(headers, &ACCEPT_ENCODING).unwrap_or_default()).any(|item| {
        let (name, parameter) = fields::split_once(item, b';').unwrap_or((item, b""));
        name.trim_ascii().eq_ignore_ascii_case(coding.as_bytes())
            && !fields::value_of(parameter, "q").is_some_and(is_zero)
    })
}

/// A coding at one of its levels.
#[derive(Clone, Copy)]
struct Effort {
    coding: Coding,
    level: u32,
}

impl Effort {
    fn is_offloaded(self) -> bool {
        matches!(self.coding, Coding::Brotli) && self.level >= 5
    }

    /// The input of one step. At its high levels, gzip is a hundred times slower on the worst input
    /// than on text.
    fn step_bytes(self) -> usize {
        match (self.coding, self.level) {
            (Coding::Gzip, 7..) => 2 * 1024,
            (Coding::Gzip, 4..) => 8 * 1024,
            _ => 32 * 1024,
        }
    }

    fn encoder(self) -> Encoder {
        let Self { coding, level } = self;
        match coding {
            Coding::Gzip => {
                Encoder::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::new(level)).into())
            }
            Coding::Brotli => Encoder::Brotli(
                brotli::CompressorWriter::new(Vec::new(), 4096, level, BROTLI_WINDOW_BITS).into(),
            ),
        }
    }
}

/// What an encoder does next.
enum Step {
    Write(Bytes),
    Flush,
    Finish,
}

enum Encoder {
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Brotli(Box<brotli::CompressorWriter<Vec<u8>>>),
}

impl Encoder {
    /// Gives the encoder back unless it has finished, and its output so far.
    fn run(mut self, step: Step) -> io::Result<(Option<Self>, Vec<u8>)> {
        match step {
            Step::Write(data) => self.input().write_all(&data)?,
            Step::Flush => self.input().flush()?,
            Step::Finish => return Ok((None, self.finish()?)),
        }
        let output = self.take_output();
        Ok((Some(self), output))
    }

    fn input(&mut self) -> &mut dyn Write {
        match self {
            Self::Gzip(encoder) => encoder,
            Self::Brotli(encoder) => encoder,
        }
    }

    fn take_output(&mut self) -> Vec<u8> {
        mem::take(match self {
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Brotli(encoder) => encoder.get_mut(),
        })
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Brotli(encoder) => Ok(encoder.into_inner()),
        }
    }
}

struct Compressed {
    /// `None` once it has ended.
    source: Option<Content>,
    /// What has been read from the source and not yet compressed.
    input: Bytes,
    effort: Effort,
    /// The first step makes it, since that is costly too.
    encoder: Option<Encoder>,
    is_flushed: bool,
    trailers: Option<Frame<Bytes>>,
    turns: Rc<Turns>,
    host: Arc<str>,
}

impl FrameSource for Compressed {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, Failure> {
        while let Some(step) = self.next_step().await? {
            let (effort, encoder) = (self.effort, self.encoder.take());
            let work = move || encoder.unwrap_or_else(|| effort.encoder()).run(step);
            let outcome = if effort.is_offloaded() {
                let outcome = self.turns.offload(&self.host, work).await;
                outcome.unwrap_or_else(|| Err(io::Error::other("the encoder panicked")))
            } else {
                self.turns.run(&self.host, work).await
            };
            let (encoder, output) = outcome.map_err(|error| Failure::Broken(error.into()))?;
            self.encoder = encoder;
            if !output.is_empty() {
                return Ok(Some(Frame::data(output.into())));
            }
        }
        Ok(self.trailers.take())
    }
}

impl Compressed {
    async fn next_step(&mut self) -> Result<Option<Step>, Failure> {
        while self.input.is_empty() {
            let Some(source) = &mut self.source else { return Ok(None) };
            let polled = poll_fn(|cx| match Pin::new(&mut *source).poll_frame(cx) {
                Poll::Pending if self.is_flushed => Poll::Pending,
                polled => Poll::Ready(polled),
            });
            let Poll::Ready(frame) = polled.await else {
                self.is_flushed = true;
                return Ok(Some(Step::Flush));
            };
            match frame.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.input = data,
                end => {
                    (self.source, self.trailers) = (None, end.and_then(Result::err));
                    return Ok(Some(Step::Finish));
                }
            }
        }
        self.is_flushed = false;
        let length = self.input.len().min(self.effort.step_bytes());
        Ok(Some(Step::Write(self.input.split_to(length))))
    }
}
