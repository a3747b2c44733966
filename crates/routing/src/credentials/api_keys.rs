//! API keys.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};

use super::{Carrier, IdentityHeaders};

/// Asks for an API key. A request without one gets 401, and one with an unknown key 403.
#[derive(Debug)]
pub struct ApiKeyGuard {
    /// Where the key is.
    pub carriers: Box<[Carrier]>,
    /// The keys that are accepted.
    pub clients: Arc<ApiClients>,
    /// What the backend is told, for example `$apikey_client_name`.
    pub headers: IdentityHeaders,
}

/// The name of each key's client. Only digests of the keys are kept, so the time that a lookup
/// takes says nothing about a key.
#[derive(Default, PartialEq, Eq)]
pub struct ApiClients(HashMap<Box<[u8]>, Arc<str>>);

impl ApiClients {
    /// Adds a client, unless its key is empty or an earlier client's. White space around the key,
    /// such as the line end that `echo` adds, does not count.
    pub fn add(&mut self, name: &str, key: &[u8]) {
        if !key.trim_ascii().is_empty() {
            let hashed = digest(&SHA256, key.trim_ascii());
            self.0.entry(hashed.as_ref().into()).or_insert_with(|| name.into());
        }
    }

    /// The client that has this key.
    pub fn find(&self, key: &[u8]) -> Option<&Arc<str>> {
        self.0.get(digest(&SHA256, key).as_ref())
    }

    /// How many keys there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Debug for ApiClients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiClients").field("count", &self.count()).finish()
    }
}
