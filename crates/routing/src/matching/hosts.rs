//! Finding the virtual host for a host name. The choice is final: no other host sees the request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Pattern, SearchBudget};
use crate::cow_map::CowMap;

/// A lookup gives up on all further patterns once this many hosts have spent their budgets.
const MAX_COSTLY_HOSTS: usize = 2;

/// One of the names that a host answers to.
#[derive(Debug, Clone)]
pub enum HostPattern {
    /// This very name.
    Exact(Arc<str>),
    /// Any number of labels before this domain.
    Under(Arc<str>),
    /// Any number of labels after these, as in nginx's `www.example.*`.
    Starting(Arc<str>),
    /// Exactly one label of letters, digits, `_` and `-` before this domain.
    OneLabelUnder(Arc<str>),
    /// Any name that matches.
    Matching(Pattern),
}

impl HostPattern {
    /// Its regular expression, if it is one.
    pub fn pattern(&self) -> Option<&Pattern> {
        if let Self::Matching(pattern) = self { Some(pattern) } else { None }
    }
}

/// The place of a name among those that are tried in order: first by host, then within the host.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameOrder {
    /// The host that has the name.
    pub host: Arc<str>,
    /// The name's position among that host's.
    pub position: usize,
}

/// Hosts by name, with precedence in the order of [`HostPattern`]'s variants. Among `Under` or
/// `Starting` names the longest wins. `OneLabelUnder` and `Matching` share one rank, in which the
/// first by [`NameOrder`] wins.
///
/// Clones share what has not changed, so a clone and a change cost the same for any number of
/// names. Only a change to a `Matching` name copies something: the list of those.
#[derive(Debug, Clone)]
pub struct Hosts<T> {
    exact: CowMap<Arc<str>, T>,
    under: CowMap<Arc<str>, T>,
    starting: CowMap<Arc<str>, T>,
    one_label_under: CowMap<Arc<str>, (NameOrder, T)>,
    matching: Arc<BTreeMap<NameOrder, (Pattern, T)>>,
    /// The calls of [`Self::insert`] so far.
    inserted: usize,
    catch_all: T,
    /// Further indexes; see [`Self::adopt`].
    adopted: Vec<Self>,
    /// `catch_all` is that of an adopted index.
    has_adopted_catch_all: bool,
    /// See [`Self::set_placeholder`]. A domain is written with a dot before it.
    placeholders: CowMap<Arc<str>, ()>,
    /// See [`Self::fence`].
    fenced: CowMap<Arc<str>, ()>,
}

/// The result of a lookup.
#[derive(Debug)]
pub struct HostMatch<'a, T> {
    /// The host.
    pub host: &'a T,
    /// The name lies in a domain that the host lists. If not, the client chose the domain: the name
    /// matched a regular expression, a trailing wildcard, or only the catch-all.
    pub is_in_listed_domain: bool,
    /// The hosts whose regular expressions were too costly to evaluate, and counted as misses.
    pub given_up: Vec<&'a T>,
    /// How long the regular expressions took, if they were timed.
    pub search_time: Option<Duration>,
}

impl<'a, T> HostMatch<'a, T> {
    fn of(host: &'a T, is_in_listed_domain: bool) -> Self {
        Self { host, is_in_listed_domain, given_up: Vec::new(), search_time: None }
    }
}

impl<T: Clone> Hosts<T> {
    /// An index in which every name leads to `catch_all`.
    pub fn new(catch_all: T) -> Self {
        Self {
            exact: CowMap::default(),
            under: CowMap::default(),
            starting: CowMap::default(),
            one_label_under: CowMap::default(),
            matching: Arc::default(),
            inserted: 0,
            catch_all,
            adopted: Vec::new(),
            has_adopted_catch_all: false,
            placeholders: CowMap::default(),
            fenced: CowMap::default(),
        }
    }

    /// Adds a name after those inserted before, unless it is taken.
    pub fn insert(&mut self, name: HostPattern, host: T) {
        let is_taken = match &name {
            HostPattern::Exact(name) => self.exact.get(name).is_some(),
            HostPattern::Under(domain) => self.under.get(domain).is_some(),
            HostPattern::Starting(labels) => self.starting.get(labels).is_some(),
            HostPattern::OneLabelUnder(domain) => self.one_label_under.get(domain).is_some(),
            HostPattern::Matching(_) => false,
        };
        self.inserted += 1;
        if !is_taken {
            let order = NameOrder { position: self.inserted, ..NameOrder::default() };
            self.set(name, order, Some(host));
        }
    }

    /// Gives a name to `host`, or removes it. A `Matching` name is known by its `order`.
    pub fn set(&mut self, name: HostPattern, order: NameOrder, host: Option<T>) {
        match (name, host) {
            (HostPattern::Exact(name), host) => self.exact.set(name, host),
            (HostPattern::Under(domain), host) => self.under.set(domain, host),
            (HostPattern::Starting(labels), host) => self.starting.set(labels, host),
            (HostPattern::OneLabelUnder(domain), host) => {
                self.one_label_under.set(domain, host.map(|host| (order, host)));
            }
            (HostPattern::Matching(pattern), Some(host)) => {
                Arc::make_mut(&mut self.matching).insert(order, (pattern, host));
            }
            (HostPattern::Matching(_), None) => {
                _ = Arc::make_mut(&mut self.matching).remove(&order);
            }
        }
    }

    /// Also finds the `Exact` and `Under` names of `other`, at a cost that does not depend on their
    /// number. The narrower name wins; if both indexes have a name, this one's host gets it.
    pub fn adopt(&mut self, other: Self) {
        self.adopted.push(other);
    }

    /// Gives all unknown names to the catch-all of an adopted index.
    pub fn adopt_catch_all(&mut self, host: T) {
        (self.catch_all, self.has_adopted_catch_all) = (host, true);
    }

    /// Marks an exact name or a `*.DOMAIN` as a placeholder, or removes the mark. A placeholder,
    /// such as a Gateway's listener without routes, hides the wider names of this index, but takes
    /// no request from the names of an index that [adopts](Self::adopt) this one.
    pub fn set_placeholder(&mut self, name: &str, is_placeholder: bool) {
        let key = name.trim_start_matches('*');
        if self.placeholders.get(key).is_some() != is_placeholder {
            self.placeholders.set(key.into(), is_placeholder.then_some(()));
        }
    }

    /// Lets the `OneLabelUnder` names within `domain` win over all wider names and all patterns, so
    /// that a host outside a delegated domain cannot take its requests.
    pub fn fence(&mut self, domain: &str) {
        self.fenced.set(domain.into(), Some(()));
    }

    /// The narrowest `Exact` or `Under` name that covers `name`, as the end of `name` that it fixes.
    fn narrowest<'n>(&self, name: &'n str) -> Option<(&'n str, &T)> {
        self.exact.get(name).map(|host| (name, host)).or_else(|| self.narrowest_under(name))
    }

    /// As [`Self::narrowest`], among the `Under` names alone.
    fn narrowest_under<'n>(&self, name: &'n str) -> Option<(&'n str, &T)> {
        let under = |(at, _)| Some((name.get(at..)?, self.under.get(name.get(at + 1..)?)?));
        name.match_indices('.').find_map(under)
    }

    /// The host that has `name` as an `Exact` name, or under an `Under` name.
    pub fn listed(&self, name: &str) -> Option<&T> {
        self.narrowest(name).map(|(_, host)| host)
    }

    /// Replaces the host of all unknown names.
    pub fn set_catch_all(&mut self, host: T) {
        self.catch_all = host;
    }

    /// The host of `name`, which is in lower case.
    #[inline]
    pub fn find(&self, name: &str) -> HostMatch<'_, T> {
        match self.exact.get(name) {
            Some(host) => HostMatch::of(host, true),
            None => self.find_inexact(name),
        }
    }

    /// The host of a name that is not one of this index's own `Exact` names.
    fn find_inexact(&self, name: &str) -> HostMatch<'_, T> {
        for other in &self.adopted {
            if let Some(host) = other.exact.get(name)
                && other.placeholders.get(name).is_none()
            {
                return HostMatch::of(host, true);
            }
        }
        let splits =
            || name.match_indices('.').filter_map(|(at, _)| name.get(..at).zip(name.get(at + 1..)));
        let wildcard = splits().next().filter(|(label, _)| is_plain_label(label));
        let wildcard = wildcard.and_then(|(_, domain)| self.one_label_under.get(domain));
        let (mut listed, mut catch_all) = (self.narrowest_under(name), &self.catch_all);
        for other in &self.adopted {
            let Some((end, host)) = other.narrowest(name) else { continue };
            if other.placeholders.get(end).is_some() {
                catch_all = if self.has_adopted_catch_all { host } else { catch_all };
            } else if wildcard.is_none() && listed.is_none_or(|(own, _)| own.len() < end.len()) {
                listed = Some((end, host));
            }
        }
        if let Some((_, host)) = wildcard {
            let mut narrower = splits().map(|(_, domain)| domain);
            let reach = listed.map_or(0, |(end, _)| end.len());
            if narrower.any(|domain| domain.len() >= reach && self.fenced.get(domain).is_some()) {
                return HostMatch::of(host, true);
            }
        }
        if let Some((_, host)) = listed {
            return HostMatch::of(host, true);
        }
        if let Some(host) = splits().rev().find_map(|(labels, _)| self.starting.get(labels)) {
            return HostMatch::of(host, false);
        }

        let mut found =
            HostMatch::of(wildcard.map_or(catch_all, |(_, host)| host), wildcard.is_some());
        let earlier = match wildcard {
            Some((order, _)) => self.matching.range(..order),
            None => self.matching.range::<NameOrder, _>(..),
        };
        // Each host's patterns have a budget of their own, so that one host cannot hide another.
        let (budget, mut costly_hosts) = (SearchBudget::default(), 0);
        let (mut searched, mut given_up) = (None, None);
        for (order, (pattern, host)) in earlier {
            if searched.replace(&order.host) != Some(&order.host) {
                costly_hosts += usize::from(budget.is_spent());
                if costly_hosts < MAX_COSTLY_HOSTS {
                    budget.renew();
                }
            }
            match pattern.is_match(name.as_bytes(), &budget) {
                Ok(true) => {
                    (found.host, found.is_in_listed_domain) = (host, false);
                    break;
                }
                // The names of one `order.host` lead to one host, unless it is the empty default.
                Err(_)
                    if given_up.replace(&order.host) != Some(&order.host)
                        || order.host.is_empty() =>
                {
                    found.given_up.push(host);
                }
                _ => {}
            }
        }
        HostMatch { search_time: budget.take_elapsed(), ..found }
    }

    /// Whether `name` is literally some host or alias.
    pub fn has_exact(&self, name: &str) -> bool {
        self.exact.get(name).is_some()
    }

    /// Whether it has exactly `name`, as an `Exact` name or as `*.` before an `Under` name.
    pub fn has_name(&self, name: &str) -> bool {
        name.strip_prefix("*.")
            .map_or_else(|| self.has_exact(name), |it| self.under.get(it).is_some())
    }

    /// The host of all unknown names.
    pub fn catch_all(&self) -> &T {
        &self.catch_all
    }
}

fn is_plain_label(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matching::pattern::Case;

    #[test]
    fn names_are_tried_in_order_of_precedence() {
        let pattern = |text| HostPattern::Matching(Pattern::new(text, Case::Ignored).unwrap());
        let mut hosts = Hosts::new("catch-all");
        hosts.insert(pattern("^early"), "early");
        hosts.insert(HostPattern::OneLabelUnder("w.test".into()), "wildcard");
        hosts.insert(pattern("late"), "late");
        hosts.insert(HostPattern::Starting("www".into()), "www");
        hosts.insert(HostPattern::Starting("www.shop".into()), "www.shop");
        hosts.insert(HostPattern::Under("u.test".into()), "short");
        hosts.insert(HostPattern::Under("b.u.test".into()), "long");
        hosts.insert(HostPattern::Exact("a.b.u.test".into()), "exact");
        for (name, host) in [
            ("a.b.u.test", "exact"),
            ("x.y.b.u.test", "long"),
            ("www.u.test", "short"),
            ("u.test", "catch-all"),
            ("www.shop.example", "www.shop"),
            ("www.w.test", "www"),
            ("early.w.test", "early"),
            ("late.w.test", "wildcard"),
            ("late.x.w.test", "late"),
            ("a.b.w.test", "catch-all"),
            ("w.test", "catch-all"),
            ("*.w.test", "catch-all"),
        ] {
            let found = hosts.find(name);
            assert_eq!(*found.host, host, "{name}");
            let is_listed = ["exact", "long", "short", "wildcard"].contains(&host);
            assert_eq!(found.is_in_listed_domain, is_listed, "{name}");
        }
    }
}
