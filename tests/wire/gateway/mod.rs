//! Gateway API, served from files. `tests/gateway/run` has the official suite, and the cluster tier
//! has statuses and Services.

mod backends;
mod filters;
mod guards;
mod listeners;
mod matching;
mod sharing;

use hawsepipe_harness::gateway::{gateway, listener};
use hawsepipe_harness::{Backend, Client, FreePort, Launcher, Manifest, Proxy, Request, Response};
use serde_json::{Value, json};

use crate::wire::configured;

/// A proxy whose Gateway has one port, and the backends `a`, `b` and `c`.
struct Site {
    proxy: Proxy,
    port: FreePort,
    backends: [Backend; 3],
}

const BACKENDS: [&str; 3] = ["a", "b", "c"];

impl Site {
    /// The Gateway `main` has one HTTP listener.
    fn serving(objects: &impl Manifest) -> Self {
        Self::with_settings(&[], objects)
    }

    fn with_settings(settings: &[(&str, &str)], objects: &impl Manifest) -> Self {
        Self::start(configured(settings).with(objects), |port| {
            vec![gateway("main", &[listener("http", "HTTP", port, "")])]
        })
    }

    /// `gateways` makes the objects that need to know the port.
    fn start(launcher: Launcher, gateways: impl FnOnce(u16) -> Vec<Value>) -> Self {
        let (port, backends) = (FreePort::reserve(), BACKENDS.map(Backend::echo));
        let launcher = launcher.setting("bind-address", &FreePort::ADDRESS.to_string());
        let launcher = backends.iter().fold(launcher, Launcher::with);
        Self { proxy: launcher.with(&gateways(port.number())).start(), port, backends }
    }

    fn client(&self) -> Client {
        Client::at(self.port.address())
    }

    fn send(&self, request: &Request) -> Response {
        self.client().send(request)
    }

    fn get(&self, url: &str) -> Response {
        self.send(&Request::get(url))
    }

    /// The backend that gave `response`, or else its status.
    fn author(&self, response: &Response) -> String {
        let position = self.backends.iter().position(|it| it.request_behind(response).is_some());
        position.map_or_else(|| response.status.to_string(), |position| BACKENDS[position].into())
    }

    fn outcome(&self, request: &Request) -> String {
        self.author(&self.send(request))
    }

    #[track_caller]
    fn assert_routes(&self, routes: &[(&str, &str)]) {
        for (url, outcome) in routes {
            assert_eq!(self.outcome(&Request::get(url)), *outcome, "{url}");
        }
    }
}

/// `object` with `field` set.
fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

/// A filter of this type. Its settings go into the field that is named after the type.
fn filter(kind: &str, settings: Value) -> Value {
    let field = match kind {
        "URLRewrite" => "urlRewrite".to_owned(),
        "CORS" => "cors".to_owned(),
        _ => kind[..1].to_lowercase() + &kind[1..],
    };
    with(json!({"type": kind}), &field, settings)
}

/// `rule` with one filter.
fn filtered(rule: Value, kind: &str, settings: Value) -> Value {
    with(rule, "filters", json!([filter(kind, settings)]))
}
