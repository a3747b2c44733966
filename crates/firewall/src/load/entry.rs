//! A directive's place among a firewall's units, and the problems that are found there.

use std::sync::Arc;

use super::fragment::{Fragment, Item, MayTurnOn};
use super::{Problem, Severity};

const MAX_PROBLEMS: usize = 8;

/// A directive, and where it stands.
pub(super) struct Entry {
    pub(super) unit: usize,
    pub(super) fragment: Arc<Fragment>,
    pub(super) index: usize,
    /// Its file has been included before.
    pub(super) is_repeat: bool,
}

impl Entry {
    pub(super) fn item(&self) -> Option<&Item> {
        self.fragment.items.get(self.index).map(|(_, item)| item)
    }

    pub(super) fn is_in_snippet(&self) -> bool {
        self.fragment.path.is_none()
    }
}

#[derive(Default)]
pub(super) struct Report {
    pub(super) problems: Vec<Problem>,
    /// The units with an error that might have turned the engine on.
    pub(super) doubts: Vec<(usize, MayTurnOn)>,
}

impl Report {
    pub(super) fn add(&mut self, unit: usize, severity: Severity, text: String) {
        if self.problems.iter().filter(|it| it.severity == severity).count() < MAX_PROBLEMS {
            self.problems.push(Problem { unit, severity, text });
        }
    }

    pub(super) fn at(&mut self, entry: &Entry, severity: Severity, text: &str) {
        let line = entry.fragment.items.get(entry.index).map_or(0, |(line, _)| *line);
        let file = entry.fragment.path.as_ref().map(|path| format!(" of {path}"));
        self.add(
            entry.unit,
            severity,
            format!("at line {line}{}: {text}", file.unwrap_or_default()),
        );
    }
}
