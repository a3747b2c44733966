//! The settings of active health checks: the proxy probes each endpoint of a backend, and sends no
//! traffic to one that fails.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use http::uri::{Authority, PathAndQuery};
use http::{HeaderName, HeaderValue, StatusCode};

use super::{Encryption, Protocol, Timeouts, Upstream};
use crate::egress::Author;
use crate::matching::Pattern;
use crate::template::Part;
use crate::tls::BackendTls;

/// How each replica checks each endpoint of a backend.
#[derive(Debug, Clone, PartialEq)]
pub struct ActiveCheck {
    /// What is sent, and what must come back.
    pub probe: Probe,
    /// The port to probe, if that is not the endpoint's.
    pub port: Option<u16>,
    /// Who chose `port`, which limits the ports of loopback and link-local endpoints.
    pub author: Author,
    /// Present if an HTTP or gRPC probe goes over TLS.
    pub tls: Option<ProbeTls>,
    /// How long each step of a probe may take.
    pub timeouts: Timeouts,
    /// The pause between two probes; at least [`Self::MIN_INTERVAL`] is kept.
    pub interval: Duration,
    /// The most that is added to each pause at random.
    pub jitter: Duration,
    /// So many failures in a row take a healthy endpoint out.
    pub fails: u32,
    /// So many passes in a row bring an unhealthy one back.
    pub passes: u32,
    /// A new endpoint gets no traffic until it has passed once.
    pub is_mandatory: bool,
}

impl ActiveCheck {
    /// The shortest pause between two probes of an endpoint.
    pub const MIN_INTERVAL: Duration = Duration::from_millis(100);

    /// This check with the TLS and the HTTP/2 that `upstream` has, unless it goes to another port.
    #[must_use]
    pub fn following(&self, upstream: &Upstream) -> Self {
        let mut check = self.clone();
        if check.port.is_some() {
            return check;
        }
        if upstream.encryption == Encryption::Always {
            check.tls = Some(upstream.tls.as_ref().map(ProbeTls::of).unwrap_or_default());
        }
        if let Probe::Http { is_http2, .. } = &mut check.probe {
            *is_http2 = matches!(upstream.protocol, Protocol::Http2);
        }
        check
    }
}

/// TLS for a probe.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProbeTls {
    /// Verification, SNI and the proxy's own certificate. Without this, TLS only encrypts.
    pub profile: Option<Arc<BackendTls>>,
    /// The name to verify and to send, in place of the profile's, which may read a request.
    pub server_name: Box<str>,
}

impl ProbeTls {
    /// The options of a backend's requests. A name with variables has no value without a request,
    /// so then a probe verifies nothing.
    pub fn of(profile: &Arc<BackendTls>) -> Self {
        if let [Part::Text(name)] = profile.name.parts() {
            return Self { profile: Some(Arc::clone(profile)), server_name: name.clone() };
        }
        let unverified = BackendTls { trust: None, ..BackendTls::clone(profile) };
        Self { profile: Some(Arc::new(unverified)), server_name: Box::default() }
    }
}

/// One kind of probe.
#[derive(Debug, Clone, PartialEq)]
pub enum Probe {
    /// A GET.
    Http {
        /// Its path and query.
        target: PathAndQuery,
        /// Its Host, if that is not the endpoint's address.
        host: Option<Authority>,
        /// More headers, which replace the proxy's own.
        headers: Vec<(HeaderName, HeaderValue)>,
        /// It is sent in HTTP/2.
        is_http2: bool,
        /// The statuses that pass.
        statuses: StatusMatch,
    },
    /// A call of `grpc.health.v1.Health/Check`, which must answer `SERVING`.
    Grpc {
        /// The service to ask about; empty for the whole server.
        service: Box<str>,
        /// The call's authority, if that is not the endpoint's address.
        host: Option<Authority>,
        /// More headers.
        headers: Vec<(HeaderName, HeaderValue)>,
        /// A gRPC status that passes too, such as 12 from a server that lacks the method.
        passing_status: Option<u32>,
    },
    /// A TCP connection.
    Tcp(Dialogue),
    /// A UDP datagram. If nothing is expected, the probe passes unless the port is unreachable.
    Udp(Dialogue),
}

/// What a TCP or UDP probe says and expects.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dialogue {
    /// What is sent first.
    pub send: Box<[u8]>,
    /// What the first 16 KiB of the answer must have.
    pub expect: Option<Expected>,
}

/// What an answer must have.
#[derive(Debug, Clone, PartialEq)]
pub enum Expected {
    /// These bytes, anywhere.
    Bytes(Box<[u8]>),
    /// A match of this pattern.
    Pattern(Pattern),
}

/// A set of statuses. The default is 2xx and 3xx.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StatusMatch {
    ranges: Box<[RangeInclusive<u16>]>,
    is_negated: bool,
}

impl StatusMatch {
    /// Reads statuses and ranges such as `200 301-303`, separated by blanks or commas. A leading
    /// `!` stands for all others.
    pub fn parse(text: &str) -> Option<Self> {
        let negated = text.trim().strip_prefix('!');
        let words = negated.unwrap_or(text).split([' ', ',']).map(str::trim);
        let range = |word: &str| {
            let (low, high) = word.split_once('-').unwrap_or((word, word));
            let (low, high): (u16, u16) = (low.parse().ok()?, high.parse().ok()?);
            (100 <= low && low <= high && high <= 599).then_some(low..=high)
        };
        let ranges: Box<[_]> =
            words.filter(|it| !it.is_empty()).map(range).collect::<Option<_>>()?;
        (!ranges.is_empty()).then_some(Self { ranges, is_negated: negated.is_some() })
    }

    /// Whether `status` is in the set.
    pub fn contains(&self, status: StatusCode) -> bool {
        self.ranges.iter().any(|range| range.contains(&status.as_u16())) != self.is_negated
    }
}

impl Default for StatusMatch {
    fn default() -> Self {
        Self { ranges: [200..=399; 1].into(), is_negated: false }
    }
}
