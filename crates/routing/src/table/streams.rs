//! Rules for traffic that is passed on as it is: TCP, UDP and TLS passthrough.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::AccessLog;
use crate::backend::{Retry, Split, Upstream};
use crate::filters::{AddressGuard, Verdict};

/// Where TCP connections or UDP datagrams go.
#[derive(Debug)]
pub struct StreamRule {
    /// The custom resource that declares it, if one does.
    pub origin: Option<Box<StreamOrigin>>,
    /// A client must pass all of these.
    pub guards: Box<[Arc<AddressGuard>]>,
    /// The backends. Only their weights decide among them.
    pub backends: Split,
    /// When another endpoint is tried.
    pub retry: Retry,
    /// The longest wait for a TCP endpoint to accept.
    pub connect_timeout: Duration,
    /// A session ends when nothing has moved for this long.
    pub idle_timeout: Duration,
    /// A TCP backend is sent a PROXY protocol header first.
    pub sends_proxy_header: bool,
    /// The UDP datagrams that are expected in reply to one.
    pub replies: u64,
    /// After this many UDP datagrams, a client's next one starts a new session.
    pub max_requests: u64,
    /// Its port is closed while the backends have no endpoints, since TCP and UDP have no way to
    /// answer 503.
    pub waits_for_endpoints: bool,
    /// The log of sessions, unless it is off.
    pub access_log: Option<Arc<AccessLog>>,
}

/// The object that declares a [`StreamRule`], for the log.
#[derive(Debug)]
pub struct StreamOrigin {
    /// Its kind, such as `TCPRoute`.
    pub kind: &'static str,
    /// Its namespace.
    pub namespace: Box<str>,
    /// Its name.
    pub name: Box<str>,
}

impl StreamRule {
    /// Whether a client may connect.
    pub fn admits(&self, client: IpAddr) -> bool {
        self.guards.iter().all(|guard| guard.judge(client, None) != Some(Verdict::Deny))
    }

    /// The backend of a new session.
    pub fn choose(&self) -> Option<&Upstream> {
        let position = self.backends.by_weight(|total| self.backends.draw(total));
        self.backends.backends.get(position).map(|chosen| &chosen.upstream)
    }
}
