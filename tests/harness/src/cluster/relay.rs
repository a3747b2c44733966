//! A stretch of network before the API server, which a test can break.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Network;
use crate::backend::{Addresses, Listener};

/// Passes bytes to the API server and back.
pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _listener: Listener,
    _addresses: Addresses,
}

#[derive(Default)]
struct State {
    connections: Vec<TcpStream>,
    /// The connections before this one pass nothing, not even their end.
    first_alive: usize,
    /// What the API server may send on each connection.
    ration: Option<usize>,
    /// The connections that have used it up.
    exhausted: usize,
}

impl Relay {
    /// It has the address of `server`, which is in its certificate, and another port.
    pub(super) fn to(server: SocketAddr) -> Self {
        let addresses = Addresses::reserve(Network::Cluster);
        let address = SocketAddr::new(server.ip(), addresses.service().port());
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let listener = Listener::start(address, move |client| serve(&client, server, &shared));
        Self { address, state, _listener: listener, _addresses: addresses }
    }

    /// The flag that leads hawsepipe through it.
    pub fn flag(&self) -> String {
        format!("--apiserver-host=https://{}", self.address)
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        for connection in &self.state.lock().unwrap().connections {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Lets all connections, open and new, fall silent for good.
    pub fn swallow(&self) {
        self.state.lock().unwrap().first_alive = usize::MAX;
    }

    /// Closes each connection before the API server has sent more than `bytes` on it.
    pub fn ration(&self, bytes: usize) {
        self.state.lock().unwrap().ration = Some(bytes);
    }

    /// How many connections that has closed.
    pub fn exhausted(&self) -> usize {
        self.state.lock().unwrap().exhausted
    }

    /// Lets new connections work.
    pub fn mend(&self) {
        let mut state = self.state.lock().unwrap();
        (state.first_alive, state.ration) = (state.first_alive.min(state.connections.len()), None);
    }
}

fn serve(client: &TcpStream, server: SocketAddr, state: &Mutex<State>) -> io::Result<()> {
    let number = {
        let connections = &mut state.lock().unwrap().connections;
        connections.push(client.try_clone()?);
        connections.len() - 1
    };
    let is_alive = || number >= state.lock().unwrap().first_alive;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let (mut buffer, mut total) = ([0; 4096], 0);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            total += count;
            if state.lock().unwrap().ration.is_some_and(|ration| total > ration) {
                state.lock().unwrap().exhausted += 1;
                break;
            }
            if is_alive() && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        if is_alive() {
            let _ = to.shutdown(Shutdown::Both);
        }
    };
    let server = TcpStream::connect(server).inspect_err(|_| {
        if is_alive() {
            let _ = client.shutdown(Shutdown::Both);
        }
    })?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| copy(&server, client));
        copy(client, &server);
        let _ = server.shutdown(Shutdown::Both);
    });
    Ok(())
}
