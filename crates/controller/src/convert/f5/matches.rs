//! F5's paths and conditions as the matches of HTTPRoutes.
//!
//! F5 matches a prefix as text, so most paths become regular expressions. A route tries the longer
//! of two expressions first, so each is padded until it is longer than those that it must precede.

use std::cmp::Reverse;

use hawsepipe_routing::filters::Step;
use hawsepipe_routing::matching::{Case, Condition, Matcher, Pattern, Test};
use hawsepipe_routing::template::{Part, Variable};
use serde_json::{Value, json};

use crate::convert::Dialect;
use crate::convert::manifests::sparse;
use crate::convert::paths::{PathMatch, has_outer_alternative, is_literal};
use crate::frontend::f5::model::{Action, Choice, Route};
use crate::objects::ObjectRef;

const ANYTHING: &str = "(?s:.*)";

/// One choice of one route, and the requests that it takes.
pub(super) struct Entry<'a> {
    pub(super) owner: &'a ObjectRef,
    pub(super) route: &'a Route,
    pub(super) choice: &'a Choice,
    path: PathMatch,
    tests: Tests,
    /// The new path, with the groups of `path`; for a prefix match, the new prefix.
    pub(super) rewrite: Option<String>,
}

/// What a match asks beside its path.
#[derive(Clone, Default)]
struct Tests {
    method: Option<String>,
    headers: Vec<Value>,
    parameters: Vec<Value>,
}

impl Entry<'_> {
    pub(super) fn to_json(&self) -> Result<Value, String> {
        let Tests { method, headers, parameters } = &self.tests;
        let path = self.path.to_json()?;
        Ok(sparse(
            json!({"path": path, "method": method, "headers": headers, "queryParams": parameters}),
        ))
    }

    pub(super) fn is_prefix(&self) -> bool {
        matches!(self.path, PathMatch::Prefix(_))
    }

    /// Of two matches with equal paths, a route tries the one with the higher rank first.
    fn rank(&self) -> (bool, usize, usize) {
        (self.tests.method.is_some(), self.tests.headers.len(), self.tests.parameters.len())
    }

    /// Whether one request could match both.
    fn may_overlap(&self, later: &Self) -> bool {
        match (self.route.matcher.text(), later.route.matcher.text()) {
            (Some(own), Some(other)) => own.starts_with(other),
            _ => true,
        }
    }
}

/// The entries of `routes`, in the order in which F5 tries them.
pub(super) fn entries<'a>(
    routes: &[(&'a ObjectRef, &'a Route)],
    dialect: Dialect,
) -> Result<Vec<Entry<'a>>, String> {
    let mut entries = Vec::new();
    for (owner, route) in in_order(routes)? {
        for choice in &route.choices {
            let tests = tests(&choice.conditions).ok_or_else(|| {
                format!("a condition of its path {:?} is negated, repeated, or about something that a route cannot test", route.path)
            })?;
            let entry = |(path, rewrite)| Entry {
                owner,
                route,
                choice,
                path,
                tests: tests.clone(),
                rewrite,
            };
            entries.extend(paths(route, choice, dialect)?.into_iter().map(entry));
        }
    }
    let mut ranked = Vec::<Entry<'a>>::new();
    for mut entry in entries.into_iter().rev() {
        let is_kin = |later: &Entry<'_>| std::ptr::eq(later.route, entry.route);
        let is_outranked = ranked.iter().any(|it| is_kin(it) && it.rank() > entry.rank());
        let rivals = ranked
            .iter()
            .filter(|it| matches!(it.path, PathMatch::Regex(_)) && entry.may_overlap(it));
        let least =
            rivals.map(|it| it.path.text().len() + usize::from(!is_kin(it) || is_outranked)).max();
        match &mut entry.path {
            PathMatch::Regex(text) => {
                while Some(text.len()) < least {
                    text.push_str("(?:)");
                }
            }
            _ if is_outranked => {
                return Err(format!(
                    "a match of its path {:?} has fewer conditions than a later one, which a route would try first",
                    entry.route.path
                ));
            }
            _ => {}
        }
        ranked.push(entry);
    }
    ranked.reverse();
    Ok(ranked)
}

/// Exact paths, then the prefixes that beat expressions, then those, and last the other prefixes.
fn in_order<'a>(
    routes: &[(&'a ObjectRef, &'a Route)],
) -> Result<Vec<(&'a ObjectRef, &'a Route)>, String> {
    let matchers = || routes.iter().map(|(_, route)| &route.matcher);
    let has_patterns = matchers().any(|it| it.text().is_none());
    for matcher in matchers().filter(|_| has_patterns) {
        if let Matcher::FirmPrefix(firm) = matcher
            && matchers().any(|it| matches!(it, Matcher::Prefix(text) if text.starts_with(&**firm)))
        {
            return Err(format!(
                "it has a regular expression, and a plain prefix below ^~{firm}, which no order of matches can say"
            ));
        }
    }
    let mut ordered = routes.to_vec();
    ordered.sort_by_key(|(_, route)| match &route.matcher {
        Matcher::Exact(_) => (0, Reverse(0)),
        Matcher::FirmPrefix(text) if has_patterns => (1, Reverse(text.len())),
        Matcher::Pattern(_) | Matcher::Named(_) => (2, Reverse(0)),
        Matcher::Prefix(text) | Matcher::FirmPrefix(text) => (3, Reverse(text.len())),
    });
    Ok(ordered)
}

/// The matches of a choice, each with its rewrite.
fn paths(
    route: &Route,
    choice: &Choice,
    dialect: Dialect,
) -> Result<Vec<(PathMatch, Option<String>)>, String> {
    let step = match choice.shares.first() {
        Some((_, Action::Proxy(_, Some(changes)))) => changes.rewrite.as_ref(),
        _ => None,
    };
    let (text, unfit) = (route.path.to_string(), || {
        format!("the rewrite of its path {:?} does not fit a route", route.path)
    });
    let (is_prefix_step, new) = match step {
        None => (false, None),
        Some(Step::SetPrefix(prefixes)) => (true, Some(prefixes.1.clone())),
        Some(Step::Rewrite(_, target, _)) if target.query.is_none() && target.keeps_query => {
            (false, Some(target.path.text().ok_or_else(unfit)?))
        }
        Some(_) => return Err(unfit()),
    };
    let is_portable = dialect == Dialect::Portable;
    Ok(match (&route.matcher, step) {
        (Matcher::Pattern(_), Some(_)) if is_portable => return Err(unfit()),
        (Matcher::Pattern(own), Some(Step::Rewrite(rewriting, ..))) => {
            // F5 rewrites only the requests that match at the start and with case.
            let (narrow, wide) = (whole(rewriting), whole(own));
            let rest = (wide != narrow).then_some((PathMatch::Regex(wide), None));
            [(PathMatch::Regex(narrow), new)].into_iter().chain(rest).collect()
        }
        (Matcher::Pattern(own), _) => vec![(PathMatch::Regex(whole(own)), None)],
        (_, Some(Step::Rewrite(..)))
            if is_portable
                || !is_literal(&text)
                || new.as_ref().is_some_and(|it| it.contains('$')) =>
        {
            return Err(unfit());
        }
        (Matcher::Exact(_), _) => vec![(PathMatch::Exact(text), new)],
        _ if is_portable => vec![(PathMatch::Prefix(text), new)],
        (Matcher::Prefix(_), None) if text == "/" && route.choices.len() == 1 => {
            vec![(PathMatch::Prefix(text), None)]
        }
        _ => {
            let new = new.map(|new| if is_prefix_step { new + "$1" } else { new });
            vec![(PathMatch::Regex(format!("(?s){}(.*)", Pattern::quote(&text))), new)]
        }
    })
}

/// The expression that matches a whole text if `pattern` matches anywhere in it.
fn whole(pattern: &Pattern) -> String {
    let (text, flag) =
        (pattern.as_str(), if pattern.case() == Case::Ignored { "(?i)" } else { "" });
    if has_outer_alternative(text) {
        return format!("{flag}(?s:.*?)(?:{text}){ANYTHING}");
    }
    let start = if text.starts_with('^') { "" } else { "(?s:.*?)" };
    let body = text.trim_start_matches('^');
    match body.strip_suffix(r"\z").filter(|it| !it.ends_with('\\')) {
        Some(body) => format!("{flag}{start}{body}"),
        None => format!("{flag}{start}{body}{ANYTHING}"),
    }
}

/// The expression of the one value, in any case, that passes `check`.
fn only_value(check: &Test) -> Option<String> {
    match check {
        Test::Equals(text) => Some(Pattern::quote(&text.text().filter(|it| !it.is_empty())?)),
        Test::Matches(pattern) if pattern.case() == Case::Ignored => {
            let body = pattern.as_str().strip_prefix('^')?.strip_suffix(r"\z")?;
            (!body.contains(['*', '+', '?', '[', '(', '{', '|'])).then(|| body.to_owned())
        }
        _ => None,
    }
}

fn tests(conditions: &[Condition]) -> Option<Tests> {
    let mut tests = Tests::default();
    for Condition { variable, test: check, negated } in conditions {
        let value = || match check {
            Test::Equals(text) if let [Part::Text(text)] = text.parts() => {
                (!text.is_empty()).then(|| ("Exact", text.to_string()))
            }
            Test::Matches(pattern) => Some(("RegularExpression", whole(pattern))),
            _ => None,
        };
        let (list, name, (kind, value)) = match variable {
            _ if *negated => return None,
            Variable::Header(name) => (&mut tests.headers, name.as_str(), value()?),
            Variable::Parameter(name) => (&mut tests.parameters, &**name, value()?),
            Variable::Cookie(name) => {
                let pattern = format!("(?:.*; *)?(?i:{name}={})(?:;.*)?", only_value(check)?);
                (&mut tests.headers, "cookie", ("RegularExpression", pattern))
            }
            Variable::Method if tests.method.is_none() => {
                let known = ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH"];
                tests.method = Some(only_value(check)?.to_ascii_uppercase())
                    .filter(|it| known.contains(&&**it));
                tests.method.as_ref()?;
                continue;
            }
            _ => return None,
        };
        // Of two tests of one name, a route has only the first.
        if list.iter().any(|it| it.get("name").is_some_and(|it| it == name)) {
            return None;
        }
        list.push(json!({"name": name, "type": kind, "value": value}));
    }
    Some(tests)
}
