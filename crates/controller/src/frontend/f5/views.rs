//! What `check`, `explain`, metrics and the status page may see of a build.

use std::sync::Arc;

use hawsepipe_routing::backend::{Backend, Split};
use hawsepipe_routing::table::{ListenerId, ListenerKind, Rule, TlsServer, VirtualHost};

use super::build::{Built, Served};
use super::model::Document;
use super::{Builder, Outline};
use crate::finding::Unit;
use crate::frontend::ingress::diagnosis::Shown;
use crate::objects::certificate::Certificate;
use crate::objects::{Kind, ObjectRef};

/// A host that an object has.
pub(crate) struct Site<'a> {
    pub(crate) host: &'a VirtualHost,
    /// The listener that it is best reached on: one with TLS, if it has any.
    pub(crate) listener: Option<ListenerId>,
}

/// One upstream of an object that is served.
#[derive(Debug, Clone)]
pub struct MeasuredUpstream {
    /// The name that F5 gives it.
    pub name: String,
    /// The host that it serves; empty on a TCP or UDP listener.
    pub host: Arc<str>,
    /// The object that declares it.
    pub owner: ObjectRef,
    /// The name of its Service.
    pub service: String,
    /// Its endpoints, with their statistics.
    pub backend: Arc<Backend>,
}

impl Built {
    fn site(&self) -> Option<Site<'_>> {
        let Served::Host { host, listeners, .. } = &self.served else { return None };
        let listener = listeners.iter().copied().min_by_key(|it| it.kind != ListenerKind::Https);
        Some(Site { host: host.as_deref().filter(|_| self.owner.is_some())?, listener })
    }
}

impl Builder {
    pub(crate) fn sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.units.values().filter_map(Built::site)
    }

    pub(crate) fn upstreams(&self) -> Vec<MeasuredUpstream> {
        self.units.values().flat_map(|built| &built.upstreams).cloned().collect()
    }

    /// Its objects, in no order.
    pub(crate) fn documents(&self) -> impl Iterator<Item = &Document> {
        self.documents.values()
    }

    pub(crate) fn document(&self, object: &ObjectRef) -> Option<&Document> {
        self.documents.get(object)
    }

    /// The host called `name` and what it was built from, if it serves requests.
    pub(crate) fn outline(&self, name: &str) -> Option<(&VirtualHost, &Outline)> {
        let built = self.units.get(&Unit::Host(name.into()))?;
        Some((built.site()?.host, built.outline.as_deref()?))
    }

    /// Whether `host` is one of its hosts.
    pub(crate) fn has_host(&self, host: &VirtualHost) -> bool {
        let site = self.units.get(&unit_of(host)).and_then(Built::site);
        site.is_some_and(|it| std::ptr::eq(it.host, host))
    }

    /// The number of its objects of these kinds.
    pub(crate) fn count(&self, kinds: &[Kind]) -> usize {
        self.documents.keys().filter(|it| kinds.contains(&it.kind)).count()
    }

    /// The rules that objects declare, each with its object.
    pub(crate) fn rules(&self) -> impl Iterator<Item = (&ObjectRef, &Rule)> {
        self.units.values().flat_map(|built| {
            let rules = built.site().into_iter().flat_map(|it| it.host.declared_rules());
            rules.filter_map(|rule| {
                let (origin, objects) = (&rule.origin, built.outcomes.keys());
                let declares = |it: &&ObjectRef| {
                    (it.kind.name(), it.name.namespace(), it.name.name())
                        == (origin.kind(), &*origin.namespace, &*origin.name)
                };
                Some((built.owner.iter().chain(objects).find(declares)?, rule))
            })
        })
    }

    /// The backends of the TransportServers that have a listener or a host to themselves.
    pub(crate) fn stream_splits(&self) -> impl Iterator<Item = (&ObjectRef, &Split)> {
        self.units.values().filter_map(|built| {
            let split: &Split = match &built.served {
                Served::Stream(listener) => &listener.stream()?.backends,
                Served::Host { server: TlsServer::Passthrough(rule), .. } => &rule.backends,
                _ => return None,
            };
            Some((built.owner.as_ref()?, split))
        })
    }

    /// The object that has the host `name`.
    pub(crate) fn owner(&self, name: &str) -> Option<&ObjectRef> {
        self.units.get(&Unit::Host(name.into()))?.owner.as_ref()
    }

    /// Whether `object` asks for the host `name` or for `host`, or is a Policy of theirs.
    pub(crate) fn bears_on(&self, object: &ObjectRef, name: &str, host: &VirtualHost) -> bool {
        [Unit::Host(name.into()), unit_of(host)].iter().any(|unit| {
            self.members.get(unit).any(|it| it == object)
                || (object.kind == Kind::Policy && self.users.get(object).any(|it| it == unit))
        })
    }

    /// The certificates that are shown to clients, each with its host name.
    pub(crate) fn certificates(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<Certificate>)> {
        let all = self.units.values().flat_map(|built| &built.certificates);
        all.map(|it| (&it.host, &it.certificate))
    }

    /// The objects whose certificates the last build may have changed, with those that they have now.
    pub(crate) fn revised_certificates(&self) -> impl Iterator<Item = (&ObjectRef, Vec<Shown>)> {
        self.revised.iter().map(|object| {
            let units = self.documents.get(object).into_iter().flat_map(Document::units);
            let all = units.filter_map(|it| self.units.get(&it)).flat_map(|it| &it.certificates);
            let shown = all.filter(|it| it.owner == *object).map(|it| Shown {
                field: "tls.secret",
                host: Arc::clone(&it.host),
                certificates: vec![Arc::clone(&it.certificate)],
            });
            (object, shown.collect())
        })
    }
}

fn unit_of(host: &VirtualHost) -> Unit {
    Unit::Host(if host.is_catch_all() { Arc::default() } else { Arc::clone(&host.name) })
}
