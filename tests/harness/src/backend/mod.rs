//! Backends: Services whose pods answer by themselves and record what they get.

mod behaviour;
mod listener;
mod network;
mod programmed;
mod scripted;
mod scripted_http2;
mod server;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;

pub use self::behaviour::{Behaviour, GRPC_TRAILERS, Protocol};
pub(crate) use self::listener::Listener;
pub(crate) use self::network::Addresses;
pub use self::network::Network;
pub use self::programmed::Programmed;
pub use self::scripted::Scripted;
pub use self::scripted_http2::{Http2Call, ScriptedHttp2};
use self::server::Server;
use crate::manifest::{self, Manifest};
use crate::{Authority, Certificate, HOST, Received, Response};

/// A Service and its pods. As a [`Manifest`] it is the Service and its EndpointSlice.
pub struct Backend {
    server: Arc<Server>,
    listeners: BTreeMap<SocketAddr, Listener>,
    addresses: Addresses,
}

impl Backend {
    /// A backend with one pod, which answers each request with a description of it.
    pub fn echo(name: &str) -> Self {
        Self::start(name, Behaviour::default())
    }

    /// A backend on loopback. Its certificate, should it speak TLS, is for `name` and [`HOST`].
    pub fn start(name: &str, behaviour: Behaviour) -> Self {
        let certificate = Authority::shared().issue(name, &[name, HOST]);
        let mut backend = Self::reserve(Network::Loopback, name, certificate);
        backend.configure(behaviour);
        backend
    }

    /// A backend that has its addresses, and no pods until it is configured.
    pub fn reserve(network: Network, name: &str, certificate: Certificate) -> Self {
        let server = Arc::new(Server::new(name, certificate));
        Self { server, listeners: BTreeMap::new(), addresses: Addresses::reserve(network) }
    }

    /// Changes what it does. The proxy learns of other pods only when the backend is applied again.
    ///
    /// The first pods stay when their number changes. One that is no longer listed still answers,
    /// so that a request that is wrongly sent there shows.
    pub fn configure(&mut self, behaviour: Behaviour) {
        let pods = self.addresses.pods(behaviour.pods);
        let (dead, live) = pods.split_at(behaviour.dead);
        let service = self.addresses.service_sockets(behaviour.port);
        self.server.configure(behaviour, live.to_vec());
        self.listeners.retain(|address, _| {
            !(dead.contains(address) || (live.is_empty() && service.contains(address)))
        });
        for &pod in live {
            self.listen(pod, Some(pod));
        }
        if !live.is_empty() {
            for address in service {
                self.listen(address, None);
            }
        }
    }

    /// The listed pods, dead ones first.
    pub fn pods(&self) -> Vec<SocketAddr> {
        self.addresses.pods(self.server.behaviour().pods)
    }

    /// Its cluster IP, with a port that can be listened on without privileges.
    pub fn service_address(&self) -> SocketAddr {
        self.addresses.service()
    }

    /// The certificate that it shows if it speaks TLS.
    pub fn certificate(&self) -> &Certificate {
        &self.server.certificate
    }

    /// Every request whose head has come, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.server.requests().clone()
    }

    /// The latest request.
    #[track_caller]
    pub fn last_request(&self) -> Received {
        let last = self.server.requests().last().cloned();
        last.expect("a request at the backend")
    }

    /// The request that `response` answers, if the answer is this backend's.
    pub fn request_behind(&self, response: &Response) -> Option<Received> {
        self.server.request_behind(response)
    }

    /// As [`request_behind`](Self::request_behind), and frees the recorded request, for long runs.
    pub fn take_request_behind(&self, response: &Response) -> Option<Received> {
        let index = self.server.request_index(response)?;
        self.server.requests().get_mut(index).map(std::mem::take)
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.server.connections.load(Ordering::Relaxed)
    }

    fn listen(&mut self, address: SocketAddr, pod: Option<SocketAddr>) {
        let server = Arc::clone(&self.server);
        let serve = move |socket| server.serve(socket, pod);
        self.listeners.entry(address).or_insert_with(|| Listener::start(address, serve));
    }
}

impl Manifest for Backend {
    fn objects(&self) -> Vec<Value> {
        let (name, cluster_ip) = (&self.server.name, self.service_address().ip());
        vec![
            manifest::service(name, Some(cluster_ip), self.server.behaviour().port),
            manifest::endpoint_slice(name, &self.pods()),
        ]
    }
}
