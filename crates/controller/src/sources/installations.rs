//! Finding the ingress-nginx, F5's controller or hawsepipe that runs in a cluster, and its arguments.

use k8s_openapi::api::core::v1::Container;
use kube::api::{ListParams, ObjectMeta};

use super::release::Release;
use super::survey::{SurveyError, Visit, each, permitted};
use crate::objects::Name;
use crate::objects::workload::{DaemonSet, Deployment, Pod, PodSpec};

/// A controller in a cluster.
#[derive(Debug, PartialEq)]
pub struct Installation {
    /// `Deployment`, `DaemonSet` or `Pod`.
    pub kind: &'static str,
    /// The name of the workload or pod.
    pub name: Name,
    /// What follows the program's name, with `$(VARIABLE)` expanded.
    pub arguments: Vec<String>,
    /// Where its container mounts volumes.
    pub mounts: Vec<String>,
    /// Present if it comes from ingress-nginx's or F5's Helm chart.
    pub release: Option<Release>,
    /// Its image is hawsepipe's.
    pub is_switched: bool,
}

impl Visit {
    /// The controllers, as far as they may be listed. Pods count only where no workload is found.
    pub async fn installations(&self) -> Result<Vec<Installation>, SurveyError> {
        let (all, mut found) = (ListParams::default(), Vec::new());
        let listed = each(self.all(), &all, |it: Deployment| {
            if it.spec.replicas != Some(0) {
                found.extend(installation("Deployment", &it.metadata, &it.spec.template.spec));
            }
        });
        permitted::<Deployment, _>(listed.await)?;
        let listed = each(self.all(), &all, |it: DaemonSet| {
            found.extend(installation("DaemonSet", &it.metadata, &it.spec.template.spec));
        });
        permitted::<DaemonSet, _>(listed.await)?;
        if found.is_empty() {
            let listed = each(self.all(), &all, |it: Pod| {
                found.extend(installation("Pod", &it.metadata, &it.spec));
            });
            permitted::<Pod, _>(listed.await)?;
            found.dedup_by(|a, b| a.arguments == b.arguments);
        }
        Ok(found)
    }
}

fn installation(kind: &'static str, meta: &ObjectMeta, pod: &PodSpec) -> Option<Installation> {
    let name = Name::new(meta.namespace.as_deref()?, meta.name.as_deref()?);

    let mut containers = pod.containers.iter();
    let (arguments, container) =
        containers.find_map(|it| Some((arguments(it, name.namespace())?, it)))?;
    let mounts = container.volume_mounts.iter().flatten().map(|it| it.mount_path.clone()).collect();
    let (release, is_switched) = (Release::of(meta, pod, container), has_our_image(container));
    Some(Installation { kind, name, arguments, mounts, release, is_switched })
}

fn has_our_image(container: &Container) -> bool {
    let last = container.image.as_deref().and_then(|image| image.rsplit('/').next());
    last.is_some_and(|last| last.split([':', '@']).next() == Some("hawsepipe"))
}

fn arguments(container: &Container, namespace: &str) -> Option<Vec<String>> {
    let words: Vec<_> = container.command.iter().chain(&container.args).flatten().collect();
    let is_program = |word: &str| {
        matches!(word.rsplit('/').next(), Some("nginx-ingress-controller" | "hawsepipe"))
            && !word.starts_with('-')
    };
    let image = container.image.as_deref().unwrap_or_default();
    let is_f5s = |word: &&String| {
        word.starts_with('-') && word.trim_start_matches('-').starts_with("nginx-configmaps")
    };
    let is_image = image.contains("ingress-nginx/controller")
        || has_our_image(container)
        || words.iter().any(is_f5s);
    let start =
        words.iter().position(|word| is_program(word)).map(|at| at + 1).or(is_image.then_some(0))?;
    let expand = |word: &&String| {
        container.env.iter().flatten().fold((*word).clone(), |word, variable| {
            let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
            let own_namespace =
                field.filter(|field| field.field_path == "metadata.namespace").map(|_| namespace);
            match variable.value.as_deref().or(own_namespace) {
                // Values that name each other could grow without bound.
                Some(value) if !value.contains('$') => {
                    word.replace(&format!("$({})", variable.name), value)
                }
                _ => word,
            }
        })
    };
    Some(words.iter().skip(start).map(expand).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(container: serde_json::Value) -> Option<Vec<String>> {
        arguments(&serde_json::from_value(container).unwrap(), "edge")
    }

    #[test]
    fn a_controller_is_known_by_its_program_or_its_image() {
        let env = json!([
            {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "CLASS", "value": "public"},
        ]);
        let args = [
            "/nginx-ingress-controller",
            "--configmap=$(POD_NAMESPACE)/map",
            "--ingress-class=$(CLASS)",
        ];
        let chart =
            found(json!({"name": "c", "image": "mirror.test/proxy", "args": args, "env": env}));
        assert_eq!(chart.unwrap(), ["--configmap=edge/map", "--ingress-class=public"]);
        let ours =
            found(json!({"name": "c", "image": "registry.test/hawsepipe:1", "args": ["-v=2"]}));
        assert_eq!(ours.unwrap(), ["-v=2"]);
        let args = ["-nginx-configmaps=$(POD_NAMESPACE)/map"];
        let f5 =
            found(json!({"name": "c", "image": "mirror.test/proxy", "args": args, "env": env}));
        assert_eq!(f5.unwrap(), ["-nginx-configmaps=edge/map"]);
        assert_eq!(
            found(json!({"name": "c", "image": "nginx", "args": ["--watch=a/hawsepipe"]})),
            None
        );
    }
}
