//! The result of an audit. Its JSON is an interface: fields may be added, but none changed.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;

use super::advice;
use crate::finding::subject;
use crate::objects::{Ingress, ObjectRef};
use crate::{Finding, Severity};

/// What would become of Ingresses, custom resources, settings and flags.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The report on each Ingress, sorted by namespace and name.
    pub ingresses: Vec<IngressReport>,
    /// The report on each custom resource, sorted by kind, namespace and name.
    pub resources: Vec<ResourceReport>,
    /// The findings about the settings and the ConfigMaps that they name.
    pub settings: Vec<Remark>,
    /// The findings about flags.
    pub flags: Vec<Remark>,
    /// Where the objects and the flags came from, and what could not be read.
    pub notes: Vec<String>,
    /// How many Ingresses have each verdict.
    pub summary: Summary,
    /// How many custom resources have each verdict.
    pub resource_summary: Summary,
}

/// What would become of one Ingress.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct IngressReport {
    pub namespace: String,
    pub name: String,
    pub class: Option<String>,
    pub verdict: Verdict,
    /// Its findings, the most severe first.
    pub findings: Vec<Remark>,
}

/// What would become of one custom resource.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct ResourceReport {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub verdict: Verdict,
    /// Its findings, the most severe first.
    pub findings: Vec<Remark>,
}

/// What would become of an Ingress or a custom resource, in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It is served as written.
    Ok,
    /// It is served, but not wholly as written.
    Warnings,
    /// Some or all of its routes refuse every request.
    Closed,
    /// It is not served.
    Rejected,
    /// It is another controller's.
    OtherClass,
}

/// How many objects have each [`Verdict`].
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names are the verdicts")]
pub struct Summary {
    pub ok: usize,
    pub warnings: usize,
    pub closed: usize,
    pub rejected: usize,
    pub other_class: usize,
}

/// A finding, with advice.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Remark {
    /// How grave it is.
    pub severity: Weight,
    /// The annotation, setting, flag or field.
    pub field: String,
    /// Its value, shortened.
    pub value: String,
    /// What is wrong and what will happen, worded to come after the value.
    pub message: String,
    /// What ingress-nginx does with it; empty for a custom resource, and for F5's dialect.
    pub ingress_nginx: String,
    /// What to write or do instead.
    pub instead: String,
    /// The name of the safe default that it follows from, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<&'static str>,
    /// The name of its cause, if that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    /// The existing object's name that was probably meant, if the value names a missing one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub did_you_mean: Option<String>,
    /// The kind and name of its custom resource, where it stands among those of other objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

/// A [`Severity`], or `Unverified` if an object that the finding depends on could not be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names are the severities'")]
pub enum Weight {
    Note,
    Unverified,
    Warning,
    Closed,
    Rejected,
}

impl From<Severity> for Weight {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Note => Self::Note,
            Severity::Warning => Self::Warning,
            Severity::Closed => Self::Closed,
            Severity::Rejected => Self::Rejected,
        }
    }
}

impl Verdict {
    /// The verdict on an object of this controller's, given its gravest finding.
    pub(super) fn of(gravest: Option<Weight>) -> Self {
        match gravest {
            None | Some(Weight::Note | Weight::Unverified) => Self::Ok,
            Some(Weight::Warning) => Self::Warnings,
            Some(Weight::Closed) => Self::Closed,
            Some(Weight::Rejected) => Self::Rejected,
        }
    }

    /// Its name in reports and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warnings => "warnings",
            Self::Closed => "closed",
            Self::Rejected => "rejected",
            Self::OtherClass => "other-class",
        }
    }
}

impl Summary {
    fn of(verdicts: &(impl Iterator<Item = Verdict> + Clone)) -> Self {
        let count = |verdict| verdicts.clone().filter(|it| *it == verdict).count();
        Self {
            ok: count(Verdict::Ok),
            warnings: count(Verdict::Warnings),
            closed: count(Verdict::Closed),
            rejected: count(Verdict::Rejected),
            other_class: count(Verdict::OtherClass),
        }
    }

    /// Whether nothing is closed or rejected.
    pub fn passes(&self) -> bool {
        self.closed + self.rejected == 0
    }
}

impl Report {
    pub(super) fn new(
        ingresses: Vec<IngressReport>,
        resources: Vec<ResourceReport>,
        settings: Vec<Remark>,
        notes: Vec<String>,
    ) -> Self {
        Self {
            summary: Summary::of(&ingresses.iter().map(|it| it.verdict)),
            resource_summary: Summary::of(&resources.iter().map(|it| it.verdict)),
            ingresses,
            resources,
            settings: gravest_first(settings),
            flags: Vec::new(),
            notes,
        }
    }

    /// Whether the settings or the flags keep the controller from serving anything.
    pub fn would_not_start(&self) -> bool {
        self.settings.iter().chain(&self.flags).any(|remark| remark.severity == Weight::Rejected)
    }

    /// Whether every Ingress and custom resource of the controller's would be served.
    pub fn passes(&self) -> bool {
        self.summary.passes() && self.resource_summary.passes() && !self.would_not_start()
    }
}

impl IngressReport {
    pub(super) fn new(ingress: &Ingress, is_ours: bool, findings: Vec<Remark>) -> Self {
        let (verdict, findings) = judge(is_ours, findings);
        Self {
            namespace: ingress.name.namespace().to_owned(),
            name: ingress.name.name().to_owned(),
            class: ingress.class_name().map(str::to_owned),
            verdict,
            findings,
        }
    }
}

impl ResourceReport {
    pub(super) fn new(object: &ObjectRef, is_ours: bool, findings: Vec<Remark>) -> Self {
        let (verdict, findings) = judge(is_ours, findings);
        let (namespace, name) = (object.name.namespace().to_owned(), object.name.name().to_owned());
        Self { kind: object.kind.name(), namespace, name, verdict, findings }
    }
}

/// The verdict on an object, and its findings with the gravest first.
fn judge(is_ours: bool, findings: Vec<Remark>) -> (Verdict, Vec<Remark>) {
    let findings = gravest_first(findings);
    let verdict = Verdict::of(findings.first().map(|it| it.severity));
    (if is_ours { verdict } else { Verdict::OtherClass }, findings)
}

fn gravest_first(mut remarks: Vec<Remark>) -> Vec<Remark> {
    remarks.sort();
    remarks.dedup();
    remarks.sort_by_key(|remark| Reverse(remark.severity));
    remarks
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(object) = &self.object {
            write!(f, "{object}: ")?;
        }
        write!(f, "{} {}", subject(&self.field, &self.value), self.message)?;
        self.rule.map_or(Ok(()), |rule| write!(f, " [{rule}]"))
    }
}

impl Remark {
    pub(crate) fn of(finding: &Finding) -> Self {
        let (ingress_nginx, instead) = advice::about(finding);
        Self {
            severity: finding.severity.into(),
            field: finding.field.clone(),
            value: finding.value.clone(),
            message: finding.message(),
            ingress_nginx: ingress_nginx.to_owned(),
            rule: finding.rule.map(crate::SafeDefault::name),
            instead,
            cause: finding.cause.code().map(|code| code.label),
            did_you_mean: finding.cause.code().and(finding.cause.fix()).map(str::to_owned),
            object: None,
        }
    }

    /// Leaves out what ingress-nginx does, if the remark is about something of F5's controller.
    #[must_use]
    pub fn for_dialect(self, is_f5s: bool) -> Self {
        if is_f5s { Self { ingress_nginx: String::new(), ..self } } else { self }
    }

    /// A remark about the controller's flags or pod. `advice` is what ingress-nginx does, and what
    /// to do instead.
    pub fn about_flag(severity: Weight, flag: &str, message: String, advice: (&str, &str)) -> Self {
        Self {
            severity,
            field: flag.to_owned(),
            value: String::new(),
            message,
            ingress_nginx: advice.0.to_owned(),
            instead: advice.1.to_owned(),
            rule: None,
            cause: None,
            did_you_mean: None,
            object: None,
        }
    }

    /// For a finding that holds only if the object that it names really is missing.
    pub(super) fn unverified(finding: &Finding) -> Self {
        Self {
            severity: Weight::Unverified,
            message: format!(
                "could not be checked: it is not in the input, or reading it is forbidden. If it {}",
                finding.message()
            ),
            instead: "Add it to the input, or run check as a user who may read it.".to_owned(),
            ..Self::of(finding)
        }
    }
}
