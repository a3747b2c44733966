//! A worker's thread: its runtime, and the loop that serves what the listeners hand to it.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_util::TryFutureExt;
use hawsepipe_routing::table::{Listener, ListenerKind, SocketId};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::backend::Prober;
use crate::listener::inbox::{Arrival, Inbox, Work};
use crate::pressure::{self, Level, TYPICAL_USE, eviction};
use crate::system::tasks;
use crate::telemetry::access_log;
use crate::telemetry::counters::{Counter, Counters};
use crate::worker::{Shared, Worker, turns};
use crate::{capacity, client, l4};

/// Threads of one worker for temporary files, password hashes and slow compression.
const BLOCKING_THREADS: usize = 4 + turns::OFFLOAD_THREADS;
/// The most ready tasks that run before the kernel is polled for events again.
const TASKS_IN_A_TURN: u32 = 255;
const SWEEP_PERIOD: Duration = Duration::from_millis(500);
/// A scrape prunes the series too, but there may be nobody who scrapes.
const SWEEPS_PER_PRUNING: u64 = 120;
const DRAIN_CHECK_PERIOD: Duration = Duration::from_millis(10);

/// Starts a worker, which drains and ends once its inbox is dropped.
pub(crate) fn start(
    index: usize,
    shared: &Arc<Shared>,
    counters: Arc<Counters>,
    log: access_log::Queue,
) -> io::Result<(Inbox, JoinHandle<()>)> {
    let (inbox, arrivals) = Inbox::new();
    let (report, started) = std::sync::mpsc::sync_channel(1);
    let (shared, load) = (Arc::clone(shared), Arc::clone(&inbox.load));
    let thread = thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
        let mut builder = Builder::new_current_thread();
        builder.enable_all().event_interval(TASKS_IN_A_TURN).max_blocking_threads(BLOCKING_THREADS);
        let runtime = match builder.build_local(LocalOptions::default()) {
            Ok(runtime) => runtime,
            Err(error) => return drop(report.send(error)),
        };
        drop(report);
        let worker = Rc::new(Worker::new(shared, counters, log));
        runtime.block_on(run(&worker, index, arrivals, &load));
        // Requests that outlasted the drain are logged as their tasks are dropped.
        drop(runtime);
        worker.log.flush();
    })?;
    started.recv().map_or(Ok((inbox, thread)), Err)
}

async fn run(
    worker: &Rc<Worker>,
    index: usize,
    mut arrivals: mpsc::Receiver<Arrival>,
    load: &AtomicUsize,
) {
    let logger = Rc::clone(worker);
    tasks::spawn(async move { logger.log.keep_flushing().await });
    tasks::spawn(keep_sweeping(Rc::clone(worker)));
    if index == 0 {
        tasks::spawn(prober(worker).run());
    }
    while let Some(Arrival { socket, work, load }) = arrivals.recv().await {
        let worker = Rc::clone(worker);
        tasks::spawn(async move {
            pressure::note_growth(TYPICAL_USE);
            let log = |error| tracing::debug!(%error, "a client's connection failed");
            eviction::evictable(|| serve(worker, socket, work).unwrap_or_else(log)).await;
            drop(load);
        });
    }
    worker.draining.set(true);
    worker.drain.notify_waiters();
    let drain_timeout = worker.shared.table.load().settings.drain_timeout;
    let drained = async {
        while load.load(Relaxed) > 0 {
            sleep(DRAIN_CHECK_PERIOD).await;
        }
    };
    if timeout(drain_timeout, drained).await.is_err() {
        tracing::warn!(connections = load.load(Relaxed), "worker-shutdown-timeout has passed");
    }
}

fn prober(worker: &Worker) -> Prober {
    let shared = Arc::clone(&worker.shared);
    let may_reach =
        move |target, author| shared.table.load().settings.egress.permits(target, author, &[]);
    Prober::new(
        Arc::clone(&worker.shared.connector),
        Arc::clone(&worker.counters),
        Box::new(may_reach),
    )
}

async fn serve(worker: Rc<Worker>, id: SocketId, work: Work) -> io::Result<()> {
    match work {
        Work::Connection(stream, peer) => {
            let stream = tokio::net::TcpStream::from_std(stream)?;
            let local = stream.local_addr()?;
            let listener = worker.shared.table.load().accepting(id, local.ip()).map(Listener::id);
            let Some(listener) = listener else { return Ok(()) };
            if listener.kind == ListenerKind::Tcp {
                Box::pin(l4::tcp::serve(worker, listener, stream, peer, local)).await
            } else {
                client::serve(worker, listener, stream, peer, local).await
            }
        }
        Work::Quic(attempt) => Box::pin(client::http3::serve(worker, id, attempt)).await,
        Work::Datagrams(socket, mut permit) => tokio::select! {
            outcome = Box::pin(l4::udp::serve(worker, id, socket)) => outcome,
            _ = &mut permit.stopped => Ok(()),
        },
    }
}

async fn keep_sweeping(worker: Rc<Worker>) {
    let mut shortages = 0;
    for round in 0_u64.. {
        sleep(SWEEP_PERIOD).await;
        worker.counters.add(Counter::Heartbeats, 1);
        worker.counters.add(Counter::DroppedSpans, worker.shared.exporter.take_lost() as u64);
        let table = worker.shared.table.load();
        let mut pooling = table.settings.pooling;
        // Idle connections make way when descriptors or memory are scarce.
        if std::mem::replace(&mut shortages, capacity::shortages()) != shortages
            || Level::Shrink.is_reached()
        {
            pooling.idle_timeout = pooling.idle_timeout.min(4 * SWEEP_PERIOD);
        }
        tasks::contain(|| {
            worker.counters.set(Counter::Pooled, worker.backends.pool.sweep(&pooling) as u64);
        });
        worker.heap.flush();
        if round % SWEEPS_PER_PRUNING == 0 {
            tasks::contain(|| worker.counters.series().prune(&table));
        }
    }
}
