//! A backend that does nothing by itself, so that the test decides what is sent and when.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use serde_json::Value;
use socket2::SockRef;

use super::{Addresses, Network};
use crate::manifest::{self, Manifest};
use crate::{Connection, connection, eventually};

/// A Service on port 80 with one pod, whose connections the test accepts and serves.
pub struct Scripted {
    name: String,
    listener: TcpListener,
    _addresses: Option<Addresses>,
}

impl Scripted {
    /// A backend on 127.0.0.1.
    pub fn new(name: &str) -> Self {
        Self::at(name, Ipv4Addr::LOCALHOST)
    }

    /// A backend on another loopback address, which must not be that of a pod.
    pub fn at(name: &str, address: impl Into<IpAddr>) -> Self {
        Self::bind(name, (address.into(), 0).into(), None)
    }

    /// A backend at the IP address that the first pod of every [`Backend`](crate::Backend) has.
    /// Its port is reserved as theirs are, since the kernel could pick one that they count on.
    pub fn beside_first_pod(name: &str) -> Self {
        let addresses = Addresses::reserve(Network::Loopback);
        let address = addresses.pods(1)[0];
        Self::bind(name, address, Some(addresses))
    }

    fn bind(name: &str, address: SocketAddr, addresses: Option<Addresses>) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { name: name.into(), listener, _addresses: addresses }
    }

    /// The address of its pod.
    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap()
    }

    /// Waits for the next connection.
    #[track_caller]
    pub fn accept(&self) -> Connection {
        let mut accepted = None;
        eventually("the backend gets a connection", || {
            accepted = self.try_accept();
            accepted.is_some()
        });
        accepted.unwrap()
    }

    /// The next connection, if one is waiting now.
    pub fn try_accept(&self) -> Option<Connection> {
        match self.listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            outcome => {
                let (socket, _) = outcome.unwrap();
                connection::prepare(&socket).unwrap();
                Some(Connection::plain(socket).unwrap())
            }
        }
    }

    /// Makes attempts to connect hang, as with a node that is gone, while the result is held.
    ///
    /// Linux drops the packets of a new connection while the queue of unaccepted ones is full.
    #[must_use]
    pub fn drop_packets(&self) -> TcpStream {
        SockRef::from(&self.listener).listen(0).unwrap();
        TcpStream::connect(self.address()).unwrap()
    }
}

impl Manifest for Scripted {
    fn objects(&self) -> Vec<Value> {
        let name = &self.name;
        vec![manifest::service(name, None, 80), manifest::endpoint_slice(name, &[self.address()])]
    }
}
