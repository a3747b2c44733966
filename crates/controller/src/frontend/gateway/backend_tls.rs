//! BackendTLSPolicies: which ports of Services are reached over TLS, and how they are verified.

use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::template::Template;
use hawsepipe_routing::tls::{AlternativeName, BackendTls};

use super::problem::Problem;
use super::references::References;
use crate::frontend::ingress::features::backend_tls::SYSTEM_ROOTS;
use crate::frontend::ingress::prepare::is_host;
use crate::frontend::multimap::MultiMap;
use crate::frontend::nginx::ciphers;
use crate::objects::gateway::{BackendTlsSpec, BackendValidation, Reference, SubjectAltName};
use crate::objects::{Kind, Name, Objects, Resource};

#[derive(Debug, Default)]
pub(super) struct Policies {
    all: HashMap<Name, Policy>,
    by_service: MultiMap<Name, Name>,
}

#[derive(Debug)]
pub(super) struct Policy {
    pub(super) resource: Arc<Resource<BackendTlsSpec>>,
    pub(super) tls: Result<BackendTls, Problem>,
    pub(super) unresolved: Vec<Problem>,
}

impl Policy {
    pub(super) fn of(
        resource: Arc<Resource<BackendTlsSpec>>,
        references: &mut References<'_>,
    ) -> Self {
        let spec = &resource.spec.validation;
        let (own, unresolved) = references.authorities(&spec.ca_certificate_refs, "InvalidKind");
        let no_authority =
            |field, cause: &str| Problem::new("NoValidCACertificate", field, "", cause);
        let trust = match spec.well_known.as_deref() {
            None => own.ok_or_else(|| no_authority("caCertificateRefs", "has no usable CA")),
            Some(set)
                if set.eq_ignore_ascii_case("System") && spec.ca_certificate_refs.is_empty() =>
            {
                SYSTEM_ROOTS.clone().ok_or_else(|| {
                    no_authority(
                        "wellKnownCACertificates",
                        "names the system's CAs, and it has none",
                    )
                })
            }
            Some(set) => Err(Problem::new(
                "Invalid",
                "wellKnownCACertificates",
                set,
                "is not System, or stands beside caCertificateRefs",
            )),
        };
        let tls = trust.and_then(|trust| Ok(BackendTls { trust: Some(trust), ..names(spec)? }));
        Self { resource, tls, unresolved }
    }

    /// Its targets that are Services, each with the name of a port or none.
    pub(super) fn targets(&self) -> impl Iterator<Item = (Name, Option<&str>)> {
        let own = &self.resource.meta.object.name;
        let is_service = |it: &&Reference| it.kind_among(&[Kind::Service]).is_some();
        let targets = self.resource.spec.target_refs.iter().filter(is_service);
        targets.map(|target| (own.sibling(&target.name), target.section_name.as_deref()))
    }
}

/// The options of a policy, but for its CAs.
fn names(spec: &BackendValidation) -> Result<BackendTls, Problem> {
    let hostname = spec.hostname.to_ascii_lowercase();
    if hostname.is_empty() || hostname.starts_with('*') || !is_host(&hostname) {
        return Err(Problem::new("Invalid", "hostname", hostname, "is not a host name"));
    }
    let alternative = |it: &SubjectAltName| match (
        it.r#type.to_ascii_lowercase().as_str(),
        &it.hostname,
        &it.uri,
    ) {
        ("hostname", Some(name), None) => {
            Ok(AlternativeName::Dns(name.to_ascii_lowercase().into()))
        }
        ("uri", None, Some(uri)) => Ok(AlternativeName::Uri(uri.clone())),
        _ => Err(Problem::new(
            "Invalid",
            "subjectAltNames",
            &it.r#type,
            "is not Hostname with a hostname, or URI with a uri",
        )),
    };
    Ok(BackendTls {
        trust: None,
        depth: usize::MAX,
        name: Template::literal(&hostname),
        alternative_names: spec
            .subject_alt_names
            .iter()
            .map(alternative)
            .collect::<Result<_, _>>()?,
        sends_name: true,
        identity: None,
        offer: ciphers::everything(),
    })
}

impl Policies {
    /// Replaces or removes a policy, and gives the Services that it targets or targeted.
    pub(super) fn set(&mut self, name: &Name, policy: Option<Policy>) -> Vec<Name> {
        let (earlier, mut services) = (self.all.remove(name), Vec::new());
        for (policy, is_current) in [(&earlier, false), (&policy, true)] {
            for (service, _) in policy.iter().flat_map(Policy::targets) {
                self.by_service.set(service.clone(), name, is_current);
                services.push(service);
            }
        }
        self.all.extend(policy.map(|policy| (name.clone(), policy)));
        services
    }

    pub(super) fn get(&self, name: &Name) -> Option<&Policy> {
        self.all.get(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Name> {
        self.all.keys()
    }

    /// The names of all policies that target `service`.
    pub(super) fn of_service(&self, service: &Name) -> impl Iterator<Item = &Name> {
        self.by_service.get(service)
    }

    /// The policy of a port. One that names the port wins over one for the whole Service.
    pub(super) fn of_port(&self, service: &Name, port: &str) -> Option<&Policy> {
        self.oldest(service, Some(port)).or_else(|| self.oldest(service, None))
    }

    fn oldest(&self, service: &Name, port: Option<&str>) -> Option<&Policy> {
        let all = self.of_service(service).filter_map(|name| self.all.get(name));
        let fitting =
            all.filter(|policy| policy.targets().any(|it| (&it.0, it.1) == (service, port)));
        fitting.min_by_key(|policy| policy.resource.meta.age())
    }

    /// Why `policy` is not accepted.
    pub(super) fn refusal(&self, policy: &Policy, objects: &Objects) -> Option<Problem> {
        let of_target = policy.targets().find_map(|(service, port)| {
            let ports = &objects.service(&service)?.ports;
            if let Some(port) = port.filter(|port| ports.iter().all(|it| *it.name != **port)) {
                let cause = format!("names no port of the Service {}", service.name());
                return Some(Problem::new("TargetNotFound", "sectionName", port, cause));
            }
            let winner =
                &self.oldest(&service, port).filter(|it| !std::ptr::eq(*it, policy))?.resource;
            let cause = format!("already has the policy {}", winner.meta.object.name.name());
            Some(Problem::new("Conflicted", "targetRefs", service.name(), cause))
        });
        of_target.or_else(|| policy.tls.as_ref().err().cloned())
    }
}
