//! Active health checks: a task for each checked endpoint, which probes it until it is gone.

mod http;
mod stream;

use std::cell::Cell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hawsepipe_routing::backend::{ActiveCheck, Probe, ProbeTarget, poll_probe_targets};
use hawsepipe_routing::egress::Author;
use tokio::time::{self, sleep, sleep_until, timeout};

use super::{Client, Failure, health};
use crate::counters::{Counter, Counters};
use crate::system::tasks;
use crate::tls::backend::Connector;

/// The most of an answer that a probe reads.
const MAX_ANSWER: usize = 16 * 1024;
/// The time between the starts of two probes. They share a worker with requests, so if tenants ask
/// for more than 1,000 a second, all intervals grow.
const SPACING: Duration = Duration::from_millis(1);
/// How often a long probe or pause looks whether its endpoint is still listed.
const LOOK_PERIOD: Duration = Duration::from_secs(2);

/// Why a probe has not passed.
#[derive(Debug, thiserror::Error)]
enum Miss {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("{0}")]
    Unexpected(String),
}

impl Miss {
    /// Whether the proxy lacked a descriptor or a port, which says nothing about the endpoint.
    fn is_own(&self) -> bool {
        matches!(self, Self::Failed(failure @ (Failure::Overloaded | Failure::Connect(_)))
            if health::fault_of(failure).is_none())
    }
}

/// Whether an author may lead the proxy to an address.
type MayReach = dyn Fn(SocketAddr, Author) -> bool;

/// Sends the probes of the whole process.
pub(crate) struct Prober {
    /// Its own, so that probes neither use nor count as the connections of requests.
    client: Client,
    counters: Arc<Counters>,
    may_reach: Box<MayReach>,
    /// A probe leaves as many descriptors free as there are probes under way.
    under_way: Cell<u32>,
    /// When the next probe may start.
    next_start: Cell<time::Instant>,
}

impl Prober {
    pub(crate) fn new(
        connector: Arc<Connector>,
        counters: Arc<Counters>,
        may_reach: Box<MayReach>,
    ) -> Self {
        Self {
            client: Client::new(connector, Arc::default(), 1),
            counters,
            may_reach,
            under_way: 0.into(),
            next_start: time::Instant::now().into(),
        }
    }

    pub(crate) async fn run(self) {
        let prober = Rc::new(self);
        loop {
            for target in poll_fn(poll_probe_targets).await {
                tasks::spawn(Rc::clone(&prober).watch(target));
            }
        }
    }

    async fn watch(self: Rc<Self>, target: ProbeTarget) {
        let mut is_first = true;
        while target.current().is_some() {
            self.wait_for_turn().await;
            let Some((endpoint, check)) = target.current() else { return };
            self.under_way.update(|count| count + 1);
            let outcome = unless_gone(&target, Box::pin(self.probe(endpoint, &check))).await;
            self.under_way.update(|count| count - 1);
            let Some(outcome) = outcome else { return };
            if !outcome.as_ref().is_err_and(Miss::is_own) {
                self.note(&target, endpoint, outcome);
            }
            let mut pause = check.interval.max(ActiveCheck::MIN_INTERVAL);
            // All endpoints get their first probe at once. This spreads the later ones.
            if std::mem::take(&mut is_first) {
                pause = pause.mul_f64(0.5 + fastrand::f64() / 2.0);
            }
            let pause = pause.saturating_add(check.jitter.mul_f64(fastrand::f64()));
            unless_gone(&target, sleep(pause)).await;
        }
    }

    async fn wait_for_turn(&self) {
        let start = self.next_start.get().max(time::Instant::now());
        self.next_start.set(start + SPACING);
        sleep_until(start).await;
    }

    fn note(&self, target: &ProbeTarget, endpoint: SocketAddr, outcome: Result<(), Miss>) {
        self.counters.add(Counter::Probes, 1);
        self.counters.add(Counter::FailedProbes, u64::from(outcome.is_err()));
        let Some(backend) = target.note(outcome.is_ok(), Instant::now()) else { return };
        let backend = backend.name();
        match outcome {
            Ok(()) => {
                tracing::info!(backend, %endpoint, "an endpoint passes its health check again");
            }
            Err(miss) => {
                tracing::warn!(backend, %endpoint, "an endpoint fails its health check: {miss}");
            }
        }
    }

    async fn probe(&self, endpoint: SocketAddr, check: &ActiveCheck) -> Result<(), Miss> {
        let address = SocketAddr::new(endpoint.ip(), check.port.unwrap_or(endpoint.port()));
        if address != endpoint && !(self.may_reach)(address, check.author) {
            return Err(Miss::Unexpected("its port is not allowed on this address".into()));
        }
        let (limits, headroom) = (check.timeouts, self.under_way.get());
        let probing = async {
            match &check.probe {
                Probe::Http { .. } | Probe::Grpc { .. } => {
                    http::probe(&self.client, address, check, headroom).await
                }
                Probe::Tcp(dialogue) => stream::tcp(address, dialogue, limits, headroom).await,
                Probe::Udp(dialogue) => stream::udp(address, dialogue, limits.read).await,
            }
        };
        // An answer that trickles in meets no other limit.
        let total = [limits.connect, limits.send, limits.read];
        let total = total.into_iter().fold(Duration::ZERO, Duration::saturating_add);
        timeout(total, probing).await.or(Err(Failure::ReadTimeout))?
    }
}

/// Gives up on `work` once `target` is gone. A tenant may set an interval or a timeout of years.
async fn unless_gone<T>(target: &ProbeTarget, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    loop {
        if let Ok(outcome) = timeout(LOOK_PERIOD, &mut work).await {
            return Some(outcome);
        }
        target.current()?;
    }
}
