//! A TransportServer.

use std::time::Duration;

use hawsepipe_routing::backend::{Retry, RetryOn};
use hawsepipe_routing::filters::AddressRules;
use hawsepipe_routing::table::ListenerKind;

use super::Reader;
use super::listeners::PASSTHROUGH;
use super::snippets::{NOT_ALLOWED, only_declares};
use crate::Severity;
use crate::declared::Declared;
use crate::declared::f5::F5Annotations;
use crate::declared::syntax::{Count, Time};
use crate::finding::Cause;
use crate::frontend::endpoints::Via;
use crate::frontend::f5::model::{Endpoints, Transport};
use crate::frontend::nginx::{Context, syntax};
use crate::objects::Name;
use crate::objects::f5::{StreamUpstream, TransportServerSpec};

impl Reader<'_> {
    pub(super) fn transport_server(&mut self, spec: &TransportServerSpec) -> Transport {
        let (listener, parameters) = (&spec.listener, &spec.upstream_parameters);
        let kind = match (&*listener.protocol, listener.name == PASSTHROUGH) {
            ("TCP", false) => Ok(ListenerKind::Tcp),
            ("UDP", false) => Ok(ListenerKind::Udp),
            ("TLS_PASSTHROUGH", true) => Ok(ListenerKind::Https),
            _ => Err("is not TCP or UDP, or TLS_PASSTHROUGH with the name tls-passthrough"),
        };
        let kind =
            self.check("listener.protocol", &listener.protocol, kind).unwrap_or(ListenerKind::Tcp);
        let (is_passthrough, has_host) = (kind == ListenerKind::Https, !spec.host.is_empty());
        let secret =
            spec.tls.as_ref().and_then(|tls| self.optional_secret("tls.secret", &tls.secret));
        let is_for_udp = parameters.udp_requests.or(parameters.udp_responses).is_some();
        for (is_wrong, field, cause) in [
            (!Name::is_valid(&listener.name), "listener.name", "is not a name"),
            (
                is_passthrough && !self.options.f5.tls_passthrough,
                "listener",
                "needs --enable-tls-passthrough",
            ),
            (is_passthrough && !has_host, "host", "is needed for TLS passthrough"),
            (kind != ListenerKind::Tcp && secret.is_some(), "tls", "is only for a TCP listener"),
            (has_host && !is_passthrough && secret.is_none(), "host", "needs tls.secret"),
            (is_for_udp && kind != ListenerKind::Udp, "upstreamParameters", "has options for UDP"),
        ] {
            self.require(!is_wrong, field, "", cause);
        }
        let max_requests = parameters
            .udp_requests
            .and_then(|it| self.number::<Count>("upstreamParameters.udpRequests", it));
        let connect_timeout =
            self.optional::<Time>("upstreamParameters.connectTimeout", &parameters.connect_timeout);
        let chosen = spec
            .upstreams
            .iter()
            .find(|it| it.name == spec.action.pass)
            .ok_or("is not the name of an upstream");
        let endpoints = self
            .check("action.pass", &spec.action.pass, chosen)
            .and_then(|it| self.stream_endpoints(it, kind));
        let addresses = self.stream_snippets(spec);
        let tries = self.number::<Count>(
            "upstreamParameters.nextUpstreamTries",
            parameters.next_upstream_tries,
        );
        let within = self.optional::<Time>(
            "upstreamParameters.nextUpstreamTimeout",
            &parameters.next_upstream_timeout,
        );
        let replies = parameters
            .udp_responses
            .and_then(|it| self.number::<Count>("upstreamParameters.udpResponses", it));
        let timeout =
            self.optional::<Time>("sessionParameters.timeout", &spec.session_parameters.timeout);
        Transport {
            listener: listener.name.as_str().into(),
            kind,
            host: has_host.then(|| self.host_name(&spec.host)).flatten().unwrap_or_default(),
            secret,
            endpoints: endpoints.filter(|_| addresses.is_some()),
            addresses: addresses.unwrap_or_default(),
            retry: Retry {
                on: RetryOn { error: true, timeout: true, ..RetryOn::default() },
                tries: tries
                    .filter(|_| parameters.next_upstream)
                    .map_or(0, |it| u32::try_from(it).unwrap_or(u32::MAX)),
                within: within.filter(|it| parameters.next_upstream && !it.is_zero()),
                backoff: Duration::ZERO,
            },
            idle_timeout: timeout.unwrap_or(Duration::from_mins(10)),
            replies: replies.unwrap_or(u32::MAX.into()),
            max_requests: max_requests.filter(|&it| it > 0).unwrap_or(u64::MAX),
            connect_timeout: connect_timeout.unwrap_or(Duration::from_mins(1)),
            upstream: format!(
                "ts_{}_{}",
                self.own_name().as_str().replace('/', "_"),
                spec.action.pass
            ),
        }
    }

    fn stream_endpoints(&mut self, spec: &StreamUpstream, kind: ListenerKind) -> Option<Endpoints> {
        let mut values = F5Annotations::defaults();
        let number = |number: Option<i64>| number.map(|it| it.to_string()).unwrap_or_default();
        self.set_like_annotation(&mut values, "lb-method", &spec.load_balancing_method);
        self.set_like_annotation(&mut values, "fail-timeout", &spec.fail_timeout);
        self.set_like_annotation(&mut values, "max-fails", &number(spec.max_fails));
        self.set_like_annotation(&mut values, "max-conns", &number(spec.max_conns));
        self.require(
            Name::is_valid(&spec.service),
            "upstreams.service",
            &spec.service,
            "is not the name of a Service",
        )?;
        let target = self.service_port("upstreams.service", &spec.service, spec.port)?;
        let mut endpoints = self.endpoints(target, &values, Duration::ZERO);
        if kind == ListenerKind::Udp {
            endpoints.via = Via::UdpPods;
        }
        self.add_backup(
            &mut endpoints,
            (&spec.backup, spec.backup_port),
            &spec.load_balancing_method,
        );
        endpoints.check = spec
            .health_check
            .as_ref()
            .filter(|it| it.enable)
            .and_then(|it| self.stream_check(it, kind));
        Some(endpoints)
    }

    /// The `allow` and `deny` of the snippets; `None` if they have another protection.
    fn stream_snippets(&mut self, spec: &TransportServerSpec) -> Option<AddressRules> {
        let (server, stream) = (spec.server_snippets.trim(), spec.stream_snippets.trim());
        self.is_guarded |= !server.is_empty();
        self.require(
            (server.is_empty() && stream.is_empty()) || self.runs_snippets(),
            "serverSnippets",
            server,
            NOT_ALLOWED,
        )?;
        if !stream.is_empty() && only_declares(stream) {
            self.findings.ignore("streamSnippets", stream, Cause::Unsupported);
        }
        let is_understood = |name: &str| {
            matches!(name, "allow" | "deny")
                || name.ends_with("_timeout")
                || name.ends_with("_size")
        };
        let has_only_addresses =
            syntax::parse(server).is_ok_and(|all| all.iter().all(|it| is_understood(&it.name)));
        if !has_only_addresses || !only_declares(stream) {
            let (field, text) = if has_only_addresses {
                ("streamSnippets", stream)
            } else {
                ("serverSnippets", server)
            };
            self.findings.add(
                Severity::Closed,
                field,
                text,
                "has more than allow and deny",
                "connections are refused",
            );
            return None;
        }
        Some(
            self.compile("serverSnippets", server, Context::Host)
                .ok()?
                .map(|it| it.level.addresses)
                .unwrap_or_default(),
        )
    }
}
