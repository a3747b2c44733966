//! What all workers read.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arc_swap::ArcSwap;
use foldhash::HashSet;
use hawsepipe_ports::Sharing;
use hawsepipe_routing::table::{ListenerId, ListenerKind, SocketId, Table};

use crate::counters::Totals;
use crate::metrics::MetricOptions;
use crate::shared_limits::SharedLimits;
use crate::telemetry::Exporter;
use crate::telemetry::allowance::Allowances;
use crate::telemetry::firewall::Recorder;
use crate::telemetry::refusal_log::RefusalLog;
use crate::tls::backend::Connector;
use crate::tls::server::Terminator;

/// What is fixed for the life of the process.
#[derive(Debug, Clone)]
pub struct Options {
    /// Whether another process may listen on the same ports.
    pub sharing: Sharing,
    /// What is counted of requests, if anything is.
    pub metrics: Option<MetricOptions>,
}

/// What all workers read.
pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) table: ArcSwap<Table>,
    /// The address of each open listening socket.
    pub(crate) bound: ArcSwap<Vec<(ListenerId, SocketAddr)>>,
    /// The sockets beside which a UDP port is open for HTTP/3.
    pub(crate) quic_sockets: ArcSwap<HashSet<SocketId>>,
    pub(crate) terminator: Terminator,
    pub(crate) tls_refusals: RefusalLog,
    pub(crate) connector: Arc<Connector>,
    pub(crate) totals: Totals,
    pub(crate) exporter: Exporter,
    pub(crate) limits: SharedLimits,
    /// The connections that have been accepted so far.
    pub(crate) connections: AtomicU64,
    /// The lines that requests may add to the error log.
    pub(crate) error_lines: Allowances,
    pub(crate) firewall_matches: Recorder,
}

impl Shared {
    pub(crate) fn new(
        options: Options,
        table: &Arc<Table>,
        workers: usize,
        exporter: Exporter,
    ) -> Result<Self, rustls::Error> {
        Ok(Self {
            options,
            table: ArcSwap::new(Arc::clone(table)),
            bound: ArcSwap::default(),
            quic_sockets: ArcSwap::default(),
            terminator: Terminator::new()?,
            tls_refusals: RefusalLog::default(),
            connector: Arc::new(Connector::new()?),
            totals: Totals((0..workers).map(|_| Arc::default()).collect()),
            exporter,
            limits: SharedLimits::default(),
            error_lines: Allowances::default(),
            firewall_matches: Recorder::default(),
            connections: AtomicU64::new(0),
        })
    }

    /// A listener's real port, which the system picked if the configured one is zero.
    pub(crate) fn port_of(&self, listener: ListenerId) -> u16 {
        let bound = self.bound.load();
        bound.iter().find(|(id, _)| *id == listener).map_or(listener.port, |(_, at)| at.port())
    }

    /// The ports on which the proxy itself serves HTTP or HTTPS at `ip`.
    pub(crate) fn web_ports(&self, ip: IpAddr) -> Vec<u16> {
        let serves = |(id, address): &&(ListenerId, SocketAddr)| {
            let is_wildcard = address.ip().is_unspecified() && address.is_ipv4() == ip.is_ipv4();
            matches!(id.kind, ListenerKind::Http | ListenerKind::Https)
                && (is_wildcard || address.ip() == ip)
        };
        self.bound.load().iter().filter(serves).map(|(_, address)| address.port()).collect()
    }
}
