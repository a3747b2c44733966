//! Translates between the world that cases describe and the one that they run in.
//!
//! A case speaks of a cluster: pods and clients in 10.244.0.0/16, Services with names, listeners on
//! ports 80 and 443. A run has free ports and, without a cluster, only loopback addresses.

use fancy_regex::{Captures, Regex};
use hawsepipe_harness::{Client, Headers, Network};

use crate::scene::Scene;

/// The text of a case file as it applies to `scene`.
pub(crate) fn fill(text: &str, scene: &Scene) -> String {
    let text = text
        .replace("{host}", &scene.host)
        .replace("{ns}", &scene.namespace)
        .replace("{class}", scene.class());
    let run = Regex::new(r"\{(\d+) times ([^{}]+)\}").unwrap();
    let text = run
        .replace_all(&text, |found: &Captures<'_, str>| found[2].repeat(found[1].parse().unwrap()));
    let service = Regex::new(r"(//)?\{svc:([-a-z0-9]+)\}").unwrap();
    let text = service.replace_all(&text, |found: &Captures<'_, str>| {
        let slashes = found.get(1).map_or("", |slashes| slashes.as_str());
        match scene.backends.get(&found[2]) {
            Some(backend) if !slashes.is_empty() && scene.network == Network::Loopback => {
                format!("//{}", backend.service_address())
            }
            _ => format!("{slashes}{}", scene.dns_name(&found[2])),
        }
    });
    match scene.network {
        Network::Loopback => {
            text.replace("10.244.", "127.244.").replace(r"10\.244\.", r"127\.244\.")
        }
        Network::Cluster => text.into_owned(),
    }
}

/// The same headers as they would be if the listeners of `client` were on ports 80 and 443.
pub(crate) fn with_usual_ports(headers: &Headers, client: &Client) -> Headers {
    let ports = [(client.http.port().to_string(), "80"), (client.https.port().to_string(), "443")];
    let mut translated = Headers::default();
    for (name, value) in headers.iter() {
        let translate =
            |value: String, (real, usual): &(String, &str)| match name.to_lowercase().as_str() {
                "x-forwarded-port" if value == *real => (*usual).into(),
                "location" => value.replacen(&format!(":{real}"), &format!(":{usual}"), 1),
                _ => value,
            };
        translated.push(name, ports.iter().fold(value.into(), translate));
    }
    translated
}
