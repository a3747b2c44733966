//! TransportServers: TCP and UDP listeners, and TLS passthrough.

use std::sync::Arc;

use foldhash::HashMap;
use hawsepipe_routing::backend::Split;
use hawsepipe_routing::filters::AddressGuard;
use hawsepipe_routing::matching::Hosts;
use hawsepipe_routing::table::{
    ListenerKind, ListenerProtocol, Router, StreamRule, TlsServer, TlsServers,
};

use super::{Assembly, Outcome, Served, host_pattern};
use crate::frontend::delegations::NOT_DELEGATED;
use crate::frontend::f5::model::{Content, Document, Tls, Transport};

impl Assembly<'_, '_> {
    pub(super) fn passthrough(&mut self, document: &Document) -> Served {
        let Content::Transport(transport) = &document.content else { return Served::Nothing };
        let [_, https] = self.usual_listeners();
        Served::Host {
            host: None,
            server: TlsServer::Passthrough(self.stream_rule(document, transport)),
            listeners: vec![https],
        }
    }

    /// The listener called `name`. The oldest TransportServer has each of its hosts.
    pub(super) fn listener(&mut self, name: &str) -> Served {
        let declared = self.custom_listener(name);
        let (mut owners, mut servers) = (HashMap::default(), Vec::new());
        for &member in self.inputs.members.iter().filter(|it| it.competes()) {
            let Content::Transport(transport) = &member.content else { continue };
            if declared.is_none_or(|it| it.kind != transport.kind) {
                self.leave_out(
                    member,
                    Outcome::Lost,
                    ("listener", name),
                    "is not in the GlobalConfiguration with this protocol",
                );
                continue;
            }
            if !self.may_have(&transport.host, member) {
                self.leave_out(member, Outcome::Lost, ("host", &transport.host), NOT_DELEGATED);
                continue;
            }
            let first = *owners.entry(&transport.host).or_insert(&member.object);
            if *first != member.object {
                self.leave_out(
                    member,
                    Outcome::Lost,
                    ("listener", name),
                    format!("is taken by {}", first.name),
                );
                continue;
            }
            self.outcomes.insert(member.object.clone(), Outcome::Served);
            let rule = self.stream_rule(member, transport);
            servers.push((
                &transport.host,
                match transport.secret.clone() {
                    Some(secret) => TlsServer::Terminate(
                        self.handshake(&member.object, &Tls::Secret(secret), None, None),
                        rule,
                    ),
                    None => TlsServer::Passthrough(rule),
                },
            ));
        }
        let (Some(declared), config) = (declared, self.context.config) else {
            return Served::Nothing;
        };
        let protocol = match &*servers {
            [] => return Served::Nothing,
            [(_, TlsServer::Passthrough(rule))] if declared.kind == ListenerKind::Udp => {
                ListenerProtocol::Udp(Arc::clone(rule))
            }
            [(_, TlsServer::Passthrough(rule))] => ListenerProtocol::Tcp(Arc::clone(rule)),
            _ => {
                let mut index = Hosts::new(TlsServer::Passthrough(Arc::new(
                    config.listening.stream_rule(Split::default()),
                )));
                for (host, server) in servers {
                    if host.is_empty() {
                        index.set_catch_all(server);
                    } else {
                        index.insert(host_pattern(host), server);
                    }
                }
                let certificates = self.inputs.ingresses.tls.certificates.clone();
                let servers = TlsServers { servers: index, certificates, has_scopes: false };
                ListenerProtocol::Tls(Arc::new(servers), Arc::new(Router::new(self.empty_host(""))))
            }
        };
        let mut listener = config.listening.stream_listener(declared.port, protocol);
        listener.addresses = declared.addresses.clone().unwrap_or(listener.addresses);
        Served::Stream(Box::new(listener))
    }

    /// The rule of a TransportServer. That of a rejected one closes every connection.
    fn stream_rule(&mut self, document: &Document, transport: &Transport) -> Arc<StreamRule> {
        let endpoints = transport.endpoints.as_ref().filter(|_| !document.is_rejected);
        let backends = endpoints
            .map(|it| self.balanced(it, &transport.upstream, &document.object).into())
            .unwrap_or_default();
        let guard = || {
            Arc::new(AddressGuard { rules: transport.addresses.clone(), ..AddressGuard::default() })
        };
        Arc::new(StreamRule {
            guards: (!transport.addresses.0.is_empty()).then(guard).into_iter().collect(),
            origin: Some(Box::new((&document.object).into())),
            waits_for_endpoints: false,
            retry: transport.retry.clone(),
            idle_timeout: transport.idle_timeout,
            replies: transport.replies,
            max_requests: transport.max_requests,
            connect_timeout: transport.connect_timeout,
            ..self.context.config.listening.stream_rule(backends)
        })
    }
}
