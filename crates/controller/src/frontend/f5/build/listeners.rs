//! The ports that a host is served on.

use foldhash::HashSet;
use hawsepipe_routing::table::{ListenerId, ListenerKind};

use super::Assembly;
use crate::frontend::f5::model::{Document, Host, Ports, Tls};
use crate::objects::ObjectRef;

impl Assembly<'_, '_> {
    pub(super) fn usual_listeners(&self) -> [ListenerId; 2] {
        let options = self.context.options;
        [
            ListenerId::new(ListenerKind::Http, options.http_port),
            ListenerId::new(ListenerKind::Https, options.https_port),
        ]
    }

    pub(super) fn listeners(&mut self, owner: &ObjectRef, host: &Host) -> Vec<ListenerId> {
        let (usual, options, mut all) = (self.usual_listeners(), self.context.options, Vec::new());
        let count = if matches!(host.tls, Tls::Off) { 1 } else { 2 };
        match &host.ports {
            Ports::Numbered(lists) => {
                for ((ports, usual), standard) in lists.iter().zip(usual).zip([80, 443]).take(count)
                {
                    for &port in ports {
                        if port == standard || port == usual.port {
                            all.push(usual);
                        } else if options
                            .own_ports()
                            .chain(options.traffic_ports())
                            .any(|own| own == port)
                        {
                            self.report(owner, |it| {
                                it.ignore(
                                    "listen-ports",
                                    &port.to_string(),
                                    "is one of the controller's own ports",
                                );
                            });
                        } else if let Some(rival) =
                            self.rival_for(ListenerId::new(usual.kind, port))
                        {
                            let cause = format!(
                                "is not an {} port, by the older Ingress {}",
                                usual.kind, rival.name
                            );
                            self.report(owner, |findings| {
                                findings.warn(
                                    "listen-ports",
                                    &port.to_string(),
                                    cause,
                                    "the host is not served there",
                                );
                            });
                        } else {
                            all.push(ListenerId::new(usual.kind, port));
                        }
                    }
                }
            }
            Ports::Named(names) => {
                for (name, usual) in
                    names.iter().zip(usual).take(count).filter(|(name, _)| !name.is_empty())
                {
                    match self.custom_listener(name).filter(|it| it.kind == usual.kind) {
                        Some(listener) => all.push(ListenerId::new(listener.kind, listener.port)),
                        None => self.report(owner, |findings| {
                            let cause = format!(
                                "is not an {} listener of the GlobalConfiguration",
                                usual.kind
                            );
                            findings.warn("listener", name, cause, "the host is not served there");
                        }),
                    }
                }
            }
        }
        let mut seen = HashSet::default();
        all.retain(|id| seen.insert(*id));
        all
    }

    /// The Ingress that has the port of `id` for the other protocol. A port speaks what its oldest
    /// Ingress asks for, so that a newcomer cannot take it from the hosts that are there.
    fn rival_for(&self, id: ListenerId) -> Option<ObjectRef> {
        let is_tls = id.kind == ListenerKind::Https;
        let oldest = |is_tls: bool| -> Option<&Document> {
            let users = self.inputs.port_users.get(&(id.port, is_tls));
            users
                .filter_map(|it| self.inputs.documents.get(it))
                .min_by(|a, b| a.age().cmp(&b.age()))
        };
        let (own, rival) = (oldest(is_tls)?, oldest(!is_tls)?);
        ((rival.age(), !is_tls) < (own.age(), is_tls)).then(|| rival.object.clone())
    }
}
