//! Scripts: steps that run for each request, as nginx's `set`, `if`, `rewrite` and `return` do.
//!
//! Nothing here can name a file, a program or another destination.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, StatusCode};

use super::rewrite::Replacement;
use super::{HeaderEdits, Referers, Reply, Rewrite};
use crate::matching::{Condition, Pattern};
use crate::template::{Template, Variable};

/// Steps that run for each request.
#[derive(Debug, Clone, Default)]
pub struct Script {
    /// They run in order.
    pub steps: Vec<Step>,
    /// The Content-Type of a [`Step::Return`]'s text, unless the path's file extension implies one.
    pub default_type: Option<HeaderValue>,
    /// Timeouts for the rest of the client's connection.
    pub timeouts: ClientTimeouts,
}

impl Script {
    /// Whether it only changes the path that the backend gets, and so decides nothing.
    pub fn only_rewrites(&self) -> bool {
        let rewrites = |step: &Step| {
            matches!(step, Step::SetPrefix(_) | Step::Rewrite(_, _, AfterRewrite::Break))
        };
        !self.steps.is_empty() && self.steps.iter().all(rewrites)
    }
}

/// One command.
#[derive(Debug, Clone)]
pub enum Step {
    /// Sets a variable for the rest of the request.
    Set(Arc<str>, Template),
    /// Replaces the query.
    SetQuery(Template),
    /// Replaces the path, if it matches.
    Rewrite(Pattern, Replacement, AfterRewrite),
    /// Answers.
    Return(StatusCode, Option<Template>),
    /// Answers as [`Filter::Reply`](super::Filter::Reply) does, but an earlier `Break` skips it.
    Reply(Arc<Reply>),
    /// Rewrites as [`Filter::Rewrite`](super::Filter::Rewrite) does, and keeps the current rule. An
    /// earlier `Break` skips it.
    RuleRewrite(Arc<Rewrite>),
    /// Ends the script, and keeps the current rule.
    Break,
    /// If the condition holds, runs the steps and selects the header edits, in place of those of
    /// any earlier `If`.
    If(Condition, Vec<Step>, Arc<HeaderEdits>),
    /// Gives a header's, a cookie's or a query parameter's variable another value. The request
    /// itself stays as it is.
    Override(Variable, Template),
    /// Sets `$invalid_referer`: to `1` unless the request's Referer is one of these.
    CheckReferer(Arc<Referers>),
    /// Names the path and query that the backend gets. It is expanded when the request is sent.
    SetTarget(Arc<Template>),
    /// Has the backend get the path with its start, the first text, replaced by the second. The
    /// request's own path stays, and a later rewrite undoes this.
    SetPrefix(Arc<(String, String)>),
    /// Names the backend, which must be in the [directory](crate::backend::Split::directory).
    SetBackend(Template),
}

/// What follows a rewrite.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AfterRewrite {
    /// The next step runs, and the rule is chosen again after the script.
    GoOn,
    /// The script ends, and the rule is chosen again.
    Last,
    /// The script ends, and the current rule is kept.
    Break,
    /// A redirect to the result.
    Redirect(StatusCode),
}

/// Client timeouts that a script sets, in place of the listener's.
#[derive(Debug, Clone, Copy, Default)]
pub struct ClientTimeouts {
    /// Between two writes to the client.
    pub send: Option<Duration>,
    /// Before the client's next request.
    pub idle: Option<Duration>,
}
