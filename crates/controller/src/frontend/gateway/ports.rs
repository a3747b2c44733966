//! What is served on one port of a Gateway.
//!
//! Each host name of a listener's routes gets a virtual host, which falls through to that of the next
//! wider name on the same listener. The port's index has a name only from the narrowest listener that
//! covers it, which isolates the listeners from each other.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hawsepipe_routing::backend::Split;
use hawsepipe_routing::filters::{Connections, Filter, Guard};
use hawsepipe_routing::matching::{
    Case, Condition, HostPattern, Hosts, NameOrder, PathType, Paths, Pattern, normal_path,
};
use hawsepipe_routing::table::{
    ListenerKind, Router, Rule, Scope, StreamRule, TlsServer, VirtualHost,
};
use hawsepipe_routing::tls::ServerTls;

use super::listener::{Listener, Protocol};
use super::rules::{self, Match, OwnHost};
use crate::frontend::Context;
use crate::frontend::backends::Held;
use crate::frontend::delegations::Delegations;
use crate::frontend::hostnames::{covering, covers, is_wide};
use crate::frontend::ingress::profile::Profile;

/// What the hosts of all Gateways start from, under one version of the settings.
#[derive(Debug)]
pub(super) struct Templates {
    /// A host without rules, which answers 404.
    host: Arc<VirtualHost>,
    /// The same for the catch-all of a port that is shared with Ingresses.
    shared_catch_all: VirtualHost,
    /// A rule without backends, which closes every connection.
    closed: Arc<StreamRule>,
    /// A TLS server that fails every handshake.
    refused: TlsServer,
    pub(super) services: Held,
}

impl Templates {
    pub(super) fn of(plain: &Profile, context: &mut Context<'_>) -> Self {
        let offer = context.config.server_tls.offer.clone();
        let refused = ServerTls {
            offer,
            certificate_request: None,
            is_refused: true,
            certificates: Box::default(),
        };
        Self {
            host: Arc::new(plain.empty_host(false, context)),
            shared_catch_all: plain.empty_host(true, context),
            closed: Arc::new(rules::stream_rule(Split::default(), context.config)),
            refused: TlsServer::Https(Arc::new(refused)),
            services: context.backends.hold(),
        }
    }
}

/// What serves a name.
#[derive(Debug, Clone)]
enum Served {
    Requests(Arc<VirtualHost>),
    Stream(Arc<StreamRule>),
}

#[derive(Debug)]
pub(super) struct Port {
    pub(super) kind: ListenerKind,
    /// It is one of the Ingresses' ports.
    pub(super) is_shared: bool,
    /// The id of each listener, by host name.
    listeners: HashMap<Arc<str>, usize>,
    /// The id of its first listener, which decides its kind.
    first: Option<usize>,
    /// What serves each host name of each listener's routes.
    served: HashMap<(usize, Arc<str>), Served>,
    /// The names that have gone to another listener since the indexes were made.
    moved: HashSet<Arc<str>>,
    pub(super) router: Router,
    pub(super) servers: Hosts<TlsServer>,
    /// Some route takes the names that no other does.
    pub(super) has_catch_all: bool,
    /// The rule of a TCP or UDP port.
    pub(super) stream: Arc<StreamRule>,
}

impl Port {
    pub(super) fn new(kind: ListenerKind, is_shared: bool, templates: &Templates) -> Self {
        Self {
            kind,
            is_shared,
            listeners: HashMap::default(),
            first: None,
            served: HashMap::default(),
            moved: HashSet::default(),
            router: Router::new(Arc::clone(&templates.host)),
            servers: Hosts::new(TlsServer::Passthrough(Arc::clone(&templates.closed))),
            has_catch_all: false,
            stream: Arc::clone(&templates.closed),
        }
    }

    pub(super) fn add(&mut self, hostname: &Arc<str>, id: usize) {
        self.listeners.insert(Arc::clone(hostname), id);
        self.first.get_or_insert(id);
    }

    /// Removes a listener, and says whether it could. The first one and the catch-all shape the whole
    /// port, which must be made anew without them.
    pub(super) fn remove(&mut self, listener: &Listener, id: usize) -> bool {
        if self.first == Some(id) || listener.hostname.is_empty() {
            return false;
        }
        self.listeners.remove(&listener.hostname);
        self.note_moved(&listener.hostname);
        for name in listener.attached.names() {
            self.served.remove(&(id, Arc::clone(name)));
            if covers(&listener.hostname, name) {
                self.note_moved(name);
            }
        }
        true
    }

    /// Notes that `name`, and all names below it, may belong to another listener now.
    pub(super) fn note_moved(&mut self, name: &Arc<str>) {
        self.moved.insert(Arc::clone(name));
    }

    /// Gives each name that has moved to its present listener.
    pub(super) fn settle_moved<'a>(
        &mut self,
        listener: impl Fn(usize) -> Option<&'a Listener>,
        templates: &Templates,
    ) {
        let mut names = std::mem::take(&mut self.moved);
        if names.iter().any(|name| is_wide(name)) {
            let all = self.listeners.keys().chain(self.served.keys().map(|(_, name)| name));
            let is_below = |name: &&Arc<str>| covering(name).any(|wider| names.contains(&*wider));
            let narrower: Vec<_> = all.filter(is_below).cloned().collect();
            names.extend(narrower);
        }
        for name in &names {
            let narrowest = self.covering(name).next();
            if let Some((listener, id)) = narrowest.and_then(&listener).zip(narrowest) {
                self.enter(listener, id, name, templates);
            } else {
                self.set_placeholder(name, false);
                self.set(name, None);
            }
        }
    }

    pub(super) fn first(&self) -> Option<usize> {
        self.first
    }

    /// The listener that one with `hostname` would conflict with, if with any.
    pub(super) fn rival(&self, hostname: &str) -> Option<usize> {
        self.listeners.get(hostname).copied().or(self.first)
    }

    /// The listeners that cover `name`, narrowest first.
    pub(super) fn covering(&self, name: &str) -> impl Iterator<Item = usize> {
        covering(name).filter_map(|wider| self.listeners.get(&*wider).copied())
    }

    /// The virtual hosts that have rules.
    pub(super) fn hosts(&self) -> impl Iterator<Item = &Arc<VirtualHost>> {
        self.served
            .values()
            .filter_map(|it| if let Served::Requests(host) = it { Some(host) } else { None })
    }

    /// Builds what serves these `names` of a listener's routes, and enters it in the indexes.
    pub(super) fn settle(
        &mut self,
        listener: &Listener,
        id: usize,
        names: &[Arc<str>],
        templates: &Templates,
        delegations: &Delegations,
    ) {
        let can_serve = listener.fault().is_none();
        for name in names {
            let key = (id, Arc::clone(name));
            let oldest = listener.attached.of_name(name).next().filter(|_| can_serve);
            let served = oldest.map(|(_, oldest, _)| match oldest.stream(listener.protocol) {
                Some(rule) => Served::Stream(Arc::clone(rule)),
                None => Served::Requests(Arc::new(self.host(
                    listener,
                    id,
                    name,
                    templates,
                    delegations,
                ))),
            });
            match served {
                Some(served) => self.served.insert(key, served),
                None => self.served.remove(&key),
            };
        }
        for name in names {
            let name = served_name(listener, name);
            if self.covering(name).next() == Some(id) {
                self.enter(listener, id, name, templates);
            }
        }
    }

    /// What serves `name` on one listener, and then what serves each wider name.
    fn served(&self, id: usize, name: &str) -> impl Iterator<Item = Option<&Served>> {
        covering(name).map(move |wider| self.served.get(&(id, wider.into())))
    }

    /// Puts the host and the TLS server of `name` into the port's indexes, or removes them.
    fn enter(&mut self, listener: &Listener, id: usize, name: &Arc<str>, templates: &Templates) {
        let is_listeners = *name == listener.hostname;
        let served = self.served(id, name).take(if is_listeners { usize::MAX } else { 1 });
        let served = served.flatten().next().cloned();
        if name.is_empty() {
            self.has_catch_all = served.is_some();
        }
        // A listener without routes takes no name from the Ingresses, only from wider listeners.
        let is_held = is_listeners && (!self.is_shared || self.covering(name).nth(1).is_some());
        self.set_placeholder(name, self.is_shared && is_held && served.is_none());
        let (host, stream) = match served {
            Some(Served::Requests(host)) => (Some(host), None),
            Some(Served::Stream(rule)) => (None, Some(rule)),
            None if is_held => (None, None),
            None => return self.set(name, None),
        };
        let stream = stream.unwrap_or_else(|| Arc::clone(&templates.closed));
        let handshake = match (listener.protocol, listener.tls.clone()) {
            (Some(Protocol::Tcp | Protocol::Udp), _) => {
                self.stream = stream;
                return;
            }
            (Some(Protocol::Passthrough), _) => TlsServer::Passthrough(stream),
            (Some(Protocol::Terminate), Some(tls)) if !stream.backends.backends.is_empty() => {
                TlsServer::Terminate(tls, stream)
            }
            (Some(Protocol::Https), Some(tls)) => TlsServer::Https(tls),
            _ => templates.refused.clone(),
        };
        let host = host.unwrap_or_else(|| {
            let paths =
                Paths::plain(Vec::new(), Arc::clone(templates.host.paths.fallback()), |_| false);
            Arc::new(on_listener(listener, name, templates.host.with_paths(paths)))
        });
        self.set(name, Some((host, handshake)));
    }

    fn set_placeholder(&mut self, name: &str, is_placeholder: bool) {
        self.router.set_placeholder(name, is_placeholder);
        self.servers.set_placeholder(name, is_placeholder);
    }

    fn set(&mut self, name: &Arc<str>, target: Option<(Arc<VirtualHost>, TlsServer)>) {
        let pattern = match (name.strip_prefix("*."), &target) {
            (_, Some((host, server))) if name.is_empty() => {
                self.router.set_catch_all(Arc::clone(host));
                return self.servers.set_catch_all(server.clone());
            }
            (Some(domain), _) => HostPattern::Under(domain.into()),
            (None, _) => HostPattern::Exact(Arc::clone(name)),
        };
        let (host, server) = target.unzip();
        if self.kind == ListenerKind::Https {
            self.servers.set(pattern.clone(), NameOrder::default(), server);
        }
        self.router.set(pattern, NameOrder::default(), host);
    }

    /// The host of all routes that spell `name` on a listener.
    fn host(
        &self,
        listener: &Listener,
        id: usize,
        name: &Arc<str>,
        templates: &Templates,
        delegations: &Delegations,
    ) -> VirtualHost {
        let served_name = served_name(listener, name);
        let own = own_host(listener, name);
        let snippet = own.and_then(|it| it.snippet.as_ref());
        // A `server-snippet` may be a guard, so a rule whose own does not apply is invalid.
        let applied = |it: &Match| match it.host.as_ref().and_then(|it| it.snippet.as_ref()) {
            Some(wanted) if Some(wanted) != snippet => Arc::new(rules::invalidated(&it.rule)),
            _ => Arc::clone(&it.rule),
        };
        let mut entries = Vec::new();
        for (route, compiled, has_lost) in listener.attached.of_name(name) {
            let is_foreign = delegations.is_foreign(served_name, &[route.name.namespace()]);
            // The guarded paths of a route that has lost the name must not fall to a wider rule.
            for it in compiled.matches.iter().filter(|it| !has_lost || it.rule.is_guarded) {
                let rule = adapted(&applied(it), is_foreign.as_ref(), listener);
                entries
                    .push((it, if has_lost { Arc::new(rules::invalidated(&rule)) } else { rule }));
            }
        }
        // The sort is stable, so ties stay in the order of age, and then of the rules.
        entries.sort_by_key(|(matched, _)| Reverse(matched.rank));
        let takes_all = |(it, rule): &(&Match, Arc<Rule>)| {
            it.pattern.is_none()
                && it.kind == PathType::Prefix
                && &*it.path == "/"
                && rule.conditions.is_empty()
        };
        let wider = self.served(id, name).skip(1).flatten().next().filter(|_| snippet.is_none());
        let is_catch_all = self.is_shared && served_name.is_empty();
        let usual = own.map_or(&*templates.host, |it| &it.template);
        let template = if is_catch_all { &templates.shared_catch_all } else { usual };
        let fallback = template.paths.fallback();
        let is_confusable = entries.iter().any(|(it, rule)| {
            let has_own_guard = rule.is_guarded && !rule.origin.guard_source().is_empty();
            (has_own_guard || rule.is_unusable()) && &*it.path != "/"
        });

        let host = VirtualHost {
            folded_paths: is_confusable.then(|| Box::new(index(&entries, fallback, true))),
            wider: match wider {
                Some(Served::Requests(wider)) if !entries.iter().any(takes_all) => {
                    Some(Arc::clone(wider))
                }
                _ => None,
            },
            ..template.with_paths(index(&entries, fallback, false))
        };
        on_listener(listener, served_name, host)
    }
}

/// The name under which `listener` serves a route's `name`: the narrower of that and its own.
fn served_name<'a>(listener: &'a Listener, name: &'a Arc<str>) -> &'a Arc<str> {
    if covers(name, &listener.hostname) { &listener.hostname } else { name }
}

/// The `server-snippet` and `app-root` of the host `name`, from the oldest rule that has either. Only
/// the namespace of the host's oldest route counts, so that another tenant cannot rewrite or answer
/// its requests.
pub(super) fn own_host<'a>(listener: &'a Listener, name: &'a str) -> Option<&'a OwnHost> {
    let routes = || listener.attached.of_name(name).filter(|(.., has_lost)| !has_lost);
    let (oldest, ..) = routes().next()?;
    let own = routes().filter(|(route, ..)| route.name.namespace() == oldest.name.namespace());
    own.flat_map(|(_, compiled, _)| &compiled.matches).find_map(|it| it.host.as_deref())
}

/// `rule` on `listener`, for the requests of which `is_foreign` does not hold.
fn adapted(rule: &Arc<Rule>, is_foreign: Option<&Condition>, listener: &Listener) -> Arc<Rule> {
    if is_foreign.is_none() && listener.client_auth.is_none() {
        return Arc::clone(rule);
    }
    let is_own = is_foreign.map(|condition| Condition { negated: true, ..condition.clone() });
    // This also gives the backend the headers that describe the client's certificate.
    let describe = listener.client_auth.as_ref().map(|_| Filter::ReserveHeaders(Arc::default()));
    Arc::new(Rule {
        conditions: rule.conditions.iter().cloned().chain(is_own).collect(),
        filters: describe.into_iter().chain(rule.filters.iter().cloned()).collect(),
        ..Rule::clone(rule)
    })
}

/// The path index of `entries`. If `is_folded`, it is the second index, which finds the guarded rule
/// that another spelling of a path (such as `/ADMIN`) would bypass. That one leaves out the patterns of
/// unguarded rules, so that `/.*` hides no guarded prefix.
fn index(
    entries: &[(&Match, Arc<Rule>)],
    fallback: &Arc<Rule>,
    is_folded: bool,
) -> Paths<Arc<Rule>> {
    let spell = |path: &str| {
        if is_folded {
            String::from_utf8_lossy(&normal_path::fold(path.as_bytes())).into_owned()
        } else {
            path.to_owned()
        }
    };
    let plain: Vec<_> = entries
        .iter()
        .filter(|(it, _)| it.pattern.is_none())
        .map(|it| (spell(&it.0.path), it))
        .collect();
    let plain = plain.iter().map(|(path, (it, rule))| (&**path, it.kind, Arc::clone(rule)));
    let patterns = entries.iter().filter_map(|(it, rule)| {
        let pattern = match it.pattern.as_ref()? {
            written if !is_folded => written.clone(),
            _ if !rule.is_guarded => return None,
            written => Pattern::new(written.as_str(), Case::Ignored).ok()?,
        };
        Some((pattern, Arc::clone(rule)))
    });
    Paths::mixed(plain.collect(), patterns.collect(), Arc::clone(fallback), |rule| {
        !rule.conditions.is_empty()
    })
}

/// `host` under `name`, with what its listener adds.
fn on_listener(listener: &Listener, name: &Arc<str>, mut host: VirtualHost) -> VirtualHost {
    if !name.is_empty() {
        host.name = Arc::clone(name);
    }
    host.scope = Some(Scope { hostname: Arc::clone(&listener.hostname), port: listener.port });
    if let Some(auth) = &listener.client_auth {
        // The handshake has checked the certificate. This check follows later changes to the CAs.
        let check =
            Filter::Guard(Guard::ClientCertificate(Arc::clone(auth), Connections::TlsOfPort));
        host.filters = [check].into_iter().chain(host.filters).collect();
        host.client_auth = Some(Arc::clone(auth));
    }
    host
}
