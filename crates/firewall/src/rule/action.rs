//! Actions: what a rule says about itself, and what it does when it matches.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::target::{Key, Target};
use super::text::Text;
use super::variable::{List, Source, variable};
use super::{Context, Phase};
use crate::bytes::named;
use crate::syntax;
use crate::transform::{TRANSFORMS, Transform};

#[derive(Debug, Clone)]
pub(crate) enum Action {
    Id(u32),
    Phase(Phase),
    Chain,
    /// `None` is `t:none`.
    Transform(Option<Transform>),
    Capture,
    MultiMatch,
    Assign(Arc<Assignment>),
    Disrupt(Disruption),
    Status(u16),
    Log(bool),
    Audit(bool),
    Skip(Skip),
    Effect(Effect),
    Message(Text),
    Data(Text),
    Severity(u8),
    Tag(Arc<str>),
    Version(String),
    Revision(String),
    Maturity(u8),
    Accuracy(u8),
}

#[derive(Debug, Clone)]
pub(crate) enum Disruption {
    Pass,
    /// Whatever `SecDefaultAction` says.
    Block,
    Deny,
    Redirect(Text),
    /// No more rules run until this phase is over.
    AllowThrough(Phase),
    AllowPhase,
}

#[derive(Debug, Clone)]
pub(crate) enum Skip {
    Rules(usize),
    To(Arc<str>),
}

/// A change to the transaction, made once a whole chain has matched.
#[derive(Debug, Clone)]
pub(crate) enum Effect {
    Engine(Engine),
    AuditEngine(AuditEngine),
    AuditParts {
        parts: AuditParts,
        are_added: bool,
    },
    BodyAccess(bool),
    Processor(Processor),
    Remove(Arc<Removal>),
    /// Lets a persistent variable expire after so many seconds.
    Expire(List, Text, Text),
}

/// Rules that are not to run, or not on some targets.
#[derive(Debug)]
pub(crate) struct Removal {
    pub(crate) rules: Rules,
    /// Empty if the rules are removed whole.
    pub(crate) targets: Vec<Target>,
}

/// A choice of rules.
#[derive(Debug, Clone)]
pub(crate) enum Rules {
    Ids(Vec<RangeInclusive<u32>>),
    Tagged(String),
    WithMessage(String),
}

/// `setvar` or `initcol`.
#[derive(Debug)]
pub(crate) struct Assignment {
    /// `None` is `TX`.
    pub(crate) collection: Option<List>,
    pub(crate) name: Text,
    /// The name, if it has no macro.
    pub(crate) key: Option<Key>,
    pub(crate) change: Change,
}

#[derive(Debug)]
pub(crate) enum Change {
    Set(Text),
    /// Adds the number, times 1 or -1.
    Add(Text, i64),
    Delete,
    /// Opens the collection's record that has the name as its key.
    Open,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    On,
    DetectionOnly,
    Off,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AuditEngine {
    On,
    RelevantOnly,
    Off,
}

/// The letters of the audit log's parts, as bits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AuditParts(pub(crate) u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Processor {
    Form,
    Multipart,
    Json,
    Xml,
}

pub(crate) const SWITCH: &[(&str, bool)] = &[("On", true), ("Off", false)];
pub(crate) const ENGINES: &[(&str, Engine)] =
    &[("On", Engine::On), ("DetectionOnly", Engine::DetectionOnly), ("Off", Engine::Off)];
pub(crate) const AUDIT_ENGINES: &[(&str, AuditEngine)] = &[
    ("On", AuditEngine::On),
    ("RelevantOnly", AuditEngine::RelevantOnly),
    ("Off", AuditEngine::Off),
];
pub(crate) const PROCESSORS: &[(&str, Processor)] = &[
    ("URLENCODED", Processor::Form),
    ("MULTIPART", Processor::Multipart),
    ("JSON", Processor::Json),
    ("XML", Processor::Xml),
];
const SEVERITIES: [&str; 8] =
    ["emergency", "alert", "critical", "error", "warning", "notice", "info", "debug"];

/// The entry of `table` that `word` names.
pub(crate) fn choice<T: Copy>(table: &[(&'static str, T)], word: &str) -> Result<T, String> {
    named(table, word).map(|(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = table.iter().map(|(name, _)| *name).collect();
        format!("{word:?} is not one of {}", names.join(", "))
    })
}

pub(crate) fn integer<T: std::str::FromStr>(word: &str) -> Result<T, String> {
    word.trim().parse().map_err(|_| format!("{word:?} is not a number, or is out of range"))
}

impl AuditParts {
    pub(crate) fn parse(letters: &str) -> Result<Self, String> {
        letters.bytes().try_fold(Self(0), |parts, letter| match letter.to_ascii_uppercase() {
            letter @ (b'A'..=b'K' | b'Z') => Ok(Self(parts.0 | 1 << (letter - b'A'))),
            _ => Err(format!("{letters:?} has a letter that is no part of the audit log")),
        })
    }

    pub(crate) fn has(self, letter: u8) -> bool {
        self.0 & 1 << (letter - b'A') != 0
    }
}

impl Rules {
    /// Parses ids and ranges of ids, such as `1 5-7`.
    pub(crate) fn by_id(text: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = integer(first)?..=integer(last)?;
            if range.is_empty() {
                Err(format!("the range {item:?} is out of order"))
            } else {
                Ok(range)
            }
        };
        let items = text.split([' ', '\t', ',']).filter(|item| !item.is_empty());
        let ranges: Vec<_> = items.map(range).collect::<Result<_, _>>()?;
        if ranges.is_empty() { Err("no id is given".to_owned()) } else { Ok(Self::Ids(ranges)) }
    }
}

pub(crate) fn parse_list(text: &str, context: &mut Context<'_>) -> Result<Vec<Action>, String> {
    let all = syntax::actions(text)?.into_iter();
    all.filter_map(|(name, value)| parse(name, &value, context).transpose()).collect()
}

/// `None` for an action that has no effect.
fn parse(name: &str, value: &str, context: &mut Context<'_>) -> Result<Option<Action>, String> {
    let open = |list, key| {
        let opening =
            |name| Assignment { collection: Some(list), name, key: None, change: Change::Open };
        Text::parse(key).map(|key| Action::Assign(Arc::new(opening(key))))
    };
    Ok(Some(match (name.to_ascii_lowercase().as_str(), value) {
        ("accuracy", _) => Action::Accuracy(integer(value)?),
        ("allow", "") => Action::Disrupt(Disruption::AllowThrough(Phase::ResponseBody)),
        ("allow", _) if value.eq_ignore_ascii_case("phase") => {
            Action::Disrupt(Disruption::AllowPhase)
        }
        ("allow", _) if value.eq_ignore_ascii_case("request") => {
            Action::Disrupt(Disruption::AllowThrough(Phase::RequestBody))
        }
        ("auditlog", "") => Action::Audit(true),
        ("block", "") => Action::Disrupt(Disruption::Block),
        ("capture", "") => Action::Capture,
        ("chain", "") => Action::Chain,
        ("ctl", _) => return Ok(control(value, context)?.map(Action::Effect)),
        ("deny" | "drop", "") => Action::Disrupt(Disruption::Deny),
        ("expirevar", _) => {
            let (name, seconds) = value.split_once('=').ok_or("expirevar needs NAME=SECONDS")?;
            let (Some(list), name) = member(name)? else { return Ok(None) };
            Action::Effect(Effect::Expire(list, name, Text::parse(seconds)?))
        }
        ("id", _) => Action::Id(integer(value)?),
        ("initcol", _) => {
            let (name, key) = value.split_once('=').ok_or("initcol needs COLLECTION=KEY")?;
            open(collection(name)?.ok_or("TX cannot be opened")?, key)?
        }
        ("log", "") => Action::Log(true),
        ("logdata", _) => Action::Data(Text::parse(value)?),
        ("maturity", _) => Action::Maturity(integer(value)?),
        ("msg", _) => Action::Message(Text::parse(value)?),
        ("multimatch", "") => Action::MultiMatch,
        ("noauditlog", "") => Action::Audit(false),
        ("nolog", "") => Action::Log(false),
        ("pass", "") => Action::Disrupt(Disruption::Pass),
        ("phase", _) => Action::Phase(choice(Phase::NAMES, value)?),
        ("redirect", _) => Action::Disrupt(Disruption::Redirect(Text::parse(value)?)),
        ("rev", _) => Action::Revision(value.chars().take(200).collect()),
        ("setrsc", _) => open(List::Resource, value)?,
        ("setsid", _) => open(List::Session, value)?,
        ("setuid", _) => open(List::User, value)?,
        ("setvar", _) => Action::Assign(Arc::new(assignment(value)?)),
        ("severity", _) => {
            let level = (0..).zip(SEVERITIES).find(|(_, name)| name.eq_ignore_ascii_case(value));
            Action::Severity(level.map_or_else(|| integer(value), |(level, _)| Ok(level))?)
        }
        ("skip", _) => Action::Skip(Skip::Rules(integer(value)?)),
        ("skipafter", _) => Action::Skip(Skip::To(value.into())),
        ("status", _) => match integer(value)? {
            status @ 200..=599 => Action::Status(status),
            _ => return Err(format!("the status {value} is not between 200 and 599")),
        },
        ("t", _) if value.eq_ignore_ascii_case("none") => Action::Transform(None),
        ("t", _) => match named(TRANSFORMS, value) {
            Some((_, transform)) => Action::Transform(Some(transform)),
            None => return Err(format!("the transformation {value:?} is not supported")),
        },
        ("tag", _) => Action::Tag(value.into()),
        ("ver", _) => Action::Version(value.chars().take(200).collect()),
        _ => return Err(format!("the action {name:?} is not supported")),
    }))
}

fn control(text: &str, context: &mut Context<'_>) -> Result<Option<Effect>, String> {
    let (name, value) = text.split_once('=').ok_or("ctl needs NAME=VALUE")?;
    let remove = |rules, targets| Effect::Remove(Arc::new(Removal { rules, targets }));
    let with_targets =
        || value.split_once(';').ok_or_else(|| format!("ctl:{name} needs a ;VARIABLE"));
    Ok(Some(match name.to_ascii_lowercase().as_str() {
        "auditengine" => Effect::AuditEngine(choice(AUDIT_ENGINES, value)?),
        "auditlogparts" => Effect::AuditParts {
            parts: AuditParts::parse(value.trim_start_matches(['+', '-']))?,
            are_added: !value.starts_with('-'),
        },
        // `REQUEST_BODY` is always set.
        "forcerequestbodyvariable" => return choice(SWITCH, value).map(|_| None),
        "requestbodyaccess" => Effect::BodyAccess(choice(SWITCH, value)?),
        "requestbodyprocessor" => Effect::Processor(choice(PROCESSORS, value)?),
        "ruleengine" => Effect::Engine(choice(ENGINES, value)?),
        "ruleremovebyid" => remove(Rules::by_id(value)?, Vec::new()),
        "ruleremovebytag" => remove(Rules::Tagged(value.to_owned()), Vec::new()),
        "ruleremovetargetbyid" => {
            let (ids, targets) = with_targets()?;
            remove(Rules::by_id(ids)?, Target::list(targets, context)?)
        }
        "ruleremovetargetbytag" => {
            let (tag, targets) = with_targets()?;
            remove(Rules::Tagged(tag.to_owned()), Target::list(targets, context)?)
        }
        _ => return Err(format!("ctl:{name} is not supported")),
    }))
}

/// A collection that rules can write. `None` is `TX`.
fn collection(name: &str) -> Result<Option<List>, String> {
    match variable(name)? {
        (_, Source::Tx) => Ok(None),
        (_, Source::Values(list)) if list.is_persistent() => Ok(Some(list)),
        (name, _) => Err(format!("the variable {name} cannot be written")),
    }
}

fn member(text: &str) -> Result<(Option<List>, Text), String> {
    let parts = text.trim().split_once(['.', ':']);
    let (name, key) = parts.ok_or_else(|| format!("{text:?} is not COLLECTION.NAME"))?;
    Ok((collection(name)?, Text::parse(key)?))
}

fn assignment(text: &str) -> Result<Assignment, String> {
    let (target, change) = match (text.strip_prefix('!'), text.split_once('=')) {
        (Some(target), _) => (target, Change::Delete),
        (None, None) => (text, Change::Set(Text::parse("1")?)),
        (None, Some((target, value))) => match value.split_at_checked(1) {
            Some(("+", number)) => (target, Change::Add(Text::parse(number)?, 1)),
            Some(("-", number)) => (target, Change::Add(Text::parse(number)?, -1)),
            _ => (target, Change::Set(Text::parse(value)?)),
        },
    };
    let (collection, name) = member(target)?;
    Ok(Assignment { collection, key: name.constant().map(Key::new), name, change })
}
