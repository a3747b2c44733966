//! The part of Ingresses and the settings in the controller's metrics.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use hawsepipe_routing::backend::Upstream;
use hawsepipe_routing::table::Rule;

use super::queries::ControllerMetrics;
use crate::frontend::ingress::Builder;
use crate::objects::{Name, Objects};

impl Builder {
    pub(super) fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.hosts.values().flat_map(|built| built.host.paths.all())
    }

    /// Fills in the metrics that are derived from the table.
    pub(crate) fn describe(&self, objects: &Objects, metrics: &mut ControllerMetrics) {
        let hasher = foldhash::quality::FixedState::default();
        let served = || self.ingresses.values().filter_map(|entry| entry.served.as_ref());
        let settings = self.options.settings.as_ref().and_then(|name| objects.config_map(name));
        let digests = served().map(|it| {
            hasher.hash_one((
                &it.ingress.name,
                &it.ingress.annotations,
                &it.ingress.rules,
                &it.ingress.tls,
                &it.ingress.default_backend,
            ))
        });
        let sum = digests.fold(hasher.hash_one(settings.map(|map| &map.data)), u64::wrapping_add);
        metrics.config_hash = u32::try_from(sum >> 32).unwrap_or_default().max(1);

        let mut orphans: BTreeMap<_, _> =
            served().map(|it| (it.ingress.name.clone(), (false, false))).collect();
        let is_empty = |it: &Upstream| !it.backend.has_endpoints();
        let declared = self.rules().filter(|rule| !rule.origin.service.is_empty());
        for rule in declared.filter(|rule| rule.backends.primary().is_some_and(is_empty)) {
            let name = Name::new(&rule.origin.namespace, &rule.origin.name);
            let has_service = objects.service(&name.sibling(&rule.origin.service)).is_some();
            let (lacks_service, lacks_endpoints) = orphans.entry(name).or_default();
            *if has_service { lacks_endpoints } else { lacks_service } = true;
        }
        metrics.orphans = orphans
            .into_iter()
            .map(|(name, (service, endpoints))| (name, service, endpoints))
            .collect();

        for built in self.hosts.values() {
            let closed = built.host.declared_rules().filter(|rule| built.host.closes(rule));
            metrics.closed_routes += closed.count() as u64;
            let default = self.config.as_ref().map(|config| &config.default_certificate);
            if let Some(certificate) =
                if built.name.is_empty() { default } else { built.certificate.as_ref() }
            {
                let details = certificate
                    .details()
                    .map(|it| (Arc::clone(&built.host.name), certificate.secret.clone(), it));
                metrics.certificates.extend(details);
            }
        }
    }
}
