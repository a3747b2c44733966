//! Merging the paths of a host's Ingresses into routes.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::backend::Balance;
use hawsepipe_routing::matching::{BadPattern, Case, PathType, Pattern, SearchBudget, TooCostly};
use hawsepipe_routing::table::{Location, Rule};

use super::host::Context;
use super::lower::Lowering;
use super::names::Alias;
use super::prepare::{MAX_PATH, MAX_PATTERNS, Prepared, PreparedPath, VersionState, path_pattern};
use super::route::{self, Route};
use super::snippets::{MAX_EXPANDED, scripted};
use super::uses::fallback_owner;
use crate::finding::{Cause, Findings};
use crate::objects::{Kind, Name, ServicePortRef};
use crate::{Finding, SafeDefault};

/// The most comparisons of an open path with a guarded one, on one regex host.
const MAX_COMPARISONS: usize = 1_000_000;
/// The comparisons of this many open paths may together take the CPU time that one request has for
/// regular expressions.
const PATHS_PER_BUDGET: usize = 100;
const BELOW_GUARD: &str =
    "lies below a guarded path, so it is matched as written and not as a regular expression";

/// An Ingress path that is served on the host, since no older Ingress has the same one.
pub(crate) struct Claim<'a> {
    pub(crate) owner: &'a Prepared,
    pub(crate) path: &'a PreparedPath,
    pub(crate) route: Route,
    /// `route`, lowered to the table's form.
    pub(crate) rule: Arc<Rule>,
    /// On a regex host, it matches only what it would on any other host.
    is_as_written: bool,
}

impl Claim<'_> {
    /// Whether another path's route can use this one's split, which saves memory. A snippet, a
    /// cookie's path or a canary's counters would make the two differ.
    fn has_split_of(&self, owner: &Prepared, path: &PreparedPath, route: &Route) -> bool {
        let is_plain = |it: &Route| {
            it.directives.is_none()
                && it.canary.is_none()
                && !matches!(it.primary.balance, Balance::Sticky(_))
        };
        std::ptr::eq(self.owner, owner)
            && self.path.backend == path.backend
            && is_plain(&self.route)
            && is_plain(route)
    }

    /// The pattern for what starts with the path's text and then `ending`, in any letter case.
    fn as_text(&self, ending: &str) -> Result<Pattern, BadPattern> {
        let mut text = format!("{}{ending}", self.path.text);
        // Quoting may double the length, and a pattern that is too long would lose the guard.
        if self.rule.is_guarded {
            text.truncate(text.floor_char_boundary(MAX_PATH / 2 - 1));
        }
        path_pattern(&Pattern::quote(&text))
    }
}

pub(crate) struct HostBuilder<'a, 'c> {
    pub(crate) name: &'a str,
    pub(crate) members: &'a [&'a Prepared],
    pub(crate) context: &'a mut Context<'c>,
    pub(crate) aliases: Vec<&'a Alias>,
    pub(crate) has_certificate: bool,
    /// The Ingress whose `server-snippet` applies.
    pub(crate) snippet_owner: Option<&'a Prepared>,
    pub(crate) lowering: Lowering<'a>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) reported: foldhash::HashSet<Finding>,
}

impl<'a> HostBuilder<'a, '_> {
    pub(crate) fn locations(&mut self) -> Arc<[Location]> {
        let with_snippet = self.members.iter().filter(|member| member.snippets.host.is_some());
        for (loser, owner) in with_snippet.skip(1).zip(self.snippet_owner.into_iter().cycle()) {
            let cause = format!("on host {:?} yields to that of {}", self.name, owner.ingress.name);
            self.warn(loser, |findings| findings.ignore("server-snippet", "", cause));
        }
        let Some(level) = self.lowering.host_level.filter(|level| !level.locations.is_empty())
        else {
            return Arc::default();
        };
        // The annotation's locations may name only its namespace's backends, and the setting's any.
        let own = self.snippet_owner.and_then(|it| {
            Some((it.snippets.host.as_ref()?.as_deref()?, Some(it.ingress.name.namespace())))
        });
        // That holds only while no Ingress here can set a variable of the settings, which might name it.
        let global = &self.context.config.snippets;
        let is_global =
            |name: &String| global.declared.contains(name) || global.declarations.knows(name);
        let meddler = self.members.iter().find(|it| it.snippets.declared.iter().any(is_global));
        let of_settings = global
            .host
            .as_ref()
            .map(|level| (level, meddler.map(|it| it.ingress.name.namespace())));
        let mut routes = Vec::new();
        for (written, namespace) in own.into_iter().chain(of_settings) {
            let parent =
                scripted::outside_ingresses(self.context, namespace, written.names_backend);
            routes.extend(scripted::locations(&written.locations, level, &parent));
        }
        self.lowering.locations(&routes)
    }

    /// Reports the `server-alias` names that are ignored because `first`, an older Ingress of the
    /// host, has aliases too.
    pub(crate) fn report_overruled_aliases(&mut self, first: Option<&Prepared>) {
        let Some(first) = first else { return };
        let kept: foldhash::HashSet<_> = first.aliases.iter().map(|alias| &alias.text).collect();
        for member in self.members {
            if let Some(lost) = member.aliases.iter().find(|alias| !kept.contains(&alias.text)) {
                let cause =
                    format!("on host {:?} yields to that of {}", self.name, first.ingress.name);
                self.warn(member, |findings| findings.ignore("server-alias", &lost.text, cause));
            }
        }
    }

    /// Assigns each pair of path and type to the oldest Ingress that has it. If that Ingress lists
    /// the pair twice, the first wins.
    pub(crate) fn claims(&mut self) -> Vec<Claim<'a>> {
        let mut owners = HashMap::<_, &Name>::default();
        let mut claims = Vec::<Claim<'_>>::new();
        for &owner in self.members {
            for path in owner.paths_of(self.name) {
                let is_taken = owners.contains_key(&(&path.text, path.kind));
                if owner.state == VersionState::Placeholder
                    && (is_taken || self.is_still_served(path))
                {
                    continue;
                }
                if let Some(first) = owners.get(&(&path.text, path.kind)) {
                    let cause = Cause::PathTaken { host: self.name.into(), by: (*first).clone() };
                    self.warn(owner, |findings| findings.ignore("path", &path.text, cause));
                } else {
                    owners.insert((&path.text, path.kind), &owner.ingress.name);
                    let mut route = self.route(Some(owner), &path.text, Some(&path.backend), true);
                    route.origin.is_exact = path.kind == PathType::Exact;
                    route.rewrites = owner.rewrites(&path.text, path.kind);
                    if route.rewrites || owner.use_regex {
                        route.pattern = path.pattern().clone().ok();
                    }
                    // `rewrite-target` searches anywhere in a path that a snippet has changed.
                    if route.rewrites
                        && route.directives.as_ref().is_some_and(|it| it.has_rewrite())
                    {
                        route.pattern = Pattern::new(&path.text, Case::Ignored).ok();
                    }
                    let mut rule = self.lowering.rule(&route);
                    if let Some(last) =
                        claims.last().filter(|it| it.has_split_of(owner, path, &route))
                    {
                        rule.backends = Arc::clone(&last.rule.backends);
                    }
                    let rule = Arc::new(rule);
                    claims.push(Claim { owner, path, route, rule, is_as_written: false });
                }
            }
        }
        claims
    }

    /// Whether a path of a rejected version falls under a Prefix path of the same Ingress's last
    /// accepted version. That version has the same guards, so the path need not be closed.
    fn is_still_served(&self, path: &PreparedPath) -> bool {
        let [accepted, placeholder] = self.members else { return false };
        let covers = |wider: &PreparedPath| {
            let rest = path.text.strip_prefix(wider.text.trim_end_matches('/'));
            wider.kind == PathType::Prefix && rest.is_some_and(|rest| rest.starts_with('/'))
        };
        accepted.ingress.name == placeholder.ingress.name
            && accepted.paths_of(self.name).iter().take(100).any(covers)
    }

    /// The route of the paths that nothing matches.
    pub(crate) fn fallback(&mut self) -> Route {
        let owner = fallback_owner(self.name, self.members);
        let mut route = self.route(
            owner,
            &"/".into(),
            owner.and_then(|owner| owner.ingress.default_service()),
            false,
        );
        route.rewrites = owner.is_some_and(|owner| owner.rewrites("/", PathType::Prefix));
        if self.name.is_empty() {
            route.policy = Arc::new(route.policy.without_redirects(&self.context.config.globals));
        }
        route
    }

    /// The paths of a regex host, in the order in which ingress-nginx tries them.
    pub(crate) fn patterns(&mut self, mut claims: Vec<Claim<'a>>) -> Vec<(Pattern, Arc<Rule>)> {
        self.keep_open_paths_from_guards(&mut claims);
        claims.sort_by_key(|claim| Reverse((claim.path.text.len(), &*claim.path.text)));
        let mut patterns = Vec::new();
        for same_text in claims.chunk_by(|a, b| a.path.text == b.path.text) {
            for claim in same_text {
                let Claim { owner, path, rule, .. } = claim;
                if path.is_beyond_limit {
                    let cause = format!(
                        "has more than {MAX_PATTERNS} paths with special characters, which host \
                         {:?} would read as regular expressions",
                        self.name
                    );
                    self.warn(owner, |findings| {
                        findings.warn("spec", "", cause, "the further ones are matched as text");
                    });
                }
                // If an Exact path has the same text, a Prefix path that did not ask for regular
                // expressions matches only what is below it.
                let yields = same_text.len() > 1
                    && path.kind == PathType::Prefix
                    && !owner.wants_regex(&path.text)
                    && !path.text.ends_with('/');
                let slash = if yields { "/" } else { "" };
                let pattern = if claim.is_as_written {
                    as_written(path, yields)
                } else if yields {
                    path_pattern(&format!("{}/", path.expression()))
                } else {
                    path.pattern().clone()
                };
                // The path is read as a regular expression only because of another Ingress, so an
                // invalid one is matched as text. Dropping it would give its requests to a wider
                // route, which may be less guarded.
                let pattern = pattern.or_else(|fault| {
                    let cause = Cause::NotARegex(fault.to_string());
                    self.warn(owner, |findings| {
                        findings.warn("path", &path.text, cause, "it is matched as text");
                    });
                    claim.as_text(slash)
                });
                patterns.extend(pattern.map(|pattern| (pattern, Arc::clone(rule))));
            }
        }
        patterns
    }

    /// Marks the open paths that must be matched as written. As a pattern, the open path
    /// `/admin/health` would also take `/admin/healthy` and `/ADMIN/HEALTH` from a guarded `/admin`,
    /// although its owner asked for no pattern.
    ///
    /// A path that cannot be checked within the limits is marked too. `claims` has the oldest
    /// Ingress's paths first, so those are the first to be checked.
    fn keep_open_paths_from_guards(&mut self, claims: &mut [Claim<'a>]) {
        let guarded: Vec<_> = claims
            .iter()
            .filter(|it| it.rule.is_guarded)
            .filter_map(|it| it.path.pattern().clone().or_else(|_| it.as_text("")).ok())
            .collect();
        let Some(most_checked) = MAX_COMPARISONS.checked_div(guarded.len()) else { return };
        let open = claims.iter_mut().filter(|it| {
            !it.rule.is_guarded && !it.owner.wants_regex(&it.path.text) && &*it.path.text != "/"
        });
        let mut budget = SearchBudget::default();
        for (position, claim) in open.enumerate() {
            if position.is_multiple_of(PATHS_PER_BUDGET) {
                budget = SearchBudget::default();
            }
            let (owner, path) = (claim.owner, claim.path);
            let found = if position < most_checked {
                let matches = |wider: &Pattern| wider.is_match(path.text.as_bytes(), &budget);
                guarded.iter().map(matches).find(|outcome| *outcome != Ok(false))
            } else {
                Some(Err(TooCostly))
            };
            let Some(outcome) = found else { continue };
            claim.is_as_written = true;
            if outcome.is_ok() {
                self.report(owner, SafeDefault::PathConfusion, |findings| {
                    findings.note("path", &path.text, BELOW_GUARD);
                });
            } else {
                let cause = format!(
                    "has paths that are too costly to compare with the guarded ones of host {:?}",
                    self.name
                );
                let consequence = "they are matched as written and not as regular expressions";
                self.warn(owner, |findings| findings.warn("spec", "", cause, consequence));
            }
        }
    }

    pub(super) fn route(
        &mut self,
        owner: Option<&Prepared>,
        path: &Arc<str>,
        backend: Option<&ServicePortRef>,
        is_written: bool,
    ) -> Route {
        let mut route = route::build(self.context, self.name, owner, path, backend, is_written);
        if let Some(owner) = owner {
            self.share_guards(&mut route, owner);
        }
        let is_set = |name: &String| {
            self.snippet_owner.is_some_and(|owner| owner.snippets.declared.contains(name))
                || self.aliases.iter().flat_map(|alias| alias.groups()).any(|group| group == name)
        };
        if let Some(owner) = owner
            && let Some((_, fault)) = owner.snippets.needed.iter().find(|(name, _)| !is_set(name))
        {
            self.warn(owner, |findings| {
                findings.close("configuration-snippet", &fault.directive, fault);
            });
            route.policy = route.policy.closed();
        }
        // The host's snippet may hold a guard, so a route that cannot have it is closed.
        if let Some((owner, other)) = owner.zip(self.snippet_owner)
            && !owner.snippets.can_inherit_from(&other.snippets)
        {
            let cause = format!(
                "of {} on host {:?} amounts to more than {} MiB for the paths of this Ingress",
                other.ingress.name,
                self.name,
                MAX_EXPANDED >> 20
            );
            self.warn(owner, |findings| findings.close("server-snippet", "", cause));
            route.policy = route.policy.closed();
            // An error page or a redirect to sign in would copy the snippet's response directives.
            route.error_pages = None;
            Arc::make_mut(&mut route.policy).access.sign_in = None;
            return route;
        }
        let own = owner.and_then(|owner| owner.snippets.route.as_deref());
        let config = self.context.config;
        if let Some(owner) = owner
            && own.into_iter().chain(&config.snippets.route).any(|level| level.names_backend)
        {
            route.directory =
                Some(self.context.backends.directory(Some(owner.ingress.name.namespace())));
        }
        scripted::apply(&mut route, own, self.lowering.host_level, config);
        route
    }

    pub(crate) fn report(
        &mut self,
        about: &Prepared,
        rule: SafeDefault,
        add: impl FnOnce(&mut Findings),
    ) {
        self.warn(about, |findings| findings.by_rule(rule, add));
    }

    /// Adds findings about an Ingress, each only once however many routes cause it. Versions that
    /// are not served are skipped, since their rejection is already reported.
    pub(crate) fn warn(&mut self, about: &Prepared, add: impl FnOnce(&mut Findings)) {
        let mut findings = Findings::about(Kind::Ingress, &about.ingress.name);
        add(&mut findings);
        let found =
            findings.into_list().into_iter().filter(|_| about.state == VersionState::Served);
        self.findings.extend(found.filter(|finding| self.reported.insert(finding.clone())));
    }
}

/// The pattern that matches what `path` does on a host without regular expressions. With
/// `is_only_below`, a Prefix path does not match itself.
fn as_written(path: &PreparedPath, is_only_below: bool) -> Result<Pattern, BadPattern> {
    let ending = match path.kind {
        PathType::Exact => r"\z",
        PathType::Prefix if path.text.ends_with('/') => "",
        PathType::Prefix if is_only_below => "/",
        PathType::Prefix => r"(?:/|\z)",
    };
    Pattern::new(&format!("^{}{ending}", Pattern::quote(&path.text)), Case::Matters)
}
