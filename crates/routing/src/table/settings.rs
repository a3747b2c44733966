//! What holds for the whole process, whichever listener and host a request comes to.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};

use crate::egress::Egress;
use crate::filters::{AddressSet, LimitStore};
use crate::log_level::LogLevel;
use crate::matching::ValueSet;
use crate::template::Template;
use crate::tls::TlsSessions;
use crate::variables::ComputedVariables;

/// What holds for the whole process.
#[derive(Debug)]
pub struct Settings {
    /// The number of workers, read once at start; `None` follows the CPU limit.
    pub workers: Option<usize>,
    /// The longest wait for open connections at shutdown.
    pub drain_timeout: Duration,
    /// Which proxies in front are trusted to name the client.
    pub forwarding: Forwarding,
    /// The treatment of headers that is the same for all requests.
    pub headers: Headers,
    /// The resumption of clients' TLS sessions.
    pub tls_sessions: TlsSessions,
    /// Where URLs and external names may lead.
    pub egress: Egress,
    /// Where replicas share rate limits.
    pub limit_store: Option<LimitStore>,
    /// The reuse of connections to backends.
    pub pooling: Pooling,
    /// The access log of HTTP requests, unless it is off.
    pub access_log: Option<AccessLog>,
    /// The log of what goes wrong with traffic.
    pub error_log: ErrorLog,
    /// The sampling and export of spans.
    pub tracing: Arc<Tracing>,
    /// Further access logs. There are none unless `access_log` is present.
    pub more_access_logs: Vec<AccessLog>,
    /// Each subrequest to an auth service gets a line in the access logs.
    pub logs_auth_subrequests: bool,
    /// `//` in a path stays as it is for variables and rewrites.
    pub keeps_double_slashes: bool,
    /// The variables that are computed when they are read.
    pub variables: Arc<ComputedVariables>,
}

/// Which proxies in front are trusted to name the client, and by which headers.
#[derive(Debug)]
pub struct Forwarding {
    /// The peers that may name the client.
    pub trusted: AddressSet,
    /// Which `X-Forwarded-*` headers are trusted.
    pub trusted_headers: ForwardedHeaders,
    /// The header that holds the chain of addresses.
    pub for_header: HeaderName,
    /// The header that is passed on as `X-Original-Forwarded-Host`.
    pub host_header: HeaderName,
    /// Backends get the whole chain in `X-Forwarded-For`.
    pub full_chain: bool,
    /// One more header in which backends get the client's address.
    pub client_header: Option<HeaderName>,
    /// The header that names the client. It is usually `for_header`.
    pub address_header: HeaderName,
    /// Trusted addresses in that header are skipped. Otherwise its last address is the client's.
    pub is_recursive: bool,
}

/// Which `X-Forwarded-*` headers are trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ForwardedHeaders {
    /// None of them.
    Ignored,
    /// The address, from trusted peers.
    Address,
    /// The address from trusted peers; the scheme, host and port from any.
    All,
}

/// The treatment of headers that is the same for all requests.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a setting of its own")]
pub struct Headers {
    /// Which request headers are passed on.
    pub names: HeaderNamePolicy,
    /// Requests without an id get one.
    pub generate_request_id: bool,
    /// Backends get `X-Original-URI`.
    pub original_uri: bool,
    /// Backends' `Server` header is passed on.
    pub backend_server: bool,
    /// The `Server` header of responses that have none.
    pub server: Option<HeaderValue>,
    /// The Content-Type of texts that the proxy sends itself.
    pub default_type: HeaderValue,
    /// Some template reads the sizes of attempts or the request's body, so those are recorded.
    pub are_read_later: bool,
}

/// Which request headers are passed on, by the characters in their names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeaderNamePolicy {
    /// Letters, digits and `-`.
    Plain,
    /// Letters, digits, `-` and `_`.
    WithUnderscores,
    /// Any.
    Any,
}

impl HeaderNamePolicy {
    /// Whether a header of this name is passed on.
    pub fn admit(self, name: &HeaderName) -> bool {
        // The least lenient policy that admits each byte. Every header of every request passes here.
        const NEEDED: [u8; 256] = {
            let (mut table, mut byte) = ([2; 256], 0_u8);
            let mut rest = table.as_mut_slice();
            while let [entry, after @ ..] = rest {
                *entry = match byte {
                    b'a'..=b'z' | b'0'..=b'9' | b'-' => 0,
                    b'_' => 1,
                    _ => 2,
                };
                (rest, byte) = (after, byte.wrapping_add(1));
            }
            table
        };
        let of_byte = |byte| NEEDED.get(usize::from(byte)).copied().unwrap_or(2);
        let needed = name.as_str().bytes().fold(0, |all, byte| all | of_byte(byte));
        match self {
            Self::Any => true,
            Self::WithUnderscores => needed <= 1,
            Self::Plain => needed == 0,
        }
    }
}

/// The reuse of connections to backends.
#[derive(Debug, Clone, Copy)]
pub struct Pooling {
    /// Idle connections that one worker keeps.
    pub max_idle: usize,
    /// Requests on one connection.
    pub max_requests: u64,
    /// The longest life of a connection.
    pub max_age: Duration,
    /// The longest pause between two requests.
    pub idle_timeout: Duration,
}

/// The access log.
#[derive(Debug)]
pub struct AccessLog {
    /// One line, without its end.
    pub format: Template,
    /// How values are made safe for it.
    pub escape: Escape,
    /// Where lines go.
    pub destination: Arc<LogDestination>,
    /// The targets that are not logged.
    pub skipped: Option<ValueSet>,
    /// A request is logged only if this is neither empty nor `0`.
    pub condition: Option<Template>,
}

/// Where the lines of a log go.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub enum LogDestination {
    /// To standard output.
    #[default]
    Stdout,
    /// To the end of a file.
    File(PathBuf),
    /// To `host:port`, by UDP.
    Syslog(String),
}

/// The log of what goes wrong with traffic, which is nginx's error log.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ErrorLog {
    /// The least severity that is written.
    pub level: LogLevel,
    /// The file that it is appended to; `None` is standard error.
    pub path: Option<PathBuf>,
}

/// Which spans are kept, and where they go.
#[derive(Debug)]
pub struct Tracing {
    /// `host:port` of an OTLP receiver.
    pub collector: String,
    /// `service.name`.
    pub service: String,
    /// The share of traces that is sampled.
    pub share: f64,
    /// The parent span's sampling decision overrides `share`.
    pub follows_parent: bool,
    /// The most spans that are queued for export.
    pub max_queued: usize,
    /// Spans in one export.
    pub max_batch: usize,
    /// How long spans wait for a batch to fill.
    pub delay: Duration,
}

/// How values are made safe for a log line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    /// As `\xHH`; an absent value is `-`.
    Hex,
    /// As in a JSON string; an absent value is empty.
    Json,
    /// Only line ends are escaped; an absent value is empty.
    LineEnds,
}
