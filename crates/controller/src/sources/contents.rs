//! Reading only those Secrets and ConfigMaps that something names.
//!
//! Of all others the watches bring the name and the version, so their content neither crosses the
//! network nor stays in memory. An Ingress or a custom resource is passed on only after the objects
//! that it names.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;
use kube::api::ListParams;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::Batch;
use super::backoff::Backoff;
use super::collection::{Collection, Entry, Failure};
use super::contact::Outages;
use super::feed::Change;
use crate::Options;
use crate::objects::{Event, Kind, Name, Object, mentions};

const CONCURRENT_FETCHES: usize = 4;
/// From this many Secrets on, one list of all that hold certificates is cheaper than a call for each.
const LIST_THRESHOLD: usize = 64;
/// After this many failures an Ingress goes on without what it names, as if that were missing.
const MAX_ATTEMPTS: u32 = 3;
/// How often objects that nothing names any more are dropped, and unwatched settings are read.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// The name under which failing fetches are listed among the [`Outages`].
const OUTAGE: &str = "contents";

type Key = (Kind, Name);

/// The version of every Secret and ConfigMap in the cluster.
#[derive(Clone, Default)]
pub(crate) struct Index(Arc<Mutex<HashMap<Key, String>>>);

impl Index {
    pub(crate) fn has(&self, kind: Kind, name: &Name) -> bool {
        self.versions().contains_key(&(kind, name.clone()))
    }

    fn versions(&self) -> MutexGuard<'_, HashMap<Key, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An object that something names.
#[derive(Default)]
struct Wanted {
    /// A flag or the settings name it, so it is kept whatever the Ingresses name.
    is_pinned: bool,
    /// The versions of objects that name it. The last good one outlives a rejected successor.
    by: Vec<Weak<dyn Any + Send + Sync>>,
    /// It is a ConfigMap that a custom resource names, and so may hold annotations that name more.
    may_name_more: bool,
    /// The version that was last passed on.
    passed: Option<String>,
}

/// Fetches the Secrets and ConfigMaps that other objects name, and keeps them current.
pub(super) struct Contents {
    client: Client,
    options: Options,
    index: Index,
    outages: Outages,
    wanted: HashMap<Key, Wanted>,
    /// The wanted objects that may have changed since they were passed on.
    due: HashSet<Key>,
    backoff: Backoff,
    /// Whether any object so far has needed Pods.
    pub(super) needs_pods: watch::Sender<bool>,
}

impl Contents {
    pub(super) fn new(client: Client, options: Options, index: Index, outages: Outages) -> Self {
        let maps = [
            &options.settings,
            &options.tcp_services,
            &options.udp_services,
            &options.gateway.allocations,
        ];
        let maps = maps.into_iter().flatten().map(|name| (Kind::ConfigMap, name.clone()));
        let secrets = options.default_certificate.iter().chain(&options.f5.wildcard_certificate);
        let secret = secrets.map(|name| (Kind::Secret, name.clone()));
        let due: HashSet<_> = maps.chain(secret).collect();
        let is_pinned = |key: &Key| (key.clone(), Wanted { is_pinned: true, ..Wanted::default() });
        let wanted = due.iter().map(is_pinned).collect();
        Self {
            client,
            options,
            index,
            outages,
            wanted,
            due,
            backoff: Backoff::default(),
            needs_pods: watch::Sender::new(false),
        }
    }

    /// Reads until the `unlisted` kinds are listed and all that is named is fetched.
    pub(super) async fn await_lists(
        &mut self,
        mut unlisted: Vec<Kind>,
        changes: &mut mpsc::Receiver<(Kind, Change)>,
        mut take: impl FnMut(Event),
    ) {
        while let Some((kind, change)) = changes.recv().await {
            unlisted.retain(|&it| it != kind || !change.is_list());
            self.note(kind, change).into_iter().for_each(&mut take);
            if unlisted.is_empty() {
                break;
            }
        }
        self.catch_up(changes, take).await;
    }

    /// Takes in the changes that are waiting, and tries until all that is named is fetched.
    pub(super) async fn catch_up(
        &mut self,
        changes: &mut mpsc::Receiver<(Kind, Change)>,
        mut take: impl FnMut(Event),
    ) {
        let mut batch = Batch::new();
        loop {
            while let Ok((kind, change)) = changes.try_recv() {
                self.note(kind, change).into_iter().for_each(&mut take);
            }
            if self.read_unwatched_settings(&mut batch).await && self.settle(&mut batch).await {
                break;
            }
            self.backoff.pause().await;
        }
        batch.into_iter().for_each(take);
    }

    /// Passes on each later change, until either end closes.
    pub(super) async fn follow(
        &mut self,
        changes: &mut mpsc::Receiver<(Kind, Change)>,
        batches: &mpsc::Sender<Batch>,
    ) {
        let (mut sweep_at, mut retry_at) = (Instant::now() + SWEEP_INTERVAL, None);
        loop {
            let mut news = Vec::new();
            tokio::select! {
                count = changes.recv_many(&mut news, 1024) => if count == 0 { return },
                () = sleep_until(retry_at.unwrap_or(sweep_at)) => {}
            }
            let mut batch: Batch =
                news.into_iter().filter_map(|(kind, change)| self.note(kind, change)).collect();
            if sweep_at <= Instant::now() {
                self.sweep(&mut batch);
                self.read_unwatched_settings(&mut batch).await;
                sweep_at = Instant::now() + SWEEP_INTERVAL;
            }
            while retry_at.is_none_or(|at| at <= Instant::now()) {
                if self.settle(&mut batch).await {
                    retry_at = None;
                    break;
                } else if retry_at.is_some() || self.backoff.pause().await >= MAX_ATTEMPTS {
                    retry_at = Some(Instant::now() + self.backoff.next_pause());
                }
            }
            self.plan_fetches(&mut batch);
            if !batch.is_empty() && batches.send(batch).await.is_err() {
                return;
            }
        }
    }

    /// Takes in a change, and gives it back unless it is about Secrets or ConfigMaps.
    fn note(&mut self, kind: Kind, change: Change) -> Option<Event> {
        if !matches!(kind, Kind::Secret | Kind::ConfigMap) {
            match &change {
                Change::Apply(entry) => self.note_mentions(entry),
                Change::Replace(entries) => entries.iter().for_each(|it| self.note_mentions(it)),
                Change::Delete(_) | Change::Forbidden => {}
            }
            return Some(change.into_event(kind));
        }
        let mut versions = self.index.versions();
        let key = match change {
            Change::Apply(Entry { name, version, .. }) => {
                versions.insert((kind, name.clone()), version);
                (kind, name)
            }
            Change::Delete(name) => {
                let key = (kind, name);
                versions.remove(&key);
                key
            }
            Change::Replace(entries) => {
                versions.retain(|(theirs, _), _| *theirs != kind);
                versions.extend(entries.into_iter().map(|it| ((kind, it.name), it.version)));
                self.due.extend(self.wanted.keys().filter(|key| key.0 == kind).cloned());
                return None;
            }
            Change::Forbidden => return None,
        };
        if self.wanted.contains_key(&key) {
            self.due.insert(key);
        }
        None
    }

    fn note_mentions(&mut self, entry: &Entry) {
        if self.options.f5.may_serve() && entry.object.as_ref().is_some_and(Object::needs_pods) {
            self.needs_pods.send_replace(true);
        }
        match &entry.object {
            Some(Object::Ingress(ingress)) => {
                let prefix = self.options.annotations_prefix.clone();
                self.want(mentions::of_ingress(ingress, &prefix), &(Arc::clone(ingress) as _));
            }
            Some(Object::Resource(resource)) => {
                let mut named = resource.mentions();
                named.retain(|(kind, _)| *kind != Kind::Pod);
                for key in named.iter().filter(|(kind, _)| *kind == Kind::ConfigMap) {
                    let wanted = self.wanted.entry(key.clone()).or_default();
                    // If it was fetched for another purpose, what it names has yet to be fetched.
                    wanted.passed.take_if(|_| !wanted.may_name_more);
                    wanted.may_name_more = true;
                }
                self.want(named, &(Arc::clone(resource) as _));
            }
            _ => {}
        }
    }

    fn want(&mut self, named: impl IntoIterator<Item = Key>, by: &Arc<dyn Any + Send + Sync>) {
        for key in named {
            self.wanted.entry(key.clone()).or_default().by.push(Arc::downgrade(by));
            self.due.insert(key);
        }
    }

    /// Forgets the objects that nothing names any more, and adds their deletions to `batch`.
    fn sweep(&mut self, batch: &mut Batch) {
        self.wanted.retain(|(kind, name), wanted| {
            wanted.by.retain(|object| object.strong_count() > 0);
            let is_named = wanted.is_pinned || !wanted.by.is_empty();
            if !is_named && wanted.passed.is_some() {
                batch.push(Event::Delete(*kind, name.clone()));
            }
            is_named
        });
    }

    /// The settings, if no watch covers them. The chart's `scope.namespace` leads to that.
    fn unwatched_settings(&self) -> Option<Name> {
        let watched = self.options.namespace.as_ref()?;
        self.options.settings.clone().filter(|name| name.namespace() != watched)
    }

    /// Fetches the settings that no watch covers, and says whether they are known now.
    async fn read_unwatched_settings(&mut self, batch: &mut Batch) -> bool {
        let Some(name) = self.unwatched_settings() else { return true };
        let maps = Collection::of::<ConfigMap>(
            &self.client,
            Some(name.namespace()),
            ListParams::default(),
        );
        match maps.get::<ConfigMap>(&name).await {
            Ok(entry) => {
                let (version, object) = entry.map(|it| (it.version, it.object)).unwrap_or_default();
                self.pass((Kind::ConfigMap, name), version, object, batch);
                true
            }
            Err(failure) => {
                tracing::warn!("cannot read the settings {name}: {failure}");
                false
            }
        }
    }

    /// Handles the due objects that need no API call, and gives the rest with the versions to fetch.
    fn plan_fetches(&mut self, batch: &mut Batch) -> HashMap<Key, String> {
        if let Some(name) = self.unwatched_settings() {
            self.due.remove(&(Kind::ConfigMap, name));
        }
        let (versions, mut lacking) = (self.index.versions(), HashMap::default());
        self.due.retain(|key| {
            let Some(wanted) = self.wanted.get_mut(key) else { return false };
            match versions.get(key) {
                version if version == wanted.passed.as_ref() => {}
                Some(version) => _ = lacking.insert(key.clone(), version.clone()),
                None => {
                    wanted.passed = None;
                    batch.push(Event::Delete(key.0, key.1.clone()));
                }
            }
            lacking.contains_key(key)
        });
        lacking
    }

    /// Fetches every due object into `batch`. Returns false if a call failed.
    async fn settle(&mut self, batch: &mut Batch) -> bool {
        // The settings name further ConfigMaps, which takes another round.
        loop {
            let lacking = self.plan_fetches(batch);
            if lacking.is_empty() {
                self.backoff = Backoff::default();
                self.outages.end(OUTAGE);
                return true;
            }
            if let Err(failure) = self.fetch_all(lacking, batch).await {
                tracing::warn!("cannot read a Secret or a ConfigMap: {failure}");
                self.outages.begin(OUTAGE);
                return false;
            }
        }
    }

    async fn fetch_all(
        &mut self,
        mut lacking: HashMap<Key, String>,
        batch: &mut Batch,
    ) -> Result<(), Failure> {
        let client = self.client.clone();
        if lacking.len() >= LIST_THRESHOLD {
            let selection = ListParams::default().fields("type=kubernetes.io/tls");
            let all =
                Collection::of::<Secret>(&client, self.options.namespace.as_deref(), selection);
            let take = |entry: Entry| {
                if let Some((key, version)) = lacking.remove_entry(&(Kind::Secret, entry.name)) {
                    self.pass(key, version, entry.object, batch);
                }
            };
            all.list::<Secret>(take).await?;
        }
        let fetches =
            stream::iter(lacking).map(|(key, version)| fetch(client.clone(), key, version));
        let mut fetches = fetches.buffer_unordered(CONCURRENT_FETCHES);
        while let Some(fetched) = fetches.next().await {
            let (key, version, object) = fetched?;
            self.pass(key, version, object, batch);
        }
        Ok(())
    }

    /// Adds a fetched object to `batch`, and notes the objects that it names in turn.
    fn pass(&mut self, key: Key, version: String, object: Option<Object>, batch: &mut Batch) {
        let wanted = self.wanted.entry(key.clone()).or_default();
        wanted.passed = Some(version);
        let (kind, name) = key;
        if let Some(Object::ConfigMap(map)) = object.as_ref().filter(|_| wanted.may_name_more) {
            self.want(mentions::of_config_map(&name, map), &(Arc::clone(map) as _));
        }
        if let Some(Object::ConfigMap(settings)) = &object
            && self.options.settings.as_ref() == Some(&name)
        {
            for key in mentions::of_config_map(&name, settings) {
                self.wanted.entry(key.clone()).or_default().is_pinned = true;
                self.due.insert(key);
            }
        }
        batch.push(match object {
            Some(object) => Event::Apply(name, object),
            None => Event::Delete(kind, name),
        });
    }
}

async fn fetch(
    client: Client,
    (kind, name): Key,
    version: String,
) -> Result<(Key, String, Option<Object>), Failure> {
    let (namespace, all) = (Some(name.namespace()), ListParams::default());
    let entry = if kind == Kind::Secret {
        Collection::of::<Secret>(&client, namespace, all).fetch::<Secret>(&name, &version).await?
    } else {
        Collection::of::<ConfigMap>(&client, namespace, all)
            .fetch::<ConfigMap>(&name, &version)
            .await?
    };
    Ok(((kind, name), version, entry.and_then(|entry| entry.object)))
}
