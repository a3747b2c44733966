//! A request, and all that becomes known about it on its way.

pub(crate) mod answer;
mod computed;
mod conditions;
pub(crate) mod connection;
mod credentials;
mod error_log;
pub(crate) mod expansion;
mod http3;
mod identity;
pub(crate) mod inspection;
pub(crate) mod page;
mod record;
mod report;
pub(crate) mod script_state;
mod searches;
mod variables;

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hawsepipe_routing::backend::{Backend, Choice};
use hawsepipe_routing::fields;
use hawsepipe_routing::filters::{
    AuthResponse, BackendMirror, HeaderEdits, HeaderModifier, Permit,
};
use hawsepipe_routing::matching::{Captures, SearchBudget, host_name};
use hawsepipe_routing::table::{BodyPolicy, HeaderNamePolicy, Rule, Settings, VirtualHost};
use hawsepipe_routing::tls::ClientAuth;
use http::header::HOST;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use self::computed::ComputedValues;
use self::connection::Connection;
use self::credentials::Accepted;
use self::identity::Identity;
use self::inspection::Inspection;
use self::record::Record;
use self::script_state::ScriptState;
use crate::body::{BodyFault, Inbound};
use crate::headers::X_REQUEST_ID;
use crate::repair::Original;
use crate::spelling::Spelling;

/// A request, and all that becomes known about it on its way.
pub(crate) struct Exchange {
    pub(crate) connection: Rc<Connection>,
    pub(crate) head: Parts,
    /// The case of the request's header names, if it came in HTTP/1.
    pub(crate) spelling: Option<Rc<Spelling>>,
    /// The case of the header names in a backend's response to an HTTP/1 request, until it is sent on.
    pub(crate) response_spelling: Option<Rc<Spelling>>,
    pub(crate) client: Identity,
    pub(crate) host: Arc<VirtualHost>,
    /// The request's name is in a domain that its host lists, and so not of the client's choosing.
    pub(crate) is_in_listed_domain: bool,
    /// Absent until the host's filters have passed the request.
    pub(crate) rule: Option<Arc<Rule>>,
    pub(crate) target: Target,
    pub(crate) values: Values,
    pub(crate) decisions: Decisions,
    pub(crate) record: Record,
    /// What the request's regular expressions have cost, once its host is chosen.
    pub(crate) searches: SearchBudget,
    /// What those that chose the host have cost, until that is charged.
    pub(crate) host_search_time: Option<Duration>,
}

/// How a request's path and query differ from those that the client sent.
#[derive(Default)]
pub(crate) struct Target {
    /// What the client sent, if the head is a repair of that or a placeholder for it.
    pub(crate) original: Option<Box<Original>>,
    /// The normalised and escaped path, used in place of the one sent if that has a `..` segment.
    pub(crate) resolved_path: Option<Vec<u8>>,
    /// The path that is routed, if it is not the one that was sent.
    pub(crate) changed_path: Option<Vec<u8>>,
    /// The query, if the target has been replaced; the backend then gets path and query from here.
    pub(crate) changed_query: Option<Vec<u8>>,
    /// A script has changed the path since the rule was chosen, and asks for a new choice.
    pub(crate) awaits_reroute: bool,
    /// The request has been redirected internally, as a GET without a body. It is not copied to a
    /// mirror's URL again.
    pub(crate) is_internal_redirect: bool,
    /// A rewrite, an error page or a backend has given the request its path.
    pub(crate) is_internal: bool,
}

/// What is kept only because variables may read it.
#[derive(Default)]
pub(crate) struct Values {
    /// The groups of the latest pattern, and whether they are of the decoded path.
    pub(crate) captures: Option<(Captures, bool)>,
    pub(crate) script_state: Option<Box<ScriptState>>,
    /// The headers of the backend's response.
    pub(crate) upstream_headers: Option<Box<HeaderMap>>,
    /// The headers of the response to the client.
    pub(crate) sent_headers: Option<Box<HeaderMap>>,
    /// The start of the request's body.
    pub(crate) body_start: Option<Bytes>,
    pub(crate) auth_response: Option<Arc<AuthResponse>>,
    accepted: Option<Box<Accepted>>,
    generated_id: OnceCell<HeaderValue>,
    computed: RefCell<Option<Box<ComputedValues>>>,
    /// A computed variable could not be computed; see [`Exchange::check_variables`].
    has_failed: Cell<bool>,
}

/// What filters have decided, for later steps to carry out.
#[derive(Default)]
pub(crate) struct Decisions {
    /// The backend of the rule that gets the request.
    pub(crate) backend: Option<Choice>,
    /// The chosen backend has no endpoints, so its fallback backend gets the request.
    pub(crate) uses_stand_in: bool,
    /// Headers that replace the client's for the backend. An empty value removes one.
    pub(crate) for_backend: Vec<(HeaderName, HeaderValue)>,
    /// Headers that are added to the response.
    pub(crate) for_client: Vec<(HeaderName, HeaderValue)>,
    /// The client gets the auth service's cookies with an error response too.
    pub(crate) always_sets_auth_cookies: bool,
    /// The value of `Access-Control-Allow-Origin`, if the request's origin is allowed.
    pub(crate) allowed_origin: Option<HeaderValue>,
    /// They count the request against concurrency limits until it ends.
    pub(crate) permits: Vec<Permit>,
    /// The response is an error page or a redirect to sign in, in place of the rule's own.
    pub(crate) is_replaced: bool,
    /// The backend that a script has named, in place of the rule's primary.
    pub(crate) named_backend: Option<Arc<Backend>>,
    /// The limits that have counted the request: the address of their counters, and whether they
    /// limit concurrency.
    pub(crate) counted_in: Vec<(usize, bool)>,
    /// Its transactions in firewalls. A rewrite can lead to a second.
    pub(crate) inspections: Vec<Rc<Inspection>>,
    pub(crate) modifications: Option<Box<Modifications>>,
}

/// What filters have asked of the request that the backend gets, beyond single headers.
#[derive(Default)]
pub(crate) struct Modifications {
    pub(crate) headers: Vec<Arc<HeaderModifier>>,
    /// The path, percent-encoded.
    pub(crate) path: Option<Vec<u8>>,
    pub(crate) mirrors: Vec<Arc<BackendMirror>>,
}

impl Decisions {
    pub(crate) fn modify(&mut self) -> &mut Modifications {
        self.modifications.get_or_insert_default()
    }

    pub(crate) fn header_modifiers(&self) -> impl Iterator<Item = &Arc<HeaderModifier>> {
        self.modifications.iter().flat_map(|it| &it.headers)
    }
}

impl Exchange {
    pub(crate) fn begin(
        connection: &Rc<Connection>,
        head: Parts,
        host: Arc<VirtualHost>,
        started: Instant,
    ) -> Box<Self> {
        Box::new(Self {
            client: Identity::of(connection, &head.headers, &host.settings.forwarding),
            connection: Rc::clone(connection),
            head,
            spelling: None,
            response_spelling: None,
            host,
            is_in_listed_domain: false,
            rule: None,
            target: Target::default(),
            values: Values::default(),
            decisions: Decisions::default(),
            record: Record::new(started),
            searches: SearchBudget::default(),
            host_search_time: None,
        })
    }

    /// Copies what it keeps of the heads. They are slices of hyper's buffers, which a tunnel would
    /// otherwise hold for hours.
    pub(crate) fn release_buffers(&mut self) {
        let copy = |value: &mut HeaderValue| {
            if let Ok(own) = HeaderValue::from_bytes(value.as_bytes()) {
                *value = own;
            }
        };
        let recorded = self.values.upstream_headers.iter_mut().chain(&mut self.values.sent_headers);
        recorded
            .map(|it| &mut **it)
            .chain([&mut self.head.headers])
            .flat_map(HeaderMap::values_mut)
            .for_each(copy);
        let Identity { scheme, port, host, .. } = &mut self.client;
        [scheme, port, host].into_iter().chain(&mut self.decisions.allowed_origin).for_each(copy);
        if let Ok(uri) = self.head.uri.to_string().parse() {
            self.head.uri = uri;
        }
        (self.head.extensions, self.spelling) = (http::Extensions::new(), None);
    }

    /// Goes on under `rule`, without what an earlier rule had decided.
    pub(crate) fn enter(&mut self, rule: Arc<Rule>) {
        self.values
            .captures
            .take_if(|_| rule.pattern.is_some() || self.host.finds_by_pattern(&rule));
        self.leave_branch();
        self.target.awaits_reroute = false;
        (self.decisions.backend, self.decisions.uses_stand_in) = (None, false);
        self.decisions.for_backend.clear();
        self.decisions.modifications = None;
        (self.decisions.named_backend, self.decisions.always_sets_auth_cookies) = (None, false);
        if let Some(state) = &mut self.values.script_state {
            (state.target, state.new_prefix, state.backend) = (None, None, None);
        }
        self.rule = Some(rule);
    }

    /// The header edits of the last `if` whose condition held.
    pub(crate) fn branch(&self) -> Option<&Arc<HeaderEdits>> {
        self.values.script_state.as_ref()?.branch.as_ref()
    }

    fn leave_branch(&mut self) {
        if let Some(state) = &mut self.values.script_state {
            state.branch = None;
        }
    }

    /// Notes that an error page or a redirect to sign in takes the place of the rule's response.
    pub(crate) fn replace_response(&mut self) {
        self.decisions.is_replaced = true;
        self.leave_branch();
    }

    /// The name of the backend that gets the request; empty if that is the rule's primary.
    pub(crate) fn canary_name(&self) -> &str {
        let chosen = self.decisions.backend.filter(|choice| choice.position > 0);
        let canary = chosen.and_then(|it| self.rule.as_ref()?.backends.backends.get(it.position));
        canary.map_or("", |canary| canary.upstream.backend.name())
    }

    /// The check of client certificates that backends are told of: the rule's, or else the host's.
    pub(crate) fn client_auth(&self) -> Option<&Arc<ClientAuth>> {
        let own = self.rule.as_ref().and_then(|rule| rule.client_auth.as_ref());
        own.or(self.host.client_auth.as_ref())
    }

    /// The headers that filters have set or removed, which no trailer may contradict.
    pub(crate) fn reserved_trailers(&self) -> Vec<HeaderName> {
        let modified =
            self.decisions.header_modifiers().flat_map(|it| it.names().chain(&it.remove));
        self.decisions.for_backend.iter().map(|(name, _)| name).chain(modified).cloned().collect()
    }

    /// Receives the request's body, unless it has none or that has been done.
    pub(crate) async fn receive_body(
        &mut self,
        body: &mut Inbound,
        policy: &BodyPolicy,
    ) -> Result<(), BodyFault> {
        if body.is_pending() {
            let reserved = self.reserved_trailers();
            let received = Rc::clone(self.record.received.insert(Rc::default()));
            Box::pin(body.receive(policy, reserved, received)).await?;
            if self.settings().headers.are_read_later {
                self.values.body_start = body.payload().start();
            }
        } else {
            // A firewall receives the body before the guards have set their headers.
            body.payload().reserve(self.decisions.for_backend.iter().map(|(name, _)| name));
        }
        Ok(())
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.host.settings
    }

    /// The normalised path.
    pub(crate) fn path(&self) -> &[u8] {
        self.target.changed_path.as_deref().unwrap_or(self.head.uri.path().as_bytes())
    }

    /// The path as it was sent, unless it has been replaced or had a `..` segment.
    pub(crate) fn sent_path(&self) -> Option<&[u8]> {
        let is_replaced =
            self.target.changed_query.is_some() || self.target.resolved_path.is_some();
        (!is_replaced).then(|| self.head.uri.path().as_bytes())
    }

    /// The query, unless it is empty.
    pub(crate) fn query(&self) -> Option<&[u8]> {
        self.target
            .changed_query
            .as_deref()
            .or_else(|| self.raw_query())
            .filter(|query| !query.is_empty())
    }

    pub(crate) fn method(&self) -> &Method {
        if self.target.is_internal_redirect && self.head.method != Method::HEAD {
            &Method::GET
        } else {
            &self.head.method
        }
    }

    pub(crate) fn retarget(&mut self, path: Vec<u8>, query: Vec<u8>) {
        (self.target.changed_path, self.target.changed_query) = (Some(path), Some(query));
    }

    /// Makes the request a GET for another path of its host.
    pub(crate) fn redirect_internally(&mut self, path: Vec<u8>, query: Vec<u8>) {
        self.retarget(path, query);
        (self.target.is_internal_redirect, self.target.is_internal) = (true, true);
    }

    pub(crate) fn edit_for_backend(&self, headers: &mut HeaderMap) {
        for (name, value) in &self.decisions.for_backend {
            self.replace_header(headers, name, value.clone());
        }
    }

    /// Sets a header of an outgoing request, or removes it if `value` is empty. The client's header
    /// is removed under every spelling that a CGI-style backend would take for the same name.
    pub(crate) fn replace_header(
        &self,
        headers: &mut HeaderMap,
        name: &HeaderName,
        value: HeaderValue,
    ) {
        if fields::frames_the_body(name) || (name == HOST && value.is_empty()) {
            return;
        }
        if self.settings().headers.names != HeaderNamePolicy::Plain {
            let letters = fields::as_cgi_reads(name);
            for twin in self.head.headers.keys().filter(|it| fields::as_cgi_reads(it) == letters) {
                headers.remove(twin);
            }
        }
        if value.is_empty() {
            headers.remove(name);
        } else if fields::has_room(headers) {
            headers.insert(name, value);
        }
    }

    /// Appends the path and query as they were received, but with `..` segments resolved.
    pub(crate) fn write_target(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(
            self.target.resolved_path.as_deref().unwrap_or_else(|| self.raw_path()),
        );
        self.write_query(out);
    }

    /// Appends the path and query exactly as they were received.
    pub(crate) fn write_raw_target(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.raw_path());
        self.write_query(out);
    }

    fn raw_path(&self) -> &[u8] {
        let original = self.target.original.as_deref().and_then(Original::target);
        original.map_or_else(|| self.head.uri.path().as_bytes(), |(path, _)| path)
    }

    fn raw_query(&self) -> Option<&[u8]> {
        let original = self.target.original.as_deref().and_then(Original::target);
        original.map_or_else(|| self.head.uri.query().map(str::as_bytes), |(_, query)| query)
    }

    fn write_query(&self, out: &mut Vec<u8>) {
        if let Some(query) = self.raw_query() {
            out.push(b'?');
            out.extend_from_slice(query);
        }
    }

    /// The host in lower case and without a port.
    pub(crate) fn host_name(&self) -> Cow<'_, str> {
        let name = self.head.headers.get(HOST).and_then(|host| host_name::parse(host.as_bytes()));
        name.unwrap_or(Cow::Borrowed(VirtualHost::CATCH_ALL))
    }

    /// The client's id of the request, or else one of ours if the settings allow.
    pub(crate) fn request_id(&self) -> Option<&HeaderValue> {
        let given = self.head.headers.get(X_REQUEST_ID).filter(|id| !id.is_empty());
        given.or_else(|| self.settings().headers.generate_request_id.then(|| self.generated_id()))
    }

    pub(crate) fn generated_id(&self) -> &HeaderValue {
        self.values.generated_id.get_or_init(|| self.connection.worker.request_ids.next())
    }
}
