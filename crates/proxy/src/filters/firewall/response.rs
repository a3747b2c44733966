//! The firewall's phases on a backend's response.
//!
//! A firewall that blocks holds a response back for a moment, so that it can answer in its place. A
//! response that takes longer is sent on as it comes, and is cut off before its last piece if a rule
//! then refuses it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{Response, StatusCode};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use tokio::time::{Instant, timeout_at};

use super::{MAX_ON_WORKER, named, peek, run, verdict};
use crate::backend::{Content, Failure};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::exchange::inspection::Inspection;
use crate::headers::is_grpc;
use crate::worker::turns::Turns;

const MAX_HOLD: Duration = Duration::from_millis(500);

/// Runs phases 3 and 4 of the latest transaction.
pub(crate) async fn inspect(
    exchange: &mut Exchange,
    response: Response<Content>,
) -> Result<Response<Content>, Answer> {
    let Some(inspection) = exchange.decisions.inspections.last().cloned() else {
        return Ok(response);
    };
    let ((head, content), began) = (response.into_parts(), std::time::Instant::now());
    let (denial, limit, is_blocking) = peek(&inspection, |it| {
        let denial =
            it.inspect_response_head(head.status.as_u16(), named(&head.headers, head.version));
        (denial, it.response_body_limit(), it.is_blocking())
    })?;
    exchange.charge(Some(began.elapsed()));
    verdict(denial)?;
    let Some(limit) = limit.filter(|_| !never_ends(&head)) else {
        return Ok(Response::from_parts(head, content));
    };
    if let Content::Backend(download) = &content {
        exchange.response_spelling = download.spelling();
    }
    let (turns, host) =
        (Rc::clone(&exchange.connection.worker.turns), Arc::clone(&exchange.host.name));
    let mut tap = Tap { content, seen: Some(Vec::new()), limit, inspection, turns, host };
    if tap.content.is_end_stream() {
        tap.see(None).await?;
        return Ok(Response::from_parts(head, tap.content));
    }

    let may_hold = is_blocking && head.headers.get("x-accel-buffering").is_none_or(|it| it != "no");
    let (mut frames, deadline) = (Vec::new(), Instant::now() + MAX_HOLD);
    while may_hold && tap.seen.is_some() {
        let Ok(frame) = timeout_at(deadline, tap.content.frame()).await else { break };
        let frame = frame.transpose()?;
        tap.see(frame.as_ref()).await?;
        frames.extend(frame);
    }
    let content = match frames.as_slice() {
        [only]
            if tap.content.is_end_stream()
                && let Some(data) = only.data_ref() =>
        {
            Content::Whole(data.clone())
        }
        _ => {
            let rest = stream::try_unfold(tap, Tap::next);
            Content::stream(StreamBody::new(stream::iter(frames).map(Ok).chain(rest)))
        }
    };
    Ok(Response::from_parts(head, content))
}

/// Whether the response is a tunnel or a stream of messages.
fn never_ends(head: &Parts) -> bool {
    let kind = head.headers.get(CONTENT_TYPE).map_or(&[][..], |kind| kind.as_bytes());
    head.status == StatusCode::SWITCHING_PROTOCOLS
        || is_grpc(&head.headers)
        || kind.starts_with(b"text/event-stream")
}

/// A response's body, of which the start is copied for phase 4.
struct Tap {
    content: Content,
    /// `None` once the phase has run.
    seen: Option<Vec<u8>>,
    limit: usize,
    inspection: Rc<Inspection>,
    turns: Rc<Turns>,
    host: Arc<str>,
}

impl Tap {
    /// Takes note of a frame or of the body's end, and runs the phase once it has all that it gets.
    async fn see(&mut self, frame: Option<&Frame<Bytes>>) -> Result<(), Answer> {
        let Some(seen) = &mut self.seen else { return Ok(()) };
        let data = frame.and_then(Frame::data_ref);
        let piece = data.map_or(&[][..], |data| data);
        let (wanted, excess) = piece.split_at(piece.len().min(self.limit - seen.len()));
        seen.extend_from_slice(wanted);
        let (is_whole, is_last) =
            (excess.is_empty(), data.is_none() || self.content.is_end_stream());
        let Some(body) = self.seen.take_if(|_| is_last || !is_whole) else { return Ok(()) };
        // The rules for responses are few, and search for literals.
        let is_long = body.len() > 4 * MAX_ON_WORKER;
        let phase = move |it: &mut hawsepipe_firewall::Transaction| {
            it.inspect_response_body(body, is_whole)
        };
        verdict(run(&self.inspection, &self.turns, &self.host, is_long, phase).await?)
    }

    async fn next(mut self) -> Result<Option<(Frame<Bytes>, Self)>, Failure> {
        let frame = if self.content.is_end_stream() {
            None
        } else {
            self.content.frame().await.transpose()?
        };
        let refused = |_| Failure::Broken("the firewall refused the response".into());
        self.see(frame.as_ref()).await.map_err(refused)?;
        Ok(frame.map(|frame| (frame, self)))
    }
}
