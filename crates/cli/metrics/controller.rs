//! The controller's metrics. A build of the table is reported as ingress-nginx reports a reload.

use std::sync::Arc;
use std::time::SystemTime;

use hawsepipe_controller::objects::{Name, ObjectRef};
use hawsepipe_controller::{ControllerMetrics, Severity};
use prometheus_client::metrics::MetricType::{Gauge, Unknown};

use super::page::{Page, float};
use crate::args::flags::Flags;

pub(super) fn describe(page: &mut Page, metrics: &ControllerMetrics, flags: &Flags) {
    let history = &metrics.history;
    let release = [
        ("release", env!("CARGO_PKG_VERSION")),
        ("build", "hawsepipe"),
        ("repository", env!("CARGO_PKG_REPOSITORY")),
    ];
    page.table(Gauge, "_build_info", "The running version", [(release, 1.0)]);
    let built_at = history
        .built_at
        .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
        .unwrap_or_default();
    for (kind, name, help, value) in [
        (
            Gauge,
            "_config_hash",
            "A digest of the configuration",
            if history.has_failed { 0.0 } else { metrics.config_hash.into() },
        ),
        (
            Gauge,
            "_config_last_reload_successful",
            "Whether the last build succeeded",
            (!history.has_failed).into(),
        ),
        (
            Gauge,
            "_config_last_reload_successful_timestamp_seconds",
            "When the last good build was made",
            float(built_at.as_secs()),
        ),
        (Unknown, "_success", "Builds that succeeded", float(history.builds)),
        (Unknown, "_errors", "Builds that failed", float(history.failures)),
        (
            Gauge,
            "hawsepipe_build_duration_seconds",
            "How long the last build took",
            history.build_time.as_secs_f64(),
        ),
        (
            Gauge,
            "hawsepipe_closed_routes",
            "Routes that refuse every request",
            float(metrics.closed_routes),
        ),
    ] {
        page.single(kind, name, help, value);
    }
    if let Some(silence) = metrics.api_silence {
        page.single(
            Gauge,
            "hawsepipe_api_server_silence_seconds",
            "Time since the API server last answered",
            silence.as_secs_f64(),
        );
    }
    findings(page, metrics);
    let orphans = metrics.orphans.iter().flat_map(|(name, service, endpoints)| {
        [
            (about(name, "type", "no-service"), (*service).into()),
            (about(name, "type", "no-endpoint"), (*endpoints).into()),
        ]
    });
    page.table(
        Gauge,
        "_orphan_ingress",
        "Whether an Ingress lacks a Service or endpoints",
        orphans,
    );
    let leading = metrics.is_leading.map(|leads| ([("name", &*flags.election_id)], leads.into()));
    page.table(Gauge, "_leader_election_status", "Whether this pod leads", leading);
    reviews(page, metrics);
    certificates(page, metrics, flags);
}

fn findings(page: &mut Page, metrics: &ControllerMetrics) {
    let findings = metrics.findings.iter().map(|((object, severity), count)| {
        (about_object(object, "severity", word(*severity)), float(*count))
    });
    page.table(Gauge, "hawsepipe_findings", "What is not honoured as written", findings);
    let causes = metrics.causes.iter();
    let causes = causes
        .map(|((object, cause), count)| (about_object(object, "cause", cause), float(*count)));
    page.table(
        Gauge,
        "hawsepipe_findings_by_cause",
        "Findings about Services, certificates and classes",
        causes,
    );
    let resources = metrics.resources.iter().map(|((kind, verdict), count)| {
        ([("kind", kind.name()), ("verdict", verdict.name())], float(*count))
    });
    page.table(Gauge, "hawsepipe_resources", "The controller's custom resources", resources);
    let lacking = metrics
        .resources_without_endpoints
        .iter()
        .map(|ObjectRef { kind, name }| (about(name, "kind", kind.name()), 1.0));
    let help = "Custom resources that send traffic to a Service without a ready endpoint";
    page.table(Gauge, "hawsepipe_resource_without_endpoints", help, lacking);
}

fn about<'a>(name: &'a Name, key: &'static str, value: &'a str) -> [(&'static str, &'a str); 3] {
    [("namespace", name.namespace()), ("ingress", name.name()), (key, value)]
}

fn about_object<'a>(
    object: &'a ObjectRef,
    key: &'static str,
    value: &'a str,
) -> [(&'static str, &'a str); 4] {
    let [namespace, name, last] = about(&object.name, key, value);
    [namespace, name, ("kind", object.kind.name()), last]
}

fn word(severity: Severity) -> &'static str {
    match severity {
        Severity::Note => "note",
        Severity::Warning => "warning",
        Severity::Closed => "closed",
        Severity::Rejected => "rejected",
    }
}

fn reviews(page: &mut Page, metrics: &ControllerMetrics) {
    let rows = |pick: fn(&(u64, u64)) -> u64| {
        let counted = metrics.history.reviews.iter().filter(move |(_, counts)| pick(counts) > 0);
        counted.map(move |(name, counts)| {
            ([("namespace", name.namespace()), ("ingress", name.name())], float(pick(counts)))
        })
    };
    page.table(
        Unknown,
        "_check_success",
        "Reviews that admitted an Ingress",
        rows(|counts| counts.0),
    );
    page.table(Unknown, "_check_errors", "Reviews that refused one", rows(|counts| counts.1));
    let Some((time, size)) = metrics.history.last_review else { return };
    for name in ["_admission_tested_ingresses", "_admission_render_ingresses"] {
        page.single(Gauge, name, "Ingresses in the last review", 1.0);
    }
    for name in [
        "_admission_tested_duration",
        "_admission_render_duration",
        "_admission_roundtrip_duration",
    ] {
        page.single(Gauge, name, "Seconds of the last review", time.as_secs_f64());
    }
    page.single(Gauge, "_admission_config_size", "Bytes of the last review", float(size as u64));
}

fn certificates(page: &mut Page, metrics: &ControllerMetrics, flags: &Flags) {
    let rows = metrics.certificates.iter().map(|(host, secret, it)| {
        let secret = secret.clone().unwrap_or_default();
        let labels = [
            ("host", host.to_string()),
            ("namespace", secret.namespace().into()),
            ("secret_name", secret.name().into()),
            ("class", flags.controller_class.clone()),
            ("identifier", format!("{}-{}", it.issuer_serial, it.serial)),
        ];
        (labels, it)
    });
    // Only the leader reports expiry, so that an alert fires once and not for every replica.
    if metrics.is_leading == Some(true)
        || flags.manifests.is_some()
        || flags.disable_leader_election
    {
        let family = page.family(Gauge, "_ssl_expire_time_seconds", "When a certificate ends");
        rows.clone()
            .for_each(|(labels, it)| family.add(&Arc::new(labels.into()), float(it.not_after)));
    }
    let family = page.family(Gauge, "_ssl_certificate_info", "Who issued a certificate");
    for (labels, it) in rows {
        let more = [
            ("issuer_organization", it.issuer_organization.clone()),
            ("issuer_common_name", it.issuer_name.clone()),
            ("serial_number", it.serial.clone()),
            ("public_key_algorithm", it.algorithm.into()),
        ];
        family.add(&Arc::new(labels.into_iter().chain(more).collect()), 1.0);
    }
}
