//! An upstream's options as the annotations of an `ExtensionRef`. What they cannot say shows in the
//! comparison.

use std::time::Duration;

use hawsepipe_routing::backend::{ActiveCheck, Balance, Cookie, Probe, RetryOn};

use crate::convert::Converter;
use crate::convert::extension::Data;
use crate::declared::{Annotations, Declared};
use crate::frontend::endpoints::Via;
use crate::frontend::f5::model::{Endpoints, Tuning, Upstream, chosen_port};
use crate::objects::ServicePortRef;

type Entries = Vec<(&'static str, String)>;

/// The port that F5 would choose.
pub(super) fn target(converter: &Converter, endpoints: &Endpoints) -> ServicePortRef {
    let ServicePortRef { service, port } = &endpoints.target;
    let chosen = converter.objects.service(service).map(|it| chosen_port(it, port, endpoints.via));
    ServicePortRef { service: service.clone(), port: chosen.unwrap_or_else(|| port.clone()) }
}

pub(super) fn annotations(converter: &Converter, upstream: &Upstream) -> Result<Data, String> {
    let Upstream { endpoints, tuning, .. } = upstream;
    if endpoints.labels.is_some() || endpoints.repeats_probe.is_some() {
        return Err(
            "it has a subselector or nginx.com/health-checks, and a route does not look at Pods"
                .into(),
        );
    }
    let is_news = |(key, text): &(&str, String)| {
        Annotations::spec(key).is_none_or(|spec| converter.config.default_text(spec) != text)
    };
    let mut all: Entries = of_tuning(tuning, upstream.is_tls).into_iter().filter(is_news).collect();
    // A rule has these two only if it asks for them, whatever their defaults are.
    all.push(("proxy-body-size", size(tuning.body_limit.unwrap_or_default())));
    all.push(("proxy-request-buffering", "on".into()));
    all.extend(
        upstream.cookie.as_deref().map_or_else(|| vec![balance(&endpoints.balance)], of_cookie),
    );
    all.extend(endpoints.check.iter().flat_map(|it| of_check(it, &upstream.status_match)));
    all.extend((endpoints.via == Via::ClusterIp).then(|| ("service-upstream", "true".into())));
    all.extend(
        (!endpoints.slow_start.is_zero()).then(|| ("slow-start", time(endpoints.slow_start))),
    );
    all.extend(
        endpoints
            .backup
            .iter()
            .map(|it| ("backup-service", format!("{}:{}", it.service.name(), it.port))),
    );
    Ok(all.into_iter().map(|(key, text)| (key.to_owned(), text)).collect())
}

pub(super) fn size(bytes: u64) -> String {
    let unit = [(20, "m"), (10, "k")]
        .into_iter()
        .find(|(bits, _)| bytes > 0 && bytes.trailing_zeros() >= *bits);
    unit.map_or_else(|| bytes.to_string(), |(bits, name)| format!("{}{name}", bytes >> bits))
}

fn time(time: Duration) -> String {
    if time.subsec_millis() == 0 {
        format!("{}s", time.as_secs())
    } else {
        format!("{}ms", time.as_millis())
    }
}

fn of_tuning(tuning: &Tuning, is_tls: bool) -> Entries {
    let seconds = |time: Duration| time.as_millis().div_ceil(1000).to_string();
    let RetryOn { error, timeout, invalid_head, statuses, non_idempotent } = &tuning.retry.on;
    let kinds = [
        (error, "error"),
        (timeout, "timeout"),
        (invalid_head, "invalid_header"),
        (non_idempotent, "non_idempotent"),
    ];
    let kinds = kinds.into_iter().filter(|(is_on, _)| **is_on).map(|(_, word)| word.to_owned());
    let retried: Vec<_> =
        kinds.chain(statuses.iter().map(|it| format!("http_{}", it.as_u16()))).collect();
    let protocol = if tuning.is_grpc { "GRPC" } else { "HTTP" };
    let mut all = vec![
        ("backend-protocol", format!("{protocol}{}", if is_tls { "S" } else { "" })),
        ("proxy-connect-timeout", seconds(tuning.timeouts.connect)),
        ("proxy-send-timeout", seconds(tuning.timeouts.send)),
        ("proxy-read-timeout", seconds(tuning.timeouts.read)),
        ("proxy-next-upstream", if retried.is_empty() { "off".into() } else { retried.join(" ") }),
        ("proxy-next-upstream-tries", tuning.retry.tries.to_string()),
        ("proxy-next-upstream-timeout", seconds(tuning.retry.within.unwrap_or_default())),
        ("client-body-buffer-size", size(tuning.body_in_memory)),
        ("proxy-buffering", if tuning.read_ahead.is_some() { "on" } else { "off" }.into()),
    ];
    all.extend(tuning.read_ahead.map(|bytes| ("proxy-max-temp-file-size", size(bytes))));
    all.extend((!tuning.allows_upgrades).then(|| ("connection-proxy-header", "keep-alive".into())));
    all
}

fn balance(balance: &Balance) -> (&'static str, String) {
    let method = match balance {
        Balance::Hash(hash) => return ("upstream-hash-by", hash.text.clone()),
        Balance::RoundRobin | Balance::Sticky(_) => "round_robin",
        Balance::Ewma => "ewma",
        Balance::LeastConnections => "least_conn",
        Balance::Random => "random",
        Balance::RandomTwo => "random_two",
    };
    ("balance", method.into())
}

fn of_cookie(cookie: &Cookie) -> Entries {
    let mut all = vec![
        ("affinity", "cookie".into()),
        ("affinity-mode", "persistent".into()),
        ("session-cookie-change-on-failure", "true".into()),
        ("session-cookie-name", cookie.name.to_string()),
        ("session-cookie-path", "/".into()),
    ];
    all.extend(cookie.expires.map(|it| ("session-cookie-max-age", it.as_secs().to_string())));
    for attribute in cookie.own_attributes.iter().flat_map(|it| it.split("; ")) {
        all.push(match attribute.split_once('=').unwrap_or((attribute, "")) {
            ("path", path) => ("session-cookie-path", path.into()),
            ("domain", domain) => ("session-cookie-domain", domain.into()),
            ("samesite", "strict") => ("session-cookie-samesite", "Strict".into()),
            ("samesite", "lax") => ("session-cookie-samesite", "Lax".into()),
            ("samesite", _) => ("session-cookie-samesite", "None".into()),
            ("secure", _) => ("session-cookie-secure", "true".into()),
            _ => continue,
        });
    }
    all
}

fn of_check(check: &ActiveCheck, status_match: &str) -> Entries {
    let (kind, subject, host) = match &check.probe {
        Probe::Http { target, host, .. } => {
            ("http", ("health-check-path", target.to_string()), host)
        }
        Probe::Grpc { service, host, .. } => {
            ("grpc", ("health-check-grpc-service", service.to_string()), host)
        }
        Probe::Tcp(_) | Probe::Udp(_) => return Vec::new(),
    };
    let mut all = vec![
        ("health-check", kind.into()),
        subject,
        ("health-check-tls", check.tls.is_some().to_string()),
        ("health-check-interval", time(check.interval)),
        ("health-check-jitter", time(check.jitter)),
        ("health-check-timeout", time(check.timeouts.read)),
        ("health-check-fails", check.fails.to_string()),
        ("health-check-passes", check.passes.to_string()),
        ("health-check-mandatory", check.is_mandatory.to_string()),
    ];
    all.extend(host.iter().map(|it| ("health-check-host", it.to_string())));
    all.extend(check.port.map(|it| ("health-check-port", it.to_string())));
    if kind == "http" && !status_match.is_empty() {
        all.push(("health-check-statuses", status_match.trim().to_owned()));
    }
    all
}

#[cfg(test)]
mod tests {
    use hawsepipe_routing::backend::{StatusMatch, Timeouts};

    use super::*;

    #[test]
    fn a_health_check_keeps_its_status_match() {
        let second = Duration::from_secs(1);
        let check = ActiveCheck {
            probe: Probe::Http {
                target: "/".parse().unwrap(),
                host: None,
                headers: Vec::new(),
                is_http2: false,
                statuses: StatusMatch::parse("! 500").unwrap(),
            },
            port: None,
            author: crate::Options::default().tenant(),
            tls: None,
            timeouts: Timeouts { connect: second, send: second, read: second, total: None },
            interval: second,
            jitter: Duration::ZERO,
            fails: 1,
            passes: 1,
            is_mandatory: false,
        };
        let written = |text| {
            let mut entries = of_check(&check, text).into_iter();
            entries.find(|(key, _)| *key == "health-check-statuses").map(|(_, value)| value)
        };
        assert_eq!(written("! 500").as_deref(), Some("! 500"));
        assert_eq!(written(""), None);
    }
}
