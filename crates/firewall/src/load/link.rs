//! Linking units into a firewall: following includes, and applying each directive to the rules that
//! it names.

use std::sync::Arc;

use super::entry::{Entry, Report};
use super::files::{BASE, CORE_RULES, CORE_RULES_FOLDER};
use super::fragment::{Fragment, Item, MayTurnOn};
use super::programs::programs;
use super::settings::Settings;
use super::{Firewall, Library, Severity, Unit, shortcuts};
use crate::rule::Link;
use crate::rule::action::{Effect, Engine, Processor};
use crate::rule::operator::{Plain, Test};
use crate::store::Store;

/// The most files that one firewall includes, counting repeats. It also ends a cycle.
const MAX_INCLUDES: usize = 256;

struct Collector<'a> {
    library: &'a Library,
    entries: Vec<Entry>,
    included: Vec<String>,
    report: Report,
}

impl Collector<'_> {
    fn include(&mut self, unit: usize, path: &str) -> Result<(), String> {
        for path in self.library.files.expand(path)? {
            if self.included.len() >= MAX_INCLUDES {
                return Err(format!("more than {MAX_INCLUDES} files are included"));
            }
            let is_repeat = self.included.contains(&path);
            self.included.push(path.clone());
            self.add(unit, &self.library.file(&path)?, is_repeat);
        }
        Ok(())
    }

    fn add(&mut self, unit: usize, fragment: &Arc<Fragment>, is_repeat: bool) {
        for (index, (_, item)) in fragment.items.iter().enumerate() {
            let entry = Entry { unit, fragment: Arc::clone(fragment), index, is_repeat };
            match item {
                Item::Include(path) => {
                    if let Err(cause) = self.include(unit, path) {
                        self.report.at(&entry, Severity::Error, &format!("Include: {cause}"));
                        if !is_stock(path) {
                            self.report.doubts.push((unit, MayTurnOn::ByDefault));
                        }
                    }
                }
                Item::Engine(_) | Item::Setting(_) => self.entries.push(entry),
                _ if is_repeat => {}
                Item::Error { text, may_turn_on } => {
                    self.report.at(&entry, Severity::Error, text);
                    self.report.doubts.push((unit, *may_turn_on));
                }
                Item::Warning(text) => self.report.at(&entry, Severity::Warning, text),
                _ => self.entries.push(entry),
            }
        }
    }
}

/// Whether `path` is a part of the CRS, which never turns the engine on.
fn is_stock(path: &str) -> bool {
    let starts = ["/nginx-modsecurity.conf", "/crs-setup.conf", "/rules/"];
    path.strip_prefix(CORE_RULES_FOLDER)
        .is_some_and(|it| starts.iter().any(|start| it.starts_with(start)))
}

pub(super) fn link(library: &Library, units: &[Unit]) -> Firewall {
    let report = Report::default();
    let mut collector = Collector { library, entries: Vec::new(), included: Vec::new(), report };
    let mut snippets = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        let outcome = match unit {
            Unit::Snippet(text, author) => library.snippet(text, *author).map(|fragment| {
                collector.add(index, &fragment, false);
                snippets.push(fragment);
            }),
            Unit::Base => collector.include(index, BASE),
            Unit::CoreRules => collector.include(index, CORE_RULES),
        };
        if let Err(cause) = outcome {
            collector.report.add(index, Severity::Error, cause);
            collector
                .report
                .doubts
                .extend((*unit != Unit::CoreRules).then_some((index, MayTurnOn::ByDefault)));
        }
    }
    let Collector { entries, mut report, .. } = collector;
    let (settings, deciding) = settings(&entries);
    let mut programs = programs(&entries, &mut report);
    let runs = entries.chunk_by(|one, next| Arc::ptr_eq(&one.fragment, &next.fragment));
    let prefilter = library.prefilter(runs.filter_map(|run| Some(&*run.first()?.fragment)));
    let start = shortcuts::add(&mut programs, &prefilter, settings.unicode_map);
    let geo_database = geo_database(library, &entries, &mut report);

    let rules = || programs.iter().flat_map(|it| &it.steps).filter_map(|step| step.rule.as_ref());
    let effects = || rules().flat_map(|rule| &rule.outcome.effects);
    let is_turned_on = settings.engine == Engine::On
        || (settings.engine != Engine::Off
            && effects().any(|it| matches!(it, Effect::Engine(Engine::On))));
    let is_in_doubt = report.doubts.iter().any(|(unit, may_turn_on)| match may_turn_on {
        MayTurnOn::No => false,
        MayTurnOn::ByDefault => deciding.is_none_or(|entry| {
            entry.unit > *unit || (entry.unit == *unit && !entry.is_in_snippet())
        }),
        MayTurnOn::Yes => true,
    });
    let snippet = units.iter().position(|unit| matches!(unit, Unit::Snippet(..)));
    if let Some(unit) = snippet.filter(|_| settings.engine != Engine::Off) {
        if !is_turned_on && !is_in_doubt && !deciding.is_some_and(Entry::is_in_snippet) {
            let text = match deciding.and_then(|entry| entry.fragment.path.as_ref()) {
                Some(path) => format!(
                    "the SecRuleEngine DetectionOnly of {path} holds, so nothing is blocked; end the snippet with SecRuleEngine On"
                ),
                None => "nothing says SecRuleEngine On, so nothing is blocked".to_owned(),
            };
            report.add(unit, Severity::Warning, text);
        }
        if !effects().any(|it| matches!(it, Effect::Processor(Processor::Json))) {
            let text = format!(
                "no rule selects the JSON parser, so the values in a JSON body are not inspected; start the snippet with Include {BASE}"
            );
            report.add(unit, Severity::Warning, text);
        }
    }
    let would_block = is_turned_on || is_in_doubt;
    Firewall {
        settings,
        programs,
        start,
        prefilter,
        geo_database,
        store: Store::default(),
        problems: report.problems,
        would_block,
        _snippets: snippets,
    }
}

/// The settings, and the directive that chose the engine. Within a unit the last directive wins,
/// and among units the first.
fn settings(entries: &[Entry]) -> (Settings, Option<&Entry>) {
    let (mut settings, mut deciding) = (Settings::default(), None);
    for entry in entries.chunk_by(|one, next| one.unit == next.unit).rev().flatten() {
        match entry.item() {
            Some(Item::Engine(engine)) => (settings.engine, deciding) = (*engine, Some(entry)),
            Some(Item::Setting(set)) => set(&mut settings),
            _ => {}
        }
    }
    settings.components.dedup();
    (settings, deciding)
}

fn geo_database(
    library: &Library,
    entries: &[Entry],
    report: &mut Report,
) -> Option<super::GeoDatabase> {
    let named = entries.iter().find_map(|entry| match entry.item()? {
        Item::GeoDatabase(path) => Some((entry, path)),
        _ => None,
    });
    if let Some((entry, path)) = named {
        let complain =
            |cause: &String| report.at(entry, Severity::Error, &format!("SecGeoLookupDb: {cause}"));
        return library.geo_database(path).inspect_err(complain).ok();
    }
    let looks_up = |link: &Link| {
        link.operator.as_ref().is_some_and(|it| matches!(it.test, Test::Plain(Plain::GeoLookup)))
    };
    for entry in entries.iter().filter(|entry| entry.is_in_snippet()) {
        if matches!(entry.item(), Some(Item::Rule(rule)) if rule.links.iter().any(looks_up)) {
            report.at(entry, Severity::Error, "@geoLookup needs SecGeoLookupDb");
        }
    }
    None
}
