//! A client that keeps cookies, as a browser does.

use hawsepipe_harness::{Proxy, Request, Response};

use super::provider::Provider;

/// The cookies, oldest first. A clone is a thief's copy of them.
#[derive(Clone, Default)]
pub(super) struct Visitor(pub(super) Vec<(String, String)>);

impl Visitor {
    /// A visitor who has signed in at `proxy`.
    pub(super) fn signed_in(proxy: &Proxy, provider: &Provider) -> Self {
        let mut visitor = Self::default();
        let callback = visitor.sign_in(proxy, provider, "/");
        assert_eq!(visitor.get(proxy, &callback).status, 302);
        visitor
    }

    /// Asks for `url`, signs in at the provider, and gives the URL of the callback.
    pub(super) fn sign_in(&mut self, proxy: &Proxy, provider: &Provider, url: &str) -> String {
        provider.authorize(location(&self.get(proxy, url)))
    }

    pub(super) fn get(&mut self, proxy: &Proxy, url: &str) -> Response {
        self.send(proxy, Request::get(url))
    }

    pub(super) fn send(&mut self, proxy: &Proxy, request: Request) -> Response {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let line = Vec::from_iter((!pairs.is_empty()).then(|| pairs.join("; ")));
        let response = proxy.send(&request.headers("Cookie", &line));
        for line in response.headers.all("Set-Cookie") {
            assert!(line.len() <= 4096, "a browser would drop {line}");
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            self.0.retain(|(known, _)| known != name);
            if !line.contains("Max-Age=0;") {
                self.0.push((name.into(), value.into()));
            }
        }
        response
    }

    pub(super) fn cookie_names(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }
}

#[track_caller]
pub(super) fn location(response: &Response) -> &str {
    assert_eq!(response.status, 302);
    response.headers.get("Location").unwrap()
}
