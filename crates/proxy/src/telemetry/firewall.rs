//! What the firewall's rules have matched: counts for the metric, and the latest matches for the
//! status page. Neither has anything of a request's path, values or body.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use crate::system::lock;

/// The most requests that the status page shows, and the most rules of each.
const MAX_RECENT: usize = 50;
const MAX_RULES_SHOWN: usize = 20;
/// The most counts of one Ingress, and of all. Further rules are counted under the id 0.
const MAX_PER_INGRESS: usize = 1000;
const MAX_SERIES: usize = 20_000;

/// A request on which rules have matched.
#[derive(Debug, Clone)]
pub struct MatchedRequest {
    /// When it ended.
    pub time: SystemTime,
    /// Its name in the firewall's logs.
    pub id: String,
    /// Who sent it.
    pub client: IpAddr,
    /// Its route's host and path, as they are configured.
    pub route: String,
    /// The namespace and name of the route's object.
    pub object: (Arc<str>, Arc<str>),
    /// The status with which the firewall refused it, if it did.
    pub denied_with: Option<u16>,
    /// The rules.
    pub rules: Vec<MatchedRule>,
}

/// A rule that has matched.
#[derive(Debug, Clone)]
pub struct MatchedRule {
    /// Its id.
    pub id: u32,
    /// Its message, with any macros unexpanded.
    pub message: String,
    /// The variable that it matched, such as `ARGS:id`.
    pub place: String,
}

/// The matches of one object's routes, by rule id and by whether the request was refused.
pub type MatchCounts = BTreeMap<(u32, bool), u64>;

/// All that has been recorded.
#[derive(Debug, Clone, Default)]
pub struct FirewallMatches {
    /// The newest first.
    pub recent: VecDeque<MatchedRequest>,
    /// By namespace and name.
    pub counts: BTreeMap<(Arc<str>, Arc<str>), MatchCounts>,
    series: usize,
}

/// A request takes its lock only if a rule has matched.
#[derive(Default)]
pub(crate) struct Recorder(Mutex<FirewallMatches>);

impl Recorder {
    pub(crate) fn add(&self, mut request: MatchedRequest) {
        let FirewallMatches { recent, counts, series } = &mut *self.lock();
        let object = if *series < MAX_SERIES || counts.contains_key(&request.object) {
            request.object.clone()
        } else {
            Default::default()
        };
        let counts = counts.entry(object).or_default();
        for rule in &request.rules {
            let (key, known) = ((rule.id, request.denied_with.is_some()), counts.len());
            let has_room =
                (known < MAX_PER_INGRESS && *series < MAX_SERIES) || counts.contains_key(&key);
            *counts.entry(if has_room { key } else { (0, key.1) }).or_default() += 1;
            *series += counts.len() - known;
        }
        request.rules.truncate(MAX_RULES_SHOWN);
        recent.truncate(MAX_RECENT - 1);
        recent.push_front(request);
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, FirewallMatches> {
        lock(&self.0)
    }
}
