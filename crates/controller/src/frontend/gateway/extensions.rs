//! `ExtensionRef` filters: ConfigMaps that hold annotations for a rule.
//!
//! All rules that name the same ConfigMaps share one [`Profile`], and so the counters of its limits,
//! as the paths of one Ingress do.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::declared::{Annotations, Declared, OWN_PREFIX};
use crate::frontend::Context;
use crate::frontend::ingress::profile::Profile;
use crate::frontend::reading::{Reading, Reads};
use crate::objects::{Kind, Name};
use crate::{Finding, Options, Severity};

/// The annotations of some ConfigMaps, or of none, parsed.
#[derive(Debug)]
pub(super) struct Extension {
    pub(super) profile: Profile,
    pub(super) reads: Reads,
    pub(super) findings: Vec<Finding>,
    config_serial: u64,
}

/// The extensions in use, by their ConfigMaps and by whether they are for gRPC.
#[derive(Debug, Default)]
pub(super) struct Extensions(HashMap<(Vec<Name>, bool), Arc<Extension>>);

impl Extensions {
    pub(super) fn get(
        &mut self,
        maps: Vec<Name>,
        is_grpc: bool,
        context: &Context<'_>,
    ) -> Arc<Extension> {
        let key = (maps, is_grpc);
        let earlier = self.0.get(&key);
        let is_current = |it: &&Arc<Extension>| {
            it.config_serial == context.config.serial && it.reads.are_current(context.objects)
        };
        if let Some(current) = earlier.filter(is_current) {
            return Arc::clone(current);
        }
        let name = key.0.first().cloned().unwrap_or_default();
        let mut reading = Reading::of(Kind::ConfigMap, &name, context.objects);
        let annotations = read(&key.0, context.options, &mut reading);
        let (earlier, settings) =
            (earlier.map(|it| &it.profile), (context.config, context.options));
        let extension = Arc::new(Extension {
            profile: Profile::of(annotations, is_grpc, earlier, settings, &mut reading),
            reads: reading.reads,
            // What is wrong without any annotation is wrong with the settings, and reported there.
            findings: reading
                .findings
                .into_list()
                .into_iter()
                .filter(|_| !key.0.is_empty())
                .collect(),
            config_serial: context.config.serial,
        });
        self.0.insert(key, Arc::clone(&extension));
        extension
    }

    /// Forgets those that no route uses.
    pub(super) fn sweep(&mut self) {
        self.0.retain(|(maps, _), extension| maps.is_empty() || Arc::strong_count(extension) > 1);
    }
}

/// The annotations in `maps`, under their whole keys.
fn read(maps: &[Name], options: &Options, reading: &mut Reading<'_>) -> Vec<(String, String)> {
    let mut all = BTreeMap::new();
    for name in maps {
        let map = match reading.config_map(name) {
            Ok(map) => map,
            Err(cause) => {
                reading.findings.add(
                    Severity::Closed,
                    "extensionRef",
                    name.name(),
                    cause,
                    "the rule is closed and answers 503",
                );
                continue;
            }
        };
        let is_known = |key: &String| {
            let whole = whole_key(key, options);
            let name = whole.rsplit('/').next().unwrap_or_default();
            Annotations::spec(name).or(Annotations::spec(&whole)).is_some()
        };
        if !map.data.is_empty() && !map.data.keys().chain(map.annotations.keys()).any(is_known) {
            reading.findings.close(
                "extensionRef",
                name.name(),
                "has no key that is the name of an annotation",
            );
        }
        for (key, text) in map.data.iter().chain(&map.annotations) {
            if all
                .insert(whole_key(key, options), text.clone())
                .is_some_and(|earlier| earlier != *text)
            {
                reading.findings.close(key, text, "is given twice, with different values");
            }
        }
    }
    all.into_iter().collect()
}

/// The key of a ConfigMap's entry cannot hold a `/`, so its prefix is left out or ends in a dot.
fn whole_key(key: &str, options: &Options) -> String {
    let prefix = &options.annotations_prefix;
    let after = |prefix: &str| key.strip_prefix(prefix)?.strip_prefix('.');
    let name = after(prefix).or_else(|| after(OWN_PREFIX)).unwrap_or(key);
    let own = format!("{OWN_PREFIX}/{name}");
    match Annotations::spec(name) {
        _ if key.contains('/') => key.to_owned(),
        None if Annotations::spec(&own).is_some() => own,
        _ => format!("{prefix}/{name}"),
    }
}
