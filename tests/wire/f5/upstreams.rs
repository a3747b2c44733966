//! Sticky cookies and active health checks.

use hawsepipe_harness::{Backend, Behaviour, Ingress, Request, eventually};
use hawsepipe_routing::backend::md5_hex;
use serde_json::json;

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
