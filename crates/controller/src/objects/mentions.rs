//! The Secrets and ConfigMaps that an object names, known before it is built.
//!
//! They are told by the endings of annotations' and settings' names. That finds a few too many,
//! which does no harm; a test of the build shows that it misses none.

use super::{ConfigMap, Ingress, Kind, Name};

pub(crate) fn of_ingress(ingress: &Ingress, prefix: &str) -> impl Iterator<Item = (Kind, Name)> {
    let secrets = ingress.tls.iter().filter_map(|item| Some((Kind::Secret, item.secret.clone()?)));
    let ours = ingress.annotations.iter().filter(move |(key, _)| {
        [prefix, "hawsepipe.io/", "nginx.org/", "nginx.com/"].iter().any(|it| key.starts_with(it))
    });
    secrets.chain(ours.filter_map(|(key, value)| named(&ingress.name, key, value)))
}

/// What the settings name, or the annotations in a ConfigMap that a route refers to.
pub(crate) fn of_config_map(name: &Name, map: &ConfigMap) -> impl Iterator<Item = (Kind, Name)> {
    map.data.iter().chain(&map.annotations).filter_map(|(key, value)| named(name, key, value))
}

fn named(referrer: &Name, key: &str, value: &str) -> Option<(Kind, Name)> {
    let kind = match key.rsplit('-').next()? {
        "secret" => Kind::Secret,
        "key" if key == "nginx.com/jwt-key" => Kind::Secret,
        "headers" | "configmap" => Kind::ConfigMap,
        _ => return None,
    };
    let value = value.trim();
    let (namespace, name) = value.split_once('/').unwrap_or((referrer.namespace(), value));
    Some((kind, Name::new(namespace, name)))
}
