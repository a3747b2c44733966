//! What remains in service of an Ingress whose latest version is rejected.
//!
//! An unguarded one just keeps its last accepted version. A guarded one must not leave its paths to
//! a less guarded route, so a *placeholder* holds its hosts, aliases and paths, and answers 503.

use std::sync::Arc;

use hawsepipe_routing::matching::{Case, PathType, Pattern};

use super::config::Config;
use super::features::tls;
use super::prepare::{
    self, MAX_PARTS, MAX_PATH, MAX_PATTERNS, Prepared, VersionState, path_pattern,
};
use super::{guards, parse};
use crate::declared::syntax::{Bool, Checks, Syntax};
use crate::declared::{Annotations, Declared};
use crate::finding::Findings;
use crate::frontend::reading::{Reading, Reads};
use crate::objects::{
    Ingress, IngressRule, Kind, Objects, Path, PortRef, ServicePortRef, Status, Version,
};
use crate::{Finding, Options, SafeDefault, Severity, nginx};

/// The placeholder of a rejected Ingress, the objects that it read, and the finding that reports
/// it.
pub(crate) struct Placeholder {
    pub(crate) prepared: Prepared,
    pub(crate) reads: Reads,
    pub(crate) findings: Vec<Finding>,
}

/// The placeholder of `latest`, if that is guarded. `accepted`, its last accepted version, is
/// withdrawn if it asks for other guards.
pub(crate) fn close(
    latest: &Ingress,
    accepted: Option<&mut Prepared>,
    objects: &Objects,
    config: &Config,
    options: &Options,
    serial: u64,
) -> Option<Placeholder> {
    let asked = guards::asked_by(latest, options);
    let truth = |name| options.annotation(latest, name).map(|text| Bool::parse(text, Checks::On));
    // A canary needs no placeholder, since its requests go through its primary's guards.
    if truth("canary") == Some(Ok(true)) || (asked.is_empty() && !guards::hold_for_all(config)) {
        return None;
    }
    let mut consequence =
        "the paths of this version answer 503, and no other route gets their requests";
    let (is_new, mut is_unserved) = (accepted.is_none(), accepted.is_none());
    match accepted {
        Some(accepted)
            if !asked.is_empty() && guards::asked_by(&accepted.ingress, options) != asked =>
        {
            withdraw(accepted);
            is_unserved = true;
        }
        Some(_) => {
            consequence = "the last accepted version is served, and paths that it lacks answer 503";
        }
        None => {}
    }
    let mut findings = Findings::about(Kind::Ingress, &latest.name);
    findings.by_rule(SafeDefault::RejectedGuard, |findings| {
        let cause = asked.first().map_or("is guarded by the settings", |_| "is a guard");
        let field = asked.first().map_or("spec", |(name, _)| name);
        let cause = format!("{cause}, and the Ingress is rejected");
        findings.add(Severity::Closed, field, "", cause, consequence);
    });

    let is_written =
        |name| options.annotation(latest, name).is_some_and(|it| !it.trim().is_empty());
    let use_regex = is_written("rewrite-target")
        || (is_written("use-regex") && truth("use-regex") != Some(Ok(false)));
    let annotations = Annotations {
        use_regex,
        server_alias: aliases(latest, config, options),
        ..config.defaults.clone()
    };
    let snippet = options.annotation(latest, "server-snippet").filter(|_| is_unserved);
    let locations = snippet.map(nginx::location_paths).unwrap_or_default();
    let ingress = Arc::new(servable(latest, &locations, use_regex, options));
    let mut reading = Reading::of(Kind::Ingress, &latest.name, objects);
    let mut prepared =
        prepare::assemble(&ingress, annotations, None, config, options, &mut reading, serial);
    prepared.state = VersionState::Placeholder;
    prepared.policy = prepared.policy.closed();
    // Other Ingresses of its hosts may rely on its mTLS. An accepted version keeps that up itself.
    if is_new && is_written("auth-tls-secret") {
        let written = parse::read(latest, config, options, &mut reading.findings);
        prepared.host_overrides.client_auth =
            tls::client_auth(&written, &config.values, &mut reading).filter(Result::is_ok);
    }
    Some(Placeholder { prepared, reads: reading.reads, findings: findings.into_list() })
}

/// Removes the paths of an accepted version. Its host-wide checks, such as mTLS, stay, since other
/// Ingresses of those hosts may rely on them.
fn withdraw(accepted: &mut Prepared) {
    accepted.state = VersionState::Withdrawn;
    accepted.paths = Box::default();
    accepted.policy = accepted.policy.closed();
}

/// The items of `server-alias` that can be read. Where the operator forbids the annotation, only
/// whole names count, which the Ingress could claim by a rule anyway.
fn aliases(ingress: &Ingress, config: &Config, options: &Options) -> Vec<String> {
    let is_allowed = Annotations::spec("server-alias")
        .is_some_and(|spec| spec.risk <= config.values.annotations_risk_level);
    let mut patterns = 0;
    let is_kept = |item: &&str| match item.strip_prefix('~') {
        _ if !is_allowed => !item.contains(['~', '*']) && !item.starts_with('.'),
        Some(pattern) => {
            patterns += 1;
            patterns <= MAX_PATTERNS && Pattern::new(pattern, Case::Ignored).is_ok()
        }
        None => true,
    };
    let items = options.annotation(ingress, "server-alias").unwrap_or_default().split(',');
    let snippet = options
        .annotation(ingress, "server-snippet")
        .filter(|_| config.values.allow_snippet_annotations);
    let names = snippet.map(nginx::server_names).unwrap_or_default();
    let items = items
        .chain(names.iter().map(String::as_str))
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .filter(is_kept);
    items.take(MAX_PARTS / prepare::host_count(ingress)).map(str::to_owned).collect()
}

/// The Ingress without its annotations, and with each path in the nearest form that can be matched.
/// `locations` are further paths for each of its hosts.
fn servable(
    ingress: &Ingress,
    locations: &[(String, PathType)],
    use_regex: bool,
    options: &Options,
) -> Ingress {
    let mut patterns = 0;
    let mut path = |path: &Path| {
        let text = format!("/{}", path.text.strip_prefix('/').unwrap_or(&path.text));
        let mut text = text.get(..text.floor_char_boundary(MAX_PATH)).unwrap_or_default();
        if use_regex && !Pattern::is_plain(text) {
            patterns += 1;
            if patterns > MAX_PATTERNS {
                text = text
                    .split(|c: char| !Pattern::is_plain(c.encode_utf8(&mut [0; 4])))
                    .next()
                    .unwrap_or("/");
            } else if path_pattern(text).is_err() {
                text = Pattern::literal_start(text);
            }
        }
        Path {
            text: if text.is_empty() { "/" } else { text }.into(),
            kind: Ok(path.kind.clone().unwrap_or(PathType::Prefix)),
            strict_type: None,
            backend: path.backend.clone(),
        }
    };
    // A path needs a Service, although that of a closed one is never asked.
    let mut services =
        ingress.rules.iter().flat_map(|rule| &rule.paths).filter_map(|it| it.backend.clone());
    let backend = services
        .next()
        .unwrap_or(ServicePortRef { service: ingress.name.clone(), port: PortRef::First });
    let locations =
        locations.iter().take(MAX_PARTS / ingress.rules.len().max(1)).map(|(text, kind)| Path {
            text: text.as_str().into(),
            kind: Ok(*kind),
            strict_type: None,
            backend: Some(backend.clone()),
        });
    let locations: Vec<_> = locations.collect();
    let rules =
        ingress.rules.iter().filter(|rule| prepare::is_host(&rule.host)).map(|rule| IngressRule {
            host: Arc::clone(&rule.host),
            paths: rule.paths.iter().chain(&locations).map(&mut path).collect(),
        });
    let rules: Box<[_]> = rules.collect();
    // Without rules, a default backend would stand for the whole catch-all.
    let may_default = !rules.is_empty() || (ingress.rules.is_empty() && !options.disable_catch_all);
    Ingress {
        name: ingress.name.clone(),
        uid: ingress.uid.clone(),
        version: Version::default(),
        status: Status::default(),
        created: ingress.created,
        class: None,
        is_acme_solver: false,
        annotations: Box::default(),
        default_backend: ingress.default_backend.clone().filter(|_| may_default),
        rules,
        tls: ingress.tls.iter().take(MAX_PARTS / prepare::host_count(ingress)).cloned().collect(),
    }
}
