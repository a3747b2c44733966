//! Taking a rule's [shortcut](crate::load::shortcuts).

use std::ops::Range;

use super::screening::Screening;
use super::variables::Matched;
use super::{Scope, State};
use crate::budget::Failure;
use crate::load::Program;
use crate::load::shortcuts::{Comparison, Operand, Shortcut, Update};
use crate::values::{Field, Id};

/// What a rule would come to if no `ctl` action had removed it or its targets.
#[derive(Clone, Copy)]
pub(super) enum Forecast<'a> {
    /// It must be run.
    Unknown,
    NoMatch,
    /// It matches, last on this field, and only makes these updates.
    Match(Option<Field>, &'a [Update]),
}

fn part<'a, T>(all: &'a [T], range: &Range<u32>) -> &'a [T] {
    all.get(range.start as usize..range.end as usize).unwrap_or_default()
}

impl State {
    /// Predicts a rule's result from its shortcut, and changes nothing that a rule can read.
    #[inline]
    pub(super) fn forecast<'a>(
        &mut self,
        shortcut: &Shortcut,
        Program { tables, .. }: &'a Program,
        screening: &mut Screening<'_>,
        scope: Scope<'_>,
    ) -> Result<Forecast<'a>, Failure> {
        let (comparisons, updates) = match shortcut {
            Shortcut::Screen(screen) if !screening.lets_pass(*screen, self, scope)? => {
                return Ok(Forecast::NoMatch);
            }
            Shortcut::None | Shortcut::Screen(_) => return Ok(Forecast::Unknown),
            Shortcut::Arithmetic { comparisons, updates } => (comparisons, updates),
        };
        let (mut of_link, mut last) = (None, None);
        for comparison in part(&tables.comparisons, comparisons) {
            of_link = self.compare(comparison)?.or(of_link);
            if comparison.ends_link {
                last = of_link.take();
                if last.is_none() {
                    return Ok(Forecast::NoMatch);
                }
            }
        }
        let matching = |updates| Forecast::Match(last, part(&tables.updates, updates));
        Ok(updates.as_ref().map_or(Forecast::Unknown, matching))
    }

    /// Carries out a [`Forecast::Match`].
    pub(super) fn finish_shortcut(
        &mut self,
        last: Option<Field>,
        updates: &[Update],
    ) -> Result<(), Failure> {
        self.last_matched =
            last.map(|field| Matched { variable: "TX", field }).or(self.last_matched);
        for &Update { slot, name, operand, sign } in updates {
            self.budget.spend(30)?;
            let mut value = self.operand(operand);
            if let Some(sign) = sign {
                let addend = sign * self.values.number(value, &mut self.budget)?;
                value = self.sum(self.operand(Operand::Variable(slot)), addend)?;
            }
            self.tx.put(slot, || name, Some(value));
        }
        Ok(())
    }

    /// The field that matches, if it does.
    #[inline]
    fn compare(&mut self, comparison: &Comparison) -> Result<Option<Field>, Failure> {
        let field = match self.tx.at(comparison.slot) {
            field if comparison.is_count => {
                Field { name: Id::default(), value: Id::of_digit(field.is_some().into()) }
            }
            Some(field) => field,
            None => return Ok(None),
        };
        let argument = self.values.number(self.operand(comparison.argument), &mut self.budget)?;
        let ordering = self.values.number(field.value, &mut self.budget)?.cmp(&argument);
        Ok((comparison.orderings.contains(&ordering) != comparison.is_negated).then_some(field))
    }

    #[inline]
    fn operand(&self, operand: Operand) -> Id {
        match operand {
            Operand::Constant(id) => id,
            Operand::Variable(slot) => self.tx.at(slot).unwrap_or_default().value,
        }
    }
}
