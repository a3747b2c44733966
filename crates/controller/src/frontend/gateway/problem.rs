//! What is wrong with a resource. It becomes both a condition in its status and a finding.

use std::fmt;
use std::sync::Arc;

use crate::Severity;
use crate::finding::{Cause, Findings, subject};
use crate::status::Condition;

/// Values are quoted up to this many characters.
const MAX_QUOTED: usize = 120;

/// A fault of one field.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Problem(Arc<Details>);

#[derive(Debug, PartialEq)]
struct Details {
    reason: &'static str,
    field: Box<str>,
    value: String,
    cause: Cause,
}

impl Problem {
    /// `reason` is that of the condition, as the specification names it.
    pub(crate) fn new(
        reason: &'static str,
        field: &str,
        value: impl fmt::Display,
        cause: impl Into<Cause>,
    ) -> Self {
        let value = value.to_string().chars().take(MAX_QUOTED).collect();
        Self(Arc::new(Details { reason, field: field.into(), value, cause: cause.into() }))
    }

    /// A value that is invalid or unknown.
    pub(crate) fn unsupported(
        field: &str,
        value: impl fmt::Display,
        cause: impl Into<Cause>,
    ) -> Self {
        Self::new("UnsupportedValue", field, value, cause)
    }

    /// The same fault under another reason.
    pub(crate) fn as_reason(&self, reason: &'static str) -> Self {
        Self::new(reason, &self.0.field, &self.0.value, self.0.cause.clone())
    }

    /// The `reason` of its condition.
    pub(crate) fn reason(&self) -> &'static str {
        self.0.reason
    }

    /// The `message` of its condition: the field, its value, and what is wrong with it.
    pub(crate) fn message(&self) -> String {
        let Details { field, value, cause, .. } = &*self.0;
        format!("{} {cause}", subject(field, value))
    }

    /// The condition `kind` that it causes, whose status is `holds`.
    pub(crate) fn condition(&self, kind: &'static str, holds: bool) -> Condition {
        Condition { kind, holds, reason: self.reason(), message: self.message() }
    }

    /// Adds it to `findings`. `consequence` is a clause that says what happens.
    pub(crate) fn report(
        &self,
        findings: &mut Findings,
        severity: Severity,
        consequence: impl Into<String>,
    ) {
        let Details { field, value, cause, .. } = &*self.0;
        findings.add(severity, field, value, cause.clone(), consequence.into());
    }
}

/// The condition `kind`, which holds unless there is a `problem`.
pub(crate) fn unless(problem: Option<&Problem>, kind: &'static str) -> Condition {
    problem.map_or_else(|| Condition::holding(kind), |problem| problem.condition(kind, false))
}
