//! A TransportServer, and the listeners of the GlobalConfiguration.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use hawsepipe_routing::backend::{
    ActiveCheck, Dialogue, Expected, Probe, Retry, RetryOn, Timeouts,
};
use hawsepipe_routing::filters::AddressRules;
use hawsepipe_routing::matching::Case;
use hawsepipe_routing::table::{ListenerId, ListenerKind};

use super::Reader;
use super::snippets::{NOT_ALLOWED, only_declares};
use super::upstreams::Schedule;
use crate::Severity;
use crate::declared::Declared;
use crate::declared::f5::F5Annotations;
use crate::declared::syntax::{Count, Time};
use crate::finding::Cause;
use crate::frontend::endpoints::Via;
use crate::frontend::f5::model::{CustomListener, Endpoints, Transport};
use crate::frontend::nginx::{Context, syntax};
use crate::objects::Name;
use crate::objects::f5::{
    GlobalConfigurationSpec, ListenerSpec, StreamHealthCheck, StreamUpstream, TransportServerSpec,
};

const PASSTHROUGH: &str = "tls-passthrough";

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
        if parameters.udp_requests.is_some() {
            self.findings.note(
                "upstreamParameters.udpRequests",
                "",
                "has no effect: udpResponses and the timeout end a session",
            );
        }
        if self
            .optional::<Time>("upstreamParameters.connectTimeout", &parameters.connect_timeout)
            .is_some()
        {
            self.findings.note(
                "upstreamParameters.connectTimeout",
                &parameters.connect_timeout,
                Cause::TunesNginx,
            );
        }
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
        self.add_backup(&mut endpoints, &spec.backup, spec.backup_port);
        endpoints.check = spec
            .health_check
            .as_ref()
            .filter(|it| it.enable)
            .and_then(|it| self.stream_check(it, kind));
        Some(endpoints)
    }

    fn stream_check(
        &mut self,
        spec: &StreamHealthCheck,
        kind: ListenerKind,
    ) -> Option<ActiveCheck> {
        const FIELD: &str = "healthCheck.match";
        let text = &spec.r#match.expect;
        let expect = match (text.strip_prefix("~*"), text.strip_prefix('~')) {
            _ if text.is_empty() => None,
            (Some(pattern), _) => {
                Some(Expected::Pattern(self.pattern(FIELD, pattern.trim_start(), Case::Ignored)?))
            }
            (_, Some(pattern)) => {
                Some(Expected::Pattern(self.pattern(FIELD, pattern.trim_start(), Case::Matters)?))
            }
            _ => Some(Expected::Bytes(self.bytes(FIELD, text)?)),
        };
        let dialogue = Dialogue { send: self.bytes(FIELD, &spec.r#match.send)?, expect };
        let probe =
            if kind == ListenerKind::Udp { Probe::Udp(dialogue) } else { Probe::Tcp(dialogue) };
        let timeout = self
            .optional::<Time>("healthCheck.timeout", &spec.timeout)
            .unwrap_or(Duration::from_secs(5));
        let timeouts = Timeouts { connect: timeout, send: timeout, read: timeout, total: None };
        let StreamHealthCheck { ref interval, ref jitter, fails, passes, port, .. } = *spec;
        Some(self.scheduled(probe, timeouts, &Schedule { interval, jitter, fails, passes, port }))
    }

    /// A text in which `\xHH` stands for a byte.
    fn bytes(&mut self, field: &str, text: &str) -> Option<Box<[u8]>> {
        let plain = self.plain_text(field, text)?;
        let mut pieces = plain.split("\\x");
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let parts = piece
                .split_at_checked(2)
                .and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
            let (byte, rest) =
                self.check(field, text, parts.ok_or("has a \\x without two hex digits"))?;
            bytes.push(byte);
            bytes.extend(rest.bytes());
        }
        Some(bytes.into())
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

    /// The valid listeners. Any other is dropped by itself.
    pub(super) fn listeners(&mut self, spec: &GlobalConfigurationSpec) -> Vec<CustomListener> {
        let (mut all, mut names, mut sockets) =
            (Vec::new(), foldhash::HashSet::default(), foldhash::HashSet::default());
        for given in &spec.listeners {
            let listener = self.listener(given).and_then(|it| {
                let is_new = names.insert(&given.name)
                    && sockets.insert(ListenerId::new(it.kind, it.port).socket());
                is_new.then_some(it).ok_or("has the name or the port of an earlier listener")
            });
            all.extend(
                listener.map_err(|cause| self.findings.ignore("listeners", &given.name, cause)),
            );
        }
        all
    }

    fn listener(&self, spec: &ListenerSpec) -> Result<CustomListener, &'static str> {
        let kind = match (&*spec.protocol, spec.ssl) {
            _ if !Name::is_valid(&spec.name) || spec.name == PASSTHROUGH => {
                return Err("is not a name for a listener");
            }
            ("TCP", _) => ListenerKind::Tcp,
            ("UDP", _) => ListenerKind::Udp,
            ("HTTP", false) => ListenerKind::Http,
            ("HTTP", true) => ListenerKind::Https,
            _ => return Err("has a protocol that is not TCP, UDP or HTTP"),
        };
        let port = u16::try_from(spec.port)
            .ok()
            .filter(|&port| port > 0)
            .ok_or("has no port from 1 to 65535")?;
        if self
            .options
            .own_ports()
            .chain(self.options.traffic_ports())
            .chain([80, 443])
            .any(|own| own == port)
        {
            return Err("asks for one of the controller's own ports");
        }
        let v4: Ipv4Addr =
            if spec.ipv4.is_empty() { Ok(Ipv4Addr::UNSPECIFIED) } else { spec.ipv4.parse() }
                .or(Err("has an invalid ipv4"))?;
        let v6: Ipv6Addr =
            if spec.ipv6.is_empty() { Ok(Ipv6Addr::UNSPECIFIED) } else { spec.ipv6.parse() }
                .or(Err("has an invalid ipv6"))?;
        let addresses = [IpAddr::from(v4), v6.into()]
            .into_iter()
            .filter(|it| it.is_ipv4() || !self.config.values.disable_ipv6);
        let addresses =
            (!v4.is_unspecified() || !v6.is_unspecified()).then(|| addresses.collect::<Arc<[_]>>());
        Ok(CustomListener { name: spec.name.clone(), kind, port, addresses })
    }
}
