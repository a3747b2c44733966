//! An explanation in words, for a terminal and for the status page.

use hawsepipe_controller::CertificateFacts;
use hawsepipe_routing::table::VirtualHost;

use super::resource::{self, ResourceFacts};
use super::{BackendFacts, Explanation, FirewallFacts, Outcome, RouteFacts};

/// The most endpoints or names that one line lists.
const MAX_LISTED: usize = 8;

impl Explanation {
    /// The explanation as pairs of label and text. The text may come from a tenant, and is not
    /// escaped.
    pub(crate) fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines =
            vec![("Request", format!("{} {} from {}", self.method, self.url, self.client))];
        let mut add = |label, text| lines.push((label, text));
        if let Some(facts) = &self.gateway {
            add("Gateway", resource::gateway(facts));
        }
        for facts in &self.other_gateways {
            add("Also at", format!("Gateway {}", resource::gateway(facts)));
        }
        add(
            "Host",
            if self.host == VirtualHost::CATCH_ALL {
                "no rule names it, so the catch-all serves it".to_owned()
            } else {
                self.host.clone()
            },
        );
        if let Some(facts) = &self.certificate {
            add("Certificate", certificate(facts));
        }
        for earlier in &self.earlier_routes {
            add("Route", format!("{}, which changes the path", route(earlier)));
        }
        if let Some(facts) = &self.route {
            add("Route", route(facts));
        }
        for (label, text) in self.resource.iter().flat_map(ResourceFacts::rule_lines) {
            add(label, text);
        }
        for rule in &self.losing_rules {
            add("Also matches", resource::losing(rule));
        }
        for rule in &self.shadowed {
            add(
                "Also matches",
                format!("{}{} of {}; {}", rule.host, rule.path, rule.ingress, rule.reason),
            );
        }
        for (label, text) in self.firewall.iter().flat_map(FirewallFacts::lines) {
            add(label, text);
        }
        for guard in &self.guards {
            let verdict =
                guard.passes.map_or("", |passes| if passes { " passes" } else { " refuses" });
            add("Guards", format!("{}{verdict}: {}", guard.name, guard.detail));
        }
        if let Some(canary) = &self.canary {
            let verb = canary
                .chosen
                .map_or("may get", |chosen| if chosen { "gets" } else { "does not get" });
            add("Canary", format!("{} {verb} it: {}", canary.backend, canary.reason));
            let shares =
                canary.shares.iter().map(|it| format!("{}% to {}", it.percent, it.backend));
            let shares: Vec<_> = shares.collect();
            if !shares.is_empty() {
                add("Canary", shares.join(", "));
            }
        }
        for (label, text) in self.resource.iter().flat_map(ResourceFacts::forwarding_lines) {
            add(label, text);
        }
        if let Some(target) = &self.target {
            add("Target", target.clone());
        }
        if let Some(backend @ BackendFacts { name, balance, .. }) = &self.backend {
            add("Backend", format!("{name}, by {balance}"));
            add("Endpoints", endpoints(backend));
            for line in &backend.health {
                add("Health", line.clone());
            }
        }
        for limit in &self.limits {
            add("Limits", limit.to_string());
        }
        for finding in &self.findings {
            add("Findings", finding.to_string());
        }
        add("Outcome", self.outcome());
        for source in &self.decided_by {
            add("Decided by", source.to_string());
        }
        lines
    }

    fn outcome(&self) -> String {
        match &self.outcome {
            Outcome::Forwarded if self.guards.iter().any(|guard| guard.passes.is_none()) => {
                "forwarded, if the guards let it".to_owned()
            }
            Outcome::Forwarded => "forwarded".to_owned(),
            Outcome::Answered { status, location: Some(location), reason } => {
                format!("{status} to {location}: {reason}")
            }
            Outcome::Answered { status, reason, .. } => format!("{status}: {reason}"),
            Outcome::PassedThrough => {
                "passed on undecrypted, so that no path or guard applies".to_owned()
            }
            Outcome::ConnectionRefused => {
                "the connection is closed, since an address list refuses the client".to_owned()
            }
            Outcome::Terminated => {
                "decrypted and passed on as it is, so that no path or guard applies".to_owned()
            }
            Outcome::ConnectionClosed => {
                "the connection is closed, since no route has a usable backend for it".to_owned()
            }
            Outcome::HandshakeRefused if self.gateway.is_some() => {
                "the handshake fails, since the listener has no usable certificate or route"
                    .to_owned()
            }
            Outcome::HandshakeRefused => {
                "the handshake fails, since there is no usable certificate for this name (for unknown \
                 names, see ssl-reject-handshake, or F5's --default-server-tls-secret)".to_owned()
            }
        }
    }
}

fn certificate(facts: &CertificateFacts) -> String {
    let Some(secret) = &facts.secret else {
        return "the default one, which is self-signed".to_owned();
    };
    let role = if facts.is_default { " (the default)" } else { "" };
    format!("{secret}{role}, for {}, until {}", listed(&facts.names), facts.last_day)
}

fn route(facts: &RouteFacts) -> String {
    let owner = facts.owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
    let service =
        facts.service.as_ref().map(|service| format!(", to Service {service}")).unwrap_or_default();
    match facts.kind {
        "fallback" => format!("no path matches {}; the fallback{owner}{service}", facts.asked),
        "location" => format!("a snippet's location{owner}"),
        kind => format!("{} ({kind}){owner}{service}", facts.path),
    }
}

fn endpoints(backend: &BackendFacts) -> String {
    match backend.endpoint {
        Some(fixed) => format!("{fixed}, of {}", listed(&backend.endpoints)),
        None if let Some(cause) = backend.why_empty => format!("none: {cause}"),
        None if backend.endpoints.is_empty() => "none".to_owned(),
        None => listed(&backend.endpoints),
    }
}

fn listed(items: &[impl ToString]) -> String {
    let first: Vec<_> = items.iter().take(MAX_LISTED).map(ToString::to_string).collect();
    match items.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
