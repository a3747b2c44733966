//! Serving the hosts of another front end on a port of the Ingresses.
//!
//! A host belongs to one side as a whole, and the Ingresses have it for as long as any of them names
//! it. So a host moves, or moves back, in one swap of the table.

use std::sync::Arc;

use hawsepipe_routing::matching::{HostPattern, Hosts, NameOrder, PathType, Paths};
use hawsepipe_routing::table::{ListenerId, Router, Rule, TlsServer, TlsServers, VirtualHost};

/// Another front end's hosts for one listener of the Ingresses.
#[derive(Debug, Clone)]
pub(crate) struct Guest {
    pub(crate) listener: ListenerId,
    pub(crate) router: Router,
    pub(crate) servers: Hosts<TlsServer>,
    /// Its catch-all has rules, and is to serve unless that of the Ingresses has some too.
    pub(crate) has_catch_all: bool,
}

impl Guest {
    /// Adds its hosts to a listener's indexes. `challenged` are the Ingresses' hosts that only answer
    /// ACME challenges. They keep just those paths, or each renewal would take a host down.
    pub(super) fn join(
        &self,
        router: &mut Router,
        mut tls: Option<&mut TlsServers>,
        challenged: &[Arc<str>],
    ) {
        let takes_catch_all =
            self.has_catch_all && router.catch_all().declared_rules().next().is_none();
        for name in challenged {
            let own = self.router.listed(name).or(takes_catch_all.then(|| self.router.catch_all()));
            let Some(own) = own else { continue };
            let exact = || HostPattern::Exact(Arc::clone(name));
            // A challenge comes over plain HTTP.
            if let Some(tls) = &mut tls {
                tls.servers.set(exact(), NameOrder::default(), None);
                router.set(exact(), NameOrder::default(), None);
            } else {
                let host = with_challenges(own, router.find(name).host);
                router.set(exact(), NameOrder::default(), Some(Arc::new(host)));
            }
        }
        router.adopt(self.router.clone());
        if takes_catch_all {
            router.adopt_catch_all(Arc::clone(self.router.catch_all()));
        }
        if let Some(tls) = tls {
            tls.servers.adopt(self.servers.clone());
            tls.has_scopes = true;
            if takes_catch_all {
                tls.servers.adopt_catch_all(self.servers.catch_all().clone());
            }
        }
    }
}

/// `host`, behind the rules of `solver`.
fn with_challenges(host: &Arc<VirtualHost>, solver: &VirtualHost) -> VirtualHost {
    fn entry(rule: &Arc<Rule>) -> (&str, PathType, Arc<Rule>) {
        let kind = if rule.origin.is_exact { PathType::Exact } else { PathType::Prefix };
        (&rule.origin.path, kind, Arc::clone(rule))
    }
    let rules = solver.paths.rules().iter().filter(|rule| rule.is_acme_challenge).map(entry);
    let paths = Paths::plain(rules.collect(), Arc::clone(host.paths.fallback()), |_| false);
    VirtualHost { wider: Some(Arc::clone(host)), ..host.with_paths(paths) }
}
