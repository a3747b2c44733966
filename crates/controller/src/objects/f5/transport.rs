//! TransportServers, and the GlobalConfiguration that has their listeners.

use super::{parts, secrets};
use crate::objects::{Kind, Name, Spec};

parts! {
    "camelCase" TransportServerSpec {
        ingress_class_name: String,
        host: String,
        listener: ListenerReference,
        tls: Option<StreamTls>,
        upstreams: Vec<StreamUpstream>,
        upstream_parameters: UpstreamParameters,
        session_parameters: SessionParameters,
        action: StreamAction,
        server_snippets: String,
        stream_snippets: String,
    }
    "camelCase" ListenerReference { name: String, protocol: String, }
    "camelCase" StreamTls { secret: String, }
    "camelCase" StreamUpstream {
        name: String,
        service: String,
        port: i64,
        fail_timeout: String,
        max_fails: Option<i64>,
        max_conns: Option<i64>,
        health_check: Option<StreamHealthCheck>,
        load_balancing_method: String,
        backup: String,
        backup_port: Option<i64>,
    }
    "camelCase" StreamHealthCheck {
        enable: bool,
        timeout: String,
        jitter: String,
        port: i64,
        interval: String,
        passes: i64,
        fails: i64,
        r#match: DialogueSpec,
    }
    "camelCase" DialogueSpec { send: String, expect: String, }
    "camelCase" UpstreamParameters {
        udp_requests: Option<i64>,
        udp_responses: Option<i64>,
        connect_timeout: String,
        next_upstream: bool,
        next_upstream_timeout: String,
        next_upstream_tries: i64,
    }
    "camelCase" SessionParameters { timeout: String, }
    "camelCase" StreamAction { pass: String, }
    "camelCase" GlobalConfigurationSpec { listeners: Vec<ListenerSpec>, }
    "camelCase" ListenerSpec {
        name: String,
        port: i64,
        protocol: String,
        ssl: bool,
        ipv4: String,
        ipv6: String,
    }
}

impl Spec for TransportServerSpec {
    fn mentions(&self, own: &Name) -> Vec<(Kind, Name)> {
        secrets(own, self.tls.iter().map(|tls| &tls.secret))
    }
}

impl Spec for GlobalConfigurationSpec {}
