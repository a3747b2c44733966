//! The cache of what identity providers publish: key sets and discovery documents.
//!
//! It outlives tables and is shared by all workers. Each document is fetched once at a time, and the
//! last good one stays in use while fetching fails.

use std::hash::{Hash, RandomState};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use hawsepipe_routing::cache;
use hawsepipe_routing::credentials::{ProviderAccess, ProviderUrl};
use lru::LruCache;
use tokio::sync::OwnedMutexGuard;

use super::provider::{ProviderClient, ProviderFailure};
use crate::system::{lock, tasks};

const MAX_DOCUMENTS: usize = 1024;
/// The most bytes of text behind the documents of one kind. Parsed keys take several times as many.
const MAX_BYTES: usize = 4 << 20;
/// The shortest pause between two fetches of a document, whatever its age or the last outcome.
const PAUSE: Duration = Duration::from_secs(1);
/// How often a client's token can have a document fetched before its time.
const RENEWAL_PAUSE: Duration = Duration::from_mins(1);

/// Whoever verifies TLS, or may not reach some address, must not get what another has fetched.
type Key = (ProviderUrl, ProviderAccess);
type Entries<T> = LruCache<Key, Arc<Entry<T>>, RandomState>;

/// The cached documents of one kind.
pub(super) struct Documents<T> {
    parse: fn(&[u8]) -> Result<T, String>,
    entries: LazyLock<Mutex<Entries<T>>>,
}

struct Entry<T> {
    state: Mutex<State<T>>,
    /// Held while it is fetched.
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct State<T> {
    /// The last good document, and when it came.
    good: Option<(Arc<T>, Instant)>,
    /// The length of its text.
    bytes: usize,
    /// When the last fetch ended, and why it failed if it did.
    last: Option<(Instant, Option<ProviderFailure>)>,
    renewed_at: Option<Instant>,
}

impl<T: 'static> Documents<T> {
    /// An error of `parse` is worded to follow "the document".
    pub(super) const fn new(parse: fn(&[u8]) -> Result<T, String>) -> Self {
        Self { parse, entries: LazyLock::new(|| Mutex::new(cache::lru(MAX_DOCUMENTS))) }
    }

    /// The document at `url`, which is fetched first unless one younger than `max_age` is known.
    pub(super) async fn get(
        &'static self,
        client: &ProviderClient,
        url: &ProviderUrl,
        max_age: Duration,
    ) -> Result<Arc<T>, ProviderFailure> {
        let (entry, now) = (self.entry(client, url), Instant::now());
        let (is_due, can_do_without) = {
            let State { good, last, .. } = &*lock(&entry.state);
            let is_due = good.as_ref().is_none_or(|(_, at)| now - *at >= max_age)
                && last.as_ref().is_none_or(|(at, _)| now - *at >= PAUSE);
            (is_due, good.is_some() && matches!(last, Some((_, Some(_)))))
        };
        if is_due && can_do_without {
            // The provider is known to be down, so no request waits for it.
            if let Ok(turn) = Arc::clone(&entry.turn).try_lock_owned() {
                self.start_fetch(client, url, &entry, turn);
            }
        } else if is_due {
            self.fetch(client, url, &entry, now).await;
        }
        entry.outcome(url)
    }

    /// The document at `url`, fetched anew unless this was called for it in the last minute.
    pub(super) async fn renew(
        &'static self,
        client: &ProviderClient,
        url: &ProviderUrl,
    ) -> Result<Arc<T>, ProviderFailure> {
        let (entry, now) = (self.entry(client, url), Instant::now());
        let is_due = {
            let renewed_at = &mut lock(&entry.state).renewed_at;
            renewed_at.take_if(|at| now - *at >= RENEWAL_PAUSE);
            renewed_at.is_none().then(|| *renewed_at = Some(now)).is_some()
        };
        if is_due {
            self.fetch(client, url, &entry, now).await;
        } else {
            // Another request may be fetching the key that this one needs.
            drop(entry.turn.lock().await);
        }
        entry.outcome(url)
    }

    fn entry(&self, client: &ProviderClient, url: &ProviderUrl) -> Arc<Entry<T>> {
        let key = (url.clone(), client.access.clone());
        Arc::clone(lock(&self.entries).get_or_insert(key, Entry::new))
    }

    /// Returns once a fetch has ended after `since`, whichever request began it.
    async fn fetch(
        &'static self,
        client: &ProviderClient,
        url: &ProviderUrl,
        entry: &Arc<Entry<T>>,
        since: Instant,
    ) {
        let turn = Arc::clone(&entry.turn).lock_owned().await;
        if lock(&entry.state).last.as_ref().is_none_or(|(at, _)| *at < since) {
            self.start_fetch(client, url, entry, turn);
            drop(entry.turn.lock().await);
        }
    }

    /// It has a task of its own, so that clients who leave cannot keep it from ever ending.
    fn start_fetch(
        &'static self,
        client: &ProviderClient,
        url: &ProviderUrl,
        entry: &Arc<Entry<T>>,
        turn: OwnedMutexGuard<()>,
    ) {
        let (client, url, entry) = (client.clone(), url.clone(), Arc::clone(entry));
        tasks::spawn(async move {
            let outcome = client.send(&url, None).await.and_then(|(status, body)| {
                let parsed = if status.is_success() {
                    (self.parse)(&body).map_err(|fault| format!("the document {fault}"))
                } else {
                    Err(format!("it answered {status}"))
                };
                Ok((parsed.map_err(|cause| ProviderFailure::at(&url, cause))?, body.len()))
            });
            entry.note(outcome);
            drop(turn);
            trim(&mut lock(&self.entries));
        });
    }
}

/// Keeps within [`MAX_BYTES`]. Large documents that have not been used lately go first, so that one
/// tenant's do not push the others' out.
fn trim<K: Clone + Hash + Eq, T>(entries: &mut LruCache<K, Arc<Entry<T>>, RandomState>) {
    let bytes = |entry: &Entry<T>| lock(&entry.state).bytes;
    while entries.iter().map(|(_, entry)| bytes(entry)).sum::<usize>() > MAX_BYTES
        && let Some(((largest, _), _)) =
            entries.iter().zip(1_usize..).max_by_key(|&((_, entry), age)| bytes(entry) * age)
    {
        let largest = largest.clone();
        entries.pop(&largest);
    }
}

impl<T> Entry<T> {
    fn new() -> Arc<Self> {
        let state = Mutex::new(State { good: None, bytes: 0, last: None, renewed_at: None });
        Arc::new(Self { state, turn: Arc::default() })
    }

    /// A document comes with the length of its text.
    fn note(&self, outcome: Result<(T, usize), ProviderFailure>) {
        let (state, now) = (&mut *lock(&self.state), Instant::now());
        if let (Err(failure), Some((_, None))) = (&outcome, &state.last) {
            tracing::warn!(
                "identity provider failed, so its last document stays in use: {failure}"
            );
        }
        let kept = outcome.map(|(document, bytes)| {
            (state.good, state.bytes) = (Some((Arc::new(document), now)), bytes);
        });
        state.last = Some((now, kept.err()));
    }

    fn outcome(&self, url: &ProviderUrl) -> Result<Arc<T>, ProviderFailure> {
        match &*lock(&self.state) {
            State { good: Some((document, _)), .. } => Ok(Arc::clone(document)),
            State { last: Some((_, Some(failure))), .. } => Err(failure.clone()),
            _ => Err(ProviderFailure::at(url, "it could not be fetched")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_documents_push_out_only_each_other() {
        let mut entries = cache::lru(MAX_DOCUMENTS);
        for (key, bytes) in [2000].into_iter().chain([MAX_BYTES / 4; 20]).enumerate() {
            entries.get_or_insert(key, Entry::new).note(Ok(((), bytes)));
            trim(&mut entries);
        }
        assert_eq!((entries.len(), entries.contains(&0)), (4, true));
    }
}
