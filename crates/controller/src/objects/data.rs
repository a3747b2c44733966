//! Secrets and ConfigMaps.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1 as api;

use super::{Kind, Name, Object, Reduce};
use crate::certificate::{BadCertificate, Certificate};

/// The keys of a Secret that anything reads.
const USED_KEYS: [&str; 2] = ["tls.crt", "tls.key"];

/// The usable part of a Secret.
pub struct Secret {
    data: BTreeMap<String, Vec<u8>>,
    certificate: OnceLock<Result<Arc<Certificate>, BadCertificate>>,
}

impl Secret {
    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(Vec::as_slice)
    }

    /// Its key pair, which is loaded when it is first asked for.
    pub(crate) fn certificate(&self) -> Result<Arc<Certificate>, BadCertificate> {
        let load = || match (self.get("tls.crt"), self.get("tls.key")) {
            (Some(chain), Some(key)) => Certificate::from_pem(chain, key).map(Arc::new),
            _ => Err(BadCertificate::Incomplete),
        };
        self.certificate.get_or_init(load).clone()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.data == other.data
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

/// A ConfigMap.
#[derive(Debug, PartialEq)]
pub struct ConfigMap {
    /// Its `data`.
    pub data: BTreeMap<String, String>,
}

impl Reduce for api::Secret {
    const KIND: Kind = Kind::Secret;

    fn reduce(self, _: &Name) -> Object {
        let encoded = self.data.into_iter().flatten().map(|(key, value)| (key, value.0));
        let plain =
            self.string_data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes()));
        let data = encoded.chain(plain).filter(|(key, _)| USED_KEYS.contains(&&**key)).collect();
        Object::Secret(Arc::new(Secret { data, certificate: OnceLock::new() }))
    }
}

impl Reduce for api::ConfigMap {
    const KIND: Kind = Kind::ConfigMap;

    fn reduce(self, _: &Name) -> Object {
        Object::ConfigMap(Arc::new(ConfigMap { data: self.data.unwrap_or_default() }))
    }
}
