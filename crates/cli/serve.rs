//! The life of the process, from the first port to the end of the drain.
//!
//! The calling thread only waits for [`Event`]s and acts on them in order. The controller, the
//! admin ports and the proxy's workers each have threads of their own.

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use anyhow::{Context, anyhow};
use hawsepipe_controller::{QueryReceiver, QuerySender, SafeDefault, extensions};
use hawsepipe_proxy::Proxy;
use hawsepipe_routing::table::Table;
use tokio::sync::oneshot;

use crate::args::flags::Flags;
use crate::{admin, local_server, log, metrics, signals, wait_shutdown};

/// What the main thread waits for. Each event occurs at most once, so a channel with room for three
/// never blocks a sender.
enum Event {
    FirstTable(Arc<Table>),
    Signal,
    ControllerFailed(anyhow::Error),
}

/// Serves until a signal comes, and then drains. `on_ready` is called once requests are served,
/// with the address of the status page.
pub(crate) fn run(
    flags: &Flags,
    on_ready: impl FnOnce(&Proxy, Option<SocketAddr>),
) -> anyhow::Result<()> {
    wait_shutdown::be_visible();
    for (folder, message) in extensions::found_below(Path::new("/")) {
        tracing::warn!("{folder} {message} [{}]", SafeDefault::NginxExtension.name());
    }
    let (sender, events) = sync_channel(3);
    let admin = local_server::runtime("admin").context("cannot start the admin thread")?;
    let signalled = sender.clone();
    signals::watch(admin.handle(), move || _ = signalled.send(Event::Signal))
        .context("cannot watch for signals")?;
    let (queries, receiver) = QuerySender::open();
    let state = Arc::new(admin::State::new(flags.clone(), queries.clone()));
    let mut ports = admin::Ports::start(admin.handle(), &state)?;

    hawsepipe_routing::backend::begin_probing();
    let controller = Controller::start(flags, Arc::clone(&state), receiver, sender)?;
    // The traffic ports stay closed until there is a table: a 404 would be a wrong answer.
    let proxy = match events.recv()? {
        Event::FirstTable(table) => {
            let has_metrics = admin.block_on(metrics::are_enabled(flags));
            let counts_requests = has_metrics || flags.f5_metrics_port().is_some();
            Proxy::start(flags.proxy_options(counts_requests), &table)?
        }
        Event::Signal => {
            wait_shutdown::report_drained();
            return Ok(());
        }
        Event::ControllerFailed(error) => return Err(error),
    };
    let proxy = state.proxy.get_or_init(|| proxy);
    ports.open()?;
    tracing::info!("ready to serve");
    on_ready(proxy, ports.status_address);

    let outcome = wait_for_end(&events);
    tracing::info!("shutting down");
    state.mark_stopping();
    ports.leave();
    admin.spawn(async move { queries.resign().await });
    thread::sleep(flags.shutdown_grace_period);
    controller.stop();
    proxy.drain();
    match flags.post_shutdown_grace_period.as_secs() {
        0 => tracing::info!("drained; exiting"),
        seconds => tracing::info!("drained; exiting in {seconds} s"),
    }
    wait_shutdown::report_drained();
    thread::sleep(flags.post_shutdown_grace_period);
    outcome
}

/// Waits for a signal or for the controller to fail. Without its controller the process would serve
/// an ever staler table, so it exits to be restarted.
fn wait_for_end(events: &Receiver<Event>) -> anyhow::Result<()> {
    loop {
        match events.recv()? {
            Event::FirstTable(_) => {}
            Event::Signal => return Ok(()),
            Event::ControllerFailed(error) => return Err(error),
        }
    }
}

/// The controller's thread. It stops watching when this is dropped.
struct Controller {
    stop: oneshot::Sender<()>,
    thread: thread::JoinHandle<()>,
}

impl Controller {
    /// Starts the controller. It sends the first table to `events`. Later tables go to the proxy in
    /// `state`, which the caller must set once it has the first.
    fn start(
        flags: &Flags,
        state: Arc<admin::State>,
        receiver: QueryReceiver,
        events: SyncSender<Event>,
    ) -> anyhow::Result<Self> {
        let (source, options) = (flags.source(), flags.controller_options());
        let mut first = Some(events.clone());
        let publish = move |table: &Arc<Table>| {
            log::follow(&table.settings.error_log);
            if let Some(events) = first.take() {
                _ = events.send(Event::FirstTable(Arc::clone(table)));
                return None;
            }
            let results = state.proxy.wait().update(table).into_iter();
            let failed = results.filter_map(|it| Some((it.listener, it.error?.source.to_string())));
            Some(failed.collect())
        };
        let (stop, stopped) = oneshot::channel();
        let control = hawsepipe_controller::run(source, options, receiver, stopped, publish);

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let body = move || {
            let error = match catch_unwind(AssertUnwindSafe(|| runtime.block_on(control))) {
                Ok(Ok(())) => return,
                Ok(Err(error)) => error.into(),
                Err(_) => anyhow!("the controller panicked"),
            };
            _ = events.send(Event::ControllerFailed(error));
        };
        let thread = thread::Builder::new().name("controller".into());
        Ok(Self {
            stop,
            thread: thread.spawn(body).context("cannot start the controller's thread")?,
        })
    }

    /// Stops the controller. Returns once the webhook is closed, the Lease is released and, if
    /// configured, the status of the Ingresses is cleared.
    fn stop(self) {
        drop(self.stop);
        _ = self.thread.join();
    }
}
