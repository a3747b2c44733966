//! A certificate authority for tests. Its keys are ECDSA, which are quick to make.

use std::sync::LazyLock;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Issues certificates.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate for servers and clients, with its key.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The certificate in PEM.
    pub pem: String,
    /// The certificate in DER, as a [`Response`](crate::Response) has it.
    pub der: Vec<u8>,
    /// The private key in PEM.
    pub key: String,
}

impl Authority {
    /// A new root with the subject `CN=name`.
    pub fn new(name: &str) -> Self {
        let mut params = params(name, &[""; 0]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// The root, `CN=acceptance-ca`, that signs for backends and that they trust.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Authority> = LazyLock::new(|| Authority::new("acceptance-ca"));
        &SHARED
    }

    /// Its own certificate in PEM.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a certificate whose subject alternative names are `names`.
    pub fn issue(&self, common_name: &str, names: &[impl AsRef<str>]) -> Certificate {
        self.sign(&params(common_name, names))
    }

    /// As [`issue`](Self::issue), for a certificate that expired long ago.
    pub fn issue_expired(&self, common_name: &str, names: &[impl AsRef<str>]) -> Certificate {
        let mut params = params(common_name, names);
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        self.sign(&params)
    }

    pub(crate) fn der(&self) -> CertificateDer<'static> {
        self.0.der().clone()
    }

    fn sign(&self, params: &CertificateParams) -> Certificate {
        let key = KeyPair::generate().unwrap();
        let signed = params.signed_by(&key, &self.0).unwrap();
        Certificate { pem: signed.pem(), der: signed.der().to_vec(), key: key.serialize_pem() }
    }
}

impl Certificate {
    pub(crate) fn chain(&self) -> Vec<CertificateDer<'static>> {
        vec![self.der.clone().into()]
    }

    pub(crate) fn private_key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap()
    }
}

fn params(common_name: &str, names: &[impl AsRef<str>]) -> CertificateParams {
    let names: Vec<String> = names.iter().map(|name| name.as_ref().into()).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.extended_key_usages = vec![ServerAuth, ClientAuth];
    params
}

pub(crate) fn common_name(der: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let name = certificate.subject().iter_common_name().next()?;
    name.as_str().ok().map(Into::into)
}
