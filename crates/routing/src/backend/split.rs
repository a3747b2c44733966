//! Splitting a rule's traffic among backends: by sticky session, by condition, or by weight.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use http::{HeaderMap, StatusCode};

use super::picks::{PickKind, Picks, RecentPicks};
use super::{BackendDirectory, Balance, Rotation, Upstream};
use crate::matching::{Condition, TooCostly};
use crate::reason::Reason;

/// The backends of a rule. The first is its primary.
#[derive(Debug, Default)]
pub struct Split {
    /// The backends and their shares.
    pub backends: Box<[Weighted]>,
    /// The first condition that holds chooses the backend at its position, whatever the weights.
    pub overrides: Arc<[(Condition, usize)]>,
    /// The backends that a script may choose by name, in place of the primary.
    pub directory: Option<Arc<BackendDirectory>>,
    /// With this, the weights choose in turn and not at random.
    pub rotation: Option<Box<Rotation>>,
}

/// One backend of a [`Split`].
#[derive(Debug)]
pub struct Weighted {
    /// Its share is this over the sum of all weights.
    pub weight: u64,
    /// Where its requests go.
    pub upstream: Upstream,
    /// What happens to its requests while it has no endpoints.
    pub if_empty: IfEmpty,
    /// Made with the first request that is counted, since most backends are alone in their split.
    picks: OnceLock<Box<RecentPicks>>,
}

/// What happens to the requests of a backend that has no endpoints.
#[derive(Debug)]
pub enum IfEmpty {
    /// The proxy answers.
    Refuse(StatusCode, Reason),
    /// They go to the split's backend at this position.
    Sibling(usize),
    /// They go to this fallback backend, with headers that say which Service is down.
    StandIn(Box<Upstream>),
}

/// The backend that a [`Split`] chose for one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Choice {
    /// Its position in [`Split::backends`].
    pub position: usize,
    /// What decided.
    pub by: ChosenBy,
}

/// What decided between the backends of a [`Split`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChosenBy {
    /// The client has this backend's session cookie.
    Affinity,
    /// The condition at this position in [`Split::overrides`].
    Override(usize),
    /// The weights.
    Weight,
    /// The backend that was chosen first has no endpoints, so its sibling gets the request.
    NoEndpoints,
}

impl IfEmpty {
    /// The usual answer: 503.
    pub const UNAVAILABLE: Self =
        Self::Refuse(StatusCode::SERVICE_UNAVAILABLE, Reason::NoEndpoints);
}

impl Weighted {
    /// A backend that has had no requests.
    pub fn new(weight: u64, upstream: Upstream, if_empty: IfEmpty) -> Self {
        Self { weight, upstream, if_empty, picks: OnceLock::new() }
    }

    /// What [`Split::count`] has counted for this backend in the last minute.
    pub fn recent_picks(&self, now: Instant) -> Picks {
        self.picks.get().map(|picks| picks.read(now)).unwrap_or_default()
    }
}

impl From<Upstream> for Split {
    /// All traffic goes to one backend.
    fn from(upstream: Upstream) -> Self {
        Self {
            backends: [Weighted::new(1, upstream, IfEmpty::UNAVAILABLE)].into(),
            ..Self::default()
        }
    }
}

impl Split {
    /// The first backend.
    pub fn primary(&self) -> Option<&Upstream> {
        self.backends.first().map(|first| &first.upstream)
    }

    /// The sum of all weights.
    pub fn total_weight(&self) -> u64 {
        self.backends.iter().fold(0, |sum, backend| sum.saturating_add(backend.weight))
    }

    /// Chooses the backend of a request. `draw(n)` is a random number below `n`. A condition that
    /// is too costly to evaluate chooses the primary.
    pub fn choose(
        &self,
        headers: &HeaderMap,
        holds: impl Fn(&Condition) -> Result<bool, TooCostly>,
        draw: impl FnOnce(u64) -> u64,
    ) -> Choice {
        if self.backends.len() < 2 {
            return Choice { position: 0, by: ChosenBy::Weight };
        }
        let has_session = |backend: &Weighted| matches!(&backend.upstream.balance, Balance::Sticky(sticky) if sticky.claims(headers));
        let by_override = |(at, (condition, position)): (usize, &(Condition, usize))| {
            let position = holds(condition).map_or(Some(0), |holds| holds.then_some(*position))?;
            Some(Choice { position, by: ChosenBy::Override(at) })
        };
        let sticky = self.backends.iter().position(has_session);
        let due = (sticky.map(|position| Choice { position, by: ChosenBy::Affinity }))
            .or_else(|| self.overrides.iter().enumerate().find_map(by_override))
            .unwrap_or_else(|| Choice { position: self.by_weight(draw), by: ChosenBy::Weight });
        match self.backends.get(due.position) {
            Some(Weighted { upstream, if_empty: IfEmpty::Sibling(position), .. })
                if !upstream.backend.has_endpoints() =>
            {
                Choice { position: *position, by: ChosenBy::NoEndpoints }
            }
            _ => due,
        }
    }

    /// The number below `total` that decides the next request by weight.
    pub fn draw(&self, total: u64) -> u64 {
        self.rotation.as_ref().map_or_else(|| fastrand::u64(..total), |rotation| rotation.next())
    }

    /// The position of a backend, by the weights alone.
    pub fn by_weight(&self, draw: impl FnOnce(u64) -> u64) -> usize {
        let (drawn, mut end) = (draw(self.total_weight().max(1)), 0_u64);
        let is_drawn = |backend: &Weighted| {
            end = end.saturating_add(backend.weight);
            drawn < end
        };
        self.backends.iter().position(is_drawn).unwrap_or(0)
    }

    /// Counts a request for the status page. A single backend's are not counted, since all workers
    /// would write to one cache line for a figure that nobody is shown.
    pub fn count(&self, choice: Choice, now: Instant) {
        if let Some(backend) =
            self.backends.get(choice.position).filter(|_| self.backends.len() > 1)
        {
            let kind = match choice.by {
                ChosenBy::Weight => PickKind::Weighted,
                ChosenBy::Override(_) => PickKind::Forced,
                ChosenBy::Affinity => PickKind::Sticky,
                ChosenBy::NoEndpoints => PickKind::Diverted,
            };
            backend.picks.get_or_init(Box::default).add(kind, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::backend::Backend;
    use crate::template::Variable;

    /// Each backend has one endpoint, and leaves its requests to the first if it loses that.
    fn split(weights: &[u64]) -> Split {
        let weighted = |weight: &u64| {
            let backend = Backend::new("test");
            backend.set_addresses(vec![([127, 0, 0, 1], 80).into()]);
            Weighted::new(*weight, Arc::new(backend).into(), IfEmpty::Sibling(0))
        };
        Split { backends: weights.iter().map(weighted).collect(), ..Split::default() }
    }

    fn shares(split: &Split) -> Vec<u64> {
        let mut shares = vec![0; split.backends.len()];
        for drawn in 0..split.total_weight() {
            shares[split.choose(&HeaderMap::new(), |_| Ok(false), |_| drawn).position] += 1;
        }
        shares
    }

    #[test]
    fn each_backend_gets_exactly_its_weight_of_all_draws() {
        for weights in [&[100, 0][..], &[75, 25], &[999, 1], &[0, 100], &[1, 0, 2, 3]] {
            assert_eq!(shares(&split(weights)), weights);
        }
    }

    #[test]
    fn an_empty_backend_leaves_its_share_to_its_sibling() {
        let split = split(&[1, 2, 3]);
        split.backends[1].upstream.backend.set_addresses(Vec::new());
        assert_eq!(shares(&split), [3, 0, 3]);
    }

    #[test]
    fn an_override_beats_the_weights_and_a_costly_one_chooses_the_primary() {
        let overrides = [(Condition::equals(Variable::Method, "GET"), 1)].into();
        let split = Split { overrides, ..split(&[0, 0, 1]) };
        let choose = |holds| split.choose(&HeaderMap::new(), |_| holds, |_| 0).position;
        assert_eq!([Ok(true), Ok(false), Err(TooCostly)].map(choose), [1, 2, 0]);
    }
}
