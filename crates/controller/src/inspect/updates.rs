//! Telling the writers of statuses and Events which objects a build has touched.

use std::sync::Arc;

use crate::frontend::FrontEnds;
use crate::frontend::ingress::Builder;
use crate::objects::{Kind, Object, ObjectRef, Objects};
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
}
