//! Subrequests: requests that the proxy makes to a URL, as for external auth and mirrors.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use hawsepipe_ports::Resolver;
use hawsepipe_routing::backend::{Backend, Timeouts};
use hawsepipe_routing::table::Pooling;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use http_body_util::BodyExt;

use super::attempt::{self, Attempt, AttemptOptions};
use super::connection::Destination;

use super::{Client, ClientPermits, Content, Failure, Permit};
use crate::body::{Payload, Upload};
use crate::headers::loops;
use crate::spelling::{Case, Spelling};
use crate::tls::backend::Tls;

const MINUTE: Duration = Duration::from_mins(1);
const TIMEOUTS: Timeouts = Timeouts { connect: MINUTE, send: MINUTE, read: MINUTE, total: None };
/// The most addresses of one name that are tried.
const MAX_ADDRESSES: usize = 3;

pub(crate) struct Subrequest {
    url: Uri,
    target: PathAndQuery,
    pub(crate) method: Method,
    pub(crate) headers: HeaderMap,
    /// The value of `CDN-Loop`. It is set last, so that no tenant's header replaces it.
    cdn_loop: HeaderValue,
    /// The case of an HTTP/1 client's header names.
    spelling: Option<Rc<Spelling>>,
    /// The names of the client's headers, as opposed to those that are set later.
    inherited: HashSet<HeaderName>,
    pub(crate) payload: Payload,
    /// Where it goes, if that is not to the addresses of the URL's host.
    pub(crate) endpoints: Option<Arc<Backend>>,
    /// TLS settings for an `https` URL. Without them, TLS encrypts but verifies nothing.
    pub(crate) tls: Option<Tls>,
    /// The connection of the client that waits for it, if one does.
    pub(crate) waiting_client: Option<ClientPermits>,
}

impl Subrequest {
    /// A GET without a body. `None` if `url` lacks a host or a path.
    pub(crate) fn new(
        url: Uri,
        mut headers: HeaderMap,
        cdn_loop: HeaderValue,
        spelling: Option<Rc<Spelling>>,
    ) -> Option<Self> {
        headers.insert(HOST, url.host()?.parse().ok()?);
        let target = url.path_and_query()?.clone();
        let (method, payload) = (Method::GET, Payload::default());
        let inherited = headers.keys().cloned().collect();
        Some(Self {
            url,
            target,
            method,
            headers,
            cdn_loop,
            spelling,
            inherited,
            payload,
            endpoints: None,
            tls: None,
            waiting_client: None,
        })
    }

    /// Sends it to one of the URL's addresses for which `is_permitted` holds.
    pub(crate) async fn send(
        self,
        client: &Client,
        pooling: &Pooling,
        is_permitted: impl Fn(&SocketAddr) -> bool,
    ) -> Result<Response<Content>, Failure> {
        let (host, uses_tls) =
            (self.url.host().unwrap_or_default(), self.url.scheme() == Some(&Scheme::HTTPS));
        let port = self.url.port_u16().unwrap_or(if uses_tls { 443 } else { 80 });
        let permit = Permit::for_url(host, port, self.waiting_client.as_ref())?;
        let addresses = match &self.endpoints {
            Some(backend) => Ok(next_in_turn(backend)),
            None => resolve(&client.resolver, host, port, is_permitted).await,
        };
        let mut outcome = Err(Failure::Connect(io::ErrorKind::NotFound.into()));
        for address in addresses.map_err(Failure::Connect)?.into_iter().take(MAX_ADDRESSES) {
            let destination = Destination {
                address,
                tls: uses_tls.then(|| self.tls.clone().unwrap_or_else(|| Tls::named(host))),
                http2: false,
            };
            for may_reuse in [true, false] {
                let options = AttemptOptions {
                    client,
                    destination: &destination,
                    timeouts: TIMEOUTS,
                    pooling,
                    may_reuse,
                    headroom: permit.headroom,
                    case: &self.case(),
                };
                outcome = attempt::make(
                    options,
                    self.request(),
                    &mut Attempt::new(address, Instant::now()),
                )
                .await;
                if !matches!(outcome, Err(Failure::Stale(_))) || self.payload.is_present() {
                    break;
                }
            }
            if let Ok(response) = &mut outcome {
                // For the access log.
                response.extensions_mut().insert(address);
            }
            if !matches!(outcome, Err(Failure::Connect(_) | Failure::ConnectTimeout)) {
                break;
            }
        }
        let response = outcome?;
        permit.note_answer();
        // The body owns the connection, so it keeps the permit too.
        Ok(response.map(|body| {
            Content::stream(body.map_frame(move |frame| {
                let _kept = &permit;
                frame
            }))
        }))
    }

    fn case(&self) -> Case {
        let added = self.headers.keys().filter(|name| !self.inherited.contains(*name));
        Case::of_request(self.spelling.as_ref(), || added.cloned().collect())
    }

    fn request(&self) -> Request<Upload> {
        let mut request = Request::new(Upload::of(&self.payload));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.target.clone().into();
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert(loops::CDN_LOOP, self.cdn_loop.clone());

        if let Some(length) = self.payload.length().filter(|_| self.payload.is_present()) {
            request.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        request
    }
}

/// The permitted addresses of `host`, in random order.
async fn resolve(
    resolver: &Resolver,
    host: &str,
    port: u16,
    is_permitted: impl Fn(&SocketAddr) -> bool,
) -> io::Result<Vec<SocketAddr>> {
    let found = match host.trim_matches(['[', ']']).parse() {
        Ok(literal) => vec![literal],
        Err(_) => resolver.lookup(host).await?,
    };
    let found = found.into_iter().map(|ip| SocketAddr::new(ip.to_canonical(), port));
    let mut permitted: Vec<_> = found.filter(is_permitted).collect();
    if permitted.is_empty() {
        return Err(io::Error::other("it leads to a loopback, link-local or metadata address"));
    }
    fastrand::shuffle(&mut permitted);
    Ok(permitted)
}

/// The endpoint whose turn it is, and then others to try if it cannot be reached.
fn next_in_turn(backend: &Backend) -> Vec<SocketAddr> {
    let first = backend.round_robin(&[], Instant::now()).map(|endpoint| endpoint.address);
    let others = backend.health().map(|(address, _)| address).filter(|it| Some(*it) != first);
    first.into_iter().chain(others).take(MAX_ADDRESSES).collect()
}
