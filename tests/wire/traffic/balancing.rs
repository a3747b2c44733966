//! Balancing by requests in progress, slow start and backup Services.

use hawsepipe_harness::{Backend, Behaviour, Request, Scripted, eventually};

use super::health_checks::{answering, service_of};
use crate::wire::annotated_site;

#[test]
fn a_pod_is_avoided_while_it_has_more_requests_in_progress() {
    for method in ["least_conn", "random_two"] {
        let (slow, quick) = (Scripted::new("slow"), Backend::echo("quick"));
        let launcher =
            annotated_site(&[("hawsepipe.io/balance", method)]).setting("worker-processes", "1");
        let mut proxy = launcher.with(&service_of(&[&slow])).start();
        // Two, since a quick request may still count when the next comes.
        let downloads = [(); 2].map(|()| {
            let mut client = proxy.connect();
            client.send(Request::get("/").to_bytes());
            let mut pod = slow.accept();
            pod.read_request();
            pod.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\na");
            client.read_response_head();
            (client, pod)
        });
        proxy.apply(&service_of(&[&slow, &quick]));
        assert_eq!(answering(&proxy), ["quick"], "{method}");

        for (mut client, mut pod) in downloads {
            pod.send("b");
            assert_eq!(client.read_exactly(2), b"ab");
        }
        let mut clients = Vec::new();
        eventually("the slow pod gets requests again", || {
            let mut client = proxy.connect();
            client.send(Request::get("/").to_bytes());
            clients.push(client);
            slow.try_accept().is_some()
        });
    }
}

#[test]
fn a_new_pod_starts_slowly_unless_it_is_alone() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    // A year, so that its share stays below one in a million while this runs.
    let mut proxy =
        annotated_site(&[("hawsepipe.io/slow-start", "1y")]).with(&service_of(&[&old])).start();
    proxy.apply(&service_of(&[&old, &new]));
    assert_eq!(answering(&proxy), ["old"]);
    proxy.delete(&service_of(&[&old])[0]);
    assert_eq!(answering(&proxy), ["new"]);
}

#[test]
fn the_backup_serves_while_every_pod_is_dead_unhealthy_or_gone() {
    let (mut app, spare) = (Backend::echo("app"), Backend::echo("spare"));
    let backup = ("hawsepipe.io/backup-service", "spare:http");
    let passive = annotated_site(&[backup]).with(&app).with(&spare).start();
    assert_eq!(answering(&passive), ["app"]);
    app.configure(Behaviour { dead: 1, ..Behaviour::default() });
    assert_eq!(answering(&passive), ["spare"]);
    app.configure(Behaviour::default());
    eventually("the pod is back", || answering(&passive) == ["app"]);

    let check = [
        backup,
        ("hawsepipe.io/health-check", "http"),
        ("hawsepipe.io/health-check-interval", "100ms"),
    ];
    let mut active = annotated_site(&check).with(&app).with(&spare).start();
    app.configure(Behaviour { status: 503, ..Behaviour::default() });
    eventually("the backup serves", || answering(&active) == ["spare"]);
    active.delete(&app);
    assert_eq!(answering(&active), ["spare"]);
    active.delete(&spare);
    assert_eq!(answering(&active), ["503"]);
}
