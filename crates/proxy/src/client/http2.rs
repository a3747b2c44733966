//! Serving HTTP/2.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use http::header::CONNECTION;
use http::response::Parts;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::rt::Executor;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::activity::{self, Activity, Pull, Watcher};
use super::batching::Batched;
use super::floods::FrameMeter;
use super::outgoing::Outgoing;
use super::request::{self, InFlight, Received};
use super::streams::{self, GOAWAY_TIMEOUT, MAX_PIECE};
use crate::backend::Content;
use crate::net::deadline::Deadline;
use crate::net::http2_windows;
use crate::net::stream::{Observed, Stream};
use crate::pressure::eviction;
use crate::system::tasks;

/// The most that is queued for one stream.
const SEND_BUFFER: usize = 64 * 1024;

pub(super) async fn serve(activity: Rc<Activity>, stream: Stream) {
    let limits = activity.limits();
    let service = service_fn(|request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        let body = streams::request_body(&activity, body);
        request::serve(&activity, head, Received::default(), body, respond)
    });
    let observer = Watcher { activity: Rc::clone(&activity), meter: Some(FrameMeter::new()) };
    let stream = Batched::new(Observed { stream, observer });
    let mut server = pin!(
        Builder::new(Streams(Rc::clone(&activity)))
            .max_concurrent_streams(limits.max_streams)
            .max_header_list_size(streams::max_field_section(limits))
            .initial_stream_window_size(http2_windows::STREAM)
            .initial_connection_window_size(http2_windows::connection())
            .max_send_buf_size(SEND_BUFFER)
            .serve_connection(TokioIo::new(stream.clone()), service)
    );

    let _drain = activity::wake_at_drain(&activity).await;
    let mut deadline = Deadline::default();
    let mut is_leaving = false;
    let expired = poll_fn(|cx| {
        while poll_server(server.as_mut(), &stream, cx).is_pending() {
            if is_leaving || !activity.is_spent() {
                activity.wake_when_idle(cx.waker());
                return activity::poll_expired(&activity, &mut deadline, cx).map(|()| true);
            }
            is_leaving = true;
            server.as_mut().graceful_shutdown();
        }
        Poll::Ready(false)
    })
    .await;
    if expired && !is_leaving {
        server.as_mut().graceful_shutdown();
        // A request that raced with the GOAWAY is still served, under the usual timeouts.
        let requests = activity.requests();
        let leaving = poll_fn(|cx| poll_server(server.as_mut(), &stream, cx));
        if timeout(GOAWAY_TIMEOUT, leaving).await.is_err() && activity.requests() > requests {
            poll_fn(|cx| match poll_server(server.as_mut(), &stream, cx) {
                Poll::Ready(()) => Poll::Ready(()),
                Poll::Pending => {
                    activity.wake_when_idle(cx.waker());
                    activity::poll_expired(&activity, &mut deadline, cx)
                }
            })
            .await;
        }
    }
}

/// Lets hyper do what it can, and sends what it has written. Ready when the connection has ended.
fn poll_server(
    server: Pin<&mut impl Future>,
    stream: &Batched<Observed<Watcher>>,
    cx: &mut Context<'_>,
) -> Poll<()> {
    let outcome = server.poll(cx).map(drop);
    if matches!(stream.poll_send(cx), Poll::Ready(Err(_))) { Poll::Ready(()) } else { outcome }
}

fn respond(mut request: InFlight, mut head: Parts, content: Content) -> Response<Outgoing> {
    head.headers.remove(CONNECTION);
    request.activity.pull.set(Some(Pull::Piece));
    request.record_head(&head);
    Outgoing::response(request, head, content, MAX_PIECE)
}

/// Runs each stream as a task.
#[derive(Clone)]
struct Streams(Rc<Activity>);

impl<F: Future + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        // Each layer around the stream would otherwise hold, and copy, its state once more.
        let stream = Box::pin(stream);
        let activity = Rc::clone(&self.0);
        let unread_body = activity.unread_body.take();
        tasks::spawn(eviction::evictable(move || async move {
            streams::supervise(&activity, unread_body, stream).await;
        }));
    }
}
