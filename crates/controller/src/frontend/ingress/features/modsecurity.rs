//! From the ModSecurity annotations and settings to a firewall.

use std::sync::Arc;

use hawsepipe_firewall::{Author, Firewall, Severity, Unit};
use hawsepipe_routing::filters::FirewallPolicy;
use hawsepipe_routing::template::Template;

use crate::Options;
use crate::declared::{Annotations, ConfigSettings, Declared};
use crate::finding::{Cause, Findings};

const ENABLE: &str = "enable-modsecurity";
const SNIPPET: &str = "modsecurity-snippet";

/// A route's firewall.
#[derive(Debug, Clone)]
pub(crate) struct RouteFirewall {
    pub(crate) policy: Arc<FirewallPolicy>,
    /// The Ingress itself asks for rules that block, so other routes may lack them.
    pub(crate) is_guard: bool,
}

/// The firewall of an Ingress's routes. One that would block, and cannot be run as written, closes
/// them.
pub(crate) fn of_route(
    annotations: &Annotations,
    settings: &ConfigSettings,
    options: &Options,
    findings: &mut Findings,
) -> Option<RouteFirewall> {
    build(annotations, settings, options, findings, settings.enable_modsecurity)
}

/// The firewall of requests that no Ingress claims. It reports what is wrong with the settings.
pub(crate) fn unclaimed(
    settings: &ConfigSettings,
    options: &Options,
    findings: &mut Findings,
) -> Option<RouteFirewall> {
    if settings.enable_owasp_modsecurity_crs && !settings.enable_modsecurity {
        let cause = "needs the setting enable-modsecurity";
        let consequence = "no route gets the OWASP rules, not even by enable-owasp-core-rules";
        findings.warn("enable-owasp-modsecurity-crs", "true", cause, consequence);
    }
    build(&Annotations::defaults(), settings, options, findings, false)
}

/// Whether the firewall, if it is on, would refuse requests, and the operator has not waived that.
pub(crate) fn would_block(
    annotations: &Annotations,
    settings: &ConfigSettings,
    options: &Options,
) -> bool {
    !settings.ignore_modsecurity && load(&units(annotations, settings, true), options).would_block()
}

/// `skips_inherited` leaves out the warnings that the settings alone have too.
fn build(
    annotations: &Annotations,
    settings: &ConfigSettings,
    options: &Options,
    findings: &mut Findings,
    skips_inherited: bool,
) -> Option<RouteFirewall> {
    if !annotations.enable_modsecurity.unwrap_or(settings.enable_modsecurity) {
        return None;
    }
    if settings.ignore_modsecurity {
        let cause = "is overruled by the setting ignore-modsecurity";
        findings.warn(ENABLE, "true", cause, "requests are served uninspected");
        return None;
    }
    let has_snippet = !annotations.modsecurity_snippet.is_empty();
    if has_snippet && !settings.allow_snippet_annotations {
        let cause = "needs the setting allow-snippet-annotations";
        if would_block(annotations, settings, options) {
            findings.close(SNIPPET, &annotations.modsecurity_snippet, cause);
            return None;
        }
        findings.ignore(SNIPPET, &annotations.modsecurity_snippet, cause);
    }
    let own = units(annotations, settings, settings.allow_snippet_annotations);
    let rules = load(&own, options);
    let inherited =
        skips_inherited.then(|| load(&units(&Annotations::defaults(), settings, false), options));
    for problem in rules.problems() {
        let (field, cause) =
            (own.get(problem.unit).map_or(ENABLE, |it| it.0), problem.text.clone());
        let value = if field == SNIPPET { "" } else { "true" };
        match problem.severity {
            Severity::Error if rules.would_block() => {
                findings.close(field, value, Cause::FirewallRule(cause));
            }
            _ if inherited.iter().flat_map(|it| it.problems()).any(|it| it.text == cause) => {}
            Severity::Error => {
                let consequence = "the firewall only detects, and runs without that";
                findings.warn(field, value, Cause::FirewallRule(cause), consequence);
            }
            Severity::Warning => findings.warn(field, value, Cause::FirewallSetup(cause), ""),
        }
    }
    let id = &annotations.modsecurity_transaction_id;
    (!rules.is_off()).then(|| RouteFirewall {
        is_guard: rules.would_block()
            && (has_snippet || annotations.enable_owasp_core_rules || !settings.enable_modsecurity),
        policy: Arc::new(FirewallPolicy {
            rules,
            transaction_id: (!id.is_empty()).then(|| Template::parse(id)),
        }),
    })
}

/// What ingress-nginx loads for a route, in its order, each with the name that asks for it.
fn units(
    annotations: &Annotations,
    settings: &ConfigSettings,
    with_snippet: bool,
) -> Vec<(&'static str, Unit)> {
    let snippet = |text: &str, author| {
        (!text.is_empty()).then(|| (SNIPPET, Unit::Snippet(unquote(text).into(), author)))
    };
    let own = snippet(&annotations.modsecurity_snippet, Author::Tenant).filter(|_| with_snippet);
    let (is_global, has_global_rules) =
        (settings.enable_modsecurity, settings.enable_owasp_modsecurity_crs);
    let base = (!is_global && own.is_none()).then_some((ENABLE, Unit::Base));
    let all = [
        own,
        base,
        (annotations.enable_owasp_core_rules && !has_global_rules)
            .then_some(("enable-owasp-core-rules", Unit::CoreRules)),
        is_global.then(|| {
            snippet(&settings.modsecurity_snippet, Author::Operator).unwrap_or((ENABLE, Unit::Base))
        }),
        (is_global && has_global_rules)
            .then_some(("enable-owasp-modsecurity-crs", Unit::CoreRules)),
    ];
    all.into_iter().flatten().collect()
}

fn load(units: &[(&str, Unit)], options: &Options) -> Arc<Firewall> {
    options.firewalls.load(&units.iter().map(|(_, unit)| unit.clone()).collect::<Vec<_>>())
}

/// Undoes the escapes of nginx's single quotes, in which ingress-nginx puts a snippet.
fn unquote(text: &str) -> String {
    let (mut plain, mut characters) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(next) = characters.next() {
        let escaped =
            characters.next_if(|after| next == '\\' && matches!(after, '\'' | '"' | '\\'));
        plain.push(escaped.unwrap_or(next));
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quotes_and_backslashes_are_unescaped() {
        assert_eq!(unquote(r#"msg:\'a\' \\" \"\d\\\"#), r#"msg:'a' \" "\d\\"#);
    }
}
