//! From `rateLimit` Policies and their tiers to filters.

use std::sync::{Arc, Weak};

use hawsepipe_routing::filters::{Filter, LimitCounters, Limits, Script, Step};
use hawsepipe_routing::matching::Condition;
use hawsepipe_routing::template::{Part, Template, Variable};

use super::Assembly;
use super::guards::Guards;
use crate::finding::{Cause, Findings};
use crate::frontend::f5::policy::RateLimit;
use crate::frontend::shared_limits;
use crate::objects::{Kind, Name, ObjectRef};

/// A limit, and the counters that it has on this host.
#[derive(Clone)]
pub(super) struct Limit {
    policy: RateLimit,
    counters: Arc<LimitCounters>,
    /// Its name in the store, if all replicas count together.
    shared_as: Option<Arc<str>>,
}

impl Limit {
    /// The variable that its tier tests, if it is the default among the tiers that test it.
    fn default_of(&self) -> Option<&Variable> {
        self.policy.tier.as_ref().filter(|(_, is_default)| *is_default).map(|(it, _)| &it.variable)
    }

    fn reads_credentials(&self) -> bool {
        let is_credential = |variable: &Variable| match variable {
            Variable::Custom(name) => Variable::is_credential(name),
            other => matches!(other, Variable::Claim(_)),
        };
        self.policy.key.custom_names().any(Variable::is_credential)
            || self.policy.tier.iter().any(|(it, _)| is_credential(&it.variable))
    }
}

impl Assembly<'_, '_> {
    /// Adds the limit of the Policy called `name`. All limits of a list refuse as its first does.
    pub(super) fn add_limit(
        &mut self,
        policy: &RateLimit,
        name: &Name,
        owner: &ObjectRef,
        all: &mut Vec<Limit>,
    ) -> Result<(), Cause> {
        // The routes of a VirtualServer share their counters with its subroutes.
        let holder = self.owner.as_ref().filter(|_| owner.kind != Kind::Ingress).unwrap_or(owner);
        let shared_as = policy.is_shared.then(|| {
            shared_limits::name(&Findings::about(holder.kind, &holder.name), name.as_str())
        });
        let known = self.counters.entry((holder.clone(), name.clone())).or_default();
        let counters = Weak::upgrade(known).unwrap_or_default();
        *known = Arc::downgrade(&counters);
        let first = all.first().map_or(policy, |first| &first.policy);
        let policy = RateLimit {
            status: first.status,
            is_dry_run: first.is_dry_run,
            log_level: first.log_level,
            ..policy.clone()
        };
        let limit = Limit { policy, counters, shared_as };
        if limit.default_of().is_some()
            && all.iter().any(|it| it.default_of() == limit.default_of())
        {
            return Err("is a second default among the tiers of its list".into());
        }
        all.push(limit);
        Ok(())
    }
}

/// The filters that run before the guards, and those that read what the guards have accepted.
pub(super) fn filters(guards: &Guards) -> [Vec<Filter>; 2] {
    let is_late = guards.limits.iter().any(Limit::reads_credentials);
    // Without a guard that checks the token, F5 reads its claims unchecked.
    let readable = |variable: &Variable| match variable {
        Variable::Claim(name) if guards.token.is_none() => Variable::UnverifiedClaim(name.clone()),
        Variable::Custom(name)
            if let (Some(claim), None) = (name.strip_prefix("jwt_claim_"), &guards.token) =>
        {
            Variable::UnverifiedClaim(claim.into())
        }
        other => other.clone(),
    };
    let key_of = |limit: &Limit| {
        let part = |part: &Part| {
            if let Part::Variable(it) = part { Part::Variable(readable(it)) } else { part.clone() }
        };
        Template::of(limit.policy.key.parts().iter().map(part).collect())
    };
    // A tier's key is in a variable of its own, which stays empty for the requests of other tiers.
    let slot = |position: usize| Arc::<str>::from(format!("rate limit {position}"));
    let tiers = || {
        guards
            .limits
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((at, it, &it.policy.tier.as_ref()?.0)))
    };
    let choose = |chosen: Option<usize>, variable: &Variable| -> Vec<_> {
        let rivals = tiers().filter(|(.., it)| it.variable == *variable);
        let set = |(at, limit, _): (usize, &Limit, _)| {
            let counts = chosen.map_or(limit.default_of().is_some(), |chosen| chosen == at);
            Step::Set(slot(at), if counts { key_of(limit) } else { Template::default() })
        };
        rivals.map(set).collect()
    };
    let mut steps: Vec<_> = tiers()
        .filter_map(|(_, it, _)| it.default_of())
        .flat_map(|variable| choose(None, variable))
        .collect();
    // The first tier that matches has the last word.
    for (at, _, condition) in tiers().rev() {
        let test = Condition { variable: readable(&condition.variable), ..condition.clone() };
        steps.push(Step::If(test, choose(Some(at), &condition.variable), Arc::default()));
    }
    let script = (!steps.is_empty())
        .then(|| Filter::Script(Arc::new(Script { steps, ..Script::default() })));
    let filter = |(at, limit): (usize, &Limit)| {
        let policy = &limit.policy;
        Filter::RateLimit(Arc::new(Limits {
            key: if policy.tier.is_some() {
                Variable::Custom(slot(at)).into()
            } else {
                key_of(limit)
            },
            falls_back_to_address: false,
            shared_as: limit.shared_as.clone(),
            exempt: None,
            rates: [Some(policy.rate), None],
            in_progress: None,
            rate_status: policy.status,
            in_progress_status: policy.status,
            counters: Arc::clone(&limit.counters),
            is_dry_run: policy.is_dry_run,
            log_level: policy.log_level,
        }))
    };
    let all = guards.limits.iter().enumerate();
    let waits =
        |(_, it): &(usize, &Limit)| is_late && (it.policy.tier.is_some() || it.reads_credentials());
    let (late, early): (Vec<_>, Vec<_>) = all.partition(waits);
    let mut lists = [early, late].map(|list| list.into_iter().map(filter).collect::<Vec<_>>());
    let [early, late] = &mut lists;
    if is_late { late } else { early }.splice(..0, script);
    lists
}
