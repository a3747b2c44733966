//! Audits objects without serving them, using the same build that serves traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::table::Listener;

use super::inspection::Inspection;
use super::resources::audit::ResourceAudit;
use super::resources::with_verdicts;
use crate::frontend::FrontEnds;
use crate::frontend::contribution::{Built, merge};
use crate::objects::certificate::NoDefaultCertificate;
use crate::objects::{Changes, ConfigMap, Event, Kind, Name, Object, ObjectRef, Objects, Version};
use crate::{Finding, Options, Severity};

pub use super::report::{IngressReport, Remark, Report, ResourceReport, Summary, Verdict, Weight};

/// Objects that were read once from a cluster or from files, and a record of what could not be
/// read.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub(crate) objects: Objects,
    /// The only namespace whose objects were listed.
    pub(crate) namespace: Option<String>,
    /// Kinds of which there may be more objects than were read.
    pub(crate) partial_kinds: Vec<Kind>,
    /// Objects that RBAC did not permit reading.
    pub(crate) forbidden: BTreeSet<(Kind, Name)>,
    /// The objects come from files, and not from a cluster.
    pub(crate) is_from_files: bool,
    /// What the reader should know about the source.
    pub notes: Vec<String>,
}

/// What an audit assumes.
#[derive(Debug, Clone, Default)]
pub struct AuditOptions {
    /// The controller's flags.
    pub options: Options,
    /// Settings that replace the ConfigMap's.
    pub settings: Vec<(String, String)>,
    /// Every other class is judged too, as if it had a controller of its own with the same flags.
    pub all_classes: bool,
}

/// The tables of a [`Snapshot`].
#[derive(Debug)]
pub struct Audit {
    pub(crate) snapshot: Snapshot,
    /// One build for each ingress class that is audited. The controller's own class comes first.
    pub(crate) builds: Vec<(FrontEnds, Built)>,
    about_settings: Vec<Finding>,
    /// Custom resources have no ingress class, so only the first build's are audited.
    resources: ResourceAudit,
}

impl Snapshot {
    pub(crate) fn insert(&mut self, name: Name, object: Object) {
        self.apply(Event::Apply(name, object));
    }

    pub(crate) fn apply(&mut self, event: Event) {
        self.objects.apply(event, &mut Changes::default());
    }

    pub(crate) fn has(&self, kind: Kind, name: &Name) -> bool {
        self.objects.get(kind, name).is_some()
    }

    /// A finding that an object is missing is unverified if that object may merely be unread.
    pub(super) fn remark(&self, finding: &Finding) -> Remark {
        match finding.cause.missing_object() {
            Some(object) if self.may_exist(object.kind, &object.name) => {
                Remark::unverified(finding)
            }
            _ => Remark::of(finding),
        }
    }

    pub(crate) fn may_exist(&self, kind: Kind, name: &Name) -> bool {
        let is_elsewhere = |own: &String| ![own, ""].contains(&name.namespace());
        (kind.is_custom() && self.namespace.as_ref().is_some_and(is_elsewhere))
            || self.partial_kinds.contains(&kind)
            || self.forbidden.contains(&(kind, name.clone()))
    }

    /// Builds the tables.
    pub fn audit(mut self, audit_options: &AuditOptions) -> Result<Audit, NoDefaultCertificate> {
        let mut options = audit_options.options.clone();
        options.without_class |= audit_options.all_classes;
        options.f5.custom_resources |= audit_options.all_classes;
        options.geoip.is_assumed = true;
        let name = options.settings.get_or_insert_with(|| Name::new("", "settings")).clone();
        let stored = self.objects.get(Kind::ConfigMap, &name).cloned();
        if stored.is_none() && audit_options.options.settings.is_some() {
            let is_unknown = self.may_exist(Kind::ConfigMap, &name);
            let state = if is_unknown { "is unverified" } else { "does not exist" };
            let note =
                format!("The ConfigMap {name} {state}, so the settings have their defaults.");
            self.notes.retain(|earlier| *earlier != note);
            self.notes.push(note);
        }
        let mut data =
            self.objects.config_map(&name).map(|map| map.data.clone()).unwrap_or_default();
        data.extend(audit_options.settings.iter().cloned());

        if self.stands_for_cluster(&options) {
            self.assume_usual_class(&options);
        }

        // Rejected settings give no table, so the offending keys are removed and the build is
        // repeated. That way the Ingresses are still audited.
        let mut about_settings = Vec::new();
        let record =
            options.gateway.allocations.get_or_insert_with(|| Name::new("", "allocations")).clone();
        let mut own = loop {
            self.insert_config_map(&name, data.clone());
            let (builder, built) = self.build(options.clone())?;
            let is_final = built.table.is_some() || data.is_empty();
            let size = data.len();
            for finding in built.findings.iter().filter(|finding| finding.is_about_config_map()) {
                if is_final || finding.severity == Severity::Rejected {
                    data.remove(&finding.field);
                    about_settings.push(finding.clone());
                }
            }
            if is_final {
                break (builder, built);
            } else if data.len() == size {
                data.clear();
            }
        };
        let mut unplaced = Vec::new();
        if let Some((data, findings)) = own.0.allocate(&self.objects, &record) {
            self.insert_config_map(&record, data);
            (own, unplaced) = (self.build(options.clone())?, findings);
        }
        let mut resources = own.0.audit_resources(&self);
        resources.findings.extend(unplaced);
        let others = self
            .objects
            .ingresses()
            .filter(|it| audit_options.all_classes && !own.0.has_ingress(&it.name));
        let classes: BTreeSet<_> = others.filter_map(|ingress| ingress.class_name()).collect();
        let mut builds = vec![own];
        for class in classes {
            builds.push(self.build(Options {
                ingress_class: class.to_owned(),
                // No IngressClass can name this controller.
                controller_class: " ".to_owned(),
                class_by_name: true,
                without_class: false,
                standalone: true,
                ..options.clone()
            })?);
        }
        self.apply(match stored {
            Some(stored) => Event::Apply(name, stored),
            None => Event::Delete(Kind::ConfigMap, name),
        });
        Ok(Audit { snapshot: self, builds, about_settings, resources })
    }

    fn insert_config_map(&mut self, name: &Name, data: BTreeMap<String, String>) {
        let map =
            ConfigMap { uid: None, version: Version(None), data, annotations: BTreeMap::new() };
        self.insert(name.clone(), Object::ConfigMap(Arc::new(map)));
    }

    /// Whether files are audited with `--gateway-service-type` or `--gateway-addresses`, which work
    /// only in a cluster. Their Gateways are then placed as they would be there.
    fn stands_for_cluster(&self, options: &Options) -> bool {
        self.is_from_files
            && (options.gateway.service_type.is_some() || !options.gateway.pool.is_empty())
    }

    fn build(&self, options: Options) -> Result<(FrontEnds, Built), NoDefaultCertificate> {
        let in_cluster = self
            .stands_for_cluster(&options)
            .then(|| Options { standalone: false, ..options.clone() });
        let mut builder = FrontEnds::new(Arc::new(options))?;
        builder.gateway_options = in_cluster;
        let built = merge(builder.build(&self.objects));
        Ok((builder, built))
    }
}

impl Audit {
    /// The Secrets and ConfigMaps that the builds looked up and did not find.
    pub(crate) fn absent(&self) -> BTreeSet<(Kind, Name)> {
        self.builds
            .iter()
            .flat_map(|(it, _)| {
                it.ingress
                    .absent()
                    .into_iter()
                    .chain(it.gateway.absent(&self.snapshot.objects))
                    .chain(it.f5.absent(&self.snapshot.objects))
            })
            // The routes without a parent are not in any build.
            .chain(self.resources.findings.iter().filter_map(|it| {
                let ObjectRef { kind, name } = it.cause.missing_object()?;
                matches!(kind, Kind::Secret | Kind::ConfigMap).then_some((kind, name))
            }))
            .collect()
    }

    /// The table that has a host for `name`, or else the controller's own.
    pub fn inspect(&self, name: &str) -> Option<Inspection<'_>> {
        let all = || {
            self.builds.iter().filter_map(|(builder, built)| {
                let findings = built.findings.iter().filter(|finding| self.holds(finding));
                let inspection =
                    builder.inspect(&self.snapshot.objects, built.table.as_ref()?, findings);
                // Files are explained as `--manifests` would serve them, with nothing else.
                let snapshot = Some(&self.snapshot).filter(|it| !it.is_from_files);
                Some(Inspection { snapshot, ..inspection })
            })
        };
        let has_host = |it: &Inspection<'_>| {
            let mut routers = it.table.listeners.iter().filter_map(Listener::router);
            routers.any(|router| !router.find(name).host.is_catch_all())
        };
        all().find(has_host).or_else(|| all().next())
    }

    /// The findings about Ingresses, with those that only an audit looks for.
    pub(crate) fn ingress_findings(&self) -> impl Iterator<Item = Finding> {
        let knows_endpoints = !self.snapshot.partial_kinds.contains(&Kind::EndpointSlice);
        let all = self.builds.iter().flat_map(move |(builder, built)| {
            built.findings.iter().cloned().chain(builder.ingress.hazards(knows_endpoints))
        });
        let all = all.chain(self.resources.findings.iter().cloned());
        all.filter(|finding| finding.object.kind == Kind::Ingress && self.holds(finding))
    }

    /// A finding about a class holds only if the classes could be listed, and no build has taken
    /// the Ingress.
    fn holds(&self, finding: &Finding) -> bool {
        let is_taken = || self.builds.iter().any(|(it, _)| it.has_ingress(&finding.object.name));
        !finding.cause.is_about_class()
            || !(self.snapshot.partial_kinds.contains(&Kind::IngressClass) || is_taken())
    }

    pub(crate) fn remark(&self, finding: &Finding) -> Remark {
        self.snapshot.remark(finding)
    }

    fn resource_reports(&self) -> Vec<ResourceReport> {
        let Some((front_ends, built)) = self.builds.first() else { return Vec::new() };
        let mut remarks: HashMap<&ObjectRef, Vec<Remark>> = HashMap::default();
        let findings = built.findings.iter().chain(&self.resources.findings);
        for finding in findings.filter(|it| it.object.kind.is_custom()) {
            let remark = self.snapshot.resource_remark(finding, front_ends);
            remarks.entry(&finding.object).or_default().extend(remark);
        }
        let report = |object: ObjectRef| {
            let is_judged = front_ends.is_ours(&object) || self.resources.assumed.contains(&object);
            ResourceReport::new(
                &object,
                is_judged,
                remarks.get(&object).cloned().unwrap_or_default(),
            )
        };
        with_verdicts(&self.snapshot.objects).map(report).collect()
    }

    /// The verdict on each Ingress and custom resource, and the findings about the settings.
    pub fn report(&self) -> Report {
        let mut remarks: HashMap<Name, Vec<Remark>> = HashMap::default();
        for finding in self.ingress_findings() {
            remarks.entry(finding.object.name.clone()).or_default().push(self.remark(&finding));
        }
        let ingresses = self.snapshot.objects.ingresses().map(|ingress| {
            let is_judged =
                self.builds.iter().any(|(builder, _)| builder.has_ingress(&ingress.name));
            let is_f5s = self.builds.iter().any(|(it, _)| it.is_f5_ingress(&ingress.name));
            let remarks = remarks.remove(&ingress.name).unwrap_or_default().into_iter();
            IngressReport::new(
                ingress,
                is_judged,
                remarks.map(|it| it.for_dialect(is_f5s)).collect(),
            )
        });
        let is_f5s = self.builds.iter().any(|(it, _)| it.ingress.options.f5.is_replaced);
        Report::new(
            ingresses.collect(),
            self.resource_reports(),
            self.about_settings.iter().map(|it| self.remark(it).for_dialect(is_f5s)).collect(),
            self.snapshot.notes.clone(),
        )
    }
}
