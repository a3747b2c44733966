//! Reading an Ingress's annotations, under the operator's rules on what tenants may write.

use super::config::Config;
use crate::Options;
use crate::declared::syntax::Checks;
use crate::declared::{Annotations, Declared, OnInvalid, Spec};
use crate::finding::Findings;
use crate::objects::Ingress;

pub(super) fn read(
    ingress: &Ingress,
    config: &Config,
    options: &Options,
    findings: &mut Findings,
) -> Annotations {
    let checks = if options.validate_annotations { Checks::On } else { Checks::Off };
    let mut values = config.defaults.clone();
    let mut broken_guards = Vec::new();
    for (key, text) in &ingress.annotations {
        let Some((prefix, name)) = key.split_once('/') else { continue };
        if prefix != options.annotations_prefix {
            if prefix.ends_with("ingress.kubernetes.io") && Annotations::spec(name).is_some() {
                findings.ignore(
                    key,
                    text,
                    format_args!("lacks the prefix {}", options.annotations_prefix),
                );
            }
            continue;
        }
        if let Some(word) =
            config.values.annotation_value_word_blocklist.iter().find(|word| text.contains(*word))
        {
            findings.reject(
                name,
                text,
                format_args!(
                    "has {word:?}, which the setting annotation-value-word-blocklist forbids"
                ),
            );
        }
        let Some(spec) = Annotations::spec(name) else {
            findings.ignore(name, text, Annotations::unknown(name));
            continue;
        };
        if spec.risk > config.values.annotations_risk_level {
            findings.reject(
                name,
                text,
                format_args!("needs the setting annotations-risk-level: {:?}", spec.risk),
            );
        }
        if text.trim().is_empty() {
            broken_guards.extend(spec.never_empty.then(|| (spec, text, "is empty".to_owned())));
            continue;
        }
        match (values.set(spec, text, checks), spec.on_invalid) {
            (Ok(()), _) => findings.note_support(spec, text),
            (Err(invalid), OnInvalid::Ignored) => {
                findings.fall_back(name, text, invalid, config.default_text(spec));
            }
            (Err(invalid), OnInvalid::Closed) => broken_guards.push((spec, text, invalid.0)),
            (Err(invalid), OnInvalid::Rejected) => findings.reject(name, text, invalid),
        }
    }
    for (spec, text, cause) in broken_guards {
        if is_in_force(spec, &values) {
            findings.close(&spec.name(), text, cause);
        } else {
            findings.ignore(&spec.name(), text, cause);
        }
    }
    values
}

/// A canary has no routes to close, and the options of a guard mean nothing without the guard.
fn is_in_force(spec: &Spec, values: &Annotations) -> bool {
    match spec.field {
        _ if values.canary => false,
        "auth_url" => true,
        "auth_secret" => values.auth_type.is_some(),
        field if field.starts_with("auth_") && spec.topic == "External auth" => {
            values.auth_url.is_some()
        }
        _ => true,
    }
}
