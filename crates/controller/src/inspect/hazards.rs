//! Hazards: configuration that is served as written but probably not as intended. Only an audit
//! looks for them, since they depend on endpoints, or on more work than a build should do.

use std::collections::BTreeSet;
use std::sync::Arc;

use hawsepipe_routing::matching::{PathType, Pattern, SearchBudget};
use hawsepipe_routing::table::{MatchKind, Matcher, RuleMatch, VirtualHost};

use crate::finding::{Cause, Findings};
use crate::frontend::endpoints::NoEndpoints;
use crate::frontend::ingress::Builder;
use crate::frontend::ingress::prepare::{Prepared, PreparedPath};
use crate::frontend::ingress::review::odd_paths;
use crate::objects::{Ingress, Kind};
use crate::{Finding, SafeDefault};

impl Builder {
    pub(crate) fn hazards(&self, knows_endpoints: bool) -> Vec<Finding> {
        let is_strict =
            self.config.as_ref().is_some_and(|config| config.values.strict_validate_path_type);
        let mut all = Vec::new();
        for entry in self.ingresses.values() {
            let mut findings = Findings::about(Kind::Ingress, &entry.latest.name);
            foreign_annotations(&entry.latest, &mut findings);
            for (path, kind) in odd_paths(&entry.latest).filter(|_| is_strict) {
                let consequence = "it is served, but the webhook refuses to change this Ingress";
                findings.warn("path", path, Cause::PathType(kind), consequence);
            }
            if let Some(prepared) = &entry.served {
                costly_patterns(prepared, &mut findings);
                self.services(prepared, knows_endpoints, &mut findings);
                self.idle_locations(prepared, &mut findings);
                for path in prepared.paths.iter().filter(|_| prepared.canary.is_none()) {
                    if let Some(built) = self.hosts.get(&path.host) {
                        let members = self.uses.of_host(&path.host);
                        neighbours(prepared, path, &built.host, &members, &mut findings);
                    }
                }
            }
            all.extend(findings.into_list());
        }
        all
    }

    /// Reports each `location` of a `server-snippet` that an Ingress path shadows, as it would in
    /// nginx. Such a location may have been meant to block that path.
    fn idle_locations(&self, prepared: &Prepared, findings: &mut Findings) {
        let key = format!("{}/server-snippet", self.options.annotations_prefix);
        let ingress = &prepared.ingress;
        let rules = ingress.rules.iter().filter(|_| ingress.annotation(&key).is_some());
        let names: BTreeSet<_> = rules.map(|rule| &rule.host).collect();
        for host in names.into_iter().filter_map(|name| Some(&self.hosts.get(name)?.host)) {
            for location in host.locations.iter() {
                let (Matcher::Prefix(text) | Matcher::FirmPrefix(text)) = &location.matcher else {
                    continue;
                };
                if let Ok(RuleMatch { rule: winner, .. }) =
                    host.find(text.as_bytes(), &SearchBudget::default(), |_| Ok(true))
                    && !winner.adds_slash()
                    && host.match_kind(winner) != MatchKind::Location
                {
                    let (host, by) = (Arc::clone(&host.name), Arc::clone(&winner.origin.path));
                    findings.warn(
                        "server-snippet",
                        &format!("location {text}"),
                        Cause::ShadowedLocation { host, by },
                        "",
                    );
                }
            }
        }
    }

    fn services(&self, prepared: &Prepared, knows_endpoints: bool, findings: &mut Findings) {
        let targets = prepared.paths.iter().map(|path| &path.backend);
        for target in targets.chain(prepared.ingress.default_service()) {
            let cause = match self.backends.no_endpoints(target) {
                Some(NoEndpoints::Endpoints) if knows_endpoints => Cause::NoReadyEndpoint,
                Some(NoEndpoints::LocalAddress) => {
                    let cause = "is an ExternalName for a loopback, link-local or metadata address";
                    findings.by_rule(SafeDefault::LocalTarget, |findings| {
                        findings.warn(
                            "service",
                            target.service.name(),
                            cause,
                            "it has no endpoints",
                        );
                    });
                    continue;
                }
                Some(NoEndpoints::Disabled) => Cause::ExternalNameDisabled,
                _ => continue,
            };
            let outcome = if prepared.canary.is_some() {
                "the canary gets no requests"
            } else {
                "its routes answer 503"
            };
            findings.warn("service", target.service.name(), cause, outcome);
        }
    }
}

fn foreign_annotations(ingress: &Ingress, findings: &mut Findings) {
    let is_foreign =
        |key: &str| ["nginx.org/", "nginx.com/"].iter().any(|start| key.starts_with(start));
    for (key, value) in ingress.annotations.iter().filter(|(key, _)| is_foreign(key)) {
        findings.ignore(key, value, Cause::ForF5);
    }
}

/// Tries each regular expression on a long run of one letter, which triggers the usual kinds of
/// catastrophic backtracking.
fn costly_patterns(prepared: &Prepared, findings: &mut Findings) {
    let paths = prepared.paths.iter().filter(|path| prepared.wants_regex(&path.text));
    let paths = paths.filter_map(|path| Some(("path", &path.text, path.pattern().as_ref().ok()?)));
    let aliases =
        prepared.aliases.iter().filter_map(|it| Some(("server-alias", &it.text, it.pattern()?)));
    for (field, text, pattern) in paths.chain(aliases) {
        let start = Pattern::literal_start(pattern.as_str().trim_start_matches('^'));
        if pattern
            .is_match(format!("{start}{}!", "a".repeat(60)).as_bytes(), &SearchBudget::default())
            .is_err()
        {
            let consequence =
                "those requests get 500, or go to another namespace's route that matches";
            findings.by_rule(SafeDefault::CostlyPattern, |findings| {
                findings.warn(
                    field,
                    text,
                    "is a regular expression that backtracks too much on some requests",
                    consequence,
                );
            });
        }
    }
}

/// Reports a path that other routes of its host turn into a regular expression, or shadow.
fn neighbours(
    owner: &Prepared,
    path: &PreparedPath,
    host: &VirtualHost,
    members: &[&Prepared],
    findings: &mut Findings,
) {
    let is_root = &*path.text == "/" && path.kind == PathType::Prefix;
    let is_written_as_one = path.text.contains(['(', '*', '$', '[']);
    if host.paths.are_patterns() && !owner.wants_regex(&path.text) && !is_root && !is_written_as_one
    {
        let asks = |member: &&&Prepared| {
            member.wants_regex("/")
                || member.paths_of(&path.host).iter().any(|it| member.wants_regex(&it.text))
        };
        let askers = members.iter().filter(asks);
        if let Some(asker) = askers.map(|asker| &asker.ingress.name).min() {
            let cause = Cause::ReadAsRegex { asker: asker.clone(), host: Arc::clone(&path.host) };
            findings.warn(
                "path",
                &path.text,
                cause,
                "it matches in any letter case and with any ending",
            );
        }
    }
    // The check for shadowing uses the path as a sample request, so it needs a literal path.
    if !path.text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte)) {
        return;
    }
    let winner = |sample: &str| {
        let found = host.find(sample.as_bytes(), &SearchBudget::default(), |_| Ok(true)).ok()?;
        Some(&found.rule.origin).filter(|origin| origin.path != path.text)
    };
    let below = format!("{}/~", path.text.trim_end_matches('/'));
    if let Some(origin) =
        winner(&path.text).filter(|_| path.kind == PathType::Exact || winner(&below).is_some())
    {
        let cause =
            Cause::ShadowedPath { host: Arc::clone(&path.host), by: Arc::clone(&origin.path) };
        findings.warn("path", &path.text, cause, "");
    }
}
