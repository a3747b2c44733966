//! Checking that the callback and logout paths of an OIDC guard lead to a rule that has it.

use std::sync::Arc;

use hawsepipe_routing::credentials::OidcGuard;
use hawsepipe_routing::filters::Guard;
use hawsepipe_routing::matching::{Condition, PathType, SearchBudget, Test};
use hawsepipe_routing::template::{Part, Variable};

use super::Match;
use crate::finding::Findings;
use crate::frontend::ingress::features::credentials::login_paths;

/// Reports each such path that none of a route's `matches` leads to a guard for the same client.
pub(super) fn check(matches: &[Match], findings: &mut Findings) {
    let (mut seen, budget) = (foldhash::HashSet::default(), SearchBudget::default());
    for guard in matches.iter().filter_map(oidc).filter(|it| seen.insert(Arc::as_ptr(it))) {
        for (field, path) in login_paths(guard) {
            let answers = |other: &Arc<OidcGuard>| {
                other.client_id == guard.client_id && login_paths(other).contains(&(field, path))
            };
            if !matches.iter().any(|it| oidc(it).is_some_and(answers) && takes(it, path, &budget)) {
                let cause = "is matched by no rule of this route that has the OIDC guard";
                let consequence = "it works only if another route with the same guard matches it";
                findings.warn(field, path, cause, consequence);
            }
        }
    }
}

fn oidc(found: &Match) -> Option<&Arc<OidcGuard>> {
    found.rule.guards().find_map(|it| if let Guard::Oidc(guard) = it { Some(guard) } else { None })
}

/// Whether it takes every GET of `path`.
fn takes(found: &Match, path: &str, budget: &SearchBudget) -> bool {
    let is_get = |it: &Condition| match (&it.variable, &it.test) {
        (Variable::Method, Test::Equals(method)) => {
            matches!(method.parts(), [Part::Text(name)] if &**name == "GET")
        }
        _ => false,
    };
    found.rule.conditions.iter().all(is_get)
        && match (&found.pattern, found.kind) {
            (Some(pattern), _) => pattern.is_match(path.as_bytes(), budget) == Ok(true),
            (None, PathType::Exact) => *found.path == *path,
            (None, PathType::Prefix) => path
                .strip_prefix(found.path.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
        }
}
