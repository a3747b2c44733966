//! Clients that share no code with the proxy.

use std::process::Command;

use hawsepipe_harness::{
    Authority, Backend, Behaviour, Browser, Certificate, FreePort, HOST, Ingress, Proxy, UdpPath,
    eventually, manifest,
};
use serde_json::json;

use super::on_port;
use crate::wire::patterned;

/// The size of `/large`.
const LARGE: usize = 2 << 20;

/// Serves a description of the request at `/`, and a [`patterned`] body at `/large`.
fn site(port: &FreePort, certificate: &Certificate) -> (Proxy, [Backend; 2]) {
    let large = Behaviour { body: Some(patterned(LARGE)), ..Behaviour::default() };
    let backends = [Backend::echo("app"), Backend::start("large", large)];
    let proxy = on_port(port, &[("proxy-body-size", "0")])
        .with(&backends[0])
        .with(&backends[1])
        .with(&manifest::tls_secret("shop", certificate))
        .with(&Ingress::new("web").tls("shop", &[HOST]).route("/", "app").route("/large", "large"))
        .start();
    (proxy, backends)
}

#[test]
#[ignore = "needs a python3 with aioquic, or one named by HAWSEPIPE_PYTHON"]
fn aioquic_transfers_cancels_moves_loses_packets_and_sends_bad_frames() {
    let port = FreePort::reserve();
    let (proxy, [_app, large]) = site(&port, &Authority::shared().issue(HOST, &[HOST]));
    let output = Command::new(std::env::var_os("HAWSEPIPE_PYTHON").unwrap_or("python3".into()))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wire/http3/aioquic_client.py"))
        .args([FreePort::ADDRESS.to_string(), port.number().to_string(), LARGE.to_string()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let uploads = large.requests().into_iter().filter(|request| request.method == "POST");
    assert_eq!(uploads.map(|it| it.body == patterned(LARGE)).collect::<Vec<_>>(), [true; 2]);
    assert!(proxy.process.stderr.matching("panicked").is_empty());
}

#[test]
#[ignore = "needs chromium"]
fn chromium_loads_transfers_cancels_moves_and_loses_packets() {
    let (port, certificate) = (FreePort::reserve(), Authority::shared().issue(HOST, &[HOST]));
    let (proxy, [_app, large]) = site(&port, &certificate);
    let path = UdpPath::to(port.address());
    let browser = Browser::open_http3(path.address, &certificate);
    let protocol =
        browser.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol");
    assert_eq!(protocol, json!("h3"));

    let transfer = format!(
        "(async () => {{
            await (await fetch('/large?cancelled')).body.cancel();
            const body = Uint8Array.from({{length: {LARGE}}}, (_, i) => i % 251);
            const response = await fetch('/large', {{method: 'POST', body}});
            const bytes = new Uint8Array(await response.arrayBuffer());
            return bytes.length == body.length && bytes.every((byte, i) => byte == body[i]);
        }})()"
    );
    assert_eq!(browser.evaluate(&transfer), json!(true));
    assert!(large.last_request().body == patterned(LARGE), "the upload changed");
    proxy.process.stdout.wait_for("POST /large HTTP/3.0");

    path.lose(0.02);
    path.move_after(LARGE / 2);
    assert_eq!(browser.evaluate(&transfer), json!(true));
    assert!(large.last_request().body == patterned(LARGE), "the upload changed");
    assert!(path.has_moved() && path.lost() > 0);
    // A new connection would be logged with the new address.
    let uploads = || proxy.process.stdout.matching("POST /large");
    eventually("both uploads are logged", || uploads().len() >= 2);
    assert!(uploads().iter().all(|line| line.starts_with("127.0.0.1 ")), "{:?}", uploads());
}
