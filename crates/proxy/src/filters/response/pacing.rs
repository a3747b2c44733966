//! Buffered responses: reading a backend ahead of a slow client, and slowing a response down.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use hawsepipe_routing::filters::Pacing;
use http::response::Parts;
use http::{HeaderName, StatusCode};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::backend::{Content, Failure, FrameSource};
use crate::body::{BodyFault, Reader, Spool};
use crate::exchange::Exchange;
use crate::system::tasks;

const X_ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");
const X_ACCEL_LIMIT_RATE: HeaderName = HeaderName::from_static("x-accel-limit-rate");
/// A response up to this size is not read ahead, since the buffers on the way hold it anyway.
const SMALL: u64 = 64 * 1024;

/// How a buffered response is paced.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    max_ahead: u64,
    rate: u64,
    rate_after: u64,
}

impl Pace {
    /// `None` if the response is not buffered. The backend's headers override the policy.
    pub(crate) fn of(policy: &Pacing, head: &Parts) -> Option<Self> {
        let headers = &head.headers;
        let is_buffered = match headers.get(X_ACCEL_BUFFERING) {
            Some(word) if word.as_bytes().eq_ignore_ascii_case(b"yes") => true,
            Some(word) if word.as_bytes().eq_ignore_ascii_case(b"no") => false,
            _ => policy.buffered,
        };
        (is_buffered && head.status != StatusCode::SWITCHING_PROTOCOLS).then(|| {
            let rate =
                headers.get(X_ACCEL_LIMIT_RATE).and_then(|rate| rate.to_str().ok()?.parse().ok());
            Self {
                max_ahead: policy.max_ahead,
                rate: rate.unwrap_or(policy.rate),
                rate_after: policy.rate_after,
            }
        })
    }

    pub(crate) fn read_ahead(self, exchange: &mut Exchange, content: Content) -> Content {
        if self.max_ahead == 0 || content.size_hint().exact().is_some_and(|length| length <= SMALL)
        {
            return content;
        }
        let (sender, batches) = mpsc::channel(1);
        let content = content.counted(&mut exchange.record.unchanged_length);
        // One batch is filled while one waits and one is read.
        tasks::spawn(fill(content, sender, self.max_ahead / 3));
        Content::from_frames(ReadAhead { batches, spool: Spool::new(0), reader: Reader::default() })
    }

    /// Limits the response's rate. As in nginx, the first second's worth is sent at once.
    pub(crate) fn limit_rate(self, exchange: &mut Exchange, content: Content) -> Content {
        let (rate, free) = (self.rate, self.rate_after.saturating_add(self.rate));
        if rate == 0 || content.size_hint().exact().is_some_and(|length| length <= free) {
            return content;
        }
        Content::from_frames(RateLimited {
            source: content.counted(&mut exchange.record.unchanged_length),
            rate,
            free,
            began: Instant::now(),
            held: Bytes::new(),
            sent: 0,
        })
    }
}

/// A body that is sent no faster than `rate` bytes a second, in steps of a tenth of a second.
struct RateLimited {
    source: Content,
    rate: u64,
    /// The bytes at its start that are sent without delay.
    free: u64,
    began: Instant,
    /// What has been read from the source and not yet sent.
    held: Bytes,
    sent: u64,
}

impl FrameSource for RateLimited {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, Failure> {
        if self.held.is_empty() {
            let frame = self.source.frame().await.transpose()?;
            match frame.map(Frame::into_data) {
                Some(Ok(data)) => self.held = data,
                end => return Ok(end.and_then(Result::err)),
            }
        }
        let step = (self.rate / 10).max(1).max(self.free.saturating_sub(self.sent));
        let length = self.held.len().min(usize::try_from(step).unwrap_or(usize::MAX));
        let piece = self.held.split_to(length);
        self.sent += piece.len() as u64;
        let millis = self.sent.saturating_sub(self.free).saturating_mul(1000) / self.rate;
        sleep_until(self.began + Duration::from_millis(millis)).await;
        Ok(Some(Frame::data(piece)))
    }
}

/// A body that [`fill`] reads ahead of the client.
struct ReadAhead {
    batches: mpsc::Receiver<Batch>,
    /// The batch that is being sent.
    spool: Spool,
    reader: Reader,
}

impl FrameSource for ReadAhead {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, Failure> {
        while self.reader.offset == self.spool.len() {
            let batch = self.batches.recv().await;
            match batch {
                Some(Batch::Data(next)) => (self.spool, self.reader) = (next, Reader::default()),
                Some(Batch::End(end)) => return end.transpose(),
                None => return Err(Failure::Broken("its reader is gone".into())),
            }
        }
        let piece = poll_fn(|cx| self.reader.poll_piece(&self.spool, cx)).await;
        piece.map(|data| Some(Frame::data(data))).or(Err(Failure::Client(BodyFault::Unreadable)))
    }
}

enum Batch {
    Data(Spool),
    /// Nothing, trailers or a failure.
    End(Option<Result<Frame<Bytes>, Failure>>),
}

/// Reads the backend, and hands over whatever has come each time the reader has room for it.
async fn fill(mut content: Content, batches: mpsc::Sender<Batch>, max_batch: u64) {
    let (mut spool, mut has_room) = (Spool::new(0), true);
    let end = loop {
        tokio::select! {
            biased;
            () = batches.closed() => return,
            Ok(permit) = batches.reserve(), if spool.len() > 0 => {
                permit.send(Batch::Data(std::mem::replace(&mut spool, Spool::new(0))));
                has_room = true;
            }
            frame = content.frame(), if has_room => match frame.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => has_room = spool.push(&data).await && spool.len() <= max_batch,
                Some(Ok(Err(trailers))) => break Some(Ok(trailers)),
                Some(Err(failure)) => break Some(Err(failure)),
                None => break None,
            },
        }
    };
    drop(content);
    // After trailers the body is polled once more, which takes the second `End`.
    for batch in [Batch::Data(spool), Batch::End(end), Batch::End(None)] {
        _ = batches.send(batch).await;
    }
}
