//! One rule, parsed: the conditions of its chain, and its outcome if they all hold.

pub(crate) mod action;
pub(crate) mod operator;
pub(crate) mod target;
pub(crate) mod text;
pub(crate) mod variable;

use std::sync::Arc;

use self::action::{Action, Assignment, Disruption, Effect, Rules, Skip};
use self::operator::Operator;
use self::target::Target;
use self::text::Text;
use crate::pattern::{Pattern, Trust};
use crate::transform::Pipeline;

/// The memory that the patterns and phrases of an untrusted text may take on one thread.
const MAX_UNTRUSTED_SIZE: usize = 16 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    RequestHead,
    RequestBody,
    ResponseHead,
    ResponseBody,
    Logging,
}

impl Phase {
    const NAMES: &[(&str, Self)] = &[
        ("1", Self::RequestHead),
        ("2", Self::RequestBody),
        ("3", Self::ResponseHead),
        ("4", Self::ResponseBody),
        ("5", Self::Logging),
        ("request", Self::RequestBody),
        ("response", Self::ResponseBody),
        ("logging", Self::Logging),
    ];
}

/// What the rules of one text are parsed with.
pub(crate) struct Context<'a> {
    pub(crate) trust: Trust,
    /// Reads a file that a rule names.
    pub(crate) read: &'a dyn Fn(&str) -> Result<Vec<u8>, String>,
    /// The memory that the text's rules take so far.
    pub(crate) size: usize,
}

impl Context<'_> {
    fn charge(&mut self, bytes: usize) -> Result<(), String> {
        self.size = self.size.saturating_add(bytes);
        if self.trust == Trust::Untrusted && self.size > MAX_UNTRUSTED_SIZE {
            return Err(format!(
                "the snippet's patterns need more than {} MiB",
                MAX_UNTRUSTED_SIZE >> 20
            ));
        }
        Ok(())
    }

    pub(crate) fn pattern(&mut self, text: &str) -> Result<Pattern, String> {
        self.charge(0)?;
        let pattern = Pattern::new(text.as_bytes(), self.trust);
        // One that fails may have taken as long as the largest that does not.
        self.charge(pattern.as_ref().map_or(1 << 20, Pattern::size))?;
        pattern.map_err(|cause| format!("a regular expression is invalid: {cause}"))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Rule {
    pub(crate) id: u32,
    pub(crate) phase: Phase,
    pub(crate) links: Vec<Link>,
    pub(crate) outcome: Arc<Outcome>,
    pub(crate) file: Arc<str>,
    pub(crate) line: usize,
}

/// One condition of a chain.
#[derive(Debug, Clone, Default)]
pub(crate) struct Link {
    pub(crate) targets: Vec<Target>,
    pub(crate) exclusions: Vec<Target>,
    /// How many of the `exclusions`, from the first, are written in the rule itself.
    pub(crate) own_exclusions: usize,
    /// `None` for `SecAction`, which always matches.
    pub(crate) operator: Option<Arc<Operator>>,
    pub(crate) pipeline: Pipeline,
    /// It has `t:none`, so the default transformations do not apply.
    pub(crate) has_own_pipeline: bool,
    pub(crate) captures: bool,
    /// The value is tested before the transformations, and after each that changes it.
    pub(crate) tests_each_step: bool,
    /// The `setvar` and `initcol` actions. They run for each value that matches, whatever the later links find.
    pub(crate) assignments: Vec<Arc<Assignment>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Outcome {
    pub(crate) disruption: Option<Disruption>,
    pub(crate) skip: Option<Skip>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) logs: Option<bool>,
    pub(crate) audits: Option<bool>,
    pub(crate) status: Option<u16>,
    pub(crate) severity: Option<u8>,
    pub(crate) message: Option<Text>,
    pub(crate) data: Option<Text>,
    pub(crate) tags: Vec<Arc<str>>,
    pub(crate) version: String,
    pub(crate) revision: String,
    pub(crate) maturity: u8,
    pub(crate) accuracy: u8,
}

impl Link {
    pub(crate) fn add_targets(&mut self, all: impl IntoIterator<Item = Target>) {
        for target in all {
            if target.is_exclusion { &mut self.exclusions } else { &mut self.targets }.push(target);
        }
    }
}

impl Rule {
    /// Applies an action to the rule and to its first link.
    pub(crate) fn apply(&mut self, action: Action) {
        let (Some(link), outcome) = (self.links.first_mut(), Arc::make_mut(&mut self.outcome))
        else {
            return;
        };
        match action {
            Action::Id(id) => self.id = id,
            Action::Phase(phase) => self.phase = phase,
            Action::Chain => {}
            Action::Transform(Some(step)) => link.pipeline.push(step),
            Action::Transform(None) => {
                (link.pipeline, link.has_own_pipeline) = (Pipeline::default(), true);
            }
            Action::Capture => link.captures = true,
            Action::MultiMatch => link.tests_each_step = true,
            Action::Assign(assignment) => link.assignments.push(assignment),
            Action::Disrupt(disruption) => outcome.disruption = Some(disruption),
            Action::Status(status) => outcome.status = Some(status),
            Action::Log(logs) => (outcome.logs, outcome.audits) = (Some(logs), Some(logs)),
            Action::Audit(audits) => outcome.audits = Some(audits),
            Action::Skip(skip) => outcome.skip = Some(skip),
            Action::Effect(effect) => outcome.effects.push(effect),
            Action::Message(text) => outcome.message = Some(text),
            Action::Data(text) => outcome.data = Some(text),
            Action::Severity(level) => outcome.severity = Some(level),
            Action::Tag(tag) => outcome.tags.push(tag),
            Action::Version(text) => outcome.version = text,
            Action::Revision(text) => outcome.revision = text,
            Action::Maturity(level) => outcome.maturity = level,
            Action::Accuracy(level) => outcome.accuracy = level,
        }
    }

    /// Adds `next` to its chain.
    pub(crate) fn chain(&mut self, next: Self) -> Result<(), String> {
        let (ours, theirs) = (Arc::make_mut(&mut self.outcome), Arc::unwrap_or_clone(next.outcome));
        if !matches!(theirs.disruption, None | Some(Disruption::Pass | Disruption::Block)) {
            return Err("only the first rule of a chain can have a disruptive action".to_owned());
        }
        self.links.extend(next.links);
        ours.effects.splice(..0, theirs.effects);
        ours.tags.extend(theirs.tags);
        ours.skip = ours.skip.take().or(theirs.skip);
        ours.message = ours.message.take().or(theirs.message);
        ours.data = ours.data.take().or(theirs.data);
        ours.severity = ours.severity.or(theirs.severity);
        ours.status = ours.status.or(theirs.status);
        Ok(())
    }

    pub(crate) fn is_among(&self, rules: &Rules) -> bool {
        match rules {
            Rules::Ids(ranges) => ranges.iter().any(|range| range.contains(&self.id)),
            Rules::Tagged(tag) => self.outcome.tags.iter().any(|own| **own == **tag),
            Rules::WithMessage(text) => {
                self.outcome.message.as_ref().is_some_and(|own| *own.written == **text)
            }
        }
    }
}
