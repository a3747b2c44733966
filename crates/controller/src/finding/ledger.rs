//! The findings in force, kept by what made them so that a build replaces only its own.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Finding;
use crate::objects::{Kind, Name, ObjectRef};

/// The part of a build that made some findings. An object's findings are listed in this order.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Stage {
    Settings,
    /// Preparing this Ingress.
    Ingress(Name),
    /// Attaching this canary.
    Canary(Name),
    /// Choosing the host of this alias.
    Alias(Arc<str>),
    /// Building this host.
    Host(Arc<str>),
    /// Building this custom resource, or reading this Ingress in F5's dialect.
    Resource(ObjectRef),
    /// Building this host or listener of F5's front end.
    F5(Unit),
    /// Diagnosing the Services, certificates and classes that this scope refers to.
    Diagnosis(Scope),
    /// The same, for objects that may be missing only because they are about to be created. These
    /// findings are shown to whoever asks, but neither logged nor written as Events.
    Provisional(Scope),
}

/// What F5's front end builds as a whole, from all the objects that name it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Unit {
    /// A host name; empty for the default server.
    Host(Arc<str>),
    /// A TCP or UDP listener, by its name.
    Listener(Arc<str>),
}

impl Unit {
    /// The host's name, unless it is a listener.
    pub(crate) fn host(&self) -> Option<&Arc<str>> {
        match self {
            Self::Host(name) => Some(name),
            Self::Listener(_) => None,
        }
    }
}

/// What is diagnosed as a whole.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// The flags, the settings, and the TCP and UDP services.
    Settings,
    Ingress(Name),
    /// The certificates of a custom resource.
    Resource(ObjectRef),
}

impl Stage {
    fn is_announced(&self) -> bool {
        !matches!(self, Self::Provisional(_))
    }
}

/// The findings in force, and what has changed among them.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    by_object: BTreeMap<ObjectRef, BTreeMap<Stage, Vec<Finding>>>,
    /// The objects that each stage has findings about.
    subjects: HashMap<Stage, Vec<ObjectRef>>,
    made: Vec<Finding>,
    discarded: HashSet<Finding>,
    revised: HashSet<ObjectRef>,
}

impl Ledger {
    /// Replaces the findings of `stage`.
    pub(crate) fn set(&mut self, stage: Stage, findings: Vec<Finding>) {
        if let Stage::Ingress(name) = &stage {
            self.revised.insert(ObjectRef::new(Kind::Ingress, name));
        }
        for object in self.subjects.remove(&stage).into_iter().flatten() {
            if let Some(stages) = self.by_object.get_mut(&object) {
                let earlier = stages.remove(&stage).filter(|_| stage.is_announced());
                self.discarded.extend(earlier.into_iter().flatten());
                if stages.is_empty() {
                    self.by_object.remove(&object);
                }
            }
            self.revised.insert(object);
        }
        if stage.is_announced() {
            self.made.extend_from_slice(&findings);
        }
        let mut subjects = Vec::new();
        for finding in findings {
            let stages = self.by_object.entry(finding.object.clone()).or_default();
            let own = stages.entry(stage.clone()).or_default();
            subjects.extend(own.is_empty().then(|| finding.object.clone()));
            own.push(finding);
        }
        if !subjects.is_empty() {
            self.revised.extend(subjects.iter().cloned());
            self.subjects.insert(stage, subjects);
        }
    }

    /// Drops the findings about canaries and aliases, before all of those are settled anew.
    pub(crate) fn forget_conflicts(&mut self) {
        let is_conflict = |stage: &&Stage| matches!(stage, Stage::Canary(_) | Stage::Alias(_));
        for stage in self.subjects.keys().filter(is_conflict).cloned().collect::<Vec<_>>() {
            self.set(stage, Vec::new());
        }
    }

    /// The findings about one object, but for the provisional ones.
    pub(crate) fn announced(&self, object: &ObjectRef) -> impl Iterator<Item = &Finding> {
        let stages = self.by_object.get(object).into_iter().flatten();
        stages.filter(|(stage, _)| stage.is_announced()).flat_map(|(_, findings)| findings)
    }

    /// The findings of all stages but the settings, by object.
    pub(crate) fn beyond_settings(&self) -> impl Iterator<Item = &Finding> {
        let stages = self.by_object.values().flatten();
        stages.filter(|(stage, _)| **stage != Stage::Settings).flat_map(|(_, findings)| findings)
    }

    /// The findings that have been made since the last call, and did not merely replace themselves.
    pub(crate) fn take_new(&mut self) -> Vec<Finding> {
        let (mut made, mut known) = (mem::take(&mut self.made), mem::take(&mut self.discarded));
        made.retain(|finding| known.insert(finding.clone()));
        made
    }

    /// Whether [`Self::take_revised`] has anything.
    pub(crate) fn is_revised(&self) -> bool {
        !self.revised.is_empty()
    }

    /// The objects whose findings have been replaced since the last call. That includes every
    /// Ingress that was prepared again or removed.
    pub(crate) fn take_revised(&mut self) -> HashSet<ObjectRef> {
        mem::take(&mut self.revised)
    }
}
