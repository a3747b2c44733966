//! Each folder of `examples/` is served, and does what its comments say.

mod gateways;
mod guards_and_health;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use hawsepipe_harness::{
    Authority, Backend, Behaviour, Client, FreePort, Launcher, Protocol, Proxy, Request, Response,
    manifest,
};

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");
/// The port of an example's first pod. The others follow it.
const FIRST_PORT: u16 = 9001;

struct Example {
    proxy: Proxy,
    backends: Vec<(&'static str, Backend)>,
}

impl Example {
    /// Serves the example's Ingresses, with a backend for each of `pods`.
    fn start(launcher: Launcher, name: &str, pods: &[&'static str]) -> Self {
        Self::serve(launcher.file("ingress.yaml", read(name, "ingress.yaml")), name, pods)
    }

    /// Adds the example's Services as they are, except that their endpoints are moved to free ports.
    fn serve(launcher: Launcher, name: &str, pods: &[&'static str]) -> Self {
        let backends: Vec<_> = pods.iter().map(|&name| (name, Backend::echo(name))).collect();
        let mut services = read(name, "services.yaml");
        for (port, (_, backend)) in (FIRST_PORT..).zip(&backends) {
            let endpoint = |ip, port| format!("port: {port}\nendpoints:\n  - addresses: [{ip}]");
            let pod = backend.pods()[0];
            let written = endpoint([127, 0, 0, 1].into(), port);
            assert!(services.contains(&written), "{name} has no endpoint on port {port}");
            services = services.replace(&written, &endpoint(pod.ip(), pod.port()));
        }

        let proxy = launcher.file("services.yaml", services).start();
        let complaints = ["WARN", "ERROR"].map(|level| proxy.process.stderr.matching(level));
        assert_eq!(complaints.concat(), [""; 0]);
        Self { proxy, backends }
    }

    fn backend(&mut self, name: &str) -> &mut Backend {
        &mut self.backends.iter_mut().find(|(found, _)| *found == name).unwrap().1
    }

    fn service_for(&self, request: &Request) -> &'static str {
        self.author_of(&self.proxy.send(request))
    }

    /// The backend that gave `response`, or `nobody`.
    fn author_of(&self, response: &Response) -> &'static str {
        let mut backends = self.backends.iter();
        let found = backends.find(|(_, backend)| backend.request_behind(response).is_some());
        found.map_or("nobody", |(name, _)| name)
    }

    #[track_caller]
    fn assert_routes(&self, routes: &[(&str, &str)]) {
        for (url, service) in routes {
            assert_eq!(self.service_for(&Request::get(url)), *service, "{url}");
        }
    }
}

fn read(example: &str, file: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(example);
    fs::read_to_string(folder.join(file)).unwrap()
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

#[test]
fn rewrites_strip_a_prefix_and_redirect() {
    let mut example = Example::start(Launcher::new(BINARY), "rewrites", &["web", "api"]);
    example.assert_routes(&[
        ("http://shop.localhost/apiary", "web"),
        ("http://shop.localhost/api/cart?page=2", "api"),
    ]);
    let rewritten = example.backend("api").last_request();
    assert_eq!(rewritten.target, "/cart?page=2");
    assert_eq!(rewritten.headers.get("X-Forwarded-Prefix"), Some("/api"));

    let twin = format!("http://shop.localhost:{}/cart", example.proxy.client().http.port());
    for (url, status, location) in [
        ("http://shop.localhost/", 302, "http://shop.localhost/home"),
        ("http://shop.localhost/jobs/cook", 301, "https://jobs.example.com/"),
        ("http://www.shop.localhost/cart", 308, &twin),
    ] {
        let response = example.proxy.get(url);
        assert_eq!((response.status, response.headers.get("Location")), (status, Some(location)));
    }
}

#[test]
fn affinity_keeps_a_client_on_its_pod_until_that_fails() {
    /// What ingress-nginx puts after the key for this backend: `md5(md5(name) + name)`.
    const TAG_OF_DEFAULT_WEB_HTTP: &str = "f166d50746f4b07a8c3779998465da9d";
    let mut example = Example::start(Launcher::new(BINARY), "affinity", &["one", "two"]);
    let first = example.proxy.get("http://shop.localhost/");
    let (cookie, attributes) = first.headers.get("Set-Cookie").unwrap().split_once("; ").unwrap();
    assert!(cookie.starts_with("route=") && cookie.ends_with(TAG_OF_DEFAULT_WEB_HTTP), "{cookie}");
    assert_eq!(attributes, "Max-Age=3600; Path=/; HttpOnly");

    let pod = example.author_of(&first);
    let again = Request::get("http://shop.localhost/").header("Cookie", cookie);
    for _ in 0..10 {
        assert_eq!(example.service_for(&again), pod);
    }

    example.backend(pod).configure(Behaviour { dead: 1, ..Behaviour::default() });
    let moved = example.proxy.send(&again);
    assert_eq!(moved.status, 200);
    assert!(!moved.headers.get("Set-Cookie").unwrap().starts_with(cookie));
}

#[test]
fn error_pages_replace_listed_statuses_of_the_backend_and_the_proxy() {
    let mut example = Example::start(Launcher::new(BINARY), "error-pages", &["web", "pages"]);
    for (status, service) in [(200, "web"), (500, "web"), (404, "pages")] {
        example.backend("web").configure(Behaviour { status, ..Behaviour::default() });
        example.assert_routes(&[("http://shop.localhost/missing", service)]);
    }
    let intercepted = example.backend("pages").last_request();
    assert_eq!((&*intercepted.target, intercepted.headers.get("X-Code")), ("/", Some("404")));

    example.backend("web").configure(Behaviour { dead: 1, ..Behaviour::default() });
    example.assert_routes(&[("http://shop.localhost/", "pages")]);
    assert_eq!(example.backend("pages").last_request().headers.get("X-Code"), Some("502"));
}

#[test]
fn grpc_calls_pass_with_their_trailers_and_no_limit() {
    const SIZE: u32 = 2 << 20;
    let mut example = Example::start(Launcher::new(BINARY), "grpc", &["web", "cart"]);
    example
        .backend("cart")
        .configure(Behaviour { protocol: Protocol::Grpc, ..Behaviour::default() });
    let message = [&[0][..], &SIZE.to_be_bytes(), &vec![b'x'; SIZE as usize]].concat();
    let call = Request::post("http://shop.localhost/shop.Cart/Add", message.clone())
        .header("Content-Type", "application/grpc")
        .header("TE", "trailers");

    let response = example.proxy.client().connect_http2_for(&call).unwrap().exchange(&call);
    assert_eq!(response.trailers.get("grpc-status"), Some("0"));
    assert!(response.body == message, "the message came back changed");
    example.assert_routes(&[("http://shop.localhost/", "web")]);
}

#[test]
fn tcp_services_hand_connections_to_the_pods_in_turn() {
    let port = FreePort::reserve();
    let ports = read("tcp-services", "configmap.yaml").replace("9000", &port.number().to_string());
    let launcher = Launcher::new(BINARY)
        .flag("--tcp-services-configmap=default/tcp-services")
        .setting("bind-address", &FreePort::ADDRESS.to_string())
        .file("configmap.yaml", ports);
    let example = Example::serve(launcher, "tcp-services", &["one", "two"]);

    let client = Client::at(example.proxy.process.listener("tcp"));
    let pods = [(); 2].map(|()| example.author_of(&client.send(&Request::get("/"))));
    assert_eq!(BTreeSet::from(pods), ["one", "two"].into());
}

#[test]
fn basic_auth_guards_one_path() {
    let example = Example::start(Launcher::new(BINARY), "basic-auth", &["web"]);
    example.assert_routes(&[("http://shop.localhost/", "web")]);
    let admin = Request::get("http://shop.localhost/admin");
    let refusal = example.proxy.send(&admin);
    assert_eq!(refusal.headers.get("WWW-Authenticate"), Some(r#"Basic realm="Shop staff""#));
    for (credentials, service) in [("ada:lovelace", "web"), ("ada:babbage", "nobody")] {
        let value = format!("Basic {}", BASE64_STANDARD.encode(credentials));
        assert_eq!(example.service_for(&admin.clone().header("Authorization", &value)), service);
    }
}

#[test]
fn external_auth_signs_strangers_in_and_names_users() {
    let mut auth = Backend::start("auth", Behaviour { status: 401, ..Behaviour::default() });
    let ingress = read("external-auth", "ingress.yaml")
        .replace("127.0.0.1:9002", &auth.pods()[0].to_string());
    let launcher = Launcher::new(BINARY).file("ingress.yaml", ingress);
    let mut example = Example::serve(launcher, "external-auth", &["web", "oauth2-proxy"]);
    let cart = Request::get("http://shop.localhost/cart").header("X-Auth-Request-User", "root");

    let sign_in = "http://shop.localhost/oauth2/start?rd=http://shop.localhost%2Fcart";
    assert_eq!(example.proxy.send(&cart).headers.get("Location"), Some(sign_in));
    example.assert_routes(&[(sign_in, "oauth2-proxy")]);

    let headers = vec![("X-Auth-Request-User".into(), vec!["ada".into()])];
    auth.configure(Behaviour { status: 202, headers, ..Behaviour::default() });
    assert_eq!(example.service_for(&cart), "web");
    assert_eq!(example.backend("web").last_request().headers.all("X-Auth-Request-User"), ["ada"]);
}

#[test]
fn cors_and_limits_admit_one_origin_and_three_requests() {
    const ORIGIN: &str = "https://app.example.com";
    let example = Example::start(Launcher::new(BINARY), "cors-and-limits", &["api"]);
    for (method, origin, status) in [
        ("OPTIONS", ORIGIN, 204),
        ("GET", ORIGIN, 200),
        ("GET", "https://other.example.com", 200),
        ("GET", ORIGIN, 200),
        ("GET", ORIGIN, 503),
        ("OPTIONS", ORIGIN, 204),
    ] {
        let request = Request::new(method, "http://shop.localhost/").header("Origin", origin);
        let response = example.proxy.send(&request);
        let allowed = response.headers.get("Access-Control-Allow-Origin");
        assert_eq!((response.status, allowed), (status, (origin == ORIGIN).then_some(ORIGIN)));
    }
}

#[test]
fn snippets_shut_a_path_answer_redirect_and_set_headers() {
    let settings: serde_json::Value =
        serde_saphyr::from_str(&read("snippets", "settings.yaml")).unwrap();
    let launcher = (settings["data"].as_object().unwrap().iter())
        .fold(Launcher::new(BINARY), |all, (key, value)| all.setting(key, value.as_str().unwrap()));
    let mut example = Example::start(launcher, "snippets", &["web"]);
    let get = |path| example.proxy.get(&format!("http://shop.localhost{path}"));
    assert_eq!(get("/metrics").status, 403);
    assert_eq!(get("/robots.txt").text(), "User-agent: *\nDisallow: /cart\n");
    assert_eq!(get("/basket/7").headers.get("Location"), Some("http://shop.localhost/cart/7"));

    let request = Request::get("http://shop.localhost/").header("Cookie", "language=cy");
    assert_eq!(example.proxy.send(&request).headers.get("X-Frame-Options"), Some("DENY"));
    assert_eq!(example.backend("web").last_request().headers.get("X-Language"), Some("cy"));
}
