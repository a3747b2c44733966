//! A blocking HTTP/3 client, which can also send any bytes on a stream.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::{BufMut, Bytes};
use h3::client::SendRequest;
use h3::error::StreamError;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ConnectionError, Endpoint, ReadError, ReadToEndError, VarInt};
use rustls::pki_types::CertificateDer;

use super::http2::RUNTIME;
use super::http3_transport::Transport;
use super::tls;
use crate::{Headers, Request, Response, WAIT_LIMIT};

/// `H3_REQUEST_CANCELLED`.
const CANCELLED: VarInt = VarInt::from_u32(0x10c);
const PIECE: usize = 64 * 1024;

/// An HTTP/3 connection. It sends no request after a GOAWAY.
pub struct Http3Connection {
    endpoint: Endpoint,
    quic: quinn::Connection,
    sender: SendRequest<Transport, Bytes>,
}

/// A request's stream, which sends any bytes.
pub struct Http3Stream(quinn::SendStream, quinn::RecvStream);

/// How the server has ended a stream.
#[derive(Debug, PartialEq, Eq)]
pub enum Http3End {
    /// With a whole response.
    Finished,
    /// By resetting it with this code.
    Reset(u64),
    /// By closing the connection with this code.
    Closed(u64),
}

fn block_on<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    RUNTIME.block_on(async { tokio::time::timeout(WAIT_LIMIT, work).await? })
}

/// Waits for one step of an exchange.
fn step<T>(work: impl Future<Output = Result<T, StreamError>>) -> io::Result<T> {
    block_on(async { Ok(work.await) })?.map_err(|error| match error {
        StreamError::RemoteClosing { .. } => ErrorKind::NotConnected.into(),
        other => io::Error::other(other),
    })
}

fn fields(map: &http::HeaderMap) -> Headers {
    map.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect()
}

impl Http3Connection {
    pub(crate) fn open(
        source: Option<IpAddr>,
        server: SocketAddr,
        name: &str,
        window: Option<u32>,
    ) -> io::Result<Self> {
        let crypto = QuicClientConfig::try_from(tls::client(None, &["h3"])).unwrap();
        block_on(async {
            let endpoint =
                Endpoint::client((source.unwrap_or(Ipv4Addr::LOCALHOST.into()), 0).into())?;
            let mut transport = quinn::TransportConfig::default();
            transport.receive_window(window.map_or(VarInt::MAX, VarInt::from_u32));
            let mut config = quinn::ClientConfig::new(Arc::new(crypto));
            config.transport_config(transport.into());
            let quic = endpoint.connect_with(config, server, name).unwrap().await?;
            let (mut driver, sender) =
                h3::client::new(Transport::new(&quic)).await.map_err(io::Error::other)?;
            tokio::spawn(async move { driver.wait_idle().await });
            Ok(Self { endpoint, quic, sender })
        })
    }

    /// Sends `request` and reads the response.
    #[track_caller]
    pub fn exchange(&self, request: &Request) -> Response {
        self.try_exchange(request).expect("a response")
    }

    /// As [`exchange`](Self::exchange). The error is `NotConnected` if the request was not sent
    /// because of a GOAWAY.
    pub fn try_exchange(&self, request: &Request) -> io::Result<Response> {
        let authority = request.headers.get("Host").unwrap_or(&request.authority);
        let mut head = http::Request::builder()
            .method(&*request.method)
            .uri(format!("https://{authority}{}", request.target));
        for (name, value) in request.headers.iter() {
            if !["host", "transfer-encoding"].contains(&&*name.to_ascii_lowercase()) {
                head = head.header(name, value);
            }
        }
        let (head, mut sender) = (head.body(()).map_err(io::Error::other)?, self.sender.clone());
        let chain =
            self.quic.peer_identity().unwrap().downcast::<Vec<CertificateDer<'_>>>().unwrap();
        let mut stream = step(sender.send_request(head))?;
        // The server may answer early, and ask for no more of the body.
        let mut pieces = request.body.chunks(PIECE).map(Bytes::copy_from_slice);
        if pieces.try_for_each(|piece| step(stream.send_data(piece))).is_ok() {
            _ = step(stream.finish());
        }
        let head = step(stream.recv_response())?;
        let mut body = Vec::new();
        while let Some(data) = step(stream.recv_data())? {
            body.put(data);
        }
        let trailers = step(stream.recv_trailers())?;
        Ok(Response {
            status: head.status().as_u16(),
            version: "HTTP/3".into(),
            headers: fields(head.headers()),
            body,
            trailers: trailers.as_ref().map(fields).unwrap_or_default(),
            certificate: Some(chain[0].to_vec()),
        })
    }

    /// Opens a request's stream, and sends `bytes` on it.
    pub fn stream(&self, bytes: &[u8]) -> Http3Stream {
        let (send, receive) = block_on(async { Ok(self.quic.open_bi().await?) }).unwrap();
        let mut stream = Http3Stream(send, receive);
        stream.send(bytes);
        stream
    }

    /// Goes on from a new port of `source`.
    pub fn move_to(&self, source: impl Into<IpAddr>) {
        let _context = RUNTIME.enter();
        self.endpoint.rebind(UdpSocket::bind((source.into(), 0)).unwrap()).unwrap();
    }

    /// Waits until the server closes the connection, and gives its code.
    pub fn wait_for_close(&self) -> u64 {
        match block_on(async { Ok(self.quic.closed().await) }).expect("a close") {
            ConnectionError::ApplicationClosed(close) => close.error_code.into(),
            other => panic!("{other}"),
        }
    }
}

impl Http3Stream {
    /// The start of a frame that declares `length` bytes.
    pub fn frame_header(kind: u8, length: usize) -> Vec<u8> {
        [&[kind][..], &((0b11 << 62) | length as u64).to_be_bytes()].concat()
    }

    /// A frame.
    pub fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [&Self::frame_header(kind, payload.len()), payload].concat()
    }

    /// The HEADERS frame of a request to [`HOST`](crate::HOST), with these short fields as they are.
    pub fn head(method: &str, path: &str, more: &[(&str, &str)]) -> Vec<u8> {
        let pseudo = [
            (":method", method),
            (":scheme", "https"),
            (":authority", crate::HOST),
            (":path", path),
        ];
        Self::headers(&[&pseudo, more].concat())
    }

    /// A HEADERS frame with only these short fields.
    pub fn headers(fields: &[(&str, &str)]) -> Vec<u8> {
        let mut block = vec![0, 0];
        for (name, value) in fields {
            let length = |text: &str| u8::try_from(text.len()).ok().filter(|&it| it < 127).unwrap();
            match length(name) {
                short @ ..7 => block.push(0x20 | short),
                long => block.extend([0x27, long - 7]),
            }
            block.extend([name.as_bytes(), &[length(value)], value.as_bytes()].concat());
        }
        Self::frame(1, &block)
    }

    /// Sends `bytes`. It is no error if the server has stopped reading.
    pub fn send(&mut self, bytes: &[u8]) {
        _ = block_on(async { Ok(self.0.write_all(bytes).await?) });
    }

    /// Ends the request.
    #[must_use]
    pub fn finish(mut self) -> Self {
        _ = self.0.finish();
        self
    }

    /// Cancels the request, as a browser does.
    pub fn cancel(mut self) {
        _ = (self.0.reset(CANCELLED), self.1.stop(CANCELLED));
    }

    /// Reads without waiting, and gives the number of bytes.
    pub fn read_what_has_come(&mut self) -> usize {
        let mut cx = Context::from_waker(Waker::noop());
        match self.1.poll_read(&mut cx, &mut vec![0; PIECE]) {
            Poll::Ready(count) => count.expect("an open stream"),
            Poll::Pending => 0,
        }
    }

    /// Reads to the end of the stream.
    #[track_caller]
    pub fn end(mut self) -> Http3End {
        match block_on(async { Ok(self.1.read_to_end(usize::MAX).await) }).expect("an end") {
            Ok(_) => Http3End::Finished,
            Err(ReadToEndError::Read(ReadError::Reset(code))) => Http3End::Reset(code.into()),
            Err(ReadToEndError::Read(ReadError::ConnectionLost(
                ConnectionError::ApplicationClosed(close),
            ))) => Http3End::Closed(close.error_code.into()),
            Err(other) => panic!("{other}"),
        }
    }
}
