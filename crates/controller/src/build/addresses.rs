//! From the source-range annotations to the rules of a route.

use hawsepipe_routing::addresses::{AddressRules, AddressSet, Verdict};

use crate::declared::Annotations;

/// The deny list comes first, and an allow list ends by denying everyone else.
pub(super) fn rules(annotations: &Annotations) -> AddressRules {
    let allowed = annotations.allowlist_source_range.as_ref();
    let mut rules = Vec::new();
    if let Some(denied) = &annotations.denylist_source_range {
        rules.push((Verdict::Deny, Some(AddressSet::new(denied))));
    }
    if let Some(allowed) = allowed.or(annotations.whitelist_source_range.as_ref()) {
        rules.extend([(Verdict::Allow, Some(AddressSet::new(allowed))), (Verdict::Deny, None)]);
    }
    AddressRules(rules)
}
