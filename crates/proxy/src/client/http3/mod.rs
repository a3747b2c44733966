//! Serving HTTP/3: a QUIC connection from its handshake to its close. quinn does QUIC, and h3 does
//! the control streams and QPACK.
//!
//! A connection keeps the client address that its handshake has proved, wherever the client moves.
//! quinn reports a new address before it has checked it, so no guard could rely on that one.

mod alt_svc;
mod frames;
mod halves;
mod handshake;
mod message;
mod pseudo_headers;
mod send_window;
mod stream;
mod transport;

use std::future::{pending, poll_fn};
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use h3::error::Code;
use hawsepipe_routing::table::SocketId;
use tokio::time::timeout;

pub(super) use self::alt_svc::advertise;
use self::stream::RequestStream;
use self::transport::{Link, Transport};
use super::activity;
use super::streams::GOAWAY_TIMEOUT;
use crate::net::deadline::Deadline;
use crate::net::quic::{Attempt, Port};
use crate::worker::Worker;

type Server = h3::server::Connection<Transport, Bytes>;

/// How far a connection is on the way to its graceful close, by RFC 9114 section 5.2.
#[derive(Clone, Copy)]
enum Phase {
    Serving,
    /// A GOAWAY has asked for no more requests. Those that raced with it are served until then.
    Announced(Instant),
    /// A GOAWAY has named the first request that is rejected. The connection stays until then at least.
    Finishing(Instant),
}

/// Serves one connection to the UDP port of `socket`, to its end.
pub(crate) async fn serve(
    worker: Rc<Worker>,
    socket: SocketId,
    attempt: Box<Attempt>,
) -> io::Result<()> {
    let Attempt { incoming, port, handshake } = *attempt;
    let (link, server) =
        Box::pin(handshake::accept(worker, socket, port.address, incoming)).await?;
    drop(handshake);
    run(&link, server, &port).await;
    // The last connection of a drain must let quinn's task send the close before the worker ends.
    tokio::task::yield_now().await;
    Ok(())
}

/// Dropping `server` closes the connection.
async fn run(link: &Rc<Link>, mut server: Server, port: &Port) {
    let _drain = activity::wake_at_drain(&link.activity).await;
    let (mut phase, mut deadline, mut accepted) = (Phase::Serving, Deadline::default(), 0);
    let mut can_send_goaway = true;
    loop {
        let next = tokio::select! {
            biased;
            () = follow_control_streams(&mut server) => return,
            () = poll_fn(|cx| poll_phase_end(link, port, phase, accepted, &mut deadline, cx)) => None,
            stream = link.quic.accept_bi() => Some(stream),
        };
        let (further_requests, next_phase) = match (next, phase) {
            (Some(Ok(halves)), _) => {
                accepted += 1;
                let is_late = matches!(phase, Phase::Finishing(_));
                let is_welcome = link.charge(is_late.into()) && !is_late;
                start_request(link, &mut server, halves, is_welcome);
                continue;
            }
            (Some(Err(_)), _) | (None, Phase::Finishing(_)) => return,
            // This tells a client whose first request is on its way that it may send that elsewhere.
            (None, _) if accepted == 0 => (0, Phase::Finishing(Instant::now() + GOAWAY_TIMEOUT)),
            (None, Phase::Serving) => {
                (usize::MAX, Phase::Announced(Instant::now() + GOAWAY_TIMEOUT))
            }
            (None, Phase::Announced(_)) => (1, Phase::Finishing(Instant::now())),
        };
        phase = next_phase;
        // A client that leaves no room for a GOAWAY goes without. Trying to write another behind
        // the unsent one would make h3 close the connection, and cut off its responses.
        if can_send_goaway {
            let sending = timeout(GOAWAY_TIMEOUT, server.shutdown(further_requests));
            can_send_goaway = sending.await.is_ok();
        }
    }
}

/// Returns when the connection has failed. h3 reads the control streams while it waits for a request.
async fn follow_control_streams(server: &mut Server) {
    if server.accept().await.is_ok() {
        pending::<()>().await;
    }
}

fn poll_phase_end(
    link: &Link,
    port: &Port,
    phase: Phase,
    accepted: u64,
    deadline: &mut Deadline,
    cx: &mut Context<'_>,
) -> Poll<()> {
    let activity = &link.activity;
    let is_spent =
        || activity.is_spent() || !port.is_open() || accepted >= activity.limits().max_requests;
    match phase {
        // A new connection's first request is on its way, even during a drain.
        Phase::Serving if accepted > 0 && is_spent() => Poll::Ready(()),
        Phase::Announced(until) => deadline.poll(cx, until),
        _ if link.poll_no_streams(cx).is_pending() => Poll::Pending,
        Phase::Serving => activity::poll_expired(activity, deadline, cx),
        Phase::Finishing(until) => deadline.poll(cx, until),
    }
}

fn start_request(
    link: &Rc<Link>,
    server: &mut Server,
    halves: (quinn::SendStream, quinn::RecvStream),
    is_welcome: bool,
) {
    let (stream, for_h3) = RequestStream::new(link, halves);
    let resolver = is_welcome
        .then(|| link.offer(for_h3, || pin!(server.accept()).now_or_never()))
        .and_then(|accepted| accepted?.ok()?);
    if let Some(resolver) = resolver {
        stream.spawn(resolver);
    } else {
        stream.fail(Code::H3_REQUEST_REJECTED);
    }
}
