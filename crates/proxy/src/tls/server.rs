//! TLS towards clients. Each handshake is configured from the current table.

use std::io;
use std::sync::Arc;

use hawsepipe_routing::tls::{NamedKey, SUITES, ServerTls, TlsOffer, TlsSessions, names_cover};
use rustls::server::{Accepted, Acceptor, ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CipherSuite, ProtocolVersion, ServerConfig};
use tokio::io::AsyncWriteExt;
use tokio_rustls::StartHandshake;

use super::client_certificate::{CertificateRequester, ClientCertificate};
use super::old_hello::OldHello;
use super::refusal::TlsRefusal;
use super::resumption::Resumption;
use crate::net::pace::{LARGE_PIECE, SMALL_PIECE};
use crate::net::socket::Socket;
use crate::net::stream::{Peeked, Stream};

/// The first byte of a TLS handshake record.
const HANDSHAKE: u8 = 0x16;
/// A fatal `protocol_version` alert, in a record that a TLS 1.0 client can read.
const VERSION_ALERT: [u8; 7] = [0x15, 3, 1, 0, 2, 2, 70];

/// A fatal `unrecognized_name` alert.
const NAME_ALERT: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 112];

/// Terminates TLS.
pub(crate) struct Terminator {
    resumption: Resumption,
}

/// What a handshake settled.
pub(crate) struct Session {
    pub(crate) server_name: Option<Box<str>>,
    pub(crate) is_http2: bool,
    pub(crate) client: Option<Box<ClientCertificate>>,
    version: Option<ProtocolVersion>,
    suite: Option<CipherSuite>,
    pub(crate) is_resumed: bool,
}

/// A ClientHello, whose bytes are still ahead in the socket.
#[expect(clippy::large_enum_variant, reason = "nearly every one is the large variant")]
pub(crate) enum Hello {
    /// rustls has read it, from this many bytes.
    Accepted(Accepted, usize),
    /// rustls refuses it with `alert`, but a backend may take it by TLS passthrough.
    Refused { server_name: Option<String>, error: io::Error, alert: Vec<u8> },
}

/// Reads a ClientHello, which may span many reads; `None` if the client does not speak TLS.
pub(crate) async fn read_hello(socket: &mut Peeked<Socket>) -> io::Result<Option<Hello>> {
    let mut reader = HelloReader::default();
    loop {
        match reader.read(socket.ahead())? {
            HelloState::Part => socket.peek_more().await?,
            HelloState::Hello(hello) => return Ok(Some(hello)),
            HelloState::NotTls => return Ok(None),
        }
    }
}

/// The start of a connection, until it holds a whole ClientHello.
#[derive(Default)]
pub(crate) struct HelloReader {
    acceptor: Acceptor,
    length: usize,
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(crate) enum HelloState {
    Part,
    Hello(Hello),
    NotTls,
}

impl HelloReader {
    /// `bytes` are all that has come so far.
    pub(crate) fn read(&mut self, bytes: &[u8]) -> io::Result<HelloState> {
        if bytes.first().is_some_and(|&first| first != HANDSHAKE) {
            return Ok(HelloState::NotTls);
        }
        while let Some(mut unread) = bytes.get(self.length..).filter(|unread| !unread.is_empty()) {
            match self.acceptor.read_tls(&mut unread)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.length += count,
            }
            match self.acceptor.accept() {
                Ok(Some(accepted)) => {
                    return Ok(HelloState::Hello(Hello::Accepted(accepted, self.length)));
                }
                Ok(None) => {}
                Err((error, mut alert)) => {
                    let mut record = Vec::new();
                    alert.write_all(&mut record)?;
                    return Ok(HelloState::Hello(Hello::refused(bytes, error, record)));
                }
            }
        }
        Ok(HelloState::Part)
    }
}

impl Terminator {
    pub(crate) fn new() -> Result<Self, rustls::Error> {
        Ok(Self { resumption: Resumption::new()? })
    }

    /// `certificate` is served unless `server` has its own. `protocols` are offered by ALPN.
    pub(crate) fn configure(
        &self,
        server: &Arc<ServerTls>,
        certificate: &Arc<CertifiedKey>,
        protocols: &[&str],
        sessions: &TlsSessions,
    ) -> Result<ServerConfig, rustls::Error> {
        let offer = &server.offer;
        let builder = ServerConfig::builder_with_provider(Arc::clone(&offer.provider))
            .with_protocol_versions(&offer.versions)?;
        let request = server.certificate_request.as_ref();
        let builder = match request {
            Some(request) => builder.with_client_cert_verifier(Arc::new(CertificateRequester {
                request: request.clone(),
                algorithms: offer.provider.signature_verification_algorithms,
            })),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(Arc::new(Chosen::new(server, certificate)));
        config.ignore_client_order = offer.own_order;
        config.alpn_protocols = protocols.iter().copied().map(Vec::from).collect();
        self.resumption.configure(&mut config, sessions, request.is_some());
        Ok(config)
    }

    /// For HTTP/3. Early data (0-RTT) stays off, since it could be replayed.
    pub(crate) fn configure_quic(
        &self,
        offer: &TlsOffer,
        certificates: Arc<dyn ResolvesServerCert>,
        sessions: &TlsSessions,
    ) -> Result<ServerConfig, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(Arc::clone(&offer.provider))
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_cert_resolver(certificates);
        config.ignore_client_order = offer.own_order;
        config.alpn_protocols = vec![b"h3".into()];
        self.resumption.configure(&mut config, sessions, false);
        Ok(config)
    }
}

/// The certificate of a handshake.
#[derive(Debug)]
pub(crate) enum Chosen {
    /// The handshake fails.
    None,
    One(Arc<CertifiedKey>),
    /// The first of the server's that has the client's name and a key that it can verify.
    Among(Arc<ServerTls>),
}

impl Chosen {
    /// `certificate` is served unless `server` has its own.
    pub(crate) fn new(server: &Arc<ServerTls>, certificate: &Arc<CertifiedKey>) -> Self {
        match &*server.certificates {
            _ if server.is_refused => Self::None,
            [] => Self::One(Arc::clone(certificate)),
            _ => Self::Among(Arc::clone(server)),
        }
    }
}

impl ResolvesServerCert for Chosen {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let all = match self {
            Self::None => return None,
            Self::One(certificate) => return Some(Arc::clone(certificate)),
            Self::Among(server) => &server.certificates,
        };
        let name = hello.server_name().unwrap_or_default().trim_end_matches('.');
        let faults = |it: &&NamedKey| {
            let scheme = it.key.key.choose_scheme(hello.signature_schemes());
            (scheme.is_none(), !names_cover(&it.names, name))
        };
        all.iter().min_by_key(faults).map(|best| Arc::clone(&best.key))
    }
}

impl Hello {
    fn refused(bytes: &[u8], error: rustls::Error, alert: Vec<u8>) -> Self {
        let hello = OldHello::parse(bytes);
        let (refusal, alert) = if hello.as_ref().is_some_and(|hello| hello.is_below_tls_1_2) {
            (Some(TlsRefusal::Version), VERSION_ALERT.into())
        } else {
            (TlsRefusal::of(&error, None), alert)
        };
        let error = refusal.map_or_else(|| io::Error::other(error), io::Error::other);
        Self::Refused { server_name: hello.and_then(|hello| hello.server_name), error, alert }
    }

    /// The same hello, whose handshake fails because its name has no certificate.
    pub(crate) fn unrecognized(self) -> Self {
        let Self::Accepted(..) = self else { return self };
        let error = io::Error::other("there is no certificate for the server name");
        Self::Refused { server_name: self.server_name(), error, alert: NAME_ALERT.into() }
    }

    /// The server name (SNI), in lower case and without a final dot.
    pub(crate) fn server_name(&self) -> Option<String> {
        match self {
            Self::Accepted(accepted, _) => {
                Some(accepted.client_hello().server_name()?.trim_end_matches('.').to_owned())
            }
            Self::Refused { server_name, .. } => server_name.clone(),
        }
    }

    /// Completes the handshake. If the client offers nothing that fits, the error holds a
    /// [`TlsRefusal`].
    pub(crate) async fn accept(
        self,
        mut socket: Peeked<Socket>,
        config: ServerConfig,
    ) -> io::Result<(Stream, Session)> {
        let (accepted, length) = match self {
            Self::Accepted(accepted, length) => (accepted, length),
            Self::Refused { error, alert, .. } => {
                _ = socket.write_all(&alert).await;
                return Err(error);
            }
        };
        socket.skip(length);
        let of_suites = TlsRefusal::of_suites(accepted.client_hello().cipher_suites());
        let explain = |error: io::Error| {
            let cause = error.get_ref().and_then(|inner| inner.downcast_ref());
            cause.and_then(|it| TlsRefusal::of(it, of_suites)).map_or(error, io::Error::other)
        };
        let handshake = StartHandshake::from_parts(accepted, socket).into_stream(Arc::new(config));
        let mut stream = handshake.await.map_err(explain)?;
        let tls = stream.get_mut().1;
        // With the default of 64 KiB, a large piece would take two system calls. Smaller pieces bound
        // what waits here for a slow client.
        tls.set_buffer_limit(Some(LARGE_PIECE + SMALL_PIECE));
        let session = Session {
            server_name: tls.server_name().map(|name| name.trim_end_matches('.').into()),
            is_http2: tls.alpn_protocol() == Some(b"h2"),
            client: tls.peer_certificates().and_then(ClientCertificate::of).map(Box::new),
            version: tls.protocol_version(),
            is_resumed: tls.handshake_kind() == Some(rustls::HandshakeKind::Resumed),
            suite: tls.negotiated_cipher_suite().map(|suite| suite.suite()),
        };
        Ok((Box::new(stream), session))
    }
}

impl Session {
    /// For a dry run: a TLS 1.3 session without a client certificate.
    pub(crate) fn simulated(server_name: &str) -> Self {
        Self::of_quic(Some(&server_name.to_ascii_lowercase()))
    }

    /// quinn tells neither the cipher suite nor whether the session was resumed.
    pub(crate) fn of_quic(server_name: Option<&str>) -> Self {
        Self {
            server_name: server_name.map(|name| name.trim_end_matches('.').into()),
            is_http2: false,
            client: None,
            version: Some(ProtocolVersion::TLSv1_3),
            suite: None,
            is_resumed: false,
        }
    }

    /// The protocol version, by OpenSSL's name.
    pub(crate) fn version(&self) -> Option<&'static str> {
        match self.version? {
            ProtocolVersion::TLSv1_2 => Some("TLSv1.2"),
            ProtocolVersion::TLSv1_3 => Some("TLSv1.3"),
            _ => None,
        }
    }

    /// The cipher suite, by OpenSSL's name.
    pub(crate) fn cipher(&self) -> Option<&'static str> {
        SUITES.iter().find(|(suite, _)| Some(*suite) == self.suite).map(|(_, name)| *name)
    }
}
