//! A hawsepipe for one case, with its objects either in files or in a cluster.

use std::time::{SystemTime, UNIX_EPOCH};

use hawsepipe_harness::{Client, Cluster, Launcher, Process, Proxy, eventually, manifest};
use serde_json::Value;

use crate::format::Case;
use crate::scene::{Edit, Scene};
use crate::value::{Ordered, Text};

const BINARY: &str = env!("CARGO_BIN_EXE_hawsepipe");

/// What the status of a published Ingress holds.
pub(crate) const PUBLISHED_ADDRESS: &str = "192.0.2.80";

pub(crate) enum Stage<'a> {
    /// With the setting that is added to the case's own.
    Files(Box<Proxy>, Option<(&'static str, &'static str)>),
    Cluster {
        cluster: &'a Cluster,
        process: Process,
        namespace: String,
    },
}

impl<'a> Stage<'a> {
    /// Creates the objects that the case starts with, and then starts hawsepipe.
    pub(crate) fn start(
        case: &Case,
        scene: &mut Scene,
        cluster: Option<&'a Cluster>,
        over_http3: bool,
    ) -> Self {
        scene.is_f5 = case.start.f5.is_some();
        let controller = if scene.is_f5 {
            manifest::F5_CONTROLLER.into()
        } else {
            format!("example.test/{}", scene.class())
        };
        let mut objects = vec![manifest::ingress_class(scene.class(), &controller)];
        objects.extend(scene.change(&case.start).applied);
        let mut flags = vec![
            format!("--controller-class={controller}"),
            format!("--ingress-class={}", scene.class()),
        ];
        flags.extend(manifest::f5_flags().into_iter().filter(|_| scene.is_f5));
        let settings = case.start.settings.iter().flat_map(Ordered::iter);

        let Some(cluster) = cluster else {
            let mut launcher = Launcher::new(BINARY).with(&objects);
            let added = over_http3.then_some(crate::http3::SETTING);
            launcher =
                added.iter().fold(launcher, |launcher, (key, value)| launcher.setting(key, value));
            launcher =
                settings.fold(launcher, |launcher, (key, value)| launcher.setting(key, value));
            launcher =
                flags.iter().chain(&case.flags).map(String::as_str).fold(launcher, Launcher::flag);
            return Self::Files(Box::new(launcher.start()), added);
        };

        let namespace = scene.namespace.clone();
        objects.push(own_settings(&namespace, settings));
        apply_in_order_of_age(cluster, &objects);
        flags.push(format!("--configmap={namespace}/settings"));
        flags.push(format!("--election-id={namespace}"));
        if !case.flags.iter().any(|flag| flag.starts_with("--publish-service")) {
            flags.push(format!("--publish-status-address={PUBLISHED_ADDRESS}"));
        }
        let flags: Vec<_> = flags.iter().chain(&case.flags).map(String::as_str).collect();
        Self::Cluster { cluster, process: cluster.launch(BINARY, &flags), namespace }
    }

    pub(crate) fn process(&self) -> &Process {
        match self {
            Self::Files(proxy, _) => &proxy.process,
            Self::Cluster { process, .. } => process,
        }
    }

    pub(crate) fn client(&self) -> Client {
        Client::of(self.process())
    }

    /// With files the change is in effect on return. In a cluster it is merely on its way.
    pub(crate) fn change(&mut self, mut edit: Edit, settings: Option<&Ordered<Text>>) {
        match self {
            Self::Files(proxy, added) => {
                edit.applied.extend(settings.map(|entries| {
                    manifest::settings(
                        entries.iter().map(|(key, value)| (key, &**value)).chain(*added),
                    )
                }));
                if !edit.deleted.is_empty() {
                    proxy.delete(&edit.deleted);
                }
                if !edit.applied.is_empty() {
                    proxy.apply(&edit.applied);
                }
            }
            Self::Cluster { cluster, namespace, .. } => {
                edit.applied
                    .extend(settings.map(|entries| own_settings(namespace, entries.iter())));
                cluster.delete(&edit.deleted);
                apply_in_order_of_age(cluster, &edit.applied);
            }
        }
    }

    /// The addresses in the status of an Ingress.
    pub(crate) fn published(&self, ingress: &str) -> Vec<String> {
        let Self::Cluster { cluster, namespace, .. } = self else { panic!("files have no status") };
        let key = manifest::in_namespace(namespace, &manifest::named("Ingress", ingress));
        let stored = cluster.get(&key[0]).expect("the Ingress");
        let entries = stored["status"]["loadBalancer"]["ingress"].as_array().into_iter().flatten();
        let address =
            |entry: &Value| Some(entry["ip"].as_str().or(entry["hostname"].as_str())?.into());
        entries.filter_map(address).collect()
    }
}

fn config_map<'a>(entries: impl Iterator<Item = (&'a str, &'a Text)>) -> Value {
    manifest::settings(entries.map(|(key, value)| (key, &**value)))
}

/// Cases share a cluster, so each keeps its settings in its own namespace.
fn own_settings<'a>(namespace: &str, entries: impl Iterator<Item = (&'a str, &'a Text)>) -> Value {
    let mut settings = config_map(entries);
    settings["metadata"] = serde_json::json!({"namespace": namespace, "name": "settings"});
    settings
}

/// The API server dates objects in whole seconds, so each new Ingress gets a second of its own.
fn apply_in_order_of_age(cluster: &Cluster, objects: &[Value]) {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    for object in objects {
        if object["kind"] == "Ingress" && cluster.get(object).is_none() {
            let second = now();
            eventually("the next second begins", || now() > second);
        }
        cluster.apply(object);
    }
}
