//! F5's ConfigMap. What holds for the whole process is restated as the settings of the Ingress
//! front end, which opens the ports and writes the logs.

use std::collections::BTreeMap;

use crate::declared::Declared;
use crate::declared::f5::{F5Annotations, F5Settings};
use crate::declared::syntax::Checks;
use crate::finding::{Cause, Findings};
use crate::frontend::ingress::config;
use crate::frontend::nginx::ProcessDirectives;
use crate::frontend::shared_limits::{NEEDS_STORE, NOT_SHARED};
use crate::{Options, SafeDefault};

type Data = BTreeMap<String, String>;

/// The settings that mean the same to ingress-nginx, each with its name there.
const RENAMED: [(&str, &str); 23] = [
    ("allow-snippet-annotations", "allow-snippet-annotations"),
    ("annotations-risk-level", "annotations-risk-level"),
    ("global-rate-limit-store", "global-rate-limit-store"),
    ("global-rate-limit-store-secret", "global-rate-limit-store-secret"),
    ("use-http3", "use-http3"),
    ("allowed-local-targets", "allowed-local-targets"),
    ("bind-address", "bind-address"),
    ("hostname-delegations", "hostname-delegations"),
    ("ignore-snippet-directives", "ignore-snippet-directives"),
    ("access-log-off", "disable-http-access-log"),
    ("error-log-level", "error-log-level"),
    ("http-snippets", "http-snippet"),
    ("http2", "use-http2"),
    ("keepalive-requests", "keep-alive-requests"),
    ("location-snippets", "location-snippet"),
    ("otel-service-name", "otel-service-name"),
    ("otel-trace-in-http", "enable-opentelemetry"),
    ("proxy-protocol", "use-proxy-protocol"),
    ("server-snippets", "server-snippet"),
    ("ssl-ciphers", "ssl-ciphers"),
    ("ssl-protocols", "ssl-protocols"),
    ("worker-processes", "worker-processes"),
    ("worker-shutdown-timeout", "worker-shutdown-timeout"),
];

/// The variables of F5's log formats, each with the one that has its value here.
const LOG_VARIABLES: [(&str, &str); 6] = [
    ("grpc_status", "sent_http_grpc_status"),
    ("resource_name", "ingress_name"),
    ("resource_namespace", "namespace"),
    ("resource_type", "hawsepipe_kind"),
    ("service", "service_name"),
    ("ssl_preread_server_name", "ssl_server_name"),
];

/// F5's settings. They have their defaults unless the process has F5's command line.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) values: F5Settings,
    /// The annotations of an Ingress that has none.
    pub(super) defaults: F5Annotations,
}

impl Default for Settings {
    fn default() -> Self {
        Self { values: F5Settings::defaults(), defaults: F5Annotations::defaults() }
    }
}

impl Settings {
    /// Reads the ConfigMap, and restates it under ingress-nginx's keys.
    pub(crate) fn read(data: &Data, options: &Options, findings: &mut Findings) -> (Self, Data) {
        let (mut own, mut accepted) = (Self::default(), BTreeMap::new());
        for (key, text) in data.iter().map(|(key, text)| (key.as_str(), text.trim())) {
            let Some(spec) = F5Settings::spec(key) else {
                findings.ignore(key, "", Cause::unknown::<F5Settings>(key));
                continue;
            };
            if text.is_empty() {
                // An empty value counts as unset, except that it turns the Server header off.
                if key == "server-tokens" {
                    own.values.server_tokens.clear();
                }
                continue;
            }
            match own.values.set(spec, text, Checks::Off) {
                Err(invalid) => findings.fall_back(key, text, invalid, spec.default),
                Ok(()) if key.ends_with("-template") => {
                    findings.by_rule(SafeDefault::NginxExtension, |it| {
                        config::reject(
                            it,
                            key,
                            "",
                            "is a template, which may hold access control and is not run",
                        );
                    });
                }
                Ok(()) => {
                    findings.note_support(
                        spec,
                        if key.ends_with("-value") || key.ends_with("-seed") {
                            "..."
                        } else {
                            text
                        },
                    );
                    accepted.insert(key, text);
                }
            }
        }
        // These belong to the outermost level, and are no defaults of the inner ones.
        let is_default = |key: &str| {
            !key.ends_with("-snippets") && !key.starts_with("add-header") && key != "ssl-ciphers"
        };
        for (key, text) in accepted.iter().filter(|(key, _)| is_default(key)) {
            F5Annotations::spec(key).inspect(|spec| _ = own.defaults.set(spec, text, Checks::Off));
        }
        if own.values.zone_sync && own.values.global_rate_limit_store.is_empty() {
            findings.warn("zone-sync", "true", NEEDS_STORE, NOT_SHARED);
        }
        let restated = restate(&own.values, &accepted, options);
        (own, restated)
    }

    /// Adds the trusted proxies to those of `http-snippets`, where nginx would have both.
    pub(crate) fn trust_proxies(&self, directives: &mut ProcessDirectives) {
        directives.trusted.extend(&self.values.set_real_ip_from);
        directives.address_header =
            directives.address_header.take().or(self.values.real_ip_header.clone());
        directives.is_recursive.get_or_insert(self.values.real_ip_recursive);
    }
}

fn restate(values: &F5Settings, accepted: &BTreeMap<&str, &str>, options: &Options) -> Data {
    let mut data = Data::new();
    let mut set = |key: &str, value: &dyn ToString| data.insert(key.to_owned(), value.to_string());
    for (own, theirs) in RENAMED {
        let default = F5Settings::spec(own).map(|spec| spec.default).filter(|it| !it.is_empty());
        accepted.get(own).copied().or(default).inspect(|text| _ = set(theirs, text));
    }
    set("keep-alive", &values.keepalive_timeout.as_secs());
    let syncs = values.zone_sync && !values.global_rate_limit_store.is_empty();
    set("share-rate-limits", &(values.share_rate_limits || syncs));
    set("proxy-real-ip-cidr", &"");
    set("generate-request-id", &false);
    set("ssl-session-tickets", &true);
    set("ssl-reject-handshake", &options.default_certificate.is_none());
    set("server-tokens", &!values.server_tokens.is_empty());
    set("disable-ipv6", &options.f5.disable_ipv6);
    set("disable-ipv6-dns", &!values.resolver_ipv6);
    set("log-format-upstream", &log_format(&values.log_format));
    set("log-format-stream", &log_format(&values.stream_log_format));
    set("log-format-escape-json", &(values.log_format_escaping == "json"));
    set("log-format-escape-none", &(values.log_format_escaping == "none"));
    if let Some(syslog) =
        values.access_log.split_whitespace().next().filter(|it| it.starts_with("syslog:"))
    {
        set("http-access-log-path", &syslog);
    }
    let collector =
        values.otel_exporter_endpoint.trim_start_matches("http://").trim_end_matches('/');
    let (host, port) = collector.rsplit_once(':').unwrap_or((collector, "4317"));
    set("otlp-collector-host", &host.trim_matches(['[', ']']));
    set("otlp-collector-port", &port);
    data
}

/// A format on one line, with this proxy's names for F5's own variables.
fn log_format(text: &str) -> String {
    let line = text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    let mut pieces = line.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |mut all, piece| {
        let (brace, rest) = piece.split_at(usize::from(piece.starts_with('{')));
        let (name, rest) = rest.split_at(
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()),
        );
        let name =
            LOG_VARIABLES.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, own)| own);
        all.extend(["$", brace, name, rest]);
        all
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_names_of_log_variables_are_replaced() {
        let format = "a $service $service_port\n  ${resource_name}x $resource_namespace $";
        assert_eq!(
            super::log_format(format),
            "a $service_name $service_port ${ingress_name}x $namespace $"
        );
    }
}
