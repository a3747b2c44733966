//! From the annotations of a canary Ingress to the way in which it splits its primary's traffic.

use std::sync::Arc;

use hawsepipe_routing::backend::{IfEmpty, Split, Upstream, Weighted};
use hawsepipe_routing::matching::{Case, Condition, Pattern, Test};
use hawsepipe_routing::template::Variable;
use http::HeaderName;

use crate::declared::Annotations;
use crate::finding::Findings;

/// The positions of the two backends in a split.
const PRIMARY: usize = 0;
const CANARY: usize = 1;

/// Which requests go to a canary. The header takes precedence, then the cookie, then the weight.
#[derive(Debug)]
pub(crate) struct CanaryRules {
    pub(crate) header: Option<HeaderName>,
    /// `canary-by-header-value`, and else `canary-by-header-pattern`, as they are written.
    pub(crate) header_value: Option<String>,
    pub(crate) header_pattern: Option<String>,
    pub(crate) cookie: Option<String>,
    /// The canary's share is `weight / total`.
    pub(crate) weight: u64,
    pub(crate) total: u64,
    overrides: Arc<[(Condition, usize)]>,
}

impl CanaryRules {
    pub(crate) fn of(annotations: &Annotations, findings: &mut Findings) -> Self {
        let header = annotations.canary_by_header.as_ref().and_then(|name| {
            // nginx reads the header through a variable, in which `_` stands for `-`.
            let parsed = HeaderName::try_from(name.replace('_', "-"));
            parsed
                .map_err(|_| findings.ignore("canary-by-header", name, "is not a header name"))
                .ok()
        });
        let header_value = header.as_ref().and(annotations.canary_by_header_value.clone());
        let mut header_pattern = None;
        let mut overrides = Vec::new();
        if let Some(variable) = header.clone().map(Variable::Header) {
            match (&header_value, &annotations.canary_by_header_pattern) {
                (Some(value), _) => overrides.push((Condition::equals(variable, value), CANARY)),
                (None, None) => overrides.extend(always_or_never(&variable)),
                (None, Some(text)) => {
                    let (check, position) = by_pattern(text, findings);
                    header_pattern = (position == CANARY).then(|| text.clone());
                    overrides.push((Condition::new(variable, check), position));
                }
            }
        }
        if let Some(name) = &annotations.canary_by_cookie {
            overrides.extend(always_or_never(&Variable::Cookie(name.as_str().into())));
        }
        Self {
            header,
            header_value,
            header_pattern,
            cookie: annotations.canary_by_cookie.clone(),
            weight: annotations.canary_weight.max(0).unsigned_abs(),
            total: annotations.canary_weight_total.max(100).unsigned_abs(),
            overrides: overrides.into(),
        }
    }

    /// The split between `primary` and `canary`. `if_empty` applies while the primary has no
    /// endpoints.
    pub(crate) fn split(&self, primary: Upstream, if_empty: IfEmpty, canary: Upstream) -> Split {
        let weight = self.weight.min(self.total);
        let backends = [
            Weighted::new(self.total - weight, primary, if_empty),
            Weighted::new(weight, canary, IfEmpty::Sibling(PRIMARY)),
        ];
        Split {
            backends: backends.into(),
            overrides: Arc::clone(&self.overrides),
            ..Split::default()
        }
    }
}

fn always_or_never(variable: &Variable) -> [(Condition, usize); 2] {
    [("always", CANARY), ("never", PRIMARY)]
        .map(|(word, position)| (Condition::equals(variable.clone(), word), position))
}

fn by_pattern(text: &str, findings: &mut Findings) -> (Test, usize) {
    match Pattern::new(text, Case::Matters) {
        Ok(pattern) => (Test::Matches(pattern), CANARY),
        Err(fault) => {
            let cause = format!("is not a regular expression: {fault}");
            findings.warn(
                "canary-by-header-pattern",
                text,
                cause,
                "requests with the header go to the primary",
            );
            (Test::Exists, PRIMARY)
        }
    }
}
