//! Following one kind of object: a list, and then one watch after another.
//!
//! kube's `watcher` does not tell when a watch is whole again, has no deadline for a list, and
//! resumes from a version that a restored etcd has never seen. The API server accepts such a watch,
//! and sends nothing.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use k8s_openapi::api::networking::v1::IngressClass;
use kube::api::WatchEvent;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::backoff::Backoff;
use super::collection::{Collection, Decoded, Entry, Failure, Keep, within};
use super::contact::Outages;
use crate::fault::panic_if_asked;
use crate::objects::{Event, Kind, Name};

/// How long one watch lasts, and how much later a silent one is given up.
const WATCH_SECONDS: u32 = 50;
const MARGIN: Duration = Duration::from_secs(5);
/// After this many failures in a row a kind is listed anew: a restored etcd may have passed the last
/// version by now, with another history.
const FAILURES_BEFORE_RELIST: u32 = 3;
/// Permission for an optional kind may be withheld for good.
pub(super) const FORBIDDEN_PAUSE: Duration = Duration::from_mins(1);
const POLL_PERIOD: Duration = Duration::from_mins(1);
const RESTART_PAUSE: Duration = Duration::from_secs(2);

/// What became of the objects of one kind.
pub(super) enum Change {
    Apply(Entry),
    Delete(Name),
    /// A list, which is passed on only when it is whole.
    Replace(Vec<Entry>),
    /// RBAC forbids listing the kind.
    Forbidden,
}

/// Why an optional kind cannot be followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Withheld {
    Absent,
    Forbidden,
}

impl Change {
    /// An object without content counts as absent.
    pub(super) fn into_event(self, kind: Kind) -> Event {
        match self {
            Self::Apply(Entry { name, object: Some(object), .. }) => Event::Apply(name, object),
            Self::Apply(Entry { name, .. }) | Self::Delete(name) => Event::Delete(kind, name),
            Self::Replace(entries) => {
                let objects = entries.into_iter().filter_map(|it| Some((it.name, it.object?)));
                Event::Replace(kind, objects.collect())
            }
            Self::Forbidden => Event::Forbidden(kind),
        }
    }

    /// Whether all objects of the kind are known after it.
    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::Replace(_) | Self::Forbidden)
    }
}

/// Lists and watches one kind, and sends its changes to a channel.
#[derive(Clone)]
pub(super) struct Feed {
    pub(super) kind: Kind,
    pub(super) collection: Collection,
    pub(super) changes: mpsc::Sender<(Kind, Change)>,
    pub(super) outages: Outages,
}

/// How far a feed has come.
#[derive(Default)]
struct Progress {
    /// Where the next watch starts; `None` if a list must come first.
    version: Option<String>,
    has_listed: bool,
    backoff: Backoff,
}

impl Feed {
    /// Follows the kind until nobody listens.
    pub(super) fn start<K: Keep>(self) {
        self.clone().keep_running(move || {
            let feed = self.clone();
            async move { _ = feed.follow::<K>(|_, _| None).await }
        });
    }

    /// Follows IngressClasses, for as long as RBAC permits.
    pub(super) fn start_classes(self) {
        self.clone().keep_running(move || {
            let feed = self.clone();
            async move {
                let forbidden = |failure: &Failure, has_listed: bool| {
                    (failure.has_code(403) && !has_listed).then_some(Withheld::Forbidden)
                };
                feed.follow::<IngressClass>(forbidden).await;
                tracing::warn!(
                    "may not list IngressClasses; only the class annotation selects Ingresses"
                );
                feed.send(Change::Forbidden).await;
                loop {
                    sleep(FORBIDDEN_PAUSE).await;
                    feed.follow::<IngressClass>(forbidden).await;
                }
            }
        });
    }

    /// Lists the kind again and again, in place of watching it.
    pub(super) fn start_polling<K: Keep>(self) {
        self.clone().keep_running(move || {
            let feed = self.clone();
            async move {
                loop {
                    let mut entries = Vec::new();
                    if let Err(failure) =
                        feed.collection.list::<K>(|entry| entries.push(entry)).await
                    {
                        tracing::warn!("cannot list {}: {failure}", feed.collection.plural());
                        sleep(RESTART_PAUSE).await;
                    } else {
                        feed.send(Change::Replace(entries)).await;
                        sleep(POLL_PERIOD).await;
                    }
                }
            }
        });
    }

    /// Runs `work` in a task of its own, until nobody listens to this feed.
    pub(super) fn keep_running<F: Future<Output = ()> + Send + 'static>(
        self,
        work: impl Fn() -> F + Send + 'static,
    ) {
        tokio::spawn(keep_alive(move || {
            let (work, changes) = (work(), self.changes.clone());
            async move {
                tokio::select! {
                    () = work => {}
                    () = changes.closed() => {}
                }
            }
        }));
    }

    /// Follows an optional kind until it is withheld. Also says whether it was ever listed.
    pub(super) async fn follow_while_served<K: Keep>(&self) -> (Withheld, bool) {
        self.follow::<K>(|failure, has_listed| match failure {
            _ if failure.has_code(404) => Some(Withheld::Absent),
            _ if failure.has_code(403) && !has_listed => Some(Withheld::Forbidden),
            _ => None,
        })
        .await
    }

    /// Follows the kind until `ends` says that a failure is final. The `bool` that `ends` gets, and
    /// the one that is returned, say whether the kind was ever listed.
    async fn follow<K: Keep>(
        &self,
        ends: impl Fn(&Failure, bool) -> Option<Withheld>,
    ) -> (Withheld, bool) {
        let (plural, mut progress) = (self.collection.plural(), Progress::default());
        loop {
            let Err(failure) = self.advance::<K>(&mut progress).await else { continue };
            if let Some(withheld) = ends(&failure, progress.has_listed) {
                self.outages.end(plural);
                return (withheld, progress.has_listed);
            }
            self.outages.begin(plural);
            tracing::warn!("cannot watch {plural}: {failure}");
            if progress.backoff.pause().await >= FAILURES_BEFORE_RELIST || failure.has_code(410) {
                progress.version = None;
            }
        }
    }

    /// Lists if it must, and runs one watch to its end.
    async fn advance<K: Keep>(&self, progress: &mut Progress) -> Result<(), Failure> {
        if let Some(version) = &progress.version
            && progress.backoff.is_failing()
            && self.was_rolled_back(version).await?
        {
            tracing::warn!("the cluster's {} have gone back in time", self.collection.plural());
            progress.version = None;
        }
        let version = if let Some(version) = &mut progress.version {
            version
        } else {
            let mut entries = Vec::new();
            let version = self.collection.list::<K>(|entry| entries.push(entry)).await?;
            self.send(Change::Replace(entries)).await;
            progress.has_listed = true;
            progress.version.insert(version)
        };

        let (began, length) = (Instant::now(), Duration::from_secs(WATCH_SECONDS.into()));
        let mut events = pin!(self.collection.watch::<K>(version, WATCH_SECONDS).await?);
        self.outages.end(self.collection.plural());
        while let Some(event) =
            within(length + MARGIN, async { events.next().await.transpose() }).await?
        {
            match event {
                WatchEvent::Added(Decoded(entry, _)) | WatchEvent::Modified(Decoded(entry, _)) => {
                    entry.version.clone_into(version);
                    self.send(Change::Apply(entry)).await;
                }
                WatchEvent::Deleted(Decoded(entry, _)) => {
                    panic_if_asked(entry.name.as_str());
                    *version = entry.version;
                    self.send(Change::Delete(entry.name)).await;
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            }
            progress.backoff = Backoff::default();
        }
        if began.elapsed() + MARGIN < length {
            return Err(Failure::Ended);
        }
        progress.backoff = Backoff::default();
        Ok(())
    }

    /// Whether the API server's version is now older than `version`, as after a restore of etcd.
    /// Versions that are not numbers cannot be compared.
    async fn was_rolled_back(&self, version: &str) -> Result<bool, Failure> {
        let now = self.collection.version().await?;
        Ok(matches!((now.parse::<u128>(), version.parse()), (Ok(now), Ok(then)) if now < then))
    }

    pub(super) async fn send(&self, change: Change) {
        _ = self.changes.send((self.kind, change)).await;
    }
}

/// Runs `work` in a task of its own, and again if that panics, so that a panic costs a list and not
/// all further changes.
async fn keep_alive<F: Future<Output = ()> + Send + 'static>(work: impl Fn() -> F) {
    while tokio::spawn(work()).await.is_err_and(|error| error.is_panic()) {
        sleep(RESTART_PAUSE).await;
    }
}
