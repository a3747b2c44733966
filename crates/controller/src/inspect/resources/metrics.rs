//! The part of custom resources in the controller's metrics.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use crate::frontend::FrontEnds;
use crate::inspect::queries::ControllerMetrics;
use crate::inspect::report::Verdict;
use crate::objects::{Kind, Name, Object, ObjectRef, Objects};

/// The `host` label of the certificate of a listener that has no host name.
const ANY_HOST: &str = "*";

impl FrontEnds {
    /// Adds to `metrics`, which have all findings and the Ingresses' part already.
    pub(crate) fn describe_resources(&self, objects: &Objects, metrics: &mut ControllerMetrics) {
        // The findings are sorted, so the last severity of an object is its gravest.
        let gravest: HashMap<_, _> =
            metrics.findings.keys().map(|(it, severity)| (it, *severity)).collect();
        let ours: Vec<_> = super::with_verdicts(objects).filter(|it| self.is_ours(it)).collect();
        for object in &ours {
            let verdict = Verdict::of(gravest.get(object).map(|&severity| severity.into()));
            *metrics.resources.entry((object.kind, verdict)).or_default() += 1;
        }
        let grants = objects.names(Kind::ReferenceGrant).filter(|_| !ours.is_empty());
        let grants = grants.map(|name| ObjectRef::new(Kind::ReferenceGrant, name));
        let digests = ours.iter().cloned().chain(grants).filter_map(|it| digest(objects, &it));
        metrics.config_hash = digests.fold(metrics.config_hash, u32::wrapping_add).max(1);

        metrics.closed_routes +=
            self.resource_rules().filter(|(_, it)| it.is_unusable()).count() as u64;
        metrics.resources_without_endpoints =
            self.without_endpoints(objects).into_iter().map(|(object, _)| object.clone()).collect();
        let mut seen: HashSet<_> = metrics
            .certificates
            .iter()
            .map(|(host, secret, _)| (Arc::clone(host), secret.clone()))
            .collect();
        for (host, certificate) in self.resource_certificates() {
            let host = if host.is_empty() { ANY_HOST.into() } else { Arc::clone(host) };
            if seen.insert((Arc::clone(&host), certificate.secret.clone())) {
                metrics
                    .certificates
                    .extend(certificate.details().map(|it| (host, certificate.secret.clone(), it)));
            }
        }
    }

    /// The Services that are to get a resource's traffic, and have no ready endpoint.
    pub(super) fn without_endpoints(&self, objects: &Objects) -> BTreeSet<(&ObjectRef, Name)> {
        let targets = std::cell::LazyCell::new(|| self.ingress.backends.targets());
        let mut found = BTreeSet::new();
        for (object, split) in self.resource_splits() {
            let due =
                split.backends.iter().filter(|it| it.weight > 0).map(|it| &it.upstream.backend);
            let empty = due.filter(|it| !it.has_endpoints());
            let services = empty.filter_map(|it| Some(&targets.get(&Arc::as_ptr(it))?.service));
            // An ExternalName Service has endpoints only once DNS has answered.
            let has_pods =
                |name: &&Name| objects.service(name).is_some_and(|it| it.external_name.is_none());
            found.extend(services.filter(has_pods).map(|name| (object, name.clone())));
        }
        found
    }
}

/// A digest of a resource's spec, and of the ConfigMaps that it names.
fn digest(objects: &Objects, object: &ObjectRef) -> Option<u32> {
    let Object::Resource(resource) = objects.get(object.kind, &object.name)? else { return None };
    let named = resource.mentions().into_iter().filter(|(kind, _)| *kind == Kind::ConfigMap);
    let maps = named.filter_map(|(_, name)| objects.config_map(&name));
    let maps: Vec<_> = maps.map(|map| (&map.data, &map.annotations)).collect();
    u32::try_from(FixedState::default().hash_one((object, resource.meta().digest, maps)) >> 32).ok()
}
