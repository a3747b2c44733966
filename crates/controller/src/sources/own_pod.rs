//! Reading the pod that this process runs in.

use std::time::Duration;

use kube::Api;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::ClusterAccess;
use crate::objects::Name;
use crate::objects::workload::Pod;

const ATTEMPTS: usize = 3;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether a container of `pod` declares the port `number` under `name`; `None` if the API server
/// does not answer. Serving waits for this, so it takes three seconds at most.
pub async fn declares_port(
    access: ClusterAccess,
    pod: &Name,
    name: &str,
    number: u16,
) -> Option<bool> {
    let api = Api::<Pod>::namespaced(access.connect().ok()?, pod.namespace());
    for _ in 0..ATTEMPTS {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        match timeout_at(deadline, api.get(pod.name())).await {
            Ok(Ok(pod)) => {
                let containers = pod.spec.containers.into_iter();
                let mut ports = containers.filter_map(|container| container.ports).flatten();
                return Some(ports.any(|port| {
                    port.name.as_deref() == Some(name) && port.container_port == i32::from(number)
                }));
            }
            // ingress-nginx's chart lets a pod read itself, so this is another kind of installation.
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 403 | 404) => {
                return Some(false);
            }
            Ok(Err(_)) | Err(_) => sleep_until(deadline).await,
        }
    }
    None
}
