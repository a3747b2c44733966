//! A real Prometheus scrapes the controller, and answers the queries of ingress-nginx's dashboards,
//! of its chart's alerts and of Flagger.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use hawsepipe_harness::{
    Authority, Behaviour, Client, Cluster, HOST, Ingress, Metrics, Process, Prometheus, Request,
    eventually, manifest,
};
use tempfile::TempDir;

use crate::replicas::{PUBLISH_ADDRESS, assert_nothing_was_refused, replica};
use crate::{backend, cluster};

/// One round of traffic: each path, its status, and how often it is asked for.
const ROUND: [(&str, u16, u64); 3] = [("/good", 200, 15), ("/bad", 500, 3), ("/gone", 404, 2)];
const BODY: usize = 1000;
const DELAY: Duration = Duration::from_millis(30);

#[test]
#[ignore = "needs tests/cluster/run"]
fn queries_of_dashboards_alerts_and_flagger_give_what_the_traffic_implies() {
    let cluster = cluster();
    let mut ingress = Ingress::new("web").tls("site", &[HOST]).annotation("ssl-redirect", "false");
    let mut backends = Vec::new();
    for (path, status, _) in ROUND {
        let body = Some(vec![b'x'; BODY]);
        let app = backend(&path[1..], Behaviour { status, body, delay: DELAY, ..<_>::default() });
        cluster.apply(&app);
        ingress = ingress.route(path, &path[1..]);
        backends.push(app);
    }
    let expired = Authority::shared().issue_expired(HOST, &[HOST]);
    cluster.apply(&manifest::tls_secret("site", &expired));
    cluster.apply(&ingress.annotation("proxy-body-size", "10MB"));
    let process = replica(&cluster, "one", &[PUBLISH_ADDRESS, "--enable-metrics"]);
    Metrics::once(&process, "leader_election_status", &[("name", Cluster::LEASE)], 1);

    // Prometheus first sees one round and then two. It extrapolates each rate by the same factor, so
    // their ratios are exact.
    let (asked, answered) = send_round(&process, 1);
    let prometheus = Prometheus::scraping(process.listener("healthz"));
    let ask = |query: &str| prometheus.query(&query.replace('#', "nginx_ingress_controller_"));
    eventually("the first round is scraped", || ask("sum(#requests)") == [20.0]);
    send_round(&process, 2);
    eventually("the second round is scraped", || {
        ask("sum(#requests)") == [40.0]
            && ask(r#"#nginx_process_connections{state="active"}"#) == [0.0]
    });

    let own = r#"controller_pod="one",controller_namespace="ingress-system""#;
    let web = r#"namespace="default",ingress="web""#;
    let rate = |series: &str| format!("sum(rate(#{series}[5m]))");
    let ratio = |part: &str, whole: &str| format!("{} / {}", rate(part), rate(whole));
    let quantile =
        "histogram_quantile(0.5, sum by (le) (rate(#request_duration_seconds_bucket[5m])))";
    let good = format!(r#"host="{HOST}",path="/good",method="GET",status="200""#);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let exactly = |value: f64| value - 1e-6..=value + 1e-6;
    for (query, range) in [
        // The main dashboard.
        (
            format!(r#"count(#config_hash{{{own},controller_class="k8s.io/ingress-nginx"}} > 0)"#),
            exactly(1.0),
        ),
        (ratio(&format!(r#"requests{{{own},status!~"[4-5].*"}}"#), "requests"), exactly(0.75)),
        (quantile.into(), 0.025..=10.0),
        ("sum(#request_size_sum)".into(), exactly(2.0 * asked)),
        ("sum(#response_size_sum)".into(), 2.0 * answered..=2.0 * answered + 40_000.0),
        (format!("#success{{{own}}}"), exactly(1.0)),
        ("#config_last_reload_successful_timestamp_seconds".into(), now - 600.0..=now),
        (r#"#nginx_process_connections_total{state="accepted"}"#.into(), exactly(2.0)),
        ("#nginx_process_requests_total".into(), exactly(40.0)),
        ("#nginx_process_cpu_seconds_total".into(), 0.01..=600.0),
        ("#nginx_process_resident_memory_bytes".into(), 1e6..=1e9),
        // The dashboard of request handling.
        (format!("sum(#request_duration_seconds_count{{{web},{good}}})"), exactly(30.0)),
        (ratio("response_duration_seconds_sum", "response_duration_seconds_count"), 0.03..=10.0),
        (format!(r#"sum(#response_size_bucket{{{good},le="+Inf"}})"#), exactly(30.0)),
        // Flagger.
        (
            ratio(&format!(r#"requests{{{web},status!~"5.*"}}"#), &format!("requests{{{web}}}")),
            exactly(0.85),
        ),
        (
            format!(r#"sum(#ingress_upstream_latency_seconds_count{{{web},canary=""}})"#),
            exactly(40.0),
        ),
        (
            ratio("ingress_upstream_latency_seconds_sum", "ingress_upstream_latency_seconds_count"),
            0.0..=10.0,
        ),
        // The alerts.
        (
            "absent(#config_last_reload_successful == 0) * scalar(#config_last_reload_successful)"
                .into(),
            exactly(1.0),
        ),
        (
            r#"count(avg by (host) (#ssl_expire_time_seconds{host!="_"}) < time())"#.into(),
            exactly(1.0),
        ),
        (r#"100 * sum(#requests{status=~"5.+"}) / sum(#requests)"#.into(), exactly(15.0)),
        (r#"100 * sum(#requests{status=~"4.+"}) / sum(#requests)"#.into(), exactly(10.0)),
        (format!(r#"hawsepipe_findings{{{web},severity="warning"}}"#), exactly(2.0)),
        (
            format!(r#"hawsepipe_findings_by_cause{{{web},cause="certificate-expired"}}"#),
            exactly(1.0),
        ),
    ] {
        let values = ask(&query);
        assert!(
            matches!(values[..], [value] if range.contains(&value)),
            "{query} gives {values:?}, not {range:?}"
        );
    }
    let page = Metrics::of(&process).text;
    assert_eq!(complaints(&page), "");
    assert!(complaints(&format!("{page}unexplained 1\n")).contains("no help text"));
    assert_nothing_was_refused(&cluster);
}

/// Sends the `number`th round on one connection. Gives the bytes of its requests and of its bodies.
fn send_round(process: &Process, number: u64) -> (f64, f64) {
    let mut connection = Client::of(process).connect();
    let (mut asked, mut answered) = (0, 0);
    for (path, status, count) in ROUND {
        for _ in 0..count {
            let request = Request::get(path);
            let response = connection.exchange(&request);
            assert_eq!(response.status, status);
            asked += request.to_bytes().len();
            answered += response.body.len();
        }
    }
    Metrics::once(process, "requests", &[], 20 * number);
    [asked, answered].map(|bytes| f64::from(u32::try_from(bytes).unwrap())).into()
}

/// What `promtool check metrics` says of a page.
fn complaints(page: &str) -> String {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("page");
    fs::write(&path, page).unwrap();
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(fs::File::open(path).unwrap());
    let output = promtool.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}
