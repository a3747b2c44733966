//! Checking a stream's frames before h3 sees them.
//!
//! h3 holds any frame but DATA whole, at whatever length the client declares. It takes an empty DATA
//! frame for the end of a body, panics if a stream ends within one, and reads ahead without bound
//! when frames are small. So it is given one bounded frame, or one part of a DATA frame, at a time,
//! and never an empty or unknown one.

use bytes::{Buf, Bytes, BytesMut};
use h3::error::Code;

use super::pseudo_headers;

const DATA: u64 = 0;
const HEADERS: u64 = 1;
const CANCEL_PUSH: u64 = 3;
const SETTINGS: u64 = 4;
const PUSH_PROMISE: u64 = 5;
const GOAWAY: u64 = 7;
const MAX_PUSH_ID: u64 = 13;
/// The frames of HTTP/2 that HTTP/3 lacks (RFC 9114 section 7.2.8).
const RESERVED: [u64; 4] = [2, 6, 8, 9];
const CONTROL_STREAM: u64 = 0;
const PUSH_STREAM: u64 = 1;
const MAX_SETTINGS: u64 = 4096;
const MAX_INTEGER_LENGTH: u64 = 8;

/// Follows the frames of one stream.
pub(super) struct FrameFilter {
    state: State,
    max_fields: u64,
    /// The frame that must come first has come: HEADERS, or SETTINGS on the control stream.
    has_begun: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Before the type of a unidirectional stream.
    StreamType,
    /// In a unidirectional stream that has no frames. h3 reads no more than its start.
    Unframed,
    BetweenFrames,
    /// In a frame of which this many bytes are left.
    Payload {
        left: u64,
        is_data: bool,
    },
}

/// What the bytes at the start of the input are.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Part of a message, for h3.
    Message(Bytes),
    /// Something else for h3, which a client has little reason to repeat.
    Control(Bytes),
    /// The start of a frame that is left out.
    Ignored,
    /// Too few to say.
    Incomplete,
}

/// Why a stream is read no further.
#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    /// It ends the stream with this code.
    Stream(Code),
    /// It ends the connection with this code.
    Connection(Code),
}

impl FrameFilter {
    /// For a request's stream, whose HEADERS frames may have `max_fields` bytes.
    pub(super) fn of_request(max_fields: u64) -> Self {
        Self { state: State::BetweenFrames, max_fields, has_begun: false }
    }

    pub(super) fn of_unidirectional() -> Self {
        Self { state: State::StreamType, max_fields: 0, has_begun: false }
    }

    /// Takes the next step's bytes from `input`.
    pub(super) fn next(&mut self, input: &mut BytesMut) -> Result<Step, Fault> {
        while !input.is_empty() {
            match self.state {
                State::StreamType => {
                    let Some((kind, size)) = integer(input) else { break };
                    if kind == PUSH_STREAM {
                        return Err(Fault::Connection(Code::H3_STREAM_CREATION_ERROR));
                    }
                    let is_framed = kind == CONTROL_STREAM;
                    self.state = if is_framed { State::BetweenFrames } else { State::Unframed };
                    return Ok(Step::Control(input.split_to(size).freeze()));
                }
                State::Unframed => return Ok(Step::Control(input.split().freeze())),
                State::BetweenFrames => return self.begin_frame(input),
                State::Payload { left, is_data } => {
                    let count = input.len().min(usize::try_from(left).unwrap_or(usize::MAX));
                    self.expect(left - count as u64, is_data);
                    if is_data {
                        return Ok(Step::Message(input.split_to(count).freeze()));
                    }
                    input.advance(count);
                }
            }
        }
        Ok(Step::Incomplete)
    }

    /// Checks that the stream may end with `input` unused.
    pub(super) fn end(&self, input: &[u8]) -> Result<(), Fault> {
        match self.state {
            State::StreamType | State::Unframed => Ok(()),
            State::BetweenFrames if input.is_empty() => Ok(()),
            _ => Err(Fault::Connection(Code::H3_FRAME_ERROR)),
        }
    }

    fn begin_frame(&mut self, input: &mut BytesMut) -> Result<Step, Fault> {
        let Some((kind, length, size)) = header(input) else { return Ok(Step::Incomplete) };
        let fault = |code| Err(Fault::Connection(code));
        let is_one_integer = matches!(kind, CANCEL_PUSH | GOAWAY | MAX_PUSH_ID);
        let is_request = self.max_fields > 0;
        match kind {
            _ if !is_request && !self.has_begun && kind != SETTINGS => {
                return fault(Code::H3_MISSING_SETTINGS);
            }
            _ if kind == PUSH_PROMISE || RESERVED.contains(&kind) => {
                return fault(Code::H3_FRAME_UNEXPECTED);
            }
            DATA | HEADERS if !is_request => return fault(Code::H3_FRAME_UNEXPECTED),
            HEADERS if length > self.max_fields => {
                return Err(Fault::Stream(Code::H3_EXCESSIVE_LOAD));
            }
            SETTINGS if length > MAX_SETTINGS => return fault(Code::H3_EXCESSIVE_LOAD),
            _ if is_one_integer && length > MAX_INTEGER_LENGTH => {
                return fault(Code::H3_FRAME_ERROR);
            }
            HEADERS | SETTINGS | CANCEL_PUSH | GOAWAY | MAX_PUSH_ID => {}
            _ => {
                let (header, is_data) = (input.split_to(size), kind == DATA && length > 0);
                self.expect(length, is_data);
                return Ok(if is_data { Step::Message(header.freeze()) } else { Step::Ignored });
            }
        }
        let end = size.saturating_add(usize::try_from(length).unwrap_or(usize::MAX));
        let Some(payload) = input.get(size..end) else { return Ok(Step::Incomplete) };
        // h3 would read what follows the integer as further frames.
        if is_one_integer && integer(payload).is_none_or(|(_, size)| size < payload.len()) {
            return fault(Code::H3_FRAME_ERROR);
        }
        if kind == HEADERS && !pseudo_headers::are_valid(payload, self.has_begun) {
            return Err(Fault::Stream(Code::H3_MESSAGE_ERROR));
        }
        self.has_begun = true;
        let frame = input.split_to(end).freeze();
        Ok(match kind {
            HEADERS => Step::Message(frame),
            // A client's GOAWAY only limits pushes. h3 would answer it with one that says that the
            // last request was not served, so the client could send that again.
            GOAWAY if !is_request => Step::Ignored,
            _ => Step::Control(frame),
        })
    }

    fn expect(&mut self, left: u64, is_data: bool) {
        self.state =
            if left == 0 { State::BetweenFrames } else { State::Payload { left, is_data } };
    }
}

/// A frame's type and length, and how many bytes they take.
fn header(bytes: &[u8]) -> Option<(u64, u64, usize)> {
    let (kind, first) = integer(bytes)?;
    let (length, second) = integer(bytes.get(first..)?)?;
    Some((kind, length, first + second))
}

/// A variable-length integer (RFC 9000 section 16), and how many bytes it takes.
fn integer(bytes: &[u8]) -> Option<(u64, usize)> {
    let first = bytes.first()?;
    let size = 1 << (first >> 6);
    let rest = bytes.get(1..size)?.iter();
    Some((rest.fold(u64::from(first & 0x3f), |value, &byte| (value << 8) | u64::from(byte)), size))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What h3 gets of `bytes`, if they arrive `cut` at a time.
    fn filtered(mut filter: FrameFilter, bytes: &[u8], cut: usize) -> Result<Vec<u8>, Fault> {
        let (mut input, mut passed) = (BytesMut::new(), Vec::new());
        for piece in bytes.chunks(cut) {
            input.extend_from_slice(piece);
            loop {
                match filter.next(&mut input)? {
                    Step::Message(bytes) | Step::Control(bytes) => passed.extend(bytes),
                    Step::Ignored => {}
                    Step::Incomplete => break,
                }
            }
        }
        filter.end(&input).map(|()| passed)
    }

    #[test]
    fn empty_and_unknown_frames_are_left_out_wherever_the_reads_end() {
        let (head, data) = (&[1, 2, 7, 7][..], &[0, 0x40, 3, 1, 2, 3][..]);
        let bytes = [&[0x21, 2, 0, 0], head, &[0, 0], data, &[0x40, 0x41, 1, 9], data].concat();
        for cut in 1..=bytes.len() {
            let passed = filtered(FrameFilter::of_request(2), &bytes, cut);
            assert_eq!(passed, Ok([head, data, data].concat()), "{cut}");
        }
    }

    #[test]
    fn goaway_of_a_client_is_left_out() {
        let passed = filtered(FrameFilter::of_unidirectional(), &[0, 4, 0, 7, 1, 0], 1);
        assert_eq!(passed, Ok(vec![0, 4, 0]));
    }

    #[test]
    fn faults_are_found_without_waiting_for_the_declared_length() {
        let request = |bytes: &[u8]| filtered(FrameFilter::of_request(9), bytes, 1).unwrap_err();
        assert_eq!(request(&[1, 10]), Fault::Stream(Code::H3_EXCESSIVE_LOAD));
        for cut_short in [&[0, 2, 0][..], &[0, 2], &[1, 2, 0], &[0], &[0x21, 1]] {
            assert_eq!(request(cut_short), Fault::Connection(Code::H3_FRAME_ERROR));
        }
        for (bytes, code) in [
            (&[0, 4, 0x7f, 0xff][..], Code::H3_EXCESSIVE_LOAD),
            (&[0, 4, 0, 7, 3, 0, 1, 63], Code::H3_FRAME_ERROR),
            (&[0, 4, 0, 7, 0], Code::H3_FRAME_ERROR),
            (&[0, 4, 0, 1, 63], Code::H3_FRAME_UNEXPECTED),
            (&[0, 4, 0, 6, 63], Code::H3_FRAME_UNEXPECTED),
            (&[0, 0x21, 63], Code::H3_MISSING_SETTINGS),
            (&[1], Code::H3_STREAM_CREATION_ERROR),
        ] {
            let outcome = filtered(FrameFilter::of_unidirectional(), bytes, 1);
            assert_eq!(outcome, Err(Fault::Connection(code)), "{bytes:?}");
        }
    }
}
