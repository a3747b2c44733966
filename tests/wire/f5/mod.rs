//! F5's front end, as far as a case cannot state it: listeners, handshakes, probes and the process.

mod listeners;
mod process;
mod tenants;
mod upstreams;

use hawsepipe_harness::{HOST, Launcher, manifest};
use serde_json::{Value, json};

/// A proxy with F5's command line.
fn f5() -> Launcher {
    super::hawsepipe().flags(&manifest::f5_flags())
}

/// The VirtualServer `cafe`, which sends the usual host to the Service `app`, and has `more` in its upstream.
fn server(more: &Value) -> Value {
    let mut upstream = json!({"name": "app", "service": "app", "port": 80});
    upstream.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let spec = json!({"host": HOST, "upstreams": [upstream], "routes": [{"path": "/", "action": {"pass": "app"}}]});
    manifest::f5("VirtualServer", "cafe", &spec)
}
