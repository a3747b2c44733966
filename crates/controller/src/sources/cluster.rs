//! Watching a Kubernetes API server.
//!
//! A list is passed on only when it is complete, and nothing at all before every kind has been
//! listed once. So no table is ever built from part of the cluster.

use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::api::ListParams;
use kube::config::KubeconfigError;
use kube::{Client, Config};
use tokio::sync::mpsc;

use super::collection::{Collection, Names};
use super::contents::Contents;
use super::feed::{Change, Feed};
use super::{Batch, Cluster, http_proxy, kubeconfig, optional};
use crate::Options;
use crate::objects::workload::Pod;
use crate::objects::{Changes, Kind, Objects};

/// How to reach an API server. The default is the in-cluster configuration, or else `KUBECONFIG`.
#[derive(Debug, Default)]
pub struct ClusterAccess {
    /// A kubeconfig file.
    pub kubeconfig: Option<PathBuf>,
    /// The server's URL, in place of the one found.
    pub server: Option<String>,
    /// A file with the CA of that URL.
    pub certificate_authority: Option<PathBuf>,
}

/// No client for the API server can be made.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The given kubeconfig is unusable.
    #[error("cannot load the kubeconfig")]
    Kubeconfig(#[from] KubeconfigError),
    /// No cluster was given or found.
    #[error(
        "found no cluster: run in a pod, or give --kubeconfig or --manifests, or try `hawsepipe demo`"
    )]
    NoCluster(#[source] Box<KubeconfigError>),
    /// The CA that the kubeconfig names is unusable.
    #[error("cannot load the kubeconfig's certificate authority")]
    Authority(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// This environment variable names no proxy. Its value may hold a password, so it is not shown.
    #[error("{0} is not a URL")]
    Proxy(&'static str),
    /// The given server is no URL.
    #[error("--apiserver-host is not a URL")]
    Server(#[from] http::uri::InvalidUri),
    /// The credentials or certificates are unusable.
    #[error("cannot make a Kubernetes client")]
    Client(#[source] Box<kube::Error>),
}

impl ClusterAccess {
    pub(super) fn connect(self) -> Result<Client, ConnectError> {
        let server = self.server.map(|server| server.parse::<http::Uri>()).transpose()?;
        let mut config = if let Some(path) = self.kubeconfig {
            kubeconfig::load(Some(&path), None, server.as_ref())?
        } else if let Ok(config) = Config::incluster() {
            config
        } else if let Some(server) = &server {
            let mut config = Config::new(server.clone());
            config.proxy_url = http_proxy::from_environment(server)?;
            config
        } else {
            kubeconfig::infer()?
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

/// Starts a task for each kind, and one that gathers their changes into batches.
pub(super) fn watch(client: Client, options: &Options, batches: mpsc::Sender<Batch>) -> Cluster {
    let cluster = Cluster::probing(client);
    let (client, namespace, all) =
        (&cluster.client, options.namespace.as_deref(), ListParams::default);
    // Endpoints have a channel of their own, so that they never wait while a Secret is fetched.
    let ((direct, plain), (to_contents, naming)) = (mpsc::channel(1024), mpsc::channel(1024));
    let feed = |kind, collection, changes: &mpsc::Sender<_>| Feed {
        kind,
        collection,
        changes: changes.clone(),
        outages: cluster.outages.clone(),
    };
    let of_ingresses = Collection::of::<Ingress>(client, namespace, all());
    feed(Kind::Ingress, of_ingresses, &to_contents).start::<Ingress>();
    let of_secrets =
        Collection::of::<Secret>(client, namespace, all().fields("type!=helm.sh/release.v1"));
    feed(Kind::Secret, of_secrets, &to_contents).start::<Names>();
    let of_maps = Collection::of::<ConfigMap>(client, namespace, all().labels("OWNER!=TILLER"));
    feed(Kind::ConfigMap, of_maps, &to_contents).start::<Names>();
    let of_services = Collection::of::<Service>(client, namespace, all());
    feed(Kind::Service, of_services, &direct).start::<Service>();
    let of_slices = Collection::of::<EndpointSlice>(client, namespace, all());
    feed(Kind::EndpointSlice, of_slices, &direct).start::<EndpointSlice>();
    let mut unlisted = vec![Kind::Service, Kind::EndpointSlice, Kind::IngressClass];
    if let Some(selector) = &options.namespace_selector {
        let of_namespaces = Collection::of::<Namespace>(client, None, all().labels(selector));
        feed(Kind::Namespace, of_namespaces, &direct).start::<Namespace>();
        unlisted.push(Kind::Namespace);
    }
    let of_pods = Collection::of::<Pod>(client, namespace, all());
    let pods = feed(Kind::Pod, of_pods, &direct);
    let collector = Collector {
        contents: Contents::new(
            client.clone(),
            options.clone(),
            cluster.index.clone(),
            cluster.outages.clone(),
        ),
        classes: feed(
            Kind::IngressClass,
            Collection::of::<IngressClass>(client, None, all()),
            &direct,
        ),
        pods,
        may_watch_classes: !options.f5.is_replaced,
        naming,
        plain,
        unlisted,
        start_optional: {
            let (client, options, outages) =
                (client.clone(), options.clone(), cluster.outages.clone());
            Box::new(move || {
                optional::start_all(&client, &options, |kind, collection| Feed {
                    kind,
                    collection,
                    changes: to_contents.clone(),
                    outages: outages.clone(),
                })
            })
        },
    };
    tokio::spawn(async move {
        tokio::select! {
            () = collector.run(&batches) => {}
            () = batches.closed() => {}
        }
    });
    cluster
}

/// Gathers the changes of all feeds into batches.
struct Collector {
    contents: Contents,
    classes: Feed,
    /// It starts only once an object needs Pods, since a cluster has many and they change often.
    pods: Feed,
    /// F5's chart allows listing IngressClasses, and not watching them.
    may_watch_classes: bool,
    /// Starts the feeds of the optional kinds, and gives those.
    start_optional: Box<dyn FnOnce() -> Vec<Kind> + Send>,
    /// Secrets and ConfigMaps, and the kinds that may name them.
    naming: mpsc::Receiver<(Kind, Change)>,
    /// The other kinds, and those of them that have yet to be listed.
    plain: mpsc::Receiver<(Kind, Change)>,
    unlisted: Vec<Kind>,
}

impl Collector {
    async fn run(self, batches: &mpsc::Sender<Batch>) {
        let Self {
            mut contents,
            classes,
            pods,
            may_watch_classes,
            start_optional,
            mut naming,
            mut plain,
            mut unlisted,
        } = self;
        // Until every kind is listed, events are folded into a store, which stays bounded however
        // long one kind keeps failing. The channels hold back the kinds that are done.
        let mut early = Objects::default();
        let mut take = |event| early.apply(event, &mut Changes::default());
        let required = vec![Kind::Ingress, Kind::Secret, Kind::ConfigMap];
        contents.await_lists(required, &mut naming, &mut take).await;
        // A pod may start before its roles exist. So the kinds that RBAC may withhold are asked for
        // only now, when a 403 means that they really are withheld.
        if may_watch_classes {
            classes.start_classes();
        } else {
            classes.start_polling::<IngressClass>();
        }
        contents.await_lists(start_optional(), &mut naming, &mut take).await;
        unlisted.extend((*contents.needs_pods.borrow()).then_some(Kind::Pod));
        optional::start_when::<Pod>(pods, contents.needs_pods.subscribe());
        while !unlisted.is_empty() {
            let Some((kind, change)) = plain.recv().await else { return };
            unlisted.retain(|&waiting| waiting != kind || !change.is_list());
            take(change.into_event(kind));
        }
        // Waiting for all the lists may have taken long, and an Ingress may have gained a guard meanwhile.
        contents.catch_up(&mut naming, take).await;
        if batches.send(early.into_events()).await.is_err() {
            return;
        }
        let pass_on = async {
            let mut changes = Vec::new();
            while plain.recv_many(&mut changes, 1024).await > 0 {
                let batch = changes.drain(..).map(|(kind, change)| change.into_event(kind));
                _ = batches.send(batch.collect()).await;
            }
        };
        tokio::select! {
            () = contents.follow(&mut naming, batches) => {}
            () = pass_on => {}
        }
    }
}
