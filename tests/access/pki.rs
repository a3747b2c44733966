//! Chains and revocation lists.

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer,
    DistinguishedName, DnType, IsCa, KeyIdMethod, KeyPair, RevokedCertParams, SerialNumber,
    date_time_ymd,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(crate) const AUTHORITY: IsCa = IsCa::Ca(BasicConstraints::Unconstrained);
pub(crate) const PAST: i32 = 2001;
pub(crate) const FUTURE: i32 = 2200;

/// A certificate and its key. It can sign others, whether or not it is entitled to.
pub(crate) struct Holder {
    own: CertifiedIssuer<'static, KeyPair>,
    serial: SerialNumber,
    /// Its certificate, then those of its issuers short of the root.
    pub(crate) chain: Vec<CertificateDer<'static>>,
    is_root: bool,
}

impl Holder {
    pub(crate) fn root(name: &str) -> Self {
        Self::new(name, AUTHORITY, FUTURE, None)
    }

    pub(crate) fn intermediate(&self, name: &str) -> Self {
        Self::new(name, AUTHORITY, FUTURE, Some(self))
    }

    pub(crate) fn client(&self, name: &str) -> Self {
        Self::new(name, IsCa::ExplicitNoCa, FUTURE, Some(self))
    }

    /// A certificate that is valid until the year `until`. Its name is its serial number too.
    pub(crate) fn new(name: &str, is_ca: IsCa, until: i32, issuer: Option<&Self>) -> Self {
        let serial = SerialNumber::from_slice(name.as_bytes());
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, name);
        params.serial_number = Some(serial.clone());
        (params.is_ca, params.not_after) = (is_ca, date_time_ymd(until, 1, 1));
        let key = KeyPair::generate().unwrap();
        let own = match issuer {
            Some(issuer) => CertifiedIssuer::signed_by(params, key, &issuer.own).unwrap(),
            None => CertifiedIssuer::self_signed(params, key).unwrap(),
        };
        let mut chain = vec![own.der().clone()];
        chain.extend(issuer.iter().filter(|one| !one.is_root).flat_map(|one| one.chain.clone()));
        Self { own, serial, chain, is_root: issuer.is_none() }
    }

    pub(crate) fn pem(&self) -> String {
        self.own.pem()
    }

    pub(crate) fn key(&self) -> PrivateKeyDer<'static> {
        self.own.key().serialize_der().try_into().unwrap()
    }

    /// A revocation list in PEM, whose successor is due in the year `until`.
    pub(crate) fn revoke(&self, holders: &[&Self], until: i32) -> String {
        let then = date_time_ymd(2000, 1, 1);
        let entry = |holder: &&Self| RevokedCertParams {
            serial_number: holder.serial.clone(),
            revocation_time: then,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: then,
            next_update: date_time_ymd(until, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: holders.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.own).unwrap().pem().unwrap()
    }
}
