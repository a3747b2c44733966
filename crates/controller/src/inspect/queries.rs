//! Queries from other tasks and threads to the control loop, which alone holds the objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::inspection::Inspection;
use super::report;
use crate::Severity;
use crate::frontend::f5::views::MeasuredUpstream;
use crate::frontend::ingress::review::Verdict;
use crate::objects::certificate::CertificateDetails;
use crate::objects::{Ingress, Kind, Name, ObjectRef};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Sends queries to the control loop. They give `None` if it is not running or does not answer in
/// time.
#[derive(Debug, Clone)]
pub struct QuerySender(mpsc::Sender<Query>);

/// The answering side, for [`run`](crate::run).
#[derive(Debug)]
pub struct QueryReceiver {
    pub(crate) queries: mpsc::Receiver<Query>,
    pub(crate) sender: QuerySender,
}

type Inspector = Box<dyn FnOnce(&Inspection<'_>) + Send>;

pub(crate) enum Query {
    /// Runs a function on the table in service. The query is dropped if there is no table.
    Inspect(Inspector),
    ControllerMetrics(oneshot::Sender<ControllerMetrics>),
    SourceHealth(oneshot::Sender<SourceHealth>),
    Backends(oneshot::Sender<String>),
    /// The shutdown has begun, so another pod is to lead.
    Resign(oneshot::Sender<()>),
    /// An admission review of an Ingress, with the size of the request in bytes.
    Review(Arc<Ingress>, usize, oneshot::Sender<Verdict>),
}

impl QuerySender {
    /// Creates the channel for queries.
    pub fn open() -> (Self, QueryReceiver) {
        let (sender, queries) = mpsc::channel(64);
        (Self(sender.clone()), QueryReceiver { queries, sender: Self(sender) })
    }

    /// The controller's current metrics.
    pub async fn metrics(&self) -> Option<ControllerMetrics> {
        self.ask(Query::ControllerMetrics).await
    }

    /// What keeps the table from being current. It is answered before the first table too.
    pub async fn source_health(&self) -> Option<SourceHealth> {
        self.ask(Query::SourceHealth).await
    }

    /// The backends in use, in ingress-nginx's JSON.
    pub async fn backends(&self) -> Option<String> {
        self.ask(Query::Backends).await
    }

    /// What `look` makes of the table in service. It runs in the control loop, so it must be quick.
    pub async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Inspection<'_>) -> T + Send + 'static,
    ) -> Option<T> {
        self.ask(|answer| Query::Inspect(Box::new(|inspection| _ = answer.send(look(inspection)))))
            .await
    }

    /// Has the controller release the leader's Lease, and go on without it.
    pub async fn resign(&self) {
        self.ask(Query::Resign).await;
    }

    pub(crate) async fn review(&self, ingress: Arc<Ingress>, size: usize) -> Option<Verdict> {
        self.ask(|answer| Query::Review(ingress, size, answer)).await
    }

    async fn ask<T>(&self, query: impl FnOnce(oneshot::Sender<T>) -> Query) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        let asking = async {
            self.0.send(query(answer)).await.ok()?;
            answered.await.ok()
        };
        tokio::time::timeout(TIMEOUT, asking).await.ok()?
    }
}

/// What keeps the table from following the objects, as the status page shows it.
#[derive(Debug, Serialize)]
pub struct SourceHealth {
    /// Why each unreadable manifest cannot be read, and what is served instead.
    pub unreadable: Vec<String>,
    /// For how many seconds the cluster could not be read, during an outage.
    pub outage: Option<u64>,
    /// The kinds of object whose watches or reads fail.
    pub failing: Vec<String>,
    /// The findings for which the latest settings are rejected.
    pub rejected_settings: Vec<String>,
}

/// The controller's state, as `/metrics` reports it.
#[derive(Debug, Clone, Default)]
pub struct ControllerMetrics {
    /// The counts of builds and admission reviews since the start.
    pub history: History,
    /// A digest of the Ingresses, custom resources and settings in service; equal on replicas that agree.
    pub config_hash: u32,
    /// `None` if this pod has never led.
    pub is_leading: Option<bool>,
    /// How long ago the API server last answered, if there is one.
    pub api_silence: Option<Duration>,
    /// The number of findings about each object.
    pub findings: BTreeMap<(ObjectRef, Severity), u64>,
    /// The number of findings about each object by their cause, for the causes that have a name.
    pub causes: BTreeMap<(ObjectRef, &'static str), u64>,
    /// The number of this controller's custom resources, by kind and verdict.
    pub resources: BTreeMap<(Kind, report::Verdict), u64>,
    /// Those of them that send traffic to a Service without a ready endpoint.
    pub resources_without_endpoints: BTreeSet<ObjectRef>,
    /// The objects that F5's front end serves, by kind and by the `type` in F5's metrics.
    pub f5_objects: BTreeMap<(Kind, &'static str), u64>,
    /// Their upstreams, if those are measured.
    pub f5_upstreams: Vec<MeasuredUpstream>,
    /// The routes that refuse every request because a guard or a filter cannot be applied.
    pub closed_routes: u64,
    /// Each Ingress, whether it lacks a Service, and whether it lacks endpoints.
    pub orphans: Vec<(Name, bool, bool)>,
    /// Each host, the Secret of its certificate if it has one, and that certificate.
    pub certificates: Vec<(Arc<str>, Option<Name>, CertificateDetails)>,
}

/// The counts of builds and admission reviews since the start.
#[derive(Debug, Clone, Default)]
pub struct History {
    /// Tables that were built.
    pub builds: u64,
    /// Builds that failed, or whose settings were rejected.
    pub failures: u64,
    /// Whether the last build failed or had its settings rejected.
    pub has_failed: bool,
    /// When the last successful build was made.
    pub built_at: Option<SystemTime>,
    /// How long the last build took.
    pub build_time: Duration,
    /// How often each Ingress was admitted, and how often refused.
    pub reviews: BTreeMap<Name, (u64, u64)>,
    /// The duration of the last admission review, and its size in bytes.
    pub last_review: Option<(Duration, usize)>,
}
