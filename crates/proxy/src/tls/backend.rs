//! TLS towards backends. As in ingress-nginx, it encrypts and by default verifies nothing.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use hawsepipe_routing::matching::host_name;
use hawsepipe_routing::tls::{
    AlternativeName, BackendTls, Peer, Trust, certificate_names, names_cover,
};
use rustls::client::Resumption;
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, Error};
use tokio_rustls::TlsConnector;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use crate::net::socket::Socket;
use crate::net::stream::Stream;

/// The TLS settings of a backend connection. Connections that differ in them are never shared.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tls {
    name: Option<Arc<str>>,
    profile: Option<Arc<BackendTls>>,
}

impl Tls {
    /// Follows `profile`, whose template for the server's name has expanded to `name`.
    pub(crate) fn of(profile: &Arc<BackendTls>, name: &[u8]) -> Self {
        Self {
            name: Some(String::from_utf8_lossy(name).into()),
            profile: Some(Arc::clone(profile)),
        }
    }

    /// Sends `name` by SNI, and verifies nothing.
    pub(crate) fn named(name: &str) -> Self {
        Self { name: Some(name.into()), profile: None }
    }
}

/// Starts TLS.
pub(crate) struct Connector {
    /// The configuration that verifies nothing. It is kept so that sessions can be resumed.
    unverified: ClientConfig,
}

impl Connector {
    pub(crate) fn new() -> Result<Self, Error> {
        let provider = aws_lc_rs::default_provider();
        let verifier = Verifier {
            trust: None,
            alternative_names: Box::default(),
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?;
        Ok(Self {
            unverified: builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
                .with_no_client_auth(),
        })
    }

    pub(crate) async fn secure(
        &self,
        tcp: Socket,
        tls: &Tls,
        is_http2: bool,
    ) -> io::Result<Stream> {
        let mut config = tls
            .profile
            .as_deref()
            .map_or_else(|| Ok(self.unverified.clone()), config)
            .map_err(io::Error::other)?;
        if is_http2 {
            config.alpn_protocols = vec![b"h2".into()];
        }
        let name = tls
            .name
            .as_ref()
            .and_then(|name| ServerName::try_from(host_name::split_port(name).0.to_owned()).ok());
        if name.is_none() && tls.profile.as_ref().is_some_and(|profile| profile.trust.is_some()) {
            return Err(io::Error::other("proxy-ssl-name is not a host name"));
        }
        // rustls sends no SNI for an address.
        let name = name.unwrap_or(tcp.peer_addr()?.ip().into());
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, tcp).await?))
    }
}

fn config(profile: &BackendTls) -> Result<ClientConfig, Error> {
    let provider = Arc::clone(&profile.offer.provider);
    let trust = profile.trust.clone().map(|trust| (trust, profile.depth));
    let verifier = Verifier {
        trust,
        alternative_names: profile.alternative_names.clone(),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&profile.offer.versions)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &profile.identity {
        Some(identity) => builder
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(Arc::clone(identity)))),
        None => builder.with_no_client_auth(),
    };
    (config.enable_sni, config.resumption) = (profile.sends_name, Resumption::disabled());
    Ok(config)
}

#[derive(Debug)]
struct Verifier {
    /// The CAs and the depth; `None` accepts any certificate.
    trust: Option<(Arc<Trust>, usize)>,
    alternative_names: Box<[AlternativeName]>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some((trust, depth)) = &self.trust {
            let verdict = trust.verify(leaf, others, Peer::Backend, *depth, now);
            verdict
                .map_err(|fault| CertificateError::Other(rustls::OtherError(Arc::new(fault))))?;
            let is_valid = match &*self.alternative_names {
                [] => covers(leaf, name),
                wanted => has_one_of(leaf, wanted),
            };
            is_valid.filter(|&is_valid| is_valid).ok_or(CertificateError::NotValidForName)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    super::verifies_signatures!();
}

fn has_one_of(leaf: &CertificateDer<'_>, wanted: &[AlternativeName]) -> Option<bool> {
    let (_, leaf) = X509Certificate::from_der(leaf).ok()?;
    let own = &leaf.subject_alternative_name().ok()??.value.general_names;
    let is_wanted = |own: &GeneralName<'_>| {
        wanted.iter().any(|wanted| match (own, wanted) {
            (GeneralName::DNSName(own), AlternativeName::Dns(wanted)) => {
                let own = own.to_ascii_lowercase();
                names_cover(&[wanted.to_string()], &own) || names_cover(&[own], wanted)
            }
            (GeneralName::URI(own), AlternativeName::Uri(wanted)) => **own == **wanted,
            _ => false,
        })
    };
    Some(own.iter().any(is_wanted))
}

/// Whether the certificate is valid for `name`. Like OpenSSL, and unlike webpki, this falls back to
/// the common name if there is no DNS name.
fn covers(leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> Option<bool> {
    let (_, leaf) = X509Certificate::from_der(leaf).ok()?;
    let alternatives = leaf
        .subject_alternative_name()
        .ok()?
        .map(|extension| &extension.value.general_names[..])
        .unwrap_or_default();
    if let ServerName::IpAddress(address) = name {
        let octets = match IpAddr::from(*address) {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        if alternatives.contains(&GeneralName::IPAddress(&octets)) {
            return Some(true);
        }
    }
    let wanted = name.to_str().to_ascii_lowercase();
    Some(names_cover(&certificate_names(&leaf), &wanted))
}
