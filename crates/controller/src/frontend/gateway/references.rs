//! Following a resource's references, under ReferenceGrants, and remembering where they led.

use std::collections::BTreeMap;
use std::sync::Arc;

use hawsepipe_routing::tls::Trust;
use kube::core::{Selector, SelectorExt};

use super::problem::Problem;
use crate::finding::Cause;
use crate::objects::certificate::Certificate;
use crate::objects::gateway::{AllowedNamespaces, CA_KINDS, GrantSpec, Reference};
use crate::objects::{Kind, Name, Object, ObjectRef, Objects};

/// The label that the API server gives every namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Looks up objects for one resource.
pub(super) struct References<'a> {
    pub(super) objects: &'a Objects,
    /// The resource that refers.
    pub(super) from: ObjectRef,
    /// Everything that was looked for, found or not. A change to any of it may change the outcome.
    pub(super) used: Vec<ObjectRef>,
}

/// The namespaces whose routes or ListenerSets may attach.
#[derive(Debug)]
pub(super) enum Namespaces {
    None,
    Same,
    All,
    Selected(Selector),
}

/// What stands for all ReferenceGrants of a namespace among [`References::used`].
pub(super) fn grants_of(namespace: &str) -> ObjectRef {
    ObjectRef::new(Kind::ReferenceGrant, &Name::new(namespace, ""))
}

impl Namespaces {
    pub(super) fn of(spec: &AllowedNamespaces, default: Self) -> Result<Self, Problem> {
        let Some(from) = spec.from.as_deref() else { return Ok(default) };
        let invalid = |cause: &str| Problem::unsupported("namespaces.from", from, cause);
        match from.to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "same" => Ok(Self::Same),
            "all" => Ok(Self::All),
            "selector" => (spec.selector.clone().and_then(|selector| selector.try_into().ok()))
                .map(Self::Selected)
                .ok_or_else(|| invalid("needs a valid selector")),
            _ => Err(invalid("is not Same, All, Selector or None")),
        }
    }
}

impl<'a> References<'a> {
    pub(super) fn of(from: &ObjectRef, objects: &'a Objects) -> Self {
        Self { objects, from: from.clone(), used: Vec::new() }
    }

    pub(super) fn note(&mut self, kind: Kind, name: &Name) {
        self.used.push(ObjectRef::new(kind, name));
    }

    /// The object that `reference` names, which must be one of `kinds`. The grant is checked before
    /// anything is known of the object, so that no condition tells what another namespace has.
    pub(super) fn target(
        &mut self,
        field: &str,
        reference: &Reference,
        kinds: &[Kind],
        wrong_kind: &'static str,
    ) -> Result<ObjectRef, Problem> {
        let name = reference.target(&self.from.name);
        let Some(kind) = reference.kind_among(kinds) else {
            let kinds: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
            let cause = format!("is not a {} of the core API group", kinds.join(" or "));
            return Err(Problem::new(wrong_kind, field, name, cause));
        };
        let name = self.objects.shared_name(kind, name);
        let target = ObjectRef::new(kind, &name);
        if name.namespace() != self.from.name.namespace() {
            self.used.push(grants_of(name.namespace()));
            let names = self.objects.names_in(Kind::ReferenceGrant, name.namespace());
            let mut grants =
                names.filter_map(|it| self.objects.resource::<GrantSpec>(Kind::ReferenceGrant, it));
            if !grants.any(|grant| grant.spec.permits(&self.from, &target)) {
                let cause = "is in another namespace, which has no ReferenceGrant for it";
                return Err(Problem::new("RefNotPermitted", field, &name, cause));
            }
        }
        self.used.push(target.clone());
        Ok(target)
    }

    /// The key pair in a Secret. `reason` is that of any fault but a missing grant.
    pub(super) fn certificate(
        &mut self,
        field: &str,
        reference: &Reference,
        reason: &'static str,
    ) -> Result<Arc<Certificate>, Problem> {
        let ObjectRef { kind, name } = self.target(field, reference, &[Kind::Secret], reason)?;
        let secret = self.objects.secret(&name).ok_or_else(|| Cause::absent(kind, &name));
        let certificate = secret.and_then(|secret| Ok(secret.certificate()?));
        certificate.map_err(|cause| Problem::new(reason, field, name, cause))
    }

    /// The CAs of those `references` that are usable, if any is, and the faults of the others.
    pub(super) fn authorities(
        &mut self,
        references: &[Reference],
        wrong_kind: &'static str,
    ) -> (Option<Arc<Trust>>, Vec<Problem>) {
        const FIELD: &str = "caCertificateRefs";
        let (mut bundle, mut problems) = (Vec::new(), Vec::new());
        for reference in references {
            let pem = self.target(FIELD, reference, CA_KINDS, wrong_kind).and_then(|target| {
                let invalid = |cause: Cause| {
                    Problem::new("InvalidCACertificateRef", FIELD, &target.name, cause)
                };
                let pem = match self.objects.get(target.kind, &target.name) {
                    Some(Object::ConfigMap(map)) => map.data.get("ca.crt").map(String::as_bytes),
                    Some(Object::Secret(secret)) => secret.get("ca.crt"),
                    _ => return Err(invalid(Cause::Absent(target.clone()))),
                };
                let pem = pem.ok_or_else(|| invalid("has no ca.crt".into()))?;
                Trust::from_pem(pem, None).map_err(|fault| invalid(fault.to_string().into()))?;
                Ok(pem)
            });
            match pem {
                Ok(pem) => bundle.extend([pem, b"\n"].concat()),
                Err(problem) => problems.push(problem),
            }
        }
        (Trust::from_pem(&bundle, None).ok().map(Arc::new), problems)
    }

    /// Whether a parent in the namespace `own` admits objects of `namespace`.
    pub(super) fn admits(&mut self, allowed: &Namespaces, own: &str, namespace: &str) -> bool {
        match allowed {
            Namespaces::None => false,
            Namespaces::Same => own == namespace,
            Namespaces::All => true,
            // Without the labels, a selector that asks for the absence of one would admit all.
            Namespaces::Selected(_) if self.objects.is_forbidden(Kind::NamespaceLabels) => false,
            Namespaces::Selected(selector) => {
                let name = Name::new("", namespace);
                self.note(Kind::NamespaceLabels, &name);
                let mut labels = match self.objects.get(Kind::NamespaceLabels, &name) {
                    Some(Object::NamespaceLabels(labels)) => BTreeMap::clone(labels),
                    _ => BTreeMap::new(),
                };
                labels.insert(NAME_LABEL.into(), namespace.into());
                selector.matches(&labels)
            }
        }
    }
}
