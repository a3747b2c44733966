//! Findings about what an Ingress refers to: its Services, its certificates and its class.
//!
//! They change with Services and with the clock, and neither causes a build, so they are kept up
//! apart from it. Only what a change can affect is looked at again.
//!
//! Objects that are applied together arrive in any order. So a finding about a missing one is
//! provisional for [`GRACE`]: it shows wherever one looks, and leaves no log line and no Event.

mod class;
mod expiry;
mod resources;
mod services;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use super::Builder;
use super::prepare::Prepared;
use crate::Finding;
use crate::finding::{Cause, Findings, Scope, Stage};
use crate::objects::{Changes, Kind, Name, ObjectRef, Objects, spelling};

pub(crate) use self::class::examine as examine_class;
pub(crate) use self::resources::Shown;

/// How long a Service, a port or an IngressClass may be missing before that is announced.
const GRACE: Duration = Duration::from_secs(10);

/// What tells which findings a change or the time affects.
#[derive(Debug, Default)]
pub(crate) struct Diagnosis {
    dirty: HashSet<Scope>,
    records: HashMap<Scope, Record>,
    /// Each Service that is named, with who names it.
    users: BTreeSet<(Name, Scope)>,
    /// Those of them that do not exist.
    missing: BTreeSet<Name>,
    /// When each scope's findings change by themselves.
    timers: BTreeSet<(SystemTime, Scope)>,
    /// The certificates of custom resources.
    shown: HashMap<ObjectRef, Vec<Shown>>,
}

/// What the findings of one scope depend on.
#[derive(Debug, Default)]
struct Record {
    services: Box<[Name]>,
    due: Option<SystemTime>,
    /// The name of each missing object, and when it was first missed.
    missed_since: Box<[(String, SystemTime)]>,
}

/// One look at the references of an Ingress or of the settings.
pub(crate) struct Examination<'a> {
    objects: &'a Objects,
    now: SystemTime,
    findings: Findings,
    services: Vec<Name>,
    due: Option<SystemTime>,
}

impl<'a> Examination<'a> {
    pub(crate) fn of(kind: Kind, name: &Name, objects: &'a Objects, now: SystemTime) -> Self {
        let findings = Findings::about(kind, name);
        Self { objects, now, findings, services: Vec::new(), due: None }
    }

    /// Looks at the Services and certificates of an Ingress.
    pub(crate) fn ingress(&mut self, prepared: &Prepared) {
        self.services_of(prepared);
        let mut seen = HashSet::default();
        for certificate in prepared.tls.iter().filter_map(|(_, chosen)| chosen.as_ref()) {
            if let Some(secret) = certificate.secret.as_ref().filter(|it| seen.insert(*it)) {
                self.expiry("secretName", secret.name(), certificate);
            }
        }
    }

    pub(crate) fn into_findings(self) -> Vec<Finding> {
        self.findings.into_list()
    }

    fn repeat_at(&mut self, time: SystemTime) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }
}

impl Builder {
    /// Renews the findings that `changes`, the builds since the last call or the time have
    /// affected. It gives those that are to be announced and were not before.
    pub(crate) fn diagnose(
        &mut self,
        objects: &Objects,
        changes: &Changes,
        now: SystemTime,
    ) -> Vec<Finding> {
        for scope in self.diagnosis.take_affected(objects, changes, now) {
            let mut examination = self.examine(&scope, objects, now);
            let missed_since = self.diagnosis.forget(&scope);
            let mut missed = HashMap::default();
            let (mut provisional, mut announced) = (Vec::new(), Vec::new());
            for finding in examination.findings.iter().cloned().collect::<Vec<_>>() {
                let end = may_be_on_its_way(&finding.cause).then(|| {
                    let since = missed_since.get(&finding.value).copied().unwrap_or(now);
                    missed.insert(finding.value.clone(), since);
                    since + GRACE
                });
                match end.filter(|&end| now < end) {
                    Some(end) => {
                        examination.repeat_at(end);
                        provisional.push(finding);
                    }
                    None => announced.push(finding),
                }
            }
            let (services, due) = (examination.services.into(), examination.due);
            let record = Record { services, due, missed_since: missed.into_iter().collect() };
            self.diagnosis.remember(&scope, record, objects);
            self.ledger.set(Stage::Provisional(scope.clone()), provisional);
            self.ledger.set(Stage::Diagnosis(scope), announced);
        }
        self.ledger.take_new()
    }

    fn examine<'a>(&self, scope: &Scope, objects: &'a Objects, now: SystemTime) -> Examination<'a> {
        let name = match scope {
            Scope::Settings => return self.examine_settings(objects, now),
            Scope::Resource(object) => {
                let mut examination = Examination::of(object.kind, &object.name, objects, now);
                examination
                    .certificates(self.diagnosis.shown.get(object).map_or(&[], Vec::as_slice));
                return examination;
            }
            Scope::Ingress(name) => name,
        };
        let mut examination = Examination::of(Kind::Ingress, name, objects, now);
        if let Some(entry) = self.ingresses.get(name) {
            entry.served.iter().for_each(|prepared| examination.ingress(prepared));
        } else if let Some(ingress) = objects.ingress(name) {
            class::examine(ingress, objects, &self.options, &mut examination.findings);
        }
        examination
    }

    fn examine_settings<'a>(&self, objects: &'a Objects, now: SystemTime) -> Examination<'a> {
        let name = self.options.settings_name();
        let mut examination = Examination::of(Kind::ConfigMap, &name, objects, now);
        if let Some(config) = &self.config {
            examination.services_of_settings(config, &self.options);
            let certificate = &config.default_certificate;
            if let Some(secret) = &certificate.secret {
                examination.expiry("--default-ssl-certificate", secret.as_str(), certificate);
            }
        }
        examination
    }
}

fn may_be_on_its_way(cause: &Cause) -> bool {
    matches!(cause, Cause::NoService { .. } | Cause::NoSuchPort { .. } | Cause::NoSuchClass { .. })
}

impl Diagnosis {
    /// Has the next diagnosis look at `scope`.
    pub(super) fn mark(&mut self, scope: Scope) {
        self.dirty.insert(scope);
    }

    /// When some finding next changes by itself.
    pub(crate) fn next_due(&self) -> Option<SystemTime> {
        self.timers.first().map(|(time, _)| *time)
    }

    fn take_affected(
        &mut self,
        objects: &Objects,
        changes: &Changes,
        now: SystemTime,
    ) -> HashSet<Scope> {
        let mut affected = std::mem::take(&mut self.dirty);
        affected.extend(changes.ingress_names.iter().cloned().map(Scope::Ingress));
        if changes.selection {
            affected.extend(objects.ingresses().map(|it| Scope::Ingress(it.name.clone())));
        }
        for service in &changes.service_specs {
            // It may be, or have been, the name that is suggested for a missing one.
            let before = self.missing.range(..service).rev().take(spelling::NEIGHBOURS);
            let after = self.missing.range(service..).take(spelling::NEIGHBOURS);
            let lookalikes = before.chain(after).filter(|missing| {
                missing.namespace() == service.namespace()
                    && spelling::distance(missing.name(), service.name()).is_some()
            });
            affected.extend(lookalikes.chain([service]).flat_map(|it| self.users_of(it)).cloned());
        }
        while self.next_due().is_some_and(|due| due <= now) {
            affected.extend(self.timers.pop_first().map(|(_, scope)| scope));
        }
        affected
    }

    fn users_of(&self, service: &Name) -> impl Iterator<Item = &Scope> {
        let from_first = self.users.range((service.clone(), Scope::Settings)..);
        from_first.take_while(move |(named, _)| named == service).map(|(_, scope)| scope)
    }

    /// Drops the record of `scope`, and gives the times since which it has missed objects.
    fn forget(&mut self, scope: &Scope) -> HashMap<String, SystemTime> {
        let Record { services, due, missed_since } = self.records.remove(scope).unwrap_or_default();
        for service in services {
            self.users.remove(&(service.clone(), scope.clone()));
            if self.users_of(&service).next().is_none() {
                self.missing.remove(&service);
            }
        }
        if let Some(due) = due {
            self.timers.remove(&(due, scope.clone()));
        }
        missed_since.into_iter().collect()
    }

    fn remember(&mut self, scope: &Scope, record: Record, objects: &Objects) {
        for service in &record.services {
            self.users.insert((service.clone(), scope.clone()));
            if objects.service(service).is_some() {
                self.missing.remove(service);
            } else {
                self.missing.insert(service.clone());
            }
        }
        self.timers.extend(record.due.map(|due| (due, scope.clone())));
        if !record.services.is_empty() || record.due.is_some() || !record.missed_since.is_empty() {
            self.records.insert(scope.clone(), record);
        }
    }
}
