//! From the `hawsepipe.io/health-check` annotations to an active health check.

use std::sync::Arc;

use hawsepipe_routing::backend::{ActiveCheck, Dialogue, Probe, ProbeTls, Timeouts};
use hawsepipe_routing::egress::Author;
use hawsepipe_routing::tls::BackendTls;
use http::uri::PathAndQuery;

use crate::declared::Annotations;
use crate::declared::syntax::{BackendScheme, ProbeKind};
use crate::finding::Findings;

const FIELD: &str = "hawsepipe.io/health-check";

/// A health check, but for what follows from the backend's protocol. For a canary, that is its
/// primary's.
#[derive(Debug)]
pub(crate) struct HealthCheck {
    check: ActiveCheck,
    uses_tls: Option<bool>,
}

impl HealthCheck {
    pub(super) fn of(
        annotations: &Annotations,
        author: Author,
        findings: &mut Findings,
    ) -> Option<Self> {
        let (path, port) = (&annotations.health_check_path, annotations.health_check_port);
        let Some(kind) = annotations.health_check.or(path.as_ref().map(|_| ProbeKind::Http)) else {
            if port.is_some() || annotations.health_check_mandatory {
                findings.warn(FIELD, "", "is not set, but its options are", "nothing is probed");
            }
            return None;
        };
        if annotations.backend_protocol == BackendScheme::FastCgi
            && kind != ProbeKind::Tcp
            && port.is_none()
        {
            findings.ignore(
                FIELD,
                "",
                "must be tcp for a FastCGI backend, or have a port of its own",
            );
            return None;
        }
        let host = annotations.health_check_host.clone();
        let probe = match kind {
            ProbeKind::Http => Probe::Http {
                target: path.clone().unwrap_or(PathAndQuery::from_static("/")),
                host,
                headers: Vec::new(),
                is_http2: false,
                statuses: annotations.health_check_statuses.clone(),
            },
            ProbeKind::Grpc => Probe::Grpc {
                service: annotations.health_check_grpc_service.as_str().into(),
                host,
                headers: Vec::new(),
                passing_status: None,
            },
            ProbeKind::Tcp => Probe::Tcp(Dialogue {
                send: annotations.health_check_send.as_bytes().into(),
                expect: annotations.health_check_expect.clone(),
            }),
        };
        let timeout = annotations.health_check_timeout;
        let check = ActiveCheck {
            probe,
            port,
            author,
            tls: None,
            timeouts: Timeouts { connect: timeout, send: timeout, read: timeout, total: None },
            interval: annotations.health_check_interval,
            jitter: annotations.health_check_jitter,
            fails: annotations.health_check_fails,
            passes: annotations.health_check_passes,
            is_mandatory: annotations.health_check_mandatory,
        };
        Some(Self { check, uses_tls: annotations.health_check_tls })
    }

    /// The check of a backend that is spoken to in `scheme`, with the `proxy-ssl-*` options `tls`.
    pub(crate) fn for_backend(
        &self,
        scheme: BackendScheme,
        tls: Option<&Arc<BackendTls>>,
    ) -> ActiveCheck {
        let mut check = self.check.clone();
        let is_traffic_port = check.port.is_none();
        if let Probe::Http { is_http2, .. } = &mut check.probe {
            *is_http2 = is_traffic_port && scheme.is_http2();
        }
        let is_encrypted = matches!(scheme, BackendScheme::Https | BackendScheme::Grpcs);
        if self.uses_tls.unwrap_or(is_traffic_port && is_encrypted) {
            check.tls = Some(tls.map(ProbeTls::of).unwrap_or_default());
        }
        check
    }
}
