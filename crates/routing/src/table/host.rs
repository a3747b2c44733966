//! Virtual hosts, and choosing the rule of a request within one.

use std::sync::Arc;

use super::{ErrorRedirect, Location, Matcher, Rank, Rule, Settings, Sources, locations};
use crate::filters::{Filter, Reply, ResponseFilters};
use crate::matching::{
    Condition, HostMatch, Hosts, Paths, Pattern, SearchBudget, TooCostly, all_hold, normal_path,
};
use crate::tls::ClientAuth;

/// The virtual hosts of a listener.
pub type Router = Hosts<Arc<VirtualHost>>;

impl HostMatch<'_, Arc<VirtualHost>> {
    /// Fails if the request must not go to the host that was found.
    ///
    /// A host pattern that is too costly to evaluate counts as a miss, so that other tenants are
    /// still served. That is an error only if the host found instead has rules from the same
    /// namespace as a guarded rule of a skipped host, since the request could then bypass the
    /// guards.
    pub fn check_guards(&self) -> Result<(), TooCostly> {
        if self.given_up.is_empty() {
            return Ok(());
        }
        let skipped = self.given_up.iter().flat_map(|host| {
            host.paths.all().filter(|rule| host.client_auth.is_some() || rule.is_guarded)
        });
        let guarded: foldhash::HashSet<_> = skipped.map(|rule| &rule.origin.namespace).collect();
        let is_exposed =
            self.host.declared_rules().any(|rule| guarded.contains(&rule.origin.namespace));
        if is_exposed { Err(TooCostly) } else { Ok(()) }
    }
}

/// The rules that share a name. A request holds its host, never the whole table.
#[derive(Debug)]
pub struct VirtualHost {
    /// The name as it was declared, or [`VirtualHost::CATCH_ALL`].
    pub name: Arc<str>,
    /// What is done to a request before its rule is chosen, in order.
    pub filters: Box<[Filter]>,
    /// The filters that run instead of `filters` after a backend's internal redirect.
    pub after_internal_redirect: Box<[Filter]>,
    /// Its rules, by path.
    pub paths: Paths<Arc<Rule>>,
    /// The same rules under their [folded](normal_path::fold) paths. Present only if a guarded rule
    /// shares its backend with another rule, since a lenient backend could confuse their paths.
    pub folded_paths: Option<Box<Paths<Arc<Rule>>>>,
    /// Rules that compete with those in `paths`, in the order of nginx's `location` blocks.
    pub locations: Arc<[Location]>,
    /// What is done to a response that is made before a rule is chosen.
    pub response: Arc<ResponseFilters>,
    /// The client certificate check (mTLS) for all its rules.
    pub client_auth: Option<Arc<ClientAuth>>,
    /// The settings that this host was built under.
    pub settings: Arc<Settings>,
    /// The configuration behind what happens before a rule is chosen.
    pub sources: Sources,
    /// Where errors lead that its script gives before a rule is chosen.
    pub error_redirects: Arc<[ErrorRedirect]>,
    /// The limits on a request's head. They cannot exceed the listener's.
    pub head_limits: HeadLimits,
    /// The host whose rules get the requests that none of its own matches, in place of its fallback.
    pub wider: Option<Arc<Self>>,
    /// The group of names that it belongs to, if its listener has such groups.
    pub scope: Option<Scope>,
}

/// A group of a listener's host names that are isolated from its other names. A TLS connection
/// that was made for a name of one group carries no requests for another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scope {
    /// The name or wildcard that covers the group; empty for all other names.
    pub hostname: Arc<str>,
    /// The port at which clients reach the group.
    pub port: u16,
}

/// The rule of a request.
#[derive(Debug, Clone, Copy)]
pub struct RuleMatch<'a> {
    /// The rule.
    pub rule: &'a Arc<Rule>,
    /// If it is a location with a pattern, that pattern, whose groups become `$1` and so on.
    pub pattern: Option<&'a Pattern>,
}

impl VirtualHost {
    /// The name of the host that serves all unknown names.
    pub const CATCH_ALL: &str = "_";

    /// The rule of a normalised path. `holds` evaluates a condition on the request.
    pub fn find(
        &self,
        path: &[u8],
        budget: &SearchBudget,
        holds: impl Fn(&Condition) -> Result<bool, TooCostly>,
    ) -> Result<RuleMatch<'_>, TooCostly> {
        let mut given_up = Vec::new();
        let own = self.paths.find(
            path,
            budget,
            |rule| all_hold(&rule.conditions, &holds),
            &mut given_up,
        )?;
        if given_up.iter().any(|costly| !costly.may_yield(path, own)) {
            return Err(TooCostly);
        }
        if let Some(wider) = self.wider.as_ref().filter(|_| Arc::ptr_eq(own, self.paths.fallback()))
        {
            return wider.find(path, budget, holds);
        }
        let by_path = RuleMatch { rule: own, pattern: None };
        if self.locations.is_empty() && own.locations.is_empty() {
            return Ok(by_path);
        }
        let stem = own.origin.path.trim_end_matches('/');
        let rank = if self.paths.are_patterns() || self.match_kind(own) == MatchKind::Regex {
            Rank::Pattern
        } else if own.origin.is_exact || stem.as_bytes() == path {
            Rank::Exact
        } else {
            Rank::Prefix(stem.len() + 1)
        };
        let winner = locations::search(&self.locations, Some((own, rank)), path, budget)?;
        Ok(winner
            .map_or(by_path, |winner| RuleMatch { rule: winner.rule, pattern: winner.pattern }))
    }

    /// The guarded rule that `path` would bypass if the backend of `chosen` read it leniently, such
    /// as the rule of `/admin` for `/Admin` or `/admin;x`.
    pub fn lookalike(
        &self,
        path: &[u8],
        budget: &SearchBudget,
        chosen: &Rule,
        holds: impl Fn(&Condition) -> Result<bool, TooCostly>,
    ) -> Result<Option<&Arc<Rule>>, TooCostly> {
        if self.with_wider().all(|host| host.folded_paths.is_none()) {
            return Ok(None);
        }
        for host in self.with_wider() {
            let found = host.own_lookalike(path, budget, chosen, &holds)?;
            if found.is_some() || host.wider.is_none() || host.position(chosen).is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn own_lookalike(
        &self,
        path: &[u8],
        budget: &SearchBudget,
        chosen: &Rule,
        holds: impl Fn(&Condition) -> Result<bool, TooCostly>,
    ) -> Result<Option<&Arc<Rule>>, TooCostly> {
        let Some(paths) = self.folded_paths.as_ref().filter(|_| !chosen.adds_slash()) else {
            return Ok(None);
        };
        let folded = normal_path::fold(path);
        let mut given_up = Vec::new();
        let other = paths.find(
            &folded,
            budget,
            |rule| all_hold(&rule.conditions, &holds),
            &mut given_up,
        )?;
        let is_bypassed = |other: &Rule| {
            let (theirs, own) = (&other.origin, &chosen.origin);
            // A resource's patterns come before all prefixes, however little of the path they fix.
            let fixed = if own.resource.is_some() {
                Pattern::literal_start(own.path.trim_start_matches('^'))
            } else {
                &own.path
            };
            other.is_guarded
                && (&theirs.namespace, &theirs.service) == (&own.namespace, &own.service)
                && (theirs.guard_source() != own.guard_source()
                    || (other.is_unusable() && !chosen.is_unusable()))
                && (theirs.path.len(), theirs.is_exact) > (fixed.len(), own.is_exact)
        };
        if given_up.iter().any(|costly| is_bypassed(costly)) {
            return Err(TooCostly);
        }
        Ok(is_bypassed(other).then_some(other))
    }

    /// Whether `rule` is matched by one of the host's regex paths, whose capture groups then
    /// replace any earlier ones.
    pub fn finds_by_pattern(&self, rule: &Arc<Rule>) -> bool {
        self.paths.are_patterns() && !locations::contain(&self.locations, rule)
    }

    /// The location with this name, which starts with `@`.
    pub fn named_location(&self, name: &[u8]) -> Option<&Arc<Rule>> {
        let is_it =
            |it: &&Location| matches!(&it.matcher, Matcher::Named(own) if own.as_bytes() == name);
        self.locations.iter().find(is_it).map(|location| &location.rule)
    }

    /// This host, and each that its requests may fall through to.
    pub fn with_wider(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |host| host.wider.as_deref())
    }

    fn position(&self, rule: &Rule) -> Option<usize> {
        self.paths.rules().iter().position(|own| std::ptr::eq(Arc::as_ptr(own), rule))
    }

    /// How one of its rules, or of a wider host's, is matched.
    pub fn match_kind(&self, rule: &Rule) -> MatchKind {
        let is_fallback = |host: &Self| std::ptr::eq(Arc::as_ptr(host.paths.fallback()), rule);
        match self.with_wider().find_map(|host| Some(host.paths.is_pattern(host.position(rule)?))) {
            None if self.with_wider().any(is_fallback) => MatchKind::Fallback,
            None => MatchKind::Location,
            Some(true) => MatchKind::Regex,
            Some(false) if rule.origin.is_exact => MatchKind::Exact,
            Some(false) => MatchKind::Prefix,
        }
    }

    /// A host like this one that has other rules, and no wider host.
    #[must_use]
    pub fn with_paths(&self, paths: Paths<Arc<Rule>>) -> Self {
        Self {
            name: Arc::clone(&self.name),
            filters: self.filters.clone(),
            after_internal_redirect: self.after_internal_redirect.clone(),
            paths,
            folded_paths: None,
            locations: Arc::clone(&self.locations),
            response: Arc::clone(&self.response),
            client_auth: self.client_auth.clone(),
            settings: Arc::clone(&self.settings),
            sources: Arc::clone(&self.sources),
            error_redirects: Arc::clone(&self.error_redirects),
            head_limits: self.head_limits,
            wider: None,
            scope: self.scope.clone(),
        }
    }

    /// The rules for which some object names a Service, each once.
    pub fn declared_rules(&self) -> impl Iterator<Item = &Rule> {
        let (rules, fallback) = (self.paths.rules(), self.paths.fallback());
        let has_root = rules.iter().any(|rule| &*rule.origin.path == "/" && !rule.origin.is_exact);
        let fallback = Some(fallback).filter(|rule| !rule.origin.service.is_empty() && !has_root);
        rules.iter().filter(|rule| !rule.adds_slash()).chain(fallback).map(|rule| &**rule)
    }

    /// Whether every request for `rule` is refused, because it or this host is closed.
    pub fn closes(&self, rule: &Rule) -> bool {
        let refuses_all = |filter: &Filter| matches!(filter, Filter::Reply(conditions, reply) if conditions.is_empty() && matches!(**reply, Reply::Refuse(..)));
        rule.is_closed() || self.filters.iter().any(refuses_all)
    }

    /// Whether this host serves all unknown names.
    pub fn is_catch_all(&self) -> bool {
        &*self.name == Self::CATCH_ALL
    }
}

/// How a rule is matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MatchKind {
    /// By its whole path.
    Exact,
    /// By a prefix of whole segments.
    Prefix,
    /// By a regular expression.
    Regex,
    /// As a [`Location`].
    Location,
    /// It takes what no other rule does.
    Fallback,
}

impl MatchKind {
    /// Its name in `explain` and on the status page.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "Exact",
            Self::Prefix => "Prefix",
            Self::Regex => "regex",
            Self::Location => "location",
            Self::Fallback => "fallback",
        }
    }
}

/// The limits on the size of a request's head.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HeadLimits {
    /// The longest request line or header line.
    pub max_line: usize,
    /// The largest head.
    pub max_head: usize,
}
