//! One request's way through a firewall's five phases.

mod assignments;
mod evaluate;
mod messages;
pub(crate) mod operators;
mod outcome;
mod screening;
mod shortcuts;
mod variables;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use self::variables::Matched;
use crate::body::multipart;
use crate::budget::{Budget, Failure};
use crate::bytes::{number, printable};
use crate::load::Firewall;
use crate::load::settings::BodyLimit;
use crate::rule::action::{AuditEngine, AuditParts, Engine, Processor, Removal};
use crate::rule::target::Key;
use crate::rule::variable::{LISTS, List, SCALARS, Scalar};
use crate::rule::{Phase, Rule};
use crate::store::Store;
use crate::tx::Tx;
use crate::values::{Field, Id, Values};

pub use self::outcome::{Denial, DenialCause, Match};

/// Once a body's phase is over, later rules and the audit log get this much of each value.
const KEPT: usize = 64 * 1024;

/// What is known of a request besides its headers and body.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// Such as `GET`.
    pub method: &'a [u8],
    /// The path and query, as they were sent.
    pub target: &'a [u8],
    /// Such as `HTTP/1.1`.
    pub protocol: &'a [u8],
    /// Who sent it.
    pub client: SocketAddr,
    /// Where it arrived.
    pub server: SocketAddr,
    /// Its name in the logs.
    pub id: &'a [u8],
}

/// One request and its response. Call its phases in order; each does nothing after a denial.
pub struct Transaction {
    pub(crate) firewall: Arc<Firewall>,
    /// Takes the place of the firewall's in a dry run.
    own_store: Option<Store>,
    pub(crate) state: State,
    /// What ended the inspection early.
    pub(crate) ending: Option<DenialCause>,
    pub(crate) denied_with: Option<u16>,
}

/// What a rule runs in.
#[derive(Clone, Copy)]
struct Scope<'a> {
    firewall: &'a Firewall,
    store: &'a Store,
    rule: &'a Rule,
}

/// All that rules read and change.
pub(crate) struct State {
    pub(crate) values: Values,
    pub(crate) budget: Budget,
    scalars: [Id; SCALARS],
    lists: [Vec<Field>; LISTS],
    tx: Tx,
    /// The key of each persistent collection.
    opened: Vec<(List, Id)>,
    multipart: Option<multipart::Summary>,
    args_size: usize,
    /// Arguments were left out for lack of memory.
    is_overfull: bool,
    /// The rules were not given all arguments of the query or the form.
    has_unread_arguments: bool,
    pub(crate) client: SocketAddr,
    /// `REMOTE_ADDR`, once it has been read.
    client_address: Option<Id>,
    pub(crate) server: SocketAddr,
    pub(crate) started: Instant,

    pub(crate) engine: Engine,
    pub(crate) audit_engine: AuditEngine,
    pub(crate) audit_parts: AuditParts,
    reads_request_body: bool,
    processor: Option<Processor>,
    pub(crate) removals: Vec<Arc<Removal>>,
    allowed_through: Option<Phase>,

    /// What the current chain has matched.
    matched: Vec<Matched>,
    last_matched: Option<Matched>,
    highest_severity: u8,
    pub(crate) matches: Vec<Match>,
    /// A reused buffer for the fields of one target.
    fields: Vec<Field>,
}

impl Transaction {
    /// Begins a transaction. No rule runs yet.
    pub fn new<'a>(
        firewall: Arc<Firewall>,
        request: &Request<'_>,
        headers: impl IntoIterator<Item = (impl AsRef<[u8]>, &'a [u8])>,
    ) -> Self {
        let settings = &firewall.settings;
        let mut state = State {
            values: firewall.start.values.fork(),
            budget: Budget::default(),
            scalars: Default::default(),
            lists: Default::default(),
            tx: firewall.start.tx.fork(),
            opened: Vec::new(),
            multipart: None,
            args_size: 0,
            is_overfull: false,
            has_unread_arguments: false,
            client: request.client,
            client_address: None,
            server: request.server,
            started: Instant::now(),
            engine: settings.engine,
            audit_engine: settings.audit_engine,
            audit_parts: settings.audit_parts,
            reads_request_body: settings.reads_request_body,
            processor: None,
            removals: Vec::new(),
            allowed_through: None,
            matched: Vec::new(),
            last_matched: None,
            highest_severity: u8::MAX,
            matches: Vec::new(),
            fields: Vec::new(),
        };
        state.take_request_line(request, settings);
        for (name, value) in headers {
            state.take_request_header(name.as_ref(), value);
        }
        Self { firewall, own_store: None, state, ending: None, denied_with: None }
    }

    /// Keeps it from reading and writing what outlives a request.
    pub(crate) fn isolated(self) -> Self {
        Self { own_store: Some(Store::default()), ..self }
    }

    /// Its name in the logs.
    pub fn id(&self) -> &[u8] {
        self.text(Scalar::UniqueId)
    }

    /// The status with which it has refused the request or the response.
    pub fn denied_with(&self) -> Option<u16> {
        self.denied_with
    }

    /// Whether a rule that matches can refuse the request.
    pub fn is_blocking(&self) -> bool {
        self.state.engine == Engine::On
    }

    /// The rules that have matched so far, except those that are not to be logged.
    pub fn matches(&self) -> &[Match] {
        &self.state.matches
    }

    /// Phase 1.
    pub fn inspect_request_head(&mut self) -> Option<Denial> {
        self.run(Phase::RequestHead)
    }

    /// How many bytes of the request's body phase 2 wants. `None` if it wants none.
    pub fn request_body_limit(&self) -> Option<usize> {
        let is_wanted = self.state.reads_request_body && self.will_run(Phase::RequestBody);
        is_wanted.then_some(self.firewall.settings.request_body.bytes)
    }

    /// Refuses a request whose body is known to be too long, so that it need not be read.
    pub fn check_request_length(&mut self, length: u64) -> Option<Denial> {
        let limit = self.firewall.settings.request_body;
        self.check_length(length > self.request_body_limit()? as u64, limit, "SecRequestBodyLimit")
    }

    /// Phase 2. `body` is the start of one of `length` bytes, up to [the limit](Self::request_body_limit).
    pub fn inspect_request_body(&mut self, body: Vec<u8>, length: u64) -> Option<Denial> {
        if let Some(denial) = self.check_request_length(length) {
            return Some(denial);
        }
        if self.will_run(Phase::RequestBody) {
            let is_whole = body.len() as u64 == length || !self.state.reads_request_body;
            self.state.take_request_body(body, is_whole, &self.firewall.settings);
        }
        self.run_on_body(Phase::RequestBody).or_else(|| self.check_arguments())
    }

    /// Phase 3.
    pub fn inspect_response_head<'a>(
        &mut self,
        status: u16,
        headers: impl IntoIterator<Item = (impl AsRef<[u8]>, &'a [u8])>,
    ) -> Option<Denial> {
        self.set_status(status);
        self.state.set_id(Scalar::ResponseProtocol, self.state.scalar(Scalar::Protocol));
        for (name, value) in headers {
            self.state.take_response_header(name.as_ref(), value);
        }
        self.run(Phase::ResponseHead)
    }

    /// How many bytes of the response's body phase 4 wants. `None` if that phase does not run.
    pub fn response_body_limit(&self) -> Option<usize> {
        let settings = &self.firewall.settings;
        let own = self.text(Scalar::ResponseType).trim_ascii();
        let is_listed =
            settings.response_types.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(own));
        let has_rules = self
            .firewall
            .programs
            .get(Phase::ResponseBody as usize)
            .is_some_and(|it| !it.steps.is_empty());
        let is_wanted = settings.reads_response_body
            && (is_listed || settings.response_types.is_empty())
            && (has_rules || settings.response_body.rejects)
            && self.will_run(Phase::ResponseBody);
        is_wanted.then_some(settings.response_body.bytes)
    }

    /// Phase 4. `body` is whole, or as long as [the limit](Self::response_body_limit).
    pub fn inspect_response_body(&mut self, body: Vec<u8>, is_whole: bool) -> Option<Denial> {
        let limit = self.firewall.settings.response_body;
        if let Some(denial) = self.check_length(!is_whole, limit, "SecResponseBodyLimit") {
            return Some(denial);
        }
        self.state.take_response_body(body, is_whole);
        self.run_on_body(Phase::ResponseBody)
    }

    /// Phase 5, once the client has been given `status`. It runs after a denial too.
    pub fn finish(&mut self, status: u16) {
        self.set_status(status);
        self.state.budget.limit_to_base();
        let store = self.own_store.as_ref().unwrap_or(&self.firewall.store);
        if let Err(failure) = self.state.run(Phase::Logging, &self.firewall, store) {
            self.ending.get_or_insert(DenialCause::Failure(failure));
        }
    }

    /// The CRS's anomaly score of the request, and the score at which it blocks.
    pub(crate) fn score(&self) -> Option<(i64, i64)> {
        let read = |name: &str| {
            let field = self.state.tx.get(&Key::new(name.as_bytes()), &self.state.values)?;
            Some(number(self.state.values.get(field.value)))
        };
        // The first name is that of version 4, the second that of version 3.
        let score = read("blocking_inbound_anomaly_score").or_else(|| read("anomaly_score"));
        score.zip(read("inbound_anomaly_score_threshold"))
    }

    pub(crate) fn text(&self, scalar: Scalar) -> &[u8] {
        self.state.values.get(self.state.scalar(scalar))
    }

    fn set_status(&mut self, status: u16) {
        let status = self.state.values.add_number(status);
        self.state.set_id(Scalar::ResponseStatus, status);
    }

    fn will_run(&self, phase: Phase) -> bool {
        self.ending.is_none()
            && self.state.engine != Engine::Off
            && self.state.allowed_through.is_none_or(|last| last < phase)
    }

    fn check_length(
        &mut self,
        is_over: bool,
        limit: BodyLimit,
        directive: &'static str,
    ) -> Option<Denial> {
        let cause = DenialCause::BodyLimit(directive);
        (is_over && limit.rejects && self.is_blocking())
            .then(|| self.deny(Denial { status: 403, location: None, cause }))
    }

    /// Refuses a request with arguments that no rule has seen. libmodsecurity leaves that to rule
    /// 200007, which may be absent, or may count to more than `SecArgumentsLimit`.
    fn check_arguments(&mut self) -> Option<Denial> {
        let cause = DenialCause::ArgumentsLimit;
        (self.state.has_unread_arguments && self.is_blocking() && self.will_run(Phase::RequestBody))
            .then(|| self.deny(Denial { status: 400, location: None, cause }))
    }

    fn run_on_body(&mut self, phase: Phase) -> Option<Denial> {
        let denial = self.run(phase);
        self.state.values.shorten(KEPT);
        self.state.budget.limit_to_base();
        denial
    }

    /// A failure refuses the request if the firewall blocks, and otherwise only ends the inspection.
    fn run(&mut self, phase: Phase) -> Option<Denial> {
        if !self.will_run(phase) {
            return None;
        }
        let store = self.own_store.as_ref().unwrap_or(&self.firewall.store);
        let room = if self.state.is_overfull {
            Err(Failure::TooLarge)
        } else {
            self.state.values.check(0)
        };
        match room.and_then(|()| self.state.run(phase, &self.firewall, store)) {
            Ok(denial) => denial.map(|denial| self.deny(denial)),
            Err(failure) => {
                let cause = *self.ending.insert(DenialCause::Failure(failure));
                self.is_blocking().then(|| self.deny(Denial { status: 500, location: None, cause }))
            }
        }
    }

    fn deny(&mut self, denial: Denial) -> Denial {
        (self.ending, self.denied_with) = (Some(denial.cause), Some(denial.status));
        denial
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Transaction({})", printable(self.text(Scalar::UniqueId)))
    }
}
