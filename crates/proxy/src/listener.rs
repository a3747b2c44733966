//! One listening socket, and handing what comes to it to the least busy worker.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hawsepipe_routing::streams::StreamPort;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::runtime;
use tokio::sync::oneshot;

use crate::listeners::Role;
use crate::streams::datagrams;
use crate::worker::{Inbox, Work};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// After a failed accept, which mostly means that descriptors have run out.
const PAUSE: Duration = Duration::from_millis(100);

/// Dropping this waits until its socket takes nothing more.
pub(crate) struct Listener {
    pub(crate) role: Role,
    pub(crate) address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    closed: mpsc::Receiver<()>,
}

/// Held by whoever serves a listener's socket, and dropped after it.
pub(crate) struct Tenure {
    pub(crate) stopped: oneshot::Receiver<()>,
    _close: mpsc::SyncSender<()>,
}

impl Listener {
    pub(crate) fn open(
        role: Role,
        address: SocketAddr,
        runtime: &runtime::Handle,
        inboxes: &Arc<[Inbox]>,
    ) -> io::Result<Self> {
        let is_udp = matches!(role, Role::Stream(StreamPort::Udp(_)));
        let socket = bind(address, if is_udp { Type::DGRAM } else { Type::STREAM })?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        let ((stop, stopped), (close, closed)) = (oneshot::channel(), mpsc::sync_channel(0));
        let (mut tenure, inboxes) = (Tenure { stopped, _close: close }, Arc::clone(inboxes));
        if is_udp {
            runtime.spawn(async move {
                hand_over(&inboxes, Work::Datagrams(socket.into(), tenure)).await;
            });
        } else {
            // Accepted sockets inherit it.
            socket.set_tcp_nodelay(true)?;
            socket.listen(BACKLOG)?;
            let _context = runtime.enter();
            let socket = TcpListener::from_std(socket.into())?;
            runtime.spawn(async move {
                accept(socket, role, &inboxes, &mut tenure).await;
            });
        }
        Ok(Self { role, address, stop: Some(stop), closed })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.take();
        _ = self.closed.recv();
    }
}

pub(crate) fn bind(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(kind == Type::STREAM)?;
    if kind == Type::DGRAM {
        datagrams::report_addresses(&socket, address.is_ipv4())?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

async fn hand_over(inboxes: &[Inbox], work: Work) {
    if let Some(inbox) = inboxes.iter().min_by_key(|inbox| inbox.load()) {
        inbox.send(work).await;
    }
}

async fn accept(socket: TcpListener, role: Role, inboxes: &[Inbox], tenure: &mut Tenure) {
    loop {
        let accepted = tokio::select! {
            accepted = socket.accept() => accepted,
            _ = &mut tenure.stopped => break,
        };
        match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok((stream, peer)) => hand_over(inboxes, Work::Connection(stream, peer, role)).await,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(listener = %role, %error, "cannot accept a connection");
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
    // These clients are connected already, and closing the socket would reset them.
    let Ok(socket) = socket.into_std() else { return };
    for _ in 0..BACKLOG {
        let Ok((stream, peer)) = socket.accept() else { break };
        if stream.set_nonblocking(true).is_ok() {
            hand_over(inboxes, Work::Connection(stream, peer, role)).await;
        }
    }
}
