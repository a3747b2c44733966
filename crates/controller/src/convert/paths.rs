//! A host's rules in the table, each with the Gateway API match that takes the same paths.

use std::sync::Arc;

use foldhash::HashSet;
use hawsepipe_routing::matching::{Case, PathType, Pattern, normal_path};
use hawsepipe_routing::table::{Rule, VirtualHost};
use serde_json::{Value, json};

use super::is_solver;
use crate::frontend::ingress::prepare::Prepared;
use crate::frontend::ingress::uses::fallback_owner;
use crate::objects::ServicePortRef;

/// The longest path that the CRDs admit.
const MAX_LENGTH: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum PathMatch {
    Exact(String),
    Prefix(String),
    Regex(String),
}

/// One rule of a host.
pub(super) struct Entry<'a> {
    pub(super) path: PathMatch,
    pub(super) rule: &'a Rule,
    /// The Ingress whose annotations apply; none for the catch-all's fallback.
    pub(super) owner: Option<&'a Prepared>,
    /// `None` for the default backend.
    pub(super) backend: Option<&'a ServicePortRef>,
    pub(super) is_fallback: bool,
}

impl PathMatch {
    pub(super) fn text(&self) -> &str {
        let (Self::Exact(text) | Self::Prefix(text) | Self::Regex(text)) = self;
        text
    }

    pub(super) fn to_json(&self) -> Result<Value, String> {
        let (kind, value) = match self {
            Self::Exact(text) => ("Exact", encoded(text)?),
            Self::Prefix(text) => ("PathPrefix", encoded(text)?),
            Self::Regex(text) => ("RegularExpression", text.clone()),
        };
        if value.len() > MAX_LENGTH {
            return Err(format!(
                "a path is longer than the {MAX_LENGTH} bytes that a route admits"
            ));
        }
        Ok(json!({"type": kind, "value": value}))
    }
}

impl Entry<'_> {
    /// The `rewrite-target` that applies to it.
    pub(super) fn rewrite(&self) -> Option<&str> {
        let origin = &self.rule.origin;
        let kind = if origin.is_exact { PathType::Exact } else { PathType::Prefix };
        self.owner.filter(|it| it.rewrites(&origin.path, kind))?.rewrite_target.as_deref()
    }
}

/// The rules of `host`, which is built from `members`. Of two that could tie, the winner comes first.
pub(super) fn entries<'a>(
    name: &str,
    host: &'a VirtualHost,
    members: &[&'a Prepared],
) -> Result<Vec<Entry<'a>>, String> {
    let rules = host.paths.rules();
    let paths = if host.paths.are_patterns() { of_patterns(host)? } else { of_plain(rules) };
    let mut entries = Vec::new();
    for (rule, path) in rules.iter().zip(paths) {
        let origin = &rule.origin;
        let is_owner = |it: &&Prepared| {
            (it.ingress.name.namespace(), it.ingress.name.name())
                == (&*origin.namespace, &*origin.name)
        };
        let owner = members.iter().copied().find(is_owner).filter(|it| !is_solver(&it.ingress));
        let Some((path, owner)) = path.zip(owner) else { continue };
        let mut written = owner.paths_of(name).iter();
        let written = written
            .find(|it| it.text == origin.path && (it.kind == PathType::Exact) == origin.is_exact);
        entries.push(Entry {
            path,
            rule,
            owner: Some(owner),
            backend: written.map(|it| &it.backend),
            is_fallback: false,
        });
    }
    let rule = host.paths.fallback();
    if !rules.iter().any(|it| Arc::ptr_eq(it, rule)) {
        let owner = fallback_owner(name, members);
        let backend = owner.and_then(|it| it.ingress.default_service());
        entries.push(Entry {
            path: PathMatch::Prefix("/".into()),
            rule,
            owner,
            backend,
            is_fallback: true,
        });
    }
    Ok(entries)
}

/// To Gateway API, the prefixes `/a` and `/a/` are one. To an Ingress, the latter does not take `/a`,
/// and leaves only that to the former. `None` is a rule that gets no request.
fn of_plain(rules: &[Arc<Rule>]) -> Vec<Option<PathMatch>> {
    let declared = rules.iter().filter(|it| !it.adds_slash());
    let taken: HashSet<_> = declared.map(|it| (&*it.origin.path, it.origin.is_exact)).collect();
    let path = |rule: &Arc<Rule>| {
        let text = &*rule.origin.path;
        let stem = text.strip_suffix('/').filter(|stem| !stem.is_empty());
        match stem {
            Some(stem) if rule.adds_slash() => Some(PathMatch::Exact(stem.into())),
            _ if rule.origin.is_exact => Some(PathMatch::Exact(text.into())),
            None if taken.contains(&(&format!("{text}/"), false)) => {
                (!taken.contains(&(text, true))).then(|| PathMatch::Exact(text.into()))
            }
            _ => Some(PathMatch::Prefix(text.into())),
        }
    };
    rules.iter().map(path).collect()
}

/// An Ingress's pattern matches the start of a path, and a route's the whole.
fn of_patterns(host: &VirtualHost) -> Result<Vec<Option<PathMatch>>, String> {
    let (mut paths, mut least) = (Vec::new(), 0_usize);
    for pattern in host.paths.listed_patterns().iter().rev() {
        let body = pattern.as_str().strip_prefix('^').unwrap_or(pattern.as_str());
        if has_outer_alternative(body) {
            return Err(format!(
                "the path {body:?} has a | outside parentheses, so a part of it matches anywhere"
            ));
        }
        // A snippet's `location` competes differently with a prefix than with a pattern.
        if body == "/" && paths.is_empty() && host.locations.is_empty() {
            paths.push(Some(PathMatch::Prefix("/".into())));
            continue;
        }
        let flag = if pattern.case() == Case::Ignored { "(?i)" } else { "" };
        let mut text = format!("{flag}{body}(?s:.*)");
        // Longer patterns are tried first, so each must be longer than those that it precedes. A tie
        // would go to the older route, and the ages are not known before the routes are applied.
        text.push_str(&"$".repeat(least.saturating_sub(text.len())));
        least = text.len() + 1;
        paths.push(Some(PathMatch::Regex(text)));
    }
    paths.reverse();
    Ok(paths)
}

pub(super) fn has_outer_alternative(pattern: &str) -> bool {
    let (mut depth, mut in_class, mut characters) = (0_usize, false, pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '[' | ']' => in_class = character == '[',
            _ if in_class => {}
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            '|' if depth == 0 => return true,
            _ => {}
        }
    }
    false
}

/// Whether a pattern matches only its own text. A dot is taken to mean itself.
pub(super) fn is_literal(text: &str) -> bool {
    Pattern::literal_start(text) == text
}

/// A decoded path, in the characters that the CRDs admit.
pub(super) fn encoded(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-/._~!$&'()*+,;=:@".contains(&byte);
    let piece =
        |byte: u8| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    let encoded: String = text.bytes().map(piece).collect();
    if normal_path::normalise(encoded.as_bytes()).is_ok_and(|normal| *normal == *text.as_bytes()) {
        Ok(encoded)
    } else {
        Err(format!(
            "the path {text:?} has an empty, . or .. segment, which a route does not admit"
        ))
    }
}
