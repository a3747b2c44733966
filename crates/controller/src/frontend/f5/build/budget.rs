//! Counting the memory that the rules of a host will take, before any of them is made.

use std::borrow::Borrow;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::filters::Reply;
use hawsepipe_routing::template::{Part, Template};
use ipnet::IpNet;

use crate::frontend::f5::copies::{ITEM, MAX_COPIED, estimate};
use crate::frontend::f5::model::{Action, Document, ErrorPage, Host, Role, Route, Scope};
use crate::frontend::f5::policy::Policy;
use crate::frontend::nginx::Footprint;
use crate::objects::{Kind, Name, ObjectRef};

/// What a rule takes before it has a copy of anything.
const RULE: usize = 1024;

/// The bytes that one host has left. Its owner is counted first, and then each object that adds
/// routes to it.
pub(super) struct Budget<'a> {
    documents: &'a HashMap<ObjectRef, Document>,
    left: usize,
    /// What each rule of a route copies from the host.
    per_rule: usize,
    /// What each error page copies from the host.
    per_page: usize,
    /// The lists of `accessControl` Policies that are counted. Routes with equal lists share a set.
    lists: HashSet<Vec<Name>>,
    /// Those of the object that is being counted, which may yet be refused.
    new_lists: HashSet<Vec<Name>>,
    /// The Policies that were looked up.
    pub(super) used: HashSet<ObjectRef>,
}

impl<'a> Budget<'a> {
    /// The hosts of one Ingress divide a budget among them, by their numbers of paths.
    pub(super) fn new(
        documents: &'a HashMap<ObjectRef, Document>,
        owner: &Document,
        (role, host): (Role, &Host),
    ) -> Self {
        let left = match role {
            Role::Ingress | Role::Solver => {
                MAX_COPIED / owner.parts.max(1) * (1 + host.routes.len())
            }
            Role::Master | Role::Minion | Role::VirtualServer => MAX_COPIED,
        };
        Self {
            documents,
            left,
            per_rule: 0,
            per_page: 0,
            lists: HashSet::default(),
            new_lists: HashSet::default(),
            used: HashSet::default(),
        }
    }

    /// Counts the host with its owner's routes, and says whether that fits.
    pub(super) fn admit_host(&mut self, host: &Host) -> bool {
        let Some(of_scope) = self.take_scope(&host.scope) else { return false };
        let snippet = footprint(&host.scope);
        let passed = host.scope.snippet.as_ref().map_or(0, |it| it.level.directives.passed.len());
        (self.per_rule, self.per_page) = (of_scope + snippet.inherited, ITEM * passed);
        let own = host.routes.iter().filter(|it| it.delegate.is_none()).chain(&host.fallback);
        self.take_rule(of_scope, snippet).is_some() && self.admit(own)
    }

    /// Counts the routes of one object if all of them fit, and says whether they do.
    pub(super) fn admit<R: Borrow<Route>>(&mut self, routes: impl IntoIterator<Item = R>) -> bool {
        let before = self.left;
        let fits = routes.into_iter().all(|route| self.take_route(route.borrow()).is_some());
        let new_lists = std::mem::take(&mut self.new_lists);
        if fits {
            self.lists.extend(new_lists);
        } else {
            self.left = before;
        }
        fits
    }

    fn take(&mut self, bytes: usize) -> Option<()> {
        self.left = self.left.checked_sub(bytes)?;
        Some(())
    }

    /// Counts a rule that copies `copied` bytes, as does that of each `location` in its snippet.
    fn take_rule(&mut self, copied: usize, snippet: Footprint) -> Option<()> {
        self.take(snippet.total)?;
        self.take((RULE + copied).saturating_mul(snippet.levels.max(1)))
    }

    fn take_route(&mut self, route: &Route) -> Option<()> {
        let mut copied = self.per_rule + self.take_scope(&route.scope)?;
        for page in &route.error_pages {
            let statuses = page.statuses.len();
            self.take((RULE + self.per_page + size_of_page(page)).saturating_mul(statuses))?;
            copied += ITEM * statuses;
        }
        for choice in &route.choices {
            let conditions = estimate(&choice.conditions);
            for (_, action) in &choice.shares {
                self.take(conditions)?;
                self.take_rule(copied + size_of_action(action), footprint(&route.scope))?;
            }
        }
        Some(())
    }

    /// Counts the address lists of `scope`, and gives the bytes that each of its rules copies from
    /// its annotations and its other Policies.
    fn take_scope(&mut self, scope: &Scope) -> Option<usize> {
        let documents = self.documents;
        let (mut copied, mut list) = (scope.copied, Vec::new());
        let (mut ranges, mut tiers) = (0_usize, 0_usize);
        for name in &scope.policies {
            let object = ObjectRef::new(Kind::Policy, name);
            let document = documents.get(&object);
            self.used.insert(object);
            copied += ITEM + name.as_str().len() + document.map_or(0, |it| it.copied);
            match document.and_then(Document::policy) {
                Some(Policy::AccessControl(_, own)) => {
                    ranges += own.len();
                    list.push(name.clone());
                }
                Some(Policy::RateLimit(limit)) if limit.tier.is_some() => tiers += 1,
                _ => {}
            }
        }
        if !list.is_empty() && !self.lists.contains(&list) && self.new_lists.insert(list) {
            self.take(ranges.saturating_mul(size_of::<IpNet>()))?;
        }
        // Each tier of a rate limit has a step for each other tier.
        Some(copied + ITEM * tiers * tiers)
    }
}

fn footprint(scope: &Scope) -> Footprint {
    scope.snippet.as_ref().map(|it| it.footprint).unwrap_or_default()
}

/// What the rule for each status of `page` copies. A body without variables is shared.
fn size_of_page(page: &ErrorPage) -> usize {
    let body = match &*page.reply {
        Reply::Respond(_, body, _) if !body.is_constant() => Some(body),
        _ => None,
    };
    let size = |part: &Part| match part {
        Part::Text(text) => ITEM + text.len(),
        Part::Variable(_) => ITEM,
    };
    let texts = page.headers.iter().map(|(_, value)| value).chain(body);
    ITEM * page.headers.len() + texts.flat_map(Template::parts).map(size).sum::<usize>()
}

/// What a rule copies from the action's upstream, and what its `location` blocks inherit.
fn size_of_action(action: &Action) -> usize {
    let Action::Proxy(upstream, changes) = action else { return 0 };
    upstream.copied + changes.as_ref().map_or(0, |it| ITEM * (it.hidden.len() + it.passed.len()))
}
