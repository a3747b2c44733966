//! The calls that read objects from the API server, each under a deadline.
//!
//! An object is reduced as soon as it is parsed, and one that cannot be decoded costs only itself.

use std::error::Error;
use std::marker::PhantomData;
use std::time::Duration;

use futures_util::Stream;
use kube::api::{GetParams, ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::core::{Request, request};
use kube::{Client, Resource};
use serde::{Deserialize, Deserializer};

use crate::objects::{Lean, Name, Object, Reduce};

/// The API server gives up on a page of a list after a minute.
const PAGE_TIMEOUT: Duration = Duration::from_secs(70);
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Pages are sized by the one before, to have about this many bytes.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE: u32 = 50;
const MAX_PAGE: u32 = 1000;

/// Why a call failed. No variant quotes an object.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{code} {message}")]
    Refused { code: u16, message: String },
    #[error("{0}")]
    Client(String),
    #[error(transparent)]
    Request(#[from] request::Error),
    #[error("the API server's answer cannot be decoded")]
    Undecodable,
    #[error("the API server does not answer")]
    TimedOut,
    #[error("the watch was cut short")]
    Ended,
}

impl Failure {
    pub(super) fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Refused { code: given, .. } if *given == code)
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::SerdeError(_) => Self::Undecodable,
            kube::Error::Api(status) => {
                Self::Refused { code: status.code, message: status.message.trim().to_owned() }
            }
            // Only the root cause tells a refused connection from a bad certificate.
            error => {
                let causes = std::iter::successors(error.source(), |&cause| cause.source());
                Self::Client(causes.last().unwrap_or(&error).to_string())
            }
        }
    }
}

/// Runs `call`, and fails if it takes longer than `limit`.
pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    Ok(tokio::time::timeout(limit, call).await.or(Err(Failure::TimedOut))??)
}

/// One version of an object.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) name: Name,
    pub(super) version: String,
    /// `None` if it cannot be decoded, or was not asked for.
    pub(super) object: Option<Object>,
}

/// What is kept of each object.
pub(super) trait Keep: Clone + Send + Sync + 'static {
    /// The API server need send no more than the `metadata`.
    const IS_NAME_ONLY: bool;

    fn keep(object: Lean, name: &Name) -> Option<Object>;
}

impl<K: Reduce + Clone + Send + Sync + 'static> Keep for K {
    const IS_NAME_ONLY: bool = false;

    fn keep(object: Lean, name: &Name) -> Option<Object> {
        let object = object.decode::<K>().ok();
        if object.is_none() {
            tracing::error!("{name}: this {} cannot be decoded; it counts as absent", K::kind(&()));
        }
        Some(object?.reduce(name))
    }
}

/// Keeps the name and the version alone.
#[derive(Clone)]
pub(super) struct Names;

impl Keep for Names {
    const IS_NAME_ONLY: bool = true;

    fn keep(_: Lean, _: &Name) -> Option<Object> {
        None
    }
}

/// An [`Entry`] that is deserialised as `K` keeps it.
#[derive(Clone)]
pub(super) struct Decoded<K>(pub(super) Entry, pub(super) PhantomData<K>);

impl<'de, K: Keep> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Lean::deserialize(deserializer)?;
        let name = Name::new(object.metadata("namespace"), object.metadata("name"));
        let version = object.metadata("resourceVersion").to_owned();
        Ok(Self(Entry { object: K::keep(object, &name), name, version }, PhantomData))
    }
}

#[derive(Deserialize)]
#[serde(bound = "K: Keep")]
struct Page<K> {
    metadata: Position,
    items: Option<Vec<Decoded<K>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: Option<String>,
}

/// Some objects of one kind.
#[derive(Clone)]
pub(super) struct Collection {
    client: Client,
    path: String,
    selection: ListParams,
}

impl Collection {
    pub(super) fn of<K: Resource<DynamicType = ()>>(
        client: &Client,
        namespace: Option<&str>,
        selection: ListParams,
    ) -> Self {
        Self::at(client, K::url_path(&(), namespace), selection)
    }

    /// The objects at this URL path.
    pub(super) fn at(client: &Client, path: String, selection: ListParams) -> Self {
        Self { client: client.clone(), path, selection }
    }

    pub(super) fn plural(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Hands each object to `take`, and gives the version of the list.
    pub(super) async fn list<K: Keep>(
        &self,
        mut take: impl FnMut(Entry),
    ) -> Result<String, Failure> {
        let mut params = self.selection.clone().limit(FIRST_PAGE);
        loop {
            let (Page { metadata, items }, bytes) = self.page::<K>(&params, PAGE_TIMEOUT).await?;
            let items = items.unwrap_or_default();
            let fitting = u32::try_from(PAGE_BYTES * items.len() / bytes.max(1));
            params.limit = Some(fitting.unwrap_or(MAX_PAGE).clamp(10, MAX_PAGE));
            for item in items {
                take(item.0);
            }
            params.continue_token = metadata.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(metadata.resource_version);
            }
        }
    }

    /// One object, at `version` or later, which the API server has in its cache. It is listed,
    /// because ingress-nginx's roles allow no `get` of a Secret or a ConfigMap.
    pub(super) async fn fetch<K: Keep>(
        &self,
        name: &Name,
        version: &str,
    ) -> Result<Option<Entry>, Failure> {
        let params = ListParams::default().fields(&format!("metadata.name={}", name.name()));
        let params = params.at(version).matching(VersionMatch::NotOlderThan);
        let (page, _) = self.page::<K>(&params, REQUEST_TIMEOUT).await?;
        Ok(page.items.unwrap_or_default().pop().map(|item| item.0))
    }

    /// One object as it is now.
    pub(super) async fn get<K: Keep>(&self, name: &Name) -> Result<Option<Entry>, Failure> {
        let request = Request::new(&self.path).get(name.name(), &GetParams::default())?;
        match within(REQUEST_TIMEOUT, self.client.request::<Decoded<K>>(request)).await {
            Err(failure) if failure.has_code(404) => Ok(None),
            outcome => Ok(Some(outcome?.0)),
        }
    }

    /// The version that a list would have now.
    pub(super) async fn version(&self) -> Result<String, Failure> {
        let (page, _) =
            self.page::<Names>(&ListParams::default().limit(1), REQUEST_TIMEOUT).await?;
        Ok(page.metadata.resource_version)
    }

    pub(super) async fn watch<K: Keep>(
        &self,
        version: &str,
        seconds: u32,
    ) -> Result<impl Stream<Item = kube::Result<WatchEvent<Decoded<K>>>> + use<K>, Failure> {
        let params = WatchParams {
            label_selector: self.selection.label_selector.clone(),
            field_selector: self.selection.field_selector.clone(),
            ..WatchParams::default().timeout(seconds)
        };
        let ask = if K::IS_NAME_ONLY { Request::watch_metadata } else { Request::watch };
        let request = ask(&Request::new(&self.path), &params, version)?;
        within(REQUEST_TIMEOUT, self.client.request_events(request)).await
    }

    /// Fetches one page of a list, and gives it with its size in bytes.
    async fn page<K: Keep>(
        &self,
        params: &ListParams,
        timeout: Duration,
    ) -> Result<(Page<K>, usize), Failure> {
        let ask = if K::IS_NAME_ONLY { Request::list_metadata } else { Request::list };
        let request = ask(&Request::new(&self.path), params)?;
        let text = within(timeout, self.client.request_text(request)).await?;
        Ok((serde_json::from_str(&text).or(Err(Failure::Undecodable))?, text.len()))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Service;

    use super::*;

    #[test]
    fn faults_an_undecodable_object_costs_only_itself() {
        let text = r#"{"metadata": {"resourceVersion": "7"}, "items": [
            {"metadata": {"namespace": "a", "name": "bad"}, "spec": {"ports": 80}},
            {"metadata": {"namespace": "a", "name": "good"}, "spec": {"ports": [{"port": 80}]}}
        ]}"#;
        let items = serde_json::from_str::<Page<Service>>(text).unwrap().items.unwrap();
        let kept: Vec<_> =
            items.iter().map(|it| (it.0.name.as_str(), it.0.object.is_some())).collect();
        assert_eq!(kept, [("a/bad", false), ("a/good", true)]);
    }
}
