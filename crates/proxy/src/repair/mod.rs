//! Rewriting an HTTP/1 head that nginx takes and hyper refuses into one that hyper takes.
//!
//! Only a head that hyper has refused comes here, so well-formed traffic pays nothing.
//!
//! A repair never changes where a message ends, which would allow request smuggling. The head ends
//! at its first empty line, before and after. `Content-Length` and `Transfer-Encoding` are never
//! added, dropped or changed: if one of them would need a repair, the head is refused.

mod fields;
mod start_line;
pub(crate) mod target;

use std::ops::Range;

use hawsepipe_routing::table::HeadLimits;

use self::fields::Fields;
pub(crate) use self::start_line::is_interim;

/// The most fields in a head. It leaves room below the 4,096 names at which configured headers
/// are no longer added, so that a peer cannot crowd them out.
pub(crate) const MAX_FIELDS: usize = 3000;
/// The fields that hyper has room for without allocating. It refuses more unless it is told to.
pub(crate) const INLINE_FIELDS: usize = 100;

/// What a head belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message {
    Request,
    /// A final response. Interim responses before it are skipped.
    Response,
    /// A CGI response, which has no start line.
    Cgi,
}

/// Why a head is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum HeadFault {
    #[error("its head is malformed")]
    Malformed,
    #[error("its first line is too long")]
    LongStartLine,
    #[error("its head is too large")]
    TooLarge,
    #[error("its version is not HTTP/1")]
    Version,
}

/// What a repaired or refused request was when it arrived, for variables and the access log.
pub(crate) struct Original {
    pub(crate) request_line: Vec<u8>,
    /// Bytes of the head.
    pub(crate) length: usize,
    /// Present if the request is refused.
    pub(crate) fault: Option<HeadFault>,
}

impl Original {
    /// Its length, unless it is refused or too large for its host, whose limits may be below those
    /// of its listener.
    pub(crate) fn check(&self, limits: HeadLimits) -> Result<usize, HeadFault> {
        match self.fault {
            Some(fault) => Err(fault),
            None if self.request_line.len() > limits.max_line => Err(HeadFault::LongStartLine),
            None if self.length > limits.max_head => Err(HeadFault::TooLarge),
            None => Ok(self.length),
        }
    }
    /// The path and the query, unless the target is absolute or missing.
    pub(crate) fn target(&self) -> Option<(&[u8], Option<&[u8]>)> {
        let target = start_line::words(&self.request_line).nth(1)?;
        let target = target.split(|&byte| byte == b'#').next()?;
        let mut parts = target.splitn(2, |&byte| byte == b'?');
        Some((parts.next().filter(|path| path.starts_with(b"/"))?, parts.next()))
    }
}

/// The repair of one head. It takes each line once, however the bytes arrive.
pub(crate) struct Repair {
    message: Message,
    max_line: usize,
    max_head: usize,
    /// The line that is being read: its start, and how far its end has been searched for.
    line: Range<usize>,
    /// The repaired start line, once that has been read.
    start_line: Option<Vec<u8>>,
    fields: Fields,
}

impl Repair {
    /// The limits apply to the bytes as they arrive, with their line ends.
    pub(crate) fn new(message: Message, max_line: usize, max_head: usize) -> Self {
        let start_line = (message == Message::Cgi).then(Vec::new);
        Self { message, max_line, max_head, line: 0..0, start_line, fields: Fields::default() }
    }

    /// Takes all bytes so far, and gives the length of the head once they hold all of it.
    pub(crate) fn advance(&mut self, bytes: &[u8]) -> Result<Option<usize>, HeadFault> {
        loop {
            let found = memchr::memchr(b'\n', bytes.get(self.line.end..).unwrap_or_default());
            self.line.end = found.map_or(bytes.len(), |at| self.line.end + at + 1);
            let line = without_line_end(bytes.get(self.line.clone()).unwrap_or_default());
            if self.line.len() > self.max_line && self.start_line.is_none() {
                return Err(HeadFault::LongStartLine);
            }
            if self.line.len() > self.max_line || self.line.end > self.max_head {
                return Err(HeadFault::TooLarge);
            }
            if found.is_none() {
                let may_go_on = self.start_line.is_some() || start_line::may_be(self.message, line);
                return if may_go_on { Ok(None) } else { Err(HeadFault::Malformed) };
            }
            self.line.start = self.line.end;
            match (&self.start_line, line.is_empty()) {
                (None, true) => {}
                (None, false) => self.start_line = Some(start_line::repair(self.message, line)?),
                (Some(_), false) => self.fields.add(self.message, line)?,
                (Some(start), true) if is_interim(start) => {
                    (self.start_line, self.fields) = (None, Fields::default());
                }
                (Some(_), true) => return Ok(Some(self.line.end)),
            }
        }
    }

    /// The repaired head, once [`Self::advance`] has found its end.
    pub(crate) fn head(&self) -> Vec<u8> {
        [self.start_line.as_deref().unwrap_or_default(), self.fields.lines(), b"\r\n"].concat()
    }

    /// The number of fields in the repaired head.
    pub(crate) fn field_count(&self) -> usize {
        self.fields.count()
    }

    /// A well-formed request that takes the place of a refused one, to be answered and logged. It
    /// has the lines before the fault, no body, and one more field, which ends the connection.
    pub(crate) fn placeholder(&self) -> Vec<u8> {
        let mut head = self.start_line.clone().unwrap_or_else(|| b"- / HTTP/1.1\r\n".into());
        let lines = self.fields.lines().split_inclusive(|&byte| byte == b'\n');
        head.extend(lines.filter(|line| !fields::resembles_framing(line)).flatten());
        head.extend_from_slice(b"Connection: close\r\n\r\n");
        head
    }
}

/// The first line that is not empty, without its end.
pub(crate) fn first_line(bytes: &[u8]) -> &[u8] {
    let mut lines = bytes.split(|&byte| byte == b'\n').map(without_line_end);
    lines.find(|line| !line.is_empty()).unwrap_or_default()
}

fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

fn percent_encode(byte: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
}
