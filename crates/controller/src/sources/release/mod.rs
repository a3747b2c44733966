//! A release of ingress-nginx's or F5's Helm chart, and the values that switch it to hawsepipe's image.
//!
//! It is read from the workload that the chart has rendered. Helm's own record is a Secret, which
//! few may read, and which Argo CD does not write.

mod f5;

use std::fmt::{self, Write};
use std::path::Path;
use std::str::FromStr;

use k8s_openapi::api::core::v1::Container;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::extensions;
use crate::objects::workload::PodSpec;

/// Charts before this refuse an image whose tag is not a version of at least [`LEAST_TAG`].
const CHART_WITH_ANY_TAG: Version = [4, 11, 2];
const LEAST_TAG: Version = [0, 27, 0];
/// Charts before this pass no flag to turn metrics on.
const CHART_WITH_METRICS_FLAG: Version = [4, 12, 0];
/// The volumes that the chart adds by itself.
const CHART_VOLUMES: [&str; 3] = ["webhook-cert", "nginx-template-volume", "modules"];
const HOOK: &str = "/wait-shutdown";

type Version = [u64; 3];

/// A release of ingress-nginx's or F5's chart.
#[derive(Debug, Clone, PartialEq)]
pub struct Release {
    /// Its name and namespace, if Helm itself has installed it.
    installed_as: Option<(String, String)>,
    is_f5s: bool,
    /// The chart's version.
    pub chart: String,
    pod: PodSpec,
    controller: Container,
}

/// A reference to a container image: `REPOSITORY:TAG`, with an optional `@DIGEST`.
#[derive(Debug, Clone)]
pub struct Image {
    repository: String,
    tag: String,
    digest: String,
}

/// What switches one release.
#[derive(Debug)]
pub struct Switch {
    /// The text of `switch.yaml`.
    pub values: String,
    /// What would break the switch, and cannot be put right by those values.
    pub obstacles: Vec<String>,
}

impl FromStr for Image {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, digest) = text.split_once('@').unwrap_or((text, ""));
        let is_whole = |(repository, tag): &(&str, &str)| {
            !repository.is_empty() && !tag.is_empty() && !tag.contains('/')
        };
        let (repository, tag) = (name.rsplit_once(':').filter(is_whole))
            .ok_or("write REPOSITORY:TAG, such as registry.example.com/hawsepipe:0.1.0")?;
        Ok(Self { repository: repository.into(), tag: tag.into(), digest: digest.into() })
    }
}

impl Release {
    /// `None` unless one of those charts has made the workload.
    pub(super) fn of(workload: &ObjectMeta, pod: &PodSpec, controller: &Container) -> Option<Self> {
        let label = workload.labels.as_ref()?.get("helm.sh/chart")?;
        let of_f5 = label.strip_prefix(f5::LABEL).filter(|_| f5::runs(controller));
        let chart = label.strip_prefix("ingress-nginx-").or(of_f5)?;
        let annotation = |key| workload.annotations.as_ref()?.get(key).cloned();
        Some(Self {
            installed_as: annotation("meta.helm.sh/release-name")
                .zip(annotation("meta.helm.sh/release-namespace")),
            is_f5s: of_f5.is_some(),
            chart: chart.replace('_', "+"),
            pod: pod.clone(),
            controller: controller.clone(),
        })
    }

    /// Whose chart it is.
    pub fn maker(&self) -> &'static str {
        if self.is_f5s { "F5" } else { "ingress-nginx" }
    }

    /// The values that make the release run `image`.
    pub fn switch_to(&self, image: &Image) -> Switch {
        if self.is_f5s {
            return self.switch_f5s(image);
        }
        let mut values = Values::default();
        let Image { repository, tag, digest } = image;
        let digest = format!("{}, digestChroot: \"\", chroot: false", json!(digest));
        values.set(
            "`repository` overrides the chart's `registry` and `image`, and a digest overrides the tag.",
            "image",
            format_args!("{{repository: {}, tag: {}, digest: {digest}}}", json!(repository), json!(tag)),
        );
        self.drop_extensions(&mut values);
        self.replace_hook(&mut values);
        self.mount_temporary_files(&mut values);
        self.keep_metrics(&mut values);
        self.shorten_gap(&mut values);
        let obstacles = self.obstacles(image);
        Switch { values: values.finish(&self.header(&obstacles)), obstacles }
    }

    fn header(&self, obstacles: &[String]) -> Vec<String> {
        let (chart, source) =
            (&self.chart, if self.is_f5s { f5::SOURCE } else { "ingress-nginx/ingress-nginx" });
        let mut lines = match &self.installed_as {
            Some((name, namespace)) => vec![
                "Apply with:".to_owned(),
                format!(
                    "  helm upgrade {name} {source} --namespace {namespace} --version {chart} --reuse-values --values switch.yaml"
                ),
            ],
            None => vec![format!(
                "Helm has no release of this chart ({chart}). Add these values where it is rendered."
            )],
        };
        lines.push(
            "If it is a subchart, nest these values under its name, and upgrade the parent.".into(),
        );
        lines.extend(obstacles.iter().map(|obstacle| format!("FIRST: {obstacle}")));
        lines
    }

    fn drop_extensions(&self, values: &mut Values) {
        let why = |folder| {
            let mount = self.mounts().find(|path| path.ends_with(folder))?;
            Some(format!("{mount} {}.", extensions::about_mount(folder)?))
        };
        if let Some(why) = why("/etc/nginx/template") {
            values.set(&why, "customTemplate", r#"{configMapName: "", configMapKey: ""}"#);
        }
        if let Some(why) = why("/modules_mount") {
            values.set(&why, "extraModules", "[]");
            if self.pod.init_containers.iter().any(|it| it.name == "opentelemetry") {
                values.set("Tracing is built in.", "opentelemetry", "{enabled: false}");
            }
        }
    }

    fn replace_hook(&self, values: &mut Values) {
        let hook = self.controller.lifecycle.as_ref().and_then(|it| it.pre_stop.as_ref());
        let command = hook.and_then(|it| it.exec.as_ref()?.command.as_ref());
        let Some(command) = command.filter(|command| **command != [HOOK]) else { return };
        let why = "The image has no shell and no sleep, so the preStop hook would fail.";
        values.set(why, "lifecycle", format_args!("{{preStop: {{exec: {{command: [{HOOK}]}}}}}}"));
        let script = command.join(" ");
        let mut words = script.split([' ', ';', '&', '\n']).filter(|word| !word.is_empty());
        let seconds = |word: &str| word.trim_end_matches('s').parse::<u64>().ok();
        if words.any(|word| word.rsplit('/').next() == Some("sleep"))
            && let Some(pause) = words.next().and_then(seconds)
        {
            let given = self.flag("shutdown-grace-period").and_then(seconds).unwrap_or_default();
            let why = "This takes the place of the hook's sleep.";
            values.flag(why, "shutdown-grace-period", pause.saturating_add(given));
        }
    }

    fn mount_temporary_files(&self, values: &mut Values) {
        let context = self.controller.security_context.as_ref();
        let is_read_only = context.and_then(|it| it.read_only_root_filesystem) == Some(true);
        if !is_read_only || self.mounts().any(|path| Path::new(path) == Path::new("/tmp")) {
            return;
        }
        // A list replaces the release's own, so that is repeated.
        let extended = |list: Value, item: Value| -> Value {
            let is_extra =
                |it: &&Value| !CHART_VOLUMES.iter().any(|own| it.get("name") == Some(&json!(own)));
            list.as_array().into_iter().flatten().filter(is_extra).cloned().chain([item]).collect()
        };
        let volume = json!({"name": "hawsepipe-tmp", "emptyDir": {}});
        let mount = json!({"name": "hawsepipe-tmp", "mountPath": "/tmp"});
        let why = "The root filesystem is read-only, and large bodies are buffered in /tmp.";
        values.set(why, "extraVolumes", extended(json!(self.pod.volumes), volume));
        values.set("", "extraVolumeMounts", extended(json!(self.controller.volume_mounts), mount));
    }

    /// A port that is called `metrics` is noticed by the process itself.
    fn keep_metrics(&self, values: &mut Values) {
        let health = self.flag("healthz-port").unwrap_or("10254");
        let mut ports = self.controller.ports.iter().flatten();
        let is_renamed = ports.any(|port| {
            port.container_port.to_string() == health && port.name.as_deref() != Some("metrics")
        });
        if is_renamed
            && self.is_before(CHART_WITH_METRICS_FLAG)
            && self.flag("enable-metrics").is_none()
        {
            values.flag(
                "This chart has metrics on, and passes no flag for that.",
                "enable-metrics",
                true,
            );
        }
    }

    fn shorten_gap(&self, values: &mut Values) {
        let has_host_port = self.controller.ports.iter().flatten().any(|it| it.host_port.is_some());
        if !self.pod.host_network && !has_host_port {
            return;
        }
        let why = "With the node's own ports, a pod exits before its successor starts, and may think that it is the last.";
        values.flag(why, "update-status-on-shutdown", false);
        if self.flag("post-shutdown-grace-period").is_some_and(|seconds| seconds != "0") {
            values.flag(
                "The node serves nothing during this pause.",
                "post-shutdown-grace-period",
                0,
            );
        }
    }

    fn obstacles(&self, image: &Image) -> Vec<String> {
        let mut obstacles = Vec::new();
        if self.is_before(CHART_WITH_ANY_TAG)
            && version(&image.tag).is_none_or(|tag| tag < LEAST_TAG)
        {
            obstacles.push(format!(
                "chart {} may refuse a tag below 0.27.0. Upgrade the chart, or push the image with the tag 1.0.0-hawsepipe and name that.",
                self.chart
            ));
        }
        obstacles.extend(self.shell_users("/healthz", &[]));
        obstacles
    }

    /// What runs a command in the controller's image, except the containers called `spared`.
    fn shell_users(&self, health_path: &str, spared: &[&str]) -> Vec<String> {
        let mut obstacles = Vec::new();
        let Container { startup_probe, liveness_probe, readiness_probe, image, .. } =
            &self.controller;
        let probes = [
            ("startupProbe", startup_probe),
            ("livenessProbe", liveness_probe),
            ("readinessProbe", readiness_probe),
        ];
        for (name, probe) in probes {
            if probe.as_ref().is_some_and(|probe| probe.exec.is_some()) {
                obstacles.push(format!(
                    "controller.{name} runs a command, and the image has no shell. Use httpGet on {health_path}."
                ));
            }
        }
        let others = self.pod.init_containers.iter().chain(&self.pod.containers);
        let others =
            others.filter(|it| it.name != self.controller.name && !spared.contains(&&*it.name));
        for other in others.filter(|it| it.image == *image) {
            obstacles.push(format!(
                "the container {} uses the controller's image. If that comes from controller.image, give it one of its own.",
                other.name
            ));
        }
        obstacles
    }

    fn is_before(&self, chart: Version) -> bool {
        version(&self.chart).is_some_and(|own| own < chart)
    }

    fn mounts(&self) -> impl Iterator<Item = &str> {
        self.controller.volume_mounts.iter().flatten().map(|it| it.mount_path.trim_end_matches('/'))
    }

    /// The value of a flag, which the chart always writes after a `=`.
    fn flag(&self, name: &str) -> Option<&str> {
        self.controller.args.iter().flatten().rev().find_map(|argument| {
            let (key, value) = argument.split_once('=').unwrap_or((argument, ""));
            (key.strip_prefix("--")? == name).then_some(value)
        })
    }
}

/// The numbers of `v1.2`, `1.2.3` or `1.2.3-beta`.
fn version(text: &str) -> Option<Version> {
    let mut parts = text.trim_start_matches('v').split(['-', '+']).next()?.split('.');
    let mut next = || parts.next().map_or(Some(0), |part| part.parse().ok());
    Some([next()?, next()?, next()?])
}

/// The lines below `controller:`, and those below its `extraArgs:`.
#[derive(Default)]
struct Values {
    own: String,
    flags: String,
}

impl Values {
    fn set(&mut self, why: &str, key: &str, value: impl fmt::Display) {
        _ = writeln!(self.own, "{}  {key}: {value}", comment("  ", why));
    }

    fn flag(&mut self, why: &str, name: &str, value: impl fmt::Display) {
        _ = writeln!(self.flags, "{}    {name}: \"{value}\"", comment("    ", why));
    }

    fn finish(self, header: &[String]) -> String {
        let header: String = header.iter().map(|line| comment("", line)).collect();
        let heading = if self.flags.is_empty() { "" } else { "  extraArgs:\n" };
        format!("{header}controller:\n{}{heading}{}", self.own, self.flags)
    }
}

/// `text` may come from the cluster, and must not end the comment. YAML has line breaks beyond ASCII.
fn comment(indent: &str, text: &str) -> String {
    let text = text.replace(|c: char| !c.is_ascii() || c.is_control(), " ");
    if text.is_empty() { text } else { format!("{indent}# {text}\n") }
}

#[cfg(test)]
mod tests;
