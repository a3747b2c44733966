//! The control loop: events in, tables out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use hawsepipe_routing::table::{ListenerId, Table};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use crate::frontend::FrontEnds;
use crate::frontend::contribution::merge;
use crate::frontend::external_names::{Answer, Lookups};
use crate::frontend::f5;
use crate::frontend::ingress::Builder;
use crate::inspect::queries::{ControllerMetrics, History, Query, QueryReceiver, SourceHealth};
use crate::objects::certificate::{Certificate, NoDefaultCertificate};
use crate::objects::{Changes, Kind, Name, Objects};
use crate::sources::{Batch, Cluster, SourceError, Unreadable};
use crate::status::{Publisher, ResourceWriter};
use crate::webhook::Webhook;
use crate::{Finding, Options, Severity, Source};

/// How long the first table waits for the addresses of its ExternalName Services.
const FIRST_ANSWERS: Duration = Duration::from_secs(2);
/// The shortest interval between two updates to the status publisher.
const PUBLISH_PERIOD: Duration = Duration::from_millis(250);
/// The longest wait for a finding that is due by the wall clock, which may be set meanwhile.
const MAX_DIAGNOSIS_WAIT: Duration = Duration::from_mins(1);
/// The most Ingresses whose admission reviews are counted, and the longest `namespace/name` that is
/// counted.
const MAX_REVIEWED: usize = 20_000;
const MAX_NAME: usize = 63 + 1 + 253;

/// Why the controller cannot run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cluster or the manifests cannot be read.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// The self-signed default certificate cannot be made.
    #[error(transparent)]
    Certificate(#[from] NoDefaultCertificate),
    /// The admission webhook cannot be started.
    #[error("cannot open the admission webhook")]
    Webhook(#[source] std::io::Error),
    /// The IngressClass of `-ingress-class` is missing, or is not F5's.
    #[error("{0}")]
    Class(String),
    /// The source has stopped sending events.
    #[error("the source of objects has ended")]
    Ended,
}

/// Watches `source` until `stop` is ready. `publish` gets the current table once every kind has
/// been read, and again after each change, including one that only swapped endpoints. `publish`
/// returns the listeners that could not be opened, each with the cause, or `None` if it has not
/// tried to open them yet.
pub async fn run(
    source: Source,
    options: Options,
    mut receiver: QueryReceiver,
    stop: impl Future,
    mut publish: impl FnMut(&Arc<Table>) -> Option<Vec<(ListenerId, String)>>,
) -> Result<(), Error> {
    let (from_files, has_table) = (matches!(source, Source::Files(_)), Arc::new(Notify::new()));
    let mut webhook = None;
    if let Some(options) = options.webhook.clone() {
        let started = Webhook::start(options, receiver.sender, Arc::clone(&has_table)).await;
        webhook = Some(started.map_err(Error::Webhook)?);
    }
    let mut stop = pin!(async {
        stop.await;
        if let Some(webhook) = webhook {
            webhook.close().await;
        }
    });
    let mut control = tokio::select! {
        control = Control::start(source, options) => control?,
        () = &mut stop => return Ok(()),
    };
    loop {
        let (geoip_wait, diagnosis_wait) = (control.geoip_wait(), control.diagnosis_wait());
        let batch = tokio::select! {
            batch = control.batches.recv() => Some(batch.ok_or(Error::Ended)?),
            () = &mut stop => break,
            Some(query) = receiver.queries.recv() => {
                control.answer(query);
                // Yield, so that a flood of queries cannot starve the watches and the Lease
                // renewal, which share this thread.
                tokio::task::yield_now().await;
                continue;
            }
            () = sleep_until(control.publish_at), if control.is_publish_due => {
                control.publish_status();
                continue;
            }
            () = leadership_changed(&mut control.publisher) => {
                control.is_publish_due = true;
                continue;
            }
            () = sleep(geoip_wait.unwrap_or_default()), if geoip_wait.is_some() => {
                control.reload_geoip();
                continue;
            }
            () = sleep(diagnosis_wait.unwrap_or_default()), if diagnosis_wait.is_some() => {
                control.diagnose(&Changes::default());
                continue;
            }
            Some(answer) = control.answers.recv() => {
                control.take_answer(answer);
                None
            }
        };
        let is_update = batch.is_some() && control.table.is_some();
        if let Some(batch) = batch {
            control.take_batches(batch).await;
            if let Some(fault) =
                f5::class::fault(&control.objects, &control.options).filter(|_| !is_update)
            {
                return Err(Error::Class(fault));
            }
        }
        if let Some(table) = &control.table {
            // The status of a Gateway needs to know what became of its ports, even at the start.
            // So the table is published a second time if the first call did not tell.
            let has_gateways = !control.front_ends.gateway.gateways.is_empty();
            let failures = publish(table).or_else(|| has_gateways.then(|| publish(table))?);
            control.note_failures(failures.unwrap_or_default());
            has_table.notify_one();
        }
        // The first table is not logged here: the caller does that once it is serving.
        if from_files && is_update {
            tracing::info!("manifests applied");
        }
    }
    receiver.queries.close();
    control.writer = None;
    if let Some(publisher) = control.publisher {
        publisher.show(control.front_ends.take_update(&control.objects));
        publisher.leave().await;
    }
    Ok(())
}

async fn leadership_changed(publisher: &mut Option<Publisher>) {
    match publisher {
        Some(publisher) => publisher.leadership_changed().await,
        None => std::future::pending().await,
    }
}

struct Control {
    batches: mpsc::Receiver<Batch>,
    answers: mpsc::Receiver<Answer>,
    lookups: Lookups,
    /// The version of the external names that `lookups` follows, and whether it asks for IPv6.
    followed: Option<(u64, bool)>,
    options: Arc<Options>,
    cluster: Option<Cluster>,
    unreadable: Unreadable,
    /// Writes statuses and Events to the cluster. It is started with the first table.
    publisher: Option<Publisher>,
    /// Writes the status of custom resources, while this pod leads.
    writer: Option<ResourceWriter>,
    has_resigned: bool,
    history: History,
    objects: Objects,
    front_ends: FrontEnds,
    table: Option<Arc<Table>>,
    /// Whether `publish_status` has something to do. It runs no earlier than `publish_at`.
    is_publish_due: bool,
    publish_at: Instant,
    geoip_read_at: Instant,
}

impl Control {
    async fn start(source: Source, mut options: Options) -> Result<Self, Error> {
        let (sender, answers) = mpsc::channel(64);
        // The key is RSA as in ingress-nginx, since some balancers and probes have only ECDHE-RSA
        // suites. That is slow to make, so it is made while the source reads its first objects.
        let making = spawn_blocking(|| Certificate::self_signed(&rcgen::PKCS_RSA_SHA256));
        options.geoip.download().await;
        let (batches, cluster, unreadable) = source.start(&mut options).await?;
        let self_signed =
            making.await.unwrap_or(Err(rcgen::Error::KeyGenerationUnavailable.into()))?;
        let options = Arc::new(options);
        Ok(Self {
            batches,
            cluster,
            unreadable,
            publisher: None,
            has_resigned: false,
            history: History::default(),
            answers,
            lookups: Lookups::new(sender),
            followed: None,
            objects: Objects::default(),
            front_ends: FrontEnds::around(Builder::serving(Arc::clone(&options), self_signed)),
            writer: None,
            options,
            table: None,
            is_publish_due: false,
            publish_at: Instant::now(),
            geoip_read_at: Instant::now(),
        })
    }

    /// Applies `first` and whatever else is waiting, so that a burst costs one build and a lone
    /// change waits for nothing.
    async fn take_batches(&mut self, first: Batch) {
        let mut changes = Changes::default();
        let waiting = (0..self.batches.len()).map_while(|_| self.batches.try_recv().ok());
        for event in first.into_iter().chain(waiting.flatten()) {
            self.objects.apply(event, &mut changes);
        }
        let is_first = self.table.is_none();
        let began = Instant::now();
        match catch_unwind(AssertUnwindSafe(|| {
            self.front_ends.advance(&self.objects, &changes).map(merge)
        })) {
            Ok(Some(built)) => {
                let is_rejected = |finding: &Finding| finding.severity == Severity::Rejected;
                self.note_build(
                    began,
                    self.front_ends.ingress.config_findings().iter().any(is_rejected),
                );
                self.table = built.table.or(self.table.take());
                built.findings.iter().for_each(log);
                self.is_publish_due = true;
            }
            Ok(None) => {}
            Err(_) => {
                self.note_build(began, true);
                tracing::error!("building the table failed; the last one stays in service");
            }
        }
        self.diagnose(&changes);
        if let Some(publisher) = &self.publisher {
            publisher.recheck(changes.statuses);
        }
        self.follow_names();
        if is_first {
            _ = tokio::time::timeout(FIRST_ANSWERS, self.await_answers()).await;
        }
    }

    fn diagnose(&mut self, changes: &Changes) {
        let diagnose =
            || self.front_ends.ingress.diagnose(&self.objects, changes, SystemTime::now());
        if let Ok(findings) = catch_unwind(AssertUnwindSafe(diagnose)) {
            findings.iter().for_each(log);
        }
        self.is_publish_due |= self.front_ends.ingress.ledger.is_revised()
            || self.front_ends.gateway.has_reports()
            || self.front_ends.f5.has_reports();
    }

    fn note_failures(&mut self, failures: Vec<(ListenerId, String)>) {
        let FrontEnds { ingress, gateway, .. } = &mut self.front_ends;
        if gateway.note_failures(failures) {
            gateway.renew_findings(&self.objects, &mut ingress.ledger);
            ingress.ledger.take_new().iter().for_each(log);
            self.is_publish_due = true;
        }
    }

    fn diagnosis_wait(&self) -> Option<Duration> {
        let wait = self.front_ends.ingress.diagnosis.next_due()?.duration_since(SystemTime::now());
        Some(wait.unwrap_or_default().min(MAX_DIAGNOSIS_WAIT))
    }

    fn geoip_wait(&self) -> Option<Duration> {
        Some(self.front_ends.ingress.geoip_period()?.saturating_sub(self.geoip_read_at.elapsed()))
    }

    fn reload_geoip(&mut self) {
        self.geoip_read_at = Instant::now();
        let options = Arc::clone(&self.options);
        tokio::task::spawn_blocking(move || options.geoip.reload());
    }

    fn follow_names(&mut self) {
        let (backends, ipv6) =
            (&self.front_ends.ingress.backends, self.front_ends.ingress.wants_ipv6_addresses());
        let wanted = Some((backends.names_version(), ipv6));
        if std::mem::replace(&mut self.followed, wanted) != wanted {
            self.lookups.follow(backends.external_names(), ipv6);
        }
    }

    /// Drops unused backends and updates the status publisher. It runs once the new table is in
    /// service, since the old one holds those backends.
    fn publish_status(&mut self) {
        self.front_ends.ingress.backends.sweep();
        self.follow_names();
        self.show();
        self.report();
        (self.is_publish_due, self.publish_at) = (false, Instant::now() + PUBLISH_PERIOD);
    }

    fn note_build(&mut self, began: Instant, has_failed: bool) {
        let history = &mut self.history;
        (history.build_time, history.has_failed) = (began.elapsed(), has_failed);
        if has_failed {
            history.failures += 1;
        } else {
            (history.builds, history.built_at) = (history.builds + 1, Some(SystemTime::now()));
        }
    }

    /// Tells the publisher what has changed. It is started only once there is a table, so that a
    /// pod which cannot serve does not take the Lease from one that can.
    fn show(&mut self) {
        let update = self.front_ends.take_update(&self.objects);
        let Some(cluster) = self.cluster.as_ref().filter(|_| self.table.is_some()) else { return };
        let start = || Publisher::start(cluster.client.clone(), &self.options.publishing);
        let publisher = self.publisher.get_or_insert_with(start);
        if self.has_resigned {
            publisher.resign();
        }
        let settings = self.front_ends.ingress.config.as_ref().map(|config| &config.f5.values);
        publisher.set_f5_address(settings.and_then(|it| it.external_status_address.clone()));
        publisher.show(update);
    }

    /// Hands the statuses of custom resources to their writer, which exists only while this pod leads.
    fn report(&mut self) {
        let gateway = &mut self.front_ends.gateway;
        let is_leading = self.publisher.as_ref().and_then(Publisher::is_leading) == Some(true);
        match (&self.writer, self.cluster.as_ref().filter(|_| is_leading && !self.has_resigned)) {
            (Some(writer), Some(_)) => {
                writer.post(gateway.take_reports(&self.objects, &self.options));
            }
            (None, Some(cluster)) => {
                gateway.report_all(&self.objects);
                let all = gateway.take_reports(&self.objects, &self.options);
                self.writer = Some(ResourceWriter::start(&cluster.client, &self.options, all));
            }
            (_, None) => {
                gateway.drop_reports();
                self.writer = None;
            }
        }
    }

    fn answer(&mut self, query: Query) {
        match query {
            Query::ControllerMetrics(answer) => _ = answer.send(self.metrics()),
            Query::SourceHealth(answer) => _ = answer.send(self.source_health()),
            Query::Inspect(look) => {
                let Some(table) = &self.table else { return };
                let inspection = self.front_ends.inspect(
                    &self.objects,
                    table,
                    self.front_ends.ingress.findings(),
                );
                _ = catch_unwind(AssertUnwindSafe(|| look(&inspection)));
            }
            Query::Backends(answer) => {
                _ = answer.send(self.front_ends.backends_as_json(&self.objects));
            }
            Query::Resign(done) => {
                (self.has_resigned, self.writer) = (true, None);
                self.publisher.iter_mut().for_each(Publisher::resign);
                _ = done.send(());
            }
            Query::Review(.., answer) if answer.is_closed() => {}
            Query::Review(ingress, size, answer) => {
                let began = Instant::now();
                let is_unread = |kind, name: &Name| {
                    self.cluster.as_ref().is_some_and(|it| it.index.has(kind, name))
                };
                let reviewed = catch_unwind(AssertUnwindSafe(|| {
                    self.front_ends.ingress.review(&ingress, &self.objects, is_unread)
                }));
                let Ok(Some(verdict)) = reviewed else { return };
                self.history.last_review = Some((began.elapsed(), size));
                // Anyone can request a review for any name, so the map must be bounded.
                if self.history.reviews.len() >= MAX_REVIEWED {
                    self.history.reviews.retain(|name, _| {
                        self.objects.get(Kind::Ingress, name).is_some() && fastrand::bool()
                    });
                }
                if ingress.name.as_str().len() <= MAX_NAME {
                    let (admitted, refused) =
                        self.history.reviews.entry(ingress.name.clone()).or_default();
                    *if verdict.refusals.is_empty() { admitted } else { refused } += 1;
                }
                _ = answer.send(verdict);
            }
        }
    }

    fn metrics(&self) -> ControllerMetrics {
        let mut metrics = ControllerMetrics {
            history: self.history.clone(),
            is_leading: self.publisher.as_ref().and_then(Publisher::is_leading),
            f5_objects: self.front_ends.f5.counts(),
            f5_upstreams: self.front_ends.f5.upstreams(),
            api_silence: self.cluster.as_ref().map(Cluster::silence),
            ..ControllerMetrics::default()
        };
        for finding in self.front_ends.ingress.findings().into_iter().collect::<HashSet<_>>() {
            let object = &finding.object;
            *metrics.findings.entry((object.clone(), finding.severity)).or_default() += 1;
            if let Some(code) = finding.cause.code() {
                *metrics.causes.entry((object.clone(), code.label)).or_default() += 1;
            }
        }
        self.front_ends.ingress.describe(&self.objects, &mut metrics);
        self.front_ends.describe_resources(&self.objects, &mut metrics);
        metrics
    }

    fn source_health(&self) -> SourceHealth {
        let failing = self.cluster.as_ref().map(Cluster::failing).unwrap_or_default();
        let cut_off = self.cluster.as_ref().filter(|it| it.is_silent() || !failing.is_empty());
        let settings = self.front_ends.ingress.config_findings().iter();
        let rejected = settings.filter(|finding| finding.severity == Severity::Rejected);
        SourceHealth {
            unreadable: self.unreadable.messages(),
            outage: cut_off.map(|cluster| cluster.silence().as_secs()),
            failing,
            rejected_settings: rejected.map(Finding::to_string).collect(),
        }
    }

    async fn await_answers(&mut self) {
        while self.front_ends.ingress.backends.awaits_dns()
            && let Some(answer) = self.answers.recv().await
        {
            self.take_answer(answer);
        }
    }

    fn take_answer(&mut self, (name, addresses): Answer) {
        self.front_ends.ingress.backends.resolved(&name, addresses, &self.objects);
    }
}

fn log(finding: &Finding) {
    match finding.severity {
        Severity::Note => tracing::info!("{finding}"),
        Severity::Warning => tracing::warn!("{finding}"),
        Severity::Closed | Severity::Rejected => tracing::error!("{finding}"),
    }
}
