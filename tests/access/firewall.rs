//! The web application firewall: bodies, responses, streams, logs and tools.

use hawsepipe_harness::gateway::{gateway, http_route, listener, to};
use hawsepipe_harness::{
    Backend, Client, FreePort, HOST, Ingress, Launcher, Manifest, Metrics, Process, Proxy, Request,
    Scripted, ScriptedHttp2, manifest,
};
use serde_json::{Value, json};

use super::hawsepipe;

const RULES: &str = r#"Include /etc/nginx/modsecurity/modsecurity.conf
SecRuleEngine On
SecRule ARGS|REQUEST_BODY "@contains attack" "id:1,phase:2,deny,msg:\'Found in %{MATCHED_VAR}\'"
SecRule RESPONSE_BODY "@contains leak" "id:2,phase:4,deny""#;
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Type:";

/// A proxy whose one Ingress has [`RULES`], and then `more`.
fn site(more: &str, annotations: &[(&str, &str)]) -> Launcher {
    let ingress = Ingress::new("web").annotation("enable-modsecurity", "true");
    let ingress = ingress.annotation("modsecurity-snippet", &format!("{RULES}\n{more}"));
    let ingress = annotations.iter().fold(ingress, |it, (key, value)| it.annotation(key, value));
    hawsepipe(&[("allow-snippet-annotations", "true"), ("annotations-risk-level", "Critical")])
        .with(&ingress)
}

fn status_port(proxy: &Proxy) -> Client {
    Client::at(proxy.process.listener("status"))
}

#[test]
fn body_is_inspected_to_its_end_wherever_it_is_held_and_arrives_whole() {
    let app = Backend::echo("app");
    let annotations = [("proxy-body-size", "0"), ("proxy-request-buffering", "off")];
    let proxy = site("SecRequestBodyLimit 2000000", &annotations).with(&app).start();
    for length in [10, 100_000, 1_500_000] {
        let harmless = "x".repeat(length);
        assert_eq!(
            proxy.send(&Request::post("/", format!("{harmless}attack")).chunked()).status,
            403
        );
        assert_eq!(proxy.send(&Request::post("/", harmless.clone())).status, 200);
        assert!(app.last_request().body == harmless.as_bytes());
    }
    let mut client = proxy.connect();
    client.send(Request::post("/", "").header("Content-Length", "2000001").head());
    assert_eq!(client.read_response().status, 403);
    assert_eq!(app.requests().len(), 3);
}

#[test]
fn rest_of_a_body_is_streamed_once_the_inspected_part_has_passed() {
    let app = Scripted::new("app");
    let limits = "SecRequestBodyLimit 4\nSecRequestBodyLimitAction ProcessPartial";
    let proxy = site(limits, &[("proxy-request-buffering", "off")]).with(&app).start();
    let mut client = proxy.connect();
    client.send(Request::post("/", "").chunked().head());
    client.send_chunk("first");
    let mut backend = app.accept();
    backend.read_through("first");
    client.send_chunk("attack");
    backend.read_through("attack");
}

#[test]
fn slow_response_is_streamed_and_cut_off_if_it_leaks() {
    let app = Scripted::new("app");
    let proxy = site("", &[]).with(&app).start();
    for (last, is_whole) in [("fine", true), ("leak", false)] {
        let mut client = proxy.connect();
        client.send(Request::get("/").header("Connection", "close").to_bytes());
        let mut backend = app.accept();
        backend.read_request();
        backend.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/html\r\nContent-Length: 9\r\n\r\nfirst");
        assert_eq!(client.read_response_head().status, 200);
        client.read_through("first");
        backend.send(last);
        assert_eq!(client.read_until_closed() == last.as_bytes(), is_whole);
    }
}

#[test]
fn event_stream_is_not_inspected_even_if_every_type_is() {
    let app = Scripted::new("app");
    let proxy = site("SecResponseBodyMimeTypesClear", &[]).with(&app).start();
    let mut client = proxy.connect();
    client.send(Request::get("/").to_bytes());
    let mut backend = app.accept();
    backend.read_request();
    backend.send(format!("{CHUNKED} text/event-stream\r\n\r\n"));
    assert_eq!(client.read_response_head().status, 200);
    backend.send_chunk("data: leak\n\n");
    client.read_through("data: leak\n\n");
    backend.send("0\r\n\r\n");
    client.read_through("0\r\n\r\n");
}

fn post(scheme: &str, kind: &str) -> Request {
    Request::new("POST", &format!("{scheme}://{HOST}/a.B/C")).header("content-type", kind)
}

/// Checks that a call streams both ways, and that its type takes nothing but messages past the rules.
fn assert_only_grpc_streams(client: &Client, scheme: &str, app: &mut ScriptedHttp2) {
    const MESSAGE: &[u8] = b"\0\0\0\0\x06attack";
    let call = || post(scheme, "application/grpc");
    let connection = client.connect_http2_for(&call()).unwrap();
    let mut client = connection.open(&call());
    let mut backend = app.accept().stream;
    backend.respond(&[("content-type", "application/grpc")]);
    assert_eq!(client.read_response_head().status, 200);
    client.send(MESSAGE);
    assert_eq!(backend.read_exactly(MESSAGE.len()), MESSAGE);
    backend.send(MESSAGE);
    assert_eq!(client.read_exactly(MESSAGE.len()), MESSAGE);
    client.send("attack");
    assert!(backend.read_to_end().is_err());

    for request in [
        call().body("attack"),
        call().body(MESSAGE).header("content-length", "11"),
        post(scheme, "application/grpc-web").body(MESSAGE),
        call().header("content-type", "text/plain").body(MESSAGE),
        post(scheme, "application/grpc;,text/plain").body(MESSAGE),
    ] {
        // F5's gRPC upstreams answer a refusal with gRPC's PERMISSION_DENIED.
        let response = connection.exchange(&request);
        assert!(
            response.status == 403 || response.headers.get("grpc-status") == Some("7"),
            "{response:?}"
        );
    }
}

#[test]
fn grpc_call_streams_through_an_ingress() {
    let mut app = ScriptedHttp2::new("app", 4);
    let proxy = site("", &[("backend-protocol", "GRPC")]).with(&app).start();
    assert_only_grpc_streams(&proxy.client(), "https", &mut app);
}

fn with_rules_for_all() -> Launcher {
    hawsepipe(&[("enable-modsecurity", "true"), ("modsecurity-snippet", RULES)])
}

#[test]
fn grpc_call_streams_through_an_http_route_to_an_h2c_backend() {
    let (mut app, port) = (ScriptedHttp2::new("app", 4), FreePort::reserve());
    let mut objects = app.objects();
    objects[0]["spec"]["ports"][0]["appProtocol"] = "kubernetes.io/h2c".into();
    objects.extend([
        gateway("main", &[listener("http", "HTTP", port.number(), "")]),
        http_route("web", &[to("app")]),
    ]);
    let launcher = with_rules_for_all().setting("bind-address", &FreePort::ADDRESS.to_string());
    let _proxy = launcher.with(&objects).start();
    assert_only_grpc_streams(&Client::at(port.address()), "http", &mut app);
}

#[test]
fn grpc_call_streams_through_a_virtual_server() {
    let mut app = ScriptedHttp2::new("app", 4);
    let spec = json!({
        "host": HOST,
        "tls": {"secret": "site"},
        "upstreams": [{"name": "app", "service": "app", "port": 80, "type": "grpc"}],
        "routes": [{"path": "/", "action": {"pass": "app"}}],
    });
    let launcher = with_rules_for_all().flag("--enable-custom-resources");
    let proxy = launcher.with(&manifest::f5("VirtualServer", "web", &spec)).with(&app).start();
    assert_only_grpc_streams(&proxy.client(), "https", &mut app);
}

#[test]
fn grpcs_type_exempts_no_call_to_another_backend() {
    let app = Backend::echo("app");
    let proxy = site("", &[]).with(&app).start();
    let call = post("https", "application/grpc").body(&b"\0\0\0\0\x06attack"[..]);
    assert_eq!(proxy.client().connect_http2_for(&call).unwrap().exchange(&call).status, 403);
}

#[test]
fn match_reaches_the_logs_and_without_its_value_the_metric_and_the_status_page() {
    let app = Backend::echo("app");
    let launcher = site(
        "SecAuditLog /dev/stdout\nSecAuditLogFormat JSON",
        &[("modsecurity-transaction-id", "id-$http_x_n")],
    );
    let proxy = launcher.flag("--enable-metrics").with(&app).start();
    assert_eq!(
        proxy.send(&Request::get("/a?password=attack-hunter2").header("X-N", "7")).status,
        403
    );

    let line = proxy.process.stderr.wait_for("ModSecurity: Access denied with code 403 (phase 2).");
    for field in [
        r#"[id "1"]"#,
        r#"[msg "Found in attack-hunter2"]"#,
        r#"[unique_id "id-7"]"#,
        "default/web",
    ] {
        assert!(line.contains(field), "{line}");
    }
    let entry: Value =
        serde_json::from_str(&proxy.process.stdout.wait_for("\"transaction\"")).unwrap();
    assert_eq!(entry["transaction"]["request"]["headers"]["X-N"], "7");
    assert_eq!(entry["transaction"]["messages"][0]["details"]["ruleId"], "1");
    let labels = [("ingress", "web"), ("rule_id", "1"), ("outcome", "refused")];
    Metrics::once(&proxy.process, "hawsepipe_firewall_matches_total", &labels, 1);
    let page = status_port(&proxy).send(&Request::get("http://localhost/api/traffic"));
    let shown = &serde_json::from_slice::<Value>(&page.body).unwrap()["firewall"][0];
    assert_eq!(
        (&shown["denied_with"], &shown["rules"][0]["variable"]),
        (&403.into(), &"ARGS:password".into())
    );
    assert!(!page.text().contains("hunter2"));
}

#[test]
fn tenant_names_no_file_to_write() {
    let (app, folder) = (Backend::echo("app"), tempfile::tempdir().unwrap());
    let file = folder.path().join("audit.log");
    let proxy = site(&format!("SecAuditLog {}", file.display()), &[]).with(&app).start();
    proxy.process.stderr.wait_for("nothing is written there");
    assert_eq!(proxy.get("/?attack=attack").status, 403);
    proxy.process.stdout.wait_for("?attack=attack");
    assert!(!file.exists());
}

#[test]
fn explain_takes_a_body_and_advises_an_exclusion_that_works() {
    let app = Backend::echo("app");
    let body = r#"{"note":"attack"}"#;
    let more = "SecRuleUpdateTargetById 1 !REQUEST_BODY";
    let proxy = site(more, &[]).with(&app).start();
    let live = format!("--live={}", proxy.process.listener("status").port());
    let mut command = Process::command(env!("CARGO_BIN_EXE_hawsepipe"));
    command.args([
        "explain",
        "--output=json",
        &live,
        "-H",
        "Content-Type: application/json",
        "-d",
        body,
    ]);
    let output = command.arg(format!("{HOST}/notes")).output().unwrap();
    let explanation: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(explanation["outcome"]["status"], 403);
    assert_eq!(explanation["firewall"]["matches"][0]["variable"], "ARGS:json.note");

    let exclusion = explanation["firewall"]["exclusion"].as_str().unwrap();
    let proxy = site(&format!("{more}\n{exclusion}"), &[]).with(&app).start();
    let post = |path| {
        proxy.send(&Request::post(path, body).header("Content-Type", "application/json")).status
    };
    assert_eq!([post("/notes"), post("/other")], [200, 403]);
}
