//! A rule: which requests it takes, what is done to them, and where they go.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode, Version};

use super::{Location, Sources};
use crate::backend::{Retry, Split, Timeouts, Upstream};
use crate::fields;
use crate::filters::{Filter, Guard, RedirectStyle, RedirectTarget, Reply, ResponseFilters};
use crate::matching::{Condition, Pattern};
use crate::reason::Reason;
use crate::template::Template;
use crate::tls::ClientAuth;

/// One way of treating the requests of a virtual host. Its path is in the host's [`Paths`].
///
/// [`Paths`]: crate::matching::Paths
#[derive(Debug, Clone)]
pub struct Rule {
    /// Where it was declared.
    pub origin: Origin,
    /// The configuration behind its limits and checks.
    pub sources: Sources,
    /// It takes a request only if all of these hold.
    pub conditions: Box<[Condition]>,
    /// What is done to a request before the action, in order.
    pub filters: Box<[Filter]>,
    /// What becomes of a request that passes the filters.
    pub action: Action,
    /// The backends that its declaration names. Logs name them even if the action is a reply.
    pub backends: Arc<Split>,
    /// What is done to the response.
    pub response: Arc<ResponseFilters>,
    /// What replaces some error responses.
    pub on_error: Option<Arc<ErrorHandling>>,
    /// How a request's body is received.
    pub body: BodyPolicy,
    /// How the proxy's own redirects are spelled.
    pub redirect_style: RedirectStyle,
    /// Its requests are written to the access log.
    pub access_log: bool,
    /// How its requests are traced, if they are.
    pub tracing: Option<Arc<TracePolicy>>,
    /// Its path as a regular expression, if variables such as `$1` may read its capture groups.
    pub pattern: Option<Pattern>,
    /// Rules inside it, which take some of its paths.
    pub locations: Arc<[Location]>,
    /// The client certificate check (mTLS) whose result backends are told, if not the host's.
    pub client_auth: Option<Arc<ClientAuth>>,
    /// It refuses some or all clients, so its requests must never fall to another rule.
    pub is_guarded: bool,
    /// It answers an ACME HTTP-01 challenge, which comes over plain HTTP and so without a client
    /// certificate.
    pub is_acme_challenge: bool,
}

/// What becomes of a request that has passed a rule's filters.
#[derive(Debug, Clone)]
pub enum Action {
    /// It goes to one of the rule's backends.
    Forward(Arc<Forward>),
    /// The proxy redirects, responds or refuses.
    Reply(Arc<Reply>),
}

/// How a request is forwarded, whichever backend gets it.
#[derive(Debug, Clone)]
pub struct Forward {
    /// How long the backend may take.
    pub timeouts: Timeouts,
    /// The longest that all attempts may take together, with the response's body.
    pub deadline: Option<Duration>,
    /// When another attempt is made.
    pub retry: Retry,
    /// The version that is spoken to an HTTP/1 backend.
    pub http_version: Version,
    /// The Host that the backend gets in place of the client's.
    pub host: Option<Template>,
    /// The Connection header that the backend always gets.
    pub connection: Option<HeaderValue>,
    /// What becomes of the client's headers.
    pub client_headers: ClientHeaders,
    /// Headers that replace the client's. Headers set by filters override them.
    pub headers: Arc<[(HeaderName, Template)]>,
    /// Headers that replace all others, the proxy's own included.
    pub overriding_headers: Vec<(HeaderName, Template)>,
}

/// What a backend gets of the client's headers. It never gets those that the proxy would set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientHeaders {
    /// They are passed on, with the proxy's own about the client, such as `X-Forwarded-For`.
    Extended,
    /// They are passed on. Only [`Forward::headers`] describe the client.
    Passed,
    /// None is passed on.
    Dropped,
}

/// What replaces some of a rule's error responses.
#[derive(Debug)]
pub struct ErrorHandling {
    /// Where a client is redirected in place of a 401 of the proxy's own.
    pub sign_in: Option<Arc<Template>>,
    /// The backends that answer in place of some statuses.
    pub pages: Option<ErrorPages>,
    /// What is done to such a replacement, in place of the rule's response filters.
    pub response: Arc<ResponseFilters>,
    /// The statuses that lead to another path, location or URL. They come before `pages`.
    pub redirects: Arc<[ErrorRedirect]>,
    /// `redirects` apply to a backend's responses too, and not only to the proxy's own.
    pub redirects_backend_errors: bool,
}

/// Where a request goes whose response has one of some statuses, as in nginx's `error_page`.
#[derive(Debug, Clone)]
pub struct ErrorRedirect {
    /// The statuses.
    pub statuses: Vec<StatusCode>,
    /// A path, for an internal redirect; `@NAME`, for one of the host's named locations; or else a
    /// URL, to which the client is redirected.
    pub target: Template,
    /// The status that the client gets.
    pub status: ErrorStatus,
}

/// The status of the response that an [`ErrorRedirect`] leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorStatus {
    /// The error's own.
    Original,
    /// The one that the target gives.
    OfTarget,
    /// This one.
    Fixed(StatusCode),
}

impl ErrorStatus {
    /// The status for `error`, whose target has answered with `target`.
    pub fn of(self, error: StatusCode, target: StatusCode) -> StatusCode {
        match self {
            Self::Original => error,
            Self::OfTarget => target,
            Self::Fixed(status) => status,
        }
    }
}

/// Custom error pages, which come from a backend.
#[derive(Debug)]
pub struct ErrorPages {
    /// The statuses that are replaced.
    pub statuses: Vec<StatusCode>,
    /// Only the proxy's own responses are replaced, and not the backend's.
    pub spares_backend: bool,
    /// The first that has endpoints is asked.
    pub backends: Vec<Upstream>,
    /// How it is asked.
    pub forward: Arc<Forward>,
    /// The client headers to remove, as in [`Filter::ReserveHeaders`], since the error may occur
    /// before that filter has run.
    pub reserved_headers: Arc<[HeaderName]>,
}

/// How a request's body is received.
#[derive(Debug, Clone, Copy)]
pub struct BodyPolicy {
    /// A longer body gets 413.
    pub limit: Option<u64>,
    /// The whole body is read before the backend is contacted.
    pub buffered: bool,
    /// What a buffered body has beyond this many bytes is streamed.
    pub max_buffered: u64,
    /// How much of a buffered body should stay in memory.
    pub in_memory: u64,
    /// The longest pause between two reads of it.
    pub timeout: Duration,
}

/// How a rule's requests are traced.
#[derive(Debug, Clone)]
pub struct TracePolicy {
    /// A client's trace is continued.
    pub trusts_parent: bool,
    /// The name of spans, if that is not the rule's path.
    pub name: Option<Template>,
}

/// The declaration behind a rule, for variables and logs. Unknown parts are empty.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// The namespace of the declaring object.
    pub namespace: Arc<str>,
    /// The name of the declaring object.
    pub name: Arc<str>,
    /// The Service that it names.
    pub service: Arc<str>,
    /// The Service's port, as it is spelled there.
    pub port: Arc<str>,
    /// The path, as it is spelled there.
    pub path: Arc<str>,
    /// The path was declared as an exact match.
    pub is_exact: bool,
    /// Present if the declaring object is not an Ingress.
    pub resource: Option<Arc<ResourceOrigin>>,
}

/// Where a rule is declared in a custom resource.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ResourceOrigin {
    /// The resource's kind, such as `HTTPRoute`.
    pub kind: &'static str,
    /// The rule's name, or else its position.
    pub rule: Box<str>,
    /// The names of the objects that give the rule its guards; empty if there are none.
    pub extensions: Box<str>,
}

impl Origin {
    /// The kind of the declaring object.
    pub fn kind(&self) -> &'static str {
        self.resource.as_ref().map_or("Ingress", |resource| resource.kind)
    }

    /// The name of what gives the rule its guards. Rules of a namespace that agree in it are guarded
    /// alike.
    pub fn guard_source(&self) -> &str {
        self.resource.as_ref().map_or(&self.name, |resource| &resource.extensions)
    }
}

impl Rule {
    /// Its guards, with the members of [`Guard::AnyOf`] in place of that.
    pub fn guards(&self) -> impl Iterator<Item = &Guard> {
        self.filters.iter().flat_map(|filter| match filter {
            Filter::Guard(guard) => guard.members(),
            _ => &[],
        })
    }

    /// Whether it refuses every request, because a guard cannot be applied.
    pub fn is_closed(&self) -> bool {
        matches!(&self.action, Action::Reply(reply) if matches!(**reply, Reply::Refuse(_, Reason::RuleClosed)))
    }

    /// Whether it refuses every request, because it is closed or invalid.
    pub fn is_unusable(&self) -> bool {
        matches!(&self.action, Action::Reply(reply) if matches!(**reply, Reply::Refuse(_, Reason::RuleClosed | Reason::InvalidRule)))
    }

    /// Whether it only redirects to the path of another rule, which ends in a slash.
    pub fn adds_slash(&self) -> bool {
        matches!(&self.action, Action::Reply(reply) if matches!(**reply, Reply::Redirect(_, RedirectTarget::AddSlash, _)))
    }

    /// Whether `next` may serve `path` although this rule's pattern was too costly to evaluate.
    ///
    /// One tenant's pattern must not fail another's requests. But a request that is evidently this
    /// rule's must not go elsewhere, and none may bypass this rule's guards.
    pub(super) fn may_yield(&self, path: &[u8], next: &Self) -> bool {
        let (own, theirs) = (&self.origin, &next.origin);
        let start = Pattern::literal_start(&own.path);
        let is_evidently_own = start.len() > Pattern::literal_start(&theirs.path).len()
            && fields::strip_prefix_ignoring_case(path, start.as_bytes()).is_some();
        let is_same_tenant =
            own.namespace == theirs.namespace && (own.name == theirs.name || self.is_guarded);
        !is_evidently_own && !is_same_tenant
    }
}
