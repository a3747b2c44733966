//! What to do about a finding in a custom resource.

use crate::finding::{Cause, Finding, Severity};
use crate::objects::Kind;

/// `None` if the advice for Ingresses fits, as it does for the annotations of an `ExtensionRef`.
#[rustfmt::skip]
pub(in crate::inspect) fn instead(finding: &Finding) -> Option<&'static str> {
    if crate::objects::f5::KINDS.contains(&finding.object.kind) {
        return for_f5(finding);
    }
    let is_route = !matches!(finding.object.kind, Kind::Gateway | Kind::ListenerSet);
    Some(match (&finding.cause, &*finding.field) {
        (Cause::NoService { .. }, _) => "Create the Service, or correct its name or namespace.",
        (Cause::Absent(_), "gatewayClassName") => "Name one of the classes that `kubectl get gatewayclass` lists.",
        (Cause::Absent(_), "parentRef" | "parentRefs") => "Create it, or correct its name. Without a namespace, a parent is looked for in this object's.",
        (Cause::Absent(_) | Cause::Certificate(_), "certificateRefs" | "clientCertificateRef") => "Create a TLS Secret with tls.crt and tls.key under this name.",
        (Cause::Invalid(_), field) => match field {
            "parentRefs" => "Compare the route's sectionName, port and hostnames with the parent's listeners, and see that their allowedRoutes admit its kind and namespace.",
            "parentRef" => "Admit this namespace in the Gateway's allowedListeners.",
            "hostnames" if finding.severity == Severity::Note => "Delete the host's Ingresses when the route is to take over.",
            "hostnames" if is_route => "Use host names that are free on this listener, and that this namespace may use.",
            "hostname" if !is_route => "Give the listener a hostname that is free on its port, and that this namespace may use.",
            "port" if !is_route => "Give the listener a free port. Two Gateways can have one port only with --gateway-service-type or --gateway-addresses.",
            "listeners" => "Correct at least one listener; the other findings say how.",
            "Gateway" => "Name it in --shared-gateway, or start the controller with --gateway-service-type or --gateway-addresses.",
            "addresses" => "Remove spec.addresses, or ask for a free address that the controller's flags give to this namespace.",
            "backendRefs" | "backendRef" => "Name a Service and its port. One in another namespace needs a ReferenceGrant there, and one that speaks TLS an accepted BackendTLSPolicy.",
            "certificateRefs" | "clientCertificateRef" => "Name a TLS Secret. One in another namespace needs a ReferenceGrant there.",
            "caCertificateRefs" | "tls.frontend" => "Name a ConfigMap or a Secret that has the CA in ca.crt. One in another namespace needs a ReferenceGrant there.",
            "extensionRef" => "Name a ConfigMap of annotations in the route's namespace, with group: \"\" and kind: ConfigMap.",
            "targetRefs" => "Keep one policy for each port of a Service.",
            _ => return None,
        },
        _ => return None,
    })
}

#[rustfmt::skip]
fn for_f5(finding: &Finding) -> Option<&'static str> {
    Some(match (&finding.cause, &*finding.field) {
        (Cause::NoService { .. }, _) => "Create the Service, or correct its name.",
        (Cause::Absent(_), _) => "Create it, or correct its name or namespace.",
        (Cause::Invalid(_), "kind") => "Add --enable-custom-resources, unless F5's controller is to serve it.",
        (Cause::Invalid(_), _) => "Correct it, or remove it. docs/f5.md lists what is not supported.",
        _ => return None,
    })
}
