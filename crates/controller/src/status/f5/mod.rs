//! Writing the status of the objects of F5's front end.
//!
//! F5's chart grants `update` on statuses and not `patch`, so each write replaces a status that was
//! just read.

mod companions;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::Service;
use kube::api::{GetParams, PostParams};
use kube::core::Request;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::board::Board;
use super::{addresses, call, has_code, ingresses};
use crate::objects::{AnyResource, Definition, Kind, Lean, Name, Object, StatusEntry};
use crate::options::Publishing;

/// How soon a failure is tried again.
const RETRY: Duration = Duration::from_secs(2);
/// How often the controller's own Service is read.
const SERVICE_INTERVAL: Duration = Duration::from_secs(5);
/// The least time between two passes. It also rate-limits a conflict with another writer.
const PAUSE: Duration = Duration::from_millis(250);
const CONCURRENT_WRITES: usize = 8;

/// What became of an object, in F5's words.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct F5Status {
    pub(crate) state: State,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    pub(crate) is_served: bool,
    /// The VirtualServer of a VirtualServerRoute.
    pub(crate) referenced_by: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) enum State {
    Valid,
    Warning,
    Invalid,
}

/// The addresses and ports at which clients reach the controller.
#[derive(Debug, Default, PartialEq)]
struct Reach {
    entries: Vec<StatusEntry>,
    /// The ports of its Service, such as `[80,443]`.
    ports: String,
}

pub(super) async fn keep_up(
    client: Client,
    options: Publishing,
    board: Arc<Board>,
    mut leading: watch::Receiver<Option<bool>>,
) {
    while leading.wait_for(|leads| *leads == Some(true)).await.is_ok() {
        tokio::select! {
            () = lead(&client, &options, &board) => {},
            _ = async { leading.wait_for(|leads| *leads != Some(true)).await.is_ok() } => {}
        }
    }
}

async fn lead(client: &Client, options: &Publishing, board: &Board) {
    // No request goes to the API server until one of F5's objects exists.
    while !board.recheck_f5() {
        board.has_f5_statuses.notified().await;
    }
    let interval = options.status.as_ref().map_or(SERVICE_INTERVAL, |status| status.interval);
    let (mut reach, mut stale_at, mut is_failing) = (None, Instant::now(), false);
    loop {
        let mut outcome = Ok(());
        if Instant::now() >= stale_at {
            outcome = find(client, options, board.f5_address()).await.map(|found| {
                if reach.as_ref() != Some(&found) {
                    board.recheck_f5();
                }
                reach = Some(found);
            });
            let is_known = reach.as_ref().is_some_and(|it: &Reach| !it.entries.is_empty());
            stale_at = Instant::now() + if is_known { interval } else { SERVICE_INTERVAL };
        }
        let (unknown, due) = (Reach::default(), board.take_f5_statuses());
        let known = reach.as_ref().unwrap_or(&unknown);
        let writes = stream::iter(due).map(|(about, object, status)| async move {
            write(client, options, &object, &status, known)
                .await
                .inspect_err(|_| board.retry_f5(about))
        });
        outcome = writes
            .buffer_unordered(CONCURRENT_WRITES)
            .fold(outcome, async |all, one| all.and(one))
            .await;
        if let (Err(error), false) =
            (&outcome, std::mem::replace(&mut is_failing, outcome.is_err()))
        {
            tracing::warn!("cannot keep up the status of F5's objects: {error}");
        }
        tokio::time::sleep(if is_failing { RETRY } else { PAUSE }).await;
        _ = tokio::time::timeout_at(stale_at.into(), board.has_f5_statuses.notified()).await;
    }
}

/// `fixed` is the setting `external-status-address`.
async fn find(client: &Client, options: &Publishing, fixed: Option<String>) -> kube::Result<Reach> {
    let mut reach = Reach::default();
    if let Some(name) = &options.external_service {
        let api = Api::<Service>::namespaced(client.clone(), name.namespace());
        let service = call(api.get_opt(name.name())).await?.unwrap_or_default();
        let (spec, status) = (
            service.spec.unwrap_or_default(),
            service.status.and_then(|it| it.load_balancer?.ingress),
        );
        let ports: Vec<_> = spec.ports.iter().flatten().map(|it| it.port.to_string()).collect();
        reach.ports = format!("[{}]", ports.join(","));
        let balancers = status.into_iter().flatten().filter_map(|it| it.ip.or(it.hostname));
        reach.entries = balancers
            .chain(spec.external_ips.into_iter().flatten())
            .map(addresses::entry)
            .collect();
        reach.entries.sort();
        reach.entries.dedup();
    } else if let Some(status) = &options.status {
        reach.entries = addresses::find(client, status, options.pod.as_ref()).await?;
    }
    reach.entries = fixed.map_or(reach.entries, |fixed| vec![addresses::entry(fixed)]);
    Ok(reach)
}

async fn write(
    client: &Client,
    options: &Publishing,
    object: &Object,
    status: &F5Status,
    reach: &Reach,
) -> kube::Result<()> {
    match object {
        Object::Ingress(ingress) => {
            let entries = if status.is_served { &reach.entries[..] } else { &[] };
            // No address is more likely a load balancer that is not ready yet than one that is gone.
            let is_due = options.writes_f5_ingresses
                && !ingress.status.is(entries)
                && !(status.is_served && entries.is_empty());
            if is_due { ingresses::write(client, ingress, entries).await } else { Ok(()) }
        }
        Object::Resource(resource) if resource.meta().object.kind != Kind::GlobalConfiguration => {
            let written = write_resource(client, &**resource, status, reach).await;
            if status.is_served {
                written.and(companions::keep(client, &**resource, &reach.entries).await)
            } else {
                written
            }
        }
        _ => Ok(()),
    }
}

async fn write_resource(
    client: &Client,
    resource: &dyn AnyResource,
    status: &F5Status,
    reach: &Reach,
) -> kube::Result<()> {
    let meta = resource.meta();
    let (name, wanted) = (&meta.object.name, as_json(meta.object.kind, status, reach));
    let Some(definition) =
        Definition::of(meta.object.kind).filter(|_| meta.observed.read().1 != wanted)
    else {
        return Ok(());
    };
    let requests = Request::new(definition.path(meta.api_version, Some(name.namespace())));
    let Some(mut latest) = get(client, &requests, name.name()).await? else { return Ok(()) };
    // If the spec has changed meanwhile, the next build reports on the new version.
    let is_same =
        latest.pointer("/metadata/generation").and_then(Value::as_i64) == Some(meta.generation);
    let Some(fields) = latest.as_object_mut().filter(|_| is_same) else { return Ok(()) };
    fields.insert("status".into(), wanted);
    let request = requests.replace_subresource(
        "status",
        name.name(),
        &PostParams::default(),
        latest.to_string().into(),
    );
    call(client.request_text(request.map_err(kube::Error::BuildRequest)?)).await.map(drop)
}

async fn get(client: &Client, requests: &Request, name: &str) -> kube::Result<Option<Value>> {
    let request = requests.get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
    match call(client.request::<Lean>(request)).await {
        Err(error) if has_code(&error, 404) => Ok(None),
        found => found.map(|object| Some(object.into_value())),
    }
}

fn as_json(kind: Kind, status: &F5Status, reach: &Reach) -> Value {
    let endpoint = |entry: &StatusEntry| match &entry.ip {
        Some(ip) => json!({"ip": ip, "ports": reach.ports}),
        None => json!({"hostname": entry.hostname, "ports": reach.ports}),
    };
    let has_endpoints =
        matches!(kind, Kind::VirtualServer | Kind::VirtualServerRoute) && !reach.entries.is_empty();
    let referrer = status.referenced_by.as_ref().map_or("", Name::as_str);
    let fields = [
        Some(("state", json!(status.state))),
        Some(("reason", json!(status.reason))),
        Some(("message", json!(status.message))),
        has_endpoints.then(|| ("externalEndpoints", reach.entries.iter().map(endpoint).collect())),
        (kind == Kind::VirtualServerRoute).then(|| ("referencedBy", json!(referrer))),
    ];
    fields.into_iter().flatten().collect()
}
