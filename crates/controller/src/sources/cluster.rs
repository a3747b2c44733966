//! Watching a Kubernetes API server.
//!
//! A list is passed on only when it is complete, and nothing at all before every kind has been
//! listed once. So no table is ever built from part of the cluster.

use std::fmt::Debug;
use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::core::DeserializeGuard;
use kube::runtime::watcher;
use kube::{Api, Client, Config, Resource};
use tokio::sync::mpsc;

use super::Batch;
use crate::Options;
use crate::objects::{Event, Kind, Name, Object, Reduce};

/// How long one watch request lasts. A silently dead one is noticed five seconds later.
const WATCH_SECONDS: u32 = 50;
/// How long one page of a list may take.
const PAGE_TIMEOUT: Duration = Duration::from_secs(70);
/// The pause after a failure doubles from the first to the second, less up to half at random.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// After this many failures in a row a kind is listed anew: a restored etcd may never have seen the
/// version that the watch resumes from.
const FAILURES_BEFORE_RELIST: u32 = 3;

/// The way to an API server. With nothing set it is the pod's own, or else `KUBECONFIG`'s.
#[derive(Debug, Default)]
pub struct ClusterAccess {
    /// A kubeconfig file.
    pub kubeconfig: Option<PathBuf>,
    /// The server's URL, in place of the one found.
    pub server: Option<String>,
    /// A file with the CA of that URL.
    pub certificate_authority: Option<PathBuf>,
}

/// There is no way to the API server.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The given kubeconfig is unusable.
    #[error("cannot load the kubeconfig")]
    Kubeconfig(#[from] KubeconfigError),
    /// None was given or found.
    #[error(
        "found no cluster: run in a pod, or give --kubeconfig or --manifests, or try `hawsepipe demo`"
    )]
    NoCluster(#[source] Box<kube::config::InferConfigError>),
    /// The given server is no URL.
    #[error("--apiserver-host is not a URL")]
    Server(#[from] http::uri::InvalidUri),
    /// The credentials or certificates are unusable.
    #[error("cannot make a Kubernetes client")]
    Client(#[source] Box<kube::Error>),
}

impl ClusterAccess {
    pub(super) async fn connect(self) -> Result<Client, ConnectError> {
        let server = self.server.map(|server| server.parse::<http::Uri>()).transpose()?;
        let mut config = if let Some(path) = self.kubeconfig {
            Config::from_custom_kubeconfig(
                Kubeconfig::read_from(path)?,
                &KubeConfigOptions::default(),
            )
            .await?
        } else if let Ok(config) = Config::incluster() {
            config
        } else if let Some(server) = &server {
            Config::new(server.clone())
        } else {
            Config::infer().await.map_err(|error| ConnectError::NoCluster(error.into()))?
        };
        if let Some(server) = server {
            config.cluster_url = server;
            config.root_cert_file = self.certificate_authority.or(config.root_cert_file);
        }
        config.connect_timeout = Some(Duration::from_secs(10));
        // The watches back off by themselves, and say why.
        config.default_retry = false;
        Client::try_from(config).map_err(|error| ConnectError::Client(error.into()))
    }
}

/// Starts a task for each kind, and one that gathers their events into batches.
pub(super) fn watch(client: Client, options: &Options, batches: mpsc::Sender<Batch>) {
    let (events, receiver) = mpsc::channel(1024);
    let mut watches =
        Watches { client, namespace: options.namespace.clone(), events, unlisted: Vec::new() };
    let all = || watcher::Config::default().timeout(WATCH_SECONDS);
    watches.namespaced::<Ingress>(all());
    watches.namespaced::<Service>(all());
    watches.namespaced::<EndpointSlice>(all());
    watches.namespaced::<Secret>(all().fields("type!=helm.sh/release.v1"));
    watches.namespaced::<ConfigMap>(all().labels("OWNER!=TILLER"));
    watches.start::<IngressClass>(Api::all(watches.client.clone()), all());
    if let Some(selector) = &options.namespace_selector {
        watches.start::<Namespace>(Api::all(watches.client.clone()), all().labels(selector));
    }
    tokio::spawn(gather(receiver, watches.unlisted, batches));
}

trait Watched: Reduce + Clone + Debug + Send + 'static {}
impl<K: Reduce + Clone + Debug + Send + 'static> Watched for K {}

struct Watches {
    client: Client,
    namespace: Option<String>,
    events: mpsc::Sender<Event>,
    unlisted: Vec<Kind>,
}

impl Watches {
    fn namespaced<K: Watched + Resource<Scope = NamespaceResourceScope>>(
        &mut self,
        config: watcher::Config,
    ) {
        let api = match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        self.start::<K>(api, config);
    }

    fn start<K: Watched>(&mut self, api: Api<DeserializeGuard<K>>, config: watcher::Config) {
        self.unlisted.push(K::KIND);
        let events = self.events.clone();
        tokio::spawn(async move {
            // A task of its own, so that a panic costs a relist and not all further changes.
            while tokio::spawn(follow(api.clone(), config.clone(), events.clone())).await.is_err() {
                tokio::time::sleep(LONGEST_PAUSE).await;
            }
        });
    }
}

async fn gather(
    mut events: mpsc::Receiver<Event>,
    mut unlisted: Vec<Kind>,
    batches: mpsc::Sender<Batch>,
) {
    // Until every kind is listed, events are folded into a store, which stays bounded however long
    // one kind keeps failing.
    let mut early = crate::objects::Objects::default();
    while !unlisted.is_empty() {
        let Some(event) = events.recv().await else { return };
        match &event {
            Event::Replace(kind, _) => unlisted.retain(|waiting| waiting != kind),
            Event::ClassesForbidden => unlisted.retain(|waiting| *waiting != Kind::IngressClass),
            Event::Apply(..) | Event::Delete(..) => {}
        }
        early.apply(event, &mut crate::objects::Changes::default());
    }
    let mut batch = early.into_events();
    while batches.send(std::mem::take(&mut batch)).await.is_ok()
        && events.recv_many(&mut batch, 1024).await > 0
    {}
}

/// Lists and watches one kind, until nobody listens.
async fn follow<K: Watched>(
    api: Api<DeserializeGuard<K>>,
    config: watcher::Config,
    events: mpsc::Sender<Event>,
) {
    let mut backoff = Backoff { failures: 0, last: Instant::now() };
    let mut has_reported = false;
    loop {
        let mut stream = pin!(watcher(api.clone(), config.clone()));
        let mut list = None;
        loop {
            let next = if list.is_some() {
                tokio::time::timeout(PAGE_TIMEOUT, stream.next()).await.ok().flatten()
            } else {
                stream.next().await
            };
            let event = match next {
                Some(Ok(event)) => translate(event, &mut list).inspect(|_| backoff.failures = 0),
                Some(Err(error))
                    if K::KIND == Kind::IngressClass && !has_reported && is_forbidden(&error) =>
                {
                    tracing::warn!(
                        "may not list IngressClasses; only the class annotation selects Ingresses"
                    );
                    Some(Event::ClassesForbidden)
                }
                Some(Err(error)) => {
                    tracing::warn!("cannot watch {}: {error}", K::plural(&()));
                    if backoff.pause().await >= FAILURES_BEFORE_RELIST {
                        break;
                    }
                    None
                }
                None => {
                    break tracing::warn!(
                        "the API server does not answer a list of {}",
                        K::plural(&())
                    );
                }
            };
            let Some(event) = event else { continue };
            has_reported = true;
            let is_final = matches!(event, Event::ClassesForbidden);
            if events.send(event).await.is_err() || is_final {
                return;
            }
        }
    }
}

/// Collects the objects of a list aside, so that one that is cut short changes nothing.
fn translate<K: Watched>(
    event: watcher::Event<DeserializeGuard<K>>,
    list: &mut Option<Vec<(Name, Object)>>,
) -> Option<Event> {
    let decoded = |guard: DeserializeGuard<K>| {
        guard.0.map(K::into_entry).map_err(|invalid| {
            // The error may quote a Secret.
            let name = K::full_name(&invalid.metadata);
            tracing::error!("{name}: this {} cannot be decoded; it counts as absent", K::kind(&()));
            name
        })
    };
    match event {
        watcher::Event::Init => *list = Some(Vec::new()),
        watcher::Event::InitApply(object) => list.get_or_insert_default().extend(decoded(object)),
        watcher::Event::InitDone => {
            return list.take().map(|objects| Event::Replace(K::KIND, objects));
        }
        watcher::Event::Apply(object) => {
            return Some(decoded(object).map_or_else(
                |name| Event::Delete(K::KIND, name),
                |(name, object)| Event::Apply(name, object),
            ));
        }
        watcher::Event::Delete(object) => {
            return Some(Event::Delete(K::KIND, K::full_name(object.meta())));
        }
    }
    None
}

fn is_forbidden(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.is_forbidden())
}

/// kube's own backoff resets whenever a list starts, so it would retry a failing list every second.
struct Backoff {
    failures: u32,
    last: Instant,
}

impl Backoff {
    /// Waits after a failure, and returns how many there have been in a row.
    async fn pause(&mut self) -> u32 {
        if self.last.elapsed() > 2 * PAGE_TIMEOUT {
            self.failures = 0;
        }
        let longest = FIRST_PAUSE.saturating_mul(1 << self.failures.min(8)).min(LONGEST_PAUSE);
        tokio::time::sleep(longest.mul_f64(1.0 - fastrand::f64() / 2.0)).await;
        self.failures = self.failures.saturating_add(1);
        self.last = Instant::now();
        self.failures
    }
}
