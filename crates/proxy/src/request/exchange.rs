//! A request and all that becomes known about it. It is logged when it is dropped, since a client
//! that leaves ends it at any `await`.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hawsepipe_routing::{Host, Route, Settings, host_name};
use http::header::HOST;
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};

use super::identity::Identity;
use crate::client::Connection;
use crate::tunnel::Traffic;

const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) struct Exchange {
    pub(crate) connection: Rc<Connection>,
    pub(crate) head: Parts,
    pub(crate) host: Arc<Host>,
    pub(crate) route: Option<Arc<Route>>,
    pub(crate) client: Identity,
    /// The path that is routed, if it is not the one that was sent.
    pub(crate) changed_path: Option<Vec<u8>>,
    pub(crate) has_unread_body: bool,
    pub(crate) to_canary: bool,
    pub(crate) logged: bool,
    generated_id: OnceCell<HeaderValue>,

    pub(crate) started: Instant,
    pub(crate) head_length: usize,
    /// Bytes of the request's body so far; absent if it has none.
    pub(crate) received: Option<Rc<Cell<u64>>>,
    pub(crate) attempts: Attempts,
    /// Absent until there is a response.
    pub(crate) status: Option<StatusCode>,
    pub(crate) response_head_length: usize,
    /// Bytes of the response's body so far.
    pub(crate) sent: u64,
}

/// One try at one endpoint.
pub(crate) struct Attempt {
    pub(crate) address: SocketAddr,
    pub(crate) started: Instant,
    pub(crate) connected: Option<Duration>,
    pub(crate) answered: Option<Duration>,
    /// Absent for the last attempt, which ends with the exchange.
    pub(crate) ended: Option<Duration>,
    pub(crate) status: Option<StatusCode>,
    /// Bytes of the response's body.
    pub(crate) length: u64,
}

/// The attempts of a request. The usual single one takes no allocation.
#[derive(Default)]
pub(crate) struct Attempts {
    earlier: Vec<Attempt>,
    pub(crate) last: Option<Attempt>,
}

impl Attempts {
    pub(crate) fn begin(&mut self, address: SocketAddr, started: Instant) -> &mut Attempt {
        if let Some(mut last) = self.last.take() {
            last.ended = Some(started - last.started);
            self.earlier.push(last);
        }
        let (connected, answered, ended, status) = (None, None, None, None);
        self.last.insert(Attempt {
            address,
            started,
            connected,
            answered,
            ended,
            status,
            length: 0,
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Attempt> {
        self.earlier.iter().chain(&self.last)
    }
}

impl Exchange {
    pub(super) fn begin(connection: &Rc<Connection>, head: Parts, host: Arc<Host>) -> Box<Self> {
        Box::new(Self {
            client: Identity::of(connection, &head.headers, &host.settings.forwarding),
            started: connection.activity.begin_request(),
            logged: !host.is_catch_all(),
            connection: Rc::clone(connection),
            head,
            host,
            route: None,
            changed_path: None,
            has_unread_body: false,
            to_canary: false,
            generated_id: OnceCell::new(),
            head_length: 0,
            received: None,
            attempts: Attempts::default(),
            status: None,
            response_head_length: 0,
            sent: 0,
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.host.settings
    }

    /// The normalised path.
    pub(crate) fn path(&self) -> &[u8] {
        self.changed_path.as_deref().unwrap_or(self.head.uri.path().as_bytes())
    }

    /// Appends the path and query as they were received.
    pub(crate) fn write_target(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.head.uri.path().as_bytes());
        if let Some(query) = self.head.uri.query() {
            out.push(b'?');
            out.extend_from_slice(query.as_bytes());
        }
    }

    /// The host in lower case and without a port.
    pub(crate) fn host_name(&self) -> Cow<'_, str> {
        let name = self.head.headers.get(HOST).and_then(|host| host_name::parse(host.as_bytes()));
        name.unwrap_or(Cow::Borrowed(Host::CATCH_ALL))
    }

    /// The client's id of the request, or else one of ours if the settings allow.
    pub(crate) fn request_id(&self) -> Option<&HeaderValue> {
        let given = self.head.headers.get(X_REQUEST_ID).filter(|id| !id.is_empty());
        given.or_else(|| self.settings().headers.generate_request_id.then(|| self.generated_id()))
    }

    pub(crate) fn generated_id(&self) -> &HeaderValue {
        self.generated_id.get_or_init(|| self.connection.worker.request_ids.next())
    }

    pub(crate) fn count_tunnel(&mut self, traffic: &Traffic) {
        self.sent = traffic.sent.get();
        if let Some(attempt) = &mut self.attempts.last {
            attempt.length = self.sent;
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.connection.activity.end_request(Instant::now());
        if let Some(log) = self.settings().access_log.as_ref().filter(|_| self.logged) {
            self.connection.worker.log.write(log, |variable, out| self.write_value(variable, out));
        }
    }
}
