//! The addresses under which the controller is reached.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Service;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::{call, has_code};
use crate::objects::workload::{Node, Pod};
use crate::objects::{Name, StatusEntry};
use crate::options::StatusOptions;

/// Labels that differ between the pods of two revisions.
const REVISION_LABELS: [&str; 3] =
    ["pod-template-hash", "controller-revision-hash", "pod-template-generation"];

/// Sorted by host name and then by address.
pub(super) async fn find(
    client: &Client,
    options: &StatusOptions,
    pod: Option<&Name>,
) -> kube::Result<Vec<StatusEntry>> {
    let mut entries = match (&options.fixed[..], &options.service, pod) {
        ([], Some(name), _) => of_service(
            call(Api::namespaced(client.clone(), name.namespace()).get(name.name())).await?,
        ),
        ([], None, Some(pod)) => of_nodes(client, pod, options.internal).await?,
        (fixed, ..) => fixed.iter().cloned().map(entry).collect(),
    };
    entries.sort();
    entries.dedup();
    Ok(entries)
}

pub(super) fn entry(text: String) -> StatusEntry {
    if text.parse::<IpAddr>().is_ok() {
        StatusEntry { hostname: None, ip: Some(text) }
    } else {
        StatusEntry { hostname: Some(text), ip: None }
    }
}

pub(super) fn of_service(service: Service) -> Vec<StatusEntry> {
    let spec = service.spec.unwrap_or_default();
    let external = spec.external_ips.unwrap_or_default().into_iter().map(entry);
    match spec.type_.as_deref() {
        Some("LoadBalancer") => {
            let given =
                service.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
            given
                .into_iter()
                .map(|given| StatusEntry { hostname: given.hostname, ip: given.ip })
                .chain(external)
                .collect()
        }
        Some("NodePort") if external.len() > 0 => external.collect(),
        Some("ExternalName") => spec.external_name.into_iter().map(entry).collect(),
        _ => spec.cluster_ip.into_iter().filter(|address| address != "None").map(entry).collect(),
    }
}

async fn of_nodes(client: &Client, pod: &Name, internal: bool) -> kube::Result<Vec<StatusEntry>> {
    let pods = replicas(client, pod).await?.into_iter().filter(Pod::is_ready);
    let mut entries = Vec::new();
    for name in pods.filter_map(|pod| pod.spec.node_name).collect::<BTreeSet<_>>() {
        let node = match call(Api::<Node>::all(client.clone()).get(&name)).await {
            Err(error) if has_code(&error, 404) => continue,
            node => node?,
        };
        let addresses = node.status.addresses;
        let has_external = addresses.iter().any(|address| address.type_ == "ExternalIP");
        let wanted = if has_external && !internal { "ExternalIP" } else { "InternalIP" };
        entries.extend(
            addresses
                .into_iter()
                .filter(|address| address.type_ == wanted)
                .map(|address| entry(address.address)),
        );
    }
    Ok(entries)
}

/// The pods with this pod's labels, itself included. Those of other revisions count, so that the
/// addresses stay whole during a rolling update.
pub(super) async fn replicas(client: &Client, pod: &Name) -> kube::Result<Vec<Pod>> {
    let api = Api::<Pod>::namespaced(client.clone(), pod.namespace());
    Ok(call(api.list(&replica_selection(client, pod).await?)).await?.items)
}

/// What selects the [`replicas`].
pub(super) async fn replica_selection(client: &Client, pod: &Name) -> kube::Result<ListParams> {
    let own = call(Api::<Pod>::namespaced(client.clone(), pod.namespace()).get(pod.name())).await?;
    let labels = own.labels().iter().filter(|(key, _)| !REVISION_LABELS.contains(&key.as_str()));
    let selector: Vec<_> = labels.map(|(key, value)| format!("{key}={value}")).collect();
    Ok(ListParams::default().labels(&selector.join(",")))
}
