//! The EndpointSlices of a Gateway whose Service cannot be brought up to date.

use hawsepipe_harness::gateway::{gateway, listener};
use hawsepipe_harness::{Cluster, eventually, manifest};
use serde_json::{Value, json};

use super::{addressed_replica, condition, is_true, main_gateway, prepared, status};
use crate::replicas::pod;

#[test]
#[ignore = "needs tests/cluster/run"]
fn slices_follow_pods_and_ports_while_a_gateway_is_refused() {
    let cluster = prepared();
    cluster.apply(&main_gateway());
    let _process = addressed_replica(
        &cluster,
        &["--gateway-service-type=ClusterIP", "--gateway-port-range=21030-21031"],
    );
    let wait_for_slice = |port: &str, address: &str| {
        let is_current = |slice: Value| {
            slice["ports"].as_array().is_some_and(|all| all.len() == 1 && all[0]["name"] == port)
                && slice["endpoints"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|it| it["addresses"][0] == address))
        };
        let slice = manifest::named("EndpointSlice", "main-hawsepipe-ipv4");
        eventually(&format!("the slice has {address} and only {port}"), || {
            cluster.get(&slice).is_some_and(is_current)
        });
    };
    let add_pod = |name: &str, address: &str| {
        let mut added = pod(name, Cluster::NODE);
        added["status"]["podIPs"] = json!([{"ip": address}]);
        cluster.apply(&added);
    };
    let refuse = |main: &Value, cause: &str| {
        cluster.apply(main);
        status(&cluster, main, |it| {
            condition(it, "Programmed")["message"].as_str().is_some_and(|it| it.contains(cause))
        });
    };
    status(&cluster, &main_gateway(), |it| is_true(it, "Programmed"));
    wait_for_slice("tcp-80", "10.244.9.9");

    let on = |port: u16| listener(&format!("http-{port}"), "HTTP", port, "");
    let mut mislabelled = gateway("main", &[on(81)]);
    mislabelled["spec"]["infrastructure"] = json!({"labels": {"team": "not a label value"}});
    refuse(&mislabelled, "Its Service is refused");
    add_pod("two", "10.244.9.10");
    wait_for_slice("tcp-81", "10.244.9.10");

    refuse(&gateway("main", &[81, 82, 83].map(on)), "--gateway-port-range");
    add_pod("three", "10.244.9.11");
    wait_for_slice("tcp-81", "10.244.9.11");
}
