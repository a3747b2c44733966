//! What an audit adds to the controller's own findings about custom resources.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde_json::json;

use crate::finding::{Cause, Findings};
use crate::frontend::gateway::parent::BUILT_IN_CLASS;
use crate::frontend::{Context, FrontEnds, ingress};
use crate::inspect::audit::Snapshot;
use crate::inspect::report::Remark;
use crate::objects::gateway::{GatewaySpec, ListenerSetSpec, Reference, RouteSpec};
use crate::objects::{Definition, Kind, Name, ObjectRef, Objects};
use crate::status::Allocations;
use crate::{Finding, Options, Severity};

/// The result of [`FrontEnds::audit_resources`].
#[derive(Debug, Default)]
pub(in crate::inspect) struct ResourceAudit {
    pub(in crate::inspect) findings: Vec<Finding>,
    /// The routes whose parents were not read. Their rules are judged all the same.
    pub(in crate::inspect) assumed: BTreeSet<ObjectRef>,
}

impl FrontEnds {
    /// Gives the Gateways that wait for a private port or an address what the leader would. The result
    /// is the new content of its `record`, with findings about those that get none; `None` if none waits.
    pub(in crate::inspect) fn allocate(
        &self,
        objects: &Objects,
        record: &Name,
    ) -> Option<(BTreeMap<String, String>, Vec<Finding>)> {
        let options = &self.ingress.options;
        let pending = Some(self.gateway.pending(options)).filter(|it| !it.is_empty())?;
        let stored = objects.config_map(record).map(|map| Allocations::parse(&map.data));
        let (mut allocations, mut all) = (stored.unwrap_or_default(), Vec::new());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
        allocations.retain(|_| true, now);
        for (name, needs) in pending {
            if let Err(refusal) = allocations.assign(name, &needs, options, now) {
                let mut findings = Findings::about(Kind::Gateway, name);
                let cause =
                    format!("cannot be assigned ({})", refusal.message.trim_end_matches('.'));
                findings.add(
                    Severity::Rejected,
                    "addresses",
                    "",
                    cause,
                    "the Gateway is not served",
                );
                all.extend(findings.into_list());
            }
        }
        Some((allocations.to_data(), all))
    }

    /// Looks for what the controller does not report: missing classes and parents, which make a
    /// resource nobody's, and Services without endpoints.
    pub(in crate::inspect) fn audit_resources(&mut self, snapshot: &Snapshot) -> ResourceAudit {
        let (objects, mut audit) = (&snapshot.objects, ResourceAudit::default());
        for object in super::with_verdicts(objects) {
            let (mut findings, is_ours) =
                (Findings::about(object.kind, &object.name), self.is_ours(&object));
            let mut may_have_parent = false;
            for (field, parent) in parents(objects, &object) {
                // Files may name the built-in class without defining it.
                let is_built_in = is_ours && parent.kind == Kind::GatewayClass;
                if !is_built_in && !snapshot.has(parent.kind, &parent.name) {
                    may_have_parent |= snapshot.may_exist(parent.kind, &parent.name);
                    let value = parent.name.as_str().trim_start_matches('/').to_owned();
                    findings.warn(
                        field,
                        &value,
                        Cause::Absent(parent),
                        "nothing is served through it",
                    );
                }
            }
            audit.findings.extend(findings.into_list());
            if may_have_parent
                && !is_ours
                && let Some(found) = self.examine_rules(objects, &object)
            {
                audit.findings.extend(found);
                audit.assumed.insert(object);
            }
        }
        let knows_endpoints = !snapshot.partial_kinds.contains(&Kind::EndpointSlice);
        for (object, service) in
            self.without_endpoints(objects).into_iter().filter(|_| knows_endpoints)
        {
            let mut findings = Findings::about(object.kind, &object.name);
            let consequence = "its share of the traffic is refused";
            let field = if self.f5.has(object) { "service" } else { "backendRefs" };
            findings.warn(field, service.as_str(), Cause::NoReadyEndpoint, consequence);
            audit.findings.extend(findings.into_list());
        }
        audit
    }

    /// `None` if `object` is no route.
    fn examine_rules(&mut self, objects: &Objects, object: &ObjectRef) -> Option<Vec<Finding>> {
        let route = objects.resource::<RouteSpec>(object.kind, &object.name)?;
        let ingress::Builder { options, config, backends, ledger, .. } = &mut self.ingress;
        let mut context =
            Context { objects, options, config: config.as_deref()?, backends, ledger };
        let mut findings = Findings::about(object.kind, &object.name);
        for finding in self.gateway.examine_rules(&route, &mut context) {
            findings.take_over(&finding);
        }
        Some(findings.into_list())
    }
}

/// The class of a Gateway, or the parents of a ListenerSet or a route, each with the field that names it.
fn parents(objects: &Objects, object: &ObjectRef) -> Vec<(&'static str, ObjectRef)> {
    let (kind, name) = (object.kind, &object.name);
    let target = |field, it: &Reference| {
        let kind = it.kind_among(&[Kind::Gateway, Kind::ListenerSet])?;
        Some((field, ObjectRef { kind, name: it.target(name) }))
    };
    if let Some(gateway) = objects.resource::<GatewaySpec>(kind, name) {
        let name = Name::new("", &gateway.spec.gateway_class_name);
        vec![("gatewayClassName", ObjectRef { kind: Kind::GatewayClass, name })]
    } else if let Some(set) = objects.resource::<ListenerSetSpec>(kind, name) {
        Vec::from_iter(target("parentRef", &set.spec.parent_ref))
    } else {
        let route = objects.resource::<RouteSpec>(kind, name);
        let references = route.iter().flat_map(|it| &*it.spec.parent_refs);
        references.filter_map(|it| target("parentRefs", it)).collect()
    }
}

impl Snapshot {
    /// Takes the chart's GatewayClass to be this controller's, unless it has been read.
    pub(crate) fn assume_usual_class(&mut self, options: &Options) {
        let spec = json!({"controllerName": options.gateway.controller_name});
        let class = json!({"metadata": {"name": BUILT_IN_CLASS}, "spec": spec});
        let reduced =
            Definition::of(Kind::GatewayClass).and_then(|it| it.reduce(class, &mut drop).ok());
        if let Some((name, object)) =
            reduced.filter(|(name, _)| !self.has(Kind::GatewayClass, name))
        {
            self.insert(name, object);
        }
    }

    /// The remark for a finding about a custom resource. It is unverified if an unread object may have
    /// caused it, and `None` if it then only sums up other findings.
    pub(in crate::inspect) fn resource_remark(
        &self,
        finding: &Finding,
        front_ends: &FrontEnds,
    ) -> Option<Remark> {
        let is_unread = |it: &ObjectRef| {
            let is_read = match it.kind {
                Kind::ReferenceGrant => {
                    self.objects.names_in(it.kind, it.name.namespace()).next().is_some()
                }
                _ => self.has(it.kind, &it.name),
            };
            !is_read && self.may_exist(it.kind, &it.name)
        };
        match front_ends.gateway.indirect_causes(finding).into_iter().find(is_unread) {
            None => Some(self.remark(finding)),
            Some(_) if finding.value.is_empty() => None,
            Some(ObjectRef { kind, name }) => {
                let unread = match kind {
                    Kind::ReferenceGrant => format!("a ReferenceGrant of {}", name.namespace()),
                    _ => format!("the {} {}", kind.name(), name.as_str().trim_start_matches('/')),
                };
                let message = format!(
                    "could not be checked: {unread} is not in the input, or reading it is forbidden. Without that, it {}",
                    finding.message()
                );
                Some(Remark { message, ..Remark::unverified(finding) })
            }
        }
    }
}
