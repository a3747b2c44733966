//! For each finding: what ingress-nginx does in its place, and what to write instead.

use super::resources;
use crate::declared::{Annotations, ConfigSettings, Declared};
use crate::finding::{Cause, Finding, SafeDefault, Severity};

const SAME: &str = "Does the same, but does not report it.";
const SAME_REFUSAL: &str = "Also refuses it.";
const OPEN: &str = "Serves the route without this protection, and does not report it.";
const HONOURS: &str = "Applies it.";

/// What ingress-nginx does, and what to write instead. It reads no custom resources, so for those
/// the first is empty.
pub(super) fn about(finding: &Finding) -> (&'static str, String) {
    let is_custom = finding.object.kind.is_custom();
    let of_resource = resources::advice::instead(finding).filter(|_| is_custom).map(|it| ("", it));
    let particular =
        finding.rule.map(SafeDefault::advice).or(of_resource).or_else(|| by_cause(finding));
    let theirs = particular.map_or_else(|| by_severity(finding), |(theirs, _)| theirs);
    let theirs = if is_custom { "" } else { theirs };
    let spec = if finding.is_about_config_map() {
        ConfigSettings::spec(&finding.field)
    } else {
        Annotations::spec(&finding.field)
    };
    let instead = match (finding.cause.fix(), particular, spec) {
        (Some(port), ..) if matches!(finding.cause, Cause::NoSuchPort { .. }) => {
            format!("Use the port {port}.")
        }
        (Some(fix), ..) => format!("Write {fix}."),
        (None, Some((_, instead)), _) => instead.to_owned(),
        (None, None, Some(spec)) => {
            format!("Remove it, or write a valid value ({}). {}", spec.syntax, spec.effect)
        }
        (None, None, None) => "Correct it, or remove it.".to_owned(),
    };
    (theirs, instead)
}

/// The advice that is particular to a cause, if it has any.
#[rustfmt::skip]
fn by_cause(finding: &Finding) -> Option<(&'static str, &'static str)> {
    let field = finding.field.as_str();
    let is_about_key_pair = field == "secretName";
    let bad_key_pair = ("Also serves its default certificate.", "Create a TLS Secret with tls.crt and tls.key in the Ingress's namespace.");
    let unavailable = "Also answers 503.";
    Some(match &finding.cause {
        Cause::UnknownName { .. } => (SAME, instead_of_unknown(field)),
        Cause::WrongPrefix(_) => (SAME, "Remove it, or add the prefix. With the prefix it takes effect."),
        Cause::NoSecret(_) => (SAME, "Create the Secret in the namespace of the Policy."),
        Cause::ForF5 => (SAME, "Remove it, or use the equivalent annotation of ingress-nginx."),
        Cause::TunesNginx => (HONOURS, "No change is needed."),
        Cause::Unsupported => (HONOURS, "Check that you do not depend on it, and remove it."),
        Cause::RiskLevel(_) => ("Also rejects the Ingress, since v1.12.", "Raise annotations-risk-level in the controller's ConfigMap, if you trust everyone who can write Ingresses."),
        Cause::BlockedWord(_) => (SAME_REFUSAL, "Remove that word from the value."),
        Cause::FirewallRule(_) => ("Hands the rules to ModSecurity, and cannot reload if they are invalid.", "Use only what docs/firewall.md lists. The image has the OWASP rules; elsewhere, name their folder with --owasp-crs-directory."),
        Cause::FirewallSetup(_) => ("Hands the rules to ModSecurity, and reports nothing.", "Compare the snippet with the one in docs/firewall.md."),
        Cause::Snippet { .. } => ("Pastes the snippet into nginx.conf.", "Use only the directives that docs/snippets.md lists, or an annotation."),
        Cause::UnsupportedTls(_) => ("Offers it, if its OpenSSL supports it.", "Check that no client or backend needs it, and remove it."),

        Cause::PathType(_) => ("Its admission webhook also refuses it.", "Use pathType: ImplementationSpecific for a regular expression."),
        Cause::PathTaken { .. } => ("Also gives the path to the older Ingress.", "Remove the path from one of the two Ingresses, or make one a canary."),
        Cause::ShadowedPath { .. } | Cause::ShadowedLocation { .. } => (SAME, "Make one of the two paths more specific."),
        Cause::ReadAsRegex { .. } => (SAME, "Move the regular expressions to another host, or write this path as a regular expression."),
        Cause::NotARegex(_) => ("Fails to reload nginx, so that no Ingress is updated any more.", "Escape the special characters."),
        Cause::NoPrimary(_) | Cause::NoPrimaryOnCatchAll => (SAME, "Give the canary the same host, path and pathType as the main Ingress."),
        Cause::CanaryTaken(_) => ("Also uses only the older canary.", "Keep one canary for each Service port."),

        Cause::WrongCertificate { .. } | Cause::MisspeltTlsHost { .. } => (bad_key_pair.0, "Issue a certificate for this host, or name the Secret that has one."),
        Cause::Expiry { .. } => ("Also goes on serving it.", "Renew the certificate. With cert-manager, `kubectl describe certificate` shows why that has not happened."),
        Cause::Certificate(_) | Cause::Absent(_) if is_about_key_pair => bad_key_pair,
        Cause::NoService { .. } => (unavailable, "Create the Service, or correct its name. An Ingress can use only Services of its own namespace."),
        Cause::NoSuchPort { .. } => (unavailable, "Use one of the Service's ports, or add this port to the Service."),
        Cause::NoReadyEndpoint => (unavailable, "Check that the Service's selector matches pods, and that those are ready."),
        Cause::ExternalNameDisabled => (unavailable, "Use a Service with endpoints, or remove that flag."),
        Cause::NoSuchClass { .. } | Cause::NoClass => ("Also ignores the Ingress.", "Set spec.ingressClassName to one of the classes that `kubectl get ingressclass` lists."),
        Cause::Absent(_) => ("Does the same.", "Create it, or correct the name."),
        Cause::OtherNamespace | Cause::Redacted => (SAME_REFUSAL, "Copy it into this namespace, or change that setting."),

        Cause::RealmOff => (OPEN, "Set auth-realm to another text."),
        Cause::DigestWithRewrite => (OPEN, "Use basic auth, or remove rewrite-target."),
        Cause::NoAuthType => (SAME, "Add auth-type: basic."),
        Cause::UnusableHashes(_) => ("Accepts every hash that its C library supports.", "Hash those passwords again with htpasswd -B."),
        Cause::Empty if field == "auth-url" => (OPEN, "Write the URL, or remove the annotation."),
        Cause::Invalid(invalid) if invalid.is_strict_only && !drops_its_guard(finding) => ("Does the same, since v1.12.", "Remove that character, or start the controller with that flag."),
        Cause::Invalid(_) | Cause::Empty | Cause::Certificate(_) => return None,
    })
}

/// Advice for an unknown annotation. Some are known from other controllers, or from older versions
/// of ingress-nginx.
fn instead_of_unknown(name: &str) -> &'static str {
    match name {
        "client-max-body-size" => "Write proxy-body-size.",
        "secure-backends" => "Write backend-protocol: HTTPS.",
        "grpc-backend" => "Write backend-protocol: GRPC.",
        "enable-websocket" | "enable-websockets" | "websocket-services" => {
            "Remove it: WebSockets need no annotation."
        }
        _ => "Remove it.",
    }
}

/// If one of these annotations is invalid, ingress-nginx serves the route without external auth.
fn drops_its_guard(finding: &Finding) -> bool {
    finding.severity == Severity::Closed
        && matches!(&*finding.field, "auth-request-redirect" | "auth-always-set-cookie")
}

/// What ingress-nginx does about a cause that has no advice of its own.
fn by_severity(finding: &Finding) -> &'static str {
    match finding.severity {
        Severity::Note | Severity::Warning => SAME,
        Severity::Closed if drops_its_guard(finding) => OPEN,
        Severity::Closed if finding.field.ends_with("-source-range") => SAME_REFUSAL,
        Severity::Closed => "Either refuses the requests, or serves them without this protection.",
        Severity::Rejected if finding.is_about_config_map() => {
            "Either fails to reload nginx, or serves without this protection."
        }
        Severity::Rejected => "Does not serve the Ingress either.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::{AuditOptions, Snapshot};
    use crate::sources::manifest;

    /// The advice on `field` of an Ingress with these annotations, whose TLS Secret is `secret`.
    fn advice(annotations: &str, secret: &str, field: &str) -> (String, String) {
        let yaml = format!(
            "kind: Ingress\nmetadata: {{name: web, annotations: {{{}}}}}\nspec:\n  ingressClassName: nginx\n  \
             tls: [{{secretName: '{secret}'}}]\n  defaultBackend: {{service: {{name: app, port: {{number: 80}}}}}}",
            annotations.replace('@', "nginx.ingress.kubernetes.io/")
        );
        let mut snapshot = Snapshot::default();
        for (name, object) in manifest::parse(yaml.as_bytes()).unwrap() {
            snapshot.insert(name, object);
        }
        let audit = snapshot.audit(&AuditOptions::default()).unwrap();
        let finding = audit.ingress_findings().find(|finding| finding.field == field).unwrap();
        let (theirs, instead) = about(&finding);
        (theirs.to_owned(), instead)
    }

    #[test]
    fn advice_follows_the_cause() {
        for (annotations, field, instead) in [
            ("@proxy-body-size: 10MB", "proxy-body-size", "Write 10m."),
            ("@proxy-body-sise: 1m", "proxy-body-sise", "Write proxy-body-size."),
            ("@secure-backends: 'true'", "secure-backends", "Write backend-protocol: HTTPS."),
            (
                "@auth-type: basic, @auth-secret: gone",
                "auth-secret",
                "Create it, or correct the name.",
            ),
            ("@auth-secret: users", "auth-secret", "Add auth-type: basic."),
            ("", "service", "Create the Service, or correct its name."),
            (
                "",
                "secretName",
                "Create a TLS Secret with tls.crt and tls.key in the Ingress's namespace.",
            ),
        ] {
            let (_, advice) = advice(annotations, "site", field);
            assert!(advice.starts_with(instead), "{annotations}: {advice}");
        }
    }

    #[test]
    fn words_that_a_message_quotes_or_a_field_starts_with_choose_no_advice() {
        let (_, instead) =
            advice("@custom-http-errors: does not exist", "site", "custom-http-errors");
        assert!(instead.starts_with("Remove it, or write a valid value"), "{instead}");
        assert_eq!(advice("@service-upstream: maybe", "site", "service-upstream").0, SAME);
        let (theirs, _) = advice("", "/etc/passwd", "secretName");
        assert_eq!(theirs, "Does not serve the Ingress either.");
    }
}
