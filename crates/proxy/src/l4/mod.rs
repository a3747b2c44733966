//! Traffic that is passed on as it is: TCP and UDP services, and TLS passthrough.

pub(crate) mod tcp;
pub(crate) mod udp;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use hawsepipe_routing::backend::Upstream;
use hawsepipe_routing::table::{ListenerKind, StreamRule};
use hawsepipe_routing::template::Variable;

use crate::net::tunnel::Traffic;
use crate::telemetry::values::Out;
use crate::worker::Worker;

/// One TCP connection, or the datagrams of one client. It is logged when it is dropped.
struct Session {
    worker: Rc<Worker>,
    kind: ListenerKind,
    rule: Arc<StreamRule>,
    upstream: Upstream,
    client: SocketAddr,
    local: SocketAddr,
    /// The name that a TLS client asked for (SNI).
    server_name: Option<String>,
    /// The rule's guards have refused the client.
    is_refused: bool,
    /// Absent if no endpoint could be reached.
    endpoint: Option<SocketAddr>,
    started: Instant,
    traffic: Traffic,
}

impl Session {
    /// `None` if the rule has no backend.
    fn begin(
        worker: &Rc<Worker>,
        kind: ListenerKind,
        rule: &Arc<StreamRule>,
        client: SocketAddr,
        local: SocketAddr,
    ) -> Option<Self> {
        Some(Self {
            worker: Rc::clone(worker),
            kind,
            upstream: rule.choose()?.clone(),
            rule: Arc::clone(rule),
            client,
            local,
            server_name: None,
            is_refused: false,
            endpoint: None,
            started: Instant::now(),
            traffic: Traffic::default(),
        })
    }

    /// Whether the rule's guards let the client in. A refusal is noted for the log.
    fn admit(&mut self) -> bool {
        self.is_refused = !self.rule.admits(self.client.ip().to_canonical());
        !self.is_refused
    }

    fn write_value(&self, variable: &Variable, out: &mut Vec<u8>) -> Option<()> {
        let (mut out, origin) = (Out(out), self.rule.origin.as_deref());
        match variable {
            Variable::RemoteAddress => out.display(self.client.ip()),
            Variable::RemotePort => out.number(self.client.port()),
            Variable::ServerAddress => out.display(self.local.ip()),
            Variable::ServerPort => out.number(self.local.port()),
            Variable::StreamProtocol => {
                out.text(if self.kind == ListenerKind::Tcp { "TCP" } else { "UDP" })
            }
            Variable::TlsServerName => out.text(self.server_name.as_deref()?),
            // The statuses are those of nginx's stream module.
            Variable::Status if self.is_refused => out.text("403"),
            Variable::Status => out.text(self.endpoint.map_or("502", |_| "200")),
            Variable::BytesSent | Variable::UpstreamBytesReceived => {
                out.number(self.traffic.sent.get())
            }
            Variable::BytesReceived | Variable::UpstreamBytesSent => {
                out.number(self.traffic.received.get())
            }
            Variable::SessionTime => out.seconds(self.started.elapsed()),
            Variable::UpstreamAddress => out.display(self.endpoint?),
            Variable::BackendName => out.text(self.upstream.backend.name()),
            Variable::Namespace => out.text(&*origin?.namespace),
            Variable::IngressName => out.text(&*origin?.name),
            Variable::RouteKind => out.text(origin?.kind),
            Variable::ObjectKind => out.text(&*origin?.kind.to_ascii_lowercase()),
            _ => out.of_process(variable)?,
        };
        Some(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(log) = &self.rule.access_log {
            self.worker.log.write(log, |variable, out| self.write_value(variable, out));
        }
    }
}
