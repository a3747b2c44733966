//! Finding the certificate of a name.

use std::sync::Arc;

use foldhash::HashMap;
use rustls::sign::CertifiedKey;

/// The certificates of hosts, and the one for all other names.
#[derive(Debug)]
pub struct Certificates {
    exact: HashMap<Arc<str>, Arc<CertifiedKey>>,
    /// By the domain that follows `*.`.
    wildcard: HashMap<Arc<str>, Arc<CertifiedKey>>,
    default: Arc<CertifiedKey>,
}

impl Certificates {
    /// No entries: every name gets `default`.
    pub fn new(default: Arc<CertifiedKey>) -> Self {
        Self { exact: HashMap::default(), wildcard: HashMap::default(), default }
    }

    /// Adds the entry of `name`, which may start with `*.`, unless it has one.
    pub fn insert(&mut self, name: &Arc<str>, key: Arc<CertifiedKey>) {
        match name.strip_prefix("*.") {
            Some(domain) => self.wildcard.entry(domain.into()).or_insert(key),
            None => self.exact.entry(Arc::clone(name)).or_insert(key),
        };
    }

    /// The entry for `name`, or else for the wildcard that covers it.
    pub fn entry(&self, name: &str) -> Option<&Arc<CertifiedKey>> {
        self.exact.get(name).or_else(|| self.wildcard.get(name.split_once('.')?.1))
    }

    /// The certificate to serve for `name`.
    pub fn find(&self, name: &str) -> &Arc<CertifiedKey> {
        self.entry(name).unwrap_or(&self.default)
    }
}
