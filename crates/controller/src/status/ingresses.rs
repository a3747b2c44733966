//! Keeping `status.loadBalancer` of the served Ingresses at the controller's addresses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use k8s_openapi::api::networking::v1 as api;
use k8s_openapi::api::networking::v1::{
    IngressLoadBalancerIngress, IngressLoadBalancerStatus, IngressStatus,
};
use kube::api::{GetParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::board::Board;
use super::{addresses, call, has_code};
use crate::objects::{Ingress, Lean, Name, Object, Reduce, StatusEntry};
use crate::options::StatusOptions;

/// How soon a failure, or a lack of addresses, is tried again.
const RETRY: Duration = Duration::from_secs(2);
/// The least time between two passes. It also rate-limits a conflict with another writer.
const PAUSE: Duration = Duration::from_millis(500);
const CONCURRENT_WRITES: usize = 8;

pub(super) async fn keep_up(
    client: Client,
    options: StatusOptions,
    pod: Option<Name>,
    board: Arc<Board>,
    mut leading: watch::Receiver<Option<bool>>,
) {
    if options.fixed.is_empty() && options.service.is_none() && pod.is_none() {
        return tracing::info!(
            "no status is written without --publish-service, --publish-status-address, or POD_NAME and POD_NAMESPACE"
        );
    }
    while leading.wait_for(|leads| *leads == Some(true)).await.is_ok() {
        tokio::select! {
            () = lead(&client, &options, pod.as_ref(), &board) => {},
            _ = async { leading.wait_for(|leads| *leads != Some(true)).await.is_ok() } => {}
        }
    }
}

async fn lead(client: &Client, options: &StatusOptions, pod: Option<&Name>, board: &Board) {
    let (mut entries, mut stale_at, mut is_failing) = (Vec::new(), Instant::now(), false);
    loop {
        let mut outcome = Ok(());
        if Instant::now() >= stale_at {
            outcome = addresses::find(client, options, pod).await.map(|found| {
                if entries != found {
                    entries = found;
                    board.recheck_all();
                }
            });
            stale_at = Instant::now()
                + if entries.is_empty() || outcome.is_err() { RETRY } else { options.interval };
        }
        // Finding no address usually means that no pod is ready yet, so statuses are left as they are.
        if !entries.is_empty() {
            outcome = outcome.and(write_all(client, board, &entries).await);
        }
        if let (Err(error), false) =
            (&outcome, std::mem::replace(&mut is_failing, outcome.is_err()))
        {
            tracing::warn!("cannot keep up the status of Ingresses: {error}");
        }
        tokio::time::sleep(PAUSE).await;
        if is_failing {
            tokio::time::sleep(RETRY).await;
        } else {
            _ = tokio::time::timeout_at(stale_at.into(), board.has_statuses.notified()).await;
        }
    }
}

/// Writes the statuses that are due. One that fails stays due, and does not hold up the others.
async fn write_all(client: &Client, board: &Board, entries: &[StatusEntry]) -> kube::Result<()> {
    let due = board.take_statuses().into_iter().filter(|ingress| !ingress.status.is(entries));
    let (mut writes, mut outcome) = (FuturesUnordered::new(), Ok(()));
    for ingress in due {
        if writes.len() == CONCURRENT_WRITES {
            outcome = outcome.and(writes.next().await.unwrap_or(Ok(())));
        }
        writes.push(async move {
            let outcome = write(client, &ingress, entries).await;
            outcome.inspect_err(|_| board.recheck([ingress.name.clone()]))
        });
    }
    writes.fold(outcome, async |all, one| all.and(one)).await
}

pub(super) async fn write(
    client: &Client,
    ingress: &Ingress,
    entries: &[StatusEntry],
) -> kube::Result<()> {
    let api = Api::<api::Ingress>::namespaced(client.clone(), ingress.name.namespace());
    let get = Request::new(api.resource_url()).get(ingress.name.name(), &GetParams::default());
    let latest = match call(client.request::<Lean>(get.map_err(kube::Error::BuildRequest)?)).await {
        Err(error) if has_code(&error, 404) => return Ok(()),
        latest => latest?,
    };
    let mut latest: api::Ingress = latest.decode().map_err(kube::Error::SerdeError)?;
    // It may have gone to another class by now. If it has changed, another pass follows.
    let is_same =
        matches!(latest.clone().reduce(&ingress.name), Object::Ingress(now) if *now == *ingress);
    if is_same && StatusEntry::all_of(&latest) != entries {
        let given = |entry: &StatusEntry| IngressLoadBalancerIngress {
            hostname: entry.hostname.clone(),
            ip: entry.ip.clone(),
            ports: None,
        };
        let load_balancer =
            IngressLoadBalancerStatus { ingress: Some(entries.iter().map(given).collect()) };
        latest.status = Some(IngressStatus { load_balancer: Some(load_balancer) });
        call(api.replace_status(ingress.name.name(), &PostParams::default(), &latest)).await?;
    }
    Ok(())
}

/// Empties the status of all served Ingresses at a shutdown, if this is the controller's last pod.
pub(super) async fn clear_if_last(
    client: &Client,
    options: &StatusOptions,
    pod: &Name,
    board: &Board,
) {
    let clear = async {
        let is_alone = addresses::replicas(client, pod)
            .await?
            .iter()
            .all(|fellow| fellow.name_any() == pod.name());
        if is_alone && addresses::find(client, options, Some(pod)).await?.len() <= 1 {
            board.recheck_all();
            write_all(client, board, &[]).await?;
        }
        Ok::<_, kube::Error>(())
    };
    if let Err(error) = clear.await {
        tracing::info!("the status of Ingresses is left as it is: {error}");
    }
}
