//! Keeping the equal parts of rules once, since a cluster may have tens of thousands of them.

use std::sync::Arc;

use hawsepipe_routing::backend::{
    Backend, Balance, Encryption, IfEmpty, Protocol, Split, Upstream,
};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Origin, ResourceOrigin, Rule};

use crate::objects::Name;
use crate::objects::gateway::Reference;
use crate::objects::interned::{self, Interner};

pub(super) fn resource_origin(origin: ResourceOrigin) -> Arc<ResourceOrigin> {
    static ALL: Interner<ResourceOrigin> = Interner::new();
    ALL.get(Arc::new(origin))
}

/// Gives `origin` the names of its `route` and its first `backend`. Those are rare in other routes,
/// so they are shared only with the route's `earlier` rule.
pub(super) fn name(
    origin: &mut Origin,
    route: &Name,
    backend: Option<&Reference>,
    earlier: Option<&Rule>,
) {
    let earlier = earlier.map(|rule| &rule.origin);
    origin.name = earlier.map_or_else(|| route.name().into(), |it| Arc::clone(&it.name));
    let service = backend.map_or("", |it| &it.name);
    let mut known = earlier.map(|it| &it.service).into_iter().chain([&origin.name]);
    origin.service = known.find(|it| ***it == *service).map_or_else(|| service.into(), Arc::clone);
    origin.namespace = interned::text(route.namespace());
    let port = backend.and_then(|it| it.port).map(|port| port.to_string());
    origin.port = interned::text(&port.unwrap_or_default());
}

/// Gives `rule` the backends of the `earlier` one, if both have only the same plain backend.
pub(super) fn backends(rule: &mut Rule, earlier: Option<&Rule>) {
    let own = plain(&rule.backends);
    if let Some(earlier) = earlier.filter(|it| own.is_some() && plain(&it.backends) == own) {
        rule.backends = Arc::clone(&earlier.backends);
    }
}

/// All that there is to a split with one backend and the defaults; `None` for any other.
fn plain(split: &Split) -> Option<(*const Backend, u64, bool)> {
    let Split { backends, overrides, directory: None, rotation: None } = split else { return None };
    let [only] = &**backends else { return None };
    let Upstream {
        backend,
        balance: Balance::RoundRobin,
        protocol: protocol @ (Protocol::Http1 | Protocol::Http2),
        encryption: Encryption::Never,
        tls: None,
    } = &only.upstream
    else {
        return None;
    };
    (overrides.is_empty() && matches!(only.if_empty, IfEmpty::Refuse(_, Reason::NoEndpoints)))
        .then_some((Arc::as_ptr(backend), only.weight, matches!(protocol, Protocol::Http2)))
}
