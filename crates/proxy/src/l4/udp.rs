//! UDP services. Each client gets a socket of its own towards an endpoint, by which replies find
//! their way back.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Instant;

use hawsepipe_routing::table::SocketId;
use lru::LruCache;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio::time::timeout;

use super::Session;
use crate::backend::{self, Picker};
use crate::net::datagrams::{self, Ends, receive};
use crate::pressure::eviction::{self, Kind};
use crate::system::{capacity, tasks};
use crate::worker::Worker;

/// Clients of one port at once. The longest idle one gives way to a further one.
const MAX_SESSIONS: u64 = 4096;
/// The most datagrams of one client that are queued. This is more than the listener's task reads
/// before it yields.
const QUEUED: usize = 256;

/// The sessions, each under its client. One that has had all its datagrams only waits for replies,
/// and is under its serial number too.
type Sessions = RefCell<LruCache<(Ends, Option<u64>), Open>>;

/// The listener's side of a session, which ends when this is dropped.
struct Open {
    sender: mpsc::Sender<Vec<u8>>,
    serial: u64,
    /// How many more datagrams it takes.
    room: u64,
}

/// Serves a port until this is dropped, which ends its sessions too.
pub(crate) async fn serve(
    worker: Rc<Worker>,
    id: SocketId,
    socket: std::net::UdpSocket,
) -> io::Result<()> {
    let local = socket.local_addr()?;
    let socket = Rc::new(UdpSocket::from_std(socket)?);
    let sessions = Rc::new(Sessions::new(LruCache::unbounded()));
    // Each session takes a descriptor, and must leave some to other traffic.
    let max_sessions = MAX_SESSIONS.min(capacity::max_connections() / 2).max(1);
    let mut serial = 0;
    loop {
        let Ok((datagram, client)) = receive(&socket).await else { continue };
        let mut open = sessions.borrow_mut();
        let key = (client, None);
        if open.peek(&key).is_some_and(|it| it.room == 0)
            && let Some(full) = open.pop(&key)
        {
            open.put((client, Some(full.serial)), full);
        }
        let datagram = match open.get_mut(&key) {
            Some(session) => match session.sender.try_send(datagram).map(|()| session.room -= 1) {
                Err(TrySendError::Closed(datagram)) => datagram,
                Ok(()) | Err(TrySendError::Full(_)) => continue,
            },
            None => datagram,
        };
        let local = SocketAddr::new(client.local.unwrap_or(local.ip()), local.port());
        let table = worker.shared.table.load();
        let session = table.accepting(id, local.ip()).and_then(|it| {
            Session::begin(&worker, it.id().kind, it.stream()?, client.sender, local)
        });
        let Some(mut session) = session else { continue };
        if !session.admit() {
            continue;
        }
        let (sender, mut later) = mpsc::channel(QUEUED);
        serial += 1;
        open.put(key, Open { sender, serial, room: session.rule.max_requests.saturating_sub(1) });
        if open.len() as u64 > max_sessions {
            open.pop_lru();
            eviction::count(Kind::Idle);
        }
        let (socket, sessions) = (Rc::clone(&socket), Rc::downgrade(&sessions));
        tasks::spawn(async move {
            let note_reply = || _ = sessions.upgrade().map(|open| open.borrow_mut().promote(&key));
            run(&mut session, &socket, datagram, &mut later, &note_reply).await;
            drop(later);
            let Some(sessions) = sessions.upgrade() else { return };
            let mut open = sessions.borrow_mut();
            open.pop(&(client, Some(serial)));
            // If this session has given way, the client may have a new one by now.
            if open.peek(&key).is_some_and(|it| it.serial == serial) {
                open.pop(&key);
            }
        });
    }
}

/// Relays to one endpoint after another, for as long as they refuse.
async fn run(
    session: &mut Session,
    listener: &UdpSocket,
    mut latest: Vec<u8>,
    later: &mut mpsc::Receiver<Vec<u8>>,
    note_reply: &impl Fn(),
) {
    let (retry, upstream) = (session.rule.retry.clone(), session.upstream.clone());
    let mut picker = Picker::for_stream(&upstream, session.client.ip());
    let mut failed = Vec::new();
    session.traffic.received.set(latest.len() as u64);
    while let Some(endpoint) = picker.pick(&failed, Instant::now()) {
        let _counted = picker.count(&endpoint);
        session.endpoint = Some(endpoint.address);
        if relay(session, endpoint.address, listener, &mut latest, later, note_reply).await.is_ok()
        {
            return;
        }
        session.endpoint = None;
        endpoint.eject(Instant::now());
        failed.push(endpoint.address);
        let has_tries = retry.tries == 0 || failed.len() < retry.tries as usize;
        if !retry.on.error || !has_tries || !session.upstream.backend.has_untried(&failed) {
            return;
        }
    }
}

/// Ends when every datagram has had its replies, or nothing has moved for a while.
async fn relay(
    session: &Session,
    endpoint: SocketAddr,
    listener: &UdpSocket,
    latest: &mut Vec<u8>,
    later: &mut mpsc::Receiver<Vec<u8>>,
    note_reply: &impl Fn(),
) -> io::Result<()> {
    let backend = backend::udp(endpoint).await?;
    backend.send(latest).await?;
    let (rule, traffic) = (&session.rule, &session.traffic);
    let mut expected = rule.replies;
    while expected > 0 || !later.is_empty() {
        tokio::select! {
            datagram = later.recv() => {
                let Some(datagram) = datagram else { break };
                traffic.received.update(|total| total + datagram.len() as u64);
                (*latest, expected) = (datagram, expected.saturating_add(rule.replies));
                backend.send(latest).await?;
            }
            reply = timeout(rule.idle_timeout, receive(&backend)) => {
                let Ok(reply) = reply else { break };
                note_reply();
                let ends = Ends { sender: session.client, local: Some(session.local.ip()) };
                let sent = datagrams::answer(listener, &reply?.0, ends).await;
                traffic.sent.update(|total| total + sent.unwrap_or_default() as u64);
                expected = expected.saturating_sub(1);
            }
        }
    }
    Ok(())
}
