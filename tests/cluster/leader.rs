//! One replica at a time writes to the cluster, and all of them serve.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use hawsepipe_harness::{Behaviour, Client, Cluster, Ingress, Process, Request, eventually};
use serde_json::json;

use crate::replicas::{
    ADDRESS, PUBLISH_ADDRESS, assert_nothing_was_refused, leader, leads, own, published, replica,
    stop, wait_for_addresses,
};
use crate::{backend, cluster};

/// Keeps a connection under `keep-alive-requests`, however long the election takes.
const PAUSE_BETWEEN_REQUESTS: Duration = Duration::from_millis(20);

#[track_caller]
fn wait_for_sole_leader(cluster: &Cluster, replicas: &BTreeMap<&str, Process>) -> String {
    eventually("exactly the holder of the Lease leads", || {
        let leading = replicas.iter().filter(|(_, process)| leads(process));
        let leading: Vec<_> = leading.map(|(&name, _)| name).collect();
        leader(cluster).is_some_and(|holder| leading == [holder])
    });
    leader(cluster).unwrap()
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn another_of_three_replicas_takes_over_from_a_killed_leader_and_traffic_never_fails() {
    let cluster = cluster();
    let app = backend("app", Behaviour::default());
    cluster.apply(&app);
    cluster.apply(&Ingress::new("web"));
    let start = |name| (name, replica(&cluster, name, &[PUBLISH_ADDRESS, "--enable-metrics"]));
    let mut replicas = BTreeMap::from(["one", "two", "three"].map(start));
    let first = wait_for_sole_leader(&cluster, &replicas);
    wait_for_addresses(&cluster, "web", &[ADDRESS]);

    let killed = replicas.remove(first.as_str());
    let mut connections: Vec<_> =
        replicas.values().map(|process| Client::of(process).connect()).collect();
    drop(killed);
    cluster.apply(&Ingress::new("later").route("/later", "app"));
    eventually("the new Ingress has its address", || {
        for connection in &mut connections {
            assert_eq!(connection.exchange(&Request::get("/")).status, 200);
        }
        assert_eq!(published(&cluster, "web").len(), 1);
        thread::sleep(PAUSE_BETWEEN_REQUESTS);
        !published(&cluster, "later").is_empty()
    });
    assert_ne!(wait_for_sole_leader(&cluster, &replicas), first);
    assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn lease_of_an_ingress_nginx_pod_is_respected_until_it_lapses() {
    let cluster = cluster();
    cluster.apply(&Ingress::new("web"));
    let mut lease = own("Lease", Cluster::LEASE);
    // Its clock is far behind, which must not matter.
    lease["spec"] = json!({
        "holderIdentity": "ingress-nginx-controller-0",
        "leaseDurationSeconds": 3600,
        "acquireTime": "2020-01-01T00:00:00.000000Z",
        "renewTime": "2020-01-01T00:00:00.000000Z",
        "leaseTransitions": 7,
    });
    cluster.apply(&lease);
    let process = replica(&cluster, "one", &[PUBLISH_ADDRESS]);
    eventually("the Lease was read three times", || {
        let calls = cluster.confined_calls();
        calls.iter().filter(|call| call.path.ends_with(Cluster::LEASE)).count() >= 3
    });
    assert_eq!(leader(&cluster).unwrap(), "ingress-nginx-controller-0");
    assert_eq!(published(&cluster, "web").len(), 0);

    lease["spec"]["leaseDurationSeconds"] = 1.into();
    cluster.apply(&lease);
    wait_for_addresses(&cluster, "web", &[ADDRESS]);
    let spec = &cluster.get(&lease).unwrap()["spec"];
    assert_eq!(spec["holderIdentity"], "one");
    assert_eq!([&spec["leaseDurationSeconds"], &spec["leaseTransitions"]], [4, 8]);
    stop(process);
    assert_nothing_was_refused(&cluster);
}
