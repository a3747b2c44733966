//! The names of hosts: their own, their `www.` twins and their aliases.

mod index;

use std::sync::Arc;

use hawsepipe_routing::matching::{HostPattern, Pattern};

pub(crate) use self::index::{Names, twin_of, with_or_without_www};
use crate::finding::Findings;
use crate::nginx::host_patterns;

/// The longest alias that is not a regular expression: `*.` and the longest name in DNS.
const MAX_ALIAS: usize = 2 + 253;

/// One item of `server-alias`.
#[derive(Debug, Clone)]
pub(crate) struct Alias {
    pub(crate) text: Arc<str>,
    name: HostPattern,
}

impl Alias {
    /// Whether the alias can match names in any domain, as `www.*` or a regular expression can.
    pub(crate) fn is_open_ended(&self) -> bool {
        is_open_ended(&self.name)
    }

    /// The narrowest name or wildcard that covers all that it matches.
    pub(crate) fn reach(&self) -> String {
        match &self.name {
            HostPattern::Exact(name) => name.to_string(),
            HostPattern::Under(domain) | HostPattern::OneLabelUnder(domain) => {
                format!("*.{domain}")
            }
            HostPattern::Starting(_) | HostPattern::Matching(_) => String::new(),
        }
    }

    pub(crate) fn pattern(&self) -> Option<&Pattern> {
        self.name.pattern()
    }

    /// The names of its pattern's groups, which are variables.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        self.pattern().into_iter().flat_map(Pattern::group_names).map(|(_, name)| &**name)
    }
}

pub(crate) fn aliases(items: &[String], findings: &mut Findings) -> Box<[Alias]> {
    let mut aliases = Vec::new();
    for item in items {
        if item.len() > MAX_ALIAS && !item.starts_with('~') {
            findings.ignore("server-alias", item, "is longer than a host name can be");
            continue;
        }
        match host_patterns(item) {
            Ok(all) => aliases.extend(all.into_iter().map(|(text, name)| Alias { text, name })),
            Err(fault) => findings.reject(
                "server-alias",
                item,
                format!("is not a regular expression: {fault}"),
            ),
        }
    }
    aliases.into()
}

fn is_open_ended(name: &HostPattern) -> bool {
    matches!(name, HostPattern::Starting(_) | HostPattern::Matching(_))
}
