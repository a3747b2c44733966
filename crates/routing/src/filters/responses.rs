//! Response filters: what is done to a response on its way to the client.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};

use super::{Cors, CorsPolicy, HeaderEdits, HeaderModifier};
use crate::matching::Pattern;
use crate::template::Template;

/// The filters of a response. Each overrides those before it.
#[derive(Debug, Clone, Default)]
pub struct ResponseFilters {
    /// These run first, and only on a backend's response.
    pub from_backend: Box<[ResponseFilter]>,
    /// These run on every response, also the proxy's own.
    pub on_all: Box<[ResponseFilter]>,
    /// Some variable reads the response's headers, so copies of them must be kept.
    pub records_headers: bool,
    /// A backend's headers that the proxy would drop, such as `Server`, and passes on instead.
    pub passed_headers: Box<[HeaderName]>,
}

/// One change to a response.
#[derive(Debug, Clone)]
pub enum ResponseFilter {
    /// Reads the backend ahead of a slow client, and limits the rate.
    Pace(Pacing),
    /// Changes the addresses in Location, Refresh and cookies.
    Substitute(Arc<Substitutions>),
    /// Removes these headers.
    Hide(Arc<[HeaderName]>),
    /// Sets `Strict-Transport-Security` on a TLS connection.
    Hsts(HeaderValue),
    /// Sets these headers. An empty value removes one.
    SetHeaders(Arc<[(HeaderName, Template)]>),
    /// Sets these headers to fixed values.
    SetFixedHeaders(Arc<[(HeaderName, HeaderValue)]>),
    /// Sets the CORS headers.
    Cors(Arc<Cors>),
    /// Applies the edits in [`HeaderEdits::response`].
    Edit(Arc<HeaderEdits>),
    /// Applies the response header edits of the last [`Step::If`](super::Step::If) whose condition
    /// held.
    EditAsBranch,
    /// Applies [`HeaderEdits::added`] and [`HeaderEdits::expires`]. If the last
    /// [`Step::If`](super::Step::If) whose condition held has its own, those apply instead.
    Add(Arc<HeaderEdits>),
    /// Replaces text in the body.
    Replace(Arc<Replacements>),
    /// Compresses the body in the first of these ways that fits.
    Compress {
        /// The ways, in order of preference.
        ways: Arc<[Compression]>,
        /// A gRPC response is left alone.
        spares_grpc: bool,
    },
    /// Sets and removes the flags of cookies. For each cookie the first entry that fits applies.
    CookieFlags(Arc<[CookieFlags]>),
    /// Sets the CORS headers of a policy.
    CorsPolicy(Arc<CorsPolicy>),
    /// Sets, adds and removes headers.
    ModifyHeaders(Arc<HeaderModifier>),
    /// Runs the list at the position of the backend that was chosen.
    PerBackend(Arc<[Box<[ResponseFilter]>]>),
    /// Turns an error of the proxy's own into a gRPC status, if the request is a gRPC call. The
    /// list has the HTTP statuses that get another than the usual code, each with that code.
    GrpcStatus(&'static [(u16, u16)]),
    /// Inflates a gzip body for a client that does not accept gzip.
    Gunzip,
    /// Removes these headers of a backend before the proxy acts on any, such as `X-Accel-Redirect`.
    Ignore(Arc<[HeaderName]>),
}

/// The buffering of a backend's response. Its `X-Accel-*` headers can override this.
#[derive(Debug, Clone, Copy)]
pub struct Pacing {
    /// The backend is read ahead of a slow client.
    pub buffered: bool,
    /// The most bytes that are read ahead.
    pub max_ahead: u64,
    /// Bytes a second for a buffered response; zero is no limit.
    pub rate: u64,
    /// The bytes that are sent before the rate applies.
    pub rate_after: u64,
}

/// Changes to the addresses that a backend gives for itself. In each list the first that fits
/// applies.
#[derive(Debug, Clone, Default)]
pub struct Substitutions {
    /// The change of Location and Refresh.
    pub location: Vec<Substitution>,
    /// The change of cookies' Domain.
    pub cookie_domain: Vec<Substitution>,
    /// The change of cookies' Path.
    pub cookie_path: Vec<Substitution>,
}

impl Substitutions {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.location.is_empty() && self.cookie_domain.is_empty() && self.cookie_path.is_empty()
    }

    /// Appends the changes of `later`.
    pub fn extend(&mut self, later: &Self) {
        self.location.extend_from_slice(&later.location);
        self.cookie_domain.extend_from_slice(&later.cookie_domain);
        self.cookie_path.extend_from_slice(&later.cookie_path);
    }
}

/// A change of part of a header.
#[derive(Debug, Clone)]
pub struct Substitution {
    /// What is changed.
    pub from: SubstitutionPattern,
    /// What it becomes.
    pub to: Template,
}

/// What a [`Substitution`] looks for.
#[derive(Debug, Clone)]
pub enum SubstitutionPattern {
    /// This text, which alone is replaced.
    Text(Template),
    /// A match, for which the whole value is replaced.
    Pattern(Pattern),
}

/// One way of compressing responses.
#[derive(Debug)]
pub struct Compression {
    /// The format.
    pub coding: Coding,
    /// The compression level.
    pub level: u32,
    /// A response that is known to be shorter is left alone.
    pub min_length: u64,
    /// What is compressed.
    pub types: MediaTypes,
    /// User-Agents that do not get it.
    pub except_agents: Option<Pattern>,
}

/// A format of compression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the formats")]
pub enum Coding {
    Brotli,
    Gzip,
}

/// Media types, of which `*` stands for all.
#[derive(Debug, Clone, Default)]
pub struct MediaTypes(pub Vec<String>);

impl MediaTypes {
    /// `text/html` and `others`, as in nginx's lists.
    pub fn html_and(others: &[String]) -> Self {
        Self(others.iter().cloned().chain(["text/html".to_owned()]).collect())
    }

    /// Whether a message's Content-Type is one of these types.
    pub fn cover(&self, headers: &http::HeaderMap) -> bool {
        let full =
            headers.get(http::header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let name = full.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
        self.0.iter().any(|listed| listed == "*" || listed.as_bytes().eq_ignore_ascii_case(name))
    }
}

/// Case-insensitive replacements of plain text in a response's body, as nginx's `sub_filter`.
#[derive(Debug, Clone, Default)]
pub struct Replacements {
    /// Each text, and what it becomes.
    pub pairs: Vec<(Template, Template)>,
    /// Each is replaced once, unless this is false.
    pub once: Option<bool>,
    /// The types beside `text/html`.
    pub types: Option<MediaTypes>,
}

/// A change to the flags of some of a backend's cookies.
#[derive(Debug, Clone)]
pub struct CookieFlags {
    /// The cookies' name, in any letter case.
    pub name: SubstitutionPattern,
    /// Each is `secure`, `httponly` or `samesite=MODE`, or else `nosecure`, `nohttponly` or
    /// `nosamesite`.
    pub flags: Vec<Template>,
}
