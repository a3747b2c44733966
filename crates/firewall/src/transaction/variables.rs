//! Reading a transaction's variables, and expanding macros.

use super::{Scope, State};
use crate::budget::Failure;
use crate::bytes::{ByteSet, cut, split_once};
use crate::rule::target::{Selector, Target};
use crate::rule::text::{Part, Text};
use crate::rule::variable::{Clock, Computed, List, Scalar, Source};
use crate::transform::{Transform, UnicodeMap};
use crate::values::{Field, Id};

/// A value that a rule has matched.
#[derive(Debug, Clone, Copy)]
pub(super) struct Matched {
    pub(super) variable: &'static str,
    /// Its value is the transformed one.
    pub(super) field: Field,
}

impl State {
    pub(crate) fn scalar(&self, scalar: Scalar) -> Id {
        self.scalars.get(scalar as usize).copied().unwrap_or_default()
    }

    pub(super) fn set_id(&mut self, scalar: Scalar, id: Id) {
        self.scalars.get_mut(scalar as usize).into_iter().for_each(|slot| *slot = id);
    }

    pub(super) fn set(&mut self, scalar: Scalar, text: &[u8]) {
        let id = self.values.add(text);
        self.set_id(scalar, id);
    }

    pub(crate) fn list(&self, list: List) -> &[Field] {
        self.lists.get(list as usize).map_or(&[], Vec::as_slice)
    }

    pub(super) fn push(&mut self, list: List, field: Field) {
        self.lists.get_mut(list as usize).into_iter().for_each(|all| all.push(field));
    }

    pub(super) fn add(&mut self, list: List, name: &[u8], value: &[u8]) -> Field {
        let field = Field { name: self.values.add(name), value: self.values.add(value) };
        self.push(list, field);
        field
    }

    pub(super) fn header(&self, list: List, name: &str) -> Option<&[u8]> {
        let is_it =
            |field: &&Field| self.values.get(field.name).eq_ignore_ascii_case(name.as_bytes());
        self.list(list).iter().find(is_it).map(|field| self.values.get(field.value))
    }

    /// Replaces the content of `out` with the fields that `target` selects.
    #[inline]
    pub(super) fn select(
        &mut self,
        target: &Target,
        scope: Scope<'_>,
        out: &mut Vec<Field>,
    ) -> Result<(), Failure> {
        out.clear();
        let unnamed = |value| Field { name: Id::default(), value };
        match (target.source, &target.selector) {
            (Source::Tx, Selector::Named(key)) => {
                out.extend(self.tx.get(key, &self.values));
                return self.budget.spend(20);
            }
            (Source::Tx, Selector::Matching(pattern))
                if let Some(known) = scope.firewall.start.selected(pattern) =>
            {
                let last = scope.firewall.start.values.last();
                for &(name, slot) in self.tx.assigned() {
                    let is_selected = if name <= last {
                        !known.is_empty() && known.binary_search(&name).is_ok()
                    } else {
                        let (name, bytes) = self.values.with_bytes(name);
                        pattern.is_match(name, bytes, &mut self.budget)?
                    };
                    if is_selected {
                        out.extend(self.tx.at(slot));
                    }
                }
                return self.budget.spend(10 + 10 * self.tx.assigned().len());
            }
            (Source::Tx, _) => {
                self.budget.spend(5 * self.tx.assigned().len())?;
                out.extend(self.tx.assigned().iter().filter_map(|(_, slot)| self.tx.at(*slot)));
            }
            (Source::Scalar(scalar), _) => out.push(unnamed(self.scalar(scalar))),
            (Source::Computed(computed), _) => {
                self.budget.spend(self.cost(computed))?;
                out.push(unnamed(self.compute(computed)));
            }
            (Source::Values(list), _) if list.is_persistent() && scope.store.is_used() => {
                for it in scope.store.read(self.record_id(list)?).0 {
                    out.push(Field {
                        name: self.values.add(&it.name),
                        value: self.values.add(&it.value),
                    });
                }
            }
            (Source::Values(list), Selector::Named(key)) => {
                let all = self.list(list);
                let is_named =
                    |it: &&Field| self.values.get(it.name).eq_ignore_ascii_case(&key.lower);
                out.extend(all.iter().filter(is_named));
                return self.budget.spend(10 + (10 + key.lower.len() / 4) * all.len());
            }
            (Source::Values(list), _) => out.extend_from_slice(self.list(list)),
            (Source::Names(list), _) => {
                out.extend(
                    self.list(list).iter().map(|it| Field { name: it.name, value: it.name }),
                );
            }
            (Source::MatchedValues | Source::MatchedNames, _) => {
                for matched in self.matched.clone() {
                    let name = self.add_full_name(matched);
                    let is_value = target.source == Source::MatchedValues;
                    out.push(Field {
                        name,
                        value: if is_value { matched.field.value } else { name },
                    });
                    self.values.check(0)?;
                }
            }
        }
        self.budget.spend(10 + 10 * out.len())?;
        if matches!(target.selector, Selector::All) {
            Ok(())
        } else {
            self.retain(out, &target.selector, true)
        }
    }

    /// Keeps the fields that `selector` selects, or those that it does not.
    pub(super) fn retain(
        &mut self,
        fields: &mut Vec<Field>,
        selector: &Selector,
        selected: bool,
    ) -> Result<(), Failure> {
        let compared = if let Selector::Named(key) = selector { key.lower.len() } else { 0 };
        let mut outcome = self.budget.spend((5 + compared / 4) * fields.len());
        fields.retain(|field| {
            let (name, bytes) = self.values.with_bytes(field.name);
            let found = match selector {
                Selector::All => Ok(true),
                Selector::Named(key) => Ok(name.eq_ignore_ascii_case(&key.lower)),
                Selector::Matching(pattern) => {
                    outcome.and_then(|()| pattern.is_match(name, bytes, &mut self.budget))
                }
            };
            found.inspect_err(|failure| outcome = Err(*failure)) == Ok(selected)
        });
        outcome
    }

    /// Such as `ARGS:id`.
    pub(super) fn full_name(&self, matched: Matched) -> Vec<u8> {
        match self.values.get(matched.field.name) {
            [] => matched.variable.into(),
            name => [matched.variable.as_bytes(), b":", name].concat(),
        }
    }

    fn add_full_name(&mut self, matched: Matched) -> Id {
        let name = self.full_name(matched);
        self.values.add(&name)
    }

    fn cost(&self, computed: Computed) -> usize {
        match computed {
            Computed::Time(_) | Computed::ServerAddress => 500,
            Computed::User => {
                let length =
                    self.header(List::RequestHeaders, "authorization").map_or(0, <[u8]>::len);
                200 + 10 * self.list(List::RequestHeaders).len() + 6 * length
            }
            _ => 50,
        }
    }

    fn compute(&mut self, computed: Computed) -> Id {
        let number = match computed {
            Computed::MatchedValue => {
                return self.last_matched.map(|it| it.field.value).unwrap_or_default();
            }
            Computed::MatchedName => {
                return self.last_matched.map(|it| self.add_full_name(it)).unwrap_or_default();
            }
            Computed::ClientAddress => {
                let written = || self.values.add(self.client.ip().to_string().as_bytes());
                return *self.client_address.get_or_insert_with(written);
            }
            Computed::ServerAddress => {
                return self.values.add(self.server.ip().to_string().as_bytes());
            }
            Computed::Time(clock) => return self.values.add(time(clock).as_bytes()),
            Computed::User => {
                let credentials = self.header(List::RequestHeaders, "authorization");
                let (encoded, mut decoded) =
                    (credentials.and_then(|it| it.strip_prefix(b"Basic ")), Vec::new());
                Transform::Base64Decode.apply(
                    encoded.unwrap_or_default(),
                    UnicodeMap::None,
                    &mut decoded,
                );
                return self.values.add(split_once(&decoded, b':').0);
            }
            Computed::Multipart(_) | Computed::UnmatchedBoundary => {
                let Some(summary) = &self.multipart else { return Id::default() };
                match computed {
                    Computed::Multipart(oddity) => summary.has(oddity).into(),
                    _ => summary.unmatched_boundary.into(),
                }
            }
            Computed::ArgsSize => self.args_size as u128,
            Computed::ClientPort => self.client.port().into(),
            Computed::ServerPort => self.server.port().into(),
            Computed::Duration => self.started.elapsed().as_micros(),
            Computed::HighestSeverity => self.highest_severity.into(),
            Computed::Zero => 0,
        };
        self.values.add_number(number)
    }

    /// The value of `text`. Its expansion stops at `most` bytes.
    pub(super) fn expand(
        &mut self,
        text: &Text,
        scope: Scope<'_>,
        most: usize,
    ) -> Result<Id, Failure> {
        self.budget.spend(20 + text.written.len())?;
        self.values.check(0)?;
        match &*text.parts {
            [] => return Ok(self.values.add_with_bytes(text.written.as_bytes(), ByteSet::ALL)),
            [Part::Variable(target)] => return self.first(target, scope),
            _ => {}
        }
        let (mut out, outcome) = (Vec::new(), &scope.rule.outcome);
        for part in &*text.parts {
            let id = match part {
                Part::Literal(literal) => {
                    out.extend(literal.as_bytes());
                    continue;
                }
                Part::RuleMessage => {
                    out.extend(outcome.message.iter().flat_map(|message| message.written.bytes()));
                    Id::default()
                }
                Part::Variable(target) => self.first(target, scope)?,
                Part::RuleId => self.values.add_number(scope.rule.id),
                Part::RuleSeverity => self.values.add_number(outcome.severity.unwrap_or(0)),
            };
            let piece = cut(self.values.get(id), most.saturating_sub(out.len()));
            self.values.check(out.len() + piece.len())?;
            self.budget.spend(2 * piece.len())?;
            out.extend(piece);
        }
        Ok(self.values.add(&out))
    }

    fn first(&mut self, target: &Target, scope: Scope<'_>) -> Result<Id, Failure> {
        let field = if let (Source::Tx, Selector::Named(key)) = (target.source, &target.selector) {
            self.tx.get(key, &self.values)
        } else {
            let mut fields = Vec::new();
            self.select(target, scope, &mut fields)?;
            fields.first().copied()
        };
        Ok(field.unwrap_or_default().value)
    }
}

fn time(clock: Clock) -> String {
    let now = jiff::Timestamp::now();
    let format = match clock {
        Clock::Epoch => return now.as_second().to_string(),
        Clock::Day => "%d",
        Clock::Hour => "%H",
        Clock::Minute => "%M",
        Clock::Month => "%-m",
        Clock::Second => "%S",
        Clock::Time => "%H:%M:%S",
        Clock::Weekday => "%u",
        Clock::Year => "%Y",
    };
    now.strftime(format).to_string()
}
