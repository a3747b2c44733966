//! Shortcuts, which settle a rule for an ordinary request without reading the rule itself.
//!
//! Of the CRS's rules that run at paranoia level 1, half compare and set numbers in `TX`, and nearly
//! all others look for something that the request does not have. A shortcut never changes a result.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Program;
use super::prefilter::{Bit, Prefilter};
use crate::budget::Budget;
use crate::pattern::Pattern;
use crate::rule::action::{Assignment, Change, Disruption};
use crate::rule::operator::{Plain, Test};
use crate::rule::target::{Key, Selector, Target};
use crate::rule::text::{Part, Text};
use crate::rule::variable::{List, Scalar, Source};
use crate::rule::{Link, Rule};
use crate::transform::{Pipeline, UnicodeMap};
use crate::tx::{Slot, Tx};
use crate::values::{Id, SMALL, Values};

/// The most inputs of one phase.
pub(crate) const MAX_INPUTS: usize = u64::BITS as usize;
/// Once a phase has this many inputs, a further named header shares the input for all headers.
const MAX_NAMED_INPUTS: usize = 44;
/// The budget for matching the names in `TX` against patterns while a firewall is linked.
const SELECTING: u64 = 2_000_000;

pub(crate) enum Shortcut {
    None,
    Screen(Screen),
    /// The rule starts with links that compare numbers in `TX`.
    Arithmetic {
        comparisons: Range<u32>,
        /// All that the rule does if these links match, unless it does more than set `TX` and skip.
        updates: Option<Range<u32>>,
    },
}

/// A quick test that rules out a rule's first link. The link can match only if one of its inputs
/// has a value, and that value contains one of the operator's atoms.
#[derive(Clone, Copy)]
pub(crate) struct Screen {
    /// A bit for each of its [`Tables::inputs`].
    pub(crate) inputs: u64,
    /// The operator, and the position of the link's transformations in [`Tables::pipelines`].
    pub(crate) atoms: Option<(Bit, u8)>,
}

/// One target of a link.
pub(crate) struct Comparison {
    pub(crate) slot: Slot,
    pub(crate) argument: Operand,
    pub(crate) is_count: bool,
    /// It matches if it compares to the argument in one of these ways, or with `is_negated` in neither.
    pub(crate) orderings: [Ordering; 2],
    pub(crate) is_negated: bool,
    pub(crate) ends_link: bool,
}

/// A `setvar` on `TX`.
pub(crate) struct Update {
    pub(crate) slot: Slot,
    pub(crate) name: Id,
    pub(crate) operand: Operand,
    /// If it adds the operand, 1 or -1.
    pub(crate) sign: Option<i64>,
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Constant(Id),
    Variable(Slot),
}

/// What the shortcuts of one phase refer to.
#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) comparisons: Vec<Comparison>,
    pub(crate) updates: Vec<Update>,
    /// The variables that screens read, such as `ARGS`. No rule can change them. One may be wider
    /// than a rule's target: `ARGS` stands for `ARGS:id` too.
    pub(crate) inputs: Vec<Target>,
    /// Each with whether a value is tested after every step.
    pub(crate) pipelines: Vec<(Pipeline, bool)>,
}

/// What each transaction of a firewall starts with.
pub(crate) struct Start {
    /// The shortcuts' constants.
    pub(crate) values: Values,
    /// It has a slot for each name that the shortcuts use, and no values yet.
    pub(crate) tx: Tx,
    /// For the address of the pattern in a target `TX:/.../`, the constants that it matches, sorted.
    selections: HashMap<usize, Box<[Id]>>,
}

impl Start {
    pub(super) fn new(map: UnicodeMap) -> Self {
        Self { values: Values::new(map), tx: Tx::default(), selections: HashMap::default() }
    }

    /// Those of the constants that are names in `TX` and that `pattern` matches, if that is known.
    pub(crate) fn selected(&self, pattern: &Arc<Pattern>) -> Option<&[Id]> {
        self.selections.get(&Arc::as_ptr(pattern).addr()).map(|names| &**names)
    }
}

struct Builder<'a> {
    prefilter: &'a Prefilter,
    start: Start,
    constants: HashMap<Box<[u8]>, Id>,
    /// The constants that can become the name of a variable.
    names: Vec<Id>,
}

/// Gives each step its shortcut.
pub(super) fn add(programs: &mut [Program], prefilter: &Prefilter, map: UnicodeMap) -> Start {
    let (start, constants) = (Start::new(map), HashMap::default());
    let names = [Id::default()].into_iter().chain((0..10).map(Id::of_digit)).collect();
    let mut builder = Builder { prefilter, start, constants, names };
    for Program { steps, defaults, tables } in programs.iter_mut() {
        for step in steps {
            let Some(rule) = &step.rule else { continue };
            let shortcut = builder.arithmetic(rule, defaults, tables);
            let screen = || builder.screen(rule.links.first()?, tables).map(Shortcut::Screen);
            step.shortcut = shortcut.or_else(screen).unwrap_or(Shortcut::None);
        }
    }
    let rules = programs.iter().flat_map(|it| &it.steps).filter_map(|step| step.rule.as_ref());
    builder.select(rules.flat_map(|rule| &rule.links).flat_map(|link| &link.targets));
    builder.start
}

impl Builder<'_> {
    fn arithmetic(
        &mut self,
        rule: &Rule,
        defaults: &Rule,
        tables: &mut Tables,
    ) -> Option<Shortcut> {
        let (mut comparisons, mut covered) = (Vec::new(), 0);
        for link in &rule.links {
            let Some(own) = self.comparisons(link) else { break };
            comparisons.extend(own);
            covered += 1;
            // These are made even if a later link does not match.
            if !link.assignments.is_empty() {
                break;
            }
        }
        let last = rule.links.get(..covered)?.last()?;
        // A link makes its assignments once for each target that matches.
        let is_whole = covered == rule.links.len()
            && (last.targets.len() < 2 || last.assignments.is_empty())
            && is_silent(rule, defaults);
        let updates: Option<Vec<_>> =
            is_whole.then(|| last.assignments.iter().map(|it| self.update(it)).collect()).flatten();
        Some(Shortcut::Arithmetic {
            comparisons: append(&mut tables.comparisons, comparisons)?,
            updates: updates.and_then(|updates| append(&mut tables.updates, updates)),
        })
    }

    fn comparisons(&mut self, link: &Link) -> Option<Vec<Comparison>> {
        let Some(operator) = &link.operator else { return Some(Vec::new()) };
        let Test::Plain(Plain::Compare(one, other)) = operator.test else { return None };
        if !link.exclusions.is_empty() || !link.pipeline.steps().is_empty() {
            return None;
        }
        let mut all = Vec::new();
        for target in &link.targets {
            all.push(Comparison {
                slot: self.slot(tx_key(target)?)?,
                argument: self.operand(&operator.argument)?,
                is_count: target.is_count,
                orderings: [one, other],
                is_negated: operator.is_negated,
                ends_link: false,
            });
        }
        all.last_mut()?.ends_link = true;
        Some(all)
    }

    fn update(&mut self, assignment: &Assignment) -> Option<Update> {
        let key = assignment.key.as_ref().filter(|_| assignment.collection.is_none())?;
        let (operand, sign) = match &assignment.change {
            Change::Set(text) => (self.operand(text)?, None),
            Change::Add(text, sign) => (self.operand(text)?, Some(*sign)),
            Change::Delete | Change::Open => return None,
        };
        let slot = self.slot(key)?;
        let name = match &key.written {
            Some(written) => self.constant(written).inspect(|name| self.names.push(*name))?,
            None => self.start.tx.slot(key, &mut self.start.values).0,
        };
        Some(Update { slot, name, operand, sign })
    }

    fn operand(&mut self, text: &Text) -> Option<Operand> {
        match &*text.parts {
            [] => self.constant(text.written.as_bytes()).map(Operand::Constant),
            [Part::Variable(target)] => self.slot(tx_key(target)?).map(Operand::Variable),
            _ => None,
        }
    }

    /// A long text is no constant, since a transaction cuts its long values after a body's phase.
    fn constant(&mut self, text: &[u8]) -> Option<Id> {
        let add = || self.start.values.add(text);
        (text.len() <= SMALL).then(|| *self.constants.entry(text.into()).or_insert_with(add))
    }

    fn slot(&mut self, key: &Key) -> Option<Slot> {
        (key.lower.len() <= SMALL).then(|| {
            let (name, slot) = self.start.tx.slot(key, &mut self.start.values);
            self.names.push(name);
            slot
        })
    }

    fn screen(&self, link: &Link, tables: &mut Tables) -> Option<Screen> {
        let operator = link.operator.as_ref()?;
        let inputs = link.targets.iter().try_fold(0, |inputs, target| {
            Some(inputs | 1_u64 << input(target, &mut tables.inputs)?)
        })?;
        let atoms = self.prefilter.bit(operator).and_then(|bit| {
            let own = (link.pipeline.clone(), link.tests_each_step);
            let position = intern(&mut tables.pipelines, own, u8::MAX.into(), PartialEq::eq)?;
            Some((bit, u8::try_from(position).ok()?))
        });
        Some(Screen { inputs, atoms })
    }

    /// Matches the names in `TX` that are constants against the patterns of `targets`.
    fn select<'t>(&mut self, targets: impl Iterator<Item = &'t Target>) {
        self.names.sort_unstable();
        self.names.dedup();
        let mut budget = Budget::of(SELECTING);
        for target in targets.filter(|target| target.source == Source::Tx) {
            let Selector::Matching(pattern) = &target.selector else { continue };
            let mut selected = Vec::new();
            for &name in &self.names {
                let (text, bytes) = self.start.values.with_bytes(name);
                match budget.spend(10).and_then(|()| pattern.is_match(text, bytes, &mut budget)) {
                    Ok(is_match) => selected.extend(is_match.then_some(name)),
                    Err(_) => return,
                }
            }
            self.start.selections.insert(Arc::as_ptr(pattern).addr(), selected.into());
        }
    }
}

/// Whether a match of `rule` is not logged, and has no effect but its assignments and a skip.
fn is_silent(rule: &Rule, defaults: &Rule) -> bool {
    let (own, usual) = (&*rule.outcome, &*defaults.outcome);
    matches!(own.disruption, None | Some(Disruption::Pass))
        && own.logs.or(usual.logs) == Some(false)
        && own.audits.or(usual.audits) == Some(false)
        && own.severity.or(usual.severity).is_none()
        && own.effects.is_empty()
        && usual.effects.is_empty()
        && defaults.links.iter().all(|link| link.assignments.is_empty())
}

fn tx_key(target: &Target) -> Option<&Key> {
    match (target.source, &target.selector) {
        (Source::Tx, Selector::Named(key)) => Some(key),
        _ => None,
    }
}

/// The position of the input that stands for `target`.
fn input(target: &Target, inputs: &mut Vec<Target>) -> Option<usize> {
    let is_fixed = match target.source {
        Source::Scalar(scalar) => scalar != Scalar::BodyProcessor,
        Source::Values(list) | Source::Names(list) => list != List::Geo && !list.is_persistent(),
        _ => false,
    };
    if !is_fixed || target.is_count {
        return None;
    }
    let is_header = target.source == Source::Values(List::RequestHeaders)
        && matches!(target.selector, Selector::Named(_));
    let whole = Target { selector: Selector::All, ..target.clone() };
    let own =
        is_header.then(|| intern(inputs, target.clone(), MAX_NAMED_INPUTS, Target::is_same_as));
    own.flatten().or_else(|| intern(inputs, whole, MAX_INPUTS, Target::is_same_as))
}

/// The position of `item`, which is added if it is new and there are fewer than `most`.
fn intern<T>(all: &mut Vec<T>, item: T, most: usize, is_same: fn(&T, &T) -> bool) -> Option<usize> {
    all.iter().position(|it| is_same(it, &item)).or_else(|| {
        (all.len() < most).then(|| {
            all.push(item);
            all.len() - 1
        })
    })
}

fn append<T>(all: &mut Vec<T>, more: Vec<T>) -> Option<Range<u32>> {
    let start = u32::try_from(all.len()).ok()?;
    all.extend(more);
    Some(start..u32::try_from(all.len()).ok()?)
}
