//! Opens connections to a pair of HTTP and HTTPS listeners.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};

use rustls::{ClientConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use crate::connection;
use crate::protocols::http3::Http3Connection;
use crate::protocols::{tls, websocket};
use crate::{Certificate, Connection, Http2Connection, Process, Request, Response, WAIT_LIMIT};

/// A client. It resolves no names: whatever a URL says, it connects to its two addresses.
#[derive(Clone, Debug)]
pub struct Client {
    /// The address for `http://` URLs.
    pub http: SocketAddr,
    /// The address for `https://` URLs.
    pub https: SocketAddr,
    source: Option<IpAddr>,
    preamble: Vec<u8>,
    identity: Option<Certificate>,
    http3_window: Option<u32>,
}

impl Client {
    /// A client that uses `address` for every URL.
    pub fn at(address: SocketAddr) -> Self {
        Self {
            http: address,
            https: address,
            source: None,
            preamble: Vec::new(),
            identity: None,
            http3_window: None,
        }
    }

    /// Waits until the hawsepipe in `process` serves, and gives a client for its listeners.
    #[track_caller]
    pub fn of(process: &Process) -> Self {
        process.stderr.wait_for("ready to serve");
        Self { https: process.listener("https"), ..Self::at(process.listener("http")) }
    }

    /// Connects from `source`, which may be any address in 127.0.0.0/8.
    #[must_use]
    pub fn source(self, source: impl Into<IpAddr>) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// Opens each connection with `bytes`, such as a [PROXY header](crate::proxy_protocol).
    #[must_use]
    pub fn preamble(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { preamble: bytes.into(), ..self }
    }

    /// Shows `certificate` to a server that asks for one.
    #[must_use]
    pub fn identity(self, certificate: Certificate) -> Self {
        Self { identity: Some(certificate), ..self }
    }

    /// Lets an HTTP/3 server send only `bytes` beyond what has been read, on all streams together.
    #[must_use]
    pub fn http3_window(self, bytes: u32) -> Self {
        Self { http3_window: Some(bytes), ..self }
    }

    /// Sends `request` in HTTP/1.1, on a connection of its own.
    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        self.try_send(request).expect("a response")
    }

    /// As [`send`](Self::send), where failure is a possible outcome.
    pub fn try_send(&self, request: &Request) -> io::Result<Response> {
        self.connect_for(request)?.try_exchange(request)
    }

    /// Opens a connection to the HTTP listener.
    #[track_caller]
    pub fn connect(&self) -> Connection {
        self.dial(self.http).and_then(Connection::plain).expect("a connection")
    }

    /// Opens an HTTP/1.1 connection for `request`, with TLS and SNI if its URL is `https://`.
    pub fn connect_for(&self, request: &Request) -> io::Result<Connection> {
        if !request.secure {
            return Connection::plain(self.dial(self.http)?);
        }
        let mut socket = self.dial(self.https)?;
        let config = tls::client(self.identity.as_ref(), &["http/1.1"]);
        let name = tls::server_name(request.server_name());
        let mut session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        session.complete_io(&mut socket)?;
        let certificate = tls::peer_certificate(&session);
        Ok(Connection::over(StreamOwned::new(session, socket.try_clone()?), socket, certificate))
    }

    /// Opens an HTTP/2 connection for `request`: by ALPN for `https://`, else with prior knowledge.
    pub fn connect_http2_for(&self, request: &Request) -> io::Result<Http2Connection> {
        if !request.secure {
            return Http2Connection::plain(self.dial(self.http)?);
        }
        let config = tls::client(self.identity.as_ref(), &["h2", "http/1.1"]);
        let name = tls::server_name(request.server_name());
        Http2Connection::secure(self.dial(self.https)?, config, name)
    }

    /// Opens an HTTP/3 connection for `request`, to the UDP port of the HTTPS listener.
    pub fn connect_http3_for(&self, request: &Request) -> io::Result<Http3Connection> {
        Http3Connection::open(self.source, self.https, request.server_name(), self.http3_window)
    }

    /// Sends a [`Request::websocket`], and verifies the handshake if the answer is a 101.
    pub fn open_websocket(&self, request: &Request) -> io::Result<(Response, Connection)> {
        let mut connection = self.connect_for(request)?;
        let response = connection.try_exchange(request)?;
        let accept = request.headers.get("Sec-WebSocket-Key").map(websocket::accept_key);
        if response.status == 101
            && response.headers.get("Sec-WebSocket-Accept") != accept.as_deref()
        {
            return Err(io::Error::other("the 101 has a wrong Sec-WebSocket-Accept"));
        }
        Ok((response, connection))
    }

    fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if let Some(source) = self.source {
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        socket.connect_timeout(&address.into(), WAIT_LIMIT)?;
        let mut socket = TcpStream::from(socket);
        connection::prepare(&socket)?;
        socket.write_all(&self.preamble)?;
        Ok(socket)
    }
}
