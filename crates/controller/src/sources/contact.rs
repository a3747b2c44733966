//! Knowing how stale the objects may be.
//!
//! A quiet watch looks the same as a dead one, so the API server is asked for its version, which
//! costs it nothing and needs no permission. It answers that even while it refuses a watch, so
//! failing watches count as staleness too.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kube::Client;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::contents::Index;

const PERIOD: Duration = Duration::from_secs(15);
/// A watch that is restored sooner than this is no outage.
const MIN_OUTAGE: Duration = Duration::from_secs(2);

/// The connection to an API server, and what is known of its health.
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) index: Index,
    pub(super) outages: Outages,
    /// When the API server last answered a probe.
    heard: watch::Receiver<Instant>,
}

impl Cluster {
    /// Starts a task that probes the API server until the result is dropped.
    pub(super) fn probing(client: Client) -> Self {
        let (hear, heard) = watch::channel(Instant::now());
        let own = client.clone();
        tokio::spawn(async move {
            while !hear.is_closed() {
                sleep(PERIOD).await;
                if let Ok(Ok(_)) = timeout(PERIOD, own.apiserver_version()).await {
                    hear.send_replace(Instant::now());
                }
            }
        });
        Self { client, index: Index::default(), outages: Outages::default(), heard }
    }

    /// The time since the API server last answered, or since a watch broke if that is longer.
    pub(crate) fn silence(&self) -> Duration {
        let heard = *self.heard.borrow();
        self.outages.all().values().copied().fold(heard, Instant::min).elapsed()
    }

    /// What has been unreadable for more than a moment, such as `ingresses`, in order.
    pub(crate) fn failing(&self) -> Vec<String> {
        let all = self.outages.all();
        let lasting = all.iter().filter(|(_, since)| since.elapsed() >= MIN_OUTAGE);
        let mut failing: Vec<_> = lasting.map(|(what, _)| what.clone()).collect();
        failing.sort_unstable();
        failing
    }

    /// Whether a probe is overdue: one period passes before it is sent, and it may take another.
    pub(crate) fn is_silent(&self) -> bool {
        self.heard.borrow().elapsed() > 2 * PERIOD
    }
}

/// What cannot be read at present, and since when.
#[derive(Clone, Default)]
pub(super) struct Outages(Arc<Mutex<HashMap<String, Instant>>>);

impl Outages {
    pub(super) fn begin(&self, what: &str) {
        self.all().entry(what.to_owned()).or_insert_with(Instant::now);
    }

    pub(super) fn end(&self, what: &str) {
        self.all().remove(what);
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
