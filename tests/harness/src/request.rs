//! A request that goes on the wire exactly as it is written, valid or not.

use crate::protocols::{http1, websocket};
use crate::{HOST, Headers};

/// A request with `Host`, the framing of its body, and nothing else unless told.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(crate) method: String,
    pub(crate) secure: bool,
    pub(crate) authority: String,
    pub(crate) target: String,
    pub(crate) headers: Headers,
    pub(crate) body: Vec<u8>,
}

impl Request {
    /// A request for `url`: an `http://` or `https://` URL, or a path on [`HOST`] in plain HTTP.
    pub fn new(method: &str, url: &str) -> Self {
        let (secure, rest) = match url.split_once("://") {
            Some(("https", rest)) => (true, rest.to_owned()),
            Some(("http", rest)) => (false, rest.to_owned()),
            _ => (false, format!("{HOST}{url}")),
        };
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let root = if target.starts_with('/') { "" } else { "/" };
        let request = Self {
            method: method.into(),
            secure,
            authority: authority.into(),
            target: format!("{root}{target}"),
            headers: Headers::default(),
            body: Vec::new(),
        };
        request.header("Host", authority)
    }

    /// A GET.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// A POST of `body`.
    pub fn post(url: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new("POST", url).body(body)
    }

    /// The opening handshake of a WebSocket.
    pub fn websocket(url: &str) -> Self {
        Self::get(url)
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Key", websocket::KEY)
            .header("Sec-WebSocket-Version", "13")
    }

    /// Sets a header, in place of any of that name.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.headers(name, &[value])
    }

    /// Sends a header once for each of `values`, so not at all if there are none.
    pub fn headers(mut self, name: &str, values: &[impl AsRef<str>]) -> Self {
        self.headers.set(name, values);
        self
    }

    /// Sets the body and its `Content-Length`.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        let length = self.body.len().to_string();
        self.header("Content-Length", &length)
    }

    /// Withholds the length of the body set before, which in HTTP/1.1 is then sent in chunks.
    pub fn chunked(self) -> Self {
        self.headers("Content-Length", &[""; 0]).header("Transfer-Encoding", "chunked")
    }

    /// The request line and headers in HTTP/1.1.
    pub fn head(&self) -> Vec<u8> {
        http1::encode_head(&format!("{} {} HTTP/1.1", self.method, self.target), &self.headers)
    }

    /// The whole request in HTTP/1.1.
    pub fn to_bytes(&self) -> Vec<u8> {
        [self.head(), http1::encode_body(&self.headers, &self.body)].concat()
    }

    /// The name for a TLS handshake: the URL's host, whatever the `Host` header says.
    pub(crate) fn server_name(&self) -> &str {
        self.authority.split(':').next().unwrap_or_default().trim_end_matches('.')
    }
}

/// The `https://` URL of `path` on [`HOST`].
pub fn https(path: &str) -> String {
    format!("https://{HOST}{path}")
}

/// A body whose period is prime, so that a piece that is lost, repeated or moved shows.
pub fn patterned(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut body = period.repeat(length.div_ceil(period.len()));
    body.truncate(length);
    body
}
