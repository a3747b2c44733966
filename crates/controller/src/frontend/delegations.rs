//! The setting `hostname-delegations`: host names that only some namespaces may serve.

use std::collections::BTreeMap;
use std::sync::Arc;

use hawsepipe_routing::matching::{Case, Condition, Pattern, Test};
use hawsepipe_routing::template::Variable;

use super::hostnames::{covering, covers, is_wide};
use crate::finding::Findings;
use crate::objects::{Ingress, IngressRule, TlsItem, Version};

/// What a finding says of a name that an object may not use.
pub(crate) const NOT_DELEGATED: &str =
    "is delegated to other namespaces by the setting hostname-delegations";

/// The namespaces of each delegated name or wildcard. The narrowest that covers a host decides.
#[derive(Debug, Default)]
pub(crate) struct Delegations(BTreeMap<String, Vec<String>>);

impl Delegations {
    pub(crate) fn of(entries: &[(String, Vec<String>)]) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (name, namespaces) in entries {
            all.entry(name.clone()).or_default().extend_from_slice(namespaces);
        }
        Self(all)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The domains of the delegated wildcards.
    pub(crate) fn domains(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|name| name.strip_prefix("*."))
    }

    /// Whether `namespace` may have `name`, which may be a wildcard.
    pub(crate) fn permits(&self, name: &str, namespace: &str) -> bool {
        self.0.is_empty()
            || covering(name)
                .find_map(|wider| self.0.get(&*wider))
                .is_none_or(|owners| are_among(&[namespace], owners))
    }

    /// The names within the wildcard `name` that are not for all of `namespaces`.
    pub(crate) fn foreign_within(
        &self,
        name: &str,
        namespaces: &[&str],
    ) -> impl Iterator<Item = &str> {
        let candidates = self.0.iter().take_while(move |_| is_wide(name));
        let foreign = candidates.filter(move |(narrower, owners)| {
            covers(name, narrower) && !are_among(namespaces, owners)
        });
        foreign.map(|(narrower, _)| &**narrower)
    }

    /// The condition that a request's host, which `name` covers, is delegated to a list that lacks
    /// one of `namespaces`. `None` if `name` covers no such host.
    pub(crate) fn is_foreign(&self, name: &str, namespaces: &[&str]) -> Option<Condition> {
        let as_pattern = |name: &str| match name.strip_prefix('*') {
            Some(end) => format!(".+{}", Pattern::quote(end)),
            None => Pattern::quote(name),
        };

        // A narrower entry may give the namespaces some of a foreign wildcard's names.
        let without_own = |foreign: &str| {
            let own = self.0.iter().filter(|(narrower, owners)| {
                covers(foreign, narrower) && are_among(namespaces, owners)
            });
            let exceptions = own.map(|(own, _)| format!("(?!{}$)", as_pattern(own)));
            exceptions.chain([as_pattern(foreign)]).collect::<String>()
        };
        let names: Vec<_> = self.foreign_within(name, namespaces).map(without_own).collect();
        let pattern = || Pattern::new(&format!("^(?:{})$", names.join("|")), Case::Matters);
        // If the names are too many for a pattern, every host counts as foreign.
        (!names.is_empty())
            .then(|| Condition::new(Variable::Host, pattern().map_or(Test::Exists, Test::Matches)))
    }

    /// `ingress` without the rules and TLS hosts that its namespace may not have.
    pub(crate) fn restrict(&self, ingress: &Arc<Ingress>, findings: &mut Findings) -> Arc<Ingress> {
        let is_own = |host: &str| self.permits(host, ingress.name.namespace());
        let of_tls = ingress.tls.iter().flat_map(|item| &item.hosts).map(|host| &**host);
        let mut foreign: Vec<_> =
            ingress.rules.iter().map(|rule| &*rule.host).chain(of_tls).collect();
        foreign.retain(|host| !is_own(host));
        if foreign.is_empty() {
            return Arc::clone(ingress);
        }
        foreign.sort_unstable();
        foreign.dedup();
        for host in foreign {
            findings.ignore("host", host, NOT_DELEGATED);
        }
        let rules: Box<[IngressRule]> =
            ingress.rules.iter().filter(|it| is_own(&it.host)).cloned().collect();
        let own_tls = |item: &TlsItem| TlsItem {
            hosts: item.hosts.iter().filter(|host| is_own(host)).cloned().collect(),
            secret: item.secret.clone(),
        };
        Arc::new(Ingress {
            uid: ingress.uid.clone(),
            version: Version(ingress.version.0.clone()),
            created: ingress.created,
            class: ingress.class.clone(),
            // Without rules, a default backend would take all unknown hosts.
            default_backend: ingress.default_backend.clone().filter(|_| !rules.is_empty()),
            rules,
            tls: ingress.tls.iter().map(own_tls).collect(),
            ..Ingress::bare(ingress.name.clone(), ingress.annotations.clone())
        })
    }
}

fn are_among(namespaces: &[&str], owners: &[String]) -> bool {
    namespaces.iter().all(|it| owners.iter().any(|owner| owner == it))
}
