//! The control loop: events in, tables out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use hawsepipe_routing::Table;
use tokio::sync::mpsc;

use crate::dns::{Answer, Lookups};
use crate::objects::{Changes, Objects};
use crate::sources::{Batch, SourceError};
use crate::{Builder, Finding, NoDefaultCertificate, Options, Severity, Source};

/// How long the first table waits for the addresses of its ExternalName Services.
const FIRST_ANSWERS: Duration = Duration::from_secs(2);

/// Why the controller cannot run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its source cannot be read.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// It has no certificate to fall back on.
    #[error(transparent)]
    Certificate(#[from] NoDefaultCertificate),
    /// Its source has ended.
    #[error("the source of objects has ended")]
    Ended,
}

/// Watches `source` for ever. `publish` gets the current table once every kind has been read, and
/// again after each change, including one that only swapped endpoints.
pub async fn run(source: Source, options: Options, mut publish: impl FnMut(&Arc<Table>)) -> Error {
    let from_files = matches!(source, Source::Files(_));
    let mut control = match Control::start(source, options).await {
        Ok(control) => control,
        Err(error) => return error,
    };
    loop {
        let batch = tokio::select! {
            batch = control.batches.recv() => match batch {
                Some(batch) => Some(batch),
                None => return Error::Ended,
            },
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
        }
        if from_files && is_news {
            tracing::info!("manifests applied");
        }
    }
}

struct Control {
    batches: mpsc::Receiver<Batch>,
    answers: mpsc::Receiver<Answer>,
    lookups: Lookups,
    objects: Objects,
    builder: Builder,
    table: Option<Arc<Table>>,
    /// The findings of the current table, each of which has been logged once.
    logged: HashSet<Finding>,
}

impl Control {
    async fn start(source: Source, mut options: Options) -> Result<Self, Error> {
        let (sender, answers) = mpsc::channel(64);
        Ok(Self {
            batches: source.start(&mut options).await?,
            answers,
            lookups: Lookups::new(sender),
            objects: Objects::default(),
            builder: Builder::new(Arc::new(options))?,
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
        match catch_unwind(AssertUnwindSafe(|| self.builder.update(&self.objects, &changes))) {
            Ok(Some(built)) => {
                self.log(built.findings);
                self.table = built.table.or(self.table.take());
            }
            Ok(None) => {}
            Err(_) => tracing::error!("building the table failed; the last one stays in service"),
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
