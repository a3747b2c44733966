//! The control loop: events in, tables out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashSet;
use hawsepipe_routing::Table;
use tokio::sync::{Notify, mpsc};

use crate::dns::{Answer, Lookups};
use crate::inquiries::Inquiry;
use crate::objects::{Changes, Kind, Objects};
use crate::publishing::Publisher;
use crate::sources::{Batch, Cluster, SourceError};
use crate::webhook::Webhook;
use crate::{
    Builder, Desk, Facts, Finding, History, NoDefaultCertificate, Options, Severity, Source,
};

/// How long the first table waits for the addresses of its ExternalName Services.
const FIRST_ANSWERS: Duration = Duration::from_secs(2);
/// The Ingresses whose reviews are counted, and the longest name that one can have.
const MAX_REVIEWED: usize = 20_000;
const MAX_NAME: usize = 63 + 1 + 253;

/// Why the controller cannot run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its source cannot be read.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// It has no certificate to fall back on.
    #[error(transparent)]
    Certificate(#[from] NoDefaultCertificate),
    /// Its webhook cannot be opened.
    #[error("cannot open the admission webhook")]
    Webhook(#[source] std::io::Error),
    /// Its source has ended.
    #[error("the source of objects has ended")]
    Ended,
}

/// Watches `source` until `stop` is ready. `publish` gets the current table once every kind has been
/// read, and again after each change, including one that only swapped endpoints.
pub async fn run(
    source: Source,
    options: Options,
    mut desk: Desk,
    stop: impl Future,
    mut publish: impl FnMut(&Arc<Table>),
) -> Result<(), Error> {
    let (from_files, has_table) = (matches!(source, Source::Files(_)), Arc::new(Notify::new()));
    let mut webhook = None;
    if let Some(options) = options.webhook.clone() {
        let started = Webhook::start(options, desk.inquiries, Arc::clone(&has_table)).await;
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
        let batch = tokio::select! {
            batch = control.batches.recv() => Some(batch.ok_or(Error::Ended)?),
            () = &mut stop => break,
            Some(inquiry) = desk.questions.recv() => {
                control.answer(inquiry);
                continue;
            }
            Some(answer) = control.answers.recv() => {
                control.take_answer(answer);
                None
            }
        };
        // The caller announces the first table, once it serves from it.
        let is_news = batch.is_some() && control.table.is_some();
        if let Some(batch) = batch {
            control.take_batches(batch).await;
        }
        if let Some(table) = &control.table {
            publish(table);
            has_table.notify_one();
        }
        if from_files && is_news {
            tracing::info!("manifests applied");
        }
    }
    desk.questions.close();
    if let Some(publisher) = control.publisher {
        publisher.leave().await;
    }
    Ok(())
}

struct Control {
    batches: mpsc::Receiver<Batch>,
    answers: mpsc::Receiver<Answer>,
    lookups: Lookups,
    options: Arc<Options>,
    cluster: Option<Cluster>,
    /// Started with the first table.
    publisher: Option<Publisher>,
    history: History,
    objects: Objects,
    builder: Builder,
    table: Option<Arc<Table>>,
    /// The findings of the current table, each of which has been logged once.
    logged: HashSet<Finding>,
}

impl Control {
    async fn start(source: Source, mut options: Options) -> Result<Self, Error> {
        let (sender, answers) = mpsc::channel(64);
        let (batches, cluster) = source.start(&mut options).await?;
        let options = Arc::new(options);
        Ok(Self {
            batches,
            cluster,
            publisher: None,
            history: History::default(),
            answers,
            lookups: Lookups::new(sender),
            objects: Objects::default(),
            builder: Builder::new(Arc::clone(&options))?,
            options,
            table: None,
            logged: HashSet::default(),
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
        match catch_unwind(AssertUnwindSafe(|| self.builder.update(&self.objects, &changes))) {
            Ok(Some(built)) => {
                let is_rejected = |finding: &Finding| {
                    finding.is_about_config_map && finding.severity == Severity::Rejected
                };
                self.note_build(began, built.findings.iter().any(is_rejected));
                self.table = built.table.or(self.table.take());
                self.show(&built.findings);
                self.log(built.findings);
            }
            Ok(None) => {
                self.publisher.iter().filter(|_| changes.statuses).for_each(Publisher::recheck);
            }
            Err(_) => {
                self.note_build(began, true);
                tracing::error!("building the table failed; the last one stays in service");
            }
        }
        if changes.ingresses || changes.data || !changes.services.is_empty() {
            self.builder.backends.sweep();
            self.lookups.follow(
                self.builder.backends.external_names(),
                self.builder.wants_ipv6_addresses(),
            );
        }
        if is_first {
            _ = tokio::time::timeout(FIRST_ANSWERS, self.await_answers()).await;
        }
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

    /// A pod without a table must not take the Lease from one that has.
    fn show(&mut self, findings: &[Finding]) {
        let Some(cluster) = self.cluster.as_ref().filter(|_| self.table.is_some()) else { return };
        let view = self.builder.view(&self.objects, findings.to_vec());
        match &self.publisher {
            Some(publisher) => publisher.show(view),
            None => {
                self.publisher =
                    Some(Publisher::start(cluster.client.clone(), &self.options.publishing, view));
            }
        }
    }

    fn answer(&mut self, inquiry: Inquiry) {
        match inquiry {
            Inquiry::Facts(answer) => _ = answer.send(self.facts()),
            Inquiry::Inspect(look) => {
                let Some(table) = &self.table else { return };
                let inspection = self.builder.inspect(&self.objects, table, &self.logged);
                _ = catch_unwind(AssertUnwindSafe(|| look(&inspection)));
            }
            Inquiry::Backends(answer) => {
                _ = answer.send(self.builder.backends_as_json(&self.objects));
            }
            Inquiry::Review(.., answer) if answer.is_closed() => {}
            Inquiry::Review(ingress, size, answer) => {
                let began = Instant::now();
                let reviewed =
                    catch_unwind(AssertUnwindSafe(|| self.builder.review(&ingress, &self.objects)));
                let Ok(Some(verdict)) = reviewed else { return };
                self.history.last_review = Some((began.elapsed(), size));
                // Anyone can ask about any name.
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

    fn facts(&self) -> Facts {
        let mut facts = Facts {
            history: self.history.clone(),
            is_leading: self.publisher.as_ref().and_then(Publisher::is_leading),
            api_silence: self.cluster.as_ref().map(Cluster::silence),
            ..Facts::default()
        };
        for finding in &self.logged {
            *facts.findings.entry((finding.object.clone(), finding.severity)).or_default() += 1;
        }
        self.builder.describe(&self.objects, &mut facts);
        facts
    }

    async fn await_answers(&mut self) {
        while self.builder.backends.awaits_dns()
            && let Some(answer) = self.answers.recv().await
        {
            self.take_answer(answer);
        }
    }

    fn take_answer(&mut self, (name, addresses): Answer) {
        self.builder.backends.resolved(&name, addresses, &self.objects);
    }

    fn log(&mut self, findings: Vec<Finding>) {
        let earlier = std::mem::take(&mut self.logged);
        for finding in findings {
            if !earlier.contains(&finding) && !self.logged.contains(&finding) {
                match finding.severity {
                    Severity::Note => tracing::info!("{finding}"),
                    Severity::Warning => tracing::warn!("{finding}"),
                    Severity::Closed | Severity::Rejected => tracing::error!("{finding}"),
                }
            }
            self.logged.insert(finding);
        }
    }
}
