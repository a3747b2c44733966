//! A dry run: taking a request through its host's and its rule's filters, without sending,
//! counting or logging it.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::slice;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use hawsepipe_firewall::Explanation;
use hawsepipe_ports::Sharing;
use hawsepipe_routing::backend::{Choice, Upstream};
use hawsepipe_routing::filters::Filter;
use hawsepipe_routing::reason::Reason;
use hawsepipe_routing::table::{Action, Listener, ListenerKind, Rule, Table, VirtualHost};
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use http::request::Parts;

use super::{MAX_REROUTES, admission, affinity, backend_head, choose_rule, too_many_reroutes};
use crate::body::{BodyFault, Inbound};
use crate::exchange::Exchange;
use crate::exchange::answer::Answer;
use crate::exchange::connection::{Connection, Security};
use crate::filters::auth::describe::{self, GuardCheck};
use crate::filters::{self, Flow, choose_backend, firewall, reply};
use crate::telemetry::Exporter;
use crate::tls::server::Session;
use crate::worker::{Options, Shared, Worker};

/// What would become of a request whose credentials, if any are asked for, are good.
#[derive(Debug)]
pub struct DryRun {
    /// The host that serves it.
    pub host: Arc<VirtualHost>,
    /// The client, which a forwarding header may have named.
    pub client: IpAddr,
    /// Each path that was routed, and its rule. A rewrite can cause more than one.
    pub rules: Vec<(Vec<u8>, Arc<Rule>)>,
    /// The guards of the host and of the last rule.
    pub guards: Vec<GuardCheck>,
    /// What the last web application firewall on its way makes of it.
    pub firewall: Option<Explanation>,
    /// The backend that the last rule chose. Where weights decide, it is the first with any weight.
    pub choice: Option<Choice>,
    /// The path and query that a backend gets.
    pub target: Option<String>,
    /// How the request ends.
    pub outcome: DryRunOutcome,
}

/// The end of a request.
#[derive(Debug)]
pub enum DryRunOutcome {
    /// A backend gets it; at this endpoint, if a hash or a cookie fixes one.
    Forwarded(Upstream, Option<SocketAddr>),
    /// The proxy answers.
    Answered {
        /// The response's status.
        status: StatusCode,
        /// Its Location.
        location: Option<String>,
        /// Why the proxy answers.
        reason: Reason,
    },
}

/// Why there is no dry run.
#[derive(Debug, thiserror::Error)]
pub enum DryRunError {
    /// The listener is not one of the table's, or takes no requests.
    #[error("this {0} listener serves no requests")]
    NoListener(ListenerKind),
    /// The crypto provider lacks something.
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
}

/// What a dry run has seen so far.
#[derive(Default)]
pub(super) struct Trace {
    pub(super) rules: Vec<(Vec<u8>, Arc<Rule>)>,
    pub(super) guards: Vec<GuardCheck>,
    body: Bytes,
    firewall: Option<Explanation>,
}

impl DryRun {
    /// The dry run of a request from `peer` to a `listener` of `table`. Its URI is absolute, and gives
    /// the server name of a TLS connection; its `Host` header says what it asks for.
    pub fn on(
        listener: &Listener,
        head: Parts,
        body: Bytes,
        peer: IpAddr,
        table: &Arc<Table>,
    ) -> Result<Self, DryRunError> {
        let (mut exchange, trace, outcome) = follow(worker(table)?, listener, head, body, peer)?;
        // Manifests often come without endpoints, and the target is of interest all the same.
        let has_target = outcome.as_ref().err().is_none_or(|it| it.reason == Reason::NoEndpoints);
        if exchange.decisions.backend.is_none() {
            _ = choose_backend::choose(&mut exchange, |_, _| 0);
        }
        Ok(Self {
            host: Arc::clone(&exchange.host),
            client: exchange.client.address,
            rules: trace.rules,
            guards: trace.guards,
            firewall: trace.firewall,
            choice: exchange.decisions.backend,
            target: backend_head::target_text(&exchange).filter(|_| has_target),
            outcome: match outcome {
                Ok(upstream) => {
                    let endpoint = affinity::fixed_endpoint(&exchange, &upstream);
                    DryRunOutcome::Forwarded(upstream, endpoint)
                }
                Err(answer) => DryRunOutcome::Answered {
                    status: answer.status,
                    location: answer.location(),
                    reason: answer.reason,
                },
            },
        })
    }
}

/// A worker that sends, counts and logs nothing.
pub(super) fn worker(table: &Arc<Table>) -> Result<Rc<Worker>, DryRunError> {
    let options = Options { sharing: Sharing::Exclusive, metrics: None };
    let shared = Arc::new(Shared::new(options, table, 0, Exporter::default())?);
    Ok(Rc::new(Worker::new(shared, Arc::default(), sync_channel(0).0)))
}

/// A request at the end of its filters, what it has met, and its backend or the proxy's answer.
type Followed = (Box<Exchange>, Trace, Result<Upstream, Answer>);

/// Takes a request through its filters; see [`DryRun::on`].
pub(super) fn follow(
    worker: Rc<Worker>,
    listener: &Listener,
    mut head: Parts,
    body: Bytes,
    peer: IpAddr,
) -> Result<Followed, DryRunError> {
    let (kind, is_https) = (listener.id().kind, listener.tls().is_some());
    let usual_port = if is_https { 443 } else { 80 };
    let address = listener.own_address.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    let local = (address, head.uri.port_u16().unwrap_or(usual_port));
    let mut connection = Connection::new(worker, listener, (peer, 0).into(), local.into());
    if let Some(name) = head.uri.host().filter(|_| is_https) {
        connection.security = Security::Tls(Session::simulated(name));
    }
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    head.uri = format!("{}{query}", head.uri.path()).parse().unwrap_or_default();

    let admission = admission::admit(&Rc::new(connection), head, None, Instant::now());
    let (mut exchange, admitted) = admission.ok_or(DryRunError::NoListener(kind))?;
    let mut trace = Trace { body, ..Trace::default() };
    let outcome = admitted.and_then(|()| trace.route(&mut exchange));
    Ok((exchange, trace, outcome))
}

/// The length of the body that the request would have.
fn declared_length(exchange: &Exchange) -> Option<u64> {
    exchange.head.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

impl Trace {
    fn route(&mut self, exchange: &mut Exchange) -> Result<Upstream, Answer> {
        self.run(&Arc::clone(&exchange.host).filters, exchange)?;
        for _ in 0..=MAX_REROUTES {
            let rule = choose_rule(exchange)?;
            self.rules.push((exchange.path().to_vec(), Arc::clone(&rule)));
            if self.run(&rule.filters, exchange)? == Flow::Reroute {
                continue;
            }
            if let Action::Reply(reply) = &rule.action {
                return Err(reply::answer(exchange, reply)?);
            }
            if exchange.decisions.backend.is_none() {
                choose_backend::choose(exchange, |_, _| 0)?;
            }
            let upstream = choose_backend::chosen(exchange, &rule.backends);
            return upstream.map(Cow::into_owned).ok_or_else(choose_backend::no_endpoints);
        }
        Err(too_many_reroutes())
    }

    /// Runs each filter once. Those that would send something or use something up are described
    /// instead. A refusal by a guard, or a backend without endpoints, does not hide later guards.
    fn run(&mut self, list: &[Filter], exchange: &mut Exchange) -> Result<Flow, Answer> {
        let mut first: Option<Answer> = None;
        for filter in list {
            let outcome = match filter {
                Filter::RateLimit(limits) => {
                    self.guards.push(describe::rate_limit(exchange, limits));
                    Ok(())
                }
                Filter::Guard(guard) => {
                    describe::guard(exchange, guard, &mut self.guards).map(drop)
                }
                Filter::Mirror(_) => Ok(()),
                Filter::Firewall(policy) => {
                    let found =
                        self.firewall.insert(firewall::explain(exchange, policy, &self.body)?);
                    firewall::verdict(found.denial.clone().filter(|_| found.is_denied_early))
                }
                Filter::FirewallBody(_) => {
                    let blocking = self.firewall.as_ref().filter(|found| found.is_blocking);
                    firewall::verdict(blocking.and_then(|found| found.denial.clone()))
                }
                _ if first.as_ref().is_some_and(|it| it.reason == Reason::NoEndpoints) => Ok(()),
                _ if first.is_some() => break,
                Filter::BodyLimit(limit) if declared_length(exchange) > Some(*limit) => {
                    return Err(BodyFault::TooLarge.into());
                }
                Filter::ChooseBackend => choose_backend::choose(exchange, |_, _| 0),
                Filter::PerBackend(lists) => {
                    let chosen = choose_backend::choose(exchange, |_, _| 0);
                    let list = exchange.decisions.backend.and_then(|it| lists.get(it.position));
                    self.run(list.map_or(&[], |list| list), exchange)?;
                    chosen
                }
                // No other filter waits for anything.
                other => {
                    let mut body = Inbound::default();
                    let running = filters::run(slice::from_ref(other), exchange, &mut body);
                    if running.now_or_never().transpose()? == Some(Flow::Reroute) {
                        return Ok(Flow::Reroute);
                    }
                    Ok(())
                }
            };
            first = first.or(outcome.err());
        }
        first.map_or(Ok(Flow::Continue), Err)
    }
}
