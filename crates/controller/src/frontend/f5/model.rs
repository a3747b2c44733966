//! What one object asks for, checked and typed. Ingresses and custom resources are both read into
//! these types, which hold no Secret, backend or other object.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{ActiveCheck, Balance, Cookie, Retry, Timeouts};
use hawsepipe_routing::filters::{AddressRules, Reply, Step, Substitutions};
use hawsepipe_routing::matching::{Condition, Matcher};
use hawsepipe_routing::table::{ListenerKind, Sources};
use hawsepipe_routing::template::Template;
use hawsepipe_routing::tls::TlsOffer;
use http::{HeaderName, HeaderValue, StatusCode};

use super::policy::Policy;
use crate::declared::f5::syntax::{Added, Inheritance};
use crate::finding::Unit;
use crate::frontend::endpoints::Via;
use crate::frontend::nginx::{Declarations, Fault, Level};
use crate::objects::f5::Selector;
use crate::objects::{Name, ObjectRef, ServicePortRef};

/// One object of our class.
#[derive(Debug)]
pub(super) struct Document {
    pub(super) object: ObjectRef,
    pub(super) created: i64,
    pub(super) uid: Option<Box<str>>,
    /// It is invalid. `content` then has what could be read.
    pub(super) is_rejected: bool,
    /// It asks for access control, or is rejected and its last version did.
    pub(super) is_guarded: bool,
    pub(super) content: Content,
    /// What its `http-snippets` declare.
    pub(super) declarations: Option<Declarations>,
}

#[derive(Debug)]
pub(super) enum Content {
    Hosts(Role, Vec<Host>),
    /// A VirtualServerRoute: its host, labels and subroutes.
    Subroutes(Arc<str>, BTreeMap<String, String>, Vec<Route>),
    Policy(Option<Arc<Policy>>),
    Transport(Box<Transport>),
    Listeners(Vec<CustomListener>),
    /// Nothing could be read.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Ingress,
    Master,
    Minion,
    /// cert-manager's Ingress for an HTTP-01 challenge.
    Solver,
    VirtualServer,
}

impl Document {
    /// The older comes first, and within one second the greater UID.
    pub(super) fn age(&self) -> impl Ord + use<'_> {
        (self.created, Reverse(&self.uid), &self.object)
    }

    pub(super) fn units(&self) -> Vec<Unit> {
        match &self.content {
            Content::Hosts(_, hosts) => {
                hosts.iter().map(|it| Unit::Host(Arc::clone(&it.name))).collect()
            }
            Content::Subroutes(host, ..) if !host.is_empty() => vec![Unit::Host(Arc::clone(host))],
            Content::Transport(it) if it.is_passthrough() && it.host.is_empty() => Vec::new(),
            Content::Transport(it) if it.is_passthrough() => vec![Unit::Host(Arc::clone(&it.host))],
            Content::Transport(it) => vec![Unit::Listener(Arc::clone(&it.listener))],
            _ => Vec::new(),
        }
    }

    /// Its role, and what it asks of the host called `name`.
    pub(super) fn host(&self, name: &str) -> Option<(Role, &Host)> {
        let Content::Hosts(role, hosts) = &self.content else { return None };
        Some((*role, hosts.get(hosts.binary_search_by(|it| (*it.name).cmp(name)).ok()?)?))
    }

    /// Whether it takes part in the contest for a host or a path. A rejected object does if it is
    /// guarded, so that its requests reach nothing that lacks its guards.
    pub(super) fn competes(&self) -> bool {
        !self.is_rejected || self.is_guarded
    }
}

/// One host of an Ingress, or that of a VirtualServer.
#[derive(Debug, Clone, Default)]
pub(super) struct Host {
    pub(super) name: Arc<str>,
    pub(super) tls: Tls,
    pub(super) offer: Option<TlsOffer>,
    pub(super) ports: Ports,
    /// The status of the redirect for a plain connection, and whether its URL names the port.
    pub(super) redirects_plain: Option<(StatusCode, bool)>,
    /// The status of the redirect for `X-Forwarded-Proto: http`.
    pub(super) redirects_forwarded: Option<StatusCode>,
    /// The backends' `X-Forwarded-Proto`, if that is not the connection's scheme.
    pub(super) forwarded_proto: Option<Template>,
    /// The header's value, and whether `X-Forwarded-Proto` decides that it is sent.
    pub(super) hsts: Option<(HeaderValue, bool)>,
    pub(super) app_root: Option<Arc<Reply>>,
    pub(super) scope: Scope,
    pub(super) routes: Vec<Route>,
    /// The route of `spec.defaultBackend`.
    pub(super) fallback: Option<Route>,
}

#[derive(Debug, Clone, Default)]
pub(super) enum Tls {
    #[default]
    Off,
    /// With the certificate of `-wildcard-tls-secret`.
    Wildcard,
    Secret(Name),
}

#[derive(Debug, Clone)]
pub(super) enum Ports {
    /// Plain and TLS ports, of which 80 and 443 stand for the usual ones.
    Numbered([Vec<u16>; 2]),
    /// A plain and a TLS listener of the GlobalConfiguration. An empty name is none.
    Named([String; 2]),
}

impl Default for Ports {
    fn default() -> Self {
        Self::Numbered([vec![80], vec![443]])
    }
}

/// What both a host and a route can have.
#[derive(Debug, Clone, Default)]
pub(super) struct Scope {
    pub(super) policies: Vec<Name>,
    /// The guards of annotations.
    pub(super) own_policies: Vec<Arc<Policy>>,
    pub(super) snippet: Option<Arc<Snippet>>,
    pub(super) added: Vec<Added>,
    pub(super) inheritance: Option<Inheritance>,
    /// It asks for a protection that cannot be applied, so it answers 500.
    pub(super) is_closed: bool,
}

#[derive(Debug)]
pub(super) struct Snippet {
    pub(super) level: Level,
    /// The variables that it sets.
    pub(super) declared: BTreeSet<String>,
    /// Those that it reads, and the host's snippet must set.
    pub(super) needed: Vec<(String, Fault)>,
}

#[derive(Debug, Clone)]
pub(super) struct Route {
    /// The path, without a modifier such as `~`.
    pub(super) path: Arc<str>,
    pub(super) matcher: Matcher,
    pub(super) scope: Scope,
    pub(super) error_pages: Vec<Arc<ErrorPage>>,
    /// The first whose conditions hold decides. The last has none.
    pub(super) choices: Vec<Choice>,
    pub(super) delegate: Option<Delegate>,
}

impl Route {
    pub(super) fn new(path: &str, matcher: Matcher) -> Self {
        let (error_pages, choices) = Default::default();
        Self {
            path: path.into(),
            matcher,
            scope: Scope::default(),
            error_pages,
            choices,
            delegate: None,
        }
    }

    /// Whether it has matches or splits.
    pub(super) fn branches(&self) -> bool {
        !matches!(&*self.choices, [only] if only.shares.len() == 1)
    }

    /// Two routes with the same key take the same requests.
    pub(super) fn key(&self) -> (u8, &str) {
        match &self.matcher {
            Matcher::Exact(text) => (0, text),
            Matcher::Prefix(text) | Matcher::FirmPrefix(text) | Matcher::Named(text) => (1, text),
            Matcher::Pattern(pattern) => (2 + u8::from(pattern.ignores_case()), pattern.as_str()),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Delegate {
    Named(Name),
    Selected(Selector),
}

#[derive(Debug, Clone)]
pub(super) struct Choice {
    pub(super) conditions: Vec<Condition>,
    /// Actions, each with its percentage of the requests.
    pub(super) shares: Vec<(u8, Action)>,
}

impl From<Action> for Choice {
    fn from(action: Action) -> Self {
        Self { conditions: Vec::new(), shares: vec![(100, action)] }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Action {
    Proxy(Arc<Upstream>, Option<Arc<Changes>>),
    /// A response of the proxy's own, with its headers.
    Reply(Arc<Reply>, Vec<(HeaderName, Template)>),
}

/// What a proxying action does to requests and responses.
#[derive(Debug, Default)]
pub(super) struct Changes {
    pub(super) rewrite: Option<Step>,
    pub(super) drops_client_headers: bool,
    pub(super) sent: Vec<(HeaderName, Template)>,
    pub(super) added: Vec<Added>,
    pub(super) hidden: Vec<HeaderName>,
    pub(super) passed: Vec<HeaderName>,
    pub(super) substitutions: Option<Arc<Substitutions>>,
}

#[derive(Debug)]
pub(super) struct ErrorPage {
    pub(super) statuses: Vec<StatusCode>,
    /// The status that the client gets, if that is not the error's.
    pub(super) status: Option<StatusCode>,
    pub(super) reply: Reply,
    pub(super) headers: Vec<(HeaderName, Template)>,
}

#[derive(Debug)]
pub(super) struct Upstream {
    /// The name that F5 gives it, which is the default for SNI and for a health check's Host.
    pub(super) name: String,
    pub(super) endpoints: Endpoints,
    pub(super) cookie: Option<Arc<Cookie>>,
    pub(super) is_tls: bool,
    /// It asks for something without which its requests must not be served.
    pub(super) is_closed: bool,
    pub(super) tuning: Tuning,
}

/// Which endpoints an upstream has, and how one is picked.
#[derive(Debug, Clone)]
pub(super) struct Endpoints {
    pub(super) target: ServicePortRef,
    pub(super) via: Via,
    pub(super) balance: Balance,
    pub(super) check: Option<ActiveCheck>,
    pub(super) slow_start: Duration,
    pub(super) backup: Option<ServicePortRef>,
}

/// What a rule takes from its upstream. Upstreams that agree in it can share a rule.
#[derive(Debug, PartialEq)]
pub(super) struct Tuning {
    pub(super) timeouts: Timeouts,
    pub(super) retry: Retry,
    pub(super) body_limit: Option<u64>,
    pub(super) body_in_memory: u64,
    /// The most bytes of a response that are read ahead, if it is buffered.
    pub(super) read_ahead: Option<u64>,
    pub(super) is_grpc: bool,
    pub(super) allows_upgrades: bool,
    pub(super) sources: Sources,
}

/// A TransportServer.
#[derive(Debug)]
pub(super) struct Transport {
    pub(super) listener: Arc<str>,
    /// `Tcp`, `Udp`, or `Https` for TLS passthrough.
    pub(super) kind: ListenerKind,
    pub(super) host: Arc<str>,
    pub(super) secret: Option<Name>,
    /// `None` if it refuses every connection.
    pub(super) endpoints: Option<Endpoints>,
    pub(super) addresses: AddressRules,
    pub(super) retry: Retry,
    pub(super) idle_timeout: Duration,
    pub(super) replies: u64,
}

impl Transport {
    pub(super) fn is_passthrough(&self) -> bool {
        self.kind == ListenerKind::Https
    }
}

/// A valid listener of the GlobalConfiguration.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct CustomListener {
    pub(super) name: String,
    pub(super) kind: ListenerKind,
    pub(super) port: u16,
    /// The addresses to bind, if they are not the usual ones.
    pub(super) addresses: Option<Arc<[IpAddr]>>,
}
