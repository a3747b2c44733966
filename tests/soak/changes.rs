//! What happens to the cluster meanwhile. Each change is waited for, and must then hold.

use std::time::Duration;

use hawsepipe_harness::{Authority, HOST, Ingress, Manifest, Request, Rule, eventually, manifest};

use crate::Soak;
use crate::sites::renew_certificate;

const PAUSE: Duration = Duration::from_millis(400);
const KINDS: [fn(&Soak, usize); 6] = [edit, scale, renew, kill, redirect, come_and_go];

pub(crate) fn make(soak: &Soak) -> String {
    let count =
        soak.repeat(PAUSE, |round| KINDS[round % KINDS.len()](soak, 1 + round / KINDS.len()));
    format!("{count} changes")
}

fn edit(soak: &Soak, turn: usize) {
    let site = soak.sites.all()[turn % 4];
    soak.cluster.apply(&site.ingress(turn));
    let request = Request::get(&format!("/version/{}/{turn}", site.name));
    eventually("the new version is served", || soak.client.send(&request).status == 503);
}

/// Changes the number of a site's pods, and revives the dead.
fn scale(soak: &Soak, turn: usize) {
    let site = soak.sites.all()[turn % 4];
    site.set_pods(fastrand::usize(2..6), 0);
    let (objects, listed) = {
        let backend = site.backend();
        (backend.objects(), backend.pods())
    };
    soak.cluster.apply(&objects);
    if site.name == soak.sites.grpc.name {
        return;
    }
    let mut connection = soak.client.connect();
    let mut pod =
        || site.claim(&connection.exchange(&Request::get(&format!("/{}", site.name)))).pod.unwrap();
    eventually("only listed pods answer", || (0..60).all(|_| listed.contains(&pod())));
    assert!((0..20).all(|_| listed.contains(&pod())), "a removed pod got a request");
}

fn renew(soak: &Soak, _: usize) {
    let certificate = renew_certificate(&soak.cluster);
    let request = Request::get(&format!("https://{HOST}/unknown"));
    eventually("the new certificate is served", || {
        soak.client.send(&request).certificate.unwrap() == certificate.der
    });
}

/// The WebSocket would end with its pod, so those are spared.
fn kill(soak: &Soak, turn: usize) {
    let site = soak.sites.all()[turn % 3];
    let pods = site.backend().pods().len();
    site.set_pods(pods, 1);
}

/// Moves a path from one web site to the other.
fn redirect(soak: &Soak, turn: usize) {
    let site = &soak.sites.web[turn % 2];
    soak.cluster.apply(&Ingress::new("moving").route("/moving", site.name));
    let answer = || soak.client.send(&Request::get("/moving"));
    eventually("the path has moved", || answer().body == site.body);
    for _ in 0..5 {
        site.claim(&answer());
    }
}

/// A host with a certificate and names that were never used before, in place of the last one.
fn come_and_go(soak: &Soak, turn: usize) {
    let site = &soak.sites.web[0];
    let objects = |turn| {
        let (name, host) = (format!("guest-{turn}"), format!("guest-{turn}.example.test"));
        let secret = manifest::tls_secret(&name, &Authority::shared().issue(&name, &[&host]));
        let ingress = Ingress::new(&name).tls(&name, &[&host]).annotation("limit-rps", "100");
        let ingress = ingress.rule(Rule { host, service: site.name.into(), ..Rule::default() });
        [secret.objects(), ingress.objects()].concat()
    };
    let answer =
        |turn| soak.client.send(&Request::get(&format!("https://guest-{turn}.example.test/")));
    soak.cluster.delete(&objects(turn - 1));
    soak.cluster.apply(&objects(turn));
    eventually("the new host is served", || answer(turn).status != 404);
    site.claim(&answer(turn));
    assert_eq!(answer(turn - 1).status, 404, "a deleted host is served");
}
