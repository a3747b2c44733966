//! Findings: reports about configuration that is not honoured as written.

mod cause;
mod ledger;
mod safe_default;

use std::borrow::Cow;
use std::fmt;

use self::cause::Consequence;
use crate::declared::{Spec, Support};
use crate::objects::{Kind, Name, ObjectRef};

pub use self::cause::Cause;
pub(crate) use self::cause::listed;
pub(crate) use self::ledger::{Ledger, Scope, Stage, Unit};
pub use self::safe_default::SafeDefault;

/// Values are quoted up to this many characters.
const MAX_QUOTED: usize = 120;
/// The consequence of a guard that cannot be applied.
const CLOSED: &str = "the routes are closed and answer 503";

/// One thing that is not honoured as written.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Finding {
    /// The object that it is about.
    pub object: ObjectRef,
    /// What became of that object.
    pub severity: Severity,
    /// The annotation, setting or field.
    pub field: String,
    /// The field's value, truncated if it is long.
    pub value: String,
    /// What is wrong.
    pub cause: Cause,
    consequence: Consequence,
    /// The safe default that it follows from, if any.
    pub rule: Option<SafeDefault>,
}

/// What became of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Severity {
    /// It is served as written, and there is something to know about it.
    Note,
    /// It is served, but not as written.
    Warning,
    /// Its routes refuse every request.
    Closed,
    /// It is not served.
    Rejected,
}

impl Finding {
    /// What is wrong and what follows, worded to come after the value.
    pub fn message(&self) -> String {
        match &self.consequence {
            Some(consequence) => format!("{}; {consequence}", self.cause),
            None => self.cause.to_string(),
        }
    }

    /// Whether it is about the settings, or a ConfigMap of TCP or UDP services.
    pub(crate) fn is_about_config_map(&self) -> bool {
        self.object.kind == Kind::ConfigMap
    }

    /// The finding as one line, without the object's name.
    pub fn without_object(&self) -> String {
        let rule = self.rule.map(|rule| format!(" [{}]", rule.name())).unwrap_or_default();
        // Any part may hold a tenant's text, so control characters are replaced to prevent log
        // injection.
        let subject = if self.object.kind.is_custom() {
            subject(&self.field, &self.value)
        } else {
            format!("{} {:?}", self.field, self.value)
        };
        format!("{subject} {}{rule}", self.message()).replace(char::is_control, " ")
    }
}

/// A field of a custom resource with its value. A list or a mapping has no value to quote.
pub(crate) fn subject(field: &str, value: &str) -> String {
    if value.is_empty() { field.to_owned() } else { format!("{field} {value:?}") }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.object.kind.is_custom() {
            write!(f, "{} ", self.object.kind.name())?;
        }
        write!(f, "{}: {}", self.object.name, self.without_object())
    }
}

/// The findings about one object.
#[derive(Debug, Clone)]
pub(crate) struct Findings {
    object: ObjectRef,
    list: Vec<Finding>,
}

impl Findings {
    pub(crate) fn about(kind: Kind, name: &Name) -> Self {
        Self { object: ObjectRef::new(kind, name), list: Vec::new() }
    }

    /// `consequence` is a clause that says what happens; it is empty if `cause` says so itself.
    pub(crate) fn add(
        &mut self,
        severity: Severity,
        field: &str,
        value: &str,
        cause: impl Into<Cause>,
        consequence: impl Into<Cow<'static, str>>,
    ) {
        let value = match value.char_indices().nth(MAX_QUOTED) {
            Some((end, _)) => format!("{}...", value.split_at(end).0),
            None => value.to_owned(),
        };
        self.list.push(Finding {
            object: self.object.clone(),
            severity,
            field: field.to_owned(),
            value,
            cause: cause.into(),
            consequence: Some(consequence.into()).filter(|text| !text.is_empty()),
            rule: None,
        });
    }

    /// Marks what `add` finds as following from `rule`.
    pub(crate) fn by_rule(&mut self, rule: SafeDefault, add: impl FnOnce(&mut Self)) {
        let known = self.list.len();
        add(self);
        self.list.iter_mut().skip(known).for_each(|finding| finding.rule = Some(rule));
    }

    /// The object is served as written, and there is something to know about it.
    pub(crate) fn note(&mut self, field: &str, value: &str, cause: impl Into<Cause>) {
        self.add(Severity::Note, field, value, cause, "");
    }

    /// The object is served otherwise than written; `consequence` says how.
    pub(crate) fn warn(
        &mut self,
        field: &str,
        value: &str,
        cause: impl Into<Cause>,
        consequence: impl Into<Cow<'static, str>>,
    ) {
        self.add(Severity::Warning, field, value, cause, consequence);
    }

    pub(crate) fn ignore(&mut self, field: &str, value: &str, cause: impl Into<Cause>) {
        self.warn(field, value, cause, "it is ignored");
    }

    /// The value is ignored, so that `default` holds, unless that is empty.
    pub(crate) fn fall_back(
        &mut self,
        field: &str,
        value: &str,
        cause: impl Into<Cause>,
        default: &str,
    ) {
        if default.is_empty() {
            self.ignore(field, value, cause);
        } else {
            self.warn(field, value, cause, format!("using {default}"));
        }
    }

    pub(crate) fn close(&mut self, field: &str, value: &str, cause: impl Into<Cause>) {
        self.add(Severity::Closed, field, value, cause, CLOSED);
    }

    pub(crate) fn reject(&mut self, field: &str, value: &str, cause: impl Into<Cause>) {
        self.add(Severity::Rejected, field, value, cause, "this version is rejected");
    }

    /// Reports that an annotation or setting has no effect or is unsupported, if `spec` says so.
    pub(crate) fn note_support(&mut self, spec: &Spec, value: &str) {
        match spec.support {
            Support::Inert => self.note(&spec.name(), value, Cause::TunesNginx),
            Support::Unsupported if value != spec.default => {
                self.ignore(&spec.name(), value, Cause::Unsupported);
            }
            _ => {}
        }
    }

    /// Adds a finding about something that this object is made of. Nothing of it is rejected, so a
    /// fault that would reject an Ingress has closed it.
    pub(crate) fn take_over(&mut self, finding: &Finding) {
        let mut own = Finding { object: self.object.clone(), ..finding.clone() };
        if own.severity == Severity::Rejected {
            (own.severity, own.consequence) = (Severity::Closed, Some(CLOSED.into()));
        }
        self.list.push(own);
    }

    /// Takes in the findings about another object.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.list.extend(other.list);
    }

    pub(crate) fn object(&self) -> &Name {
        &self.object.name
    }

    /// The kind of that object.
    pub(crate) fn kind(&self) -> Kind {
        self.object.kind
    }

    pub(crate) fn has(&self, severity: Severity) -> bool {
        self.list.iter().any(|finding| finding.severity == severity)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.list.iter()
    }

    pub(crate) fn into_list(self) -> Vec<Finding> {
        self.list
    }
}
