//! Serving HTTP/1, and ending such a connection: by a tunnel, a close or an abort.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use http::{Request, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::activity::{self, Watcher};
use super::{Connection, Upgraded};
use crate::deadline::Deadline;
use crate::stream::{Peeked, Stream, Tapped};
use crate::{request, tunnel};

/// hyper reads this far past the limit on heads, so that the checks can tell a long target (414)
/// from long headers (400). Past that it answers 431 itself.
const HEAD_MARGIN: usize = 64 * 1024;
/// The most that is queued for a client, or read from it at once.
const BUFFER: usize = 128 * 1024;
/// nginx's `lingering_time` and `lingering_timeout`.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_GAP: Duration = Duration::from_secs(5);

pub(super) async fn serve(connection: Rc<Connection>, stream: Stream) {
    let (had_body, was_http10) = (Cell::new(false), Cell::new(false));
    let service = service_fn(|request: Request<Incoming>| {
        had_body.set(!request.body().is_end_stream());
        was_http10.set(request.version() == Version::HTTP_10);
        request::serve(&connection, request)
    });
    let max_head = connection.limits.max_head + HEAD_MARGIN;
    let tap = Watcher { connection: Rc::clone(&connection), meter: None };
    let mut server = Builder::new()
        .header_read_timeout(None)
        .max_header_size(max_head)
        .max_buf_size(max_head.max(BUFFER))
        .preserve_header_case(true)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(Tapped { stream, tap }), service);

    let _drain = activity::wake_at_drain(&connection).await;
    let _untie = Untie(&connection);
    let mut deadline = Deadline::default();
    let outcome = poll_fn(|cx| match server.poll_without_shutdown(cx) {
        Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
        Poll::Pending => activity::poll_expired(&connection, &mut deadline, cx).map(|()| None),
    })
    .await;

    let is_cut_short = connection.activity.is_busy() || matches!(outcome, Some(Err(_)));
    let parts = server.into_parts();
    let (stream, unread) = (parts.io.into_inner().stream, parts.read_buf);
    match (outcome, connection.upgraded.take()) {
        (Some(Ok(())), Some(Upgraded { backend, idle_timeout, mut exchange })) => {
            let client = Box::new(Peeked::new(stream, unread));
            let traffic = tunnel::Traffic::default();
            Box::pin(tunnel::run(client, backend, idle_timeout, &traffic)).await;
            exchange.sent = traffic.sent.get();
        }
        (Some(Ok(())), None) => close(stream, had_body.get() || !unread.is_empty()).await,
        (Some(Err(error)), _) if error.is_parse() => close(stream, true).await,
        // An HTTP/1.0 response ends with the connection, so only a reset shows that it is short.
        _ if is_cut_short && was_http10.get() => {
            _ = SockRef::from(stream.tcp()).set_linger(Some(Duration::ZERO));
        }
        (Some(Err(_)), _) => {}
        (None, _) => close(stream, false).await,
    }
}

/// An [`Upgraded`] holds its connection, and would keep it for ever if the task ended first.
struct Untie<'a>(&'a Connection);

impl Drop for Untie<'_> {
    fn drop(&mut self) {
        self.0.upgraded.take();
    }
}

/// Closing a socket with unread input resets it, which can destroy an answer that is on its way.
/// So if the client may still be sending, its input is discarded for a while.
async fn close(mut stream: Stream, may_be_sending: bool) {
    let closing = async {
        timeout(LINGER_GAP, stream.shutdown()).await??;
        if may_be_sending {
            let mut discarded = vec![0; 16 * 1024];
            while timeout(LINGER_GAP, stream.read(&mut discarded)).await?? > 0 {}
        }
        std::io::Result::Ok(())
    };
    _ = Box::pin(timeout(LINGER, closing)).await;
}
