//! Reading an Ingress's annotations, under the operator's rules on what tenants may write.

use hawsepipe_routing::matching::Pattern;
use hawsepipe_routing::table::HeaderNamePolicy;

use super::config::Config;
use super::features::modsecurity;
use super::guards;
use crate::declared::syntax::{BackendScheme, Checks};
use crate::declared::{Annotations, Declared, OWN_PREFIX, OnInvalid, Risk, Spec};
use crate::finding::{Cause, Findings};
use crate::frontend::nginx::is_cosmetic;
use crate::objects::Ingress;
use crate::{Options, SafeDefault};

/// The most bytes in an annotation that [is copied for each route](is_copied_for_each_route).
const MAX_COPIED: usize = 4096;

pub(crate) fn read(
    ingress: &Ingress,
    config: &Config,
    options: &Options,
    findings: &mut Findings,
) -> Annotations {
    let checks = if options.validate_annotations { Checks::On } else { Checks::Off };
    let mut values = config.defaults.clone();
    let (mut broken_guards, mut ignored) = (Vec::new(), Vec::new());
    let settings = &config.values;
    let runs_snippets =
        settings.allow_snippet_annotations && settings.annotations_risk_level == Risk::Critical;
    for (key, text) in &ingress.annotations {
        let Some((prefix, name)) = key.split_once('/') else { continue };
        let name =
            if prefix == OWN_PREFIX && Annotations::spec(name).is_none() { key } else { name };
        if prefix != options.annotations_prefix && name != key {
            let cause = || Cause::WrongPrefix(options.annotations_prefix.clone());
            match Annotations::spec(name) {
                // No other controller reads this prefix, so the guard was meant for us.
                Some(spec)
                    if prefix == OWN_PREFIX
                        && spec.turns_guard_on
                        && options.annotation(ingress, name).is_none() =>
                {
                    findings.by_rule(SafeDefault::MistypedGuard, |it| it.close(key, text, cause()));
                }
                Some(_) if prefix == OWN_PREFIX || prefix.ends_with("ingress.kubernetes.io") => {
                    findings.ignore(key, text, cause());
                }
                _ => {}
            }
            continue;
        }
        if let Some(word) =
            config.values.annotation_value_word_blocklist.iter().find(|word| text.contains(*word))
        {
            findings.reject(name, text, Cause::BlockedWord(word.clone()));
        }
        let Some(spec) = Annotations::spec(name) else {
            if guards::misspelt(name, ingress, options).is_some() && !text.trim().is_empty() {
                let close = |findings: &mut Findings| {
                    findings.close(name, text, Cause::unknown::<Annotations>(name));
                };
                findings.by_rule(SafeDefault::MistypedGuard, close);
            } else {
                findings.ignore(name, text, Cause::unknown::<Annotations>(name));
            }
            continue;
        };
        if spec.is_snippet && !runs_snippets && is_cosmetic(text) {
            let consequence = "it has no access control, so the routes are served without it";
            findings.by_rule(SafeDefault::ForbiddenSnippet, |findings| {
                findings.warn(name, text, "is not allowed by the settings", consequence);
            });
            continue;
        }
        note_underscores(name, text, config, findings);
        if spec.risk > config.values.annotations_risk_level {
            findings.reject(name, text, Cause::RiskLevel(spec.risk));
        }
        if text.trim().is_empty() {
            broken_guards.extend(spec.never_empty.then_some((spec, text, Cause::Empty)));
            continue;
        }
        if text.len() > MAX_COPIED && is_copied_for_each_route(spec) {
            findings.reject(name, text, format!("is longer than {MAX_COPIED} bytes"));
            continue;
        }
        match (values.set(spec, text, checks), spec.on_invalid) {
            (Ok(()), _) => findings.note_support(spec, text),
            (Err(invalid), OnInvalid::Ignored) => {
                ignored.push((spec, text, invalid));
            }
            (Err(invalid), OnInvalid::Closed) => broken_guards.push((spec, text, invalid.into())),
            (Err(invalid), OnInvalid::Rejected) => findings.reject(name, text, invalid),
        }
    }
    for (spec, text, invalid) in ignored {
        if leaves_a_guard_out(spec, &values, ingress, config, options) {
            let reject = |findings: &mut Findings| findings.reject(&spec.name(), text, invalid);
            findings.by_rule(SafeDefault::MistypedGuard, reject);
        } else {
            findings.fall_back(&spec.name(), text, invalid, config.default_text(spec));
        }
    }
    for (spec, text, cause) in broken_guards {
        if is_in_force(spec, &values, config, options) {
            findings.close(&spec.name(), text, cause);
        } else {
            findings.ignore(&spec.name(), text, cause);
        }
    }
    values
}

/// Whether each route may need its own copy of the value: in its health check, or in options that a
/// snippet changes. Without a limit, one Ingress with many paths could take gigabytes.
fn is_copied_for_each_route(spec: &Spec) -> bool {
    ["health_check_", "proxy_cookie_", "proxy_redirect_", "proxy_ssl_name", "upstream_vhost"]
        .into_iter()
        .any(|start| spec.field.starts_with(start))
}

/// Whether a guard would not apply as meant if the invalid annotation of `spec` were ignored.
fn leaves_a_guard_out(
    spec: &Spec,
    values: &Annotations,
    ingress: &Ingress,
    config: &Config,
    options: &Options,
) -> bool {
    match spec.field {
        _ if values.canary => false,
        // The patterns would be matched as text, and their requests would go to a wider route.
        "use_regex" | "rewrite_target" if !values.use_regex && values.rewrite_target.is_none() => {
            let mut paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
            paths.any(|path| Pattern::literal_start(&path.text) != &*path.text)
                && (guards::hold_for_all(config) || !guards::asked_by(ingress, options).is_empty())
        }
        "backend_protocol" => values.proxy_ssl_verify,
        _ => false,
    }
}

fn note_underscores(name: &str, text: &str, config: &Config, findings: &mut Findings) {
    let has_two_words =
        |rest: &str| rest.trim_start_matches(char::is_alphanumeric).starts_with(['_', '-']);
    let reads_header = match name {
        "canary-by-header" => has_two_words(text),
        _ => text.split("$http_").skip(1).any(has_two_words),
    };
    if reads_header && config.settings.headers.names != HeaderNamePolicy::Plain {
        let message = "reads a header whether the client spells its name with - or with _";
        findings.by_rule(SafeDefault::HeaderUnderscores, |findings| {
            findings.note(name, text, message);
        });
    }
}

/// Whether an invalid annotation should close the routes. It should not on a canary, which has no
/// routes, nor if it is an option of a guard that is not switched on.
fn is_in_force(spec: &Spec, values: &Annotations, config: &Config, options: &Options) -> bool {
    match spec.field {
        _ if values.canary => false,
        "auth_url" => true,
        "proxy_ssl_verify" => values.backend_protocol != BackendScheme::Http,
        "enable_modsecurity" => modsecurity::would_block(values, &config.values, options),
        "enable_owasp_core_rules" => {
            values.enable_modsecurity.unwrap_or(config.values.enable_modsecurity)
                && modsecurity::would_block(values, &config.values, options)
        }
        "auth_secret" => values.auth_type.is_some(),
        field if field.starts_with("auth_") && spec.topic == "External auth" => {
            values.auth_url.is_some()
        }
        _ => true,
    }
}
