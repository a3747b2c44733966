//! Host names and wildcards. `*.example.com` covers any number of labels before that domain, and the
//! empty name covers everything.

use std::borrow::Cow;
use std::iter;

/// `name`, and then each wider name that covers it.
pub(crate) fn covering(name: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let bare = name.strip_prefix("*.").unwrap_or(name);
    let domains = bare.match_indices('.').filter_map(|(at, _)| bare.get(at..));
    let wildcards = domains.map(|domain| format!("*{domain}").into());
    iter::once(name.into()).chain(wildcards).chain((!name.is_empty()).then_some("".into()))
}

/// Whether every host of `name` is one of `wider`.
pub(crate) fn covers(wider: &str, name: &str) -> bool {
    wider.is_empty()
        || wider == name
        || wider.strip_prefix('*').is_some_and(|end| name.ends_with(end))
}

/// The hosts that two names have in common, which are those of the narrower one.
pub(crate) fn intersection<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    [(one, other), (other, one)].into_iter().find(|(a, b)| covers(a, b)).map(|(_, name)| name)
}

/// Whether `name` stands for more than one host.
pub(crate) fn is_wide(name: &str) -> bool {
    name.is_empty() || name.starts_with("*.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_several_labels_but_not_its_domain() {
        assert_eq!(
            covering("a.b.test").collect::<Vec<_>>(),
            ["a.b.test", "*.b.test", "*.test", ""]
        );
        assert_eq!(covering("*.b.test").collect::<Vec<_>>(), ["*.b.test", "*.test", ""]);
        assert_eq!(intersection("*.test", "a.b.test"), Some("a.b.test"));
        assert_eq!(intersection("*.b.test", "*.test"), Some("*.b.test"));
        assert_eq!(intersection("*.b.test", "b.test"), None);
        assert_eq!(intersection("*.b.test", "ab.test"), None);
    }
}
