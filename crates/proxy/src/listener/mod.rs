//! Keeping the listening sockets in step with the table's listeners.

pub(crate) mod inbox;
mod limiter;
mod quic;
mod socket;

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::{io, thread};

use foldhash::{HashMap, HashSet};
use hawsepipe_ports::Sharing;
use hawsepipe_routing::table::{Listener, ListenerId, ListenerKind, SocketId};
use tokio::runtime;
use tokio::sync::oneshot;

use self::inbox::Inbox;
use self::quic::QuicPorts;
use self::socket::ListeningSocket;

/// A listener cannot be opened: its port is taken or forbidden, or its address is not this
/// machine's.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot listen on {address}")]
pub struct BindError {
    /// What was asked for.
    pub address: SocketAddr,
    /// What the system said.
    pub source: Arc<io::Error>,
}

/// What became of one listener of a table.
#[derive(Debug, Clone)]
pub struct BindResult {
    /// The listener.
    pub listener: ListenerId,
    /// The addresses on which it is open, with their real ports.
    pub addresses: Vec<SocketAddr>,
    /// Why it is not open on all the addresses that it asks for.
    pub error: Option<BindError>,
}

/// The open sockets. Dropping this closes them.
pub(crate) struct Listeners {
    entries: Vec<Entry>,
    sharing: Sharing,
    inboxes: Arc<[Inbox]>,
    thread: Thread,
    quic: QuicPorts,
}

/// A thread that serves sockets until this is dropped.
pub(crate) struct Thread {
    runtime: runtime::Handle,
    _stop: oneshot::Sender<()>,
}

impl Thread {
    fn start(name: &str) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { runtime: handle, _stop: stop })
    }
}

/// One port, which one or more listeners of the table use.
struct Entry {
    id: SocketId,
    /// The kind of its first listener, for the log.
    kind: ListenerKind,
    /// Once the system has picked a port, this holds it.
    port: u16,
    addresses: Addresses,
    sockets: Vec<ListeningSocket>,
    /// What could not be bound. It is tried again at each update, and logged once.
    failures: Vec<BindError>,
}

/// The addresses that a listener asks for, and those that it uses.
#[derive(Clone, Default)]
struct Addresses {
    wanted: Arc<[IpAddr]>,
    usable: Vec<IpAddr>,
    /// The error that kept `wanted` from being applied, so that `usable` is unchanged.
    error: Option<BindError>,
}

impl Listeners {
    /// Starts the thread that accepts connections. No socket is open yet.
    pub(crate) fn new(sharing: Sharing, inboxes: Vec<Inbox>) -> io::Result<Self> {
        let (thread, quic) = (Thread::start("accept")?, QuicPorts::default());
        Ok(Self { entries: Vec::new(), sharing, inboxes: inboxes.into(), thread, quic })
    }

    /// Closes the sockets of listeners that are gone, and then opens those of new ones.
    pub(crate) fn follow(&mut self, listeners: &[Listener]) -> Vec<BindResult> {
        let mut earlier: HashMap<_, _> = self.entries.drain(..).map(|it| (it.id, it)).collect();
        let (mut positions, mut readiness) = (HashMap::default(), Vec::new());
        for listener in listeners {
            let id = listener.id().socket();
            if *positions.entry(id).or_insert(self.entries.len()) < self.entries.len() {
                continue;
            }
            // A port that several listeners use stays open for the sake of the others.
            let is_ready = listener.is_ready()
                || listeners.iter().any(|other| other.id().socket() == id && other.is_ready());
            readiness.push(is_ready);
            let mut entry = earlier.remove(&id).unwrap_or_else(|| Entry::new(listener.id()));
            if entry.addresses.wanted != listener.addresses {
                // Listeners mostly share their addresses, which are then tried and reported once.
                let mut others = self.entries.iter().map(|other| &other.addresses);
                let same = others.find(|other| other.wanted == listener.addresses).cloned();
                entry.addresses =
                    same.unwrap_or_else(|| entry.addresses.change(&listener.addresses));
            }
            let usable = &entry.addresses.usable;
            entry.sockets.retain(|socket| is_ready && usable.contains(&socket.address.ip()));
            self.entries.push(entry);
        }
        drop(earlier);

        for (entry, is_ready) in self.entries.iter_mut().zip(readiness) {
            let failed_before = std::mem::take(&mut entry.failures);
            if is_ready {
                let open = |id, at| {
                    ListeningSocket::open(id, at, self.sharing, &self.thread.runtime, &self.inboxes)
                };
                entry.open_missing(&failed_before, open);
            }
        }
        self.follow_quic(listeners);
        let result = |listener: &Listener| {
            let entry = self.entries.get(*positions.get(&listener.id().socket())?)?;
            Some(BindResult {
                listener: listener.id(),
                addresses: entry.sockets.iter().map(|socket| socket.address).collect(),
                error: entry.addresses.error.as_ref().or(entry.failures.first()).cloned(),
            })
        };
        listeners.iter().filter_map(result).collect()
    }

    /// Gives each TCP socket that offers HTTP/3 a UDP port, unless a UDP listener has that.
    fn follow_quic(&mut self, listeners: &[Listener]) {
        let offering: HashSet<_> =
            listeners.iter().filter(|it| it.has_http3()).map(|it| it.id().socket()).collect();
        let is_taken =
            |port| self.entries.iter().any(|other| other.id.is_udp() && other.port == port);
        let entries =
            self.entries.iter().filter(|it| offering.contains(&it.id) && !is_taken(it.port));
        let wanted: Vec<_> = entries
            .flat_map(|it| it.sockets.iter().map(|socket| (it.id, socket.address)))
            .collect();
        self.quic.follow(&wanted, self.sharing, &self.inboxes);
    }

    /// The sockets beside which a UDP port is open for HTTP/3.
    pub(crate) fn quic_sockets(&self) -> impl Iterator<Item = SocketId> {
        self.quic.sockets()
    }

    /// Closes all sockets. Shared ports are handed over to the other process all at once. QUIC
    /// connections get their packets for as long as the result is kept.
    pub(crate) fn leave(mut self) -> Option<Thread> {
        self.quic.leave();
        self.entries
            .iter_mut()
            .flat_map(|entry| &mut entry.sockets)
            .for_each(ListeningSocket::leave);
        self.quic.thread.take()
    }
}

impl Entry {
    fn new(id: ListenerId) -> Self {
        Self {
            id: id.socket(),
            kind: id.kind,
            port: id.port,
            addresses: Addresses::default(),
            sockets: Vec::new(),
            failures: Vec::new(),
        }
    }

    fn open_missing(
        &mut self,
        failed_before: &[BindError],
        open: impl Fn(SocketId, SocketAddr) -> io::Result<ListeningSocket>,
    ) {
        let kind = self.kind;
        for &ip in &self.addresses.usable {
            let address = SocketAddr::new(ip, self.port);
            if self.sockets.iter().any(|socket| socket.address == address) {
                continue;
            }
            match open(self.id, address) {
                Ok(socket) => {
                    self.port = socket.address.port();
                    tracing::info!(listener = %kind, address = %socket.address, "listening");
                    self.sockets.push(socket);
                }
                Err(error) => {
                    if failed_before.iter().all(|failure| failure.address != address) {
                        tracing::error!(%address, %error, "cannot open the {kind} port");
                    }
                    self.failures.push(BindError { address, source: error.into() });
                }
            }
        }
    }
}

impl Addresses {
    /// A wildcard and a specific address cannot share a port, so old sockets must close before new
    /// ones open. Trying the addresses on a spare port keeps a mistyped one from closing them all.
    fn change(&self, wanted: &Arc<[IpAddr]>) -> Self {
        let mut changed = Self { wanted: Arc::clone(wanted), ..Self::default() };
        for &ip in wanted.iter() {
            let address = SocketAddr::new(ip, 0);
            match socket::bind(address, socket2::Type::STREAM, Sharing::Exclusive) {
                Ok(_) => changed.usable.push(ip),
                Err(_) if ip == Ipv6Addr::UNSPECIFIED => tracing::info!("this host has no IPv6"),
                Err(error) => {
                    let error = BindError { address, source: error.into() };
                    if !self.usable.is_empty() {
                        tracing::error!("{error}; the listeners stay where they are");
                    }
                    return Self { usable: self.usable.clone(), error: Some(error), ..changed };
                }
            }
        }
        changed
    }
}
