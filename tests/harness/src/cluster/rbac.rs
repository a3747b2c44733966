//! The permissions that ingress-nginx's Helm chart grants, and no others.

use serde_json::{Value, json};

use crate::manifest::{self, SYSTEM_NAMESPACE};

const NAME: &str = "ingress-nginx";
const GROUP: &str = "rbac.authorization.k8s.io";

/// The name by which the API server knows the ServiceAccount.
pub(super) fn user() -> String {
    format!("system:serviceaccount:{SYSTEM_NAMESPACE}:{NAME}")
}

/// The ServiceAccount with its roles, for a controller whose `--election-id` is `lease`. The
/// cluster-wide one lacks the resources in `withheld`.
pub(super) fn objects(lease: &str, withheld: &[&str]) -> Vec<Value> {
    let (watch, read) = (["list", "watch"], ["get", "list", "watch"]);
    let mut everywhere = [
        rule("", &["configmaps", "secrets", "pods", "endpoints", "namespaces"], &watch),
        rule("", &["nodes", "services"], &read),
        rule("networking.k8s.io", &["ingresses", "ingressclasses"], &read),
        rule("discovery.k8s.io", &["endpointslices"], &read),
        rule("networking.k8s.io", &["ingresses/status"], &["update"]),
        rule("", &["events"], &["create", "patch"]),
        rule("coordination.k8s.io", &["leases"], &watch),
    ];
    for rule in &mut everywhere {
        let resources = rule["resources"].as_array_mut().unwrap();
        resources.retain(|resource| !withheld.iter().any(|it| resource == it));
    }
    let mut own_lease = rule("coordination.k8s.io", &["leases"], &["get", "update"]);
    own_lease["resourceNames"] = json!([lease]);
    let at_home = [
        rule("", &["configmaps", "secrets", "pods", "endpoints", "namespaces"], &["get"]),
        rule("coordination.k8s.io", &["leases"], &["create"]),
        own_lease,
    ];
    let mut objects = vec![manifest::named("ServiceAccount", NAME)];
    objects.extend(bound_role("ClusterRole", &everywhere));
    objects.extend(bound_role("Role", &at_home));
    manifest::in_namespace(SYSTEM_NAMESPACE, &objects)
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn bound_role(kind: &str, rules: &[Value]) -> [Value; 2] {
    let mut role = manifest::named(kind, NAME);
    role["rules"] = rules.into();
    let mut binding = manifest::named(&format!("{kind}Binding"), NAME);
    binding["roleRef"] = json!({"apiGroup": GROUP, "kind": kind, "name": NAME});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "name": NAME, "namespace": SYSTEM_NAMESPACE}]);
    [role, binding]
}
