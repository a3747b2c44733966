//! Loading key pairs, and telling which names they cover.

use std::sync::Arc;

use hawsepipe_routing::tls::{certificate_names, names_cover};
use k8s_openapi::jiff::Timestamp;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::Name;

/// A certificate chain with its private key.
#[derive(Debug, Clone)]
pub(crate) struct Certificate {
    pub(crate) key: Arc<CertifiedKey>,
    /// The DNS names of the leaf, or its common name if it has none; in lower case.
    pub(crate) names: Vec<String>,
    /// The start of its validity, in Unix seconds.
    pub(crate) not_before: u64,
    /// The end of its validity, in Unix seconds.
    pub(crate) not_after: u64,
    pub(crate) secret: Option<Name>,
}

/// The fields of a certificate that metrics report.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the names are X.509's")]
pub struct CertificateDetails {
    /// The end of its validity, in Unix seconds.
    pub not_after: u64,
    /// The serial number, in decimal.
    pub serial: String,
    pub issuer_serial: String,
    pub issuer_organization: String,
    pub issuer_name: String,
    pub algorithm: &'static str,
}

/// Why a key pair cannot be served. No variant quotes the Secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
pub enum BadCertificate {
    /// The certificate or the key is missing.
    #[error("lacks tls.crt or tls.key")]
    Incomplete,
    /// The chain cannot be read.
    #[error("has no PEM certificate in tls.crt")]
    Chain,
    /// The key cannot be read or used.
    #[error("has no usable key in tls.key (RSA needs 2048 bits or more, and no passphrase)")]
    Key,
    /// The key does not belong to the certificate.
    #[error("has a key that does not fit its certificate")]
    Mismatch,
}

impl Certificate {
    pub(crate) fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, BadCertificate> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain.map_err(|_| BadCertificate::Chain)?;
        let leaf = chain.first().ok_or(BadCertificate::Chain)?;
        // rustls's own comparison of the keys would refuse X.509 version 1, which clients accept.
        let (_, leaf) = X509Certificate::from_der(leaf).map_err(|_| BadCertificate::Chain)?;
        let key = signing_key(key).ok_or(BadCertificate::Key)?;
        if key.public_key().is_some_and(|public| *public != *leaf.public_key().raw) {
            return Err(BadCertificate::Mismatch);
        }
        let names = certificate_names(&leaf);
        let [not_before, not_after] = [leaf.validity().not_before, leaf.validity().not_after]
            .map(|time| time.timestamp().try_into().unwrap_or_default());
        let key = Arc::new(CertifiedKey::new(chain, key));
        Ok(Self { key, names, not_before, not_after, secret: None })
    }

    /// The day on which it expires, in UTC.
    pub(crate) fn last_day(&self) -> String {
        let end = self.not_after.try_into().ok().and_then(|end| Timestamp::from_second(end).ok());
        end.unwrap_or(Timestamp::MAX).strftime("%Y-%m-%d").to_string()
    }

    pub(crate) fn kept_in(self, secret: &Name) -> Self {
        Self { secret: Some(secret.clone()), ..self }
    }

    pub(crate) fn details(&self) -> Option<CertificateDetails> {
        let (_, leaf) = X509Certificate::from_der(self.key.cert.first()?).ok()?;
        let issuer = |id: &str| {
            let part =
                leaf.issuer().iter_attributes().find(|part| part.attr_type().to_id_string() == id);
            part.and_then(|part| part.as_str().ok()).unwrap_or_default().to_owned()
        };
        Some(CertificateDetails {
            not_after: self.not_after,
            serial: leaf.serial.to_string(),
            issuer_serial: issuer("2.5.4.5"),
            issuer_organization: issuer("2.5.4.10"),
            issuer_name: issuer("2.5.4.3"),
            algorithm: match self.key.key.algorithm() {
                rustls::SignatureAlgorithm::RSA => "RSA",
                rustls::SignatureAlgorithm::ECDSA => "ECDSA",
                _ => "Ed25519",
            },
        })
    }

    /// The certificate of last resort, under the name that people know from ingress-nginx.
    pub(crate) fn self_signed(
        algorithm: &'static rcgen::SignatureAlgorithm,
    ) -> Result<Self, NoDefaultCertificate> {
        let mut params = rcgen::CertificateParams::new(["ingress.local".to_owned()])?;
        params.distinguished_name = rcgen::DistinguishedName::new();
        params.distinguished_name.push(rcgen::DnType::OrganizationName, "Acme Co");
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "Kubernetes Ingress Controller Fake Certificate");
        params.extended_key_usages.push(rcgen::ExtendedKeyUsagePurpose::ServerAuth);
        let key = rcgen::KeyPair::generate_for(algorithm)?;
        Ok(Self::from_pem(
            params.self_signed(&key)?.pem().as_bytes(),
            key.serialize_pem().as_bytes(),
        )?)
    }

    /// Whether the certificate is valid for `host`, which may itself be a wildcard.
    pub(crate) fn covers(&self, host: &str) -> bool {
        names_cover(&self.names, host)
    }
}

/// Loads the first private key in `pem`. Its label is not trusted to tell its encoding: tools write
/// PKCS #8 under `RSA PRIVATE KEY` and the reverse, and OpenSSL reads either.
fn signing_key(pem: &[u8]) -> Option<Arc<dyn SigningKey>> {
    let labelled = PrivateKeyDer::from_pem_slice(pem).ok()?;
    let der = labelled.secret_der();
    [
        PrivateKeyDer::Pkcs8(der.into()),
        PrivateKeyDer::Pkcs1(der.into()),
        PrivateKeyDer::Sec1(der.into()),
    ]
    .iter()
    .find_map(|key| any_supported_type(key).ok())
}

/// The self-signed certificate could not be made.
#[derive(Debug, thiserror::Error)]
pub enum NoDefaultCertificate {
    /// Its key or signature failed.
    #[error("cannot make the default certificate")]
    Generate(#[from] rcgen::Error),
    /// It cannot be served.
    #[error("cannot load the default certificate")]
    Load(#[from] BadCertificate),
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(names: &[&str], common_name: &str) -> (String, String) {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let mut params = rcgen::CertificateParams::new(names).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, common_name);
        let key = rcgen::KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    }

    fn load((chain, key): &(String, String)) -> Result<Certificate, BadCertificate> {
        Certificate::from_pem(chain.as_bytes(), key.as_bytes())
    }

    #[test]
    fn a_wildcard_covers_one_label_and_the_common_name_counts_only_alone() {
        let wildcard = load(&pair(&["*.Shop.test"], "cn.test")).unwrap();
        let covered = ["a.shop.test", "*.shop.test", "shop.test", "a.b.shop.test", "cn.test"];
        assert_eq!(covered.map(|host| wildcard.covers(host)), [true, true, false, false, false]);
        assert!(load(&pair(&[], "cn.test")).unwrap().covers("cn.test"));
    }

    #[test]
    fn a_key_is_read_whatever_its_label_says() {
        let (chain, key) = pair(&["a.test"], "a");
        for label in ["RSA PRIVATE KEY", "EC PRIVATE KEY"] {
            assert!(load(&(chain.clone(), key.replace("PRIVATE KEY", label))).is_ok(), "{label}");
        }
    }

    #[test]
    fn halves_of_different_pairs_are_refused() {
        let mixed = (pair(&["a.test"], "a").0, pair(&["a.test"], "a").1);
        assert_eq!(load(&mixed).err(), Some(BadCertificate::Mismatch));
    }
}
