//! Letting routes and hosts share their equal parts, which are a fifth of a large cluster's memory.
//!
//! Only the most recent values are remembered. Forgetting one costs memory, and changes no behaviour.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use foldhash::fast::RandomState;
use hawsepipe_routing::filters::ResponseFilters;
use hawsepipe_routing::matching::Condition;
use hawsepipe_routing::tls::ServerTls;
use lru::LruCache;

use super::policy::{Access, Policy};
use crate::Options;
use crate::frontend::delegations::Delegations;
use crate::objects::Ingress;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// What was made under one version of the settings.
#[derive(Debug, Default)]
pub(crate) struct Sharing {
    /// By the annotations that they were made from.
    policies: Lru<Vec<(String, String)>, Arc<Policy>>,
    /// By the address of their policy. The weak pointer keeps another policy from getting that address.
    responses: Lru<usize, (Weak<Policy>, Arc<ResponseFilters>)>,
    /// By the serial numbers of a host's Ingresses.
    server_tls: Lru<Vec<u64>, Arc<ServerTls>>,
    /// By a wildcard and the namespaces that serve it. Other namespaces get a pattern of their own,
    /// and so a regex budget of their own.
    foreign_names: Lru<(String, Vec<String>), Option<Condition>>,
}

impl Sharing {
    /// The policy of an earlier Ingress with the same annotations if that is interchangeable with
    /// `own`, or else `own`.
    pub(crate) fn policy(
        &self,
        ingress: &Ingress,
        options: &Options,
        own: Arc<Policy>,
    ) -> Arc<Policy> {
        if !depends_only_on_annotations(&own) {
            return own;
        }
        let read = ingress.annotations.iter().filter(|it| options.annotation_name(&it.0).is_some());
        let earlier = self.policies.get_or_make(read.cloned().collect(), || Arc::clone(&own));
        if earlier.sources == own.sources { earlier } else { own }
    }

    /// The response filters of the routes that have `policy` and no snippet.
    pub(crate) fn response(
        &self,
        policy: &Arc<Policy>,
        make: impl FnOnce() -> ResponseFilters,
    ) -> Arc<ResponseFilters> {
        let entry = || (Arc::downgrade(policy), Arc::new(make()));
        self.responses.get_or_make(Arc::as_ptr(policy).addr(), entry).1
    }

    /// The TLS configuration of the hosts that have exactly the Ingresses with these `serials`.
    pub(crate) fn server_tls(
        &self,
        serials: Vec<u64>,
        make: impl FnOnce() -> Arc<ServerTls>,
    ) -> Arc<ServerTls> {
        self.server_tls.get_or_make(serials, make)
    }

    /// [`Delegations::is_foreign`], compiled once for all hosts that have `name` as an alias.
    pub(crate) fn is_foreign(
        &self,
        delegations: &Delegations,
        name: &str,
        namespaces: &[&str],
    ) -> Option<Condition> {
        let key = (name.to_owned(), namespaces.iter().copied().map(str::to_owned).collect());
        self.foreign_names.get_or_make(key, || delegations.is_foreign(name, namespaces))
    }
}

/// Whether a policy has no counters or caches, and nothing from a Secret or a ConfigMap. Every field is
/// named, so that a new one must be judged here.
fn depends_only_on_annotations(policy: &Policy) -> bool {
    let Policy {
        closed: false,
        firewall: None,
        mirror: None,
        fastcgi: None,
        access:
            Access {
                limits: None,
                global_limit: None,
                password: None,
                external: None,
                sign_in: None,
                tokens,
                addresses: _,
                blocked: _,
                reserved_headers: _,
                identity_headers: _,
                satisfy_any: _,
            },
        headers,
        // A regular expression has a budget, which one tenant must not use up for another.
        substitutions: None,
        cors: _,
        redirects: _,
        has_hsts: _,
        rewrite: _,
        body: _,
        scheme: _,
        forward: _,
        pacing: _,
        access_log: _,
        tracing: _,
        sources: _,
    } = policy
    else {
        return false;
    };
    tokens.is_empty() && headers.is_empty()
}

#[derive(Debug)]
struct Lru<K: Hash + Eq, V>(Mutex<LruCache<K, V, RandomState>>);

impl<K: Hash + Eq, V: Clone> Lru<K, V> {
    fn get_or_make(&self, key: K, make: impl FnOnce() -> V) -> V {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(key, make).clone()
    }
}

impl<K: Hash + Eq, V> Default for Lru<K, V> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::with_hasher(REMEMBERED, RandomState::default())))
    }
}
