//! TLS towards backends. As in ingress-nginx, it encrypts and by default verifies nothing.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::link::Destination;
use crate::stream::Stream;

/// What a connection's handshake is made with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Tls {
    /// Sent by SNI.
    name: Option<Arc<str>>,
}

impl Tls {
    pub(super) fn named(name: &str) -> Self {
        Self { name: Some(name.into()) }
    }
}

/// Starts TLS.
pub(crate) struct Connector {
    http1: TlsConnector,
    http2: TlsConnector,
}

impl Connector {
    pub(crate) fn new() -> Result<Self, Error> {
        let provider = aws_lc_rs::default_provider();
        let verifier =
            AnyCertificate(provider.signature_verification_algorithms.supported_schemes());
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        let http1 = Arc::new(config.clone()).into();
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self { http1, http2: Arc::new(config).into() })
    }

    pub(super) async fn secure(
        &self,
        tcp: TcpStream,
        tls: &Tls,
        destination: &Destination,
    ) -> io::Result<Stream> {
        let connector = if destination.http2 { &self.http2 } else { &self.http1 };
        let name = tls.name.as_ref().and_then(|name| ServerName::try_from(name.to_string()).ok());
        // rustls sends no SNI for an address.
        Ok(Box::new(connector.connect(name.unwrap_or(destination.address.ip().into()), tcp).await?))
    }
}

/// Accepts any backend. A signature by an unchecked key proves nothing, and checking it would
/// refuse the X.509 v1 certificates that many backends have.
#[derive(Debug)]
struct AnyCertificate(Vec<SignatureScheme>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
