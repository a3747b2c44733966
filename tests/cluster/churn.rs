//! Nothing reloads: no change fails a request or drops a connection.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, Cluster, HOST, Ingress, Manifest, Metrics, Process,
    Protocol, Request, Rule, eventually, holds_within, manifest,
};
use serde_json::json;

use crate::{BINARY, backend, cluster, secure_request, wait_for_status};

const CHANGES: usize = 200;
const LONGEST_RUN: Duration = Duration::from_mins(2);
/// Leaves a small machine enough time for the API server.
const PAUSE_BETWEEN_REQUESTS: Duration = Duration::from_millis(2);

#[test]
#[ignore = "needs tests/cluster/run"]
fn two_hundred_changes_under_load_fail_no_request_and_drop_no_connection() {
    let cluster = cluster();
    let mut app = backend("app", pods(2));
    cluster.apply(&manifest::settings([("keep-alive-requests", "100000000")]));
    cluster.apply(&app);
    cluster.apply(&site(0));
    let process = cluster.launch(BINARY, &[]);
    let client = Client::of(&process);

    // Each connection is opened once, so one that is dropped fails its next request.
    let (plain, secure) = (Request::post("/", "hello"), secure_request());
    let mut tcp = client.connect();
    let mut tls = client.connect_for(&secure).unwrap();
    let http2 = client.connect_http2_for(&secure).unwrap();
    let (_, mut websocket) = client.open_websocket(&Request::websocket("/")).unwrap();

    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let loads = [
            scope.spawn(|| repeat_until(&done, || assert_eq!(tcp.exchange(&plain).status, 200))),
            scope.spawn(|| repeat_until(&done, || assert_eq!(tls.exchange(&secure).status, 200))),
            scope.spawn(|| repeat_until(&done, || assert_eq!(http2.exchange(&secure).status, 200))),
            scope.spawn(|| repeat_until(&done, || websocket.echo_message("ping").unwrap())),
        ];
        let changes = scope.spawn(|| {
            for number in 1..=CHANGES {
                match number % 3 {
                    0 => change_ingress(&cluster, &client, number),
                    1 => change_endpoints(&cluster, &client, &mut app),
                    _ => change_certificate(&cluster, &client),
                }
            }
        });
        let outcome = changes.join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        for load in loads {
            let rounds = load.join().unwrap();
            assert!(rounds >= CHANGES / 2, "{rounds} requests are too few to be a load");
        }
    });
}

/// Repeats `work` until `done`, and then once more. Returns how often it ran.
fn repeat_until(done: &AtomicBool, mut work: impl FnMut()) -> usize {
    let start = Instant::now();
    let mut rounds = 1;
    while !done.load(Ordering::Relaxed) {
        assert!(start.elapsed() < LONGEST_RUN, "the changes take too long");
        work();
        rounds += 1;
        thread::sleep(PAUSE_BETWEEN_REQUESTS);
    }
    work();
    rounds
}

fn pods(count: usize) -> Behaviour {
    Behaviour { protocol: Protocol::WebSocket, pods: count, ..Behaviour::default() }
}

/// The Ingress that carries the load, with a path without a backend that tells its version.
fn site(version: usize) -> Ingress {
    let ingress = Ingress::new("web").tls("site", &[HOST]).annotation("ssl-redirect", "false");
    ingress.route("/", "app").route(&format!("/version/{version}"), "missing")
}

// Each change waits until it shows, so that none is merged with the next.

fn change_ingress(cluster: &Cluster, client: &Client, version: usize) {
    cluster.apply(&site(version));
    wait_for_status(client, &format!("/version/{version}"), 503);
}

fn change_endpoints(cluster: &Cluster, client: &Client, app: &mut Backend) {
    let count = if app.pods().len() == 2 { 3 } else { 2 };
    app.configure(pods(count));
    cluster.apply(app);
    let mut connection = client.connect();
    eventually("the pods that answer are those listed", || {
        let pod = |_| app.request_behind(&connection.exchange(&Request::get("/"))).unwrap().pod;
        let mut answering: Vec<_> = (0..12).filter_map(pod).collect();
        answering.sort();
        answering.dedup();
        answering == app.pods()
    });
}

fn change_certificate(cluster: &Cluster, client: &Client) {
    let certificate = Authority::shared().issue(HOST, &[HOST]);
    cluster.apply(&manifest::tls_secret("site", &certificate));
    eventually("the new certificate is served", || {
        client.send(&secure_request()).certificate.unwrap() == certificate.der
    });
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn endpoint_churn_among_5000_ingresses_builds_nothing_and_disturbs_no_client() {
    const ROUNDS: usize = 8;
    let (cluster, mut app) = (cluster(), backend("app", pods(2)));
    cluster.apply(&app);
    cluster.create_many((0..5000).map(|number| {
        let rule = Rule { host: format!("{number}.example.test"), ..Rule::default() };
        Ingress::new(&format!("site-{number}")).rule(rule).objects().remove(0)
    }));
    let route = |name: &str| Ingress::new(name).route(&format!("/{name}"), "app");
    let sticky = route("sticky").annotation("affinity", "cookie");
    cluster.apply(&vec![
        Ingress::new("web"),
        sticky.annotation("affinity-mode", "persistent"),
        route("limited").annotation("limit-rpm", "1").annotation("limit-burst-multiplier", "1"),
    ]);
    let process = cluster.launch(BINARY, &["--disable-sync-events", "--enable-metrics"]);
    let health = Client::at(process.listener("healthz"));
    assert!(holds_within(LONGEST_RUN, || health.send(&Request::get("/healthz")).status == 200));
    let client = Client::of(&process);

    let (mut connection, began, mut admitted) = (client.connect(), Instant::now(), 0);
    let (_, mut websocket) = client.open_websocket(&Request::websocket("/")).unwrap();
    let first = connection.exchange(&Request::get("/sticky"));
    let cookie = first.headers.get("Set-Cookie").unwrap().split(';').next().unwrap();
    let mut sizes = Vec::new();
    for _ in 0..ROUNDS {
        // Only the last of a burst is waited for.
        let burst = (0..100).map(|number| {
            let mut slice = app.objects().remove(1);
            let address = json!({"addresses": [format!("10.244.9.{number}")]});
            slice["endpoints"].as_array_mut().unwrap().push(address);
            slice
        });
        cluster.replace_many(burst);
        change_endpoints(&cluster, &client, &mut app);
        websocket.echo_message("ping").unwrap();
        let again = connection.exchange(&Request::get("/sticky").header("Cookie", cookie));
        assert_eq!(
            app.request_behind(&again).unwrap().pod,
            app.request_behind(&first).unwrap().pod
        );
        admitted += u64::from(connection.exchange(&Request::get("/limited")).status == 200);
        sizes.push(resident_kibibytes(&process));
    }
    assert!((1..=2 + began.elapsed().as_secs() / 60).contains(&admitted), "{admitted} got through");
    assert!(sizes[ROUNDS - 1] < sizes[1] + 2048, "memory grows: {sizes:?}");
    assert_eq!(Metrics::of(&process).sum("success", &[]), Some(1), "tables built");
}

fn resident_kibibytes(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
