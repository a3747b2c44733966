//! The listening sockets, and the thread that hands their connections to the workers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

use hawsepipe_routing::settings::Listening;
use socket2::{Domain, Socket, Type};
use tokio::runtime;
use tokio::sync::oneshot;

use crate::StartError;
use crate::worker::Inbox;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// After a failed accept, which mostly means that descriptors have run out.
const PAUSE: Duration = Duration::from_millis(100);

/// What a listener is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Http,
    Https,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Http => "http",
            Self::Https => "https",
        })
    }
}

/// The open listeners. Dropping this closes them.
pub(crate) struct Listeners {
    open: Vec<Listener>,
    /// A port that was zero holds the one that the system picked.
    ports: [(Role, u16); 2],
    /// The addresses that were last asked for, whether or not they could be bound.
    wanted: Vec<IpAddr>,
    inboxes: Arc<[Inbox]>,
    runtime: runtime::Handle,
    _stop_thread: oneshot::Sender<()>,
}

impl Listeners {
    pub(crate) fn open(
        ports: [(Role, u16); 2],
        listening: &Listening,
        inboxes: Vec<Inbox>,
    ) -> Result<Self, StartError> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (stop, stopped) = oneshot::channel();
        let mut listeners = Self {
            open: Vec::new(),
            ports,
            wanted: addresses(listening),
            inboxes: inboxes.into(),
            runtime: runtime.handle().clone(),
            _stop_thread: stop,
        };
        thread::Builder::new().name("accept".into()).spawn(move || runtime.block_on(stopped))?;
        listeners.rebind()?;
        Ok(listeners)
    }

    /// Moves the listeners if the settings name other addresses.
    pub(crate) fn follow(&mut self, listening: &Listening) {
        let wanted = addresses(listening);
        if wanted != self.wanted {
            self.wanted = wanted;
            if let Err(StartError::Listen { address, source }) = self.rebind() {
                tracing::error!(%address, error = %source, "cannot listen");
            }
        }
    }

    pub(crate) fn address(&self, role: Role) -> Option<SocketAddr> {
        self.open.iter().find(|listener| listener.role == role).map(|listener| listener.address)
    }

    fn rebind(&mut self) -> Result<(), StartError> {
        let failed = |address| move |source| StartError::Listen { address, source };
        // A wildcard and a specific address cannot share a port, so the old must go first. Trying
        // the new on a spare port keeps a mistyped address from closing all listeners.
        let mut usable = Vec::new();
        for &ip in &self.wanted {
            match bind(SocketAddr::new(ip, 0)) {
                Ok(_) => usable.push(ip),
                Err(_) if ip == Ipv6Addr::UNSPECIFIED => tracing::info!("this host has no IPv6"),
                Err(error) => return Err(failed(SocketAddr::new(ip, 0))(error)),
            }
        }
        self.open.retain(|listener| usable.contains(&listener.address.ip()));
        for (role, port) in &mut self.ports {
            for &ip in &usable {
                let address = SocketAddr::new(ip, *port);
                if !self.open.iter().any(|open| open.role == *role && open.address == address) {
                    let listener = Listener::open(*role, address, &self.runtime, &self.inboxes)
                        .map_err(failed(address))?;
                    *port = listener.address.port();
                    tracing::info!(listener = %role, address = %listener.address, "listening");
                    self.open.push(listener);
                }
            }
        }
        Ok(())
    }
}

fn addresses(listening: &Listening) -> Vec<IpAddr> {
    let all = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
    let named = if listening.addresses.is_empty() { &all } else { &*listening.addresses };
    named.iter().copied().filter(|ip| ip.is_ipv4() || listening.ipv6).collect()
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit it.
    socket.set_tcp_nodelay(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// One listening socket. Dropping this waits until its port is free.
struct Listener {
    role: Role,
    address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    closed: mpsc::Receiver<()>,
}

impl Listener {
    fn open(
        role: Role,
        address: SocketAddr,
        runtime: &runtime::Handle,
        inboxes: &Arc<[Inbox]>,
    ) -> io::Result<Self> {
        let socket = bind(address)?;
        let address = socket.local_addr()?;
        let _context = runtime.enter();
        let socket = tokio::net::TcpListener::from_std(socket)?;
        let (stop, stopped) = oneshot::channel();
        let (close, closed) = mpsc::sync_channel(0);
        let inboxes = Arc::clone(inboxes);
        runtime.spawn(async move {
            accept(socket, role, inboxes, stopped).await;
            drop(close);
        });
        Ok(Self { role, address, stop: Some(stop), closed })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.take();
        _ = self.closed.recv();
    }
}

async fn accept(
    socket: tokio::net::TcpListener,
    role: Role,
    inboxes: Arc<[Inbox]>,
    mut stopped: oneshot::Receiver<()>,
) {
    let hand_over = async |(stream, peer)| {
        if let Some(inbox) = inboxes.iter().min_by_key(|inbox| inbox.load()) {
            inbox.send(stream, peer, role).await;
        }
    };
    loop {
        let accepted = tokio::select! {
            accepted = socket.accept() => accepted,
            _ = &mut stopped => break,
        };
        match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok(connection) => hand_over(connection).await,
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
            hand_over((stream, peer)).await;
        }
    }
}
