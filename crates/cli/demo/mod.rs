//! `hawsepipe demo`: serves a sample site with a canary on loopback, from manifests that the user
//! can edit while it runs.

use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Context;
use hawsepipe_controller::objects::Name;
use hawsepipe_proxy::Proxy;
use hawsepipe_routing::table::ListenerKind;
use http::StatusCode;
use tokio::runtime::Handle;

use crate::args::flags::Flags;
use crate::{local_server, serve};

/// The flags that the demo takes, with its defaults for them.
pub(crate) const FLAGS: &[(&str, &str)] = &[
    ("http-port", "8080"),
    ("https-port", "8443"),
    ("healthz-port", "0"),
    ("status-port", "10246"),
    ("v", "0"),
];

const CANARY_FILE: &str = "canary.yaml";
const FILES: [(&str, &str); 3] = [
    ("settings.yaml", include_str!("settings.yaml")),
    ("stable.yaml", include_str!("stable.yaml")),
    (CANARY_FILE, include_str!("canary.yaml")),
];
const PODS_PER_SERVICE: usize = 2;

/// Serves the demo until a signal comes, and then removes its files.
pub(crate) fn run(flags: Flags) -> anyhow::Result<()> {
    let backends = local_server::runtime("backends")?;
    let endpoints = start_pods(backends.handle()).context("cannot start the sample backends")?;
    let folder = tempfile::Builder::new().prefix("hawsepipe-demo-").tempdir();
    let folder = folder.context("cannot make a folder for the demo's manifests")?;
    for (name, content) in FILES.into_iter().chain([("endpoints.yaml", &*endpoints)]) {
        let path = folder.path().join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
    }

    let flags = Flags {
        manifests: Some(folder.path().to_owned()),
        configmap: Some(Name::new("default", "settings")),
        healthz_host: Some(Ipv4Addr::LOCALHOST.into()),
        ..flags
    };
    serve::run(&flags, |proxy, status| print_hints(proxy, status, folder.path()))
}

/// Starts servers that answer with their own name, and returns their EndpointSlices.
fn start_pods(runtime: &Handle) -> io::Result<String> {
    let mut slices = Vec::new();
    for service in ["stable", "canary"] {
        for pod in 1..=PODS_PER_SERVICE {
            let address =
                local_server::start(runtime, (Ipv4Addr::LOCALHOST, 0).into(), move |_| {
                    let body = format!("{service} (pod {pod})\n");
                    std::future::ready(local_server::text(StatusCode::OK, body))
                })?;
            slices.push(endpoint_slice(service, pod, address));
        }
    }
    Ok(slices.join("---\n"))
}

/// One EndpointSlice for each pod, since each has its own port and all endpoints of a slice share
/// their ports.
fn endpoint_slice(service: &str, pod: usize, address: SocketAddr) -> String {
    let (ip, port) = (address.ip(), address.port());
    format!(
        "\
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: {service}-{pod}
  labels:
    kubernetes.io/service-name: {service}
addressType: IPv4
ports:
  - name: http
    port: {port}
endpoints:
  - addresses: [{ip}]
"
    )
}

fn print_hints(proxy: &Proxy, status: Option<SocketAddr>, folder: &Path) {
    let (Some(http), Some(https)) =
        (proxy.address(ListenerKind::Http), proxy.address(ListenerKind::Https))
    else {
        return;
    };
    let canary = folder.join(CANARY_FILE);
    let (folder, canary) = (folder.display(), canary.display());
    let page = status
        .map(|address| format!("The status page is at http://{address}/\n\n"))
        .unwrap_or_default();
    // The demo keeps serving even if stdout is closed.
    _ = writeln!(
        io::stdout(),
        "
The demo is serving. One request in five goes to the canary:

    curl -H 'Host: demo.localhost' {http}/

A header forces either side, with always or never:

    curl -H 'Host: demo.localhost' -H 'X-Canary: always' {http}/

HTTPS has a self-signed certificate:

    curl -k -H 'Host: demo.localhost' https://{https}/

{page}The manifests are in {folder}
Change the canary's weight in this file, and the next request follows it:

    {canary}

Ctrl-C stops the demo and removes them. The access log follows.
"
    );
}
