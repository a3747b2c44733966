//! Responses that the proxy makes because its configuration says so.

use std::sync::Arc;

use http::StatusCode;

use super::{AddressSet, PathModifier};
use crate::reason::Reason;
use crate::template::Template;

/// A response of the proxy's own.
#[derive(Debug, Clone)]
pub enum Reply {
    /// A redirect.
    Redirect(StatusCode, RedirectTarget, Reason),
    /// A response with this text as its body.
    Respond(StatusCode, Template, Reason),
    /// An error, with a short page that names its status. An error page may replace it.
    Refuse(StatusCode, Reason),
    /// The counts of connections in the format of nginx's `stub_status`, for these peers or for all.
    StubStatus(Option<AddressSet>),
}

/// Where a redirect leads.
#[derive(Debug, Clone)]
pub enum RedirectTarget {
    /// To this URL. A bare path is completed as the rule's [`RedirectStyle`] says.
    Url(Template),
    /// To the same scheme, port, path and query on this host.
    Host(Arc<str>),
    /// To this path, on the host and port that the client asked for.
    Path(Template),
    /// To the same path with a final `/`.
    AddSlash,
    /// To the request's URL, with some of its parts replaced.
    Modified(UrlModifier),
}

/// The parts of a request's URL that a redirect replaces. The query stays.
#[derive(Debug, Clone)]
pub struct UrlModifier {
    /// `http` or `https`.
    pub scheme: Option<&'static str>,
    /// A host name.
    pub host: Option<Box<str>>,
    /// Without it, the port is that of `scheme`, or else the one that the client reached.
    pub port: Option<u16>,
    /// The change to the path.
    pub path: Option<PathModifier>,
}

/// How a rule spells the Location of the proxy's own redirects.
#[derive(Debug, Clone, Copy)]
pub struct RedirectStyle {
    /// The status of a redirect to HTTPS.
    pub https_status: StatusCode,
    /// The configured port of the listener that such a redirect leads to.
    pub https_port: u16,
    /// A redirect to HTTPS keeps a final `/`.
    pub keep_trailing_slash: bool,
    /// Locations name the listener's port.
    pub with_port: bool,
    /// A Location that is a bare path stays one.
    pub relative: bool,
}
