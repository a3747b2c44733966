//! The status page's list of TCP and UDP services, and of the routes for TCP, UDP and TLS.

use std::sync::Arc;

use hawsepipe_routing::backend::Backend;
use hawsepipe_routing::table::{ListenerId, ListenerKind};
use serde_json::{Value, json};

use super::backends::is_healthy;
use super::resources::ResourceStream;
use super::{Overview, findings};
use crate::Finding;
use crate::frontend::gateway::parent::Gateway;
use crate::objects::Kind;

struct Stream<'a> {
    id: ListenerId,
    backend: &'a Arc<Backend>,
    is_open: bool,
    expects_proxy_header: bool,
    sends_proxy_header: bool,
}

impl Stream<'_> {
    fn is_udp(&self) -> bool {
        self.id.kind == ListenerKind::Udp
    }

    fn is_failing(&self) -> bool {
        !self.is_open || !(self.is_udp() || is_healthy(self.backend))
    }
}

/// A row of the list.
enum Row<'a> {
    Service(Stream<'a>),
    Resource(ResourceStream<'a>),
}

impl Overview<'_> {
    pub(super) fn streams(&self) -> Value {
        let gateways = self.inspection.front_ends.gateway.gateways.values();
        let of_gateways: foldhash::HashSet<_> =
            gateways.flat_map(Gateway::open_ports).map(|it| it.id).collect();
        let all = self.inspection.table.listeners.iter().filter_map(|listener| {
            let rule = listener.stream().filter(|_| !of_gateways.contains(&listener.id()))?;
            Some(Stream {
                id: listener.id(),
                backend: &rule.backends.primary()?.backend,
                is_open: self.request.open_listeners.contains(&listener.id()),
                expects_proxy_header: listener.clients.proxy_protocol.is_some(),
                sends_proxy_header: rule.sends_proxy_header,
            })
        });
        let is_wanted = |it: &Stream<'_>| {
            let text =
                || format!("{} {} {}", it.id.kind, it.id.port, self.backend_text(it.backend));
            self.search.rank(&[], text).is_some()
        };
        let services =
            all.filter(is_wanted).map(|it| (!it.is_failing(), it.id.port, Row::Service(it)));
        let routes = self.resource_streams().into_iter();
        let routes = routes.map(|it| (!it.is_failing(), it.listener.port, Row::Resource(it)));
        let mut found: Vec<_> = services.chain(routes).collect();
        found.sort_by_key(|(works, port, _)| (*works, *port));
        self.list(
            "streams",
            &found,
            |(works, ..)| !works,
            |(.., row)| match row {
                Row::Service(stream) => self.stream_row(stream),
                Row::Resource(stream) => self.resource_stream_row(stream),
            },
        )
    }

    fn stream_row(&self, stream: &Stream<'_>) -> Value {
        let options = &self.inspection.builder.options;
        let (map, backend) = if stream.is_udp() {
            (&options.udp_services, self.udp_backend(stream.backend, stream.id))
        } else {
            (&options.tcp_services, self.backend(stream.backend, stream.id))
        };
        let (port, target) = (stream.id.port.to_string(), self.backends.target(stream.backend));
        let is_about_it = |finding: &&Finding| {
            finding.field == port || target.is_some_and(|it| finding.value == it.service.as_str())
        };
        let findings = map.iter().flat_map(|map| self.findings.about(Kind::ConfigMap, map));
        json!({
            "protocol": stream.id.kind.to_string(),
            "port": stream.id.port,
            "is_open": stream.is_open,
            "failing": stream.is_failing(),
            "expects_proxy_header": stream.expects_proxy_header,
            "sends_proxy_header": stream.sends_proxy_header,
            "backend": backend,
            "findings": findings::beside(findings.copied().filter(is_about_it)),
        })
    }
}
