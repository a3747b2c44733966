//! Workloads in, values out.

use super::*;

const IMAGE: &str = "registry.test:5000/hawsepipe:0.1.0";

/// The switch of a release of `chart`, whose controller and pod have these further fields.
fn switch(chart: &str, image: &str, mut controller: Value, mut pod: Value) -> (Value, Switch) {
    let workload = json!({
        "labels": {"helm.sh/chart": format!("ingress-nginx-{chart}")},
        "annotations": {"meta.helm.sh/release-name": "edge", "meta.helm.sh/release-namespace": "system"},
    });
    (controller["name"], controller["image"]) =
        ("controller".into(), "mirror.test/theirs:v1".into());
    pod["containers"] = json!([controller]);
    let pod: PodSpec = serde_json::from_value(pod).unwrap();
    let release = Release::of(&serde_json::from_value(workload).unwrap(), &pod, &pod.containers[0]);
    let switch = release.unwrap().switch_to(&image.parse().unwrap());
    (serde_saphyr::from_str::<Value>(&switch.values).unwrap()["controller"].take(), switch)
}

#[test]
fn a_release_with_the_defaults_needs_only_the_image() {
    let hook = json!({"lifecycle": {"preStop": {"exec": {"command": [HOOK]}}}});
    let (values, switch) = switch("4.15.1", IMAGE, hook, json!({}));
    let image = json!({
        "repository": "registry.test:5000/hawsepipe", "tag": "0.1.0", "digest": "", "digestChroot": "", "chroot": false,
    });
    assert_eq!((values, switch.obstacles.len()), (json!({"image": image}), 0));
    let command =
        "helm upgrade edge ingress-nginx/ingress-nginx --namespace system --version 4.15.1";
    assert!(switch.values.contains(command), "{}", switch.values);
}

#[test]
fn a_template_and_modules_are_removed_with_a_warning() {
    let mounts = json!({"volumeMounts": [
        {"name": "nginx-template-volume", "mountPath": "/etc/nginx/template"},
        {"name": "modules", "mountPath": "/chroot/modules_mount"},
    ]});
    let pod = json!({"initContainers": [{"name": "opentelemetry", "image": "otel"}]});
    let (values, switch) = switch("4.11.5", IMAGE, mounts, pod);
    assert_eq!(values["customTemplate"]["configMapName"], "");
    assert_eq!(
        [&values["extraModules"], &values["opentelemetry"]["enabled"]],
        [&json!([]), &json!(false)]
    );
    assert_eq!(switch.values.matches("which hawsepipe does not run").count(), 2);
}

#[test]
fn a_hook_that_sleeps_becomes_a_grace_period() {
    let controller = json!({
        "args": ["--shutdown-grace-period=5"],
        "lifecycle": {"preStop": {"exec": {"command": ["/bin/sh", "-c", "sleep 30; /wait-shutdown"]}}},
    });
    let (values, _) = switch("4.15.1", IMAGE, controller, json!({}));
    assert_eq!(values["lifecycle"], json!({"preStop": {"exec": {"command": [HOOK]}}}));
    assert_eq!(values["extraArgs"], json!({"shutdown-grace-period": "35"}));
}

#[test]
fn a_read_only_root_gets_a_tmp_and_keeps_its_other_volumes() {
    let controller = json!({
        "securityContext": {"readOnlyRootFilesystem": true},
        "volumeMounts": [{"name": "webhook-cert", "mountPath": "/cert"}, {"name": "geo", "mountPath": "/geo"}],
    });
    let pod = json!({"volumes": [{"name": "webhook-cert", "emptyDir": {}}, {"name": "geo", "emptyDir": {}}]});
    let (values, _) = switch("4.15.1", IMAGE, controller, pod);
    assert_eq!(
        values["extraVolumeMounts"],
        json!([{"name": "geo", "mountPath": "/geo"}, {"name": "hawsepipe-tmp", "mountPath": "/tmp"}])
    );
    assert_eq!(values["extraVolumes"].as_array().unwrap().len(), 2);
}

#[test]
fn metrics_get_their_flag_only_where_nothing_else_turns_them_on() {
    for (chart, port, flag) in [
        ("4.11.5", "prom", json!("true")),
        ("4.11.5", "metrics", json!(null)),
        ("4.12.0", "prom", json!(null)),
    ] {
        let controller = json!({"ports": [{"name": port, "containerPort": 10254}]});
        let (values, _) = switch(chart, IMAGE, controller, json!({}));
        assert_eq!(values["extraArgs"]["enable-metrics"], flag, "{chart} {port}");
    }
}

#[test]
fn on_the_hosts_network_a_pod_neither_pauses_nor_empties_the_statuses() {
    let controller = json!({"args": ["--post-shutdown-grace-period=20"]});
    let (values, _) = switch("4.15.1", IMAGE, controller, json!({"hostNetwork": true}));
    assert_eq!(
        values["extraArgs"],
        json!({"update-status-on-shutdown": "false", "post-shutdown-grace-period": "0"})
    );
}

#[test]
fn what_values_cannot_put_right_is_an_obstacle() {
    let count =
        |chart, image, controller, pod| switch(chart, image, controller, pod).1.obstacles.len();
    let probe = json!({"livenessProbe": {"exec": {"command": ["curl"]}}});
    let sidecar =
        json!({"initContainers": [{"name": "a\nb: c", "image": "mirror.test/theirs:v1"}]});
    assert_eq!(count("4.11.1", IMAGE, json!({}), json!({})), 1);
    assert_eq!(count("4.11.1", "hawsepipe:1.0.0-hawsepipe", json!({}), json!({})), 0);
    assert_eq!(count("4.15.1", IMAGE, probe, sidecar), 2);
}

#[test]
fn an_image_needs_a_tag_and_may_have_a_digest() {
    assert!(
        ["hawsepipe", "registry.test:5000/hawsepipe", ":1"]
            .iter()
            .all(|it| it.parse::<Image>().is_err())
    );
    let (values, _) = switch("4.15.1", "hawsepipe:1@sha256:ab", json!({}), json!({}));
    assert_eq!([&values["image"]["tag"], &values["image"]["digest"]], ["1", "sha256:ab"]);
}

#[test]
fn f5s_chart_needs_only_the_image_and_is_known_by_its_command_line() {
    let release = |controller: Value| {
        let workload = json!({
            "labels": {"helm.sh/chart": "nginx-ingress-2.6.4"},
            "annotations": {"meta.helm.sh/release-name": "edge", "meta.helm.sh/release-namespace": "system"},
        });
        let init = json!({"name": "init", "image": "theirs", "command": ["cp", "-vdR"]});
        let pod = json!({"containers": [controller], "initContainers": [init]});
        let pod: PodSpec = serde_json::from_value(pod).unwrap();
        Release::of(&serde_json::from_value(workload).unwrap(), &pod, &pod.containers[0])
    };
    let mut controller = json!({"name": "c", "image": "theirs"});
    assert_eq!(release(controller.clone()), None);

    controller["args"] = json!(["-nginx-configmaps=system/edge"]);
    let switch = release(controller.clone()).unwrap().switch_to(&IMAGE.parse().unwrap());
    let image = json!({"repository": "registry.test:5000/hawsepipe", "tag": "0.1.0", "digest": ""});
    let values: Value = serde_saphyr::from_str(&switch.values).unwrap();
    assert_eq!((values, switch.obstacles.len()), (json!({"controller": {"image": image}}), 0));
    assert!(switch.values.contains("helm upgrade edge oci://ghcr.io/nginx/charts/nginx-ingress "));

    controller["lifecycle"] = json!({"preStop": {"exec": {"command": ["sleep", "9"]}}});
    assert_eq!(release(controller).unwrap().switch_to(&IMAGE.parse().unwrap()).obstacles.len(), 1);
}
