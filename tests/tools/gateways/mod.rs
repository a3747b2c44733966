//! Gateway API in `check`, `explain`, the status page, metrics and logs.

mod agreement;
mod check;
mod explain;
mod page;
mod telemetry;

use hawsepipe_harness::gateway::{gateway, listener};
use hawsepipe_harness::{FreePort, Launcher};
use serde_json::{Value, json};

use crate::tools::hawsepipe;

/// The Gateway `main`, with one HTTP listener.
fn main_gateway(port: u16) -> Value {
    gateway("main", &[listener("http", "HTTP", port, "")])
}

/// A proxy whose Gateways may have a [`FreePort`].
fn launcher() -> Launcher {
    hawsepipe().setting("bind-address", &FreePort::ADDRESS.to_string())
}

/// `object` with `field` set.
fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

/// `route` with another Gateway as its only parent.
fn attached_to(parent: &str, mut route: Value) -> Value {
    route["spec"]["parentRefs"] = json!([{"name": parent}]);
    route
}

/// A rule that shares its traffic among these Services.
fn weighted(shares: &[(&str, u32)]) -> Value {
    let backend =
        |(name, weight): &(&str, u32)| json!({"name": name, "port": 80, "weight": weight});
    json!({"backendRefs": shares.iter().map(backend).collect::<Value>()})
}

/// `rule` with a filter that cannot be applied.
fn broken(rule: Value) -> Value {
    with(rule, "filters", json!([{"type": "Teleport"}]))
}

fn passthrough(name: &str, port: u16, hostname: &str) -> Value {
    with(listener(name, "TLS", port, hostname), "tls", json!({"mode": "Passthrough"}))
}
