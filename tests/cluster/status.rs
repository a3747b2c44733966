//! `status.loadBalancer` of each served Ingress, from each of its sources.

use hawsepipe_harness::{Cluster, Ingress, Manifest, manifest};
use serde_json::{Value, json};

use crate::cluster;
use crate::replicas::{
    ADDRESS, PUBLISH_ADDRESS, assert_nothing_was_refused, own, pod, published, replica, stop,
    wait_for_addresses,
};

fn ingress(name: &str) -> Ingress {
    Ingress::new(name).route(&format!("/{name}"), "app")
}

fn with_address(ingress: &Ingress, address: &str) -> Value {
    let mut object = ingress.objects().remove(0);
    object["status"] = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
    object
}

fn node(name: &str, addresses: &[(&str, &str)]) -> Value {
    let entry = |(kind, address): &(&str, &str)| json!({"type": kind, "address": address});
    let mut node = manifest::named("Node", name);
    node["status"] = json!({"addresses": addresses.iter().map(entry).collect::<Value>()});
    node
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn fixed_addresses_are_written_once_and_emptied_by_the_last_pod() {
    let cluster = cluster();
    cluster.apply(&ingress("web"));
    cluster.apply(&with_address(&ingress("foreign").class(Some("other")), "192.0.2.1"));
    let several = "--publish-status-address=lb.example.test,192.0.2.9,192.0.2.8";
    let sorted = ["192.0.2.8", "192.0.2.9", "lb.example.test"];
    let process = replica(&cluster, "one", &[several, "--status-update-interval=5"]);
    wait_for_addresses(&cluster, "web", &sorted);

    // The repair shows that the leader has looked again.
    cluster.apply(&ingress("new"));
    wait_for_addresses(&cluster, "new", &sorted);
    cluster.apply(&with_address(&ingress("new"), "192.0.2.1"));
    wait_for_addresses(&cluster, "new", &sorted);
    stop(process);
    let mut writes = cluster.confined_calls();
    writes.retain(|call| call.verb == "update" && call.path.ends_with("/web/status"));
    assert_eq!(writes.len(), 1, "{writes:#?}");
    assert_eq!(published(&cluster, "web").len(), 3, "several addresses stay");

    let mut older = pod("older", Cluster::NODE);
    older["metadata"]["labels"]["pod-template-hash"] = "old".into();
    cluster.apply(&older);
    let process = replica(&cluster, "one", &[PUBLISH_ADDRESS]);
    wait_for_addresses(&cluster, "web", &[ADDRESS]);
    stop(process);
    assert_eq!(published(&cluster, "web").len(), 1, "a pod of another revision remains");

    cluster.delete(&older);
    for (clears, left) in [(false, 1), (true, 0)] {
        let flag = format!("--update-status-on-shutdown={clears}");
        let process = replica(&cluster, "one", &[PUBLISH_ADDRESS, &flag]);
        let witness = format!("witness-{clears}");
        cluster.apply(&ingress(&witness));
        wait_for_addresses(&cluster, &witness, &[ADDRESS]);
        stop(process);
        assert_eq!(published(&cluster, "web").len(), left, "{flag}");
    }
    wait_for_addresses(&cluster, "foreign", &["192.0.2.1"]);
    assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn addresses_come_from_the_published_service_whatever_its_type() {
    let cluster = cluster();
    cluster.apply(&ingress("web"));
    let kinds: [(Value, &[&str]); 5] = [
        (json!({"type": "ClusterIP", "clusterIP": "10.96.0.11"}), &["10.96.0.11"]),
        (json!({"type": "NodePort", "clusterIP": "10.96.0.12"}), &["10.96.0.12"]),
        (json!({"type": "NodePort", "externalIPs": ["192.0.2.3"]}), &["192.0.2.3"]),
        (json!({"type": "ExternalName", "externalName": "lb.example.test"}), &["lb.example.test"]),
        (json!({"type": "LoadBalancer", "externalIPs": ["192.0.2.5"]}), &["192.0.2.5"]),
    ];
    let mut service = own("Service", "front");
    let mut process = None;
    for (spec, addresses) in kinds {
        drop(process.take());
        cluster.delete(&service);
        service["spec"] = spec;
        service["spec"]["ports"] = json!([{"port": 80}]);
        cluster.apply(&service);
        let flags = ["--publish-service=ingress-system/front", "--status-update-interval=5"];
        process = Some(replica(&cluster, "one", &flags));
        wait_for_addresses(&cluster, "web", addresses);
    }

    let assigned = json!([{"hostname": "cloud.example.test"}, {"ip": "192.0.2.4"}]);
    service["status"] = json!({"loadBalancer": {"ingress": assigned}});
    cluster.apply(&service);
    wait_for_addresses(&cluster, "web", &["192.0.2.4", "192.0.2.5", "cloud.example.test"]);
    assert_nothing_was_refused(&cluster);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn addresses_are_otherwise_those_of_the_nodes_with_a_ready_pod() {
    let cluster = cluster();
    cluster.apply(&ingress("web"));
    cluster.apply(&vec![
        node(Cluster::NODE, &[("InternalIP", "10.0.0.1"), ("ExternalIP", "192.0.2.1")]),
        node("private", &[("InternalIP", "10.0.0.2"), ("Hostname", "private")]),
        node("unused", &[("ExternalIP", "192.0.2.3")]),
    ]);
    let (mut unready, mut stranger) = (pod("unready", "unused"), pod("stranger", "unused"));
    unready["status"]["conditions"][0]["status"] = "False".into();
    stranger["metadata"]["labels"]["app"] = "another".into();
    cluster.apply(&vec![pod("two", "private"), pod("three", "private"), unready, stranger]);

    let process = replica(&cluster, "one", &[]);
    wait_for_addresses(&cluster, "web", &["10.0.0.2", "192.0.2.1"]);
    drop(process);
    let _process = replica(&cluster, "one", &["--report-node-internal-ip-address"]);
    wait_for_addresses(&cluster, "web", &["10.0.0.1", "10.0.0.2"]);
    assert_nothing_was_refused(&cluster);
}
