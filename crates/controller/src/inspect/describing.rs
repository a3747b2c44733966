//! Describing what is in service, for metrics and for the status in the cluster.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use hawsepipe_routing::backend::Upstream;
use hawsepipe_routing::table::Rule;

use super::queries::ControllerMetrics;
use crate::frontend::FrontEnds;
use crate::frontend::ingress::Builder;
use crate::objects::{Kind, Name, Object, ObjectRef, Objects};
use crate::status::{Subject, Update};

impl FrontEnds {
    /// What builds have touched since the last call, for statuses and Events.
    pub(crate) fn take_update(&mut self, objects: &Objects) -> Update {
        let mut update = self.ingress.take_update(objects);
        self.f5.report(&mut update, objects, &self.ingress.ledger);
        update
    }
}

impl Builder {
    /// The ConfigMaps that flags name, and the Ingresses and custom resources that builds have touched
    /// since the last call.
    pub(crate) fn take_update(&mut self, objects: &Objects) -> Update {
        let mut revised = self.ledger.take_revised();
        revised.retain(|object| object.kind == Kind::Ingress || object.kind.is_custom());
        let named =
            [&self.options.settings, &self.options.tcp_services, &self.options.udp_services];
        let maps = named.into_iter().flatten().map(|name| ObjectRef::new(Kind::ConfigMap, name));
        let subject = |about: &ObjectRef| {
            let findings: Vec<_> = self.ledger.announced(about).cloned().collect();
            let is_ingress = about.kind == Kind::Ingress;
            let entry = self.ingresses.get(&about.name).filter(|_| is_ingress);
            let is_foreign = about.kind != Kind::ConfigMap && entry.is_none();
            let object = match entry {
                Some(entry) => Object::Ingress(Arc::clone(&entry.latest)),
                None if is_foreign && findings.is_empty() => return None,
                None => objects.get(about.kind, &about.name)?.clone(),
            };
            let is_served = entry.is_some_and(|entry| entry.served.is_some());
            Some(Subject { object, is_served, is_foreign, findings, f5: None })
        };
        maps.chain(revised).map(|about| (about.clone(), subject(&about))).collect()
    }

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
