//! The status page in a browser, while the API server is away and while one pod replaces another.

use hawsepipe_harness::{Browser, Client, HOST};

use crate::outages::{RECOVERY, replace, site, status};
use crate::replicas::{replica, stop};

#[test]
#[ignore = "needs tests/cluster/run"]
fn open_page_reports_an_outage_of_the_api_server_and_catches_up() {
    let (mut cluster, _app) = site();
    let process = replica(&cluster, "one", &[]);
    let page = Browser::open(process.listener("status"), &format!("/?url={HOST}/first"));
    page.wait_for("#routes", "/first");
    page.wait_for("#explanation", "Outcome forwarded");

    cluster.stop_api_server();
    page.wait_for("#alerts", "No contact with the API server for");
    page.wait_for("#alerts", "ingresses");
    // The page itself stays current, and shows the table that still serves.
    assert_eq!(status(&Client::of(&process), "/missing"), 404);
    page.wait_for("#own-responses", "no-rule 1");
    page.wait_for("#state", "Live");
    page.wait_for("#routes", "/first");

    cluster.start_api_server();
    replace(&cluster, "first", "second");
    page.wait(RECOVERY, "the outage is over", || {
        page.text("#alerts").is_empty() && page.text("#routes").contains("/second")
    });
    page.wait_for("#explanation", "Outcome 404");
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn open_page_follows_a_handover_and_shows_only_the_new_pods_figures() {
    let (cluster, _app) = site();
    let old = replica(&cluster, "old", &["--share-ports"]);
    let address = old.listener("status");
    let page = Browser::open(address, "/");
    assert_eq!(status(&Client::of(&old), "/missing"), 404);
    page.wait_for("#process", "ingress-system/old");
    page.wait_for("#own-responses", "no-rule 1");
    assert!(!page.text("#alerts").contains("Another process"));

    let new =
        replica(&cluster, "new", &["--share-ports", &format!("--status-port={}", address.port())]);
    new.listener("status");
    stop(old);
    page.wait_for("#process", "ingress-system/new");
    page.wait_for("#alerts", "Another process has answered since");
    page.wait_for("#state", "Live");
    assert_eq!(page.text("#own-responses"), "");
    replace(&cluster, "first", "second");
    page.wait_for("#routes", "/second");
}
