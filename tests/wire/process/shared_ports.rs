//! With `--share-ports`, one process takes over from another and no client notices.

use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use hawsepipe_harness::{
    Backend, Client, FreePort, Ingress, Launcher, Proxy, Request, WAIT_LIMIT, WebhookFiles,
    despite_stalls, eventually, manifest,
};
use serde_json::json;

use crate::wire::{https, site};

/// Settings that cannot be applied, with which a process never gets its first table.
pub(crate) const UNUSABLE: (&str, &str) = ("whitelist-source-range", "nowhere");
/// Keeps the clients from using up the machine's ports.
const PACE: Duration = Duration::from_millis(5);

/// The ports that several processes share.
struct Node {
    app: Backend,
    files: WebhookFiles,
    http: FreePort,
    https: FreePort,
    health: FreePort,
    webhook: FreePort,
    stream: FreePort,
}

impl Node {
    fn new() -> Self {
        let [http, https, health, webhook, stream] = [(); 5].map(|()| FreePort::reserve());
        let (app, files) = (Backend::echo("app"), WebhookFiles::create());
        Self { app, files, http, https, health, webhook, stream }
    }

    fn launcher(&self) -> Launcher {
        site(&[("bind-address", &FreePort::ADDRESS.to_string())])
            .with(&self.app)
            .with(&manifest::config_map("tcp", [(self.stream.number(), "default/app:80")]))
            .flags(&self.files.flags())
            .flags(&[
                "--share-ports".to_owned(),
                "--tcp-services-configmap=default/tcp".to_owned(),
                format!("--http-port={}", self.http.number()),
                format!("--https-port={}", self.https.number()),
                format!("--healthz-host={}", FreePort::ADDRESS),
                format!("--healthz-port={}", self.health.number()),
                format!("--validating-webhook={}", self.webhook.address()),
            ])
    }

    fn start(&self) -> Proxy {
        let proxy = self.launcher().start();
        proxy.process.listener("webhook");
        proxy
    }

    /// A request for each port, to which the answer is 200.
    fn requests(&self) -> [(SocketAddr, Request); 5] {
        let review = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": {
                "uid": "1",
                "kind": {"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"},
                "object": manifest::in_namespace("default", &Ingress::new("web"))[0],
            },
        });
        [
            (self.http.address(), Request::post("/", "order")),
            (self.https.address(), Request::get(&https("/"))),
            (self.health.address(), Request::get("/healthz")),
            (self.webhook.address(), Request::post("https://127.0.0.1/", review.to_string())),
            (self.stream.address(), Request::get("/")),
        ]
    }

    /// Runs `changes` while each port gets one new connection after another, none of which may fail.
    /// The process that they return outlives the clients.
    fn under_load(&self, changes: impl FnOnce() -> Proxy) {
        let (is_done, deadline) = (&AtomicBool::new(false), Instant::now() + WAIT_LIMIT * 3);
        let _survivor = thread::scope(|scope| {
            for (address, request) in self.requests() {
                scope.spawn(move || {
                    while !is_done.load(Relaxed) && Instant::now() < deadline {
                        assert_eq!(Client::at(address).send(&request).status, 200, "{address}");
                        thread::sleep(PACE);
                    }
                });
            }
            let survivor = changes();
            is_done.store(true, Relaxed);
            survivor
        });
    }
}

/// Stops a process once it has its share of the traffic.
fn retire(mut proxy: Proxy) {
    proxy.process.stdout.wait_for("POST");
    proxy.process.terminate();
    assert_eq!(proxy.process.wait_for_exit().code(), Some(0));
}

#[test]
fn generations_follow_each_other_and_one_is_rolled_back_without_a_failure() {
    despite_stalls(|| {
        let node = Node::new();
        let first = node.start();
        node.under_load(|| {
            let second = node.start();
            retire(first);
            retire(node.start());
            let fourth = node.start();
            retire(second);
            fourth.process.stdout.wait_for("POST");
            fourth
        });
    });
}

#[test]
fn process_without_a_table_takes_no_client_from_one_that_serves() {
    let node = Node::new();
    let _serving = node.start();
    let waiting = node.launcher().setting(UNUSABLE.0, UNUSABLE.1).start_unready();
    waiting.process.stderr.wait_for(UNUSABLE.0);
    for (address, request) in node.requests() {
        for _ in 0..20 {
            assert_eq!(Client::at(address).send(&request).status, 200, "{address}");
        }
    }
}

#[test]
fn last_process_closes_its_health_port_and_serves_on_for_the_grace_period() {
    let node = Node::new();
    let proxy = node.launcher().flag("--shutdown-grace-period=300").start();
    proxy.process.terminate();
    eventually("the health port closes", || TcpStream::connect(node.health.address()).is_err());
    assert_eq!(proxy.get("/").status, 200);
}

#[test]
fn taken_port_is_an_error_unless_both_processes_share_it() {
    for (first, second) in [("true", "false"), ("false", "true")] {
        let node = Node::new();
        let _holder = node.launcher().flag(&format!("--share-ports={first}")).start();
        let latecomer = || node.launcher().flag(&format!("--share-ports={second}"));
        let (status, log) = latecomer().run_to_exit();
        assert_eq!(status.code(), Some(1));
        log.wait_for(&format!("cannot listen on --healthz-port {}", node.health.number()));

        let others = ["--healthz-port=0", "--validating-webhook="];
        let (status, log) = latecomer().flags(&others).run_to_exit();
        assert_eq!(status.code(), Some(1));
        log.wait_for(&format!("cannot listen on {}: Address already in use", node.http.address()));
    }
}
