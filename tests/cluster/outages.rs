//! The API server may be away, at the start or later.

use std::time::Duration;

use hawsepipe_harness::{Behaviour, Client, Ingress, Request, holds_within};

use crate::{BINARY, backend, cluster};

/// Long enough for the watches to fail and to be tried again.
const OUTAGE: Duration = Duration::from_secs(2);
/// The watches back off during an outage, and so may be slow to notice its end.
const RECOVERY: Duration = Duration::from_mins(1);

fn status(client: &Client, path: &str) -> u16 {
    client.send(&Request::get(path)).status
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn not_ready_until_synced_and_then_at_once_complete() {
    let mut cluster = cluster();
    let app = backend("app", Behaviour::default());
    cluster.apply(&app);
    cluster.apply(&Ingress::new("web"));
    cluster.stop_api_server();

    let process = cluster.launch(BINARY, &[]);
    let health = Client::at(process.listener("healthz"));
    assert!(!holds_within(OUTAGE, || status(&health, "/healthz") != 500), "ready too early");

    cluster.start_api_server();
    assert!(holds_within(RECOVERY, || status(&health, "/healthz") == 200), "never ready");
    assert_eq!(status(&Client::of(&process), "/"), 200);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn last_table_serves_through_an_outage_and_later_changes_apply() {
    let mut cluster = cluster();
    let app = backend("app", Behaviour::default());
    let route = |name: &str| Ingress::new(name).route(&format!("/{name}"), "app");
    cluster.apply(&app);
    cluster.apply(&vec![route("kept"), route("deleted")]);
    let process = cluster.launch(BINARY, &[]);
    let (client, health) = (Client::of(&process), Client::at(process.listener("healthz")));
    let is_unharmed = || status(&client, "/kept") == 200 && status(&health, "/healthz") == 200;

    cluster.stop_api_server();
    assert!(!holds_within(OUTAGE, || !is_unharmed()), "the outage showed");

    cluster.start_api_server();
    cluster.delete(&route("deleted"));
    cluster.apply(&route("added"));
    let caught_up = holds_within(RECOVERY, || {
        assert!(is_unharmed(), "the recovery showed");
        status(&client, "/added") == 200 && status(&client, "/deleted") == 404
    });
    assert!(caught_up, "the changes did not apply");
}
