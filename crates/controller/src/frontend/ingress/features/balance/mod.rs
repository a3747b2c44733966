//! From annotations to the way in which a backend's endpoints are picked.

mod health_check;

use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{Balance, Cookie, HashBy};
use hawsepipe_routing::egress::Author;

use self::health_check::HealthCheck;
use crate::declared::Annotations;
use crate::declared::syntax::{AffinityMode, CanaryAffinity};
use crate::finding::Findings;
use crate::objects::ServicePortRef;

/// One Ingress's load balancing annotations. Where one is unset, another Ingress that uses the same
/// backend may decide.
#[derive(Debug)]
pub(crate) struct BackendOverrides {
    pub(crate) balance: Option<Balance>,
    pub(crate) service_upstream: Option<bool>,
    pub(crate) cookie: Option<Arc<Cookie>>,
    /// If the Ingress is a canary, it uses its primary's sticky sessions.
    pub(crate) sticky_canary: bool,
    /// This and the following hold for the Ingress's own routes alone.
    pub(crate) health_check: Option<Box<HealthCheck>>,
    pub(crate) slow_start: Duration,
    pub(crate) backup: Option<ServicePortRef>,
}

pub(crate) fn overrides(
    annotations: &Annotations,
    author: Author,
    findings: &mut Findings,
) -> BackendOverrides {
    let hash = annotations.upstream_hash_by.as_ref().map(|key| {
        let size =
            usize::try_from(annotations.upstream_hash_by_subset_size).ok().filter(|&size| size > 0);
        let group_size = annotations.upstream_hash_by_subset.then(|| size.unwrap_or(3));
        Balance::Hash(Arc::new(HashBy::new(key, group_size)))
    });
    if (hash.is_some() || annotations.affinity) && !annotations.slow_start.is_zero() {
        findings.ignore(
            "hawsepipe.io/slow-start",
            "",
            "does not apply to hashes and sticky sessions",
        );
    }
    let backup = annotations.backup_service.as_ref().map(|(name, port)| ServicePortRef {
        service: findings.object().sibling(name),
        port: port.clone(),
    });
    BackendOverrides {
        health_check: HealthCheck::of(annotations, author, findings).map(Box::new),
        slow_start: annotations.slow_start,
        backup,
        balance: hash
            .or_else(|| annotations.balance.clone())
            .or_else(|| annotations.load_balance.clone()),
        service_upstream: annotations.service_upstream,
        cookie: annotations.affinity.then(|| Arc::new(cookie(annotations))),
        sticky_canary: annotations.affinity_canary_behavior == CanaryAffinity::Sticky,
    }
}

fn cookie(annotations: &Annotations) -> Cookie {
    Cookie {
        name: annotations.session_cookie_name.as_str().into(),
        persistent: annotations.affinity_mode == AffinityMode::Persistent,
        change_on_failure: annotations.session_cookie_change_on_failure,
        path: annotations.session_cookie_path.as_deref().map(Arc::from),
        domain: annotations.session_cookie_domain.clone(),
        max_age: annotations.session_cookie_max_age,
        expires: annotations.session_cookie_expires,
        secure: annotations.session_cookie_secure,
        same_site: annotations.session_cookie_samesite,
        spares_old_browsers: annotations.session_cookie_conditional_samesite_none,
        own_attributes: None,
    }
}
