//! Reading objects once, for an audit. Nothing is written, and of a cluster's Secrets and ConfigMaps
//! only those are fetched that something names.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::manifest::{self, BadFile};
use super::{ClusterAccess, ConnectError, SourceError, files, kubeconfig, survey_resources};
use crate::inspect::audit::{Audit, AuditOptions, Snapshot};
use crate::objects::certificate::NoDefaultCertificate;
use crate::objects::workload::Pod;
use crate::objects::{Definition, Event, Kind, Lean, Name, Object, Reduce};

const PAGE: u32 = 500;
const CONCURRENT_REQUESTS: usize = 16;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Why there can be no audit.
#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    /// The source cannot be reached.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// A file is broken.
    #[error(transparent)]
    File(#[from] BadFile),
    /// The files have no object of any kind, as when the command that feeds a pipe has failed.
    #[error("{0} is empty: it has no Kubernetes objects")]
    Empty(String),
    /// The API server failed or refused.
    #[error("cannot read the cluster's {0}")]
    Api(String, #[source] Box<kube::Error>),
    /// No table can be built.
    #[error(transparent)]
    Certificate(#[from] NoDefaultCertificate),
}

impl Snapshot {
    /// The objects of a file or folder, or of standard input for `-`. An object that is not among
    /// them may still exist in the cluster, so a reference to it counts as unverified.
    ///
    /// With a `namespace`, only its objects count, and the ConfigMap `settings` wherever it is.
    pub fn of_files(
        root: &Path,
        namespace: Option<&str>,
        settings: Option<&Name>,
    ) -> Result<Self, SurveyError> {
        let is_piped = root == Path::new("-");
        let label = if is_piped { Path::new("standard input") } else { root };
        let mut files = Vec::new();
        if is_piped {
            files.push(manifest::read_from(label, Ok(io::stdin()))?);
        } else if root.is_dir() {
            let listed = files::list(root)
                .map_err(|source| SourceError::Read { path: root.to_owned(), source })?;
            for path in &listed {
                files.push(manifest::read_from(path, File::open(path))?);
            }
        } else {
            files.push(manifest::read_from(root, File::open(root))?);
        }
        if files.iter().all(|file| file.objects.is_empty() && !file.has_other_kinds) {
            return Err(SurveyError::Empty(label.display().to_string()));
        }
        let mut objects: Vec<_> = files.into_iter().flat_map(|file| file.objects).collect();
        objects
            .retain(|(name, object)| files::is_watched(object.kind(), name, namespace, settings));
        Ok(Self::of_objects(objects))
    }

    pub(crate) fn of_objects(objects: Vec<(Name, Object)>) -> Self {
        let built_in = [
            Kind::Service,
            Kind::EndpointSlice,
            Kind::Secret,
            Kind::ConfigMap,
            Kind::NamespaceLabels,
        ];
        let partial_kinds =
            built_in.into_iter().chain(Definition::all().map(|it| it.kind)).collect();
        let mut snapshot = Self { partial_kinds, is_from_files: true, ..Self::default() };
        for (name, object) in objects {
            if snapshot.has(object.kind(), &name) {
                snapshot.notes.push(format!(
                    "{:?} {name} is defined twice. The later definition is used.",
                    object.kind()
                ));
            }
            snapshot.insert(name, object);
        }
        snapshot
    }
}

/// A read-only client for `check`, `explain` and `convert`. It reaches a cluster as kubectl would.
pub struct Visit {
    client: Client,
}

impl Visit {
    /// Prepares requests in `context`, or else in the current one.
    pub fn begin(access: ClusterAccess, context: Option<&str>) -> Result<Self, ConnectError> {
        let mut config = match (access.kubeconfig.as_deref(), context) {
            _ if access.server.is_some() => return Ok(Self { client: access.connect()? }),
            (None, None) => kubeconfig::infer()?,
            (path, context) => kubeconfig::load(path, context, None)?,
        };
        (config.connect_timeout, config.read_timeout) =
            (Some(REQUEST_TIMEOUT), Some(REQUEST_TIMEOUT));
        Ok(Self {
            client: Client::try_from(config).map_err(|error| ConnectError::Client(error.into()))?,
        })
    }

    /// Reads the objects that `audit_options` select, and builds their tables.
    pub async fn audit(&self, audit_options: &AuditOptions) -> Result<Audit, SurveyError> {
        let mut snapshot = self.survey(audit_options).await?;
        let options = &audit_options.options;
        let named = options.settings.iter().chain(&options.gateway.allocations);
        let mut wanted: BTreeSet<_> = named.map(|name| (Kind::ConfigMap, name.clone())).collect();
        let mut asked = wanted.clone();
        // The settings name further ConfigMaps, and decide which Secrets may be named.
        loop {
            let answers = stream::iter(wanted).map(|(kind, name)| self.fetch(kind, name));
            let answers: Vec<_> =
                answers.buffer_unordered(CONCURRENT_REQUESTS).try_collect().await?;
            for answer in answers {
                match answer {
                    Fetched::Object(name, object) => snapshot.insert(name, object),
                    Fetched::Nothing => {}
                    Fetched::Forbidden(kind, name) => _ = snapshot.forbidden.insert((kind, name)),
                }
            }
            let audit = snapshot.audit(audit_options)?;
            wanted = audit.absent().into_iter().filter(|key| asked.insert(key.clone())).collect();
            if wanted.is_empty() {
                return Ok(audit);
            }
            snapshot = audit.snapshot;
        }
    }

    /// Lists every kind but Secrets and ConfigMaps.
    async fn survey(&self, audit_options: &AuditOptions) -> Result<Snapshot, SurveyError> {
        let (namespace, mut snapshot) =
            (audit_options.options.namespace.as_deref(), Snapshot::default());
        let all = ListParams::default();
        read(self.within::<Ingress>(namespace), &all, &mut snapshot)
            .await
            .map_err(failed::<Ingress>)?;
        if let Some(selector) = &audit_options.options.namespace_selector {
            let labelled = all.clone().labels(selector);
            read(self.all::<Namespace>(), &labelled, &mut snapshot)
                .await
                .map_err(failed::<Namespace>)?;
        }
        if permitted::<IngressClass, _>(
            read(self.all::<IngressClass>(), &all, &mut snapshot).await,
        )?
        .is_none()
        {
            snapshot.notes.push(
                "Listing IngressClasses is forbidden, so a class is matched by its name."
                    .to_owned(),
            );
            snapshot.partial_kinds.push(Kind::IngressClass);
            let controller = audit_options.options.controller_class.clone();
            let class = Object::IngressClass(crate::objects::IngressClass { controller }.into());
            snapshot.insert(Name::new("", &audit_options.options.ingress_class), class);
        }
        let services = read(self.within::<Service>(namespace), &all, &mut snapshot).await;
        snapshot
            .partial_kinds
            .extend(permitted::<Service, _>(services)?.is_none().then_some(Kind::Service));
        let slices = read(self.within::<EndpointSlice>(namespace), &all, &mut snapshot).await;
        snapshot.partial_kinds.extend(
            permitted::<EndpointSlice, _>(slices)?.is_none().then_some(Kind::EndpointSlice),
        );
        snapshot.namespace = namespace.map(str::to_owned);
        survey_resources::read(&self.client, &audit_options.options, &mut snapshot).await?;
        if snapshot.objects.need_pods() {
            let pods = read(self.within::<Pod>(namespace), &all, &mut snapshot).await;
            let note =
                "Listing Pods is forbidden, so subselectors and readiness probes are not checked.";
            snapshot.notes.extend(permitted::<Pod, _>(pods)?.is_none().then(|| note.to_owned()));
        }
        Ok(snapshot)
    }

    async fn fetch(&self, kind: Kind, name: Name) -> Result<Fetched, SurveyError> {
        // A tenant wrote the name, and it becomes part of a URL.
        if ![name.namespace(), name.name()].into_iter().all(Name::is_valid) {
            return Ok(Fetched::Nothing);
        }
        let namespace = Some(name.namespace());
        let found = if kind == Kind::Secret {
            permitted::<Secret, _>(get(self.within::<Secret>(namespace), &name).await)?
        } else {
            permitted::<ConfigMap, _>(get(self.within::<ConfigMap>(namespace), &name).await)?
        };
        Ok(match found {
            Some(Some((name, object))) => Fetched::Object(name, object),
            Some(None) => Fetched::Nothing,
            None => Fetched::Forbidden(kind, name),
        })
    }

    pub(super) fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    fn within<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
        &self,
        namespace: Option<&str>,
    ) -> Api<K> {
        namespace
            .map_or_else(|| self.all(), |namespace| Api::namespaced(self.client.clone(), namespace))
    }
}

enum Fetched {
    Object(Name, Object),
    Nothing,
    Forbidden(Kind, Name),
}

async fn read<K: Reduce>(
    api: Api<K>,
    filter: &ListParams,
    snapshot: &mut Snapshot,
) -> kube::Result<()> {
    each(api, filter, |object| {
        let (name, object) = object.into_entry();
        snapshot.apply(Event::Apply(name, object));
    })
    .await
}

/// Goes through a list. As when serving, an object that cannot be decoded counts as absent.
pub(super) async fn each<K: Resource + DeserializeOwned>(
    api: Api<K>,
    filter: &ListParams,
    mut take: impl FnMut(K),
) -> kube::Result<()> {
    let path = api.resource_url().to_owned();
    pages(&api.into_client(), &path, filter, |it| _ = it.decode().map(&mut take)).await
}

/// Goes through the list at `path`, page by page.
pub(super) async fn pages(
    client: &Client,
    path: &str,
    filter: &ListParams,
    mut take: impl FnMut(Lean),
) -> kube::Result<()> {
    #[derive(Deserialize)]
    struct Page {
        metadata: ListMeta,
        items: Option<Vec<Lean>>,
    }
    let (mut filter, requests) = (filter.clone().limit(PAGE), Request::new(path));
    loop {
        let request = requests.list(&filter).map_err(kube::Error::BuildRequest)?;
        let page: Page = client.request(request).await?;
        page.items.into_iter().flatten().for_each(&mut take);
        filter.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if filter.continue_token.is_none() {
            return Ok(());
        }
    }
}

async fn get<K: Reduce>(api: Api<K>, name: &Name) -> kube::Result<Option<(Name, Object)>> {
    let request = Request::new(api.resource_url()).get(name.name(), &GetParams::default());
    match api.into_client().request::<Lean>(request.map_err(kube::Error::BuildRequest)?).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        outcome => Ok(outcome?.decode().ok().map(K::into_entry)),
    }
}

/// `None` if the request was forbidden.
pub(super) fn permitted<K: Resource<DynamicType = ()>, T>(
    outcome: kube::Result<T>,
) -> Result<Option<T>, SurveyError> {
    match outcome {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(None),
        outcome => outcome.map(Some).map_err(failed::<K>),
    }
}

fn failed<K: Resource<DynamicType = ()>>(error: kube::Error) -> SurveyError {
    SurveyError::Api(K::plural(&()).into_owned(), error.into())
}
