//! The rules that give a request to a route's canary.

use std::sync::Arc;

use http::{HeaderMap, HeaderName};

use crate::{Pattern, Upstream, fields};

/// A second backend of a route.
#[derive(Debug)]
pub struct Canary {
    /// Where the canary's requests go.
    pub upstream: Upstream,
    /// Which requests those are.
    pub rules: Arc<Rules>,
}

/// Which requests go to a canary. The header is asked first, then the cookie, then chance.
#[derive(Debug)]
pub struct Rules {
    /// A request header that can decide.
    pub header: Option<(HeaderName, HeaderRule)>,
    /// A cookie that decides if it is `always` or `never`.
    pub cookie: Option<Box<str>>,
    /// The canary's share of the rest is `weight / total`.
    pub weight: u64,
    /// See `weight`; never zero.
    pub total: u64,
}

/// What a header must hold to decide.
#[derive(Debug)]
pub enum HeaderRule {
    /// `always` means canary and `never` primary.
    AlwaysOrNever,
    /// This very value means canary.
    Equals(Box<str>),
    /// A match means canary.
    Matches(Pattern),
    /// Any value means primary: the pattern did not compile.
    Primary,
}

impl Rules {
    /// Whether the canary gets this request. `draw(n)` is a random number below `n`.
    pub fn choose_canary(&self, headers: &HeaderMap, draw: impl FnOnce(u64) -> u64) -> bool {
        self.by_header(headers)
            .or_else(|| always_or_never(fields::cookie(headers, self.cookie.as_deref()?)?))
            .unwrap_or_else(|| draw(self.total) < self.weight)
    }

    fn by_header(&self, headers: &HeaderMap) -> Option<bool> {
        let (name, rule) = self.header.as_ref()?;
        let value = fields::joined(headers, name)?;
        match rule {
            HeaderRule::AlwaysOrNever => always_or_never(&value),
            HeaderRule::Equals(wanted) => (*value == *wanted.as_bytes()).then_some(true),
            HeaderRule::Matches(pattern) => {
                pattern.is_match(&value).map_or(Some(false), |found| found.then_some(true))
            }
            HeaderRule::Primary => Some(false),
        }
    }
}

fn always_or_never(value: &[u8]) -> Option<bool> {
    match value {
        b"always" => Some(true),
        b"never" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_weight_of_total_draws_go_to_the_canary() {
        for (weight, total, expected) in [(0, 100, 0), (25, 100, 25), (1, 1000, 1), (150, 100, 100)]
        {
            let rules = Rules { header: None, cookie: None, weight, total };
            let chosen = (0..total).filter(|&n| rules.choose_canary(&HeaderMap::new(), |_| n));
            assert_eq!(chosen.count(), expected);
        }
    }
}
