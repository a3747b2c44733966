//! One request over HTTP/3, from its head until the client has acknowledged the response.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use h3::error::{Code, StreamError};
use http::request::Parts;
use http::{Method, Response};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::frames::FrameFilter;
use super::halves::{Duplex, Inlet, Outlet, Receiver, Sender};
use super::message::{self, Incoming};
use super::transport::{Link, Transport, code};
use crate::backend::Content;
use crate::client::activity::Pull;
use crate::client::outgoing::Outgoing;
use crate::client::request::{self, InFlight, Received};
use crate::client::streams::{self, MAX_PIECE};
use crate::pressure::eviction::{self, Kind};
use crate::system::tasks;

type Resolver = h3::server::RequestResolver<Transport, Bytes>;
type Responder = h3::server::RequestStream<Sender, Bytes>;

/// A request's stream. Dropping it resets a response that the client does not have in full: quinn
/// would end the stream as if nothing were missing.
pub(super) struct RequestStream {
    link: Rc<Link>,
    outlet: Outlet,
    /// Held so that a client that is still sending gets the response before it is told to stop.
    _inlet: Rc<Inlet>,
}

/// Why a stream has no request.
enum Refusal {
    /// Its head was too large, and h3 has written a 431.
    Answered,
    /// h3 is about to close the connection, with a code that says more than a reset would.
    Closing,
    Reset(Code),
}

impl RequestStream {
    /// Also gives the stream as h3 uses it.
    pub(super) fn new(
        link: &Rc<Link>,
        (send, receive): (quinn::SendStream, quinn::RecvStream),
    ) -> (Self, Duplex) {
        link.begin_stream();
        let (outlet, inlet) = (Rc::new(RefCell::new(send)), Inlet::new(receive));
        let receiver =
            Receiver::new(link, Rc::clone(&inlet), FrameFilter::of_request(link.max_fields));
        let duplex = Duplex(Sender::new(link, Rc::clone(&outlet)), receiver);
        (Self { link: Rc::clone(link), outlet, _inlet: inlet }, duplex)
    }

    pub(super) fn fail(&self, error: Code) {
        _ = self.outlet.borrow_mut().reset(code(error));
    }

    /// Serves the request in a task of its own.
    pub(super) fn spawn(self, resolver: Resolver) {
        tasks::spawn(eviction::evictable(move || async move {
            // The client has cancelled the request, or has all of the response, or is gone.
            let over = self.outlet.borrow().stopped();
            let (began, mut has_request) = (Instant::now(), false);
            tokio::select! {
                biased;
                _ = over => {}
                () = self.serve(resolver, began, &mut has_request) => {}
            }
            if !has_request {
                self.link.activity.budget.note_request(false, || began.elapsed());
            }
        }));
    }

    /// Returns only if the stream is to be reset.
    async fn serve(&self, resolver: Resolver, began: Instant, has_request: &mut bool) {
        let activity = &self.link.activity;
        let read = {
            let mut reading = pin!(timeout(activity.limits().head_timeout, read_head(resolver)));
            poll_fn(|cx| {
                let polled = reading.as_mut().poll(cx);
                if polled.is_pending() {
                    eviction::mark(Kind::Stalled, began);
                }
                polled
            })
            .await
        };
        let request = match read.unwrap_or(Err(Refusal::Reset(Code::H3_REQUEST_INCOMPLETE))) {
            Ok((head, body, responder)) => {
                *has_request = true;
                let body = streams::request_body(activity, body);
                Some((
                    request::serve(activity, head, Received::default(), body, respond),
                    responder,
                ))
            }
            Err(Refusal::Answered) => None,
            Err(Refusal::Closing) => return pending().await,
            Err(Refusal::Reset(error)) => return self.fail(error),
        };
        let sending = Box::pin(async {
            let mut request = request;
            if let Some((response, responder)) = &mut request {
                let Ok(response) = response.await else { return };
                if send(responder, response).await.is_none() {
                    return self.fail(Code::H3_INTERNAL_ERROR);
                }
            }
            _ = self.outlet.borrow_mut().finish();
            activity.pull.set(Some(Pull::Piece));
            pending::<()>().await;
        });
        streams::supervise(activity, activity.unread_body.take(), sending).await;
    }
}

impl Drop for RequestStream {
    fn drop(&mut self) {
        self.fail(Code::H3_REQUEST_CANCELLED);
        self.link.end_stream();
    }
}

async fn read_head(resolver: Resolver) -> Result<(Parts, Incoming, Responder), Refusal> {
    let (request, stream) = resolver.resolve_request().await.map_err(|error| match error {
        StreamError::HeaderTooBig { .. } => Refusal::Answered,
        StreamError::ConnectionError { .. } => Refusal::Closing,
        StreamError::RemoteTerminate { code, .. }
            if [Code::H3_EXCESSIVE_LOAD, Code::H3_MESSAGE_ERROR].contains(&code) =>
        {
            Refusal::Reset(code)
        }
        _ => Refusal::Reset(Code::H3_REQUEST_INCOMPLETE),
    })?;
    let ((head, ()), (responder, stream)) = (request.into_parts(), stream.split());
    let malformed = || Refusal::Reset(Code::H3_MESSAGE_ERROR);
    let length = message::check_request(&head).map_err(|_| malformed())?;
    let mut body = Incoming::new(stream, length);
    // The end of the stream may be a packet behind, and a backend must not get a body for that.
    let expects_end = length.is_none() && matches!(head.method, Method::GET | Method::HEAD);
    let peeked = poll_fn(|cx| match body.poll_peek(cx) {
        Poll::Pending if !expects_end => Poll::Ready(Ok(())),
        polled => polled,
    });
    peeked.await.map_err(|_| malformed())?;
    Ok((head, body, responder))
}

fn respond(
    mut request: InFlight,
    mut head: http::response::Parts,
    content: Content,
) -> Response<Outgoing> {
    message::remove_forbidden(&mut head.headers);
    request.activity.pull.set(Some(Pull::Piece));
    request.record_head(&head);
    Outgoing::response(request, head, content, MAX_PIECE)
}

/// `None` if the response could not be sent in full.
async fn send(responder: &mut Responder, response: Response<Outgoing>) -> Option<()> {
    let (mut head, mut body) = response.into_parts();
    message::complete_response(&mut head.headers, &body);
    responder.send_response(Response::from_parts(head, ())).await.ok()?;
    while let Some(frame) = body.frame().await {
        match frame.ok()?.into_data() {
            Ok(data) if data.is_empty() => {}
            Ok(data) => responder.send_data(data).await.ok()?,
            Err(frame) => {
                let mut trailers = frame.into_trailers().ok()?;
                message::remove_forbidden(&mut trailers);
                responder.send_trailers(trailers).await.ok()?;
            }
        }
    }
    Some(())
}
