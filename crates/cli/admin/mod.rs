//! The health port, the status port, F5's admin ports and the health socket. They are read-only, and
//! run on a thread of their own, so that neither traffic nor a build delays a probe.

mod f5;
mod health;
mod page;
mod scrape;
mod socket;
mod status;

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::Context;
use hawsepipe_controller::QuerySender;
use hawsepipe_ports::{Listener, Port, Sharing};
use hawsepipe_proxy::Proxy;
use http::{Request, StatusCode};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::args::flags::Flags;
use crate::local_server::{self, Response, text};

/// The state that the admin ports and the health socket report.
pub(crate) struct State {
    flags: Flags,
    queries: QuerySender,
    /// Set once the first table is in service.
    pub(crate) proxy: OnceLock<Proxy>,
    is_stopping: AtomicBool,
    started: SystemTime,
    traffic: page::traffic::History,
}

impl State {
    pub(crate) fn new(flags: Flags, queries: QuerySender) -> Self {
        Self {
            flags,
            queries,
            proxy: OnceLock::new(),
            is_stopping: AtomicBool::new(false),
            started: SystemTime::now(),
            traffic: page::traffic::History::default(),
        }
    }

    /// Records that the shutdown has begun, so that readiness probes fail.
    pub(crate) fn mark_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    fn has_table(&self) -> bool {
        self.proxy.get().is_some()
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}

/// The admin ports, which close when this is dropped.
///
/// With `--share-ports`, another process on the node may be serving on the same ports. They are
/// then open only from the first table until the shutdown, so that a probe of the node never fails
/// because of this process.
pub(crate) struct Ports {
    runtime: Handle,
    state: Arc<State>,
    health: Option<Port>,
    status: Option<Port>,
    of_f5: Vec<(&'static str, Port)>,
    /// The address of the status port, once it is open.
    pub(crate) status_address: Option<SocketAddr>,
    stops: Vec<oneshot::Sender<()>>,
}

impl Ports {
    /// Binds the ports and serves the health socket on `runtime`. Ports that are not shared are
    /// opened at once; shared ones wait for [`Self::open`].
    pub(crate) fn start(runtime: &Handle, state: &Arc<State>) -> anyhow::Result<Self> {
        let flags = &state.flags;
        let mut ports = Self {
            runtime: runtime.clone(),
            state: Arc::clone(state),
            health: Some(health::bind(flags)?),
            status: status::bind(flags)?,
            of_f5: f5::bind(flags)?,
            status_address: None,
            stops: Vec::new(),
        };
        if let Some(path) = &flags.health_socket {
            socket::start(runtime, path, state)
                .with_context(|| format!("cannot listen on --health-socket {}", path.display()))?;
        }
        if flags.sharing() == Sharing::Exclusive {
            ports.open()?;
        }
        Ok(ports)
    }

    /// Starts serving on each port that is not open yet.
    pub(crate) fn open(&mut self) -> anyhow::Result<()> {
        if let Some(port) = self.health.take() {
            let (listener, state) = (self.listen("healthz", port)?, Arc::clone(&self.state));
            self.runtime.spawn(local_server::SERVER.serve(listener, move |request| {
                health::answer(request.map(drop), Arc::clone(&state))
            }));
        }
        for (name, port) in std::mem::take(&mut self.of_f5) {
            let (listener, state) = (self.listen(name, port)?, Arc::clone(&self.state));
            self.runtime.spawn(local_server::SERVER.serve(listener, move |request| {
                f5::answer(name, request.map(drop), Arc::clone(&state))
            }));
        }
        if let Some(port) = self.status.take() {
            let (listener, state) = (self.listen("status", port)?, Arc::clone(&self.state));
            self.status_address = Some(listener.address());
            self.runtime.spawn(page::traffic::keep_sampling(Arc::clone(&state)));
            self.runtime.spawn(
                local_server::SERVER
                    .serve(listener, move |request| status::answer(request, Arc::clone(&state))),
            );
        }
        Ok(())
    }

    /// Stops listening on shared ports, so that the other process gets their connections.
    pub(crate) fn leave(&mut self) {
        if self.state.flags.sharing() == Sharing::Shared {
            self.stops.drain(..).for_each(|stop| _ = stop.send(()));
        }
    }

    fn listen(&mut self, name: &str, port: Port) -> anyhow::Result<Listener> {
        let (_entered, (stop, stopped)) = (self.runtime.enter(), oneshot::channel());
        let listener = Listener::open(port, stopped)
            .with_context(|| format!("cannot listen on --{name}-port"))?;
        tracing::info!(listener = %name, address = %listener.address(), "listening");
        self.stops.push(stop);
        Ok(listener)
    }
}

/// The client's address, unless the request came over the Unix socket.
fn peer_of(request: &Request<()>) -> Option<IpAddr> {
    request.extensions().get::<SocketAddr>().map(|peer| peer.ip().to_canonical())
}

fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "not found\n")
}
