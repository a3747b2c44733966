//! The rows of custom resources in the status page's lists of routes and of streams.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::backend::{Split, Weighted};
use hawsepipe_routing::filters::{RedirectTarget, Reply};
use hawsepipe_routing::table::{Action, Rule, StreamRule, VirtualHost};
use serde_json::{Value, json};

use super::backends::is_healthy;
use super::gateways::protocol_name;
use super::search::Rank;
use super::{Overview, findings, replies};
use crate::frontend::gateway::listener::{Listener, Protocol};
use crate::frontend::gateway::parent::Gateway;
use crate::frontend::hostnames::intersection;
use crate::inspect::resources::declaring;
use crate::inspect::resources::rules::ResourceRule;
use crate::objects::ObjectRef;

/// A rule of a custom resource, on one host of one Gateway.
pub(super) struct ResourceRoute<'a> {
    gateway: &'a Gateway,
    /// The listeners that have it; HTTPS comes first.
    listeners: Vec<&'a Listener>,
    host: &'a VirtualHost,
    rule: &'a Rule,
    /// It would serve a URL of the search.
    is_sought: bool,
}

/// A TLSRoute, TCPRoute or UDPRoute on one listener.
pub(super) struct ResourceStream<'a> {
    gateway: &'a Gateway,
    pub(super) listener: &'a Listener,
    object: &'a ObjectRef,
    /// The server names that it serves; empty for all.
    names: Vec<&'a str>,
    rule: &'a StreamRule,
    is_open: bool,
}

impl ResourceRoute<'_> {
    /// What it answers, if it sends nothing to its backends.
    fn reply(&self) -> Option<String> {
        match &self.rule.action {
            Action::Reply(reply)
                if let Reply::Redirect(status, RedirectTarget::Modified(_), _) = &**reply =>
            {
                Some(format!("redirects with {}", status.as_u16()))
            }
            _ => replies::fixed_reply(self.host, self.rule),
        }
    }

    pub(super) fn is_failing(&self) -> bool {
        self.rule.is_unusable() || (is_failing(&self.rule.backends) && self.reply().is_none())
    }
}

impl ResourceStream<'_> {
    fn is_udp(&self) -> bool {
        self.listener.protocol == Some(Protocol::Udp)
    }

    pub(super) fn is_failing(&self) -> bool {
        let lacks_endpoints = |it: &Weighted| it.weight > 0 && !it.upstream.backend.has_endpoints();
        let split = &self.rule.backends;
        !self.is_open
            || if self.is_udp() {
                split.backends.iter().any(lacks_endpoints)
            } else {
                is_failing(split)
            }
    }
}

/// Whether some share of the traffic has no healthy endpoint.
pub(super) fn is_failing(split: &Split) -> bool {
    split.backends.iter().any(|it| it.weight > 0 && !is_healthy(&it.upstream.backend))
}

impl<'a> Overview<'a> {
    /// The rules that match the search, by host.
    pub(super) fn resource_routes(&self) -> Vec<(Rank, ResourceRoute<'a>)> {
        let (mut all, mut positions) = (Vec::<ResourceRoute<'a>>::new(), HashMap::default());
        for gateway in self.inspection.front_ends.gateway.gateways.values() {
            let mut hosts: Vec<_> = gateway.hosts().collect();
            hosts.sort_by_key(|(listener, host)| {
                let first =
                    host.paths.rules().first().map(|it| (&it.origin.namespace, &it.origin.name));
                (
                    &host.name,
                    listener.protocol != Some(Protocol::Https),
                    listener.port,
                    &listener.name,
                    first,
                )
            });
            for (listener, host) in hosts {
                for rule in host.paths.rules() {
                    // A listener's copy of a rule shares its backends, as the route's other rules may.
                    let declared = ResourceRule::of(rule).map(|it| (it.rule, it.conditions));
                    let matched = (&rule.origin.path, rule.origin.is_exact, declared);
                    let key = (gateway.name(), &host.name, Arc::as_ptr(&rule.backends), matched);
                    let position = *positions.entry(key).or_insert(all.len());
                    if position == all.len() {
                        all.push(ResourceRoute {
                            gateway,
                            listeners: Vec::new(),
                            host,
                            rule,
                            is_sought: false,
                        });
                    }
                    if let Some(route) = all.get_mut(position) {
                        route.listeners.push(listener);
                        route.is_sought |= self.search.leads_to(rule);
                    }
                }
            }
        }
        all.into_iter().filter_map(|route| Some((self.resource_rank(&route)?, route))).collect()
    }

    fn resource_rank(&self, route: &ResourceRoute<'_>) -> Option<Rank> {
        let ResourceRoute { gateway, host, rule, .. } = route;
        let rank = self.search.rank_by_names([&*host.name], || {
            let (origin, closed) = (&rule.origin, if rule.is_unusable() { "closed" } else { "" });
            let declared = ResourceRule::of(rule)
                .map(|it| format!("{} {} {}", it.kind, it.name, it.conditions.join(" ")));
            let target = route.reply().unwrap_or_else(|| self.split_text(&rule.backends));
            let (kind, declared) = (host.match_kind(rule).name(), declared.unwrap_or_default());
            format!(
                "{}{} {kind} {declared} {} {closed} {target}",
                host.name,
                origin.path,
                gateway.name()
            )
        })?;
        Some(if route.is_sought { Rank::Route } else { rank })
    }

    /// `seen` holds the objects that have a row already.
    pub(super) fn resource_row(
        &self,
        route: &ResourceRoute<'_>,
        seen: &mut HashSet<ObjectRef>,
    ) -> Value {
        let ResourceRoute { gateway, listeners, host, rule, .. } = route;
        let (object, is_closed) = (declaring(&rule.origin), rule.is_unusable());
        let findings = self.findings_beside_rule(&object, is_closed, seen);
        let (first, declared) = (listeners.first(), ResourceRule::of(rule));
        let is_shared = first.is_some_and(|it| gateway.shares_port_of(it));
        let key = (
            gateway.name(),
            &host.name,
            &object,
            &rule.origin.path,
            declared.as_ref().map(|it| (&it.rule, &it.conditions)),
        );
        json!({
            "host": &*host.name,
            "path": &*rule.origin.path,
            "match": host.match_kind(rule).name(),
            "has_tls": first.is_some_and(|it| it.protocol == Some(Protocol::Https)),
            "port": first.map(|it| it.port),
            "gateway": gateway.name().as_str(),
            "listeners": listeners.iter().map(|it| &*it.name).collect::<Value>(),
            "is_waiting": is_shared && self.inspection.front_ends.gateway.has_incumbent(&host.name),
            "closed": is_closed,
            "failing": route.is_failing(),
            "reply": route.reply().filter(|_| !is_closed),
            "split": self.split(&rule.backends, false, key),
            "resource": declared,
            "findings": findings,
        })
    }

    /// The TLSRoutes, TCPRoutes and UDPRoutes in service that match the search.
    pub(super) fn resource_streams(&self) -> Vec<ResourceStream<'a>> {
        let (builder, mut all) = (&self.inspection.front_ends.gateway, Vec::new());
        for (object, route) in &builder.routes {
            let parents =
                builder.parents(route).filter(|(parent, _)| parent.compiled.stream(None).is_some());
            let listeners = parents.flat_map(|(parent, gateway)| {
                parent.attached(gateway).map(move |it| (gateway, it))
            });
            for (gateway, listener) in listeners {
                let served = listener.names_of(&route.resource).iter().filter_map(|name| {
                    let (_, rule) =
                        listener.stream_of(name).filter(|(serving, _)| serving == object)?;
                    Some((intersection(name, &listener.hostname)?, rule))
                });
                let (mut names, rules): (Vec<_>, Vec<_>) = served.unzip();
                names.retain(|name| !name.is_empty());
                let is_open =
                    self.is_open(gateway, listener) && builder.fault(gateway, listener).is_none();
                all.extend(rules.first().map(|&rule| ResourceStream {
                    gateway,
                    listener,
                    object,
                    names,
                    rule,
                    is_open,
                }));
            }
        }
        all.retain(|it| {
            let (protocol, port) = (protocol_name(it.listener.protocol), it.listener.port);
            let text = || {
                let (ObjectRef { kind, name }, names) =
                    (it.object, self.search.relevant(&it.names).join(" "));
                let backends = self.split_text(&it.rule.backends);
                format!(
                    "{protocol} {port} {} {name} {} {names} {backends}",
                    kind.name(),
                    it.gateway.name()
                )
            };
            self.search.rank_by_names(it.names.iter().copied(), text).is_some()
        });
        all.sort_by_key(|it| (it.gateway.name(), &it.listener.owner, &it.listener.name, it.object));
        all.dedup_by(|a, b| std::ptr::eq(a.listener, b.listener) && a.object == b.object);
        all
    }

    pub(super) fn resource_stream_row(&self, stream: &ResourceStream<'_>) -> Value {
        let ResourceStream { gateway, listener, object, names, rule, is_open } = stream;
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        json!({
            "protocol": protocol_name(listener.protocol),
            "port": listener.port,
            "hosts": (!names.is_empty()).then(|| crate::finding::listed(&names)),
            "gateway": gateway.name().as_str(),
            "resource": {"kind": object.kind.name(), "name": object.name.as_str()},
            "is_open": is_open,
            "failing": stream.is_failing(),
            "split": self.split(&rule.backends, stream.is_udp(), (gateway.name(), &listener.name, object)),
            "findings": findings::beside(self.findings.about(object.kind, &object.name).iter().copied()),
        })
    }

    pub(super) fn split_text(&self, split: &Split) -> String {
        let texts = split.backends.iter().map(|it| self.backend_text(&it.upstream.backend));
        texts.collect::<Vec<_>>().join(" ")
    }

    /// Each backend with its weight, and the requests of the last minute that the weights gave it.
    pub(super) fn split(&self, split: &Split, is_udp: bool, row: impl Hash + Copy) -> Value {
        let now = Instant::now();
        let share = |(position, it): (usize, &Weighted)| {
            let (backend, key) = (&it.upstream.backend, (row, position));
            json!({
                "weight": it.weight,
                "requests": it.recent_picks(now).weighted,
                "backend": self.backends.target(backend).map(|_| {
                    if is_udp { self.udp_backend(backend, key) } else { self.backend(backend, key) }
                }),
            })
        };
        split.backends.iter().enumerate().map(share).collect()
    }
}
