//! Load balancing: how a rule picks among a backend's endpoints.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::affinity::StickySession;
use super::ring::Ring;
use crate::template::Template;

/// How a rule picks among a backend's endpoints.
#[derive(Debug, Clone, Default)]
pub enum Balance {
    /// In turn.
    #[default]
    RoundRobin,
    /// Of two random endpoints, the one with the lower moving average of response times.
    Ewma,
    /// The one with the fewest requests in progress.
    LeastConnections,
    /// Any.
    Random,
    /// Of two random endpoints, the one with fewer requests in progress.
    RandomTwo,
    /// By a consistent hash.
    Hash(Arc<HashBy>),
    /// By a sticky session cookie.
    Sticky(Arc<StickySession>),
}

/// Picking by a consistent hash.
#[derive(Debug)]
pub struct HashBy {
    /// What is hashed.
    pub key: Template,
    /// The source text of `key`.
    pub text: String,
    /// The key picks a group of this many endpoints, and the request a random member.
    pub group_size: Option<usize>,
    /// The cached hash ring of the groups. It is rebuilt only when their number changes.
    groups: ArcSwapOption<Ring>,
}

impl HashBy {
    /// Hashes `key` to one endpoint, or to a group of them.
    pub fn new(key: &str, group_size: Option<usize>) -> Self {
        Self {
            key: Template::parse(key),
            text: key.into(),
            group_size: group_size.map(|size| size.max(1)),
            groups: ArcSwapOption::empty(),
        }
    }

    pub(crate) fn group(&self, key: &[u8], count: usize) -> Option<usize> {
        if let Some(ring) = self.groups.load().as_ref().filter(|ring| ring.members() == count) {
            return ring.find(key);
        }
        let ring = Arc::new(Ring::of((1..=count).map(|number| format!("set{number}"))));
        self.groups.store(Some(Arc::clone(&ring)));
        ring.find(key)
    }
}
