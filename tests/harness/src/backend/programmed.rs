//! A server whose answers a closure makes, such as a stand-in for an identity provider.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use super::listener::Listener;
use super::{Addresses, Network};
use crate::{Connection, Received};

/// An HTTP/1 server on loopback that takes one request on each connection.
pub struct Programmed {
    address: SocketAddr,
    listener: Option<Listener>,
    _addresses: Addresses,
}

impl Programmed {
    /// Answers each request with the status and the body that `answer` gives.
    pub fn start(answer: impl Fn(&Received) -> (u16, String) + Send + Sync + 'static) -> Self {
        let (addresses, answer) = (Addresses::reserve(Network::Loopback), Arc::new(answer));
        let address = addresses.pods(1)[0];
        let listener = Listener::start(address, move |socket| {
            let mut connection = Connection::plain(socket)?;
            let (status, body) = answer(&connection.read_request());
            let head = format!(
                "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}",
                body.len()
            );
            connection.socket().write_all(format!("{head}\r\n\r\n{body}").as_bytes())
        });
        Self { address, listener: Some(listener), _addresses: addresses }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Refuses connections from now on. The address stays reserved.
    pub fn stop(&mut self) {
        self.listener = None;
    }
}
