//! The active health checks of upstreams, for HTTP, gRPC, TCP and UDP.

use std::time::Duration;

use hawsepipe_routing::backend::{
    ActiveCheck, Dialogue, Expected, Probe, ProbeTls, StatusMatch, Timeouts,
};
use hawsepipe_routing::matching::Case;
use hawsepipe_routing::table::ListenerKind;
use http::HeaderValue;
use http::header::HOST;

use super::Reader;
use crate::declared::f5::syntax::SettableHeader;
use crate::declared::syntax::{Count, Port, Time};
use crate::frontend::f5::model::Tuning;
use crate::objects::f5::{HealthCheck, StreamHealthCheck};

/// The fields that every kind of health check has.
struct Schedule<'a> {
    interval: &'a str,
    jitter: &'a str,
    fails: i64,
    passes: i64,
    port: i64,
}

impl Reader<'_> {
    pub(super) fn health_check(
        &mut self,
        spec: &HealthCheck,
        upstream: &str,
        tuning: &Tuning,
        is_tls: bool,
    ) -> Option<ActiveCheck> {
        const HEADERS: &str = "healthCheck.headers";
        let (mut host, mut headers) = (upstream.parse().ok(), Vec::new());
        for header in &spec.headers {
            let name = self.required::<SettableHeader>(HEADERS, &header.name)?;
            let text = self.plain_text(HEADERS, &header.value)?;
            if name == HOST {
                host = Some(self.check(HEADERS, &text, text.parse().or(Err("is not a host")))?);
            } else {
                headers.push((
                    name,
                    self.check(
                        HEADERS,
                        &text,
                        HeaderValue::try_from(&text).or(Err("is not one line")),
                    )?,
                ));
            }
        }
        let probe = if tuning.is_grpc {
            let status =
                spec.grpc_status.and_then(|it| self.number::<Count>("healthCheck.grpcStatus", it));
            let passing_status = status.and_then(|it| it.try_into().ok());
            Probe::Grpc {
                service: spec.grpc_service.as_str().into(),
                host,
                headers,
                passing_status,
            }
        } else {
            let path = if spec.path.is_empty() { "/" } else { &spec.path };
            let target = path.parse().ok().filter(|_| path.starts_with('/')).ok_or("is not a path");
            let statuses = if spec.status_match.is_empty() {
                Some(StatusMatch::default())
            } else {
                StatusMatch::parse(&spec.status_match)
            };
            Probe::Http {
                target: self.check("healthCheck.path", path, target)?,
                statuses: self.check(
                    "healthCheck.statusMatch",
                    &spec.status_match,
                    statuses.ok_or("is not a list of statuses"),
                )?,
                host,
                headers,
                is_http2: false,
            }
        };
        self.require(
            spec.mandatory || !spec.persistent,
            "healthCheck.persistent",
            "true",
            "needs mandatory",
        );
        let usual = tuning.timeouts;
        let timeouts = Timeouts {
            connect: self
                .optional::<Time>("healthCheck.connect-timeout", &spec.connect_timeout)
                .unwrap_or(usual.connect),
            send: self
                .optional::<Time>("healthCheck.send-timeout", &spec.send_timeout)
                .unwrap_or(usual.send),
            read: self
                .optional::<Time>("healthCheck.read-timeout", &spec.read_timeout)
                .unwrap_or(usual.read),
            total: None,
        };
        let HealthCheck { ref interval, ref jitter, fails, passes, port, .. } = *spec;
        Some(ActiveCheck {
            tls: spec.tls.as_ref().map_or(is_tls, |tls| tls.enable).then(ProbeTls::default),
            is_mandatory: spec.mandatory,
            ..self.scheduled(probe, timeouts, &Schedule { interval, jitter, fails, passes, port })
        })
    }

    fn scheduled(
        &mut self,
        probe: Probe,
        timeouts: Timeouts,
        schedule: &Schedule<'_>,
    ) -> ActiveCheck {
        let mut count = |field, number| {
            self.number::<Count>(field, number)
                .map_or(1, |count| u32::try_from(count.max(1)).unwrap_or(u32::MAX))
        };
        ActiveCheck {
            fails: count("healthCheck.fails", schedule.fails),
            passes: count("healthCheck.passes", schedule.passes),
            port: self.number::<Port>("healthCheck.port", schedule.port).filter(|&port| port > 0),
            interval: self
                .optional::<Time>("healthCheck.interval", schedule.interval)
                .unwrap_or(Duration::from_secs(5)),
            jitter: self
                .optional::<Time>("healthCheck.jitter", schedule.jitter)
                .unwrap_or_default(),
            author: self.options.tenant(),
            tls: None,
            is_mandatory: false,
            probe,
            timeouts,
        }
    }

    pub(super) fn stream_check(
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
}
