//! Running the rules of one phase.

use std::sync::Arc;

use super::screening::Screening;
use super::shortcuts::Forecast;
use super::variables::Matched;
use super::{Denial, DenialCause, Match, Scope, State};
use crate::budget::Failure;
use crate::bytes::{cut, printable};
use crate::load::{Firewall, Program};
use crate::rule::action::{AuditParts, Disruption, Effect, Engine, PROCESSORS, Removal, Rules};
use crate::rule::operator::Operator;
use crate::rule::target::{Selector, Target};
use crate::rule::text::Text;
use crate::rule::variable::Scalar;
use crate::rule::{Link, Phase, Rule};
use crate::store::Store;
use crate::values::{Field, Id};

/// The most bytes of a message, of its data and of a variable's name that are kept.
const MAX_TEXT: usize = 512;
const MAX_LOCATION: usize = 8 * 1024;

/// Where a phase goes on after a rule.
enum Next {
    Rule,
    Nowhere,
    Denied(Denial),
}

/// The latest value that a link has matched, for the log.
#[derive(Clone, Copy)]
struct Hit<'a> {
    operator: &'a Operator,
    argument: Option<Id>,
    target: &'a Target,
    /// Before the transformations.
    field: Field,
}

impl State {
    pub(super) fn run(
        &mut self,
        phase: Phase,
        firewall: &Firewall,
        store: &Store,
    ) -> Result<Option<Denial>, Failure> {
        let Some(program) = firewall.programs.get(phase as usize) else { return Ok(None) };
        if self.engine == Engine::Off || self.allowed_through.is_some_and(|last| phase <= last) {
            return Ok(None);
        }
        let (mut position, mut removals, mut screening) =
            (0, Vec::new(), Screening::new(&program.tables));
        self.budget.spend(20 * program.steps.len() + 10 * program.tables.comparisons.len())?;
        while let Some(step) = program.steps.get(position) {
            position += 1;
            let Some(rule) = &step.rule else { continue };
            let scope = Scope { firewall, store, rule };
            let forecast = self.forecast(&step.shortcut, program, &mut screening, scope)?;
            // A rule that does not match only clears `MATCHED_VAR`. A removed one does not even that.
            if matches!(forecast, Forecast::NoMatch) && self.last_matched.is_none() {
                continue;
            }
            self.find_removals(rule, &mut removals)?;
            match forecast {
                _ if removals.iter().any(|removal| removal.targets.is_empty()) => continue,
                Forecast::NoMatch => {
                    self.last_matched = None;
                    continue;
                }
                Forecast::Match(last, updates) if removals.is_empty() => {
                    self.finish_shortcut(last, updates)?;
                }
                Forecast::Match(..) | Forecast::Unknown => {
                    let Some(hits) = self.chain(scope, &removals)? else { continue };
                    match self.conclude(rule, program, hits, scope)? {
                        Next::Rule => {}
                        Next::Nowhere => break,
                        Next::Denied(denial) => return Ok(Some(denial)),
                    }
                }
            }
            position = step.after_match;
        }
        Ok(None)
    }

    /// Replaces the content of `out` with the `ctl` actions so far that remove `rule` or its targets.
    #[inline]
    fn find_removals(&mut self, rule: &Rule, out: &mut Vec<Arc<Removal>>) -> Result<(), Failure> {
        out.clear();
        for removal in &self.removals {
            self.budget.spend(match &removal.rules {
                Rules::Ids(ranges) => 20 + ranges.len(),
                _ => 20 + 4 * rule.outcome.tags.len(),
            })?;
            out.extend(rule.is_among(&removal.rules).then(|| Arc::clone(removal)));
        }
        Ok(())
    }

    /// If all links match, what the first and the last one matched. Removed targets apply to the first.
    #[inline(never)]
    fn chain<'a>(
        &mut self,
        scope: Scope<'a>,
        mut removals: &[Arc<Removal>],
    ) -> Result<Option<[Option<Hit<'a>>; 2]>, Failure> {
        self.matched.clear();
        let (mut first, mut last) = (None, None);
        for link in &scope.rule.links {
            if let Some(operator) = &link.operator {
                last = self.link(link, operator, removals, scope)?;
                if last.is_none() {
                    self.last_matched = None;
                    return Ok(None);
                }
            } else {
                link.assignments.iter().try_for_each(|it| self.assign(it, scope))?;
            }
            (first, removals) = (first.or(last), &[]);
        }
        Ok(Some([first, last]))
    }

    fn link<'a>(
        &mut self,
        link: &'a Link,
        operator: &'a Operator,
        removals: &[Arc<Removal>],
        scope: Scope<'_>,
    ) -> Result<Option<Hit<'a>>, Failure> {
        let mut fields = std::mem::take(&mut self.fields);
        let (mut hit, mut argument) = (None, None);
        let exclusions =
            || link.exclusions.iter().chain(removals.iter().flat_map(|it| &it.targets));
        let excluded =
            link.exclusions.len() + removals.iter().map(|it| it.targets.len()).sum::<usize>();
        for target in &link.targets {
            self.select(target, scope, &mut fields)?;
            if fields.is_empty() && !target.is_count {
                continue;
            }
            self.budget.spend(8 * excluded)?;
            if exclusions().any(|exclusion| exclusion.is_same_as(target)) {
                continue;
            }
            // Only a rule's own exclusions change a count, so that no other lifts a limit.
            let applied = if target.is_count { link.own_exclusions } else { usize::MAX };
            for exclusion in exclusions().take(applied) {
                if exclusion.source == target.source && !matches!(exclusion.selector, Selector::All)
                {
                    self.retain(&mut fields, &exclusion.selector, false)?;
                }
            }
            if target.is_count {
                let value = self.values.add_number(fields.len());
                fields.clear();
                fields.push(Field { name: Id::default(), value });
            }
            for &field in &fields {
                if argument.is_none() && operator.argument.constant().is_none() {
                    argument = Some(self.expand(&operator.argument, scope, usize::MAX)?);
                }
                let candidate = Hit { operator, argument, target, field };
                if self.field(link, &candidate, scope)? {
                    // The match may have changed a variable in the argument.
                    (hit, argument) = (Some(candidate), None);
                }
            }
        }
        self.fields = fields;
        Ok(hit)
    }

    /// Transforms and tests one field.
    #[inline]
    fn field(
        &mut self,
        link: &Link,
        candidate: &Hit<'_>,
        scope: Scope<'_>,
    ) -> Result<bool, Failure> {
        let mut value = candidate.field.value;
        let mut is_match = false;
        if link.tests_each_step {
            is_match = self.value(link, candidate, value, scope)?;
            for &step in link.pipeline.steps() {
                // A temporary value's id may be given to its successor.
                self.values.keep();
                let next = self.values.step(value, step, &mut self.budget)?;
                is_match |= next != value && self.value(link, candidate, next, scope)?;
                value = next;
            }
        } else {
            value = self.values.transform(value, &link.pipeline, &mut self.budget)?;
            is_match |= self.value(link, candidate, value, scope)?;
        }
        self.values.release(value);
        Ok(is_match)
    }

    #[inline]
    fn value(
        &mut self,
        link: &Link,
        candidate: &Hit<'_>,
        value: Id,
        scope: Scope<'_>,
    ) -> Result<bool, Failure> {
        let Hit { operator, argument, target, field } = *candidate;
        if self.test(operator, (value, argument), link.captures, scope)? == operator.is_negated {
            return Ok(false);
        }
        self.values.keep();
        self.budget.spend(50)?;
        self.values.check(self.matched.len() * size_of::<Matched>())?;
        let matched = Matched { variable: target.name, field: Field { name: field.name, value } };
        self.matched.push(matched);
        self.last_matched = Some(matched);
        link.assignments.iter().try_for_each(|it| self.assign(it, scope))?;
        Ok(true)
    }

    /// Carries out the actions of a rule whose whole chain has matched.
    fn conclude(
        &mut self,
        rule: &Arc<Rule>,
        program: &Program,
        hits: [Option<Hit<'_>>; 2],
        scope: Scope<'_>,
    ) -> Result<Next, Failure> {
        let (own, defaults) = (&*rule.outcome, &*program.defaults.outcome);
        for assignment in program.defaults.links.iter().flat_map(|link| &link.assignments) {
            self.assign(assignment, scope)?;
        }
        for effect in defaults.effects.iter().chain(&own.effects) {
            self.apply(effect, scope)?;
        }
        let severity = own.severity.or(defaults.severity);
        self.highest_severity = self.highest_severity.min(severity.unwrap_or(u8::MAX));
        let disruption = match &own.disruption {
            Some(Disruption::Block) => &defaults.disruption,
            other => other,
        };
        let status = own.status.or(defaults.status).filter(|status| *status != 200);
        let denial = |status, location| {
            Next::Denied(Denial { status, location, cause: DenialCause::Rule(rule.id) })
        };
        let next = match disruption.as_ref().filter(|_| self.engine == Engine::On) {
            Some(Disruption::Deny) if rule.phase != Phase::Logging => {
                denial(status.unwrap_or(403), None)
            }
            Some(Disruption::Redirect(url)) if rule.phase != Phase::Logging => {
                let status = status.filter(|status| (301..=308).contains(status));
                denial(status.unwrap_or(302), Some(self.text(Some(url), scope, MAX_LOCATION)?))
            }
            Some(Disruption::AllowThrough(last)) => {
                self.allowed_through = Some(*last);
                Next::Nowhere
            }
            Some(Disruption::AllowPhase) => Next::Nowhere,
            _ => Next::Rule,
        };
        let denied_with = if let Next::Denied(denial) = &next { Some(denial.status) } else { None };
        // A `SecAction` without a message has nothing to say.
        let has_news = hits[0].is_some() || own.message.is_some() || denied_with.is_some();
        let is_logged =
            denied_with.is_some() || (has_news && own.logs.or(defaults.logs) != Some(false));
        let is_audited = has_news && own.audits.or(defaults.audits) != Some(false);
        if is_logged || is_audited {
            let found = Match {
                id: rule.id,
                message: self.text(
                    own.message.as_ref().or(defaults.message.as_ref()),
                    scope,
                    MAX_TEXT,
                )?,
                data: self.text(own.data.as_ref().or(defaults.data.as_ref()), scope, MAX_TEXT)?,
                variable: hits[0].filter(|hit| !hit.target.is_count).map(|hit| {
                    (hit.target.name, cut(self.values.get(hit.field.name), MAX_TEXT).to_vec())
                }),
                summary: hits[1].map(|hit| self.summary(hit)).unwrap_or_default(),
                severity: severity.unwrap_or(0),
                rule: Arc::clone(rule),
                denied_with,
                is_logged,
                is_audited,
            };
            self.matches.push(found);
        }
        Ok(next)
    }

    fn text(
        &mut self,
        text: Option<&Text>,
        scope: Scope<'_>,
        most: usize,
    ) -> Result<Vec<u8>, Failure> {
        let id = text.map(|text| self.expand(text, scope, most)).transpose()?;
        Ok(cut(self.values.get(id.unwrap_or_default()), most).to_vec())
    }

    /// What matched, in the words of libmodsecurity's logs.
    fn summary(&self, Hit { operator, argument, target, field }: Hit<'_>) -> String {
        let argument =
            argument.map_or(operator.argument.written.as_bytes(), |id| self.values.get(id));
        format!(
            "Matched \"Operator `{}' with parameter `{}' against variable `{}' (Value: `{}' )",
            operator.name,
            printable(cut(argument, 200)),
            printable(cut(&self.full_name(Matched { variable: target.name, field }), 200)),
            printable(cut(self.values.get(field.value), 100)),
        )
    }

    fn apply(&mut self, effect: &Effect, scope: Scope<'_>) -> Result<(), Failure> {
        self.budget.spend(200)?;
        match effect {
            Effect::Engine(engine) => self.engine = *engine,
            Effect::AuditEngine(engine) => self.audit_engine = *engine,
            Effect::AuditParts { parts: AuditParts(bits), are_added: true } => {
                self.audit_parts.0 |= bits;
            }
            Effect::AuditParts { parts: AuditParts(bits), .. } => self.audit_parts.0 &= !bits,
            Effect::BodyAccess(is_on) => self.reads_request_body = *is_on,
            Effect::Processor(processor) => {
                let name =
                    PROCESSORS.iter().find(|(_, it)| it == processor).map_or("", |(name, _)| name);
                self.set(Scalar::BodyProcessor, name.as_bytes());
                self.processor = Some(*processor);
            }
            Effect::Remove(removal) => self.removals.push(Arc::clone(removal)),
            Effect::Expire(list, name, seconds) => self.expire(*list, name, seconds, scope)?,
        }
        Ok(())
    }
}
