//! Each folder of `examples/` is served, and does what its comments say.

#![allow(
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use hawsepipe_harness::{Authority, Backend, Launcher, Proxy, Request, manifest};

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");
/// The port of an example's first Service. The others follow it.
const FIRST_PORT: u16 = 9001;

struct Example {
    proxy: Proxy,
    backends: Vec<(&'static str, Backend)>,
}

impl Example {
    /// Serves the files as they are, except that their endpoints are moved to free ports.
    fn start(launcher: Launcher, name: &str, services: &[&'static str]) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name);
        let read = |file| fs::read_to_string(folder.join(file)).unwrap();
        let backends: Vec<_> = services.iter().map(|&name| (name, Backend::echo(name))).collect();
        let mut services = read("services.yaml");
        for (port, (_, backend)) in (FIRST_PORT..).zip(&backends) {
            let endpoint = |ip, port| format!("port: {port}\nendpoints:\n  - addresses: [{ip}]");
            let pod = backend.pods()[0];
            let written = endpoint([127, 0, 0, 1].into(), port);
            assert!(services.contains(&written), "{name} has no endpoint on port {port}");
            services = services.replace(&written, &endpoint(pod.ip(), pod.port()));
        }

        let launcher =
            launcher.file("ingress.yaml", read("ingress.yaml")).file("services.yaml", services);
        let proxy = launcher.start();
        let complaints = ["WARN", "ERROR"].map(|level| proxy.process.stderr.matching(level));
        assert_eq!(complaints.concat(), [""; 0]);
        Self { proxy, backends }
    }

    /// The Service that answers, or `nobody`.
    fn service_for(&self, request: &Request) -> &'static str {
        let response = self.proxy.send(request);
        let mut backends = self.backends.iter();
        let found = backends.find(|(_, backend)| backend.request_behind(&response).is_some());
        found.map_or("nobody", |(name, _)| name)
    }

    #[track_caller]
    fn assert_routes(&self, routes: &[(&str, &str)]) {
        for (url, service) in routes {
            assert_eq!(self.service_for(&Request::get(url)), *service, "{url}");
        }
    }
}

#[test]
fn fan_out_splits_one_host_by_path() {
    Example::start(Launcher::new(BINARY), "fan-out", &["web", "api"]).assert_routes(&[
        ("http://shop.localhost/", "web"),
        ("http://shop.localhost/api/cart", "api"),
        ("http://shop.localhost/apiary", "web"),
        ("http://shop.localhost/api/docs", "web"),
        ("http://shop.localhost/api/docs/v2", "api"),
    ]);
}

#[test]
fn virtual_hosts_split_one_address_by_name() {
    Example::start(Launcher::new(BINARY), "virtual-hosts", &["shop", "blog"]).assert_routes(&[
        ("http://shop.localhost/", "shop"),
        ("http://ada.blog.localhost/", "blog"),
        ("http://store.blog.localhost/", "shop"),
        ("http://www.ada.blog.localhost/", "nobody"),
    ]);
}

#[test]
fn tls_serves_the_secrets_certificate_and_redirects_to_it() {
    let certificate = Authority::shared().issue("shop.localhost", &["shop.localhost"]);
    let launcher = Launcher::new(BINARY).with(&manifest::tls_secret("shop-tls", &certificate));
    let example = Example::start(launcher, "tls", &["web"]);

    let secure = example.proxy.get("https://shop.localhost/cart");
    assert_eq!((secure.status, secure.certificate), (200, Some(certificate.der)));
    assert!(secure.headers.get("Strict-Transport-Security").is_some());
    let plain = example.proxy.get("http://shop.localhost/cart");
    assert_eq!(plain.status, 308);
    assert_eq!(plain.headers.get("Location"), Some("https://shop.localhost/cart"));
}

#[test]
fn canary_is_chosen_by_header_then_cookie_then_weight() {
    let example = Example::start(Launcher::new(BINARY), "canary", &["stable", "next"]);
    let services = |request: Request, count| -> BTreeSet<_> {
        (0..count).map(|_| example.service_for(&request)).collect()
    };
    let request = || Request::get("http://shop.localhost/");
    let beta = || request().header("Cookie", "beta=always");

    assert_eq!(services(request().header("X-Canary", "always"), 10), ["next"].into());
    assert_eq!(services(beta(), 10), ["next"].into());
    assert_eq!(services(beta().header("X-Canary", "never"), 10), ["stable"].into());
    // A tenth is missed by 200 draws less than once in a billion runs.
    assert_eq!(services(request(), 200), ["next", "stable"].into());
}
