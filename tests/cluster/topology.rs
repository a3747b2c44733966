//! Zone hints, which the controller compares with the zone of its own Pod's node.

use std::collections::BTreeSet;

use hawsepipe_harness::{
    Backend, Behaviour, Client, Cluster, Ingress, Manifest, Request, eventually, manifest,
};
use serde_json::{Value, json};

use crate::{BINARY, backend, cluster, wait_for_status};

const FLAG: &str = "--enable-topology-aware-routing";
const HERE: Option<&str> = Some("north");
const AWAY: Option<&str> = Some("south");

/// How a Service asks for its hints to be followed.
#[derive(Clone, Copy, Debug)]
enum Asks {
    Not,
    ByAnnotation,
    PreferClose,
}

/// The objects of `app`, whose pods are hinted for `zones`.
fn hinted(app: &Backend, asks: Asks, zones: [Option<&str>; 3]) -> Vec<Value> {
    let [mut service, mut slice] = app.objects().try_into().unwrap();
    match asks {
        Asks::Not => {}
        Asks::ByAnnotation => {
            service["metadata"]["annotations"] =
                json!({"service.kubernetes.io/topology-mode": "auto"});
        }
        Asks::PreferClose => service["spec"]["trafficDistribution"] = "PreferClose".into(),
    }
    for (pod, zone) in zones.into_iter().enumerate() {
        if let Some(zone) = zone {
            slice["endpoints"][pod]["hints"] = json!({"forZones": [{"name": zone}]});
        }
    }
    vec![service, slice]
}

fn site() -> (Cluster, Backend) {
    let (cluster, app) = (cluster(), backend("app", Behaviour { pods: 3, ..Behaviour::default() }));
    cluster.apply(&hinted(&app, Asks::ByAnnotation, [HERE, AWAY, HERE]));
    cluster.apply(&Ingress::new("web"));
    (cluster, app)
}

fn node_in(zone: Option<&str>) -> Value {
    let mut node = manifest::named("Node", Cluster::NODE);
    if let Some(zone) = zone {
        node["metadata"]["labels"] = json!({"topology.kubernetes.io/zone": zone});
    }
    node
}

/// Waits until the pods that answer are those with these numbers.
#[track_caller]
fn wait_for_pods(client: &Client, app: &Backend, numbers: &[usize]) {
    let expected: BTreeSet<_> =
        numbers.iter().map(|&number| app.pods().get(number).copied()).collect();
    eventually(&format!("just the pods {numbers:?} answer"), || {
        let mut connection = client.connect();
        let pod = |_| app.request_behind(&connection.exchange(&Request::get("/")))?.pod;
        (0..12).map(pod).collect::<BTreeSet<_>>() == expected
    });
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn hints_count_where_the_service_asks_and_every_endpoint_has_one() {
    let (cluster, app) = site();
    cluster.apply(&node_in(HERE));
    let process = cluster.launch(BINARY, &[FLAG]);
    let client = Client::of(&process);
    wait_for_pods(&client, &app, &[0, 2]);

    // Each row expects other pods than the one before, so none passes on the earlier state.
    for (asks, zones, pods) in [
        (Asks::Not, [HERE, AWAY, HERE], &[0, 1, 2][..]),
        (Asks::PreferClose, [AWAY, HERE, AWAY], &[1]),
        (Asks::PreferClose, [AWAY, AWAY, AWAY], &[0, 1, 2]),
        (Asks::ByAnnotation, [AWAY, AWAY, HERE], &[2]),
        (Asks::ByAnnotation, [None, AWAY, HERE], &[0, 1, 2]),
    ] {
        cluster.apply(&hinted(&app, asks, zones));
        wait_for_pods(&client, &app, pods);
    }
    cluster.apply(&hinted(&app, Asks::ByAnnotation, [AWAY; 3]));
    wait_for_status(&client, "/", 503);
}

#[test]
#[ignore = "needs tests/cluster/run"]
fn every_pod_is_used_without_the_flag_or_without_a_zone() {
    let (cluster, app) = site();
    for (node, flags) in [(None, &[FLAG][..]), (Some(None), &[FLAG]), (Some(HERE), &[])] {
        if let Some(zone) = node {
            cluster.apply(&node_in(zone));
        }
        let process = cluster.launch(BINARY, flags);
        wait_for_pods(&Client::of(&process), &app, &[0, 1, 2]);
    }
}
