//! Finding the zone of the node that this pod runs on.

use std::env;
use std::time::Duration;

use kube::{Api, Client, ResourceExt};

use crate::objects::workload::{Node, Pod};

const LABEL: &str = "topology.kubernetes.io/zone";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_secs(2);

/// Asks until the API server has answered. Nothing could be served before that anyway.
pub(super) async fn find(client: &Client) -> Option<String> {
    let zone = loop {
        match tokio::time::timeout(REQUEST_TIMEOUT, ask(client)).await {
            Ok(Ok(zone)) => break zone,
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 403 | 404) => break None,
            Ok(Err(error)) => tracing::warn!("cannot read this pod's node: {error}"),
            Err(_) => tracing::warn!("cannot read this pod's node: no answer"),
        }
        tokio::time::sleep(PAUSE).await;
    };
    if zone.is_none() {
        tracing::warn!(
            "found no {LABEL} for the pod in POD_NAMESPACE and POD_NAME; zone hints are ignored"
        );
    }
    zone
}

async fn ask(client: &Client) -> kube::Result<Option<String>> {
    let (Ok(namespace), Ok(name)) = (env::var("POD_NAMESPACE"), env::var("POD_NAME")) else {
        return Ok(None);
    };
    let pod = Api::<Pod>::namespaced(client.clone(), &namespace).get(&name).await?;
    let Some(node) = pod.spec.node_name else { return Ok(None) };
    Ok(Api::<Node>::all(client.clone()).get_metadata(&node).await?.labels().get(LABEL).cloned())
}
