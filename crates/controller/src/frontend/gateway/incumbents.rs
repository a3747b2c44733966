//! The hosts of other front ends on the ports that a Gateway shares with them. A route waits for as
//! long as one of those has its name.

use std::sync::Arc;

use hawsepipe_routing::table::ListenerId;

use super::Builder;
use super::listener::Listener;
use super::parent::Gateway;
use super::placement::Binding;
use super::problem::Problem;
use super::route::{Parent, Route};
use crate::frontend::contribution::{Guest, HostIndex};
use crate::frontend::hostnames::{covering, intersection};

/// The hosts that come before those of a Gateway.
#[derive(Debug)]
pub(crate) struct Incumbents {
    pub(crate) ingresses: HostIndex,
    pub(crate) f5: Vec<Guest>,
}

impl Incumbents {
    /// Present if they have `name` on a listener for which `is_wanted` holds.
    fn claim(&self, name: &str, is_wanted: impl Fn(ListenerId) -> bool) -> Option<Problem> {
        let has_catch_all = || self.ingresses.router.catch_all().declared_rules().next().is_some();
        let mut f5 = self.f5.iter().filter(|it| is_wanted(it.listener));
        let (reason, cause) = if self.ingresses.serves(name) || (name.is_empty() && has_catch_all())
        {
            ("HostServedByIngress", "is still served by Ingresses")
        } else if f5.any(|it| it.router.has_name(name) || it.servers.has_name(name)) {
            ("HostServedByF5", "is still served by F5's Ingresses or resources")
        } else {
            return None;
        };
        Some(Problem::new(reason, "hostnames", name, cause))
    }
}

impl Builder {
    /// Follows the other front ends, whose hosts of the `changed` names may have come or gone.
    pub(super) fn follow_incumbents<'a>(
        &mut self,
        incumbents: impl FnOnce() -> Incumbents,
        changed: impl Iterator<Item = &'a Arc<str>>,
    ) {
        let ports = self.gateways.values().flat_map(|gateway| {
            gateway.ports.values().filter(|port| port.is_shared).map(move |port| (gateway, port))
        });
        let ports: Vec<_> = ports.collect();
        self.incumbents = (!ports.is_empty()).then(incumbents);
        for name in changed {
            let listeners = ports.iter().flat_map(|(gateway, port)| {
                port.covering(name).filter_map(|id| gateway.listener(id))
            });
            for listener in listeners {
                let wider = covering(name).filter(|_| listener.hostname == *name);
                for spelt in wider.chain([(**name).into()]) {
                    self.revised.extend(listener.attached.of_name(&spelt).map(|it| it.0.object()));
                }
            }
        }
    }

    /// Present if another front end serves one of the route's hosts on a port of its Gateway.
    pub(super) fn waiting(
        &self,
        route: &Route,
        parent: &Parent,
        gateway: &Gateway,
    ) -> Option<Problem> {
        let (incumbents, age) = (self.incumbents.as_ref()?, route.resource.meta.age());
        let claim = |listener: &Listener| {
            let Binding::Shared(own) = gateway.bindings.get(&listener.port_key())? else {
                return None;
            };
            listener.attached.names_of(&age).iter().find_map(|name| {
                incumbents.claim(intersection(name, &listener.hostname)?, |id| id == *own)
            })
        };
        parent.attached(gateway).filter(|it| it.holds_name).find_map(claim)
    }

    /// Whether another front end serves `name` on one of the ports that a Gateway may share.
    pub(crate) fn has_incumbent(&self, name: &str) -> bool {
        self.incumbents.as_ref().is_some_and(|it| it.claim(name, |_| true).is_some())
    }
}
