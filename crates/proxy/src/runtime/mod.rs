//! Starting, updating and stopping the proxy's threads.

pub(crate) mod worker_thread;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use hawsepipe_routing::table::{ListenerId, ListenerKind, Table};

use crate::listener::{BindError, BindResult, Listeners};
use crate::shared_limits::LimitStoreStatus;
use crate::system::lock;
use crate::telemetry::counters::Totals;
use crate::telemetry::firewall::FirewallMatches;
use crate::telemetry::metrics::{Histograms, Labels};
use crate::telemetry::{Exporter, LogWriter};
use crate::worker::{Options, Shared};

/// Without a CPU limit a pod sees all of its node's cores, and each worker keeps a pool.
const MAX_DEFAULT_WORKERS: usize = 16;

/// Why the proxy could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// An essential listener cannot be opened.
    #[error(transparent)]
    Listen(#[from] BindError),
    /// The system gave no thread or event queue.
    #[error("cannot start a thread")]
    Thread(#[from] io::Error),
    /// The crypto provider lacks something.
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
}

/// A running proxy.
pub struct Proxy {
    shared: Arc<Shared>,
    /// `None` once draining has begun.
    running: Mutex<Option<Running>>,
}

struct Running {
    listeners: Listeners,
    workers: Vec<JoinHandle<()>>,
    log: LogWriter,
}

impl Proxy {
    /// Opens the listeners and serves `table`.
    pub fn start(options: Options, table: &Arc<Table>) -> Result<Self, StartError> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let count = table.settings.workers.unwrap_or(cores.min(MAX_DEFAULT_WORKERS)).max(1);
        let shared = Arc::new(Shared::new(options, table, count, Exporter::start()?)?);
        crate::pressure::start()?;
        let (log, queue) = LogWriter::start()?;
        let started = shared.totals.0.iter().enumerate().map(|(index, counters)| {
            worker_thread::start(index, &shared, Arc::clone(counters), queue.clone())
        });
        let (inboxes, workers) = started.collect::<io::Result<(Vec<_>, Vec<_>)>>()?;
        let listeners = Listeners::new(shared.options.sharing, inboxes)?;
        let proxy = Self { shared, running: Mutex::new(Some(Running { listeners, workers, log })) };
        let results = proxy.update(table).into_iter().zip(&table.listeners);
        let mut essential = results.filter(|(_, listener)| listener.is_essential);
        essential.find_map(|(result, _)| result.error).map_or(Ok(proxy), |error| Err(error.into()))
    }

    /// Serves `table` from the next request on, and opens and closes ports to match. No request in
    /// progress is touched. Gives what became of each listener, in the table's order.
    pub fn update(&self, table: &Arc<Table>) -> Vec<BindResult> {
        self.shared.table.store(Arc::clone(table));
        self.shared.limits.follow(table.settings.limit_store.as_ref());
        let Some(running) = &mut *self.running() else { return Vec::new() };
        let results = running.listeners.follow(&table.listeners);
        let bound = results.iter().flat_map(|it| it.addresses.iter().map(|at| (it.listener, *at)));
        self.shared.bound.store(Arc::new(bound.collect()));
        self.shared.quic_sockets.store(Arc::new(running.listeners.quic_sockets().collect()));
        results
    }

    /// The first open address of a listener of this kind.
    pub fn address(&self, kind: ListenerKind) -> Option<SocketAddr> {
        self.shared.bound.load().iter().find(|(id, _)| id.kind == kind).map(|(_, address)| *address)
    }

    /// The listeners that have an open socket, once for each socket.
    pub fn open_listeners(&self) -> Vec<ListenerId> {
        self.shared.bound.load().iter().map(|(id, _)| *id).collect()
    }

    /// The counts of connections, requests and pools.
    pub fn totals(&self) -> &Totals {
        &self.shared.totals
    }

    /// How the store of shared rate limits is doing, if the settings name one.
    pub fn limit_store(&self) -> Option<LimitStoreStatus> {
        self.shared.limits.status()
    }

    /// Reads what the web application firewall's rules have matched.
    pub fn firewall_matches<T>(&self, read: impl FnOnce(&FirewallMatches) -> T) -> T {
        read(&self.shared.firewall_matches.lock())
    }

    /// Whether it was started with [`Options::metrics`].
    pub fn has_metrics(&self) -> bool {
        self.shared.options.metrics.is_some()
    }

    /// The request metrics by label set, summed over the workers.
    pub fn series(&self) -> BTreeMap<Labels, Histograms> {
        let (table, mut all) = (self.shared.table.load_full(), BTreeMap::new());
        for counters in self.shared.totals.0.iter() {
            let mut series = counters.series();
            series.prune(&table);
            series.add_to(&mut all);
        }
        all
    }

    /// Closes the listeners, and returns once open connections have ended or the drain timeout has
    /// passed, and the access log is written.
    pub fn drain(&self) {
        let Some(Running { listeners, workers, log }) = self.running().take() else { return };
        // A worker drains when nothing can send it connections any more.
        let _quic_thread = listeners.leave();
        for worker in workers {
            if worker.join().is_err() {
                tracing::error!("a worker panicked");
            }
        }
        log.finish();
        self.shared.exporter.finish();
    }

    fn running(&self) -> MutexGuard<'_, Option<Running>> {
        lock(&self.running)
    }
}

#[cfg(test)]
mod tests;
