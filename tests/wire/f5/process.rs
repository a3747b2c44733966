//! What F5's chart and its users expect of the process: its ports, its log, and what it refuses.

use hawsepipe_harness::{
    Authority, Backend, Client, FreePort, HOST, Ingress, Proxy, Request, Response, eventually,
    manifest,
};
use serde_json::json;

use super::{f5, server};
use crate::wire::https;

fn ask(proxy: &Proxy, listener: &str, path: &str) -> Response {
    let port = proxy.process.listener(listener).port();
    Client::at(([127, 0, 0, 1], port).into()).send(&Request::get(path))
}

#[test]
fn readiness_metrics_and_stub_status_are_where_f5_has_them() {
    let flags =
        ["-health-status", "-enable-prometheus-metrics", "-prometheus-metrics-listen-port", "0"];
    let proxy = f5().flags(&flags).with(&Ingress::new("web")).start();
    assert_eq!(proxy.get("http://unknown.test/nginx-health").text(), "healthy\n");
    assert_eq!(ask(&proxy, "healthz", "/nginx-ready").text(), "Ready");
    assert!(ask(&proxy, "nginx-status", "/stub_status").text().starts_with("Active connections: "));
    let port = proxy.process.listener("nginx-status").port();
    let stranger = Client::at(([127, 0, 0, 1], port).into()).source([127, 0, 0, 9]);
    assert_eq!(stranger.send(&Request::get("/stub_status")).status, 403);

    let page = ask(&proxy, "prometheus-metrics-listen", "/metrics").text().into_owned();
    for line in [
        r#"nginx_ingress_controller_ingress_resources_total{class="nginx",type="regular"} 1"#,
        r#"nginx_ingress_controller_virtualserver_resources_total{class="nginx"} 0"#,
        r#"nginx_ingress_controller_nginx_reloads_total{class="nginx",reason="other"} 1"#,
        r#"nginx_ingress_nginx_up{class="nginx"} 1"#,
        r#"nginx_ingress_nginx_connections_accepted{class="nginx"} 1"#,
    ] {
        assert!(
            page.lines().any(|it| it.trim_end_matches(".0") == line),
            "{line} is not in\n{page}"
        );
    }
}

#[test]
fn the_access_log_has_f5s_format_and_variables() {
    let app = Backend::echo("app");
    let mut proxy = f5().with(&app).with(&server(&json!({}))).start();
    proxy.send(&Request::get("/first").header("X-Forwarded-For", "192.0.2.7"));
    assert!(proxy.process.stdout.wait_for("/first").ends_with(r#" "192.0.2.7""#));

    proxy.apply(&manifest::settings([(
        "log-format",
        "$uri $resource_type\n $resource_namespace/$resource_name $service",
    )]));
    proxy.get("/second");
    assert_eq!(proxy.process.stdout.wait_for("/second"), "/second virtualserver default/cafe app");
}

#[test]
fn a_template_keeps_the_process_from_becoming_ready() {
    let unready = f5().setting("ingress-template", "server {}").start_unready();
    unready.process.stderr.wait_for("is a template, which may hold access control");
    assert_eq!(
        Client::at(unready.process.listener("healthz")).send(&Request::get("/nginx-ready")).status,
        503
    );
}

#[test]
fn another_controllers_class_ends_the_process() {
    let (status, log) =
        f5().with(&manifest::ingress_class("nginx", "k8s.io/ingress-nginx")).run_to_exit();
    assert!(
        !status.success()
            && log.to_string().contains("-nginx-configmaps needs nginx.org/ingress-controller"),
        "{log}"
    );
}

#[test]
fn an_upstreams_endpoints_show_in_the_metrics_and_in_service_insight() {
    let flags = [
        "-enable-prometheus-metrics",
        "-prometheus-metrics-listen-port=0",
        "-enable-latency-metrics",
        "-enable-service-insight",
        "-service-insight-listen-port=0",
    ];
    let app = Backend::echo("app");
    let mut proxy = f5().flags(&flags).with(&server(&json!({}))).with(&app).start();
    proxy.get("/");

    let object = r#"class="nginx",resource_type="virtualserver",resource_namespace="default",resource_name="cafe""#;
    let endpoint = format!(
        r#"{object},upstream="vs_default_cafe_app",service="app",server="{}""#,
        app.pods()[0]
    );
    for line in [
        format!(r#"nginxplus_server_zone_responses{{{object},server_zone="{HOST}",code="2xx"}} 1"#),
        format!("nginxplus_upstream_server_state{{{endpoint}}} 1"),
        format!(r#"nginxplus_upstream_server_responses_codes{{{endpoint},code="200"}} 1"#),
        format!(
            r#"controller_upstream_server_response_latency_ms_count{{{endpoint},code="200"}} 1"#
        ),
    ] {
        eventually(&line, || {
            ask(&proxy, "prometheus-metrics-listen", "/metrics").text().contains(&line)
        });
    }

    let probe =
        |proxy: &Proxy, host| ask(proxy, "service-insight-listen", &format!("/probe/{host}"));
    assert_eq!(probe(&proxy, HOST).text(), r#"{"Total":1,"Up":1,"Unhealthy":0}"#);
    proxy.delete(&app);
    assert_eq!([HOST, "unknown.test"].map(|host| probe(&proxy, host).status), [418, 404]);
}

#[test]
fn http3_can_be_turned_on_in_f5s_settings() {
    let certificate = manifest::tls_secret("cert", &Authority::shared().issue(HOST, &[HOST]));
    let (web, app) = (Ingress::new("web").tls("cert", &[HOST]), Backend::echo("app"));
    // On 127.0.0.1, another test's UDP socket could have the number that the HTTPS port gets.
    let launcher = f5().setting("bind-address", &FreePort::ADDRESS.to_string());
    let proxy =
        launcher.setting("use-http3", "true").with(&web).with(&certificate).with(&app).start();
    assert!(proxy.get(&https("/")).headers.get("Alt-Svc").is_some_and(|it| it.starts_with("h3=")));
}
