//! Filters: what is done to a request before its action, and to its response afterwards.
//!
//! A front end puts them in order, and the proxy runs the list. A feature that a rule does not use
//! is absent from its list, and costs its requests nothing.

mod addresses;
mod cors;
mod external_auth;
mod firewall;
mod guard;
mod headers;
mod limits;
mod mirror;
mod modifiers;
mod passwords;
mod referers;
mod reply;
mod responses;
mod rewrite;
mod script;

use std::sync::Arc;

use http::HeaderName;

use crate::matching::{Condition, Pattern};

pub use self::addresses::*;
pub use self::cors::*;
pub use self::external_auth::*;
pub use self::firewall::*;
pub use self::guard::*;
pub use self::headers::*;
pub use self::limits::*;
pub use self::mirror::*;
pub use self::modifiers::*;
pub use self::passwords::*;
pub use self::referers::*;
pub use self::reply::*;
pub use self::responses::*;
pub use self::rewrite::*;
pub use self::script::*;

/// One step on a request's way to its action. Most can end it with a response of the proxy's own.
#[derive(Debug, Clone)]
pub enum Filter {
    /// Answers if all conditions hold.
    Reply(Box<[Condition]>, Arc<Reply>),
    /// Matches the rule's pattern now, so that its capture groups survive a later rewrite.
    CapturePath,
    /// Refuses a body whose declared length is over this limit, before any of it is read.
    BodyLimit(u64),
    /// Answers a CORS preflight, and notes whether the request's origin is allowed.
    Cors(Arc<Cors>),
    /// Runs a script.
    Script(Arc<Script>),
    /// Replaces the path that the backend gets.
    Rewrite(Arc<Rewrite>),
    /// Redirects plain HTTP to HTTPS.
    RequireHttps {
        /// Only if the HTTPS listener has a certificate for the request's host.
        only_with_certificate: bool,
    },
    /// Chooses the backend now, so that one without endpoints answers before later filters run.
    ChooseBackend,
    /// Applies [`HeaderEdits::request`], and then the request header edits of the last [`Step::If`]
    /// whose condition held.
    Headers(Arc<HeaderEdits>),
    /// Chooses the rule anew, if a script earlier in this list has rewritten the path.
    Reroute,
    /// Counts the request against rate and concurrency limits.
    RateLimit(Arc<Limits>),
    /// Removes the client's headers of these names, since the backend trusts them to come from
    /// authentication, and adds the headers that describe the client's certificate.
    ReserveHeaders(Arc<[HeaderName]>),
    /// Checks who the client is.
    Guard(Guard),
    /// Runs the firewall's rules on the request's head. They later see the response too.
    Firewall(Arc<FirewallPolicy>),
    /// Receives the body, and runs the rules of an earlier [`Self::Firewall`] on it.
    FirewallBody(Arc<FirewallPolicy>),
    /// Receives the body, and sends a copy of the request elsewhere.
    Mirror(Arc<Mirror>),
    /// Matches the request's host name with the first of these that fits, so that its groups
    /// become variables.
    CaptureHost(Arc<[Pattern]>),
    /// Answers 404 unless a rewrite, an error page or a backend has sent the request here.
    InternalOnly,
    /// Answers every CORS preflight. [`ResponseFilter::CorsPolicy`] gives the answer its headers.
    AnswerPreflight,
    /// Changes the headers that the backend gets, after the proxy has set its own.
    ModifyHeaders(Arc<HeaderModifier>),
    /// Changes the path that the backend gets.
    ModifyPath(Arc<PathModifier>),
    /// Has a copy of the request sent to another backend, if it is forwarded.
    MirrorToBackend(Arc<BackendMirror>),
    /// Chooses the backend now, and runs the list at its position.
    PerBackend(Arc<[Box<[Filter]>]>),
}
