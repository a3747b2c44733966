//! The ConfigMaps that carry an Ingress's annotations to its rules.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::host::Host;
use super::manifests::{metadata, with_digest};
use super::paths::Entry;
use crate::declared::{Annotations, Declared, OWN_PREFIX, Spec, Support};
use crate::frontend::ingress::prepare::Prepared;
use crate::frontend::ingress::profile::NOT_FOR_RULES;
use crate::objects::Name;

pub(super) type Data = BTreeMap<String, String>;

/// The annotations whose effect is decided for each host, whatever one Ingress says.
const BY_HOST: [&str; 5] =
    ["app_root", "server_snippet", "ssl_redirect", "force_ssl_redirect", "add_slash"];

/// The `ExtensionRef` filters of a rule in `namespace`. Their ConfigMaps are added to `objects`.
pub(super) fn filters(
    host: &Host<'_>,
    entry: &Entry<'_>,
    namespace: &str,
    objects: &mut Vec<Value>,
) -> Vec<Value> {
    let stem = entry.owner.map_or("default-backend", |it| it.ingress.name.name());
    let slash = entry
        .rule
        .adds_slash()
        .then(|| ("add-slash", Data::from([("add-slash".into(), "true".into())])));
    let filter = |(stem, data): (&str, Data)| filter((namespace, stem), &data, objects);
    [(stem, data(host, entry))].into_iter().chain(slash).map(filter).collect()
}

/// The filter for a ConfigMap of `data`, which is added to `objects`. Its name starts with `stem`.
pub(super) fn filter(
    (namespace, stem): (&str, &str),
    data: &Data,
    objects: &mut Vec<Value>,
) -> Value {
    let data = json!(data);
    let name = Name::new(namespace, &with_digest(stem, &data.to_string()));
    objects.push(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(&name), "data": data}),
    );
    json!({"type": "ExtensionRef", "extensionRef": {"group": "", "kind": "ConfigMap", "name": name.name()}})
}

fn data(host: &Host<'_>, entry: &Entry<'_>) -> Data {
    let mut data = entry.owner.map(|owner| of_owner(host, entry, owner)).unwrap_or_default();
    let mut set = |key: &str, text: &str| _ = data.insert(key.into(), text.into());
    set("ingress-defaults", "true");
    if host.redirects_to_https(entry) {
        set("ssl-redirect", "true");
    } else if host.converter.config.defaults.force_ssl_redirect {
        set("force-ssl-redirect", "false");
    }
    if entry.owner.is_none() && !entry.rule.access_log {
        set("enable-access-log", "false");
    }
    for (key, text) in [("server-snippet", host.snippet()), ("app-root", host.app_root())] {
        text.inspect(|text| set(key, text));
    }
    data
}

fn of_owner(host: &Host<'_>, entry: &Entry<'_>, owner: &Prepared) -> Data {
    // The catch-all's fallback neither redirects nor rewrites.
    let is_inert = entry.is_fallback && host.name.is_empty();
    let mut data = annotations(host, owner, |spec| match (spec.topic, spec.field) {
        (_, "rewrite_target") => entry.rewrite().is_some() && !is_inert,
        ("Canaries", _) => false,
        ("Redirects", _) if is_inert => false,
        (_, field) => !BY_HOST.contains(&field),
    });
    // The oldest Ingress that uses a backend decides what the others leave open.
    if let Some(oldest) =
        entry.backend.and_then(|it| host.converter.front_ends.ingress.uses.get(it))
    {
        data.extend(annotations(host, oldest.owner, |spec| match spec.field {
            "service_upstream" => owner.overrides.service_upstream.is_none(),
            _ => spec.topic == "Balancing" && owner.overrides.balance.is_none(),
        }));
    }
    // By default the cookie has the rule's path, which a route may spell differently.
    let written = &*entry.rule.origin.path;
    let is_respelt = entry.path.text() != written || (written.ends_with('/') && written != "/");
    if is_respelt && owner.overrides.cookie.as_ref().is_some_and(|it| it.path.is_none()) {
        data.insert("session-cookie-path".into(), written.into());
    }
    data
}

/// The annotations of `ingress` that have an effect on a rule and are `wanted`, without their prefixes.
fn annotations(host: &Host<'_>, ingress: &Prepared, wanted: impl Fn(&Spec) -> bool) -> Data {
    let known = ingress.ingress.annotations.iter().filter_map(|(key, text)| {
        let (prefix, name) = key.split_once('/')?;
        let spec = match Annotations::spec(name) {
            Some(spec) if prefix == host.converter.options.annotations_prefix => spec,
            None if prefix == OWN_PREFIX => Annotations::spec(key)?,
            _ => return None,
        };
        let is_for_rules = NOT_FOR_RULES.iter().all(|(other, _)| *other != name);
        (is_for_rules && spec.support != Support::Inert && wanted(spec))
            .then(|| (name.to_owned(), text.clone()))
    });
    known.collect()
}
