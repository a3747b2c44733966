//! What one object asks for, checked and typed. Ingresses and custom resources are both read into
//! these types, which hold no Secret, backend or other object.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{ActiveCheck, Balance, Cookie, EndpointLimits, Retry, Timeouts};
use hawsepipe_routing::filters::{AddressRules, Reply, Step, Substitutions};
use hawsepipe_routing::matching::{Case, Condition, Matcher};
use hawsepipe_routing::table::{ListenerKind, Sources};
use hawsepipe_routing::template::Template;
use hawsepipe_routing::tls::TlsOffer;
use http::{HeaderName, HeaderValue, StatusCode};

use super::policy::Policy;
use crate::Options;
use crate::declared::f5::syntax::{Added, Inheritance};
use crate::finding::Unit;
use crate::frontend::endpoints::Via;
use crate::frontend::nginx::{Declarations, Fault, Footprint, Level};
use crate::objects::f5::Selector;
use crate::objects::pod::Labels;
use crate::objects::{Name, ObjectRef, PortRef, Service, ServicePortRef};

/// One object of our class.
#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) object: ObjectRef,
    pub(crate) created: i64,
    pub(crate) uid: Option<Box<str>>,
    /// The object is invalid. `content` then has what could be read.
    pub(crate) is_rejected: bool,
    /// It asks for access control, or is rejected and its last version did.
    pub(crate) is_guarded: bool,
    pub(crate) content: Content,
    /// What its `http-snippets` declare.
    pub(crate) declarations: Option<Declarations>,
    /// The number of its routes, actions and other parts.
    pub(crate) parts: usize,
    /// If it is a Policy, the bytes that each rule copies from it.
    pub(crate) copied: usize,
}

#[derive(Debug)]
pub(crate) enum Content {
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
pub(crate) enum Role {
    Ingress,
    Master,
    Minion,
    /// cert-manager's Ingress for an HTTP-01 challenge.
    Solver,
    VirtualServer,
}

impl Document {
    /// The sort key for claims: the older object comes first, and within one second the greater UID.
    pub(crate) fn age(&self) -> impl Ord + use<'_> {
        (self.created, Reverse(&self.uid), &self.object)
    }

    pub(crate) fn units(&self) -> Vec<Unit> {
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
    pub(crate) fn host(&self, name: &str) -> Option<(Role, &Host)> {
        let Content::Hosts(role, hosts) = &self.content else { return None };
        Some((*role, hosts.get(hosts.binary_search_by(|it| (*it.name).cmp(name)).ok()?)?))
    }

    /// What it asks for, if it is a Policy that could be read.
    pub(crate) fn policy(&self) -> Option<&Policy> {
        let Content::Policy(policy) = &self.content else { return None };
        policy.as_deref()
    }

    /// The ports that its annotations ask for in place of 80 and 443, each with whether it has TLS.
    pub(crate) fn ports(&self) -> BTreeSet<(u16, bool)> {
        let mut all = BTreeSet::new();
        if let Content::Hosts(Role::Ingress | Role::Master, hosts) = &self.content {
            for host in hosts.iter().filter(|_| self.competes()) {
                let Ports::Numbered([plain, secure]) = &host.ports else { continue };
                let secure = secure.iter().filter(|_| !matches!(host.tls, Tls::Off));
                all.extend(plain.iter().map(|&it| (it, false)).chain(secure.map(|&it| (it, true))));
            }
        }
        all.retain(|it| !matches!(it, (80, false) | (443, true)));
        all
    }

    /// Whether it takes part in the contest for a host or a path. A rejected object does if it is
    /// guarded, so that its requests reach nothing that lacks its guards.
    pub(crate) fn competes(&self) -> bool {
        !self.is_rejected || self.is_guarded
    }
}

/// One host of an Ingress, or that of a VirtualServer.
#[derive(Debug, Clone, Default)]
pub(crate) struct Host {
    pub(crate) name: Arc<str>,
    pub(crate) tls: Tls,
    pub(crate) offer: Option<TlsOffer>,
    pub(crate) ports: Ports,
    /// The status of the redirect for a plain connection, and whether its URL names the port.
    pub(crate) redirects_plain: Option<(StatusCode, bool)>,
    /// The status of the redirect for `X-Forwarded-Proto: http`.
    pub(crate) redirects_forwarded: Option<StatusCode>,
    /// The backends' `X-Forwarded-Proto`, if that is not the connection's scheme.
    pub(crate) forwarded_proto: Option<Template>,
    /// The header's value, and whether `X-Forwarded-Proto` decides that it is sent.
    pub(crate) hsts: Option<(HeaderValue, bool)>,
    pub(crate) gunzip: bool,
    pub(crate) app_root: Option<Arc<Reply>>,
    pub(crate) scope: Scope,
    pub(crate) routes: Vec<Route>,
    /// The route of `spec.defaultBackend`.
    pub(crate) fallback: Option<Route>,
}

#[derive(Debug, Clone, Default)]
pub(crate) enum Tls {
    #[default]
    Off,
    /// With the certificate of `-wildcard-tls-secret`.
    Wildcard,
    Secret(Name),
}

impl Tls {
    /// The Secret that has the certificate.
    pub(crate) fn secret<'a>(&'a self, options: &'a Options) -> Option<&'a Name> {
        match self {
            Self::Off => None,
            Self::Wildcard => options.f5.wildcard_certificate.as_ref(),
            Self::Secret(name) => Some(name),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Ports {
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
pub(crate) struct Scope {
    pub(crate) policies: Vec<Name>,
    /// The guards of annotations.
    pub(crate) own_policies: Vec<Arc<Policy>>,
    pub(crate) snippet: Option<Arc<Snippet>>,
    pub(crate) added: Vec<Added>,
    pub(crate) inheritance: Option<Inheritance>,
    /// It asks for a protection that cannot be applied, so it answers 500.
    pub(crate) is_closed: bool,
    /// The bytes that each of its rules copies from an Ingress's annotations.
    pub(crate) copied: usize,
}

#[derive(Debug)]
pub(crate) struct Snippet {
    pub(crate) text: Box<str>,
    pub(crate) level: Level,
    pub(crate) footprint: Footprint,
    /// The variables that it sets.
    pub(crate) declared: BTreeSet<String>,
    /// Those that it reads, and the host's snippet must set.
    pub(crate) needed: Vec<(String, Fault)>,
}

#[derive(Debug, Clone)]
pub(crate) struct Route {
    /// The path, without a modifier such as `~`.
    pub(crate) path: Arc<str>,
    pub(crate) matcher: Matcher,
    pub(crate) scope: Scope,
    pub(crate) error_pages: Vec<Arc<ErrorPage>>,
    /// The first whose conditions hold decides. The last has none.
    pub(crate) choices: Vec<Choice>,
    pub(crate) delegate: Option<Delegate>,
}

impl Route {
    pub(crate) fn new(path: &str, matcher: Matcher) -> Self {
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

    /// A stand-in for the rules that no route declares, such as the one that answers 404.
    pub(crate) fn without_path() -> Self {
        Self::new("", Matcher::Prefix("".into()))
    }

    /// Whether it has matches or splits.
    pub(crate) fn branches(&self) -> bool {
        !matches!(&*self.choices, [only] if only.shares.len() == 1)
    }

    /// Two routes with the same key take the same requests.
    pub(crate) fn key(&self) -> (u8, &str) {
        match &self.matcher {
            Matcher::Exact(text) => (0, text),
            Matcher::Prefix(text) | Matcher::FirmPrefix(text) | Matcher::Named(text) => (1, text),
            Matcher::Pattern(pattern) => {
                (2 + u8::from(pattern.case() == Case::Ignored), pattern.as_str())
            }
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Delegate {
    Named(Name),
    Selected(Selector),
}

#[derive(Debug, Clone)]
pub(crate) struct Choice {
    pub(crate) conditions: Vec<Condition>,
    /// Actions, each with its percentage of the requests.
    pub(crate) shares: Vec<(u8, Action)>,
}

impl From<Action> for Choice {
    fn from(action: Action) -> Self {
        Self { conditions: Vec::new(), shares: vec![(100, action)] }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    Proxy(Arc<Upstream>, Option<Arc<Changes>>),
    /// A response of the proxy's own, with its headers.
    Reply(Arc<Reply>, Vec<(HeaderName, Template)>),
}

/// What a proxying action does to requests and responses.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub(crate) rewrite: Option<Step>,
    pub(crate) drops_client_headers: bool,
    pub(crate) sent: Vec<(HeaderName, Template)>,
    pub(crate) added: Vec<Added>,
    pub(crate) hidden: Vec<HeaderName>,
    pub(crate) passed: Vec<HeaderName>,
    /// The backend's headers that the proxy does not act on.
    pub(crate) ignored: Vec<HeaderName>,
    pub(crate) substitutions: Option<Arc<Substitutions>>,
}

#[derive(Debug)]
pub(crate) struct ErrorPage {
    pub(crate) statuses: Vec<StatusCode>,
    /// The status that the client gets, if that is not the error's.
    pub(crate) status: Option<StatusCode>,
    pub(crate) reply: Arc<Reply>,
    pub(crate) headers: Vec<(HeaderName, Template)>,
}

#[derive(Debug)]
pub(crate) struct Upstream {
    /// The name that F5 gives it, which is the default for SNI and for a health check's Host.
    pub(crate) name: String,
    pub(crate) endpoints: Endpoints,
    pub(crate) cookie: Option<Arc<Cookie>>,
    pub(crate) is_tls: bool,
    /// It asks for something without which its requests must not be served.
    pub(crate) is_closed: bool,
    pub(crate) tuning: Tuning,
    /// Its health check's `statusMatch` as it is written, for a conversion.
    pub(crate) status_match: String,
    /// The bytes that each rule copies from it, beside those that [`Scope::copied`] counts.
    pub(crate) copied: usize,
}

/// Which endpoints an upstream has, and how one is picked.
#[derive(Debug, Clone)]
pub(crate) struct Endpoints {
    pub(crate) target: ServicePortRef,
    pub(crate) via: Via,
    /// The labels that their Pods must have.
    pub(crate) labels: Option<Arc<Labels>>,
    pub(crate) limits: EndpointLimits,
    pub(crate) balance: Balance,
    pub(crate) check: Option<ActiveCheck>,
    /// Present if the Pods' readiness probe is the check, with whether that is mandatory.
    pub(crate) repeats_probe: Option<bool>,
    pub(crate) slow_start: Duration,
    pub(crate) backup: Option<ServicePortRef>,
}

/// The port of `service` that `wanted` stands for. F5 takes a port without a name, which is a
/// Service's only one, for any number.
pub(crate) fn chosen_port(service: &Service, wanted: &PortRef, via: Via) -> PortRef {
    let unnamed =
        service.ports.iter().find(|it| it.name.is_empty() && *it.protocol == *via.protocol());
    match (wanted, unnamed) {
        (PortRef::Number(_), Some(only)) if service.external_name.is_none() => {
            PortRef::Number(only.number)
        }
        (port, _) => port.clone(),
    }
}

/// What a rule takes from its upstream. Upstreams that agree in it can share a rule.
#[derive(Debug, PartialEq)]
pub(crate) struct Tuning {
    pub(crate) timeouts: Timeouts,
    pub(crate) retry: Retry,
    pub(crate) body_limit: Option<u64>,
    pub(crate) body_in_memory: u64,
    /// The most bytes of a response that are read ahead, if it is buffered.
    pub(crate) read_ahead: Option<u64>,
    pub(crate) is_grpc: bool,
    pub(crate) allows_upgrades: bool,
    pub(crate) sources: Sources,
}

/// A TransportServer.
#[derive(Debug)]
pub(crate) struct Transport {
    pub(crate) listener: Arc<str>,
    /// `Tcp`, `Udp`, or `Https` for TLS passthrough.
    pub(crate) kind: ListenerKind,
    pub(crate) host: Arc<str>,
    pub(crate) secret: Option<Name>,
    /// `None` if it refuses every connection.
    pub(crate) endpoints: Option<Endpoints>,
    pub(crate) addresses: AddressRules,
    pub(crate) retry: Retry,
    pub(crate) idle_timeout: Duration,
    pub(crate) replies: u64,
    pub(crate) max_requests: u64,
    pub(crate) connect_timeout: Duration,
    /// The name that F5 gives its upstream.
    pub(crate) upstream: String,
}

impl Transport {
    pub(crate) fn is_passthrough(&self) -> bool {
        self.kind == ListenerKind::Https
    }
}

/// A valid listener of the GlobalConfiguration.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct CustomListener {
    pub(crate) name: String,
    pub(crate) kind: ListenerKind,
    pub(crate) port: u16,
    /// The addresses to bind, if they are not the usual ones.
    pub(crate) addresses: Option<Arc<[IpAddr]>>,
}
