//! Secrets and ConfigMaps.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use hawsepipe_routing::credentials::ApiClients;
use hawsepipe_routing::filters::{HashKind, Users};
use hawsepipe_routing::tls::{BadTrust, Trust};
use hawsepipe_routing::token::{BadKeySet, KeySet};
use k8s_openapi::api::core::v1 as api;

use super::certificate::{BadCertificate, Certificate};
use super::{Kind, Name, Object, Reduce, Version};

const TLS_KEYS: [&str; 4] = ["tls.crt", "tls.key", "ca.crt", "ca.crl"];
const USED_KEYS: &[&str] =
    &["auth", "htpasswd", "jwk", "client-secret", "cookie-secret", "password"];
const MAX_HASH: usize = 512;

/// The usable part of a Secret.
pub struct Secret {
    name: Name,
    /// Its `type`.
    pub(crate) kind: Box<str>,
    data: BTreeMap<String, Vec<u8>>,
    certificate: OnceLock<Result<Arc<Certificate>, BadCertificate>>,
    trust: OnceLock<Result<Arc<Trust>, BadTrust>>,
    file_users: OnceLock<Arc<Users>>,
    map_users: OnceLock<Arc<Users>>,
    htpasswd_users: OnceLock<Arc<Users>>,
    key_set: OnceLock<Result<Arc<KeySet>, BadKeySet>>,
    /// Any entry could be an API key, so a digest of each is kept.
    api_clients: Arc<ApiClients>,
}

impl Secret {
    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(Vec::as_slice)
    }

    /// Its key pair, which is loaded when it is first asked for.
    pub(crate) fn certificate(&self) -> Result<Arc<Certificate>, BadCertificate> {
        let load = || match (self.get("tls.crt"), self.get("tls.key")) {
            (Some(chain), Some(key)) => {
                Certificate::from_pem(chain, key).map(|loaded| Arc::new(loaded.kept_in(&self.name)))
            }
            _ => Err(BadCertificate::Incomplete),
        };
        self.certificate.get_or_init(load).clone()
    }

    /// Its CAs and their revocation lists.
    pub(crate) fn trust(&self) -> Result<Arc<Trust>, BadTrust> {
        let load = || {
            Trust::from_pem(self.get("ca.crt").unwrap_or_default(), self.get("ca.crl"))
                .map(Arc::new)
        };
        self.trust.get_or_init(load).clone()
    }

    /// The users in the htpasswd or htdigest file under the key `auth`, if there is one.
    pub(crate) fn users_in_file(&self) -> Option<Arc<Users>> {
        let file = self.get("auth")?;
        Some(Arc::clone(self.file_users.get_or_init(|| Arc::new(Users::parse(file)))))
    }

    /// The users in the file under the key `htpasswd`, if there is one.
    pub(crate) fn users_in_htpasswd(&self) -> Option<Arc<Users>> {
        let file = self.get("htpasswd")?;
        Some(Arc::clone(self.htpasswd_users.get_or_init(|| Arc::new(Users::parse(file)))))
    }

    /// The JWK set under the key `jwk`, if there is one.
    pub(crate) fn key_set(&self) -> Option<Result<Arc<KeySet>, BadKeySet>> {
        let json = self.get("jwk")?;
        Some(self.key_set.get_or_init(|| KeySet::parse(json).map(Arc::new)).clone())
    }

    /// Each key but those for TLS as a client, with its value as the API key.
    pub(crate) fn api_clients(&self) -> &Arc<ApiClients> {
        &self.api_clients
    }

    /// Each key as a user, with its value as the password hash.
    pub(crate) fn users_in_keys(&self) -> Arc<Users> {
        Arc::clone(self.map_users.get_or_init(|| {
            let mut users = Users::default();
            for (user, hash) in &self.data {
                users.add(user.as_bytes(), hash);
            }
            Arc::new(users)
        }))
    }
}

/// Whether an entry of a Secret has a known key or looks like a password hash. All others are
/// dropped, so that unrelated secrets are not kept in memory.
fn is_usable(key: &str, value: &[u8]) -> bool {
    let is_hash = |text: &str| {
        let is_md5 =
            |last: &str| last.len() == 32 && last.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (first, rest) = text.trim_end().split_once(':').unwrap_or((text.trim_end(), ""));
        HashKind::of(first).is_some() || is_md5(rest)
    };
    TLS_KEYS.contains(&key)
        || USED_KEYS.contains(&key)
        || (value.len() <= MAX_HASH && str::from_utf8(value).is_ok_and(is_hash))
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.data == other.data && self.api_clients == other.api_clients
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
    /// `metadata.uid`, which distinguishes it from a deleted object of the same name.
    pub uid: Option<String>,
    /// Its `resourceVersion`, which comparisons ignore.
    pub version: Version,
    /// Its `data`.
    pub data: BTreeMap<String, String>,
    /// Those of its own annotations that look like an Ingress's. They count if a route's
    /// `ExtensionRef` names it.
    pub annotations: BTreeMap<String, String>,
}

impl Reduce for api::Secret {
    const KIND: Kind = Kind::Secret;

    fn reduce(self, name: &Name) -> Object {
        let encoded = self.data.into_iter().flatten().map(|(key, value)| (key, value.0));
        let plain =
            self.string_data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes()));
        let mut data: BTreeMap<_, _> = encoded.chain(plain).collect();
        let mut api_clients = ApiClients::default();
        for (key, value) in data.iter().filter(|(key, _)| !TLS_KEYS.contains(&key.as_str())) {
            api_clients.add(key, value);
        }
        data.retain(|key, value| is_usable(key, value));
        Object::Secret(Arc::new(Secret {
            name: name.clone(),
            kind: self.type_.unwrap_or_default().into(),
            data,
            certificate: OnceLock::new(),
            trust: OnceLock::new(),
            file_users: OnceLock::new(),
            map_users: OnceLock::new(),
            htpasswd_users: OnceLock::new(),
            key_set: OnceLock::new(),
            api_clients: Arc::new(api_clients),
        }))
    }
}

impl Reduce for api::ConfigMap {
    const KIND: Kind = Kind::ConfigMap;

    fn reduce(self, _: &Name) -> Object {
        let mut annotations = self.metadata.annotations.unwrap_or_default();
        // kubectl's copy of the whole object would double its size.
        annotations
            .retain(|key, _| key.contains('/') && !key.starts_with("kubectl.kubernetes.io/"));
        Object::ConfigMap(Arc::new(ConfigMap {
            annotations,
            uid: self.metadata.uid,
            version: Version(self.metadata.resource_version),
            data: self.data.unwrap_or_default(),
        }))
    }
}
