//! Writing the status of custom resources, and what Gateways need in the cluster.
//!
//! A write is made under the `resourceVersion` that the watch last saw, so it never overwrites what
//! is newer. If it conflicts, the watch brings that newer version, and another report follows.

mod allocations;
mod gateways;
mod report;
mod services;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::allocations::{Allocations, PortKey};
use self::report::{Addresses, Stamp};
pub(crate) use self::report::{
    Condition, Entry, GatewayStatus, ListenerStatus, Needs, Report, ResourceStatus, SERVING,
    ServiceNeeds,
};
pub(crate) use self::services::service_name;
use super::{call, has_code};
use crate::Options;
use crate::objects::{Definition, Kind, Name, ObjectRef};

/// How soon a failure is tried again.
const RETRY: Duration = Duration::from_secs(2);
const CONCURRENT_WRITES: usize = 8;

/// What a build hands to the writers of statuses.
#[derive(Debug, Default)]
pub(crate) struct Reports {
    /// A resource that is gone, or is another controller's, has `None`.
    pub(crate) statuses: Vec<(ObjectRef, Option<Report>)>,
    /// The Gateways whose Service someone has changed or deleted.
    pub(crate) changed_services: Vec<Name>,
    /// RBAC hides the Gateways or their classes, so one that is not known may still exist.
    pub(crate) is_partial: bool,
}

/// The tasks that write, for one term as the leader. They end when this is dropped.
pub(crate) struct ResourceWriter {
    gateways: Arc<Queue>,
    others: Arc<Queue>,
    _tasks: JoinSet<()>,
}

/// The latest report of each resource whose status is due.
#[derive(Default)]
struct Queue {
    due: Mutex<Due>,
    has_news: Notify,
}

/// The fields of [`Reports`], with one status for each resource.
#[derive(Default)]
struct Due {
    statuses: BTreeMap<ObjectRef, Option<Report>>,
    changed_services: Vec<Name>,
    is_partial: bool,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Due> {
        self.due.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pop(&self) -> Option<(ObjectRef, Option<Report>)> {
        self.lock().statuses.pop_first()
    }

    fn take_changed_services(&self) -> Vec<Name> {
        std::mem::take(&mut self.lock().changed_services)
    }
}

impl ResourceWriter {
    /// `first` must cover every resource: the ports and addresses of any Gateway that it lacks are
    /// released.
    pub(crate) fn start(client: &Client, options: &Arc<Options>, first: Reports) -> Self {
        let (gateways, others, mut tasks) =
            (Arc::<Queue>::default(), Arc::<Queue>::default(), JoinSet::new());
        // The tasks share the caller's thread, so they first run after the reports are posted.
        tasks.spawn(gateways::keep_up(client.clone(), Arc::clone(options), Arc::clone(&gateways)));
        tasks.spawn(keep_up(client.clone(), Arc::clone(options), Arc::clone(&others)));
        let writer = Self { gateways, others, _tasks: tasks };
        writer.post(first);
        writer
    }

    pub(crate) fn post(&self, reports: Reports) {
        self.gateways.lock().is_partial = reports.is_partial;
        if !reports.changed_services.is_empty() {
            self.gateways.lock().changed_services.extend(reports.changed_services);
            self.gateways.has_news.notify_one();
        }
        for (object, report) in reports.statuses {
            let queue = if object.kind == Kind::Gateway { &self.gateways } else { &self.others };
            queue.lock().statuses.insert(object, report);
            queue.has_news.notify_one();
        }
    }
}

/// Writes the statuses of all kinds but Gateways. One that fails stays due, and holds up no other.
async fn keep_up(client: Client, options: Arc<Options>, queue: Arc<Queue>) {
    let (failed, no_addresses) = (Queue::default(), Ok(Vec::new()));
    let (mut retry_at, is_failing) = (None, AtomicBool::new(false));
    let writer = async || {
        while let Some((object, report)) = queue.pop() {
            failed.lock().statuses.remove(&object);
            let Some(report) = report else { continue };
            if let Err(error) = write(&client, &report, &no_addresses, &options).await {
                if !is_failing.swap(true, Relaxed) {
                    let (kind, name) = (object.kind.name(), &object.name);
                    tracing::warn!("cannot write the status of the {kind} {name}: {error}");
                }
                failed.lock().statuses.insert(object, Some(report));
            }
            // After a start, thousands in a row may need no write.
            tokio::task::coop::consume_budget().await;
        }
    };
    loop {
        join_all((0..CONCURRENT_WRITES).map(|_| writer())).await;
        if failed.lock().statuses.is_empty() {
            is_failing.store(false, Relaxed);
            queue.has_news.notified().await;
            continue;
        }
        let deadline = *retry_at.get_or_insert_with(|| Instant::now() + RETRY);
        _ = timeout_at(deadline, queue.has_news.notified()).await;
        if Instant::now() >= deadline {
            retry_at = None;
            while let Some((object, report)) = failed.pop() {
                queue.lock().statuses.entry(object).or_insert(report);
            }
        }
    }
}

/// Writes a status, unless it is right already.
async fn write(
    client: &Client,
    report: &Report,
    addresses: &Addresses,
    options: &Options,
) -> kube::Result<()> {
    let meta = report.resource.meta();
    let (version, current) = meta.observed.read();
    let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let stamp =
        Stamp { controller: &options.gateway.controller_name, generation: meta.generation, now };
    let changes = report.status.changes(&current, addresses, &stamp);
    let Some(definition) = Definition::of(meta.object.kind).filter(|_| !changes.is_empty()) else {
        return Ok(());
    };
    let name = &meta.object.name;
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "status": changes}));
    let requests = Request::new(definition.path(meta.api_version, Some(name.namespace())));
    let request =
        requests.patch_subresource("status", name.name(), &PatchParams::default(), &patch);
    match call(client.request_text(request.map_err(kube::Error::BuildRequest)?)).await {
        Err(error) if !has_code(&error, 404) && !has_code(&error, 409) => Err(error),
        _ => Ok(()),
    }
}
