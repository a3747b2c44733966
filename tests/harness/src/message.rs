//! Messages as they were on the wire.

use std::borrow::Cow;
use std::net::SocketAddr;

/// Header fields with their order, spelling and repetitions. Lookups ignore case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headers(Vec<(String, String)>);

impl Headers {
    /// Every field as a name and a value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The value of each field called `name`.
    pub fn all(&self, name: &str) -> Vec<&str> {
        let named = self.iter().filter(|(candidate, _)| candidate.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value).collect()
    }

    /// The value of the first field called `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().copied()
    }

    /// Whether the comma-separated lists in the fields called `name` hold `token`.
    pub fn lists(&self, name: &str, token: &str) -> bool {
        let mut items = self.all(name).into_iter().flat_map(|value| value.split(','));
        items.any(|item| item.trim().eq_ignore_ascii_case(token))
    }

    /// Adds a field at the end.
    pub fn push(&mut self, name: &str, value: impl Into<String>) {
        self.0.push((name.into(), value.into()));
    }

    /// Replaces the fields called `name` with one for each of `values`, which may be none.
    pub fn set(&mut self, name: &str, values: &[impl AsRef<str>]) {
        self.0.retain(|(candidate, _)| !candidate.eq_ignore_ascii_case(name));
        for value in values {
            self.push(name, value.as_ref());
        }
    }
}

impl<'a> FromIterator<(&'a str, &'a [u8])> for Headers {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a [u8])>>(fields: I) -> Self {
        let own = |(name, value): (&str, _)| (name.into(), String::from_utf8_lossy(value).into());
        Self(fields.into_iter().map(own).collect())
    }
}

/// A response as a client got it.
#[derive(Clone, Debug, Default)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// `HTTP/1.0`, `HTTP/1.1`, `HTTP/2` or `HTTP/3`.
    pub version: String,
    /// The header fields.
    pub headers: Headers,
    /// The body, without its framing.
    pub body: Vec<u8>,
    /// The trailer fields.
    pub trailers: Headers,
    /// The server's certificate in DER, if the connection had TLS.
    pub certificate: Option<Vec<u8>>,
}

impl Response {
    /// The body as text.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }
}

/// A request as a backend got it.
#[derive(Clone, Debug, Default)]
pub struct Received {
    /// The method.
    pub method: String,
    /// The request target.
    pub target: String,
    /// `HTTP/1.0`, `HTTP/1.1` or `HTTP/2`.
    pub version: String,
    /// The header fields. HTTP/2's `:authority` is among them as `host`.
    pub headers: Headers,
    /// The body, without its framing; empty until all of it has come.
    pub body: Vec<u8>,
    /// The pod of a [`Backend`](crate::Backend) that got it.
    pub pod: Option<SocketAddr>,
    /// Whether it was sent to the Service's address rather than to the pod's.
    pub via_service: bool,
    /// The server name in the TLS handshake.
    pub sni: Option<String>,
    /// The common name of the client certificate in the TLS handshake.
    pub client_name: Option<String>,
}
