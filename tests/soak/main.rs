//! Mixed traffic for a long time, while the cluster changes and backends die. `tests/soak/run` runs it.
//!
//! It fails on a wrong backend, a corrupt body, a dropped connection, an error that a retry should
//! have hidden, and memory or descriptors that keep growing.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod changes;
mod resources;
mod sites;
mod traffic;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use hawsepipe_harness::{Client, Cluster, HOST, Metrics, Process, Request, manifest};

use crate::sites::Sites;

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");
/// What the last quarter of the run may have more than the second.
const MORE_KIBIBYTES: u64 = 1024;
const MORE_DESCRIPTORS: u64 = 10;
/// Each leaves two sessions, which is enough to turn over the proxy's store of 16,384 a few times.
const HANDSHAKES_FIRST: usize = 32 * 1024;

/// What all activities share.
struct Soak {
    cluster: Cluster,
    process: Process,
    client: Client,
    sites: Sites,
    end: Instant,
    has_failed: AtomicBool,
}

impl Soak {
    /// Repeats `work`, with a pause, until the run ends. Gives the number of rounds.
    fn repeat(&self, pause: Duration, mut work: impl FnMut(usize)) -> usize {
        let mut rounds = 0;
        while Instant::now() < self.end && !self.has_failed.load(Relaxed) {
            work(rounds);
            rounds += 1;
            thread::sleep(pause);
        }
        rounds
    }
}

/// Ends the run when its thread fails.
struct Alarm<'a>(&'a AtomicBool);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(thread::panicking(), Relaxed);
    }
}

/// Runs to the end, and says what it did.
type Activity = fn(&Soak) -> String;

#[test]
#[ignore = "needs tests/soak/run"]
fn traffic_is_unharmed_and_nothing_grows() {
    let minutes = env::var("HAWSEPIPE_SOAK_MINUTES").expect("tests/soak/run").parse().unwrap();
    let cluster = Cluster::start();
    cluster.apply(&manifest::ingress_class("nginx", "k8s.io/ingress-nginx"));
    cluster.apply(&manifest::settings([
        ("keep-alive-requests", "1000000000"),
        ("ssl-redirect", "false"),
    ]));
    let sites = Sites::create(&cluster);
    resources::create(&cluster, sites.web[0].name);
    let flags = [["--enable-metrics", "--publish-status-address=192.0.2.80"], resources::FLAGS];
    let process = cluster.launch(BINARY, flags.as_flattened());
    let client = Client::of(&process);
    fill_session_store(&client, &sites);
    let end = Instant::now() + Duration::from_mins(minutes);
    let soak = &Soak { cluster, process, client, sites, end, has_failed: false.into() };
    let others: [Activity; 4] = [changes::make, resources::browse, resources::change, watch_growth];
    let activities = traffic::ALL.into_iter().chain(others);
    thread::scope(|scope| {
        for activity in activities {
            scope.spawn(move || {
                let _alarm = Alarm(&soak.has_failed);
                println!("{}", activity(soak));
            });
        }
    });
    assert_eq!(soak.process.stderr.matching("panicked"), [""; 0]);
    let retries = Metrics::of(&soak.process).sum("hawsepipe_retries_total", &[]).unwrap();
    assert!(retries > 0, "no request met a dead pod");
    println!("{retries} retries");
}

/// At the run's own pace the store of TLS sessions would grow for half of it, and look like a leak.
fn fill_session_store(client: &Client, sites: &Sites) {
    let request = Request::get(&format!("https://{HOST}/{}/", sites.web[0].name));
    for _ in 0..HANDSHAKES_FIRST {
        sites.web[0].claim(&client.send(&request));
    }
}

fn watch_growth(soak: &Soak) -> String {
    let folder = format!("/proc/{}", soak.process.id());
    let mut samples = [Vec::new(), Vec::new()];
    soak.repeat(Duration::from_secs(2), |_| {
        Metrics::of(&soak.process);
        let status = fs::read_to_string(format!("{folder}/status")).unwrap();
        let size = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
        samples[0].push(size.parse::<u64>().unwrap());
        samples[1].push(fs::read_dir(format!("{folder}/fd")).unwrap().count() as u64);
    });
    let [memory, descriptors] = samples.map(|samples| {
        let median = |quarter: usize| {
            let mut part =
                samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4].to_vec();
            part.sort_unstable();
            part.get(part.len() / 2).copied().unwrap_or_default()
        };
        [0, 1, 2, 3].map(median)
    });
    let report =
        format!("by quarter: {memory:?} KiB of anonymous memory, {descriptors:?} descriptors");
    let grows = memory[3] > memory[1] + MORE_KIBIBYTES
        || descriptors[3] > descriptors[1] + MORE_DESCRIPTORS;
    assert!(!grows || soak.has_failed.load(Relaxed), "something keeps growing; {report}");
    report
}
