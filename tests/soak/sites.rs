//! The Services and Ingresses that carry the traffic.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use hawsepipe_harness::{
    Authority, Backend, Behaviour, Certificate, Cluster, HOST, Ingress, Network, Protocol,
    Received, Response, manifest,
};

/// How long after its death a pod's pooled connections may still be taken for alive.
const NOTICE: Duration = Duration::from_secs(1);

pub(crate) struct Sites {
    pub(crate) web: [Site; 2],
    pub(crate) grpc: Site,
    pub(crate) chat: Site,
}

/// A Service, which is served under the path of its name.
pub(crate) struct Site {
    pub(crate) name: &'static str,
    /// What it answers, unless it echoes.
    pub(crate) body: Vec<u8>,
    protocol: Protocol,
    backend: Mutex<Backend>,
    died: Mutex<Option<Instant>>,
}

impl Sites {
    pub(crate) fn create(cluster: &Cluster) -> Self {
        let sites = Self {
            web: ["red", "blue"].map(|name| Site::new(name, Protocol::Http)),
            grpc: Site::new("grpc", Protocol::Grpc),
            chat: Site::new("chat", Protocol::WebSocket),
        };
        renew_certificate(cluster);
        for site in sites.all() {
            cluster.apply(&*site.backend());
            cluster.apply(&site.ingress(0));
        }
        sites
    }

    pub(crate) fn all(&self) -> [&Site; 4] {
        [&self.web[0], &self.web[1], &self.grpc, &self.chat]
    }
}

pub(crate) fn renew_certificate(cluster: &Cluster) -> Certificate {
    let certificate = Authority::shared().issue(HOST, &[HOST]);
    cluster.apply(&manifest::tls_secret("site", &certificate));
    certificate
}

pub(crate) fn random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

impl Site {
    fn new(name: &'static str, protocol: Protocol) -> Self {
        let backend =
            Backend::reserve(Network::Cluster, name, Authority::shared().issue(name, &[name]));
        let site = Self {
            name,
            body: random_bytes(20_000),
            protocol,
            backend: backend.into(),
            died: None.into(),
        };
        site.set_pods(3, 0);
        site
    }

    pub(crate) fn backend(&self) -> MutexGuard<'_, Backend> {
        self.backend.lock().unwrap()
    }

    /// The first `dead` pods drop their connections and refuse new ones, but stay listed.
    pub(crate) fn set_pods(&self, pods: usize, dead: usize) {
        let mut died = self.died.lock().unwrap();
        let body = Some(self.body.clone());
        self.backend().configure(Behaviour {
            protocol: self.protocol,
            pods,
            dead,
            body,
            ..Behaviour::default()
        });
        if dead > 0 {
            *died = Some(Instant::now());
        }
    }

    /// Whether a pod died under a request that `began` then.
    pub(crate) fn lost_a_pod(&self, began: Instant) -> bool {
        self.died.lock().unwrap().is_some_and(|died| began < died + NOTICE)
    }

    /// A path without a backend tells its version.
    pub(crate) fn ingress(&self, version: usize) -> Ingress {
        let protocol = if self.protocol == Protocol::Grpc { "GRPC" } else { "HTTP" };
        Ingress::new(self.name)
            .annotation("backend-protocol", protocol)
            .annotation("proxy-read-timeout", &(60 + version % 60).to_string())
            .tls("site", &[HOST])
            .route(&format!("/{}", self.name), self.name)
            .route(&format!("/version/{}/{version}", self.name), "missing")
    }

    /// The request behind `response`, which must be a success and this site's.
    #[track_caller]
    pub(crate) fn claim(&self, response: &Response) -> Received {
        assert_eq!(response.status, 200, "{}: an error that a retry should have hidden", self.name);
        let request = self.backend().take_request_behind(response);
        request.unwrap_or_else(|| panic!("{}: a wrong backend: {:?}", self.name, response.headers))
    }
}
