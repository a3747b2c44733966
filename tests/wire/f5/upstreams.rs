//! The options of upstreams: sticky cookies, health checks, limits on endpoints, and their responses.

use std::io::Write;
use std::thread;

use flate2::write::GzEncoder;
use hawsepipe_harness::{Backend, Behaviour, Ingress, Request, Scripted, eventually, manifest};
use hawsepipe_routing::backend::md5_hex;
use serde_json::{Value, json};

use super::{f5, server};
use crate::wire::traffic::health_checks::{answering, service_of};

#[test]
fn a_sticky_cookie_is_the_md5_of_its_endpoint_as_in_nginx() {
    let pods = [Backend::echo("one"), Backend::echo("two")];
    let sticky = "serviceName=app srv_id expires=1h path=/";
    let web = Ingress::new("web").annotation("nginx.org/sticky-cookie-services", sticky);
    let proxy = f5().with(&web).with(&service_of(&[&pods[0], &pods[1]])).start();
    let cookie = |pod: &Backend| format!("srv_id={}", md5_hex(&pod.pods()[0].to_string()));

    let first = proxy.send(&Request::get("/").header("Cookie", "srv_id=unknown"));
    let chosen = pods.iter().find(|pod| pod.request_behind(&first).is_some()).unwrap();
    let line = first.headers.get("Set-Cookie").unwrap();
    assert!(line.starts_with(&format!("{}; expires=", cookie(chosen))), "{line}");
    assert!(line.ends_with(" GMT; max-age=3600; path=/"), "{line}");

    for pod in pods.iter().flat_map(|pod| [pod; 10]) {
        let response = proxy.send(&Request::get("/").header("Cookie", &cookie(pod)));
        assert!(
            pod.request_behind(&response).is_some() && response.headers.get("Set-Cookie").is_none()
        );
    }
}

#[test]
fn an_endpoint_that_fails_its_health_check_gets_no_requests_until_it_passes() {
    let (one, mut two) = (
        Backend::echo("one"),
        Backend::start("two", Behaviour { status: 500, ..Behaviour::default() }),
    );
    let check = json!({"lb-method": "round_robin", "healthCheck": {"enable": true, "path": "/hc", "interval": "100ms"}});
    let proxy = f5().with(&server(&check)).with(&service_of(&[&one, &two])).start();
    proxy.process.stderr.wait_for("an endpoint fails its health check");
    let probe = two.last_request();
    assert_eq!((&*probe.target, probe.headers.get("Host")), ("/hc", Some("vs_default_cafe_app")));
    assert_eq!(answering(&proxy), ["one"]);

    two.configure(Behaviour::default());
    eventually("both answer", || answering(&proxy) == ["one", "two"]);
}

fn failing(name: &str) -> Backend {
    Backend::start(name, Behaviour { status: 500, ..Behaviour::default() })
}

#[test]
fn each_endpoint_is_tried_once_and_when_all_are_ejected_none_is() {
    for (max_fails, second) in [(1, (502, [1, 1])), (0, (500, [2, 2]))] {
        let pods = [failing("one"), failing("two")];
        let options =
            json!({"max-fails": max_fails, "fail-timeout": "1h", "next-upstream": "http_500"});
        let proxy = f5().with(&server(&options)).with(&service_of(&[&pods[0], &pods[1]])).start();
        let ask = || (proxy.get("/").status, pods.each_ref().map(|it| it.requests().len()));
        assert_eq!([ask(), ask()], [(500, [1, 1]), second], "max-fails: {max_fails}");
    }
}

#[test]
fn the_failures_of_one_object_eject_no_endpoint_of_another() {
    let (pods, options) = ([failing("one"), failing("two")], json!({"fail-timeout": "1h"}));
    let mut other = server(&options);
    (other["metadata"]["name"], other["spec"]["host"]) = ("other".into(), "other.test".into());
    other["spec"]["upstreams"][0]["next-upstream"] = "http_500".into();
    let proxy =
        f5().with(&server(&options)).with(&other).with(&service_of(&[&pods[0], &pods[1]])).start();
    assert_eq!(
        ["http://other.test/", "http://other.test/", "/"].map(|url| proxy.get(url).status),
        [500, 502, 500]
    );
}

#[test]
fn a_request_gets_502_while_every_endpoint_has_its_max_conns() {
    let app = Scripted::new("app");
    let proxy = f5().with(&server(&json!({"max-conns": 1}))).with(&app).start();
    thread::scope(|scope| {
        let client = proxy.client();
        let first = scope.spawn(move || client.send(&Request::get("/")).status);
        let held = app.accept();
        assert_eq!(proxy.get("/").status, 502);
        drop(held);
        first.join().unwrap();
    });
    assert!(app.try_accept().is_none());
}

/// The Pod that has the last address of `backend`.
fn pod(name: &str, backend: &Backend, version: &str) -> Value {
    let probe = json!({
        "httpGet": {"path": "/ready", "port": 8080},
        "periodSeconds": 1, "timeoutSeconds": 60, "failureThreshold": 1,
    });
    let container =
        json!({"name": "app", "ports": [{"containerPort": 8080}], "readinessProbe": probe});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"version": version}},
        "spec": {"containers": [container]},
        "status": {"podIPs": [{"ip": backend.pods().last().unwrap().ip()}]},
    })
}

#[test]
fn a_subselector_follows_the_labels_of_pods() {
    // The first pods of all backends have one address, so `two` is listed with its second.
    let (one, two) = (
        Backend::echo("one"),
        Backend::start("two", Behaviour { pods: 2, ..Behaviour::default() }),
    );
    let second =
        vec![manifest::service("two", None, 80), manifest::endpoint_slice("two", &two.pods()[1..])];
    let launcher = f5()
        .with(&server(&json!({"subselector": {"version": "2"}})))
        .with(&service_of(&[&one, &second]));
    let mut proxy = launcher.with(&pod("one", &one, "1")).with(&pod("two", &two, "2")).start();
    assert_eq!(answering(&proxy), ["two"]);
    proxy.apply(&pod("two", &two, "3"));
    eventually("no Pod is selected", || answering(&proxy) == ["502"]);
}

#[test]
fn an_ingress_repeats_the_readiness_probe_of_its_pods() {
    let (one, two) = (Backend::echo("one"), failing("two"));
    let web = Ingress::new("web").annotation("nginx.com/health-checks", "true");
    let proxy =
        f5().with(&web).with(&service_of(&[&one, &two])).with(&pod("one", &one, "1")).start();
    proxy.process.stderr.wait_for("an endpoint fails its health check");
    assert_eq!(two.last_request().target, "/ready");
    assert_eq!(answering(&proxy), ["one"]);
}

fn with_header(name: &str, value: &str, body: Vec<u8>) -> Backend {
    let headers = vec![(name.to_owned(), vec![value.to_owned()])];
    Backend::start("app", Behaviour { headers, body: Some(body), ..Behaviour::default() })
}

#[test]
fn gunzip_inflates_only_for_a_client_without_gzip_and_never_hides_a_cut() {
    let (plain, mut encoder) =
        (b"tea ".repeat(300_000), GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    encoder.write_all(&plain).unwrap();
    let (packed, mut cafe) = (encoder.finish().unwrap(), server(&json!({})));
    cafe["spec"]["gunzip"] = true.into();
    let app = with_header("Content-Encoding", "gzip", packed.clone());
    let mut proxy = f5().with(&cafe).with(&app).start();

    let inflated = proxy.get("/");
    assert!(inflated.headers.get("Content-Encoding").is_none() && inflated.body == plain);
    assert!(proxy.send(&Request::get("/").header("Accept-Encoding", "gzip")).body == packed);

    let cut = with_header("Content-Encoding", "gzip", packed[..packed.len() / 2].to_vec());
    proxy.apply(&cut);
    eventually("the response breaks off", || proxy.client().try_send(&Request::get("/")).is_err());
}

#[test]
fn an_ignored_x_accel_redirect_is_neither_followed_nor_passed_on() {
    let (app, mut cafe) =
        (with_header("X-Accel-Redirect", "/inner", b"outer".into()), server(&json!({})));
    cafe["spec"]["routes"][0]["action"] =
        json!({"proxy": {"upstream": "app", "responseHeaders": {"ignore": ["X-Accel-Redirect"]}}});
    let response = f5().with(&cafe).with(&app).start().get("/");
    assert_eq!((response.status, response.headers.get("X-Accel-Redirect")), (200, None));
    assert_eq!(app.requests().len(), 1);
}
