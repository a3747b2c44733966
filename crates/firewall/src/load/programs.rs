//! Putting the rules of each phase in order, as the other directives leave them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::entry::{Entry, Report};
use super::fragment::{Edit, Item};
use super::shortcuts::Shortcut;
use super::{Program, Severity, Step};
use crate::rule::action::{Action, Skip};
use crate::rule::{Link, Phase, Rule};
use crate::transform::Pipeline;

/// The most targets and actions that a firewall's edits add to rules.
const MAX_ADDED: usize = 20_000;

/// The default actions of each phase. Those of all units apply, in order.
fn defaults(entries: &[Entry], report: &mut Report) -> [Program; 5] {
    let mut programs: [Program; 5] = std::array::from_fn(|_| Program {
        defaults: Rule { links: vec![Link::default()], ..Rule::default() },
        ..Program::default()
    });
    let mut seen = HashSet::default();
    for entry in entries {
        let Some(Item::Defaults(actions)) = entry.item() else { continue };
        let phase = actions
            .iter()
            .find_map(|it| if let Action::Phase(phase) = it { Some(*phase) } else { None });
        let phase = phase.unwrap_or(Phase::RequestHead) as usize;
        if !seen.insert((entry.unit, phase)) {
            report.at(entry, Severity::Error, "SecDefaultAction: this phase has one already");
        } else if let Some(program) = programs.get_mut(phase) {
            for action in actions {
                program.defaults.apply(action.clone());
            }
        }
    }
    programs
}

pub(super) fn programs(entries: &[Entry], report: &mut Report) -> [Program; 5] {
    let mut programs = defaults(entries, report);
    let edits: Vec<_> =
        entries.iter().filter(|it| matches!(it.item(), Some(Item::Edit(..)))).collect();
    let (mut ids, mut added) = (HashSet::default(), 0);
    // The rules that skip to a marker that has not come yet, with their positions.
    let mut skipping: HashMap<Arc<str>, Vec<(&Entry, usize, usize)>> = HashMap::default();
    for entry in entries.iter().filter(|entry| !entry.is_repeat) {
        match entry.item() {
            Some(Item::Rule(rule)) if !ids.insert(rule.id) => {
                report.at(entry, Severity::Error, &format!("the id {} is used twice", rule.id));
            }
            Some(Item::Rule(rule)) => {
                let phase = rule.phase as usize;
                let Some(program) = programs.get_mut(phase) else { continue };
                let rule = edited(rule, &edits, &program.defaults, &mut added);
                let position = program.steps.len();
                let skipped = match rule.as_ref().and_then(|it| it.outcome.skip.as_ref()) {
                    None => 0,
                    Some(Skip::Rules(count)) => *count,
                    Some(Skip::To(marker)) => {
                        let waiting = skipping.entry(Arc::clone(marker)).or_default();
                        waiting.push((entry, phase, position));
                        usize::MAX
                    }
                };
                let after_match = skipped.saturating_add(position + 1);
                program.steps.push(Step { rule, after_match, shortcut: Shortcut::None });
            }
            Some(Item::Marker(marker)) => {
                for (_, phase, position) in skipping.remove(marker).unwrap_or_default() {
                    let Some(Program { steps, .. }) = programs.get_mut(phase) else { continue };
                    let here = steps.len();
                    steps.get_mut(position).into_iter().for_each(|step| step.after_match = here);
                }
            }
            _ => {}
        }
    }
    let mut lost: Vec<_> = skipping
        .iter()
        .flat_map(|(marker, all)| all.iter().map(move |it| (it.0, marker)))
        .collect();
    lost.retain(|(entry, _)| entry.is_in_snippet());
    lost.sort_by_key(|(entry, _)| (entry.unit, entry.index));
    for (entry, marker) in lost {
        report.at(entry, Severity::Error, &format!("skipAfter: no marker {marker:?} follows"));
    }
    if added > MAX_ADDED {
        let text = format!("more than {MAX_ADDED} targets and actions are added to rules");
        report.add(edits.first().map_or(0, |entry| entry.unit), Severity::Error, text);
    }
    programs
}

/// `rule` as the edits and the default transformations leave it. It is copied only if they change it.
fn edited(
    rule: &Arc<Rule>,
    edits: &[&Entry],
    defaults: &Rule,
    added: &mut usize,
) -> Option<Arc<Rule>> {
    let mut rule = Arc::clone(rule);
    for entry in edits {
        let Some(Item::Edit(rules, edit)) = entry.item() else { continue };
        match edit {
            _ if !rule.is_among(rules) => {}
            Edit::Remove => return None,
            _ if *added > MAX_ADDED => {}
            Edit::Targets(targets) => {
                *added += targets.len();
                Arc::make_mut(&mut rule).links.first_mut()?.add_targets(targets.iter().cloned());
            }
            Edit::Actions(actions) => {
                *added += actions.len();
                let kept =
                    actions.iter().filter(|it| !matches!(it, Action::Id(_) | Action::Phase(_)));
                kept.for_each(|action| Arc::make_mut(&mut rule).apply(action.clone()));
            }
        }
    }
    let first = defaults.links.first()?.pipeline.steps();
    if !first.is_empty() && *added <= MAX_ADDED && rule.links.iter().any(|it| !it.has_own_pipeline)
    {
        for link in Arc::make_mut(&mut rule).links.iter_mut().filter(|it| !it.has_own_pipeline) {
            let mut pipeline = Pipeline::default();
            first.iter().chain(link.pipeline.steps()).for_each(|step| pipeline.push(*step));
            (link.pipeline, *added) = (pipeline, *added + first.len());
        }
    }
    Some(rule)
}
