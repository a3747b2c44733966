//! The switch of a release of F5's chart, which mostly needs only the image.

use k8s_openapi::api::core::v1::Container;
use serde_json::json;

use super::{Image, Release, Switch, Values};

/// The start of the label `helm.sh/chart`.
pub(super) const LABEL: &str = "nginx-ingress-";
pub(super) const SOURCE: &str = "oci://ghcr.io/nginx/charts/nginx-ingress";

/// Whether `controller` has F5's command line. ingress-nginx's chart once had the same name.
pub(super) fn runs(controller: &Container) -> bool {
    let mut arguments = controller.args.iter().flatten();
    arguments.any(|it| it.trim_start_matches('-').starts_with("nginx-configmaps"))
}

impl Release {
    pub(super) fn switch_f5s(&self, Image { repository, tag, digest }: &Image) -> Switch {
        let mut values = Values::default();
        let [repository, tag, digest] = [repository, tag, digest].map(|it| json!(it));
        let image = format_args!("{{repository: {repository}, tag: {tag}, digest: {digest}}}");
        values.set("A digest overrides the tag.", "image", image);
        // The image has the `cp` with which the chart prepares a read-only root.
        let copies =
            |it: &&Container| it.command.iter().flatten().next().is_some_and(|it| it == "cp");
        let spared: Vec<_> =
            self.pod.init_containers.iter().filter(copies).map(|it| &*it.name).collect();
        let mut obstacles = self.shell_users("/nginx-ready", &spared);
        let hooks = self.controller.lifecycle.iter().flat_map(|it| [&it.post_start, &it.pre_stop]);
        if hooks.flatten().any(|it| it.exec.is_some()) {
            obstacles.push(
                "controller.lifecycle runs a command, and the image has no shell. Remove it; the process itself serves for 5 seconds after SIGTERM.".into(),
            );
        }
        Switch { values: values.finish(&self.header(&obstacles)), obstacles }
    }
}
