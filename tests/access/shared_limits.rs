//! Rate limits that replicas share through a real Redis server, or the one that `HAWSEPIPE_STORE` names.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use hawsepipe_harness::{
    Authority, Backend, FreePort, HOST, Launcher, Metrics, Process, Proxy, Request, eventually,
    holds_within, manifest, while_frozen,
};
use serde_json::json;
use tempfile::TempDir;

use super::{Pairs, annotated, hawsepipe};

const UP: &str = "hawsepipe_rate_limit_store_up";
const PASSWORD: &str = "p@ss/word";
const LIMIT: usize = 20;
/// [`LIMIT`] requests for each `X-Client`. It refills too slowly to matter while a test runs.
const DAILY: Pairs<'static> = &[
    ("global-rate-limit", "20"),
    ("global-rate-limit-window", "24h"),
    ("global-rate-limit-key", "$http_x_client"),
];

/// A place for a server that keeps its address over restarts.
struct Store {
    port: FreePort,
    folder: TempDir,
}

impl Store {
    fn new() -> Self {
        Self { port: FreePort::reserve(), folder: TempDir::new().unwrap() }
    }

    fn start(&self) -> Process {
        self.start_with(&["--port", &self.port.number().to_string()])
    }

    fn start_with_tls(&self) -> Process {
        let certificate = Authority::shared().issue("store", &[FreePort::ADDRESS.to_string()]);
        fs::write(self.folder.path().join("crt"), &certificate.pem).unwrap();
        fs::write(self.folder.path().join("key"), &certificate.key).unwrap();
        let flags = format!(
            "--port 0 --tls-port {} --tls-cert-file crt --tls-key-file key --tls-auth-clients no",
            self.port.number()
        );
        self.start_with(&flags.split(' ').collect::<Vec<_>>())
    }

    fn start_with(&self, flags: &[&str]) -> Process {
        let mut command =
            Command::new(std::env::var_os("HAWSEPIPE_STORE").unwrap_or("redis-server".into()));
        command.args(["--bind", &FreePort::ADDRESS.to_string(), "--requirepass", PASSWORD]);
        let server =
            Process::spawn(command.args(["--save", ""]).args(flags).current_dir(&self.folder));
        server.stdout.wait_for("Ready to accept connections");
        server
    }

    /// A replica that uses this store, with the Secret `store`.
    fn replica(&self, scheme: &str, app: &Backend) -> Launcher {
        let url = format!("{scheme}://{}/3", self.port.address());
        let (password, authority) = (format!("{PASSWORD}\n"), Authority::shared().pem());
        let secret = manifest::secret("store", [("password", &*password), ("ca.crt", &authority)]);
        let settings = [
            ("global-rate-limit-store", &*url),
            ("global-rate-limit-store-secret", "default/store"),
        ];
        hawsepipe(&settings).flag("--enable-metrics").with(&secret).with(app)
    }
}

fn wait_until_up_is(wanted: u64, replicas: &[Proxy]) {
    for replica in replicas {
        Metrics::once(&replica.process, UP, &[], wanted);
    }
}

/// Sends `count` requests, and gives how many pass. The others must get 429.
fn passed(replica: &Proxy, path: &str, client: &str, count: usize) -> usize {
    let statuses =
        (0..count).map(|_| replica.send(&Request::get(path).header("X-Client", client)).status);
    statuses.inspect(|it| assert!([200, 429].contains(it), "{it}")).filter(|&it| it == 200).count()
}

/// Finds a new client that `second` refuses early, because it has used up its limit on `first`.
/// By then `second` has also had the store's answer to all its earlier requests.
fn client_refused_by_both(first: &Proxy, second: &Proxy) -> String {
    let mut client = String::new();
    eventually("a client's requests to one replica count on another", || {
        client = fastrand::u64(..).to_string();
        assert_eq!(passed(first, "/", &client, LIMIT + 1), LIMIT);
        (0..LIMIT).any(|_| {
            thread::sleep(Duration::from_millis(50));
            passed(second, "/", &client, 1) == 0
        })
    });
    client
}

#[test]
#[ignore = "needs redis-server"]
fn three_replicas_admit_within_a_tenth_of_one_limit_under_steady_load() {
    let (store, app) = (Store::new(), Backend::echo("app"));
    let _server = store.start();
    let site = annotated("web", &[("global-rate-limit", "20"), ("global-rate-limit-window", "4s")]);
    let replicas = [(); 3].map(|()| {
        store.replica("redis", &app).setting("keep-alive-requests", "100000").with(&site).start()
    });
    wait_until_up_is(1, &replicas);
    let mut connections = replicas.each_ref().map(Proxy::connect);
    let (start, mut sent, mut admitted, mut allowed) = (Instant::now(), 0.0, 0.0, 0.0);
    // A stall of the machine adds a fixed error, so the load goes on until that no longer matters.
    // Replicas that did not share would stay at twice the limit or more.
    let is_close = holds_within(Duration::from_mins(1), || {
        for connection in &mut connections {
            sent += 1.0;
            admitted += f64::from(connection.exchange(&Request::get("/")).status == 200);
        }
        allowed = 20.0 + 5.0 * start.elapsed().as_secs_f64();
        allowed >= 60.0 && sent >= 2.0 * allowed && (admitted - allowed).abs() <= allowed / 10.0
    });
    let outcome = format!("{admitted} of {sent} passed, where one limiter allows {allowed:.0}");
    assert!(is_close, "{outcome}");
    println!("{outcome}");
}

#[test]
#[ignore = "needs redis-server"]
fn freezing_killing_and_restarting_the_store_fails_no_request_within_the_local_limit() {
    let (store, app) = (Store::new(), Backend::echo("app"));
    let site = annotated("web", DAILY);
    let replicas = [(); 3].map(|()| store.replica("redis", &app).with(&site).start());
    let [first, second, _] = &replicas;
    let go_down = |name: &str| {
        // These come before the replicas know, and each has a client of its own.
        for (index, replica) in replicas.iter().enumerate() {
            assert_eq!(passed(replica, "/", &format!("{name} {index}"), LIMIT + 1), LIMIT);
        }
        wait_until_up_is(0, &replicas);
        for replica in &replicas {
            assert_eq!(passed(replica, "/", name, LIMIT / 2), LIMIT / 2);
        }
    };
    let come_back = |name: &str| {
        wait_until_up_is(1, &replicas);
        // What the replicas together admitted beyond the limit meanwhile is not held against it.
        for replica in &replicas {
            assert_eq!(passed(replica, "/", name, 1), 1);
        }
        client_refused_by_both(first, second);
        assert_eq!(passed(second, "/", name, LIMIT), LIMIT / 2 - 1);
    };

    go_down("not started");
    let server = store.start();
    come_back("not started");
    while_frozen(&server, || go_down("frozen"));
    come_back("frozen");
    drop(server);
    go_down("killed");
    let _server = store.start();
    come_back("killed");
    first.process.stderr.wait_for("each replica limits by itself");
}

#[test]
#[ignore = "needs redis-server"]
fn an_ingress_of_the_same_name_in_another_namespace_has_its_own_counts() {
    let (store, app, other_app) = (Store::new(), Backend::echo("app"), Backend::echo("other"));
    let _server = store.start();
    let other = annotated("web", DAILY).route("/other", "other");
    let replicas = [(); 2].map(|()| {
        let replica = store.replica("redis", &app).with(&annotated("web", DAILY));
        let replica = replica.with(&manifest::in_namespace("other", &other));
        replica.with(&manifest::in_namespace("other", &other_app)).start()
    });
    let [first, second] = &replicas;
    let client = client_refused_by_both(first, second);
    assert_eq!(passed(second, "/other", &client, 1), 1);
    client_refused_by_both(first, second);
    assert_eq!(passed(second, "/other", &client, LIMIT), LIMIT - 1);
}

#[test]
#[ignore = "needs redis-server"]
fn extreme_limits_of_one_tenant_do_not_fail_the_reports_of_all() {
    let (store, app) = (Store::new(), Backend::echo("app"));
    let _server = store.start();
    let extremes = [("slow", "1", "2000000h"), ("fast", "9999999999", "1ns")];
    let others = extremes.map(|(name, limit, window)| {
        annotated(name, &[("global-rate-limit", limit), ("global-rate-limit-window", window)])
            .route(&format!("/{name}"), "app")
    });
    let replicas = [(); 2].map(|()| {
        store.replica("redis", &app).with(&annotated("web", DAILY)).with(&others.to_vec()).start()
    });
    wait_until_up_is(1, &replicas);
    let [first, second] = &replicas;
    assert_eq!(["/slow", "/fast"].map(|path| passed(second, path, "", 2)), [1, 2]);
    client_refused_by_both(first, second);
    // A stall of the machine can fail a report too, but the store does not refuse that one.
    assert_eq!(second.process.stderr.matching("script"), [""; 0]);
}

#[test]
#[ignore = "needs redis-server"]
fn limit_rpm_is_shared_over_tls_when_the_operator_asks() {
    let (store, app) = (Store::new(), Backend::echo("app"));
    let _server = store.start_with_tls();
    let site = annotated("web", &[("limit-rpm", "1"), ("limit-burst-multiplier", "19")]);
    let [first, second] = [(); 2].map(|()| {
        let replica = store.replica("rediss", &app).setting("share-rate-limits", "true");
        let replica = replica.setting("limit-conn-zone-variable", "$http_x_client");
        replica.setting("limit-req-status-code", "429").with(&site).start()
    });
    client_refused_by_both(&first, &second);
}

#[test]
#[ignore = "needs redis-server"]
fn a_wrong_password_or_ca_is_logged_and_a_changed_secret_needs_no_restart() {
    let (store, app) = (Store::new(), Backend::echo("app"));
    let _server = store.start_with_tls();
    let mut replica = store.replica("rediss", &app).start();
    let (right, wrong) = (Authority::shared().pem(), Authority::new("another").pem());
    for (password, authority, up, line) in [
        (PASSWORD, &wrong, 0, "UnknownIssuer"),
        (PASSWORD, &right, 1, "sharing rate limits"),
        ("guess", &right, 0, "WRONGPASS"),
    ] {
        replica.apply(&manifest::secret("store", [("password", password), ("ca.crt", authority)]));
        replica.process.stderr.wait_for(line);
        Metrics::once(&replica.process, UP, &[], up);
    }
    assert!(replica.process.stderr.matching(PASSWORD).is_empty());
}

#[test]
fn the_thread_runs_only_while_the_settings_name_a_store() {
    let has_thread = |replica: &Proxy| {
        let tasks = fs::read_dir(format!("/proc/{}/task", replica.process.id())).unwrap();
        let mut names =
            tasks.filter_map(|it| fs::read_to_string(it.ok()?.path().join("comm")).ok());
        names.any(|name| name == "limits\n")
    };
    let mut replica =
        hawsepipe(&[]).flag("--enable-metrics").with(&annotated("web", DAILY)).start();
    replica.process.stderr.wait_for("needs a usable global-rate-limit-store");
    assert!(!has_thread(&replica));
    assert_eq!(Metrics::of(&replica.process).sum(UP, &[]), None);

    let port = FreePort::reserve();
    let url = format!("redis://:hidden@{}", port.address());
    replica.apply(&manifest::settings([("global-rate-limit-store", &*url)]));
    replica.process.stderr.wait_for("holds a password");
    replica.process.stderr.wait_for(&format!("the rate limit store at {} fails", port.address()));
    assert!(has_thread(&replica));
    assert!(replica.process.stderr.matching("hidden").is_empty());

    replica.apply(&manifest::settings([("global-rate-limit-store", "")]));
    eventually("the thread ends", || !has_thread(&replica));
}

#[test]
#[ignore = "needs redis-server"]
fn an_f5_policy_is_shared_by_its_scale_or_by_zone_sync() {
    let (store, app) = (Store::new(), Backend::echo("app"));
    let _server = store.start();
    let server = json!({
        "host": HOST, "policies": [{"name": "limit"}],
        "upstreams": [{"name": "app", "service": "app", "port": 80}], "routes": [{"path": "/", "action": {"pass": "app"}}],
    });
    for scale in [true, false] {
        let limit = json!({"rateLimit": {
            "rate": "1r/m", "burst": LIMIT - 1, "noDelay": true, "key": "${http_x_client}", "zoneSize": "1m",
            "rejectCode": 429, "scale": scale,
        }});
        let objects = vec![
            manifest::f5("VirtualServer", "cafe", &server),
            manifest::f5("Policy", "limit", &limit),
        ];
        let replicas = [(); 2].map(|()| {
            let launcher = store.replica("redis", &app).flags(&manifest::f5_flags());
            launcher.setting("zone-sync", &(!scale).to_string()).with(&objects).start()
        });
        wait_until_up_is(1, &replicas);
        client_refused_by_both(&replicas[0], &replicas[1]);
    }
}
