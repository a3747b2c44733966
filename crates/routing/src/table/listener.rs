//! Listeners: a port, and what is served on it.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::version::TLS13;

use super::{Router, StreamRule};
use crate::backend::Weighted;
use crate::filters::AddressSet;
use crate::matching::Hosts;
use crate::tls::{Certificates, ServerTls, TlsOffer};

/// One port, on all local addresses or on one.
#[derive(Debug, Clone)]
pub struct Listener {
    /// The port; zero lets the system pick a free one.
    pub port: u16,
    /// The port that clients believe they reach, if that is another.
    pub public_port: Option<u16>,
    /// The addresses to bind.
    pub addresses: Arc<[IpAddr]>,
    /// The one local address whose clients it takes. Listeners of one port share their sockets, and
    /// the one without such an address takes all other clients.
    pub own_address: Option<IpAddr>,
    /// The process does not start if this listener cannot be opened.
    pub is_essential: bool,
    /// The limits and PROXY protocol settings of its connections.
    pub clients: Arc<ClientPolicy>,
    /// What it serves.
    pub protocol: ListenerProtocol,
}

/// What a listener serves.
#[derive(Debug, Clone)]
pub enum ListenerProtocol {
    /// Plain HTTP.
    Http(Arc<Router>),
    /// TLS, which carries HTTP or is passed through.
    Tls(Arc<TlsServers>, Arc<Router>),
    /// TCP connections, which go to a backend as they are.
    Tcp(Arc<StreamRule>),
    /// UDP datagrams, which go to a backend as they are.
    Udp(Arc<StreamRule>),
}

/// Names a listener across tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ListenerId {
    /// What it serves.
    pub kind: ListenerKind,
    /// Its configured port, which may be zero.
    pub port: u16,
    /// Its [`Listener::own_address`].
    pub own_address: Option<IpAddr>,
}

/// Names the sockets of a port. They stay open for as long as the table has a listener for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SocketId {
    /// `Tcp` or `Udp`. Each kind of listener gets a free port of its own, so with port zero it is
    /// the listener's kind.
    kind: ListenerKind,
    /// The configured port, which may be zero.
    pub port: u16,
}

impl ListenerId {
    /// The listener of a port that has no address of its own.
    pub fn new(kind: ListenerKind, port: u16) -> Self {
        Self { kind, port, own_address: None }
    }

    /// The sockets on which it is reached.
    pub fn socket(self) -> SocketId {
        let is_distinct = self.port == 0 || self.kind == ListenerKind::Udp;
        SocketId { kind: if is_distinct { self.kind } else { ListenerKind::Tcp }, port: self.port }
    }
}

impl SocketId {
    /// Whether the sockets take datagrams, and not connections.
    pub fn is_udp(self) -> bool {
        self.kind == ListenerKind::Udp
    }
}

/// The kinds of [`ListenerProtocol`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are the protocols")]
pub enum ListenerKind {
    Http,
    Https,
    Tcp,
    Udp,
}

impl fmt::Display for ListenerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        })
    }
}

impl Listener {
    /// Its name across tables.
    pub fn id(&self) -> ListenerId {
        let kind = match self.protocol {
            ListenerProtocol::Http(_) => ListenerKind::Http,
            ListenerProtocol::Tls(..) => ListenerKind::Https,
            ListenerProtocol::Tcp(_) => ListenerKind::Tcp,
            ListenerProtocol::Udp(_) => ListenerKind::Udp,
        };
        ListenerId { kind, port: self.port, own_address: self.own_address }
    }

    /// Its virtual hosts, if it serves HTTP.
    pub fn router(&self) -> Option<&Router> {
        match &self.protocol {
            ListenerProtocol::Http(router) | ListenerProtocol::Tls(_, router) => Some(router),
            ListenerProtocol::Tcp(_) | ListenerProtocol::Udp(_) => None,
        }
    }

    /// Its TLS settings by server name, if it serves TLS.
    pub fn tls(&self) -> Option<&TlsServers> {
        if let ListenerProtocol::Tls(servers, _) = &self.protocol { Some(servers) } else { None }
    }

    /// Whether it also serves HTTP/3, on the UDP port of the same number. QUIC has no place for a
    /// PROXY protocol header, so a listener that reads those does not.
    pub fn has_http3(&self) -> bool {
        self.clients.limits.http3 && self.clients.proxy_protocol.is_none() && self.tls().is_some()
    }

    /// Its one rule, if it serves TCP or UDP.
    pub fn stream(&self) -> Option<&Arc<StreamRule>> {
        match &self.protocol {
            ListenerProtocol::Tcp(rule) | ListenerProtocol::Udp(rule) => Some(rule),
            ListenerProtocol::Http(_) | ListenerProtocol::Tls(..) => None,
        }
    }

    /// Whether its port is to be open now; see [`StreamRule::waits_for_endpoints`].
    pub fn is_ready(&self) -> bool {
        let has_endpoints = |it: &Weighted| it.upstream.backend.lists_endpoints();
        self.stream()
            .filter(|rule| rule.waits_for_endpoints)
            .is_none_or(|rule| rule.backends.backends.iter().any(has_endpoints))
    }
}

/// The limits and PROXY protocol settings of a listener's connections.
#[derive(Debug, Clone)]
pub struct ClientPolicy {
    /// Timeouts and sizes.
    pub limits: ClientLimits,
    /// Present if connections start with a PROXY protocol header.
    pub proxy_protocol: Option<ProxyProtocol>,
}

/// How a listener reads PROXY protocol headers.
#[derive(Debug, Clone)]
pub struct ProxyProtocol {
    /// How long a required header may take.
    pub timeout: Duration,
    /// A connection without a header is closed.
    pub is_required: bool,
    /// The peers whose headers may name the client.
    pub trusted: AddressSet,
}

/// Limits on clients' connections.
#[derive(Debug, Clone)]
pub struct ClientLimits {
    /// For a handshake, and for a request's head.
    pub head_timeout: Duration,
    /// Between two requests; zero ends each connection after one.
    pub idle_timeout: Duration,
    /// Requests on one connection.
    pub max_requests: u64,
    /// The longest request line or header line.
    pub max_line: usize,
    /// The largest head.
    pub max_head: usize,
    /// Whether HTTP/2 is offered.
    pub http2: bool,
    /// Whether HTTP/3 is offered; see [`Listener::has_http3`].
    pub http3: bool,
    /// Streams at once on one HTTP/2 or HTTP/3 connection.
    pub max_streams: u32,
}

/// What becomes of a listener's TLS connections, by the name that they ask for (SNI).
#[derive(Debug, Clone)]
pub struct TlsServers {
    /// Whether the proxy terminates a connection, and how.
    pub servers: Hosts<TlsServer>,
    /// The certificates for the connections that the proxy terminates.
    pub certificates: Certificates,
    /// Some hosts have a [`Scope`](super::Scope), so a request's must be compared with that of its
    /// connection's server name.
    pub has_scopes: bool,
}

impl TlsServers {
    /// What QUIC handshakes offer. That is fixed before the client's server name is known, so it is
    /// what a client without one gets.
    pub fn quic_offer(&self) -> &TlsOffer {
        static USUAL: LazyLock<TlsOffer> = LazyLock::new(|| TlsOffer {
            provider: Arc::new(rustls::crypto::aws_lc_rs::default_provider()),
            versions: vec![&TLS13],
            own_order: true,
        });
        match self.servers.catch_all() {
            TlsServer::Https(server) | TlsServer::Terminate(server, _) => &server.offer,
            TlsServer::Passthrough(_) => &USUAL,
        }
    }

    /// Whether `name` may be served over QUIC: it is HTTPS, asks for no client certificate, and
    /// would itself offer all that [`Self::quic_offer`] does.
    pub fn allows_quic(&self, name: &str) -> bool {
        let TlsServer::Https(server) = self.servers.find(name).host else { return false };
        let (own, common) = (&server.offer.provider, &self.quic_offer().provider);
        let covers = || {
            let mut suites = common.cipher_suites.iter().filter(|suite| suite.tls13().is_some());
            let has_group = |name| own.kx_groups.iter().any(|group| group.name() == name);
            suites.all(|suite| own.cipher_suites.contains(suite))
                && common.kx_groups.iter().all(|group| has_group(group.name()))
        };
        server.certificate_request.is_none()
            && !server.is_refused
            && server.offer.versions.contains(&&TLS13)
            && (Arc::ptr_eq(own, common) || covers())
    }
}

/// What becomes of the TLS connections for one name.
#[derive(Debug, Clone)]
pub enum TlsServer {
    /// The proxy terminates them, and serves HTTP.
    Https(Arc<ServerTls>),
    /// The proxy terminates them, and passes on what they carry.
    Terminate(Arc<ServerTls>, Arc<StreamRule>),
    /// They go to a backend undecrypted.
    Passthrough(Arc<StreamRule>),
}
