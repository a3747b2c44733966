//! The Service of a Gateway. It has no selector, since our pods are in another namespace, so its
//! EndpointSlices are written here too.

use std::collections::BTreeMap;
use std::net::IpAddr;

use hawsepipe_routing::backend::md5_hex;
use k8s_openapi::api::core::v1::Service;
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::Request;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::allocations::PortKey;
use super::report::{Addresses, Condition, ServiceNeeds, without_nulls};
use crate::ServiceType;
use crate::objects::gateway::GROUP;
use crate::objects::workload::Pod;
use crate::objects::{Meta, Name};
use crate::status::{addresses, call, has_code};

const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "hawsepipe");
const GATEWAY_LABEL: &str = "gateway.networking.k8s.io/gateway-name";
const CLASS_LABEL: &str = "gateway.networking.k8s.io/gateway-class-name";
/// The longest DNS label, and the longest value of a label.
const MAX_LABEL: usize = 63;
/// The most endpoints that a slice may have.
const MAX_ENDPOINTS: usize = 1000;
/// The status codes with which the API server refuses an object as it is written.
const REFUSALS: [u16; 3] = [400, 403, 422];

/// `GATEWAY-CLASS`, as GEP-1762 asks. If that is no name for a Service, it is made one, and a digest
/// keeps it distinct.
pub(crate) fn service_name(gateway: &Name, class: &str) -> String {
    let name = format!("{}-{class}", gateway.name());
    let is_valid = name.len() <= MAX_LABEL
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.contains('.');
    if is_valid { name } else { with_digest(&name) }
}

/// The name of an object as the value of a label, which has a lower limit on its length.
fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL { name.to_owned() } else { with_digest(name) }
}

/// A DNS label made of the start of `text` and a digest of all of it.
fn with_digest(text: &str) -> String {
    let stem: String =
        text.chars().take(MAX_LABEL - 12).map(|c| if c == '.' { '-' } else { c }).collect();
    format!("gw-{stem}-{}", md5_hex(text).get(..8).unwrap_or_default())
}

/// One address of one of our pods.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PodEndpoint {
    address: IpAddr,
    node: Option<String>,
    is_ready: bool,
    is_terminating: bool,
}

impl PodEndpoint {
    pub(super) fn is_ipv4(&self) -> bool {
        self.address.is_ipv4()
    }

    /// The endpoints of those `pods` that are running, in order.
    pub(super) fn all_of(pods: &[Pod]) -> Vec<Self> {
        let of_pod = |pod: &Pod| {
            let ips = pod.status.addresses.iter().filter(|_| pod.is_running());
            let endpoint = |address| Self {
                address,
                node: pod.spec.node_name.clone(),
                is_ready: pod.is_ready(),
                is_terminating: pod.metadata.deletion_timestamp.is_some(),
            };
            ips.filter_map(|it| it.ip.parse().ok()).map(endpoint).collect::<Vec<_>>()
        };
        let mut all: Vec<_> = pods.iter().flat_map(of_pod).collect();
        // On the host's network, two pods share an address during an upgrade. The better one counts.
        all.sort_by_key(|it| (it.address, !it.is_ready, it.is_terminating));
        all.dedup_by_key(|it| it.address);
        all
    }
}

/// Writes the Service of one Gateway.
pub(super) struct Provision<'a> {
    pub(super) client: &'a Client,
    pub(super) gateway: &'a Meta,
    pub(super) needs: &'a ServiceNeeds,
}

impl Provision<'_> {
    /// Makes the Service what it should be, and gives its addresses. An error is worth another try.
    pub(super) async fn service(&self, kind: ServiceType) -> kube::Result<Addresses> {
        let gateway = &self.gateway.object.name;
        let (api, name) =
            (Api::<Service>::namespaced(self.client.clone(), gateway.namespace()), self.name());
        let existing = call(api.get_opt(&name)).await?;
        if existing.as_ref().is_some_and(|service| !belongs_to(service, gateway)) {
            let message = format!("The Service {name} exists already, and is not this Gateway's.");
            return Ok(Err(Condition::not_programmed("NoResources", message)));
        }
        // A cluster IP cannot be changed.
        let cluster_ip = self
            .needs
            .address
            .filter(|_| kind != ServiceType::LoadBalancer)
            .map(|it| it.to_string());
        let is_reusable = existing.is_some_and(|it| {
            cluster_ip.is_none() || it.spec.and_then(|spec| spec.cluster_ip) == cluster_ip
        });
        if !is_reusable {
            remove(self.client, gateway).await?;
        }
        let port = |(key, private): (PortKey, u16)| {
            let (name, protocol) = name_and_protocol(key);
            json!({"name": name, "protocol": protocol, "port": key.number, "targetPort": private})
        };
        let spec = without_nulls(json!({
            "type": kind,
            "ports": self.open_ports().into_iter().map(port).collect::<Value>(),
            "clusterIP": cluster_ip,
            "loadBalancerIP": self.needs.address.filter(|_| kind == ServiceType::LoadBalancer),
            // Otherwise kube-proxy replaces the client's address, and address lists could not work.
            "externalTrafficPolicy": (kind != ServiceType::ClusterIP).then_some("Local"),
        }));
        let metadata = self.metadata(&name, &[], Some(self.needs));
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
        let applied = call(api.patch(&name, &apply(), &Patch::Apply(service))).await;
        match applied {
            Ok(service) => Ok(addresses_of(service, self.needs.address)),
            Err(kube::Error::Api(status)) if REFUSALS.contains(&status.code) => {
                let is_about_address =
                    self.needs.address.is_some_and(|it| status.message.contains(&it.to_string()));
                let reason = if is_about_address { "AddressNotUsable" } else { "NoResources" };
                Ok(Err(Condition::not_programmed(
                    reason,
                    format!("Its Service is refused: {}", status.message),
                )))
            }
            Err(error) => Err(error),
        }
    }

    /// Lists our pods as the Service's endpoints, in one slice for each of these IP `families`: `true`
    /// stands for IPv4, and `false` for IPv6. Nothing is written unless the Service exists and is this
    /// Gateway's.
    pub(super) async fn slices(&self, pods: &[PodEndpoint], families: &[bool]) -> kube::Result<()> {
        let (service, namespace) = (self.name(), self.gateway.object.name.namespace());
        let services = Api::<Service>::namespaced(self.client.clone(), namespace);
        let existing = call(services.get_opt(&service)).await?;
        if !existing.is_some_and(|it| belongs_to(&it, &self.gateway.object.name)) {
            return Ok(());
        }
        let labels = [
            ("kubernetes.io/service-name", &*service),
            ("endpointslice.kubernetes.io/managed-by", "hawsepipe.io"),
        ];
        let port = |(key, private): (PortKey, u16)| {
            let (name, protocol) = name_and_protocol(key);
            json!({"name": name, "protocol": protocol, "port": private})
        };
        let ports: Value = self.open_ports().into_iter().map(port).collect();
        for &is_ipv4 in families {
            let family = if is_ipv4 { "IPv4" } else { "IPv6" };
            let endpoint = |it: &PodEndpoint| {
                let conditions = json!({"ready": it.is_ready && !it.is_terminating, "serving": it.is_ready, "terminating": it.is_terminating});
                json!({"addresses": [it.address], "nodeName": it.node, "conditions": conditions})
            };
            let of_family = pods.iter().filter(|it| it.address.is_ipv4() == is_ipv4);
            let name = format!("{service}-{}", family.to_ascii_lowercase());
            let endpoints: Value = of_family.take(MAX_ENDPOINTS).map(endpoint).collect();
            let slice = |infrastructure: Option<&ServiceNeeds>| {
                json!({
                    "apiVersion": "discovery.k8s.io/v1",
                    "kind": "EndpointSlice",
                    "metadata": self.metadata(&name, &labels, infrastructure),
                    "addressType": family,
                    "ports": ports,
                    "endpoints": endpoints,
                })
            };
            match self.apply_slice(&name, slice(Some(self.needs))).await {
                // A bad label or annotation of the Gateway's must not leave the endpoints stale.
                Err(kube::Error::Api(status)) if REFUSALS.contains(&status.code) => {
                    self.apply_slice(&name, slice(None)).await?;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn apply_slice(&self, name: &str, slice: Value) -> kube::Result<()> {
        let slices = slices_in(self.gateway.object.name.namespace());
        let request = slices.patch(name, &apply(), &Patch::Apply(slice));
        call(self.client.request_text(request.map_err(kube::Error::BuildRequest)?)).await?;
        Ok(())
    }

    fn name(&self) -> String {
        service_name(&self.gateway.object.name, &self.needs.class)
    }

    /// Each port of the Gateway that is open, with the private port behind it.
    fn open_ports(&self) -> BTreeMap<PortKey, u16> {
        let open = self.needs.ports.iter().filter_map(|(key, private)| Some((*key, (*private)?)));
        let mut open: BTreeMap<_, _> = open.collect();
        for &number in &self.needs.http3_ports {
            let [tcp, udp] = [false, true].map(|is_udp| PortKey { number, is_udp });
            // A UDP listener of the Gateway keeps its port.
            if let Some(&private) = open.get(&tcp).filter(|_| !self.needs.ports.contains_key(&udp))
            {
                open.insert(udp, private);
            }
        }
        open
    }

    /// The metadata of a Service or a slice, with the labels and annotations of `infrastructure`.
    fn metadata(
        &self,
        name: &str,
        more_labels: &[(&str, &str)],
        infrastructure: Option<&ServiceNeeds>,
    ) -> Value {
        let gateway = self.gateway.object.name.name();
        let (own, class) = (label_value(gateway), label_value(&self.needs.class));
        let annotations = infrastructure.map(|it| it.annotations.clone()).unwrap_or_default();
        let given = infrastructure.into_iter().flat_map(|it| &it.labels);
        let mut labels: BTreeMap<_, _> = given.map(|(key, value)| (&**key, &**value)).collect();
        labels.extend(
            [MANAGED_BY, (GATEWAY_LABEL, &own), (CLASS_LABEL, &class)]
                .iter()
                .chain(more_labels)
                .copied(),
        );
        let owner = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Gateway", "name": gateway, "uid": self.gateway.uid, "controller": true});
        json!({"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]})
    }
}

/// The name and the protocol of a port, which must be the same in a Service and in its slices.
fn name_and_protocol(key: PortKey) -> (String, String) {
    (format!("{}-{}", key.transport(), key.number), key.transport().to_ascii_uppercase())
}

fn apply() -> PatchParams {
    PatchParams::apply(MANAGED_BY.1).force()
}

fn slices_in(namespace: &str) -> Request {
    Request::new(format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"))
}

fn belongs_to(service: &Service, gateway: &Name) -> bool {
    let label = |key| service.labels().get(key).map(String::as_str);
    label(MANAGED_BY.0) == Some(MANAGED_BY.1)
        && label(GATEWAY_LABEL) == Some(&label_value(gateway.name()))
}

fn addresses_of(service: Service, wanted: Option<IpAddr>) -> Addresses {
    let all: Vec<_> =
        addresses::of_service(service).into_iter().filter_map(|it| it.ip.or(it.hostname)).collect();
    match wanted {
        _ if all.is_empty() => {
            Err(Condition::not_programmed("AddressNotAssigned", "Its Service has no address yet."))
        }
        Some(wanted) if !all.contains(&wanted.to_string()) => Err(Condition::not_programmed(
            "AddressNotUsable",
            format!("Its Service has got another address than {wanted}."),
        )),
        _ => Ok(all),
    }
}

/// Deletes the Services of a Gateway, with their slices. Garbage collection does that too, but not
/// for a Gateway that has only changed its class or its placement.
pub(super) async fn remove(client: &Client, gateway: &Name) -> kube::Result<()> {
    let services = Api::<Service>::namespaced(client.clone(), gateway.namespace());
    let selector = format!(
        "{}={},{GATEWAY_LABEL}={}",
        MANAGED_BY.0,
        MANAGED_BY.1,
        label_value(gateway.name())
    );
    let (requests, params) =
        (Request::new(services.resource_url()), kube::api::DeleteParams::default());
    for service in call(services.list(&ListParams::default().labels(&selector))).await? {
        let (name, slices) = (service.name_any(), slices_in(gateway.namespace()));
        let of_slices =
            ["ipv4", "ipv6"].map(|family| slices.delete(&format!("{name}-{family}"), &params));
        for request in of_slices.into_iter().chain([requests.delete(&name, &params)]) {
            match call(client.request_text(request.map_err(kube::Error::BuildRequest)?)).await {
                Err(error) if !has_code(&error, 404) => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_gateway_gets_a_valid_and_distinct_service_name() {
        assert_eq!(service_name(&Name::new("shop", "main"), "hawsepipe"), "main-hawsepipe");
        let long = "a".repeat(100);
        let names = ["a.b", "a-b", "1st", &long, &format!("{long}b")]
            .map(|name| service_name(&Name::new("shop", name), "c"));
        for name in &names {
            assert!(
                Name::is_valid(name) && !name.contains('.') && name.len() <= MAX_LABEL,
                "{name}"
            );
            assert!(name.starts_with(char::is_alphabetic), "{name}");
            assert_eq!(names.iter().filter(|other| *other == name).count(), 1);
        }
    }
}
