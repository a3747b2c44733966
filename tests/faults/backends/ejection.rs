//! A pod that fails gets little traffic, whatever is spoken to it, and gets it back when it recovers.

use std::net::SocketAddr;
use std::time::Duration;

use hawsepipe_harness::fastcgi::Call;
use hawsepipe_harness::{
    Backend, Behaviour, Client, FreePort, Protocol, Request, Scripted, despite_stalls, eventually,
    manifest,
};
use serde_json::Value;

use crate::faults::{Pairs, Rig, TO_HTTP2, annotated, configured, site};

const EJECTIONS: &str = "hawsepipe_endpoint_ejections_total";
const EJECTED: &str = "hawsepipe_ejected_endpoints";
const NO_RETRY: (&str, &str) = ("proxy-next-upstream", "off");
/// A sick pod of two would get half of these.
const REQUESTS: u64 = 40;

/// Makes `pod` one more pod of the Service `app`.
fn another_pod(pod: SocketAddr) -> Value {
    let mut slice = manifest::endpoint_slice("app", &[pod]);
    slice["metadata"]["name"] = "more".into();
    slice
}

/// Sends requests until the sick pod is ejected, and then checks that only its trials fail.
#[track_caller]
fn assert_only_trials_fail(proxy: &Rig, mut succeeds: impl FnMut() -> bool) {
    eventually("the pod is ejected", || !succeeds() && proxy.metric(EJECTED) == 1);
    let before = proxy.metric(EJECTIONS);
    let failed = (0..REQUESTS).filter(|_| !succeeds()).count() as u64;
    assert_eq!(failed, proxy.metric(EJECTIONS) - before);
    assert!(failed < REQUESTS / 4, "{failed} failed");
}

#[test]
fn pod_that_drops_packets_gets_only_trials_in_http1_and_http2() {
    for (protocol, annotation) in
        [(Protocol::Http, ("backend-protocol", "HTTP")), (Protocol::H2c, TO_HTTP2)]
    {
        let app = Backend::start("app", Behaviour { protocol, ..Behaviour::default() });
        let lost = Scripted::new("lost");
        let _black_hole = lost.drop_packets();
        let ingress = annotated("web", &[annotation, NO_RETRY, ("proxy-connect-timeout", "1")]);
        let launcher = configured(&[]).with(&app).with(&another_pod(lost.address()));
        let proxy = Rig::start(launcher.with(&ingress));
        assert_only_trials_fail(&proxy, || proxy.get("/").status == 200);
    }
}

#[test]
fn frozen_pod_gets_only_trials() {
    despite_stalls(|| {
        let (app, frozen) = (Backend::echo("app"), Scripted::new("frozen"));
        let ingress = annotated("web", &[NO_RETRY, ("proxy-read-timeout", "1")]);
        let launcher = configured(&[]).with(&app).with(&another_pod(frozen.address()));
        let proxy = Rig::start(launcher.with(&ingress));
        assert_only_trials_fail(&proxy, || proxy.get("/").status == 200);
    });
}

#[test]
fn frozen_pod_is_ejected_although_every_client_leaves_before_the_timeout() {
    let (app, frozen) = (Backend::echo("app"), Scripted::new("frozen"));
    let proxy = Rig::start(site(&[]).with(&app).with(&another_pod(frozen.address())));
    eventually("the pod is ejected", || {
        let mut client = proxy.connect();
        client.socket().set_read_timeout(Some(Duration::from_millis(400))).unwrap();
        client.try_exchange(&Request::get("/")).is_err() && proxy.metric(EJECTIONS) > 0
    });
    assert_eq!(proxy.process.stdout.matching(" 504 "), [""; 0]);
}

#[test]
fn fastcgi_pod_that_refuses_gets_only_trials() {
    let (app, gone) = (Scripted::new("app"), FreePort::reserve());
    let ingress = annotated("web", &[NO_RETRY, ("backend-protocol", "FCGI")]);
    let launcher = configured(&[]).with(&app).with(&another_pod(gone.address()));
    let proxy = Rig::start(launcher.with(&ingress));
    let mut failures = 0;
    assert_only_trials_fail(&proxy, || {
        let mut client = proxy.client().preamble(Request::get("/").to_bytes()).connect();
        let mut responder = None;
        eventually("the request is taken or has failed", || {
            responder = app.try_accept();
            responder.is_some() || proxy.process.stdout.matching("\" 502 ").len() > failures
        });
        let Some(mut responder) = responder else {
            failures += 1;
            return false;
        };
        let call = Call::read(&mut responder);
        responder.send(call.answer("Content-Length: 0\r\n\r\n"));
        client.read_response().status == 200
    });
}

#[test]
fn pod_of_a_tcp_service_that_refuses_gets_only_trials() {
    let (app, gone, port) = (Backend::echo("app"), FreePort::reserve(), FreePort::reserve());
    let bind = FreePort::ADDRESS.to_string();
    let launcher = configured(&[("bind-address", &bind), ("proxy-stream-next-upstream", "false")])
        .flag("--tcp-services-configmap=default/tcp")
        .with(&manifest::config_map("tcp", [(port.number(), "default/app:80")]));
    let proxy = Rig::start(launcher.with(&app).with(&another_pod(gone.address())));
    let client = Client::at(port.address());
    assert_only_trials_fail(&proxy, || client.try_send(&Request::get("/")).is_ok());
}

#[test]
fn ejection_outlasts_new_tables_and_new_pods() {
    let pods = |pods| Behaviour { pods, dead: 1, ..Behaviour::default() };
    let mut app = Backend::start("app", pods(2));
    let mut proxy = Rig::start(configured(&[]).with(&app).with(&annotated("web", &[NO_RETRY])));
    eventually("the pod is ejected", || proxy.get("/").status == 502);
    app.configure(pods(3));
    proxy.apply(&app);
    proxy.apply(&annotated("web", &[NO_RETRY, ("proxy-body-size", "2m")]));
    assert_eq!(proxy.metric(EJECTED), 1);

    proxy.apply(&manifest::endpoint_slice("app", &app.pods()[1..]));
    eventually("a pod that is gone no longer counts", || proxy.metric(EJECTED) == 0);
}

#[test]
fn last_pod_is_never_ejected() {
    let pods = |dead| Behaviour { pods: 2, dead, ..Behaviour::default() };
    let mut app = Backend::start("app", pods(2));
    let proxy = Rig::start(site(&[]).with(&app));
    for _ in 0..10 {
        assert_eq!(proxy.get("/").status, 502);
    }
    assert_eq!(proxy.metric(EJECTED), 1);
    app.configure(pods(0));
    assert_eq!(proxy.get("/").status, 200);
}

#[test]
fn own_5xx_ejects_only_if_it_is_listed_for_retries() {
    let app = Backend::echo("app");
    let sick = Backend::start("sick", Behaviour { status: 503, ..Behaviour::default() });
    let mut proxy = Rig::start(site(&[]).with(&app).with(&another_pod(sick.pods()[0])));
    let failed = (0..REQUESTS).filter(|_| proxy.get("/").status == 503).count() as u64;
    assert_eq!((failed, proxy.metric(EJECTIONS)), (REQUESTS / 2, 0));

    let listed = [("proxy-next-upstream", "http_503"), ("proxy-next-upstream-tries", "1")];
    proxy.apply(&annotated("web", &listed));
    assert_only_trials_fail(&proxy, || proxy.get("/").status == 200);
}

/// Three pods, and a request with a key or a cookie that leads to the first.
fn bound_to_first_pod(annotations: Pairs<'_>) -> (Rig, Backend, Request) {
    let app = Backend::start("app", Behaviour { pods: 3, ..Behaviour::default() });
    let launcher = configured(&[("upstream-keepalive-connections", "0")]).with(&app);
    let proxy = Rig::start(launcher.with(&annotated("web", annotations)));
    let bound = (0..200).find_map(|key| {
        let request = Request::get(&format!("/{key}"));
        let response = proxy.send(&request);
        let cookie = response.headers.get("Set-Cookie").and_then(|line| line.split(';').next());
        let is_first = app.request_behind(&response)?.pod == Some(app.pods()[0]);
        is_first.then(|| request.headers("Cookie", cookie.as_slice()))
    });
    (proxy, app, bound.unwrap())
}

#[test]
fn hash_and_balanced_session_leave_an_ejected_pod_and_return_to_it() {
    for annotation in [("upstream-hash-by", "$request_uri"), ("affinity", "cookie")] {
        let (proxy, mut app, request) = bound_to_first_pod(&[annotation]);
        let pod = |app: &Backend| {
            let response = proxy.send(&request);
            assert_eq!((response.status, response.headers.get("Set-Cookie")), (200, None));
            app.request_behind(&response).unwrap().pod.unwrap()
        };
        app.configure(Behaviour { pods: 3, dead: 1, ..Behaviour::default() });
        let stand_in = pod(&app);
        assert!((0..REQUESTS).all(|_| pod(&app) == stand_in));

        app.configure(Behaviour { pods: 3, ..Behaviour::default() });
        eventually("it returns", || pod(&app) == app.pods()[0]);
        assert!((0..REQUESTS).all(|_| pod(&app) == app.pods()[0]));
        assert_eq!(proxy.metric(EJECTED), 0);
    }
}

#[test]
fn persistent_session_stays_with_its_ejected_pod_and_new_ones_avoid_it() {
    let persistent = [("affinity", "cookie"), ("affinity-mode", "persistent"), NO_RETRY];
    let (proxy, mut app, request) = bound_to_first_pod(&persistent);
    app.configure(Behaviour { pods: 3, dead: 1, ..Behaviour::default() });
    assert!((0..REQUESTS).all(|_| proxy.send(&request).status == 502));
    assert_only_trials_fail(&proxy, || proxy.get("/").status == 200);

    app.configure(Behaviour { pods: 3, ..Behaviour::default() });
    assert_eq!(app.request_behind(&proxy.send(&request)).unwrap().pod, Some(app.pods()[0]));
    assert_eq!(proxy.metric(EJECTED), 0);
}

#[test]
fn ewma_sends_a_frozen_pod_few_requests_before_any_has_timed_out() {
    despite_stalls(|| {
        let (app, frozen) = (Backend::echo("app"), Scripted::new("frozen"));
        let launcher = site(&[("load-balance", "ewma")]).with(&app);
        let proxy = Rig::start(launcher.with(&another_pod(frozen.address())));
        let (mut clients, mut stuck) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            clients.push(proxy.client().preamble(Request::get("/").to_bytes()).connect());
            eventually("a pod has the request", || {
                stuck.extend(frozen.try_accept());
                stuck.len() + app.requests().len() == clients.len()
            });
        }
        assert!(stuck.len() < 15, "{} are stuck", stuck.len());
    });
}
