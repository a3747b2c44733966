//! Which guards an Ingress asks for, whether or not their values are valid. A guard is any access
//! control, such as an IP allowlist, a password, external auth or mTLS.
//!
//! The declarations decide: every annotation is a guard, unless its topic is marked `open`.

use super::config::Config;
use crate::Options;
use crate::declared::{Annotations, Declared, Spec};
use crate::frontend::nginx::is_cosmetic;
use crate::objects::Ingress;

/// The annotations of an Ingress that ask for a guard: each one's name and value, by name.
pub(crate) fn asked_by<'a>(ingress: &'a Ingress, options: &Options) -> Vec<(&'a str, &'a str)> {
    let is_guard = |&(name, text): &(&str, &str)| match Annotations::spec(name) {
        Some(spec) => spec.is_guard && !(spec.is_snippet && is_cosmetic(text)),
        None => misspelt(name, ingress, options).is_some(),
    };
    let annotations = ingress
        .annotations
        .iter()
        .filter_map(|(key, text)| Some((options.annotation_name(key)?, text.trim())));
    annotations.filter(is_guard).collect()
}

/// Whether the settings guard every Ingress that does not opt out.
pub(crate) fn hold_for_all(config: &Config) -> bool {
    let settings = &config.values;
    settings.global_auth_url.as_ref().is_some_and(|url| !url.is_empty())
        || !settings.whitelist_source_range.is_empty()
        || !settings.denylist_source_range.is_empty()
        || config.unclaimed.firewall_would_block()
}

/// The guard that the unknown annotation `name` was meant to turn on, if the Ingress lacks it.
pub(crate) fn misspelt(name: &str, ingress: &Ingress, options: &Options) -> Option<&'static Spec> {
    let meant = Annotations::nearest(name).filter(|spec| spec.turns_guard_on)?;
    options.annotation(ingress, &meant.name()).is_none().then_some(meant)
}
