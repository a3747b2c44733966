//! Property: a host that `convert` calls the same treats real requests the same once its Ingresses
//! are replaced. `HAWSEPIPE_SEED` gives other inputs.

use fastrand::Rng;
use hawsepipe_harness::{
    Authority, Backend, Headers, Ingress, Proxy, Request, Rule, manifest, pick, seeded,
};

use super::items;
use crate::tools::{SNIPPETS, hawsepipe, run};

const ROUNDS: usize = 6;
const REQUESTS: usize = 80;
const SHARED: &str = "--shared-gateway=default/main";
const SERVICES: [&str; 3] = ["one", "two", "three"];
const HOSTS: [&str; 2] = ["a.test", "b.test"];
const PATHS: [&str; 8] = ["/", "/a", "/a/", "/a/b", "/ab", "/a/(.*)", "/b", "/a(/|$)(.*)"];
const SEGMENTS: [&str; 10] = ["a", "a", "b", "ab", "A", "%61", "..", "", "x%20y", "a;b"];
const ANNOTATIONS: [&[(&str, &str)]; 15] = [
    &[],
    &[("use-regex", "true")],
    &[("rewrite-target", "/to/$1")],
    &[("allowlist-source-range", "127.0.0.2")],
    &[("auth-type", "basic"), ("auth-secret", "users")],
    &[("app-root", "/b")],
    &[("ssl-redirect", "false"), ("enable-cors", "true")],
    &[("force-ssl-redirect", "true"), ("upstream-vhost", "inner.test")],
    &[("temporal-redirect", "https://c.test$request_uri")],
    &[("canary", "true"), ("canary-by-header", "X-Canary"), ("canary-by-cookie", "next")],
    &[("canary", "true"), ("canary-by-header", "X-Canary"), ("canary-weight", "100")],
    &[("configuration-snippet", "if ($arg_q) { rewrite ^/a(.*) /b$1 last; }")],
    &[("configuration-snippet", "add_header X-Uri $uri always;")],
    &[("server-snippet", "location = /b { return 418; } location ^~ /a/b { deny all; }")],
    &[("server-snippet", "rewrite ^/ab(.*) /a$1; location /a { return 410; }")],
];

fn ingress(random: &mut Rng, host: &'static str, number: usize) -> Ingress {
    let mut ingress = Ingress::new(&format!("ingress-{number}"));
    for _ in 0..random.usize(1..4) {
        let path = pick(random, &PATHS);
        let path_type = if path.contains('(') {
            "ImplementationSpecific"
        } else {
            pick(random, &["Prefix", "Prefix", "Exact"])
        };
        let service = pick(random, &SERVICES).into();
        ingress = ingress.rule(Rule {
            host: host.into(),
            path: path.into(),
            path_type: path_type.into(),
            service,
            ..Rule::default()
        });
    }
    if random.u8(..4) == 0 {
        ingress = ingress.tls("site", &[host]);
    }
    pick(random, &ANNOTATIONS).iter().fold(ingress, |it, (key, value)| it.annotation(key, value))
}

/// A request, and the last byte of its client's address.
fn request(random: &mut Rng, host: &str) -> (Request, u8) {
    let segments: Vec<_> = (0..random.usize(..4)).map(|_| pick(random, &SEGMENTS)).collect();
    let (scheme, query) = (pick(random, &["http", "https"]), pick(random, &["", "", "?q=1"]));
    let request = Request::get(&format!("{scheme}://{host}/{}{query}", segments.join("/")))
        .header("X-Request-ID", "1")
        .header("Origin", "https://c.test")
        .header("X-Canary", pick(random, &["always", "never", "maybe", "maybe"]))
        .header("Cookie", pick(random, &["a=b; next=always", "next=never", "xnext=always"]))
        .header("Authorization", pick(random, &["Basic YWRhOnNlY3JldA==", "Basic YWRhOm5v"]));
    (request, random.u8(1..3))
}

/// All that the client and the backend see, but for the fields that count or date requests.
fn outcome(proxy: &Proxy, backends: &[Backend], (request, client): &(Request, u8)) -> String {
    let fields = |headers: &Headers| {
        let is_steady =
            |name: &str| name != "date" && name != "content-length" && name != "x-echo-receipt";
        let lines =
            headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned()));
        let mut lines: Vec<_> = lines.filter(|(name, _)| is_steady(name)).collect();
        lines.sort();
        lines
    };
    let response = proxy.client().source([127, 0, 0, *client]).send(request);
    let got = backends.iter().zip(SERVICES).find_map(|(backend, name)| {
        let received = backend.request_behind(&response)?;
        Some(format!("{name} got {} {:?}", received.target, fields(&received.headers)))
    });
    let rest = got.unwrap_or_else(|| response.text().into_owned());
    let certificate = response.certificate.as_ref().map(Vec::len);
    format!("{} {:?} {certificate:?} {rest}", response.status, fields(&response.headers))
}

#[test]
fn a_host_that_is_called_the_same_treats_real_requests_the_same() {
    let mut random = seeded();
    let backends = SERVICES.map(Backend::echo).into_iter().collect::<Vec<_>>();
    let secrets = vec![
        manifest::tls_secret("site", &Authority::shared().issue("site", &HOSTS)),
        manifest::secret("users", [("auth", "ada:{PLAIN}secret")]),
    ];
    let launcher = SNIPPETS.iter().fold(hawsepipe(), |it, (key, value)| it.setting(key, value));
    let mut proxy = launcher.flag(SHARED).with(&secrets).with(&backends).start();
    let (folder, settings) = (proxy.folder().display().to_string(), manifest::settings_flag());

    let (mut same, mut forwarded) = (0, 0);
    for round in 0..ROUNDS {
        let ingresses: Vec<_> =
            (0..6).map(|number| ingress(&mut random, HOSTS[number % 2], number)).collect();
        proxy.apply(&ingresses);
        let report =
            run(&["convert", "-o=json", "--manifests", &folder, &settings, SHARED], "").json();
        let hosts = items(&report["hosts"]).iter().filter(|it| it["verdict"] == "same");
        let hosts: Vec<_> = hosts.map(|it| it["host"].as_str().unwrap()).collect();
        same += hosts.len();
        let all = hosts.iter().flat_map(|host| [host; REQUESTS / 2]);
        let requests: Vec<_> = all.map(|host| request(&mut random, host)).collect();
        let before: Vec<_> = requests.iter().map(|it| outcome(&proxy, &backends, it)).collect();
        if hosts.is_empty() {
            proxy.delete(&ingresses);
            continue;
        }
        let objects = items(&report["objects"]).to_vec();
        proxy.apply(&objects);
        proxy.delete(&ingresses);
        for (request, before) in requests.iter().zip(before) {
            forwarded += usize::from(before.contains(" got "));
            let head = String::from_utf8(request.0.head()).unwrap();
            assert_eq!(
                before,
                outcome(&proxy, &backends, request),
                "round {round}: {head}{report:#}"
            );
        }
        proxy.delete(&objects);
    }
    assert!(
        same >= ROUNDS && forwarded > same * 4,
        "{same} hosts were the same, with {forwarded} requests forwarded"
    );
}
