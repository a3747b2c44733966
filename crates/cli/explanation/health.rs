//! A backend's health check, slow start and backup, in words.

use hawsepipe_routing::backend::{ActiveCheck, BackendOptions, Probe};

/// One line for each that the backend has.
pub(super) fn in_words(options: &BackendOptions) -> Vec<String> {
    let slow_start = Some(options.slow_start).filter(|length| !length.is_zero());
    let backup = options.backup.as_ref().map(|backup| {
        format!("{} is the backup, with {} endpoints", backup.name(), backup.endpoint_count())
    });
    let slow_start = slow_start.map(|length| format!("a slow start takes {length:?}"));
    [options.check.as_deref().map(check), slow_start, backup].into_iter().flatten().collect()
}

fn check(check: &ActiveCheck) -> String {
    let probe = match &check.probe {
        Probe::Http { target, .. } => format!("GET {target}"),
        Probe::Grpc { .. } => "a gRPC health check".to_owned(),
        Probe::Tcp(_) => "a TCP probe".to_owned(),
        Probe::Udp(_) => "a UDP probe".to_owned(),
    };
    let port = check.port.map(|port| format!(" on port {port}")).unwrap_or_default();
    let ActiveCheck { interval, fails, passes, .. } = check;
    format!(
        "{probe}{port} every {interval:?}; out after {fails} failed, back after {passes} passed"
    )
}
