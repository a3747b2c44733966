//! What Ingresses decide for each other: who names a host, and who speaks for a backend.

use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::paths::PathType;

use super::prepare::{Prepared, PreparedPath};
use crate::Finding;
use crate::finding::Findings;
use crate::objects::ServicePortRef;

/// The ordinary Ingresses that name each host, oldest first.
pub(super) struct Members<'a> {
    named: Vec<(&'a Arc<str>, Vec<&'a Prepared>)>,
    index: HashMap<&'a str, usize>,
    /// Those with a rule without a host, or with nothing but a default backend.
    catch_all: Vec<&'a Prepared>,
}

impl<'a> Members<'a> {
    pub(super) fn of(served: &'a [Arc<Prepared>]) -> Self {
        let mut members =
            Self { named: Vec::new(), index: HashMap::default(), catch_all: Vec::new() };
        members.index.reserve(served.len());
        for prepared in served.iter().filter(|prepared| prepared.canary.is_none()) {
            if prepared.ingress.rules.is_empty() && prepared.ingress.default_service().is_some() {
                members.catch_all.push(prepared);
            }
            for rule in &prepared.ingress.rules {
                members.add(&rule.host, prepared);
            }
        }
        members
    }

    fn add(&mut self, host: &'a Arc<str>, prepared: &'a Prepared) {
        let mut list = &mut self.catch_all;
        if !host.is_empty() {
            let index = *self.index.entry(host).or_insert(self.named.len());
            if index == self.named.len() {
                self.named.push((host, Vec::new()));
            }
            list = self.named.get_mut(index).map_or(list, |(_, list)| list);
        }
        if list.last().is_none_or(|last| last.serial != prepared.serial) {
            list.push(prepared);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.named.len() + 1
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (&'a Arc<str>, &[&'a Prepared])> {
        self.named.iter().map(|(name, list)| (*name, &**list))
    }

    pub(super) fn catch_all(&self) -> &[&'a Prepared] {
        &self.catch_all
    }

    /// The members of a host; the empty name is the catch-all.
    pub(super) fn of_host(&self, host: &str) -> &[&'a Prepared] {
        match self.index.get(host).and_then(|&index| self.named.get(index)) {
            Some((_, list)) => list,
            None if host.is_empty() => &self.catch_all,
            None => &[],
        }
    }
}

/// The Ingress whose annotations and default backend a host's unmatched paths get.
pub(super) fn fallback_owner<'a>(host: &str, members: &[&'a Prepared]) -> Option<&'a Prepared> {
    members.iter().find(|member| !host.is_empty() || member.ingress.rules.is_empty()).copied()
}

/// What is decided for a backend, across all routes that use it.
#[derive(Clone, Copy)]
pub(super) struct Use<'a> {
    /// The oldest Ingress that names it.
    pub(super) owner: &'a Prepared,
    /// The youngest Ingress that asks for cookie affinity to it.
    pub(super) sticky: Option<&'a Prepared>,
    /// The oldest canary that attaches to it, and that canary's own backend.
    pub(super) canary: Option<(&'a Prepared, &'a ServicePortRef)>,
}

pub(super) struct Uses<'a>(HashMap<&'a ServicePortRef, Use<'a>>);

impl<'a> Uses<'a> {
    pub(super) fn of(
        served: &'a [Arc<Prepared>],
        members: &Members<'a>,
        findings: &mut Vec<Finding>,
    ) -> Self {
        let mut uses = Self(HashMap::default());
        uses.0.reserve(served.len());
        for owner in served.iter().filter(|prepared| prepared.canary.is_none()) {
            for backend in
                owner.paths.iter().map(|path| &path.backend).chain(owner.ingress.default_service())
            {
                uses.0.entry(backend).or_insert(Use { owner, sticky: None, canary: None });
            }
            for path in owner.paths.iter().filter(|_| owner.wishes.cookie.is_some()) {
                uses.0.entry(&path.backend).and_modify(|used| used.sticky = Some(owner));
            }
        }
        for canary in served.iter().filter(|prepared| prepared.canary.is_some()) {
            findings.extend(uses.attach_all(canary, members).into_list());
        }
        uses
    }

    pub(super) fn get(&self, backend: &ServicePortRef) -> Option<&Use<'a>> {
        self.0.get(backend)
    }

    fn attach_all(&mut self, canary: &'a Prepared, members: &Members<'a>) -> Findings {
        let mut findings = Findings::about(&canary.ingress.name);
        for path in &canary.paths {
            let attached = primary_of(path, members.of_host(&path.host))
                .ok_or_else(|| {
                    format!("has no primary route of the same type on host {:?}", path.host)
                })
                .and_then(|primary| self.attach(canary, &path.backend, primary));
            if let Err(cause) = attached {
                findings.ignore("path", &path.text, cause);
            }
        }
        if let Some(backend) = canary.ingress.default_service() {
            let catch_all = members.catch_all();
            let routes =
                catch_all.iter().flat_map(|member| member.paths_of("")).map(|path| &path.backend);
            let fallback =
                fallback_owner("", catch_all).and_then(|owner| owner.ingress.default_service());
            let attached = routes
                .chain(fallback)
                .filter(|primary| self.attach(canary, backend, primary).is_ok());
            if attached.count() == 0 {
                findings.ignore(
                    "spec.defaultBackend",
                    backend.service.name(),
                    "has no primary on the catch-all",
                );
            }
        }
        findings
    }

    fn attach(
        &mut self,
        canary: &'a Prepared,
        backend: &'a ServicePortRef,
        primary: &ServicePortRef,
    ) -> Result<(), String> {
        if backend == primary {
            return Err("names the primary's own backend".to_owned());
        }
        match self.0.get_mut(primary).map(|used| *used.canary.get_or_insert((canary, backend))) {
            Some((first, theirs)) if first.serial != canary.serial || theirs != backend => {
                Err(format!(
                    "has a primary whose backend already has the canary {}",
                    first.ingress.name
                ))
            }
            _ => Ok(()),
        }
    }
}

/// The backend of the route with the same path and type.
fn primary_of<'a>(canary: &PreparedPath, members: &[&'a Prepared]) -> Option<&'a ServicePortRef> {
    let mut paths = members.iter().flat_map(|member| member.paths_of(&canary.host));
    match paths.find(|path| path.text == canary.text && path.kind == canary.kind) {
        Some(path) => Some(&path.backend),
        None if &*canary.text == "/" && canary.kind == PathType::Prefix => {
            fallback_owner(&canary.host, members)?.ingress.default_service()
        }
        None => None,
    }
}
