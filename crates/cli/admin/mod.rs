//! The health port and the status port. They are read-only, and run on a thread of their own, so
//! that neither traffic nor a build delays a probe.

mod health;
mod status;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use hawsepipe_controller::Inquiries;
use hawsepipe_proxy::Proxy;
use http::StatusCode;
use tokio::runtime::Handle;

use crate::flags::Flags;
use crate::local_server::{Response, text};

/// What the two ports report.
pub(crate) struct State {
    flags: Flags,
    inquiries: Inquiries,
    /// Set once the first table is in service.
    pub(crate) proxy: OnceLock<Proxy>,
    is_stopping: AtomicBool,
}

impl State {
    pub(crate) fn new(flags: Flags, inquiries: Inquiries) -> Self {
        Self { flags, inquiries, proxy: OnceLock::new(), is_stopping: AtomicBool::new(false) }
    }

    /// The shutdown has begun.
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

/// Opens both ports on `runtime`.
pub(crate) fn start(runtime: &Handle, flags: &Flags, state: &Arc<State>) -> anyhow::Result<()> {
    health::start(runtime, flags, state)?;
    status::start(runtime, flags.status_port, state)
}

fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "not found\n")
}
