//! TLS towards clients. Certificates come from the current table at each handshake, and the store
//! of sessions outlives every table.

use std::sync::Arc;
use std::{fmt, io};

use arc_swap::ArcSwap;
use hawsepipe_routing::{Backend, Table};
use rustls::crypto::aws_lc_rs;
use rustls::server::{
    Accepted, Acceptor, ClientHello, ResolvesServerCert, ServerSessionMemoryCache,
};
use rustls::sign::CertifiedKey;
use rustls::{CipherSuite, ProtocolVersion, ServerConfig};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::StartHandshake;

use crate::stream::{Peeked, Stream};

/// The first byte of a TLS handshake record.
const HANDSHAKE: u8 = 0x16;
/// Sessions that can be resumed, at about 300 bytes each.
const SESSIONS: usize = 16 * 1024;

/// Ends TLS.
pub(crate) struct Terminator {
    with_http2: Arc<ServerConfig>,
    without_http2: Arc<ServerConfig>,
}

/// What a handshake settled.
pub(crate) struct Session {
    pub(crate) server_name: Option<Box<str>>,
    pub(super) is_http2: bool,
    version: Option<ProtocolVersion>,
    suite: Option<CipherSuite>,
}

/// A ClientHello, whose bytes are still ahead in the socket.
pub(super) struct Hello {
    accepted: Accepted,
    length: usize,
}

impl Hello {
    /// The backend that ends this connection's TLS itself, if there is one.
    pub(super) fn passthrough(&self, table: &Table) -> Option<Arc<Backend>> {
        let hello = self.accepted.client_hello();
        let name = hello.server_name()?.trim_end_matches('.');
        table.hosts.find(name).ok().filter(|host| *host.name == *name)?.passthrough.clone()
    }
}

/// Reads a ClientHello, which may span many reads; `None` if the client does not speak TLS.
pub(super) async fn read_hello(socket: &mut Peeked<TcpStream>) -> io::Result<Option<Hello>> {
    let mut acceptor = Acceptor::default();
    let mut length = 0;
    loop {
        if socket.ahead().len() == length {
            socket.peek_more().await?;
        }
        if socket.ahead().first() != Some(&HANDSHAKE) {
            return Ok(None);
        }
        length += acceptor.read_tls(&mut socket.ahead().get(length..).unwrap_or_default())?;
        match acceptor.accept() {
            Ok(Some(accepted)) => return Ok(Some(Hello { accepted, length })),
            Ok(None) => {}
            Err((error, mut alert)) => {
                let mut bytes = Vec::new();
                alert.write_all(&mut bytes)?;
                socket.write_all(&bytes).await?;
                return Err(io::Error::other(error));
            }
        }
    }
}

impl Terminator {
    pub(crate) fn new(table: &Arc<ArcSwap<Table>>) -> Result<Self, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Certificates(Arc::clone(table))));
        config.ignore_client_order = true;
        config.session_storage = ServerSessionMemoryCache::new(SESSIONS);
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        let without_http2 = Arc::new(config.clone());
        config.alpn_protocols.insert(0, b"h2".into());
        Ok(Self { with_http2: Arc::new(config), without_http2 })
    }

    pub(super) async fn accept(
        &self,
        hello: Hello,
        mut socket: Peeked<TcpStream>,
        offer_http2: bool,
    ) -> io::Result<(Stream, Session)> {
        socket.skip(hello.length);
        let config = if offer_http2 { &self.with_http2 } else { &self.without_http2 };
        let stream = StartHandshake::from_parts(hello.accepted, socket)
            .into_stream(Arc::clone(config))
            .await?;
        let tls = stream.get_ref().1;
        let session = Session {
            server_name: tls.server_name().map(|name| name.trim_end_matches('.').into()),
            is_http2: tls.alpn_protocol() == Some(b"h2"),
            version: tls.protocol_version(),
            suite: tls.negotiated_cipher_suite().map(|suite| suite.suite()),
        };
        Ok((Box::new(stream), session))
    }
}

impl Session {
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
        use CipherSuite as Suite;
        Some(match self.suite? {
            Suite::TLS13_AES_128_GCM_SHA256 => "TLS_AES_128_GCM_SHA256",
            Suite::TLS13_AES_256_GCM_SHA384 => "TLS_AES_256_GCM_SHA384",
            Suite::TLS13_CHACHA20_POLY1305_SHA256 => "TLS_CHACHA20_POLY1305_SHA256",
            Suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 => "ECDHE-ECDSA-AES128-GCM-SHA256",
            Suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 => "ECDHE-ECDSA-AES256-GCM-SHA384",
            Suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 => "ECDHE-ECDSA-CHACHA20-POLY1305",
            Suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 => "ECDHE-RSA-AES128-GCM-SHA256",
            Suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 => "ECDHE-RSA-AES256-GCM-SHA384",
            Suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256 => "ECDHE-RSA-CHACHA20-POLY1305",
            _ => return None,
        })
    }
}

struct Certificates(Arc<ArcSwap<Table>>);

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let table = self.0.load();
        // rustls gives the name in lower case.
        let name = hello.server_name().unwrap_or_default().trim_end_matches('.');
        if table.settings.tls.reject_unknown_names && table.hosts.find(name).ok()?.is_catch_all() {
            return None;
        }
        Some(Arc::clone(table.certificates.find(name)))
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificates").finish_non_exhaustive()
    }
}
