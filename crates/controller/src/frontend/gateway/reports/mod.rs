//! What became of each resource: its findings, and the status that it should have.

mod features;
mod findings;
mod parents;
mod statuses;

use std::collections::BTreeSet;

use super::Builder;
use super::backend_tls::Policy;
use super::parent::Gateway;
use super::problem::Problem;
use super::route::{Parent, Route};
use crate::objects::{Kind, Name, ObjectRef};

const ACCEPTED: &str = "Accepted";
const PROGRAMMED: &str = "Programmed";
const RESOLVED: &str = "ResolvedRefs";

impl Builder {
    /// The Gateway of ours that `object` is, or that it names as a ListenerSet.
    pub(crate) fn gateway_of(&self, object: &ObjectRef) -> Option<&Gateway> {
        match object.kind {
            Kind::Gateway => self.gateways.get(&object.name),
            Kind::ListenerSet => self.gateways.get(self.set_parents.get(&object.name)?),
            _ => None,
        }
    }

    pub(crate) fn parents<'a>(
        &'a self,
        route: &'a Route,
    ) -> impl Iterator<Item = (&'a Parent, &'a Gateway)> {
        route
            .parents
            .iter()
            .filter_map(|parent| Some((parent, self.gateways.get(&parent.gateway)?)))
    }

    /// The Gateways whose routes use a Service that a policy targets.
    pub(crate) fn ancestors(&self, policy: &Name) -> BTreeSet<&Name> {
        let services = self.policies.get(policy).into_iter().flat_map(Policy::targets);
        let users = services.flat_map(|(service, _)| {
            self.users.get(&ObjectRef::new(Kind::Service, &service)).collect::<Vec<_>>()
        });
        let parents =
            users.filter_map(|user| self.routes.get(user)).flat_map(|route| &route.parents);
        parents.filter(|parent| parent.listeners.is_ok()).map(|parent| &parent.gateway).collect()
    }
}

/// Why a ListenerSet has no listeners on `gateway`.
fn not_allowed(gateway: &Gateway) -> Problem {
    Problem::new(
        "NotAllowed",
        "parentRef",
        gateway.name(),
        "has no allowedListeners for this namespace",
    )
}
