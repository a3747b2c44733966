//! What became of each object, in the words of F5's statuses, Events and metrics.

use std::sync::Arc;

use super::Builder;
use super::build::Outcome;
use super::model::{Content, Document, Role};
use crate::finding::{Cause, Ledger};
use crate::objects::{Kind, ObjectRef, Objects};
use crate::status::{F5Status, State, Subject, Update};
use crate::{Finding, Severity};

/// The most findings that one message has.
const MAX_LISTED: usize = 5;

impl Builder {
    fn outcomes<'a>(
        &'a self,
        document: &'a Document,
    ) -> impl Iterator<Item = (&'a Outcome, Option<&'a ObjectRef>)> {
        document.units().into_iter().filter_map(|unit| {
            let built = self.units.get(&unit)?;
            Some((built.outcomes.get(&document.object)?, built.owner.as_ref()))
        })
    }

    /// Whether `object` is valid, and has won a host, a path or a listener if it asks for one.
    pub(crate) fn is_served(&self, object: &ObjectRef) -> bool {
        self.documents
            .get(object)
            .is_some_and(|document| !document.is_rejected && self.loss(document).is_none())
    }

    /// Why nothing of a valid object is served, if that is so.
    fn loss<'a>(&'a self, document: &'a Document) -> Option<&'a Outcome> {
        let outcomes = || self.outcomes(document).map(|(outcome, _)| outcome);
        outcomes().next().filter(|_| outcomes().all(|it| *it != Outcome::Served))
    }

    fn status(&self, document: &Document, ledger: &Ledger) -> F5Status {
        let ObjectRef { kind, name } = &document.object;
        // As in F5, a missing Service does not change the state, nor do a certificate's dates and names.
        let counts = |it: &&Finding| {
            it.severity > Severity::Note
                && !matches!(
                    it.cause,
                    Cause::NoService { .. } | Cause::Expiry { .. } | Cause::WrongCertificate { .. }
                )
        };
        let mut findings: Vec<_> = ledger.announced(&document.object).filter(counts).collect();
        findings.sort_by_key(|it| std::cmp::Reverse(it.severity));
        let listed: Vec<_> =
            findings.iter().take(MAX_LISTED).map(|it| it.without_object()).collect();
        let listed = listed.join("; ");
        let subject = if *kind == Kind::Policy { "Policy" } else { "Configuration for" };
        let (state, reason, message) = match self.loss(document) {
            _ if document.is_rejected => (
                State::Invalid,
                "Rejected",
                format!("{} {name} was rejected with error: {listed}", kind.name()),
            ),
            Some(Outcome::NoMaster) => (State::Warning, "NoIngressMasterFound", listed),
            Some(Outcome::NoVirtualServer) => (State::Warning, "NoVirtualServerFound", listed),
            Some(Outcome::Ignored) => (State::Warning, "Ignored", listed),
            Some(_) => (State::Warning, "Rejected", listed),
            None if listed.is_empty() => {
                (State::Valid, "AddedOrUpdated", format!("{subject} {name} was added or updated"))
            }
            None => {
                let message =
                    format!("{subject} {name} was added or updated with warning(s): {listed}");
                (State::Warning, "AddedOrUpdatedWithWarning", message)
            }
        };
        let owner = self
            .outcomes(document)
            .find_map(|(outcome, owner)| owner.filter(|_| *outcome == Outcome::Served));
        F5Status {
            state,
            reason,
            message,
            is_served: self.is_served(&document.object),
            referenced_by: owner
                .filter(|_| *kind == Kind::VirtualServerRoute)
                .map(|it| it.name.clone()),
        }
    }

    pub(crate) fn has_reports(&self) -> bool {
        !self.due.is_empty()
    }

    /// Puts its own objects into `update`, in place of what the Ingress front end says of them.
    pub(crate) fn report(&mut self, update: &mut Update, objects: &Objects, ledger: &Ledger) {
        let mut due = std::mem::take(&mut self.due);
        due.extend(update.extract_if(.., |(object, _)| self.has(object)).map(|(object, _)| object));
        // An Ingress that has left this front end may have gone to the Ingress front end. If that
        // has reported on it, its report stays.
        for (object, _) in update.iter() {
            due.remove(object);
        }
        for about in due {
            let subject = self.documents.get(&about).zip(objects.get(about.kind, &about.name)).map(
                |(document, object)| Subject {
                    object: object.clone(),
                    is_served: false,
                    is_foreign: false,
                    findings: Vec::new(),
                    f5: Some(Arc::new(self.status(document, ledger))),
                },
            );
            update.push((about, subject));
        }
    }

    /// The number of served objects, by kind and by the `type` of F5's metrics.
    pub(crate) fn counts(&self) -> std::collections::BTreeMap<(Kind, &'static str), u64> {
        use hawsepipe_routing::table::ListenerKind::{Tcp, Udp};
        let mut counts = std::collections::BTreeMap::new();
        for document in self.documents.values().filter(|it| self.is_served(&it.object)) {
            let class = match &document.content {
                Content::Hosts(Role::Ingress | Role::Solver, _) => "regular",
                Content::Hosts(Role::Master, _) => "master",
                Content::Hosts(Role::Minion, _) => "minion",
                Content::Transport(it) if it.kind == Tcp => "tcp",
                Content::Transport(it) if it.kind == Udp => "udp",
                Content::Transport(_) => "passthrough",
                _ => "",
            };
            *counts.entry((document.object.kind, class)).or_default() += 1;
        }
        counts
    }
}
