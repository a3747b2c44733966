//! The health port and the status port. They are read-only, and run on a thread of their own, so
//! that neither traffic nor a build delays a probe.

mod health;
mod status;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::StatusCode;
use tokio::runtime::Handle;

use crate::flags::Flags;
use crate::local_server::{Response, text};

/// What the two ports report.
#[derive(Debug, Default)]
pub(crate) struct State {
    has_table: AtomicBool,
    is_stopping: AtomicBool,
}

impl State {
    /// The first table is in service.
    pub(crate) fn mark_serving(&self) {
        self.has_table.store(true, Ordering::Relaxed);
    }

    /// The shutdown has begun.
    pub(crate) fn mark_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    fn has_table(&self) -> bool {
        self.has_table.load(Ordering::Relaxed)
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
