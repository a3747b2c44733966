//! Keeping the request head that hyper is parsing, since hyper may consume a head and then refuse it.
//!
//! hyper reads ahead, so the recorder follows the messages to know where the next head starts. It
//! decides nothing about their framing: hyper says what body each head has, and a head is given out
//! only if it agrees with what is left in hyper's own buffer.
//!
//! A request without a body costs one copy of its head. Later reads of a body are not copied.

use std::rc::Rc;

use crate::spelling::{Spelling, after_head};

/// The bytes that hyper has read of the requests that it has yet to accept.
#[derive(Default)]
pub(crate) struct Recorder {
    bytes: Vec<u8>,
    /// What comes before this position belongs to earlier requests.
    start: usize,
    /// The names in the head that hyper accepted last.
    spelling: Rc<Spelling>,
    /// The body that the next read continues.
    body: Option<Body>,
}

/// A position in a body. The grammar is not checked: hyper closes the connection if it is broken.
#[derive(Clone, Copy)]
enum Body {
    /// This many bytes end the message.
    Rest(u64),
    /// In a chunk's size, with the value of the digits so far.
    Size(u64),
    /// Between a chunk's size and the end of that line.
    Extension(u64),
    /// This many bytes end the chunk, with its line end.
    Chunk(u64),
    TrailerStart,
    Trailer,
    /// At the LF that ends a trailer field.
    TrailerEnd,
}

impl Recorder {
    /// Takes the bytes of one of hyper's reads.
    pub(crate) fn read(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(skip_body(&mut self.body, bytes));
    }

    /// Notes that hyper has accepted a head, and gives the spelling of its names. Its body has this
    /// length, or else comes in chunks.
    pub(crate) fn accept(&mut self, length: Option<u64>) -> Rc<Spelling> {
        let head = self.bytes.get(self.start..).unwrap_or_default();
        let ahead = Spelling::update(&mut self.spelling, head);
        self.body = (length != Some(0)).then(|| length.map_or(Body::Size(0), Body::Rest));
        self.start = self.bytes.len() - skip_body(&mut self.body, ahead.unwrap_or_default()).len();
        Rc::clone(&self.spelling)
    }

    /// The head that hyper has refused and all that it has read beyond. `unused` is what hyper's
    /// buffer still holds: the same with or without the head, and without leading line ends.
    pub(crate) fn refused(&self, unused: &[u8]) -> Option<&[u8]> {
        let bytes = self.bytes.get(self.start..).filter(|_| self.body.is_none())?;
        let is_unused = |bytes: &[u8]| skip_line_ends(bytes) == unused;
        (is_unused(bytes) || after_head(bytes).is_some_and(is_unused)).then_some(bytes)
    }
}

fn skip_line_ends(mut bytes: &[u8]) -> &[u8] {
    while let [b'\r' | b'\n', rest @ ..] = bytes {
        bytes = rest;
    }
    bytes
}

/// Moves `body` on through `bytes`, and gives what follows its end.
fn skip_body<'a>(body: &mut Option<Body>, mut bytes: &'a [u8]) -> &'a [u8] {
    while let (Some(position), Some(&byte)) = (*body, bytes.first()) {
        let step = match position {
            Body::Rest(left) | Body::Chunk(left) => left.min(bytes.len() as u64),
            _ => 1,
        };
        bytes = bytes.get(usize::try_from(step).unwrap_or(usize::MAX)..).unwrap_or_default();
        *body = match (position, byte) {
            (Body::Rest(left), _) => (left > step).then(|| Body::Rest(left - step)),
            (Body::Chunk(left), _) if left > step => Some(Body::Chunk(left - step)),
            (Body::Chunk(_), _) => Some(Body::Size(0)),
            (Body::Size(size), _) => Some(match char::from(byte).to_digit(16) {
                Some(digit) => Body::Size(size.saturating_mul(16).saturating_add(digit.into())),
                None => Body::Extension(size),
            }),
            (Body::Extension(0), b'\n') | (Body::TrailerEnd, _) => Some(Body::TrailerStart),
            (Body::Extension(size), b'\n') => Some(Body::Chunk(size.saturating_add(2))),
            (Body::Extension(_), _) => Some(position),
            (Body::TrailerStart, b'\r') => Some(Body::Rest(1)),
            (Body::Trailer, b'\r') => Some(Body::TrailerEnd),
            (Body::TrailerStart | Body::Trailer, _) => Some(Body::Trailer),
        };
    }
    bytes
}
