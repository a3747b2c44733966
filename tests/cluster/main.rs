//! hawsepipe against a real etcd and kube-apiserver. `tests/cluster/run` runs these.

#![allow(clippy::indexing_slicing, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod churn;
mod events;
mod f5;
mod gateways;
mod history;
mod leader;
mod node;
mod outages;
mod replicas;
mod serving;
mod status;
mod switching;
mod tenants;
mod tools;
mod topology;
mod webhook;
mod wildcard;

use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, Cluster, HOST, Network, Request, eventually, manifest,
};

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");
const CONTROLLER: &str = "k8s.io/ingress-nginx";

/// A cluster with the IngressClass `nginx`.
fn cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.apply(&manifest::ingress_class("nginx", CONTROLLER));
    cluster
}

/// A backend with pods in the cluster's range.
fn backend(name: &str, behaviour: Behaviour) -> Backend {
    let certificate = Authority::shared().issue(name, &[name]);
    let mut backend = Backend::reserve(Network::Cluster, name, certificate);
    backend.configure(behaviour);
    backend
}

fn secure_request() -> Request {
    Request::get(&format!("https://{HOST}/"))
}

#[track_caller]
fn wait_for_status(client: &Client, path: &str, status: u16) {
    let answers = || client.send(&Request::get(path)).status == status;
    eventually(&format!("{path} answers {status}"), answers);
}

#[track_caller]
fn wait_for_backend(client: &Client, request: &Request, backend: &Backend) {
    let answers = || backend.request_behind(&client.send(request)).is_some();
    eventually(&format!("the right backend answers {request:?}"), answers);
}
