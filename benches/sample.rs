//! A made-up cluster in which each site has an Ingress, a Service and an EndpointSlice.

use std::sync::Arc;

use hawsepipe_controller::objects::{Changes, Event, Objects};
use hawsepipe_controller::sources::manifest;
use hawsepipe_controller::{FrontEnds, Options};
use serde_json::{Value, json};

/// The Ingress of `site-N.example.test`, which has four prefixes.
pub(crate) fn ingress(site: usize, annotations: &Value) -> Value {
    let name = format!("site-{site}");
    let paths = ["/", "/api", "/api/v2/orders", "/static"].map(|path| {
        let backend = json!({"service": {"name": name, "port": {"number": 80}}});
        json!({"path": path, "pathType": "Prefix", "backend": backend})
    });
    json!({
        "kind": "Ingress",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {
            "ingressClassName": "nginx",
            "rules": [{"host": format!("{name}.example.test"), "http": {"paths": paths}}],
        },
    })
}

pub(crate) fn endpoint_slice(site: usize, pods: u8) -> Value {
    let name = format!("site-{site}");
    let endpoint = |pod| json!({"addresses": [format!("192.0.2.{pod}")]});
    json!({
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": [{"port": 8080}],
        "endpoints": (1..=pods).map(endpoint).collect::<Value>(),
    })
}

/// The objects of `sites` sites, with three pods each.
pub(crate) fn cluster(sites: usize) -> Objects {
    let mut objects = Objects::default();
    for site in 0..sites {
        let service = json!({
            "kind": "Service",
            "metadata": {"name": format!("site-{site}")},
            "spec": {"ports": [{"port": 80}]},
        });
        for object in [ingress(site, &json!({})), service, endpoint_slice(site, 3)] {
            objects.apply(event(&object), &mut Changes::default());
        }
    }
    objects
}

/// What a source reports when `object` is applied.
pub(crate) fn event(object: &Value) -> Event {
    let (name, object) = manifest::parse(object.to_string().as_bytes()).unwrap().pop().unwrap();
    Event::Apply(name, object)
}

pub(crate) fn builder() -> FrontEnds {
    FrontEnds::new(Arc::new(Options::default())).unwrap()
}
