//! From annotations and settings to the guards of a route.

use std::sync::Arc;

use hawsepipe_routing::filters::{
    AddressRules, AddressSet, Blocked, Guard, Limits, Password, Rate, Verdict,
};
use hawsepipe_routing::log_level::LogLevel;
use hawsepipe_routing::matching::ValueSet;
use hawsepipe_routing::template::Template;
use http::header::{AUTHORIZATION, REFERER, USER_AGENT};
use ipnet::IpNet;

use super::subrequest_url::Scope;
use super::{credentials, external_auth};
use crate::declared::syntax::{AuthType, RequestLimit, Satisfy, UsersForm};
use crate::declared::{Annotations, ConfigSettings};
use crate::finding::{Cause, Findings};
use crate::frontend::ingress::config;
use crate::frontend::ingress::policy::Access;
use crate::frontend::reading::Reading;
use crate::frontend::shared_limits::{self, NEEDS_STORE, NOT_SHARED};

/// The guards of an Ingress's routes. `earlier` belongs to the previous version of the Ingress,
/// whose rate limit counters are carried over.
pub(crate) fn of_route(
    annotations: &Annotations,
    scope: &Scope<'_>,
    earlier: Option<&Access>,
    reading: &mut Reading<'_>,
) -> Access {
    let settings = &scope.config.values;
    let allowed =
        annotations.allowlist_source_range.as_ref().or(annotations.whitelist_source_range.as_ref());
    let denied =
        annotations.denylist_source_range.as_ref().unwrap_or(&settings.denylist_source_range);
    let limits = limits(annotations, settings, earlier, &mut reading.findings).map(Arc::new);
    let global_limit = match &annotations.limit_req {
        Some(limit) => Some(limit_req(limit, annotations, scope, earlier, &mut reading.findings)),
        None => global_limit(annotations, scope, earlier, &mut reading.findings),
    };
    let password = password(annotations, settings, reading);
    let (external, sign_in) = external_auth::of_route(annotations, scope, reading).unzip();
    let copied = external.iter().flat_map(|service| service.copied.iter().cloned());
    let tokens = credentials::of_route(annotations, scope, reading);
    let identifying: Vec<_> =
        copied.chain(tokens.iter().flat_map(credentials::identity_headers)).collect();
    let secret = password
        .iter()
        .map(|_| AUTHORIZATION)
        .chain(tokens.iter().flat_map(credentials::key_headers))
        .filter(|_| !annotations.f5_defaults);
    Access {
        limits,
        global_limit: global_limit.map(Arc::new),
        addresses: addresses(denied, allowed.unwrap_or(&settings.whitelist_source_range)),
        blocked: scope.config.unclaimed.access.blocked.clone(),
        reserved_headers: secret.chain(identifying.iter().cloned()).collect(),
        identity_headers: if identifying.is_empty() { Arc::default() } else { identifying.into() },
        tokens,
        password,
        external: external.map(Arc::new),
        sign_in: sign_in.flatten().map(Arc::new),
        satisfy_any: annotations.satisfy == Satisfy::Any,
    }
}

/// The guards of requests that no Ingress claims.
pub(crate) fn unclaimed(settings: &ConfigSettings) -> Access {
    let ranges = &settings.block_cidrs;
    Access { blocked: (!ranges.is_empty()).then(|| AddressSet::new(ranges)), ..Access::default() }
}

/// The deny list comes first, and an allow list ends by denying everyone else.
fn addresses(denied: &[IpNet], allowed: &[IpNet]) -> AddressRules {
    let rule = |verdict, ranges: &[IpNet]| {
        (!ranges.is_empty()).then(|| (verdict, Some(AddressSet::new(ranges))))
    };
    let last = (!allowed.is_empty()).then_some((Verdict::Deny, None));
    AddressRules(
        [rule(Verdict::Deny, denied), rule(Verdict::Allow, allowed), last]
            .into_iter()
            .flatten()
            .collect(),
    )
}

fn limits(
    annotations: &Annotations,
    settings: &ConfigSettings,
    earlier: Option<&Access>,
    findings: &mut Findings,
) -> Option<Limits> {
    let multiplier = positive(annotations.limit_burst_multiplier).unwrap_or_else(|| {
        findings.fall_back(
            "limit-burst-multiplier",
            &annotations.limit_burst_multiplier.to_string(),
            "is not positive",
            "5",
        );
        5
    });
    let rate = |limit, seconds: f64| {
        positive(limit).map(f64::from).map(|limit| Rate {
            per_second: limit / seconds,
            burst: limit * f64::from(multiplier),
            delay_after: None,
        })
    };
    let rates = [rate(annotations.limit_rps, 1.0), rate(annotations.limit_rpm, 60.0)];
    let in_progress = positive(annotations.limit_connections).map(u64::from);
    let exempt = annotations.limit_allowlist.as_ref().or(annotations.limit_whitelist.as_ref());
    let counters = earlier.and_then(|earlier| Some(Arc::clone(&earlier.limits.as_ref()?.counters)));
    (rates.iter().any(Option::is_some) || in_progress.is_some()).then(|| Limits {
        key: settings.limit_conn_zone_variable.clone(),
        falls_back_to_address: false,
        exempt: exempt.map(|ranges| AddressSet::new(ranges)),
        rates,
        in_progress,
        rate_status: settings.limit_req_status_code,
        in_progress_status: settings.limit_conn_status_code,
        is_dry_run: false,
        log_level: LogLevel::Warn,
        counters: counters.unwrap_or_default(),
        shared_as: settings.share_rate_limits.then(|| shared_limits::name(findings, "limit")),
    })
}

/// `global-rate-limit`: a bucket that holds one window's requests, and drains in one window.
fn global_limit(
    annotations: &Annotations,
    scope: &Scope<'_>,
    earlier: Option<&Access>,
    findings: &mut Findings,
) -> Option<Limits> {
    const LIMIT: &str = "global-rate-limit";
    let window = annotations.global_rate_limit_window.filter(|window| !window.is_zero());
    let limit = positive(annotations.global_rate_limit)?;
    let Some(window) = window else {
        let cause = "needs a global-rate-limit-window, such as 1m";
        findings.close(LIMIT, &limit.to_string(), cause);
        return None;
    };
    if scope.config.settings.limit_store.is_none() {
        findings.warn(LIMIT, &limit.to_string(), NEEDS_STORE, NOT_SHARED);
    }
    let key = Template::parse(&annotations.global_rate_limit_key);
    if let Err(unknown) = scope.config.snippets.check_key(&key) {
        let consequence = "it has no value unless a snippet sets it";
        let text = &annotations.global_rate_limit_key;
        findings.warn("global-rate-limit-key", text, unknown, consequence);
    }
    let rate = Rate {
        per_second: f64::from(limit) / window.as_secs_f64(),
        burst: f64::from(limit - 1),
        delay_after: None,
    };
    let status = scope.config.values.global_rate_limit_status_code;
    let earlier = earlier.and_then(|earlier| earlier.global_limit.as_ref());
    Some(Limits {
        key,
        falls_back_to_address: true,
        exempt: annotations.global_rate_limit_ignored_cidrs.as_deref().map(AddressSet::new),
        rates: [Some(rate), None],
        in_progress: None,
        rate_status: status,
        in_progress_status: status,
        is_dry_run: false,
        log_level: LogLevel::Warn,
        counters: earlier.map(|it| Arc::clone(&it.counters)).unwrap_or_default(),
        shared_as: Some(shared_limits::name(findings, "global")),
    })
}

fn limit_req(
    limit: &RequestLimit,
    annotations: &Annotations,
    scope: &Scope<'_>,
    earlier: Option<&Access>,
    findings: &mut Findings,
) -> Limits {
    const FIELD: &str = "hawsepipe.io/limit-req";
    if annotations.global_rate_limit > 0 {
        findings.close(FIELD, "", "cannot be used with global-rate-limit");
    }
    // A key that is always empty would limit nobody.
    if let Err(unknown) = scope.config.snippets.check_key(&limit.key) {
        findings.close(FIELD, "key", unknown);
    }
    if limit.is_shared && scope.config.settings.limit_store.is_none() {
        findings.warn(FIELD, "shared", NEEDS_STORE, NOT_SHARED);
    }
    let earlier = earlier.and_then(|earlier| earlier.global_limit.as_ref());
    let is_shared = limit.is_shared || scope.config.values.share_rate_limits;
    Limits {
        key: limit.key.clone(),
        falls_back_to_address: false,
        exempt: None,
        rates: [Some(limit.rate), None],
        in_progress: None,
        rate_status: limit.status,
        in_progress_status: limit.status,
        is_dry_run: limit.is_dry_run,
        log_level: LogLevel::Warn,
        counters: earlier.map(|it| Arc::clone(&it.counters)).unwrap_or_default(),
        shared_as: is_shared.then(|| shared_limits::name(findings, "limit-req")),
    }
}

fn positive(number: i64) -> Option<u32> {
    (number > 0).then(|| u32::try_from(number).unwrap_or(u32::MAX))
}

fn password(
    annotations: &Annotations,
    settings: &ConfigSettings,
    reading: &mut Reading<'_>,
) -> Option<Guard> {
    if let (None, Some(secret)) = (annotations.auth_type, &annotations.auth_secret) {
        reading.findings.warn("auth-secret", secret, Cause::NoAuthType, "no password is asked for");
    }
    let (is_digest, realm) = (annotations.auth_type? == AuthType::Digest, &annotations.auth_realm);
    if realm == "off" || (is_digest && realm.is_empty()) {
        reading.findings.close("auth-realm", realm, Cause::RealmOff);
    }
    if is_digest && annotations.rewrite_target.is_some() {
        reading.findings.close("auth-type", "digest", Cause::DigestWithRewrite);
    }
    let text = annotations.auth_secret.as_deref().unwrap_or_default();
    let users = reading.own(text, settings).and_then(|name| match reading.secret(&name) {
        Ok(secret) if annotations.auth_secret_type == UsersForm::Map => Ok(secret.users_in_keys()),
        Ok(secret) if annotations.f5_defaults => {
            secret.users_in_htpasswd().ok_or("has no key called htpasswd".into())
        }
        Ok(secret) => secret.users_in_file().ok_or("has no key called auth".into()),
        Err(_) if text.is_empty() => Err("is needed with auth-type".into()),
        Err(absent) => Err(absent),
    });
    let users = users.map_err(|cause| reading.findings.close("auth-secret", text, cause)).ok()?;
    if let (false, count @ 1..) = (is_digest, users.unusable()) {
        reading.findings.warn("auth-secret", text, Cause::UnusableHashes(count), "they get 401");
    }
    let password = Arc::new(Password { realm: realm.clone(), users });
    Some(if is_digest { Guard::Digest(password) } else { Guard::Basic(password) })
}

/// The User-Agents and Referers that get 403 on all hosts.
pub(crate) fn blocked(settings: &ConfigSettings, findings: &mut Findings) -> Vec<Arc<Blocked>> {
    let lists = [
        ("block-user-agents", USER_AGENT, &settings.block_user_agents),
        ("block-referers", REFERER, &settings.block_referers),
    ];
    let mut all = Vec::new();
    for (key, header, entries) in lists.into_iter().filter(|(.., entries)| !entries.is_empty()) {
        let mut values = ValueSet::default();
        for entry in entries {
            if let Err(fault) = values.add(entry) {
                config::reject(
                    findings,
                    key,
                    entry,
                    format!("is not a regular expression: {fault}"),
                );
            }
        }
        all.push(Arc::new(Blocked { header, values }));
    }
    all
}
