//! A backtracking search, for patterns with lookaround, backreferences or atomic groups.
//!
//! It is written here so that every step is charged to the budget. `fancy-regex` counts only the
//! steps back, and between two of them it may read the whole value many times.

use foldhash::HashMap;
use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;
use regex_syntax::hir::{Hir, HirKind};

use super::Groups;
use super::dialect::Group;
use crate::budget::{Budget, Failure};

/// What one step costs.
const STEP: usize = 8;
/// The most choices that a search remembers, which then take 24 MiB.
const MAX_FRAMES: usize = 1 << 20;

/// The NFA of a pattern's [exact form](super::dialect::Translated::exact).
pub(super) struct Backtracker {
    nfa: NFA,
    /// One for each of the NFA's groups, from the whole match on.
    roles: Vec<Role>,
    /// The NFA's groups that capture, by their numbers in the pattern as it was written.
    numbered: Vec<usize>,
    /// For the first state within each group, the state after that group.
    exits: HashMap<StateID, StateID>,
}

#[derive(Clone, Copy)]
struct Role {
    group: Group,
    /// The most bytes that it matches.
    longest: usize,
    ignores_case: bool,
}

enum Frame {
    /// A union that was reached at a position, and how many of its alternatives have been taken.
    Choice { state: StateID, taken: u32, at: usize },
    /// What a slot held before.
    Slot { slot: u32, old: Option<usize> },
}

/// A state of the NFA, and a position in the subject.
type Place = (StateID, usize);

struct Search<'a> {
    pattern: &'a Backtracker,
    subject: &'a [u8],
    budget: &'a mut Budget,
    stack: Vec<Frame>,
    /// The start and the end of each of the NFA's groups.
    slots: Vec<Option<usize>>,
}

impl Backtracker {
    pub(super) fn new(nfa: NFA, hir: &Hir, groups: &[Group]) -> Result<Self, String> {
        let all = [Group::Capture].into_iter().chain(groups.iter().copied());
        let mut roles: Vec<_> =
            all.map(|group| Role { group, longest: usize::MAX, ignores_case: false }).collect();
        let captures = roles.iter().enumerate().filter(|(_, it)| it.group == Group::Capture);
        let numbered: Vec<_> = captures.map(|(index, _)| index).collect();
        if groups.iter().any(|it| matches!(it, Group::Reference(to) if *to >= numbered.len())) {
            return Err("it refers to a group that it does not have".to_owned());
        }
        measure(hir, &mut roles);
        // The compiler numbers a group's start, then its content, and then its end.
        let (mut open, mut exits) = (Vec::new(), HashMap::default());
        for state in nfa.states() {
            match state {
                State::Capture { next, slot, .. } if slot.as_usize() % 2 == 0 => open.push(*next),
                State::Capture { next, .. } => exits.extend(open.pop().zip(Some(*next))),
                _ => {}
            }
        }
        Ok(Self { nfa, roles, numbered, exits })
    }

    pub(super) fn size(&self) -> usize {
        self.nfa.memory_usage()
    }

    /// The groups of the first match.
    pub(super) fn find(
        &self,
        subject: &[u8],
        budget: &mut Budget,
    ) -> Result<Option<Groups>, Failure> {
        budget.spend(100 + STEP * self.roles.len())?;
        let slots = vec![None; 2 * self.roles.len()];
        let mut search = Search { pattern: self, subject, budget, stack: Vec::new(), slots };
        for start in 0..=subject.len() {
            if search.run((self.nfa.start_anchored(), start), None)?.is_some() {
                return Ok(Some(self.numbered.iter().map(|index| search.span(*index)).collect()));
            }
        }
        Ok(None)
    }
}

/// Fills in what the parser has found out about each group, and says whether `hir` has a class.
fn measure(hir: &Hir, roles: &mut [Role]) -> bool {
    let mut has_class = matches!(hir.kind(), HirKind::Class(_));
    for sub in hir.kind().subs() {
        has_class |= measure(sub, roles);
    }
    if let HirKind::Capture(capture) = hir.kind()
        && let Some(role) = roles.get_mut(capture.index as usize)
    {
        role.longest = hir.properties().maximum_len().unwrap_or(usize::MAX);
        role.ignores_case = has_class;
    }
    has_class
}

impl Search<'_> {
    /// Goes on to the end of the pattern, or of the atomic group or lookaround that `place` is in.
    /// That must be at `goal`, if there is one. Without a match, the stack and slots are as before.
    fn run(&mut self, mut place: Place, goal: Option<usize>) -> Result<Option<Place>, Failure> {
        let (pattern, base) = (self.pattern, self.stack.len());
        loop {
            self.budget.spend(STEP)?;
            let (state, at) = place;
            let byte = self.subject.get(at).copied();
            let next = match pattern.nfa.state(state) {
                State::ByteRange { trans } => {
                    byte.filter(|it| trans.matches_byte(*it)).map(|_| (trans.next, at + 1))
                }
                State::Sparse(ranges) => {
                    self.budget.spend(ranges.transitions.len())?;
                    byte.and_then(|it| ranges.matches_byte(it)).zip(Some(at + 1))
                }
                State::Dense(table) => byte.and_then(|it| table.matches_byte(it)).zip(Some(at + 1)),
                State::Look { look, next } => pattern
                    .nfa
                    .look_matcher()
                    .matches(*look, self.subject, at)
                    .then_some((*next, at)),
                State::Union { .. } | State::BinaryUnion { .. } => {
                    if !self.is_looping(place, base)? {
                        self.push(Frame::Choice { state, taken: 0, at })?;
                    }
                    None
                }
                State::Capture { next, group_index, slot, .. } => {
                    let role = pattern.roles.get(group_index.as_usize());
                    let (is_start, inside) = (slot.as_usize() % 2 == 0, (*next, at));
                    match role.map(|role| (role, role.group)) {
                        Some((_, Group::Capture)) => self.set(slot.as_u32(), inside)?,
                        Some((role, _)) if is_start => self.enter(role, inside)?,
                        None | Some((_, Group::Reference(_) | Group::Restart)) => Some(inside),
                        Some(_) if goal.is_none_or(|goal| goal == at) => return Ok(Some(inside)),
                        Some(_) => None,
                    }
                }
                State::Fail => None,
                State::Match { .. } => return Ok(Some(place)),
            };
            let Some(next) = next.or_else(|| self.next_choice(base)) else { return Ok(None) };
            place = next;
        }
    }

    /// Where the search goes on from the start of a group.
    fn enter(&mut self, role: &Role, inside: Place) -> Result<Option<Place>, Failure> {
        let (base, (state, at)) = (self.stack.len(), inside);
        let (end, is_negated) = match role.group {
            Group::Capture => return Ok(Some(inside)),
            Group::Restart => return self.set(0, inside),
            Group::Reference(number) => return self.repeat(number, role.ignores_case, inside),
            Group::Atomic => (self.run(inside, None)?, false),
            Group::Ahead { is_negated } => (self.run(inside, None)?, is_negated),
            Group::Behind { is_negated } => {
                let mut starts = (at.saturating_sub(role.longest)..=at).rev();
                let found = starts.find_map(|start| self.run((state, start), Some(at)).transpose());
                (found.transpose()?, is_negated)
            }
        };
        // The choices within the group are final. What it has captured can still be undone.
        self.budget.spend(STEP * (self.stack.len() - base))?;
        self.stack.extract_if(base.., |frame| matches!(frame, Frame::Choice { .. })).for_each(drop);
        Ok(match end {
            Some(end) if role.group == Group::Atomic => Some(end),
            Some((after, _)) => (!is_negated).then_some((after, at)),
            None if is_negated => self.pattern.exits.get(&state).copied().zip(Some(at)),
            None => None,
        })
    }

    /// Passes over the text that group `number` has captured, if that comes next.
    fn repeat(
        &mut self,
        number: usize,
        ignores_case: bool,
        (state, at): Place,
    ) -> Result<Option<Place>, Failure> {
        let span = self.pattern.numbered.get(number).and_then(|index| self.span(*index));
        let Some(earlier) = span.and_then(|span| self.subject.get(span)) else { return Ok(None) };
        let Some(here) = self.subject.get(at..at + earlier.len()) else { return Ok(None) };
        self.budget.spend(here.len())?;
        let is_same =
            if ignores_case { here.eq_ignore_ascii_case(earlier) } else { here == earlier };
        Ok(is_same.then_some((state, at + here.len())))
    }

    /// Whether a repetition has come round without reading a byte.
    fn is_looping(&mut self, place: Place, base: usize) -> Result<bool, Failure> {
        for frame in self.stack.get(base..).unwrap_or_default().iter().rev() {
            self.budget.spend(2)?;
            if let Frame::Choice { state, at, .. } = *frame
                && (state == place.0 || at != place.1)
            {
                return Ok(at == place.1);
            }
        }
        Ok(false)
    }

    /// Undoes all since the latest union that has another alternative, and takes that.
    fn next_choice(&mut self, base: usize) -> Option<Place> {
        loop {
            match self.stack.get_mut(base..)?.last_mut()? {
                Frame::Choice { state, taken, at } => {
                    let index = *taken as usize;
                    let next = match self.pattern.nfa.state(*state) {
                        State::Union { alternates } => alternates.get(index).copied(),
                        State::BinaryUnion { alt1, alt2 } => [*alt1, *alt2].get(index).copied(),
                        _ => None,
                    };
                    *taken += 1;
                    if let Some(next) = next {
                        return Some((next, *at));
                    }
                }
                Frame::Slot { slot, old } => *self.slots.get_mut(*slot as usize)? = *old,
            }
            self.stack.pop();
        }
    }

    fn set(&mut self, slot: u32, place: Place) -> Result<Option<Place>, Failure> {
        let Some(held) = self.slots.get_mut(slot as usize) else { return Ok(None) };
        let old = held.replace(place.1);
        self.push(Frame::Slot { slot, old })?;
        Ok(Some(place))
    }

    fn push(&mut self, frame: Frame) -> Result<(), Failure> {
        if self.stack.len() == MAX_FRAMES {
            return Err(Failure::TooLarge);
        }
        self.stack.push(frame);
        Ok(())
    }

    fn span(&self, group: usize) -> Option<std::ops::Range<usize>> {
        Some((*self.slots.get(2 * group)?)?..(*self.slots.get(2 * group + 1)?)?)
    }
}
