//! Comparing two forms of the routing on sample requests, by dry runs.
//!
//! A *form* is the table built from one set of objects: those before a conversion, or those after
//! it. Only the tables are read, so it does not matter which front ends have made them.

pub(crate) mod access_log;
mod examples;
mod facts;
mod policies;
pub(crate) mod probes;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use hawsepipe_controller::convert::Form;
use hawsepipe_proxy::Observer;
use hawsepipe_routing::table::Rule;
use serde::Serialize;

use self::facts::{Fact, Facts, OUTCOME};
use self::probes::Probe;

/// How much of a long value is shown on either side of where two begin to differ.
const EXCERPT: usize = 50;

/// A form, ready for requests.
struct Side<'a> {
    form: &'a Form,
    observer: Observer,
}

/// Compares the hosts of two forms, one after another.
pub(crate) struct Comparison<'a> {
    before: Side<'a>,
    after: Side<'a>,
    /// Pairs each rate limit's counters with their counterpart in the other form, by address.
    counters: HashMap<usize, usize>,
}

/// What the comparison of one host has found.
#[derive(Debug, Default)]
pub(crate) struct Compared {
    pub(crate) requests: usize,
    /// The first request that shows each kind of difference.
    pub(crate) differences: Vec<Difference>,
    /// The paths of the earlier form that no request has reached.
    pub(crate) unreached: Vec<String>,
}

/// A request that the two forms treat differently.
#[derive(Debug, Serialize)]
pub(crate) struct Difference {
    pub(crate) aspect: String,
    pub(crate) before: String,
    pub(crate) after: String,
    /// The request gets to a backend without a check that it has to pass now.
    pub(crate) drops_guard: bool,
    pub(crate) request: Probe,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(before: &'a Form, after: &'a Form) -> anyhow::Result<Self> {
        let side = |form: &'a Form| {
            Observer::new(Arc::clone(&form.table)).map(|observer| Side { form, observer })
        };
        Ok(Self { before: side(before)?, after: side(after)?, counters: HashMap::new() })
    }

    /// Compares the host of `names` on requests that its rules suggest, and on the `logged` ones.
    pub(crate) fn host(
        &mut self,
        names: &[String],
        logged: Vec<Probe>,
    ) -> anyhow::Result<Compared> {
        let mut all = probes::derive(names, [&self.before.form.table, &self.after.form.table]);
        all.extend(logged);
        self.on(names, &all)
    }

    /// Compares a host that has the same declarations in both forms, on one request for each rule and
    /// scheme. It can change if it has borrowed something, such as a certificate, from another host.
    pub(crate) fn bystander(&mut self, names: &[String]) -> anyhow::Result<Vec<Difference>> {
        Ok(self.on(names, &probes::plain(names, &self.before.form.table))?.differences)
    }

    fn on(&mut self, names: &[String], requests: &[Probe]) -> anyhow::Result<Compared> {
        let (mut compared, mut kinds, mut reached) =
            (Compared::default(), HashSet::new(), HashSet::new());
        for probe in requests {
            // A log can hold what is no request.
            let Ok(head) = probe.head() else { continue };
            let observe = |side: &Side<'_>| facts::of(side, head.clone(), probe);
            let (before, after) = (observe(&self.before)?, observe(&self.after)?);
            compared.requests += 1;
            reached.extend(before.rules.iter().map(Arc::as_ptr));
            let mut found = differences(&before, &after, probe);
            if !found.is_empty() {
                // A value that differs between two runs on one table is a time or a random id.
                let noise = differences(&before, &observe(&self.before)?, probe);
                let is_in_both =
                    |aspect: &str| [&before, &after].iter().all(|it| it.get(aspect).is_some());
                found.retain(|it| {
                    !(noise.iter().any(|own| own.aspect == it.aspect) && is_in_both(&it.aspect))
                });
            }
            found.extend(self.regrouped(&before, &after, probe));
            let kind = |it: &Difference| {
                (
                    it.aspect.clone(),
                    it.drops_guard,
                    (it.aspect == OUTCOME).then(|| [it.before.clone(), it.after.clone()]),
                )
            };
            compared.differences.extend(found.into_iter().filter(|it| kinds.insert(kind(it))));
        }
        let own = names.first().and_then(|name| probes::host(&self.before.form.table, name));
        let rules = own.into_iter().flat_map(|host| host.paths.rules());
        let mut unreached = BTreeSet::new();
        for rule in rules.filter(|rule| !reached.contains(&Arc::as_ptr(rule))) {
            unreached.insert(rule.origin.path.to_string());
            compared.differences.extend(self.lacking_guard(names, rule));
        }
        compared.unreached = Vec::from_iter(unreached);
        compared.differences.sort_by_key(|it| !it.drops_guard);
        Ok(compared)
    }

    /// No sample has reached `rule`, but some request may. So at least one rule of the later form must
    /// have all its guards.
    fn lacking_guard(&self, names: &[String], rule: &Rule) -> Option<Difference> {
        let guards =
            |rule: &Rule| rule.filters.iter().filter_map(policies::as_guard).collect::<Vec<_>>();
        let wanted = guards(rule);
        let (first, name) = (wanted.first()?, names.first()?);
        let has_all = |other: &Arc<Rule>| {
            let kept = guards(other);
            wanted.iter().all(|it| kept.iter().any(|kept| kept.exact == it.exact))
        };
        let mut later = probes::host(&self.after.form.table, name)?.with_wider();
        if later.any(|host| host.paths.all().any(has_all)) {
            return None;
        }
        Some(Difference {
            aspect: format!("guards of the path {:?}", rule.origin.path),
            before: first.aspect.clone(),
            after: "no rule has the same ones".into(),
            drops_guard: true,
            request: probes::nearest(names, rule)?,
        })
    }

    /// Finds a change in which requests share a rate limit's counters.
    fn regrouped(&mut self, before: &Facts, after: &Facts, probe: &Probe) -> Option<Difference> {
        let pairs = before
            .counters
            .iter()
            .zip(&after.counters)
            .filter(|_| before.is_forwarded && after.is_forwarded);
        let mut both_ways = pairs.flat_map(|(&old, &new)| [(old, new), (new, old)]);
        both_ways.any(|(own, other)| *self.counters.entry(own).or_insert(other) != other).then(
            || Difference {
                aspect: "rate limit's counters".into(),
                before: "shared with some other requests".into(),
                after: "not shared with the same ones".into(),
                drops_guard: false,
                request: probe.clone(),
            },
        )
    }
}

fn differences(before: &Facts, after: &Facts, probe: &Probe) -> Vec<Difference> {
    let difference = |aspect: &str, [before, after]: [String; 2], drops_guard| Difference {
        aspect: aspect.to_owned(),
        before,
        after,
        drops_guard,
        request: probe.clone(),
    };
    let mut found = Vec::new();
    if after.is_forwarded
        || after.lacks_endpoints
        || (after.is_stopped_short() && before.is_refused)
    {
        for (own, other, is_dropped) in [(before, after, true), (after, before, false)] {
            let lacking = own
                .guards
                .iter()
                .filter(|it| other.guards.iter().all(|kept| kept.exact != it.exact));
            for guard in
                lacking.filter(|_| is_dropped || before.is_forwarded || before.is_stopped_short())
            {
                let is_kin = |it: &&Fact| {
                    it.aspect == guard.aspect
                        && own.guards.iter().all(|kept| kept.exact != it.exact)
                };
                match other.guards.iter().find(is_kin) {
                    kin if is_dropped => {
                        found.push(difference(&guard.aspect, contrast(Some(guard), kin), true));
                    }
                    None => {
                        found.push(difference(&guard.aspect, contrast(None, Some(guard)), false));
                    }
                    Some(_) => {}
                }
            }
        }
    }
    let only_after = after.all.iter().filter(|it| before.get(&it.aspect).is_none());
    for Fact { aspect, .. } in before.all.iter().chain(only_after) {
        let (old, new) = (before.get(aspect), after.get(aspect));
        if old.map(|it| &it.exact) != new.map(|it| &it.exact) {
            let is_opened = before.is_refused && after.is_forwarded;
            found.push(difference(aspect, contrast(old, new), is_opened));
            // With another outcome, all else differs too.
            if aspect == OUTCOME {
                break;
            }
        }
    }
    found
}

/// Two facts in words that show how they differ.
fn contrast(before: Option<&Fact>, after: Option<&Fact>) -> [String; 2] {
    match (before, after) {
        (Some(before), Some(after)) if before.shown == after.shown => {
            let same =
                before.exact.chars().zip(after.exact.chars()).take_while(|(a, b)| a == b).count();
            let excerpt = |it: &Fact| {
                it.exact
                    .chars()
                    .skip(same.saturating_sub(EXCERPT))
                    .take(2 * EXCERPT)
                    .collect::<String>()
            };
            [before, after].map(|it| format!("...{}...", excerpt(it)))
        }
        _ => [before, after].map(|it| it.map_or("none", |it| &it.shown).to_owned()),
    }
}
