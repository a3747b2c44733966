//! The objects that statuses and Events are written for, and which of them are due.
//!
//! The control loop posts only the objects that a build has touched, and the writers look only at
//! those. A pod that does not lead keeps the lists too; they hold each existing object at most once.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use tokio::sync::Notify;

use super::F5Status;
use crate::Finding;
use crate::objects::{Ingress, Kind, Name, Object, ObjectRef};

/// An Ingress, a custom resource or a ConfigMap that a flag names, as the latest build saw it.
#[derive(Debug)]
pub(crate) struct Subject {
    pub(crate) object: Object,
    /// It is an Ingress of which some version is in service.
    pub(crate) is_served: bool,
    /// It is here only for its findings: an Ingress that is not of our class, or a custom resource.
    pub(crate) is_foreign: bool,
    pub(crate) findings: Vec<Finding>,
    /// Present if F5's front end has it. That status then says all that the findings would.
    pub(crate) f5: Option<Arc<F5Status>>,
}

/// The objects that have changed; `None` for one that is gone.
pub(crate) type Update = Vec<(ObjectRef, Option<Subject>)>;

/// Objects with findings get their Events first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Warnings,
    Normal,
}

/// What the control loop and the writers share.
#[derive(Default)]
pub(super) struct Board {
    state: Mutex<State>,
    pub(super) has_statuses: Notify,
    pub(super) has_events: Notify,
    pub(super) has_f5_statuses: Notify,
}

#[derive(Default)]
struct State {
    /// Each with the keys of its Events that have been written.
    subjects: HashMap<ObjectRef, (Subject, Vec<u64>)>,
    statuses_due: BTreeSet<Name>,
    events_due: BTreeSet<(Priority, ObjectRef)>,
    f5_statuses_due: BTreeSet<ObjectRef>,
    /// The setting `external-status-address`.
    f5_address: Option<String>,
}

impl Board {
    pub(super) fn post(&self, update: Update) {
        let mut state = self.state();
        for (object, subject) in update {
            let written = state.subjects.remove(&object).map(|(_, written)| written);
            for priority in [Priority::Warnings, Priority::Normal] {
                state.events_due.remove(&(priority, object.clone()));
            }
            if object.kind == Kind::Ingress {
                state.statuses_due.remove(&object.name);
            }
            state.f5_statuses_due.remove(&object);
            if let Some(subject) = subject {
                if subject.f5.is_some() {
                    state.f5_statuses_due.insert(object.clone());
                    self.has_f5_statuses.notify_one();
                }
                state.statuses_due.extend(subject.is_served.then(|| object.name.clone()));
                state.subjects.insert(object.clone(), (subject, written.unwrap_or_default()));
                state.queue_events(object);
            }
        }
        self.has_statuses.notify_one();
        self.has_events.notify_one();
    }

    /// Has the status of these Ingresses looked at again.
    pub(super) fn recheck(&self, names: impl IntoIterator<Item = Name>) {
        let mut state = self.state();
        for name in names {
            if state.served(&name).is_some() {
                state.statuses_due.insert(name);
                self.has_statuses.notify_one();
            }
        }
    }

    /// Has the status of every Ingress looked at again.
    pub(super) fn recheck_all(&self) {
        let mut state = self.state();
        let served = state.subjects.iter().filter(|(_, (subject, _))| subject.is_served);
        state.statuses_due = served.map(|(object, _)| object.name.clone()).collect();
    }

    /// The served Ingresses whose status may be wrong.
    pub(super) fn take_statuses(&self) -> Vec<Arc<Ingress>> {
        let mut state = self.state();
        let due = std::mem::take(&mut state.statuses_due);
        due.iter().filter_map(|name| state.served(name).cloned()).collect()
    }

    /// Has the status of all of F5's objects looked at again, and says whether there are any.
    pub(super) fn recheck_f5(&self) -> bool {
        let mut state = self.state();
        let own = state.subjects.iter().filter(|(_, (subject, _))| subject.f5.is_some());
        state.f5_statuses_due = own.map(|(object, _)| object.clone()).collect();
        !state.f5_statuses_due.is_empty()
    }

    /// Those of F5's objects whose status may be wrong.
    pub(super) fn take_f5_statuses(&self) -> Vec<(ObjectRef, Object, Arc<F5Status>)> {
        let mut state = self.state();
        let due = std::mem::take(&mut state.f5_statuses_due);
        let with_status = |about| {
            let (subject, _) = state.subjects.get(&about)?;
            Some((about, subject.object.clone(), subject.f5.clone()?))
        };
        due.into_iter().filter_map(with_status).collect()
    }

    /// Puts back an object whose status could not be written.
    pub(super) fn retry_f5(&self, object: ObjectRef) {
        self.state().f5_statuses_due.insert(object);
        self.has_f5_statuses.notify_one();
    }

    pub(super) fn f5_address(&self) -> Option<String> {
        self.state().f5_address.clone()
    }

    pub(super) fn set_f5_address(&self, address: Option<String>) {
        self.state().f5_address = address;
    }

    /// Shows `look` the next object whose Events may be due, with the keys of those written.
    pub(super) fn take_events<T>(
        &self,
        look: impl FnOnce(&ObjectRef, &Subject, &mut Vec<u64>) -> T,
    ) -> Option<(ObjectRef, T)> {
        let mut state = self.state();
        let (_, object) = state.events_due.pop_first()?;
        let (subject, written) = state.subjects.get_mut(&object)?;
        let found = look(&object, subject, written);
        Some((object, found))
    }

    pub(super) fn note_written(&self, object: &ObjectRef, key: u64) {
        if let Some((_, written)) = self.state().subjects.get_mut(object) {
            written.reserve_exact(1);
            written.push(key);
        }
    }

    /// Puts back an object whose Events could not be written.
    pub(super) fn retry_events(&self, object: ObjectRef) {
        self.state().queue_events(object);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn served(&self, name: &Name) -> Option<&Arc<Ingress>> {
        match self.subjects.get(&ObjectRef::new(Kind::Ingress, name))? {
            (Subject { object: Object::Ingress(ingress), is_served: true, .. }, _) => Some(ingress),
            _ => None,
        }
    }

    fn queue_events(&mut self, object: ObjectRef) {
        if let Some((subject, _)) = self.subjects.get(&object) {
            let is_invalid = subject.f5.as_ref().is_some_and(|it| it.state != super::State::Valid);
            let has_findings = !subject.findings.is_empty() || is_invalid;
            let priority = if has_findings { Priority::Warnings } else { Priority::Normal };
            self.events_due.insert((priority, object));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::manifest;

    fn ingress(name: &str, exists: bool) -> (ObjectRef, Option<Subject>) {
        let yaml = format!("kind: Ingress\nmetadata: {{name: {name}}}\nspec: {{}}");
        let (name, object) = manifest::parse(yaml.as_bytes()).unwrap().remove(0);
        let subject =
            Subject { object, is_served: true, is_foreign: false, findings: Vec::new(), f5: None };
        (ObjectRef::new(Kind::Ingress, &name), exists.then_some(subject))
    }

    fn take_due(board: &Board) -> [Vec<String>; 2] {
        let events = std::iter::from_fn(|| board.take_events(|_, _, _| ()));
        [
            board.take_statuses().iter().map(|it| it.name.name().to_owned()).collect(),
            events.map(|(object, ())| object.name.name().to_owned()).collect(),
        ]
    }

    #[test]
    fn only_what_was_posted_and_still_exists_is_due() {
        let board = Board::default();
        board.post(["a", "b", "c"].map(|name| ingress(name, true)).into());
        board.post(vec![ingress("a", false)]);
        assert_eq!(take_due(&board), [["b", "c"]; 2]);
        board.post(vec![ingress("c", true)]);
        board.recheck(["a", "b"].map(|name| Name::new("default", name)));
        assert_eq!(take_due(&board), [&["b", "c"][..], &["c"]]);
    }
}
