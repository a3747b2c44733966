//! Dry runs that go on to both heads: the one that a backend would get, and the one that the client
//! would. They are for comparing two tables.

use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use hawsepipe_routing::backend::{Choice, Protocol, Upstream};
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, ListenerKind, Rule, Table, VirtualHost};
use http::request::Parts;
use http::uri::Scheme;
use http::{Request, Response};

use super::backend_head::{self, Purpose};
use super::dry_run::{self, DryRunError};
use super::{forward, response};
use crate::backend::{Content, Destination};
use crate::body::Payload;
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::filters::auth::describe::GuardCheck;
use crate::worker::Worker;

/// Makes any number of dry runs on one table.
pub struct Observer {
    table: Arc<Table>,
    worker: Rc<Worker>,
}

/// What could be seen of a request whose credentials, if any are asked for, are good.
#[derive(Debug)]
pub struct Observation {
    /// The host that serves it.
    pub host: Arc<VirtualHost>,
    /// The rules that it went through. A rewrite can cause more than one.
    pub rules: Vec<Arc<Rule>>,
    /// The guards that it met.
    pub guards: Vec<GuardCheck>,
    /// The backend that the last rule chose. Where weights decide, it is the first with any weight.
    pub choice: Option<Choice>,
    /// The backend and the head that it gets, or else why the proxy answers.
    pub forwarded: Result<(Upstream, Request<()>), Reason>,
    /// What the client gets, with the body unless that is streamed; `None` if the connection ends.
    pub response: Option<Response<Option<Bytes>>>,
}

impl Observer {
    /// An observer of `table`.
    pub fn new(table: Arc<Table>) -> Result<Self, DryRunError> {
        Ok(Self { worker: dry_run::worker(&table)?, table })
    }

    /// Follows a request as [`DryRun::on`](crate::DryRun::on) does, on the first listener of its
    /// scheme. A backend gives an empty 200.
    pub fn observe(&self, head: Parts, peer: IpAddr) -> Result<Observation, DryRunError> {
        let is_https = head.uri.scheme() == Some(&Scheme::HTTPS);
        let kind = if is_https { ListenerKind::Https } else { ListenerKind::Http };
        let listener = self.table.first_listener(kind).ok_or(DryRunError::NoListener(kind))?;
        let (mut exchange, trace, outcome) =
            dry_run::follow(Rc::clone(&self.worker), listener, head, Bytes::new(), peer)?;
        let sent = outcome.and_then(|upstream| {
            let request = request_for(&mut exchange, &upstream)?;
            Ok((upstream, request))
        });
        let (forwarded, response) = match sent {
            Ok(sent) => {
                let empty = Response::new(Content::Whole(Bytes::new()));
                (Ok(sent), Some(response::from_backend(&mut exchange, empty)))
            }
            Err(answer) => (Err(answer.reason), response::own(&mut exchange, answer)),
        };
        let whole = |content| if let Content::Whole(bytes) = content { Some(bytes) } else { None };
        Ok(Observation {
            host: Arc::clone(&exchange.host),
            rules: trace.rules.into_iter().map(|(_, rule)| rule).collect(),
            guards: trace.guards,
            choice: exchange.decisions.backend,
            forwarded,
            response: response.map(|response| response.map(whole)),
        })
    }
}

fn request_for(exchange: &mut Exchange, upstream: &Upstream) -> Result<Request<()>, Answer> {
    let rule = exchange.rule.clone();
    let Some(Action::Forward(forward)) = rule.as_ref().map(|rule| &rule.action) else {
        return Err(Answer::bad_request());
    };
    let destination = Destination {
        address: (Ipv4Addr::UNSPECIFIED, 0).into(),
        tls: forward::tls(exchange, upstream)?,
        http2: matches!(upstream.protocol, Protocol::Http2),
    };
    let payload = Payload::default();
    Ok(backend_head::request(exchange, forward, &destination, &payload, Purpose::Route)?.map(drop))
}
