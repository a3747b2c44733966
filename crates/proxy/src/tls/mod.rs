//! TLS, towards clients and towards backends.

pub(crate) mod backend;
mod client_certificate;
mod old_hello;
pub(crate) mod refusal;
mod resumption;
pub(crate) mod server;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::CertificateDer;
use rustls::{CertificateError, DigitallySignedStruct, Error};
use x509_parser::prelude::{FromDer, X509Certificate};

/// Checks that a peer holds the key of its certificate. rustls's own check would parse the
/// certificate with webpki, and so end the handshake of any that has X.509 version 1.
fn verify_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    let (_, certificate) =
        X509Certificate::from_der(certificate).or(Err(CertificateError::BadEncoding))?;
    let key = certificate.public_key().raw.into();
    let key = webpki::RawPublicKeyEntity::try_from(&key).or(Err(CertificateError::BadEncoding))?;
    let fitting = algorithms
        .mapping
        .iter()
        .filter(|(scheme, _)| *scheme == signed.scheme)
        .flat_map(|(_, all)| *all);
    fitting
        .into_iter()
        .find_map(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).ok())
        .map(|()| HandshakeSignatureValid::assertion())
        .ok_or(CertificateError::BadSignature.into())
}

/// The methods by which rustls's verifiers check signatures, for a type with `algorithms`.
macro_rules! verifies_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &rustls::pki_types::CertificateDer<'_>,
            signed: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            super::verify_signature(message, certificate, signed, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &rustls::pki_types::CertificateDer<'_>,
            signed: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            use x509_parser::prelude::{FromDer, X509Certificate};
            let parsed = X509Certificate::from_der(certificate);
            let (_, parsed) = parsed.or(Err(rustls::CertificateError::BadEncoding))?;
            let key = parsed.public_key().raw.into();
            rustls::crypto::verify_tls13_signature_with_raw_key(
                message,
                &key,
                signed,
                &self.algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}
use verifies_signatures;
