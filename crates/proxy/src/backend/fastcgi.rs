//! FastCGI backends: one request on each connection, in the role of a responder.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::try_unfold;
use hawsepipe_routing::backend::Timeouts;
use http::header::LOCATION;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;

use super::attempt::Attempt;
use super::{Content, Failure, connect};
use crate::body::{BodyFault, Payload, Upload};
use crate::repair::{Message, Repair};

const BEGIN_REQUEST: u8 = 1;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDIN: u8 = 5;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;
const RESPONDER: [u8; 8] = [0, 1, 0, 0, 0, 0, 0, 0];
const MAX_CONTENT: usize = u16::MAX as usize;
const MAX_HEAD: usize = 256 * 1024;

/// Takes each record of the backend's standard error.
pub(crate) type StderrLog = Box<dyn Fn(&[u8])>;

/// The parameters of a request, encoded as records.
#[derive(Default)]
pub(crate) struct Parameters {
    records: Vec<u8>,
    pairs: Vec<u8>,
}

impl Parameters {
    pub(crate) fn add(&mut self, name: &str, value: &[u8]) {
        // php-fpm cannot read a pair that spans two records.
        if self.pairs.len() + 8 + name.len() + value.len() > MAX_CONTENT {
            write_records(&mut self.records, PARAMS, &std::mem::take(&mut self.pairs));
        }
        for length in [name.len(), value.len()] {
            match u8::try_from(length) {
                Ok(short @ ..0x80) => self.pairs.push(short),
                _ => {
                    self.pairs.extend((u32::try_from(length).unwrap_or(0) | 1 << 31).to_be_bytes());
                }
            }
        }
        self.pairs.extend([name.as_bytes(), value].concat());
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        let mut all = Vec::new();
        write_records(&mut all, BEGIN_REQUEST, &RESPONDER);
        all.extend(self.records);
        write_records(&mut all, PARAMS, &self.pairs);
        all.extend(record_header(PARAMS, 0));
        all
    }
}

fn record_header(kind: u8, length: usize) -> [u8; 8] {
    let [high, low] = u16::try_from(length).unwrap_or_default().to_be_bytes();
    [1, kind, 0, 1, high, low, 0, 0]
}

fn write_records(out: &mut Vec<u8>, kind: u8, content: &[u8]) {
    for piece in content.chunks(MAX_CONTENT) {
        out.extend(record_header(kind, piece.len()));
        out.extend_from_slice(piece);
    }
}

pub(crate) async fn attempt(
    parameters: Vec<u8>,
    payload: &Payload,
    timeouts: Timeouts,
    headroom: u32,
    stderr: StderrLog,
    record: &mut Attempt,
) -> Result<Response<Content>, Failure> {
    let (stream, input) =
        connect::tcp(record.address, timeouts.connect, headroom).await?.into_split();
    record.connected = Some(record.started.elapsed());
    let sending = Some(send(input, parameters, Upload::of(payload), timeouts.send).boxed_local());
    let mut output =
        Output { stream, sending, stderr, unread: BytesMut::new(), timeout: timeouts.read };
    let mut start = Head::default();
    let (head, start) = loop {
        let piece = output
            .next()
            .await?
            .ok_or_else(|| Failure::Broken("it ended without a head".into()))?;
        if let Some(complete) = start.add(&piece)? {
            break complete;
        }
    };
    let pieces = try_unfold((Some(start), output), |(start, mut output)| async move {
        let piece = if start.is_some() { start } else { output.next().await? };
        Ok(piece.map(|piece| (Frame::data(piece), (None, output))))
    });
    Ok(head.map(|()| Content::stream(StreamBody::new(pieces))))
}

async fn send(
    mut stream: OwnedWriteHalf,
    mut records: Vec<u8>,
    mut upload: Upload,
    send_timeout: Duration,
) -> Result<(), Failure> {
    loop {
        let frame = timeout(upload.gap_timeout(), upload.frame())
            .await
            .unwrap_or(Some(Err(BodyFault::Stalled)));
        let frame = frame.transpose().map_err(Failure::Client)?;
        match &frame {
            Some(frame) => {
                write_records(&mut records, STDIN, frame.data_ref().map_or(&[], |data| data));
            }
            None => records.extend(record_header(STDIN, 0)),
        }
        timeout(send_timeout, stream.write_all(&records))
            .await
            .or(Err(Failure::SendTimeout))?
            .map_err(broken)?;
        if frame.is_none() {
            // A half-close would tell some backends that the request was given up.
            stream.forget();
            return Ok(());
        }
        records.clear();
    }
}

/// What the backend writes to its standard output.
struct Output {
    stream: OwnedReadHalf,
    /// The upload continues while the output is read, since a script may write before it reads.
    sending: Option<LocalBoxFuture<'static, Result<(), Failure>>>,
    stderr: StderrLog,
    unread: BytesMut,
    timeout: Duration,
}

impl Output {
    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            match take_record(&mut self.unread)? {
                Some((STDOUT, content)) if !content.is_empty() => return Ok(Some(content)),
                Some((END_REQUEST, _)) => return Ok(None),
                Some((STDERR, content)) if !content.is_empty() => (self.stderr)(&content),
                Some(_) => {}
                None => self.read_more().await?,
            }
        }
    }

    async fn read_more(&mut self) -> Result<(), Failure> {
        self.unread.reserve(16 * 1024);
        let read = match &mut self.sending {
            Some(sending) => tokio::select! {
                biased;
                sent = sending => {
                    self.sending = None;
                    return match sent {
                        // A backend that hangs up may have answered first.
                        Err(Failure::Broken(_)) => Ok(()),
                        outcome => outcome,
                    };
                }
                read = self.stream.read_buf(&mut self.unread) => read,
            },
            None => timeout(self.timeout, self.stream.read_buf(&mut self.unread))
                .await
                .or(Err(Failure::ReadTimeout))?,
        };
        if read.map_err(broken)? == 0 {
            Err(broken(io::ErrorKind::UnexpectedEof.into()))
        } else {
            Ok(())
        }
    }
}

pub(crate) fn take_record(unread: &mut BytesMut) -> Result<Option<(u8, Bytes)>, Failure> {
    let Some(&[version, kind, _, _, high, low, padding, _]) = unread.first_chunk() else {
        return Ok(None);
    };
    if version != 1 || !matches!(kind, STDOUT | STDERR | END_REQUEST) {
        return Err(Failure::InvalidHead("it is not FastCGI".into()));
    }
    let end = 8 + usize::from(u16::from_be_bytes([high, low]));
    let whole = end + usize::from(padding);
    Ok((unread.len() >= whole).then(|| (kind, unread.split_to(whole).freeze().slice(8..end))))
}

/// The start of the output, until it holds a whole head.
pub(crate) struct Head {
    bytes: BytesMut,
    repair: Repair,
}

impl Default for Head {
    fn default() -> Self {
        Self { bytes: BytesMut::new(), repair: Repair::new(Message::Cgi, MAX_HEAD, MAX_HEAD) }
    }
}

impl Head {
    /// Gives the head and what follows it, once `piece` completes it.
    pub(crate) fn add(&mut self, piece: &[u8]) -> Result<Option<(Response<()>, Bytes)>, Failure> {
        self.bytes.extend_from_slice(piece);
        let length = self.repair.advance(&self.bytes);
        let Some(length) = length.map_err(|fault| Failure::InvalidHead(fault.into()))? else {
            return Ok(None);
        };
        let head = parse_head(&self.repair.head(), self.repair.field_count())?;
        Ok(Some((head, self.bytes.split_off(length).freeze())))
    }
}

/// The meaning of a complete CGI head, by RFC 3875 section 6.
fn parse_head(bytes: &[u8], fields: usize) -> Result<Response<()>, Failure> {
    let invalid = || Failure::InvalidHead("its CGI head is malformed".into());
    let mut room = vec![httparse::EMPTY_HEADER; fields];
    let Ok(httparse::Status::Complete((_, lines))) = httparse::parse_headers(bytes, &mut room)
    else {
        return Err(invalid());
    };
    let mut head = Response::new(());
    for line in lines {
        let field =
            HeaderName::try_from(line.name).ok().zip(HeaderValue::from_bytes(line.value).ok());
        let (name, value) = field.ok_or_else(invalid)?;
        head.headers_mut().append(name, value);
    }
    *head.status_mut() = match head.headers_mut().remove("status") {
        Some(line) => {
            let status = StatusCode::from_bytes(line.as_bytes().get(..3).unwrap_or_default()).ok();
            status.filter(|status| !status.is_informational()).ok_or_else(invalid)?
        }
        None if head.headers().contains_key(LOCATION) => StatusCode::FOUND,
        None => StatusCode::OK,
    };
    super::attempt::check_framing(&head, false)?;
    Ok(head)
}

fn broken(error: io::Error) -> Failure {
    Failure::Broken(error.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn records_give_back_their_content_however_they_are_cut(length in 0..150_000_usize, cut in 1..70_000_usize) {
            let content: Vec<u8> = (0..=250).cycle().take(length).collect();
            let (mut records, mut unread, mut read) = (Vec::new(), BytesMut::new(), Vec::new());
            write_records(&mut records, STDOUT, &content);
            for piece in records.chunks(cut) {
                unread.extend_from_slice(piece);
                while let Some((_, content)) = take_record(&mut unread).unwrap() {
                    read.extend(content);
                }
            }
            prop_assert!(read == content && unread.is_empty());
        }
    }
}
